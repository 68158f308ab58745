"""Fits every metric to every outcome, checks that the fit is valid, and says which predict."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan

import numpy as np
from scipy import stats

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import holm
from recsim_eval.core.notices import Notice
from recsim_eval.core.wording import listing
from recsim_eval.readers.names import words
from recsim_eval.readers.sheet import combine
from recsim_eval.results.verdict import Check, Standing, checklist, overruling
from recsim_eval.validation import CHECKS
from recsim_eval.validation.agreement import ALPHA, more_tests, true_spread
from recsim_eval.validation.cells import LIKELY_Z, rounding_of
from recsim_eval.validation.history import FEWEST_TESTS, PastTests, Treatments, change
from recsim_eval.validation.regression import Regression, regress

PREDICTS, MISLEADS, CANNOT_TELL = "predicts", "misleads", "cannot tell"

_STANDINGS: dict[str, Standing] = {PREDICTS: "better", MISLEADS: "worse", CANNOT_TELL: "unclear"}
_MOSTLY = 0.8
_LEANS = 2  # times the model's standard error of the slope
_BEYOND_CHANCE = 3  # times as many equal pairs of rows as chance would give
# Which way is better cannot be seen in the values, so this is the one check that goes by names.
_SOUNDS_BAD = re.compile(
    r"\b(r?mse|rmsle|maes?|mape|brier|(log)?loss(es)?|err(ors?)?|perplexity|regret|mean rank|costs?"
    r"|exits?|hides?|skips?|spam|lag|time to|(load|response|wait) time|(drop|opt) ?(off|out)s?)\b"
    r"|\b(churn|bounce|latenc|unsub|crash|complain|refund|cancel|uninstall|abandon|attrition"
    r"|dislike|fail|timeout)"
)
_TURNED_OVER = re.compile(r"\b(free|no|non|reduc\w+|sav\w+|avoided|prevented|improvement|neg)\b")


@dataclass(frozen=True)
class Judged:
    """One offline metric against one online outcome."""

    metric: str
    outcome: str
    sample: Treatments
    line: Regression | None  # None if the sample has a flaw, or the verdict is withheld
    p_value: float = nan
    p_adjusted: float = nan
    family: int = 0  # how many were tried
    failed: Check | None = None  # the check that withholds its verdict

    @property
    def name(self) -> str:
        return f"{self.metric} for {self.outcome}"

    @property
    def verdict(self) -> str:
        if self.line is None or self.p_adjusted >= ALPHA:
            return CANNOT_TELL
        return PREDICTS if self.line.slope().value > 0 else MISLEADS

    @property
    def standing(self) -> Standing:
        return "withheld" if self.failed else _STANDINGS[self.verdict]

    @property
    def more_tests(self) -> float:
        if self.line is None or self.verdict != CANNOT_TELL:
            return nan
        return more_tests(self.sample.n_tests, self.p_value, ALPHA / self.family)

    def checks_among(self, checks: Sequence[Check]) -> list[Check]:
        return [check for check in checks if check.concerns(self.outcome, self.name)]

    def checked(self, checks: Sequence[Check]) -> "Judged":
        """With no figures, if one of the checks on it failed."""
        for check in self.checks_among(checks):
            if check.status == "failed":
                return replace(self, line=None, p_value=nan, p_adjusted=nan, failed=check)
        return self


def judge(past: PastTests, overrule: Collection[str]) -> tuple[list[Judged], list[Check]]:
    """Every pair's verdict, and the checks behind them."""
    found = overruling(_direction(past), overrule)
    if unanswered := [check for check in found if check.status == "failed"]:
        raise InputError(unanswered[0].detail)
    past, repeats = _without_repeats(past, "repeated_rows" in overrule)
    judged, bold = _with_bold_tests(_fitted(past), overrule)
    others = [*_shared_tests(past, judged, overrule), *_odd_errors(past), *_raw_scores(judged)]
    checks = checklist(CHECKS, [*found, *repeats, *bold, *overruling(others, overrule)])
    return [pair.checked(checks) for pair in judged], checks


def _fitted(past: PastTests) -> list[Judged]:
    pairs = [(metric, outcome) for outcome in past.online for metric in past.offline]
    samples = {pair: past.sample(*pair) for pair in pairs}
    return _tested(
        [Judged(*pair, one, None if one.flaw() else regress(one)) for pair, one in samples.items()]
    )


def _tested(pairs: Sequence[Judged]) -> list[Judged]:
    """Holm's adjustment is over the whole sheet: try enough pairs, and one agrees by luck."""
    p_values = np.array([pair.line.p_value() if pair.line else nan for pair in pairs])
    family = int(np.count_nonzero(~np.isnan(p_values)))
    return [
        replace(pair, p_value=float(p_value), p_adjusted=float(adjusted), family=family)
        for pair, p_value, adjusted in zip(pairs, p_values, holm(p_values), strict=True)
    ]


