"""The tables of a test: results, lift by day and by segment, and retention.

Each is stacked from blocks of rows, which hold a row for each arm.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.abtest.experiment import Experiment, OnlineMetric, PerUnit, View
from recsim_eval.abtest.lifts import Comparison, compare, errors_needed, two_sided_p
from recsim_eval.abtest.spec import Standards
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.estimate import holm, wilson_interval
from recsim_eval.core.notices import Notice, codes

LANDMARK_DAYS = (1, 7, 28)
_HALF_SPENT_DAYS = 14
Columns = dict[str, Array]


def stack(blocks: Iterable[Columns]) -> pd.DataFrame:
    """One table from blocks of rows that have the same columns."""
    parts = list(blocks)
    names = parts[0] if parts else ()
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in names})


def lift_columns(comparison: Comparison) -> Columns:
    low, high = comparison.lift_interval
    return {
        "lift": comparison.lift,
        "lift_low": low,
        "lift_high": high,
        "p_value": comparison.p_value,
    }


def note_columns(notes: Sequence[Sequence[Notice]]) -> Columns:
    """Each row's notices, as sentences and as codes."""
    return {
        "note": np.array([" ".join(row) for row in notes], object),
        "warning_codes": np.array([codes(row) for row in notes], object),
    }


def alpha_shares(days: Ints) -> Floats:
    """Alpha spending: the share that each day (from 1) may spend, in a test that is read daily.

    The same users return day after day, so the evidence does not grow by independent steps, as
    mixture likelihood-ratio tests assume. Giving each day its own share of alpha needs no such
    assumption: the shares sum to 1, so the chance of ever raising a false alarm is at most alpha.

    >>> round(float(alpha_shares(np.arange(1, 15)).sum()), 9)
    0.5
    """
    end = days + float(_HALF_SPENT_DAYS)
    shares: Floats = _HALF_SPENT_DAYS / (end * (end - 1))
    return shares


def always_valid_p_values(p_values: Floats, days: Ints) -> Floats:
    """From each day's p-value on all data so far: (days, arms) -> (days, arms).

    >>> always_valid_p_values(np.array([[np.nan], [0.0007], [0.5]]), np.array([1, 2, 3])).ravel()
    array([  nan, 0.012, 0.012])
    """
    spent = np.minimum(p_values / alpha_shares(days)[:, None], 1)
    running: Floats = np.fmin.accumulate(spent, axis=0)
    return running


def first_rejection(p_values: Floats, days: Ints, alpha: float) -> Floats:
    """The first day on which each arm is significant, or NaN: (days, arms) -> (arms,)."""
    rejected = p_values <= alpha
    return np.where(rejected.any(axis=0), days[rejected.argmax(axis=0)], np.nan)


class Looks(NamedTuple):
    days: Ints
    alone: list[Comparison]
    so_far: list[Comparison]
    p_values: Floats  # always valid: (days, arms)
    p_adjusted: Floats


