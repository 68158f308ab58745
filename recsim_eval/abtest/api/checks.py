"""The checks that a test's arms hold comparable, independent units, and what all checks share.

Most checks have two steps. They look for a fault's pattern in the values, beyond what chance would
give. Then they repeat the analysis without the fault, and fail only if the answer changes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, ndtr

from recsim_eval.abtest.analysis import MetricAnalysis
from recsim_eval.abtest.api.design import Design
from recsim_eval.abtest.api.units import Units, Unread, parts
from recsim_eval.abtest.decision import INCONCLUSIVE, SHIP, change_in, is_better
from recsim_eval.abtest.experiment import MISMATCH_LEVEL, Experiment, OnlineMetric, PerUnit, sum_by
from recsim_eval.abtest.lifts import compare
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.estimate import linearise_groups
from recsim_eval.core.wording import p_value
from recsim_eval.readers.names import words
from recsim_eval.readers.sheet import combine
from recsim_eval.results.verdict import Check

LEVEL = MISMATCH_LEVEL  # Many patterns are looked for in every test, so each must be unmistakable.
FEW_VALUES = 50
_SAMPLED_ROWS = 200_000

# What a check found, and how to go on. Only the first finding is taken.
Found = Iterator[tuple[str, str]]


class PerRow(NamedTuple):
    """A metric on each row of the events."""

    numerator: Floats
    denominator: Floats | None = None

    def summed(self, units: Units, rows: Bools | slice = slice(None)) -> PerUnit:
        unit, n = units.events.unit[rows], len(units)
        below = np.ones(n) if self.denominator is None else sum_by(unit, self.denominator[rows], n)
        return PerUnit(sum_by(unit, self.numerator[rows], n), below)


class _Grouping(NamedTuple):
    """A column that has one value for each unit."""

    column: Unread
    level: Ints


@dataclass(frozen=True)
class RowTest:
    """The metrics that decide a verdict, the primary one first, and the rows behind them."""

    units: Units
    design: Design
    analyses: Sequence[MetricAnalysis]
    by_row: Mapping[str, PerRow]

    @property
    def experiment(self) -> Experiment:
        return self.analyses[0].experiment

    @cached_property
    def decisions(self) -> Array:
        return self.design.decide(self.analyses, ())["decision"].to_numpy()

    @cached_property
    def metrics(self) -> list[tuple[str, PerRow, PerUnit]]:
        """Each one's name, and its values by row and, after any cap, by unit."""
        return [
            (metric.name, self.by_row[metric.name], metric.values.capped(metric.cap_quantile))
            for metric in (analysis.metric for analysis in self.analyses)
            if isinstance(metric.values, PerUnit)
        ]

    @cached_property
    def stages(self) -> list[Bools]:
        """The rows in which to look for a pattern: in a large file, those of some units first."""
        unit = self.units.events.unit
        every = np.ones(len(unit), bool)
        if len(unit) <= 2 * _SAMPLED_ROWS:
            return [every]
        chosen = np.random.default_rng(0).random(len(self.units)) < _SAMPLED_ROWS / len(unit)
        chosen[unit[0]] = True
        return [chosen[unit], every]

    @cached_property
    def groupings(self) -> list[_Grouping]:
        return [
            _Grouping(column, level)
            for rows in self.units.files
            for column in rows.unread
            if rows is not self.units.events or not self._varies_within_units(column)
            if (level := self.units.per_unit(rows, column.codes)) is not None
        ]

    def _varies_within_units(self, column: Unread) -> bool:
        unit = combine(self.units.events.unit[self.stages[0]])
        return bool(combine(unit, column.only(self.stages[0]).codes).max() > unit.max())

    def check(self, name: str, found: Found) -> Check:
        return self.design.check(name, *next(found, ("", "")))

    def over(self, name: str, rows: Bools) -> "RowTest":
        """With one metric summed over only some rows."""
        values = self.by_row[name].summed(self.units, rows)
        analyses = [
            replace(each, metric=replace(each.metric, values=values))
            if each.metric.name == name
            else each
            for each in self.analyses
        ]
        return replace(self, analyses=analyses)

    def weighted(self, weights: Array) -> "RowTest":
        already = self.experiment.weights
        experiment = replace(
            self.experiment, weights=weights * (1.0 if already is None else already)
        )
        analyses = [replace(each, experiment=experiment) for each in self.analyses]
        return replace(self, analyses=analyses)

    def differs(self, other: "RowTest", errors: float = np.inf) -> bool:
        """Whether a verdict does, or some lift by this many of its standard errors."""
        shifts = (self._shifts(other, at) for at in range(len(self.analyses)))
        return any(self.decisions != other.decisions) or any(max(x) > errors for x in shifts)

    @np.errstate(divide="ignore", invalid="ignore")
    def _shifts(self, other: "RowTest", at: int) -> Floats:
        ours, theirs = self.analyses[at].overall, other.analyses[at].overall
        gap = np.abs(ours.lift - theirs.lift) * abs(ours.base)
        return np.nan_to_num(gap / ours.error_and_dof[0])

    def instead(self, other: "RowTest") -> str:
        """The lift that moves most, as the other analysis has it."""
        shifts = np.array([self._shifts(other, at) for at in range(len(self.analyses))])
        treated = np.flatnonzero(self.experiment.treated)
        changed = self.decisions != other.decisions
        arms = treated[changed] if changed.any() else treated
        at, place = np.unravel_index(shifts[:, arms].argmax(), (len(shifts), len(arms)))
        analysis, arm = other.analyses[int(at)], int(arms[place])
        return (
            f"the change in {analysis.metric.name} for {self.experiment.names[arm]} is "
            f"{change_in(analysis, arm)}, {p_value(analysis.overall.p_value[arm], named=True)}"
        )