def _with_bold_tests(
    usual: list[Judged], overrule: Collection[str]
) -> tuple[list[Judged], list[Check]]:
    """A few bold changes agree by luck far more often than as many ordinary ones would."""
    careful = _tested(
        [replace(pair, line=pair.line and pair.line.allowing_for_bold_tests()) for pair in usual]
    )
    found = {
        pair.name: f"A verdict on {pair.name} would rest on a few tests of bold changes."
        for pair, other in zip(usual, careful, strict=True)
        if pair.verdict != other.verdict
    }
    if "bold_tests" in overrule:
        return usual, [Check("bold_tests", "overruled", found[name], name) for name in found]
    mend = "They count only as the few that they are. To undo that, pass --overrule bold_tests."
    return careful, [Check("bold_tests", "mended", f"{found[n]} {mend}", n) for n in found]


def _direction(past: PastTests) -> Iterator[Check]:
    names = [
        name
        for name, column in (past.offline | past.online).items()
        for spelt in [" ".join(words(name))]
        if column.direction > 0 and _SOUNDS_BAD.search(spelt) and not _TURNED_OVER.search(spelt)
    ]
    if names:
        yield Check(
            "direction",
            "failed",
            f"Which way is better for {listing(names)}? If a fall is, pass --lower-is-better "
            f"{' '.join(names)}. If a rise is, pass --overrule direction.",
        )


def _without_repeats(past: PastTests, overruled: bool) -> tuple[PastTests, list[Check]]:
    """A copy of a row is no new evidence. But coarsely rounded rows can be equal by chance."""
    lifts = past.online.values()
    rows = np.flatnonzero(np.any([~np.isnan(each.values) for each in lifts], axis=0))
    columns: list[Array] = [each.values[rows] for each in (*past.offline.values(), *lifts)]
    columns += [each.errors[rows] for each in lifts if each.errors is not None]
    every = max(_equal_pairs(0 * rows), 1)
    by_chance = every * np.prod([_equal_pairs(column) / every for column in columns])
    equal = _equal_pairs(*columns)
    if equal <= _BEYOND_CHANCE * (by_chance + 1):  # So few that the other columns must agree too.
        columns += [codes[rows] for codes in past.unread.values()]
        if any(past.test_names) or equal <= _BEYOND_CHANCE * by_chance:
            columns.append(past.test[rows])
    if not len(again := np.delete(rows, np.unique(combine(*columns), return_index=True)[1])):
        return past, []
    found = f"{past.places[again[0]]} repeats an earlier row's numbers ({len(again):,} in all)."
    if overruled:
        return past, [Check("repeated_rows", "overruled", f"{found} Every copy was counted.")]
    copied = np.isin(np.arange(len(past.test)), again)
    online = {
        name: each._replace(values=np.where(copied, nan, each.values))
        for name, each in past.online.items()
    }
    advice = "Each was counted once. If they are separate tests, pass --overrule repeated_rows."
    return replace(past, online=online), [Check("repeated_rows", "mended", f"{found} {advice}")]


def _equal_pairs(*columns: Array) -> int:
    sizes = np.bincount(combine(*columns))
    return int(sizes @ (sizes - 1)) // 2


def _shared_tests(
    past: PastTests, judged: Sequence[Judged], overrule: Collection[str]
) -> Iterator[Check]:
    """Rows for each arm, market or week of one test are not independent."""
    decided = [pair for pair in judged if pair.verdict != CANNOT_TELL]
    if not decided:
        return
    for evidence, test in _groupings(past, decided):
        again, _ = _with_bold_tests(_fitted(replace(past, test=test)), overrule)
        together = {pair.name: pair.verdict for pair in again}
        changed = [pair for pair in decided if together[pair.name] != pair.verdict]
        for pair in changed:
            yield Check(
                "shared_tests",
                "failed",
                f"Rows that {evidence} look like parts of one test, and counted so they give no "
                f"verdict on {pair.name}. Name each row's test with --test. If the rows are "
                "separate tests, pass --overrule shared_tests.",
                pair.name,
            )
        if changed:
            return


def _groupings(past: PastTests, decided: Sequence[Judged]) -> Iterator[tuple[str, Ints]]:
    """The ways of joining rows into tests that the values point to, if none was named."""
    if any(past.test_names):
        return
    for header, codes in past.unread.items():
        if FEWEST_TESTS <= len(np.unique(codes)) < len(codes) and any(
            _alike_within(values, codes[pair.sample.rows])
            for pair in decided
            for values in (pair.sample.gain, pair.sample.lift)
        ):
            yield f'have the same "{header}"', codes
    rows = np.unique(np.concatenate([pair.sample.rows for pair in decided]))
    deltas = [column.values for column in past.offline.values()]
    by_chance = _equal_pairs(0 * rows) * np.prod([_chance_equal(each[rows]) for each in deltas])
    if _equal_pairs(*(each[rows] for each in deltas)) > _BEYOND_CHANCE * (1 + by_chance):
        yield "have the same offline deltas", combine(*deltas)


def _alike_within(values: Floats, codes: Ints) -> bool:
    """By a one-way analysis of variance."""
    order = np.argsort(codes, kind="stable")
    groups = np.split(values[order], np.flatnonzero(np.diff(codes[order])) + 1)
    with warnings.catch_warnings(action="ignore"):  # of groups that do not vary at all
        return 1 < len(groups) < len(values) and bool(stats.f_oneway(*groups).pvalue < 0.001)


