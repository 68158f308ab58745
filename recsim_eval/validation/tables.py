"""The result's tables. Deltas and lifts in them have the sheet's own signs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.estimate import Estimate
from recsim_eval.core.notices import Notice, codes
from recsim_eval.validation.agreement import ceilings, order_agreement, sign_agreement, true_spread
from recsim_eval.validation.history import PastTests
from recsim_eval.validation.judgement import PREDICTS, Judged
from recsim_eval.validation.leads import lead_over, more_tests
from recsim_eval.validation.rules import RuleRecord, try_rules

Record = dict[str, Any]
_UNKNOWN = Estimate(nan)
_CURVE_POINTS = 25


def _named(name: str, estimate: Estimate, direction: int = 1) -> Record:
    value, *ends = (direction * number for number in estimate)
    return dict(zip(with_ends(name), (value, *ends[::direction]), strict=True))


def with_ends(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _keys(pair: Judged) -> Record:
    return {"metric": pair.metric, "outcome": pair.outcome}


def agreement_table(judged: Sequence[Judged], notices: Sequence[list[Notice]]) -> pd.DataFrame:
    return pd.DataFrame(
        _agreement(pair) | {"warnings": found, "warning_codes": codes(found)}
        for pair, found in zip(judged, notices, strict=True)
    )


def _agreement(pair: Judged) -> Record:
    sample, line = pair.sample, pair.line
    sign, by_chance = sign_agreement(sample) if line else (_UNKNOWN, nan)
    best_sign, best_tau = ceilings(sample, true_spread(sample)) if line else (nan, _UNKNOWN)
    return {
        **_keys(pair),
        "tests": sample.n_tests,
        "treatments": len(sample.rows),
        "verdict": pair.verdict,
        **_named("correlation", line.correlation() if line else _UNKNOWN),
        **_named("slope", line.slope() if line else _UNKNOWN),
        "p_value": pair.p_value,
        "p_adjusted": pair.p_adjusted,
        "more_tests": pair.more_tests,
        **_named("sign_agreement", sign),
        "sign_by_chance": by_chance,
        "sign_ceiling": best_sign,
        **_named("kendall_tau", order_agreement(sample) if line else _UNKNOWN),
        **_named("tau_ceiling", best_tau),
    }


def prediction_table(
    past: PastTests, judged: Sequence[Judged], asked: Mapping[str, Sequence[float]]
) -> pd.DataFrame:
    """At the deltas that were asked for, or else at a gain of the typical size."""

    def deltas(pair: Judged) -> Sequence[float]:
        column = past.offline[pair.metric]
        sizes = np.abs(column.values[np.abs(column.values) > 0])
        return asked.get(pair.metric) or [column.direction * float(np.median(sizes))]

    return _predictions(past, judged, deltas)


def curve_table(past: PastTests, judged: Sequence[Judged]) -> pd.DataFrame:
    """The same across each metric's range, for drawing."""

    def deltas(pair: Judged) -> list[float]:
        seen = past.offline[pair.metric].values[pair.sample.rows]
        return list(np.linspace(seen.min(), seen.max(), _CURVE_POINTS))

    return _predictions(past, judged, deltas)


def _predictions(
    past: PastTests, judged: Sequence[Judged], deltas: Callable[[Judged], Sequence[float]]
) -> pd.DataFrame:
    rows = []
    for pair in judged:
        if pair.line is None:
            continue
        for delta in deltas(pair):
            gain = past.offline[pair.metric].direction * delta
            lift = _named("lift", pair.line.lift(gain), past.online[pair.outcome].direction)
            chance = pair.line.chance_of_win(gain)
            rows.append({**_keys(pair), "delta": delta, **lift, "chance_of_win": chance})
    columns = ["metric", "outcome", "delta", *with_ends("lift"), "chance_of_win"]
    return pd.DataFrame(rows, columns=columns)


def rule_table(past: PastTests, judged: Sequence[Judged]) -> pd.DataFrame:
    rows = [
        _keys(pair)
        | record._asdict()
        | {"threshold": past.offline[pair.metric].direction * record.threshold}
        | _named("lift_tested", record.lift_tested, past.online[pair.outcome].direction)
        | _named("lift_skipped", record.lift_skipped, past.online[pair.outcome].direction)
        for pair in judged
        if pair.line
        for record in try_rules(pair.sample)
    ]
    means = [*with_ends("lift_tested"), *with_ends("lift_skipped")]
    return pd.DataFrame(rows, columns=["metric", "outcome", *RuleRecord._fields[:-2], *means])


def comparison_table(past: PastTests, judged: Sequence[Judged]) -> pd.DataFrame:
    """Each outcome's best metric against every other."""
    rows = [
        row
        for outcome in past.online
        for row in _comparisons([pair for pair in judged if pair.outcome == outcome and pair.line])
    ]
    columns = ["outcome", "best", "rival", "tests", *with_ends("lead"), "p_value", "more_tests"]
    return pd.DataFrame(rows, columns=columns)


def _comparisons(pairs: list[Judged]) -> Iterator[Record]:
    ranked = sorted(pairs, key=standing, reverse=True)
    for rival in ranked[1:]:
        tests, lead, p_value = lead_over(ranked[0].sample, rival.sample)
        yield {
            "outcome": rival.outcome,
            "best": ranked[0].metric,
            "rival": rival.metric,
            "tests": tests,
            **_named("lead", lead),
            "p_value": p_value,
            "more_tests": more_tests(tests, p_value) if lead.low <= 0 < lead.value else nan,
        }


def standing(pair: Judged) -> tuple[bool, float]:
    """A metric that is shown to predict comes before one that looks better on thin evidence."""
    return pair.verdict == PREDICTS, pair.line.correlation().value if pair.line else -np.inf


def treatment_table(past: PastTests, judged: Sequence[Judged]) -> pd.DataFrame:
    """The sheet as it was understood."""
    places, names = np.array(past.places), np.array(past.test_names)
    return pd.concat(
        (
            pd.DataFrame(
                {
                    **_keys(pair),
                    "row": places[pair.sample.rows],
                    "test": names[pair.sample.rows],
                    "delta": past.offline[pair.metric].values[pair.sample.rows],
                    "lift": past.online[pair.outcome].values[pair.sample.rows],
                    "standard_error": np.where(pair.sample.error > 0, pair.sample.error, nan),
                }
            )
            for pair in judged
        ),
        ignore_index=True,
    )