def check_units(test: RowTest) -> list[Check]:
    finders = {
        "uneven_split": _uneven_split,
        "nested_units": _nested_units,
        "extreme_units": _extreme_units,
    }
    if test.units.row_counts.max() > 1 and not test.units.has_assignments:
        finders["silent_units_missing"] = _silent_units
    return [test.check(name, find(test)) for name, find in finders.items()]


def p_alike_within(values: Floats, group: Ints) -> float:
    """A one-way analysis of variance, for any number of groups."""
    sizes = np.bincount(group)
    means = np.bincount(group, values) / np.maximum(sizes, 1)
    between, within = np.count_nonzero(sizes) - 1, len(values) - np.count_nonzero(sizes)
    if not (between and within and np.ptp(values) > 1e-9 * np.abs(values).max()):
        return 1
    spread = max(np.sum((values - means[group]) ** 2) / within, 1e-300)
    return float(
        fdtrc(between, within, float(sizes @ (means - values.mean()) ** 2) / between / spread)
    )


def holds_beyond_chance(broken: Bools, chance_broken: Floats) -> bool:
    """Whether a rule holds almost always, where chance would have broken it several times."""
    held = float(np.log1p(-np.minimum(chance_broken[~broken], 1 - 1e-3)).sum())
    return bool(broken.sum() <= 0.1 * chance_broken.sum() and held < np.log(LEVEL / 100))


class _Strata(NamedTuple):
    p_value: float  # that every stratum was split alike
    distance: float
    weights: Floats  # of units, which give every arm one mix; 0 in a stratum that lacks an arm
    stratum: Ints