@dataclass(frozen=True)
class MetricAnalysis:
    """Each method gives a block of rows, keyed by `arm` and `metric`."""

    experiment: Experiment
    metric: OnlineMetric
    standards: Standards

    @cached_property
    def overall(self) -> Comparison:
        return compare(self.experiment, self.metric)

    @cached_property
    def p_adjusted(self) -> Floats:
        return holm(self.overall.p_value)

    @cached_property
    def looks(self) -> Looks | None:
        if self.metric.days is None:
            return None
        numbers, alone, so_far = [], [], []
        for day in self.metric.days():
            numbers.append(day.number)
            alone.append(compare(self.experiment, self.metric, day.alone))
            so_far.append(compare(self.experiment, self.metric, day.so_far))
        days = np.array(numbers)
        p_values = always_valid_p_values(np.array([c.cautious_p_value for c in so_far]), days)
        # An arm too thin to test today will be tested later, so it stays in the family.
        family = np.where(self.experiment.treated, np.nan_to_num(p_values, nan=1), np.nan)
        adjusted = np.where(np.isnan(p_values), np.nan, [holm(row) for row in family])
        return Looks(days, alone, so_far, p_values, adjusted)

    @property
    def errors_needed(self) -> float:
        """How many standard errors a lift must span to pass Holm's strictest step."""
        comparisons = max(len(self.experiment.names) - 1, 1)
        return errors_needed(self.standards.alpha / comparisons, self.standards.power)

    def notes(self) -> list[list[Notice]]:
        return [[*filter(None, [self.metric.unmovable]), *row] for row in self.overall.notes()]

    def results(self) -> Columns:
        overall, means = self.overall, self.overall.means
        low, high = means.interval()
        difference_low, difference_high = overall.difference_interval()
        raw_variance = np.where(means.raw_variance > 0, means.raw_variance, np.nan)
        columns = {
            "value": means.value,
            "low": low,
            "high": high,
            **lift_columns(overall),
            "p_adjusted": self.p_adjusted,
            "srm_p_value": self.every(self.experiment.srm_p_value),
            "users": means.n,
            "difference": overall.difference,
            "difference_low": difference_low,
            "difference_high": difference_high,
            "unadjusted_value": means.raw_value,
            "variance_reduction": 1 - means.variance / raw_variance,
        }
        for name in columns:
            if name.startswith(("lift", "difference")):  # The control is no different from itself.
                columns[name] = np.where(self.experiment.treated, columns[name], 0)
        if looks := self.looks:
            columns["sequential_p_value"] = looks.p_values[-1]
            columns["sequential_p_adjusted"] = looks.p_adjusted[-1]
            columns["sequential_day"] = first_rejection(
                looks.p_adjusted, looks.days, self.standards.alpha
            )
        notes = [[*row, *filter(None, [means.cuped_note])] for row in self.notes()]
        return self._keys() | columns | note_columns(notes)

    def by_day(self) -> list[Columns]:
        if not (looks := self.looks):
            return []
        needed = errors_needed(self.standards.alpha, self.standards.power)
        return [
            self.treated(
                {
                    "day": self.every(day),
                    **lift_columns(alone),
                    "cumulative_lift": so_far.lift,
                    "cumulative_detectable_lift": needed * so_far.null_error,
                    "sequential_p_value": p_values,
                    "sequential_p_adjusted": adjusted,
                    **note_columns(alone.notes()),
                }
            )
            for day, alone, so_far, p_values, adjusted in zip(*looks, strict=True)
        ]

    def by_segment(self, segments: Mapping[str, Bools]) -> list[Columns]:
        if not segments:  # No rows, but the same columns.
            [block] = self.by_segment({"": self.experiment.arm >= 0})
            return [{name: column[:0] for name, column in block.items()}]
        blocks = []
        for name, units in segments.items():
            inside, outside = (
                compare(self.experiment, self.metric, View(self.metric.values, part))
                for part in (units, ~units)
            )
            columns = {
                "segment": np.full(len(self.experiment.names), name, object),
                "users": inside.means.n,
                **lift_columns(inside),
                "p_differs": _p_lifts_differ(inside, outside),
                **note_columns(inside.notes()),
            }
            blocks.append(self.treated(columns))
        return blocks

    def every(self, value: float) -> Array:
        return np.full(len(self.experiment.names), value)

    def _keys(self) -> Columns:
        names = np.array(self.experiment.names, object)
        return {"arm": names, "metric": np.full(len(names), self.metric.name, object)}

    def treated(self, columns: Columns) -> Columns:
        """The keyed rows of every arm but the control."""
        keep = self.experiment.treated
        return {name: column[keep] for name, column in (self._keys() | columns).items()}


@np.errstate(divide="ignore", invalid="ignore")
def _p_lifts_differ(one: Comparison, other: Comparison) -> Floats:
    """Whether the relative lift differs between two separate groups of users."""
    variance = one.ratio_variance + other.ratio_variance
    gap = one.lift - other.lift
    if not (one.means.signed or other.means.signed):
        variance = np.add(*(part.ratio_variance / (1 + part.lift) ** 2 for part in (one, other)))
        gap = np.log1p(one.lift) - np.log1p(other.lift)
    dof = np.minimum(one.error_and_dof[1], other.error_and_dof[1])
    p_value = two_sided_p(gap, np.sqrt(variance), dof)
    return np.where(one.few_events | other.few_events, np.nan, p_value)


def retention_curves(
    experiment: Experiment, visited_on: Callable[[int], Bools], days_watched: Ints
) -> pd.DataFrame:
    """A row per arm and day. A user watched for fewer days is left out, not counted as lost.

    `visited_on(n)` says who visited on their own day n, where day 0 is the day they entered.
    """
    last = int(days_watched.max(initial=0))
    nobody = np.zeros(len(days_watched), bool)
    return stack(
        _retention_on(
            experiment, day, visited_on(day) if day <= last else nobody, days_watched >= day
        )
        for day in sorted({*range(1, last + 1), *LANDMARK_DAYS})
    )


def _retention_on(experiment: Experiment, day: int, visited: Bools, watched: Bools) -> Columns:
    values = PerUnit.mean_of(visited)
    comparison = compare(experiment, OnlineMetric("retention", values), View(values, watched))
    means = comparison.means
    low, high = wilson_interval(means.value, means.n)
    unreached = [Notice("day_not_reached", f"No user in this arm has reached day {day}.")]
    notes = [row if n else unreached for row, n in zip(comparison.notes(), means.n, strict=True)]
    return {
        "arm": np.array(experiment.names, object),
        "day": np.full(len(notes), day),
        "users": means.n,
        "value": means.value,
        "low": low,
        "high": high,
        **lift_columns(comparison),
        **note_columns(notes),
    }
