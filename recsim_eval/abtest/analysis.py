"""Everything that a test says about one metric, as columns of the result tables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from recsim_eval.abtest import planning
from recsim_eval.abtest.experiment import Experiment, OnlineMetric, View
from recsim_eval.abtest.lifts import Comparison, compare, holm, two_sided_p
from recsim_eval.abtest.sequential import always_valid_p_values, first_rejection
from recsim_eval.abtest.spec import Standards
from recsim_eval.core.arrays import Array, Bools, Floats, Ints

Columns = dict[str, Array]

NEEDS_MORE_USERS = "More days alone are unlikely to be enough: the test needs more users."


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


class _Looks(NamedTuple):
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
    def _looks(self) -> _Looks | None:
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
        return _Looks(days, alone, so_far, p_values, adjusted)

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
            "srm_p_value": self._every(self.experiment.srm_p_value),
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
        if looks := self._looks:
            columns["sequential_p_value"] = looks.p_values[-1]
            columns["sequential_p_adjusted"] = looks.p_adjusted[-1]
            columns["sequential_day"] = first_rejection(
                looks.p_adjusted, looks.days, self.standards.alpha
            )
        notes = [f"{note} {means.cuped_note}".strip() for note in overall.notes()]
        return self._keys() | columns | {"note": np.array(notes, object)}

    def by_day(self) -> list[Columns]:
        if not (looks := self._looks):
            return []
        return [
            self._treated(
                {
                    "day": self._every(day),
                    **lift_columns(alone),
                    "cumulative_lift": so_far.lift,
                    "sequential_p_value": p_values,
                    "sequential_p_adjusted": adjusted,
                    "note": np.array(alone.notes(), object),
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
                "note": np.array(inside.notes(), object),
            }
            blocks.append(self._treated(columns))
        return blocks

    def plan(self, true_lifts: Floats | None = None) -> Columns:
        """Planning figures. With each arm's true lift, which is privileged, also the risks."""
        standards, n_treated = self.standards, max(len(self.experiment.names) - 1, 1)
        error = planning.null_error(self.overall)
        needed = planning.errors_needed(standards.alpha, standards.power)
        strict = planning.errors_needed(standards.alpha / n_treated, standards.power)
        wanted = standards.target_lift / needed
        days = self._days_needed(wanted)
        columns = {
            "detectable_lift": needed * error,
            "detectable_lift_adjusted": strict * error,
            "target_lift": self._every(standards.target_lift),
            "users_needed": np.ceil(len(self.experiment.arm) * (error / wanted) ** 2),
            "days_needed": np.where(np.isfinite(days), days, np.nan),
        }
        if true_lifts is not None:
            columns |= self._risks(true_lifts)
        notes = [
            note if note or np.isnan(error[arm]) else self._days_note(days[arm])
            for arm, note in enumerate(self.overall.notes())
        ]
        return self._treated(columns | {"note": np.array(notes, object)})

    def _days_needed(self, wanted: float) -> Floats:
        if not (looks := self._looks):
            return self._every(np.nan)
        errors = [np.where(c.few_events, np.nan, planning.null_error(c)) for c in looks.so_far]
        needed = partial(planning.days_needed, wanted=wanted, by_cohort=self.metric.by_cohort)
        days = np.array([needed(looks.days, of_arm) for of_arm in np.transpose(errors)])
        return days if self.metric.accumulates else np.where(days > looks.days[-1], np.inf, days)

    def _days_note(self, days: float) -> str:
        if np.isinf(days):
            return NEEDS_MORE_USERS
        if np.isnan(days) and self._looks:
            return "Too few days with enough events to say how many are needed."
        return ""

    @np.errstate(divide="ignore", invalid="ignore")
    def _risks(self, true_lifts: Floats) -> Columns:
        overall, means, alpha = self.overall, self.overall.means, self.standards.alpha
        scale = abs(overall.base) or np.nan
        z = true_lifts * scale / overall.error_and_dof[0]
        # An arm that happened to have no events is as noisy as the others, user for user.
        typical = np.nansum(means.variance * means.n**2) / means.n.sum() / means.n
        errors = np.sqrt(np.where(means.variance > 0, means.variance, typical)) / scale
        values = np.where(self.experiment.treated, true_lifts, 0)
        return {
            "true_lift": true_lifts,
            "power": planning.power(z, alpha),
            "wrong_sign": np.where(z == 0, np.nan, ndtr(-np.abs(z))),
            "wrong_winner": self._every(planning.wrong_winner(values, errors)),
            "exaggeration": planning.exaggeration(z, alpha),
        }

    def _every(self, value: float) -> Array:
        return np.full(len(self.experiment.names), value)

    def _keys(self) -> Columns:
        names = np.array(self.experiment.names, object)
        return {"arm": names, "metric": np.full(len(names), self.metric.name, object)}

    def _treated(self, columns: Columns) -> Columns:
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