@np.errstate(divide="ignore", invalid="ignore")
def _strata(experiment: Experiment, levels: Array) -> _Strata:
    """Pearson's test of arm against level, and Mantel and Haenszel's weights.

    Neighbouring levels are joined until the smallest arm expects about ten units in each.
    """
    _, level, sizes = np.unique(levels, return_inverse=True, return_counts=True)
    _, arm, arms = np.unique(experiment.arm, return_inverse=True, return_counts=True)
    middles = (np.cumsum(sizes) - sizes / 2) / len(levels)
    stratum = np.unique((middles * min(arms.min() // 10, 1000)).astype(int), return_inverse=True)[1]
    stratum = stratum[level]
    table = _crossed(stratum, arm)
    expected = np.outer(table.sum(1), arms) / len(levels)
    freedom = (len(table) - 1) * (len(arms) - 1)
    p = float(chdtrc(freedom, np.sum((table - expected) ** 2 / expected))) if freedom else 1
    weights = (len(arms) / (1 / table).sum(1))[stratum] / table[stratum, arm]
    return _Strata(p, _distance(table), weights, stratum)


def _crossed(level: Ints, arm: Ints) -> Ints:
    """The units of each level, in each arm that has any."""
    n_arms = int(arm.max()) + 1
    cells = np.bincount(level * np.int64(n_arms) + arm, minlength=(int(level.max()) + 1) * n_arms)
    table: Ints = cells.reshape(-1, n_arms)[:, np.bincount(arm) > 0]
    return table


def _distance(table: Ints) -> float:
    """From 0, if all arms have one mix of levels, to 1 for two arms that share no level."""
    return float(np.ptp(table / table.sum(0), axis=1).sum() / 2)


def _entry_days(units: Units) -> Floats | None:
    """Where each unit's entry is known, and not just its first event, which its arm may move."""
    if "time" not in units.roster.table.frame:
        return None
    times = units.roster.table.frame["time"].to_numpy()
    if units.roster is units.events and units.per_unit(units.events, times) is None:
        return None
    return np.floor(units.earliest(units.roster, times))


def stratify(
    units: Units, experiment: Experiment, design: Design
) -> tuple[Experiment, list[Check]]:
    """Where the split was ramped, pooling the days gives Simpson's paradox."""
    if (days := _entry_days(units)) is None:
        return experiment, []
    if (strata := _strata(experiment, days)).p_value >= LEVEL:
        return experiment, []
    found = f"The split changed with the day of entry ({p_value(strata.p_value, named=True)})."
    if not strata.weights.any():
        advice = "No day has every arm, so the arms cannot be told from the days."
        return experiment, [design.check("uneven_split", found, advice)]
    mend = "Each unit is compared only with those that entered when it did."
    if lost := np.count_nonzero(strata.weights == 0):
        mend += f" That leaves out {lost:,} units, who entered while an arm was closed."
    check = design.check("uneven_split", found, mend=mend)
    weights = strata.weights if check.status == "mended" else None
    return replace(experiment, weights=weights), [check]


def _uneven_split(test: RowTest) -> Found:
    """The same, by a column that may or may not have been fixed before the test."""
    advice = (
        "If the arms can change that column, there is no fault. If it is the time of entry, name "
        "it with --time, and put it in the assignments if units have several rows. Otherwise "
        "analyse each of its values apart, with --where."
    )
    for header, levels, is_time in _possible_strata(test):
        if (strata := _strata(test.experiment, levels)).p_value >= LEVEL:
            continue
        found = f'The split differs by "{header}" ({p_value(strata.p_value, named=True)})'
        renames_arms = (
            not is_time and _distance(_crossed(combine(levels), test.experiment.arm)) > 0.8
        )
        if is_time and not strata.weights.any():
            yield f"{found}: the arms ran on different days.", advice
        elif strata.weights.any() and not (renames_arms or _is_an_outcome(test, strata)):
            within = test.weighted(strata.weights)
            if test.differs(within, errors=2 if strata.distance > 0.15 else np.inf):
                yield f"{found}. Within its values, {test.instead(within)}.", advice


def _possible_strata(test: RowTest) -> Iterator[tuple[str, Array, bool]]:
    """Each column's header and value for each unit, and whether that is the day of a first row."""
    units, table = test.units, test.units.roster.table
    for column, level in test.groupings:
        if column.is_label and len(column.texts) <= FEW_VALUES:
            yield column.header, level, False
    for role in (role for role in table.frame.columns if role.startswith("segment ")):
        own = units.per_unit(units.roster, table.codes(role))
        if own is not None:
            yield str(table.roles[role]), own, False
    if _entry_days(units) is None:
        for rows in units.files if units.row_counts.all() else [units.roster]:
            for header, times in rows.times().items():
                if not {"last", "latest"} & {*words(header)}:
                    yield header, np.floor(units.earliest(rows, times)), True


def _is_an_outcome(test: RowTest, strata: _Strata) -> bool:
    """Whether the metric is fixed in some stratum, as it is where an order's date is blank."""
    values = test.metrics[0][2]
    zero = np.bincount(strata.stratum, values.numerator != 0) == 0
    return bool(np.mean(zero[strata.stratum][values.numerator == 0]) > 0.9) if zero.any() else False


def covariate_balance(
    experiment: Experiment, metric: OnlineMetric, header: str, design: Design
) -> Check:
    """CUPED takes out of the lift whatever part of it the covariate shows."""
    assert metric.covariate
    p_values = compare(experiment, OnlineMetric(header, metric.covariate)).cautious_p_value
    p = np.nan_to_num(p_values, nan=1).min() * (len(p_values) - 1)
    found = (
        f'The covariate "{header}" differs between the arms ({p_value(p, named=True)}), so it '
        "was probably measured after the test began."
    )
    mend = f"{metric.name} is not adjusted. If it is from before, check how units were assigned."
    return design.check("covariate_imbalance", found if p < LEVEL else "", mend=mend)


def _nested_units(test: RowTest) -> Found:
    """A coarser id whose units share an arm, and are alike, was what was randomised.

    A hash's buckets lie within the arms too, but their units are no more alike than any others.
    """
    experiment = test.experiment
    for column, level in test.groupings:
        known = ~column.blank[level]
        if column.kind in ("fraction", "flag") or not known.any():
            continue
        arm, group = experiment.arm[known], combine(level[known])
        if (arm_of_group := _arms_of(group, arm)) is None:
            continue
        for name, _, values in test.metrics:
            values = values.of(known)
            residuals = linearise_groups(*values, arm, len(experiment.names))[1]
            # Ranks, since one large value would make its group look special.
            ranks = pd.Series(residuals).groupby(arm).rank().to_numpy()
            if p_alike_within((ranks - 0.5) / np.bincount(arm)[arm], group) < LEVEL:
                sums = PerUnit(*(sum_by(group, each, len(arm_of_group)) for each in values))
                coarser = replace(experiment, arm=arm_of_group, weights=None)
                p = np.fmin.reduce(compare(coarser, OnlineMetric(name, sums)).p_value)
                yield (
                    f'The units of each "{column.header}" share an arm, and are alike in {name}, '
                    f'so they are not independent. By "{column.header}", {p_value(p, named=True)}.',
                    f"If that is what was randomised, pass --unit {quote(column.header)}.",
                )


def _arms_of(group: Ints, arm: Ints) -> Ints | None:
    """Each group's arm, if the groups lie within the arms, and are not just the arms renamed."""
    sizes, shares = np.bincount(group), np.bincount(arm) / len(arm)
    own = np.zeros(len(sizes), arm.dtype)
    own[group] = arm
    if np.count_nonzero(np.bincount(own) > 1) < 2:
        return None
    mixed = np.bincount(group, arm != own[group]) > 0
    chance_mixed = 1 - np.sum(shares ** np.arange(sizes.max() + 1)[:, None], axis=1)
    return own if holds_beyond_chance(mixed, chance_mixed[sizes]) else None


def _extreme_units(test: RowTest) -> Found:
    """The delta method fails when a few units, such as bots, hold much of a sum."""
    names, arm = test.experiment.names, test.experiment.arm
    for odd, sizes, header, errors in _extremes(test):
        if not odd.any() or odd.all():
            continue
        shares = np.bincount(arm, sizes * odd) / np.maximum(np.bincount(arm, sizes), 1e-300)
        without, worst = test.weighted(~odd), int(shares.argmax())
        if without.differs(test, errors):
            inside = odd & (arm == worst)
            unit, count = int(np.argmax(sizes * inside)), inside.sum()
            advice = "If they are bots or errors, leave them out"
            if column := test.units.roster.table.roles.get("unit"):
                advice += f", as in --where {quote(f'{column}!={test.units.ids[unit]}')}"
            yield (
                f"{shares[worst]:.0%} of {names[worst]}'s {header} come from {count:,} "
                f"unit{'s' * int(count > 1)} (see {test.units.where(unit)}). Without such units, "
                f"{test.instead(without)}.",
                f"{advice}. A metric that is no ratio can also be limited with --cap.",
            )


def _extremes(test: RowTest) -> Iterator[tuple[Bools, Floats, str, float]]:
    """Units that stand apart, the sizes in which they do, and the standard errors by
    which they may move a lift that has the same verdict without them.
    """
    arm = test.experiment.arm
    for name, rows, values in test.metrics:
        above, below, headers = np.abs(values.numerator), values.denominator, parts(name)
        if rows.denominator is not None:
            large = (below > 0.2 * np.bincount(arm, below)[arm]) & (np.bincount(arm)[arm] >= 50)
            apart = _set_apart(below, gap=5, most=max(5, len(below) // 20))
            yield large | apart, below, headers[-1], 4
            yield (below == 0) & (above > 0), above, f"{headers[0]}, with no {headers[-1]},", np.inf
        yield _set_apart(above, gap=10, most=3), above, headers[0], 10


def _set_apart(sizes: Floats, gap: float, most: int) -> Bools:
    """Up to `most` units, which are all `gap` times as large as any other.

    >>> _set_apart(np.array([1.0, 2, 1, 3, 0, 1, 2, 50, 90]), gap=10, most=3).nonzero()[0]
    array([7, 8])
    """
    top = np.sort(sizes[sizes > 0])[::-1]
    top = top[: min(most, len(top) // 4) + 1]
    cliffs = np.flatnonzero(top[:-1] >= gap * top[1:])
    return np.asarray(sizes >= (top[cliffs[-1]] if len(cliffs) else np.inf))


def _silent_units(test: RowTest) -> Found:
    """An arm that loses its lightest users has a higher mean among those who are left.

    A sum over the planned share needs no count of units, and so is fair, though noisier. The check
    fails if the sums do not bear a verdict out, and the arms' counts lean the way that explains it.
    """
    experiment, c = test.experiment, test.experiment.control
    sizes, shares = experiment.sizes, np.array(experiment.shares)
    if not experiment.srm_p_value >= MISMATCH_LEVEL:
        return
    surplus = sizes / shares - sizes[c] / shares[c]
    surplus /= np.sqrt((sizes + sizes[c]) / shares / shares[c])
    alpha, treated = test.design.standards.alpha, np.flatnonzero(experiment.treated).tolist()
    some_nearly_silent = np.mean(test.units.row_counts == 1) > 0.05
    for analysis, (name, rows, values) in zip(test.analyses, test.metrics, strict=True):
        if rows.denominator is not None:  # A unit with no events adds nothing to a ratio.
            continue
        sums = sum_by(experiment.arm, values.numerator, len(sizes)) / shares
        noise = sum_by(experiment.arm, values.numerator**2, len(sizes)) / shares**2
        z = (sums - sums[c]) / np.sqrt(np.maximum(noise + noise[c], 1e-300))
        lift = (sums - sums[c]) / (abs(sums[c]) or np.nan)
        for arm, decision in zip(treated, test.decisions, strict=True):
            if analysis is test.analyses[0]:
                claimed = np.sign(analysis.overall.difference[arm])
                undone = decision != INCONCLUSIVE and analysis.p_adjusted[arm] <= alpha
                undone &= ndtr(-claimed * z[arm]) > alpha / 2
            else:
                claimed = -1 if analysis.metric.lower_is_better else 1
                undone = decision == SHIP and ndtr(claimed * z[arm]) < alpha / 2
            vanishes = claimed * lift[arm] < abs(analysis.overall.lift[arm]) / 3
            level = 0.05 if vanishes and some_nearly_silent else 0.015
            if undone and ndtr(claimed * np.sign(sums[c]) * surplus[arm]) < level:
                yield (
                    f"Users with no events are missing from {test.units.events.table.label}, and "
                    f"{experiment.names[arm]} has {sizes[arm]:,} with events to the control's "
                    f"{sizes[c]:,}. Per assigned user, the change in {name} is about "
                    f"{lift[arm]:+.1%}.",
                    "Pass --assignments (in Python, assignments=) with every assigned unit.",
                )


def thin_guardrails(analyses: Sequence[MetricAnalysis], design: Design) -> list[Check]:
    """A guardrail with too few events to test cannot stop an arm, even when it looks worse."""
    guardrails = [each for each in analyses[1:] if each.metric.name in design.guardrails]
    if not guardrails:
        return []
    experiment, decisions = analyses[0].experiment, design.decide(analyses, ())["decision"]
    doubts = [
        design.check(
            "few_events",
            f"The guardrail {each.metric.name} has too few events to test, but looks worse for "
            f"{experiment.names[arm]}: {change_in(each, arm)}.",
            "Run the test for longer.",
            arm=experiment.names[arm],
        )
        for arm in np.flatnonzero(experiment.treated)[decisions == SHIP].tolist()
        for each in guardrails
        if each.overall.p_value[arm] <= design.standards.alpha and not is_better(each, arm)
    ]
    return doubts or [design.check("few_events")]
