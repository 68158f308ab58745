"""Users' own estimators: a class with `estimate(rows)`."""

from math import nan

import numpy as np
import pandas as pd

from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import ratio_estimate
from recsim_eval.core.notices import Notice
from recsim_eval.core.plugins import Plugin, blame
from recsim_eval.ope.comparison import SKETCH_SIZE, margins_of
from recsim_eval.ope.diagnostics import PolicyEstimate
from recsim_eval.ope.evaluated import EvaluatedRows
from recsim_eval.ope.evidence import Terms
from recsim_eval.ope.expectation import Expectation
from recsim_eval.ope.rewards import RewardRows
from recsim_eval.ope.targets import Target


def custom_rows(
    requests: EvaluatedRows, target: Target, reward: RewardRows, expected: Expectation
) -> pd.DataFrame:
    """What users' estimators are given: a row per shown item."""
    log, request = requests.log, requests.request
    item, rank = log.rows.item, log.rows.rank
    columns = {
        "user": requests.user,
        "slate": log.per_row(log.slates.id),
        "rank": rank.astype(np.int32),
        "item": item,
        "reward": reward.observed,
        "propensity": log.rows.propensity,
        "target_propensity": target.probability(request, item, rank),
        "examination": requests.examination[rank - 1],
        "exposure": nan if requests.exposure is None else requests.exposure,
        "target_exposure": target.exposure(request, item),
        "predicted": reward.predicted,
        "direct": expected.by_row,
        "filled": target.fills(request, rank),
    }
    return pd.DataFrame(columns)


def run_custom(plugin: Plugin, rows: pd.DataFrame) -> PolicyEstimate:
    """Average the terms that the estimator gives for each row, or take its single number."""
    estimator = plugin.build()
    if not callable(getattr(estimator, "estimate", None)):
        raise InputError(f"{plugin.label} has no method estimate(rows). Add one.")
    with blame(f"{plugin.label}.estimate"):
        answer = estimator.estimate(rows.copy())
    if isinstance(answer, pd.Series) and answer.index.sort_values().equals(rows.index):
        answer = answer.sort_index()
    terms = np.asarray(answer)
    if terms.dtype.kind not in "biuf" or terms.shape not in ((), (len(rows),)):
        raise InputError(
            f"{plugin.label}.estimate returned {type(answer).__name__} of shape {terms.shape}. "
            f"Return a number, or a number for each of the {len(rows):,} rows."
        )
    if not np.isfinite(terms).all():
        return PolicyEstimate(
            nan, warnings=(Notice("not_finite", f"{plugin.label} returned NaN or infinity."),)
        )
    if terms.ndim == 0:
        reason = Notice(
            "no_interval", f"{plugin.label} returned one number, so it has no interval."
        )
        return PolicyEstimate(float(terms), warnings=(reason,))
    unit = np.unique(rows["user"], return_inverse=True)[1]
    earned, shown = (np.bincount(unit, x).astype(float) for x in (terms, rows["filled"]))
    totals = Terms(earned, shown, np.ones(0), 0.0)
    found = ratio_estimate(earned, shown)
    if found.value >= 0 and rows["reward"].min() >= 0:
        found = found.within(0, np.inf)
    return PolicyEstimate(*found, margins=margins_of(totals, np.zeros(SKETCH_SIZE)))
