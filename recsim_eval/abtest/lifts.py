"""Compares every arm with the control: Welch's test, and absolute and relative lifts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from recsim_eval.abtest.experiment import Experiment, OnlineMetric, PerArm, View
from recsim_eval.abtest.means import Means, estimate_means, summarised_means
from recsim_eval.core.arrays import Array, Bools, Floats
from recsim_eval.core.notices import Notice

# With fewer units with events than this expected in an arm, a t-test's p-value is not reliable.
FEW_EVENTS = 10


def two_sided_p(difference: Array, error: Array, dof: Array) -> Floats:
    p_value: Floats = 2 * stdtr(dof, -np.abs(difference / error))
    return p_value


def log_interval(ratio: Array, log_error: Array, dof: Array) -> tuple[Floats, Floats]:
    """The 95% interval of a relative lift, by the delta method on the log of the ratio."""
    factor = np.exp(stdtrit(dof, 0.975) * log_error)
    return ratio / factor - 1, ratio * factor - 1


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment. NaN stays NaN and is no part of the family.

    >>> holm(np.array([0.04, np.nan, 0.01, 0.03]))
    array([0.06,  nan, 0.03, 0.06])
    """
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


@dataclass(frozen=True)
class Comparison:
    """One metric in every arm, against the control. The control's own entries are NaN."""

    means: Means
    control: int

    @cached_property
    def base(self) -> float:
        return float(self.means.value[self.control])

    @cached_property
    def difference(self) -> Floats:
        difference = self.means.value - self.base
        difference[self.control] = np.nan
        return difference

    @cached_property
    def lift(self) -> Floats:
        """The difference over the size of the control's value, so that up is always positive."""
        return self.difference / (abs(self.base) or np.nan)

    @cached_property
    def both_vary(self) -> Bools:
        both: Bools = (self.means.variance > 0) & (self.means.variance[self.control] > 0)
        return both

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def few_events(self) -> Bools:
        """Whether the smaller arm of each pair expects too few events, were the two alike."""
        means, c = self.means, self.control
        above, below = means.above_least, means.below_most
        share = np.minimum(above + above[c], below + below[c]) / (means.n + means.n[c])
        few: Bools = ~(share * np.minimum(means.n, means.n[c]) >= FEW_EVENTS)
        return few

    @cached_property
    def error_and_dof(self) -> tuple[Floats, Floats]:
        """Welch's. But an arm with no events is not known exactly, so it pools its variance."""
        variance = self.means.variance
        error, dof = self._welch(variance, variance[self.control])
        pooled_error, pooled_dof = self._pooled
        return (
            np.where(self.both_vary, error, pooled_error),
            np.where(self.both_vary, dof, pooled_dof),
        )

    @cached_property
    def p_value(self) -> Floats:
        return two_sided_p(self.difference, *self.error_and_dof)

    @cached_property
    def cautious_p_value(self) -> Floats:
        """For use far in the tail, where skew and unequal arms make Welch's test too eager."""
        p_value = np.maximum(self.p_value, two_sided_p(self.difference, *self._pooled))
        return np.where(self.few_events, np.nan, p_value)

    def difference_interval(self, alpha: float = 0.05) -> tuple[Floats, Floats]:
        error, dof = self.error_and_dof
        half = stdtrit(dof, 1 - alpha / 2) * error
        return self.difference - half, self.difference + half

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def lift_interval(self) -> tuple[Floats, Floats]:
        bounds = self._fieller() if self.means.signed else self._log_delta()
        known = self.both_vary & ~np.isnan(self.lift) & np.isfinite(bounds).all(axis=0)
        return np.where(known, bounds[0], np.nan), np.where(known, bounds[1], np.nan)

    @cached_property
    def ratio_variance(self) -> Floats:
        """The delta method's variance of each arm's value over the control's."""
        means, c, base = self.means, self.control, self.base or np.nan
        ratio = means.value / base
        centring = 2 * (1 - ratio) * (means.shared - ratio * means.shared[c])
        variance = (means.variance + ratio**2 * means.variance[c] + centring) / base**2
        return np.where(self.both_vary, variance, np.nan)

    def _log_delta(self) -> tuple[Floats, Floats]:
        means, c = self.means, self.control
        ratio = means.value / self.base
        _, dof = self._welch(means.variance / ratio**2, means.variance[c])
        return log_interval(ratio, np.sqrt(self.ratio_variance) / ratio, dof)

    def _fieller(self) -> tuple[Floats, Floats]:
        """For metrics that take either sign. Unbounded, so NaN, if the control may be zero."""
        means, c = self.means, self.control
        t_squared = stdtrit(self.error_and_dof[1], 0.975) ** 2
        variance = means.variance + 2 * means.shared
        a = self.base**2 - t_squared * variance[c]
        b = means.value * self.base - t_squared * (means.shared + means.shared[c])
        root = np.sqrt(b**2 - a * (means.value**2 - t_squared * variance))
        ratios = np.array([b - root, b + root]) / np.where(a > 0, a, np.nan)
        low, high = np.sort((ratios - 1) * np.sign(self.base), axis=0)
        return low, high

    @np.errstate(divide="ignore", invalid="ignore")
    def _welch(self, variance: Floats, control_variance: float) -> tuple[Floats, Floats]:
        free, total = self.means.n - 1, variance + control_variance
        share = variance / total
        return np.sqrt(total), 1 / (share**2 / free + (1 - share) ** 2 / free[self.control])

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def _pooled(self) -> tuple[Floats, Floats]:
        n, c = self.means.n.astype(float), self.control
        squares, dof = self.means.variance * n * (n - 1), n + n[c] - 2
        variance = (squares + squares[c]) / dof * (1 / n + 1 / n[c])
        return np.sqrt(np.where(variance > 0, variance, np.nan)), dof

    def notes(self) -> list[list[Notice]]:
        """For each arm, why cells are empty or should be read with care."""
        notes = (self._note(arm) for arm in range(len(self.lift)))
        return [[Notice(*note)] if note else [] for note in notes]

    def _note(self, arm: int) -> tuple[str, str] | None:
        means = self.means
        for index, who in ((arm, "This arm"), (self.control, "The control")):
            if means.n[index] < 2:
                return "few_users", f"{who} has fewer than two users."
            if np.isnan(means.value[index]):
                return "zero_denominator", f"{who} has a denominator of zero."
        if arm == self.control:
            alike = "no_variance", "No variance: every user has the same value."
            return None if means.variance[arm] > 0 else alike
        if np.isnan(self.p_value[arm]):
            return (
                "no_variance",
                "No variance in this arm or the control, so there is nothing to test.",
            )
        if self.base == 0:
            return "zero_control", "The control's value is zero, so there is no relative lift."
        if not self.both_vary[arm]:
            who = "the control" if means.variance[arm] > 0 else "this arm"
            return "no_variance", f"No variance in {who}, so the relative lift has no interval."
        if np.isnan(self.lift_interval[0][arm]):
            return (
                "unbounded_lift",
                "The control's value may be zero, so the relative lift has no interval.",
            )
        if self.few_events[arm]:
            return "few_events", "Too few users with events: the interval and p-value are rough."
        return None


def compare(experiment: Experiment, metric: OnlineMetric, view: View | None = None) -> Comparison:
    """Compare the arms on the whole test, or on one view of it."""
    values, units = view or View(metric.values)
    if isinstance(values, PerArm):
        return Comparison(summarised_means(values), experiment.control)
    means = estimate_means(
        values.capped(metric.cap_quantile).of(units),
        experiment.arm if units is None else experiment.arm[units],
        len(experiment.names),
        None if metric.covariate is None else metric.covariate.of(units),
    )
    return Comparison(means, experiment.control)