def _chance_equal(values: Floats) -> float:
    """That two normal values of this spread are equal, once rounded as these are."""
    known = values[~np.isnan(values)]
    spread = np.sqrt(np.pi) * known.std() if len(known) else 0
    return min(rounding_of(known) / spread, 1) if spread else 1


def _odd_errors(past: PastTests) -> Iterator[Check]:
    for name, lifts in past.online.items():
        measured = np.nan_to_num(lifts.values) != 0
        if lifts.errors is None or measured.sum() < FEWEST_TESTS:
            continue
        typical = np.median(np.abs(lifts.values[measured]) / lifts.errors[measured])
        if typical < LIKELY_Z[0]:
            yield Check(
                "odd_errors",
                "failed",
                f"The typical lift in {name} is {typical:.2g} times its standard error, where pure "
                "noise would give 0.67. Write both in the same units: percent or fraction, "
                "relative or absolute. If they are, pass --overrule odd_errors.",
                name,
            )


def _raw_scores(judged: Sequence[Judged]) -> Iterator[Check]:
    """Changes straddle zero. A score and a rate that never come near it may both be levels."""
    for pair in judged:
        gain, lift, error = pair.sample.gain, pair.sample.lift, pair.sample.error
        if not pair.line or np.any(np.abs(lift) < 10 * error):
            continue
        if all(np.ptp(each) < 2 * np.abs(each).min() for each in (gain, lift)):
            yield Check(
                "raw_scores",
                "failed",
                f"No value of {pair.metric} or {pair.outcome} comes near zero, so they look like "
                "each treatment's own scores. Give the changes against each test's control. If "
                "these are the changes, pass --overrule raw_scores.",
                pair.name,
            )


def cautions(
    past: PastTests,
    judged: Sequence[Judged],
    checks: Sequence[Check],
    asked: Mapping[str, list[float]],
) -> list[list[Notice]]:
    """For each pair. A warning that several metrics earn is one sentence, which names them all."""
    selected = list(dict.fromkeys(pair.metric for pair in judged if _mostly_gains(pair)))
    selection = Notice(
        "selection",
        f"Most tested treatments had gained on {listing(selected)}. When only offline winners get "
        "tested, the narrow range hides a correlation, and nothing here shows how offline losers "
        "would have done. Test a few of those. (If these are scores, give differences from the "
        "control instead.)",
    )
    return [
        [
            *(check.notice for check in pair.checks_among(checks) if check.status != "passed"),
            *past.notices,
            *_of_columns(past, pair),
            *[selection] * (pair.metric in selected),
            *_of_fit(past, pair),
            *_of_deltas(past, pair.metric, asked.get(pair.metric, [])),
        ]
        for pair in judged
    ]


def _mostly_gains(pair: Judged) -> bool:
    return pair.line is not None and bool(np.mean(pair.sample.gain >= 0) >= _MOSTLY)


def _of_columns(past: PastTests, pair: Judged) -> Iterator[Notice]:
    lifts = past.online[pair.outcome]
    yield from (*past.offline[pair.metric].notices, *lifts.notices)
    if lifts.errors is None:
        yield Notice(
            "no_errors",
            f"No standard errors were given for {pair.outcome}, so its lifts were taken as exact. "
            "Their noise then makes correlations too weak and prediction intervals too wide, and "
            "wins cannot be counted. Add --se, --interval or --p-value.",
        )


def _of_fit(past: PastTests, pair: Judged) -> Iterator[Notice]:
    sample, both = pair.sample, f"{pair.metric} against {pair.outcome}"
    if pair.line is None:
        if flaw := sample.flaw():
            yield Notice("cannot_judge", f"Cannot judge {both}: {flaw}.")
        return
    if true_spread(sample).low == 0:
        yield Notice(
            "mostly_noise",
            f"The lifts in {pair.outcome} differ by little more than their noise would make them. "
            "Even a perfect metric could hardly be seen to predict them.",
        )
    moves = np.abs(pair.line.slopes_without - np.median(pair.line.slopes_without))
    if pair.line.widening > _LEANS and moves.max() ** 2 > (moves**2).sum() / 2:
        place = past.places[sample.rows[np.argmax(sample.test == moves.argmax())]]
        yield Notice(
            "one_test_drives",
            f"{place}: this one test decides the slope of {both}, so the intervals were widened. "
            "Check its numbers.",
        )


def _of_deltas(past: PastTests, metric: str, deltas: list[float]) -> Iterator[Notice]:
    column = past.offline[metric]
    seen = column.values[~np.isnan(column.values)]
    for delta in deltas:
        if len(seen) and not seen.min() <= delta <= seen.max():
            new, least, most = (change(x, column.percent) for x in (delta, seen.min(), seen.max()))
            yield Notice(
                "extrapolation",
                f"{metric} has only been tested from {least} to {most}. The prediction at {new} "
                "assumes that the line goes on straight.",
            )
