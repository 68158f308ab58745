"""One reward on the evaluated rows, and the evidence that it gives about a policy."""

from math import inf
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats
from recsim_eval.ope.evaluated import EvaluatedRows
from recsim_eval.ope.evidence import Evidence
from recsim_eval.ope.forecast import Forecast, Reach
from recsim_eval.ope.matching import Match
from recsim_eval.ope.relevance import Worth, click_values
from recsim_eval.ope.spec import Reward


class RewardRows(NamedTuple):
    name: Reward
    observed: Floats  # per evaluated row
    predicted: Floats  # θ × r̂, per evaluated row
    worth: Worth
    typical: float  # the size of one reward: Σ reward² / Σ |reward|
    least: float
    most: float

    @classmethod
    def of(cls, requests: EvaluatedRows, name: Reward) -> "RewardRows":
        log, model, values = requests.log, requests.model, click_values(requests.whole, name)
        worth, money = model.worth(name), name == "revenue"
        clicks = requests.examination.take(log.rows.rank - 1) * requests.relevance
        typical = float(values @ values / np.abs(values).sum()) if values.any() else inf
        return cls(
            name,
            observed=log.on_clicked_rows(click_values(log, name), 0),
            predicted=clicks * worth.table[model.fold[requests.user], log.rows.item],
            worth=worth,
            typical=typical if money else 1.0,
            least=-inf if (values < 0).any() else 0.0,
            most=inf if money else 1.0,
        )


def gather(
    requests: EvaluatedRows, reach: Reach, found: Match, reward: RewardRows, expected: Forecast
) -> Evidence:
    shown, rows, by_item, worth = requests.log.rows, found.rows, expected.by_item, reward.worth
    variance = by_item**2 @ worth.item_variance + by_item.sum() ** 2 * worth.shared_variance
    return Evidence(
        shown=reach.shown,
        looks=reach.looks,
        direct=np.bincount(requests.unit, expected.by_row).astype(float),
        unit=requests.unit.take(rows).astype(np.intp),
        weight=found.weight,
        examination=requests.examination.take(shown.rank.take(rows) - 1),
        click=shown.click.take(rows),
        reward=reward.observed.take(rows),
        predicted=reward.predicted.take(rows),
        model_variance=float(variance),
        personal=requests.model.personal,
        typical_reward=reward.typical,
    )
