"""The result's tables, and its verdict in words. Deltas and lifts have the sheet's own signs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.estimate import Estimate
from recsim_eval.core.notices import Notice, codes
from recsim_eval.core.wording import listing, with_interval
from recsim_eval.validation.agreement import (
    MOST_MORE_TESTS,
    TUNED,
    RuleRecord,
    ceilings,
    lead_over,
    more_tests,
    order_agreement,
    sign_agreement,
    true_spread,
    try_rules,
)
from recsim_eval.validation.history import PastTests, change
from recsim_eval.validation.judgement import MISLEADS, PREDICTS, Judged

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
    numbers = ["delta", *with_ends("lift"), "chance_of_win"]
    table = pd.DataFrame(rows, columns=["metric", "outcome", *numbers])
    return table.astype(dict.fromkeys(numbers, float))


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
    ranked = sorted(pairs, key=_merit, reverse=True)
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


def _merit(pair: Judged) -> tuple[bool, float]:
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


def verdict_on(
    outcome: str,
    past: PastTests,
    judged: Sequence[Judged],
    comparisons: pd.DataFrame,
    rules: pd.DataFrame,
) -> list[str]:
    pairs = [pair for pair in judged if pair.outcome == outcome]
    comparisons, rules = (table[table["outcome"] == outcome] for table in (comparisons, rules))
    ranked = sorted((pair for pair in pairs if pair.line), key=_merit, reverse=True)
    withheld = [
        f"The verdict on {listing([pair.metric for pair in pairs if pair.failed == check])} for "
        f"{outcome} is withheld. {check.detail}"
        for check in dict.fromkeys(pair.failed for pair in pairs)
        if check
    ]
    if not ranked:
        return withheld or [f"Cannot tell what predicts {outcome}: {pairs[0].sample.flaw()}."]
    best = ranked[0]
    good, bad = ([p.metric for p in ranked if p.verdict == said] for said in (PREDICTS, MISLEADS))
    truth = "measured" if past.online[outcome].errors is None else "true"
    sentences = []
    if good:
        sentences += [
            f"{listing(good)} predict{'s' * (len(good) == 1)} {outcome}.",
            f"Over {best.sample.n_tests} tests, the correlation of {best.metric} with the {truth} "
            f"lift is {_correlation(best)}.",
            *_lead(comparisons),
            _rule(past, best, rules),
        ]
    if bad:
        sentences.append(
            f"{listing(bad)} mislead{'s' * (len(bad) == 1)}: the more a treatment gained on "
            f"{'it' if len(bad) == 1 else 'them'}, the worse it did on {outcome}."
        )
    if not good and best.verdict != MISLEADS:
        sentences += _undecided(best, len(ranked) - len(bad), bool(bad), truth)
    return sentences + withheld


def _correlation(pair: Judged) -> str:
    assert pair.line
    return with_interval(*pair.line.correlation(), "{:z.2f}".format)


def _undecided(best: Judged, n_metrics: int, others: bool, truth: str) -> Iterator[str]:
    assert best.line
    subject = (
        best.metric if n_metrics == 1 else f"any of the {'other ' * others}{n_metrics} metrics"
    )
    yield f"Cannot tell from {best.sample.n_tests} tests whether {subject} predicts {best.outcome}."
    correlation = best.line.correlation()
    whose = "Its correlation" if n_metrics == 1 else f"{best.metric} looks best: its correlation"
    luck = f" Among {best.family} tries, luck can do that." * (
        correlation.low > 0 and best.family > 1
    )
    yield f"{whose} with the {truth} lift is {_correlation(best)}.{luck}"
    if correlation.value > 0:
        yield _settling(best.more_tests)


def _lead(comparisons: pd.DataFrame) -> Iterator[str]:
    if comparisons.empty:
        return
    best, least = comparisons["best"].iloc[0], comparisons["lead_low"]
    if (least > 0).all():
        yield f"{best} is the best metric, by more than luck."
    if len(close := comparisons[least <= 0]):
        settling = _settling(close["more_tests"].max(skipna=False))
        yield f"The lead of {best} over {listing(list(close['rival']))} could be luck. {settling}"
    if len(apart := comparisons[least.isna()]):
        yield f"{best} shares too few tests with {listing(list(apart['rival']))} to compare them."


def _settling(more: float) -> str:
    if isnan(more):
        return f"It is so slight that {MOST_MORE_TESTS:,} more tests might not settle it."
    rounded = float(f"{more:.2g}")
    tests = f"{rounded:,.0f} more test{'s' * (rounded > 1)}"
    return f"If it is as large as it looks, about {tests} would settle it."


def _rule(past: PastTests, best: Judged, rules: pd.DataFrame) -> str:
    rule: Any = rules[(rules["metric"] == best.metric) & (rules["rule"] == TUNED)].iloc[0]
    if isnan(rule.threshold) or not (rule.skipped and rule.tested):
        return f"No threshold on {best.metric} would have picked out treatments not worth a test."
    deltas, lifts = past.offline[best.metric], past.online[best.outcome]
    wins = f", and missed {rule.wins_missed:.0f} of {rule.wins_kept + rule.wins_missed:.0f} wins"
    return (
        f"A rule to test only where {best.metric} moves by "
        f"{'more' if deltas.direction > 0 else 'less'} than about "
        f"{change(rule.threshold, deltas.percent)}, tried on tests that did not set it, would have "
        f"skipped {rule.skipped} of {rule.tested + rule.skipped} treatments"
        f"{'' if lifts.errors is None else wins}. The mean lift was "
        f"{change(rule.lift_tested, lifts.percent)} for those tested, and "
        f"{change(rule.lift_skipped, lifts.percent)} for those skipped."
    )
