"""The verdict in words."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.wording import listing
from recsim_eval.validation.history import PastTests
from recsim_eval.validation.judgement import MISLEADS, PREDICTS, Judged
from recsim_eval.validation.leads import MOST_MORE_TESTS
from recsim_eval.validation.rules import TUNED
from recsim_eval.validation.tables import standing


def change(value: float, percent: bool) -> str:
    """A delta or a lift to two or three figures, in its column's own notation.

    >>> change(0.012345, percent=True), change(-1234.5, percent=False)
    ('+1.23%', '-1230')
    """
    if isnan(value):
        return "n/a"
    scaled = value * (100 if percent else 1) + 0.0
    figures = 2 if percent and abs(scaled) < 1 else 3
    digits = np.format_float_positional(scaled, figures, fractional=False, trim="-")
    return "+" * int(scaled > 0) + digits + "%" * percent


def chance(share: float) -> str:
    """No fitted line earns certainty.

    >>> chance(0.734), chance(0.9999)
    ('73%', '>99%')
    """
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def verdict_on(
    outcome: str,
    past: PastTests,
    judged: Sequence[Judged],
    comparisons: pd.DataFrame,
    rules: pd.DataFrame,
) -> list[str]:
    pairs = [pair for pair in judged if pair.outcome == outcome]
    comparisons, rules = (table[table["outcome"] == outcome] for table in (comparisons, rules))
    ranked = sorted((pair for pair in pairs if pair.line), key=standing, reverse=True)
    if not ranked:
        return [f"Cannot tell what predicts {outcome}: {pairs[0].sample.flaw()}."]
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
    return sentences


def _correlation(pair: Judged) -> str:
    assert pair.line
    return "{:z.2f} (95% interval {:z.2f} to {:z.2f})".format(*pair.line.correlation())


def _undecided(best: Judged, n_metrics: int, others: bool, truth: str) -> Iterator[str]:
    assert best.line
    subject = (
        best.metric if n_metrics == 1 else f"any of the {'other ' * others}{n_metrics} metrics"
    )
    yield f"Cannot tell from {best.sample.n_tests} tests whether {subject} predicts {best.outcome}."
    correlation = best.line.correlation()
    whose = "Its correlation" if n_metrics == 1 else f"{best.metric} looks best: its correlation"
    luck = f" Among {best.family} tries, luck can do that." * (correlation.low > 0)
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
    return (
        f"A rule to test only where {best.metric} moves by "
        f"{'more' if deltas.direction > 0 else 'less'} than about "
        f"{change(rule.threshold, deltas.percent)}, tried on tests that did not set it, would have "
        f"skipped {rule.skipped} of "
        f"{rule.tested + rule.skipped} treatments, and missed {rule.wins_missed} of "
        f"{rule.wins_kept + rule.wins_missed} wins. The mean lift was "
        f"{change(rule.lift_tested, lifts.percent)} for those tested, and "
        f"{change(rule.lift_skipped, lifts.percent)} for those skipped."
    )
