"""Each arm's value, and its lift over the control.

Variances are the delta method's over units: a ratio of sums behaves like the mean of each unit's
(numerator − ratio × denominator) over the mean denominator. CUPED (Deng, Xu, Kohavi and Walker,
2013) takes out of those residuals what a covariate explains. Arms are compared by Welch's t-test,
and a relative lift has Fieller's interval.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from recsim_eval.abtest.experiment import Experiment, OnlineMetric, PerArm, PerUnit, View, sum_by
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.estimate import linearise, linearise_groups
from recsim_eval.core.notices import Notice

# With fewer units with events than this expected in an arm, a t-test's p-value is not reliable.
FEW_EVENTS = 10
UNBOUNDED = (
    "unbounded_lift",
    "The control's value may be zero, so the lift's interval is unbounded.",
)
# A standard error this small beside its value is rounding, not variation.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Means:
    """Arrays with one entry per arm. NaN marks what an arm's data cannot give."""

    n: Ints
    value: Floats
    variance: Floats  # of the value, as it enters a difference between arms
    # CUPED centres every arm on one estimated covariate mean. The values of arms a and b then
    # have covariance shared[a] + shared[b], which cancels from a difference but not a ratio.
    shared: Floats
    raw_value: Floats
    raw_variance: Floats
    above_least: Floats  # units above the lowest value of any unit: those with events
    below_most: Floats
    signed: bool  # some unit's value is negative, or may be
    binary: bool  # a mean of zeros and ones
    cuped_note: Notice | None = None

    def interval(self) -> tuple[Floats, Floats]:
        """Student's 95% interval of each value, left empty where nothing varies."""
        variance = np.where(self.variance > 0, self.variance + 2 * self.shared, np.nan)
        half = stdtrit(self.n - 1, 0.975) * np.sqrt(variance)
        least, most = -np.inf if self.signed else 0, 1 if self.binary else np.inf
        return np.maximum(self.value - half, least), np.minimum(self.value + half, most)


@np.errstate(divide="ignore", invalid="ignore")
def estimate_means(
    values: PerUnit, arm: Ints, n_arms: int, covariate: PerUnit | None = None
) -> Means:
    """Estimate one metric in every arm: (units,) -> (arms,).

    >>> values = PerUnit(np.array([1.0, 3, 2, 6]), np.ones(4))
    >>> means = estimate_means(values, np.array([0, 0, 1, 1]), 2)
    >>> means.value, means.variance
    (array([2., 4.]), array([1., 4.]))
    """
    n = np.bincount(arm, minlength=n_arms)
    value, residuals = linearise_groups(*values, arm, n_arms)
    variance = _covariance(residuals, residuals, arm, n)
    variance[variance <= (ROUNDING * value) ** 2] = 0
    counted = values.denominator != 0
    rates, rate_arm = values.numerator[counted] / values.denominator[counted], arm[counted]
    least, most = rates.min(initial=np.inf), rates.max(initial=-np.inf)
    above, below = _sums(rates > least, rate_arm, n), _sums(rates < most, rate_arm, n)
    binary = (least, most) == (0, 1) and above.sum() + below.sum() == len(arm)
    means = Means(
        n=n,
        value=value,
        variance=variance,
        shared=np.zeros(n_arms),
        raw_value=value,
        raw_variance=variance,
        above_least=above,
        below_most=below,
        signed=bool(np.any(values.numerator < 0) or least < 0),
        binary=bool(binary),
    )
    if covariate is None:
        return means
    adjusted = _adjust(means, values, residuals, covariate, arm)
    if np.any((adjusted.value < least) | (adjusted.value > most)):
        return _unadjusted(means, "an arm has too few events.")
    return adjusted


@np.errstate(divide="ignore", invalid="ignore")
def summarised_means(summary: PerArm) -> Means:
    """The same from a summary. It shows how many units have events only if they are 0 or 1."""
    n, mean, spread = summary.n.astype(float), summary.mean, summary.variance
    variance = np.where(n > 1, spread / n, np.nan)
    # A dashboard may divide by n - 1 or by n.
    yes_or_no = mean * (1 - mean) * np.array([n / (n - 1), np.ones(len(n))])
    binary = bool(np.all(np.isclose(spread, yes_or_no, rtol=1e-4, atol=0).any(axis=0) | (n < 2)))
    events = np.rint(np.nan_to_num(n * mean))
    return Means(
        n=summary.n,
        value=mean,
        variance=variance,
        shared=np.zeros(len(n)),
        raw_value=mean,
        raw_variance=variance,
        above_least=events if binary else n,
        below_most=n - events if binary else n,
        signed=not binary,
        binary=binary,
    )


def _unadjusted(means: Means, reason: str) -> Means:
    return replace(means, cuped_note=Notice("no_cuped", f"CUPED is not applied: {reason}"))


def _adjust(
    means: Means, values: PerUnit, residuals: Floats, covariate: PerUnit, arm: Ints
) -> Means:
    """CUPED, with one slope fitted to all units, so that one control value serves every arm."""
    n = means.n
    if not np.all(means.variance[n > 1] > 0):
        return _unadjusted(means, "an arm has no variance.")
    centre, pooled_x = linearise(*covariate)
    before, x = linearise_groups(*covariate, arm, len(n))
    spread = pooled_x @ pooled_x
    if not spread > len(arm) * (ROUNDING * centre) ** 2 or np.isnan(before[n > 1]).any():
        return _unadjusted(means, "the covariate does not vary.")
    slope = linearise(*values)[1] @ pooled_x / spread
    left = residuals - slope * x
    variance = _covariance(left, left, arm, n)
    if np.any(variance <= ROUNDING * means.variance):
        return _unadjusted(means, "the covariate is the metric.")
    centre_variance = spread / (len(arm) * (len(arm) - 1))
    shared = slope**2 * centre_variance / 2 + slope * n / len(arm) * _covariance(left, x, arm, n)
    value = np.where(n > 1, means.value - slope * (before - centre), means.value)
    return replace(means, value=value, variance=variance, shared=shared)


def _covariance(a: Floats, b: Floats, arm: Ints, n: Ints) -> Floats:
    """The covariance of two means in each arm, from their residuals."""
    return np.where(n > 1, _sums(a * b, arm, n) / (n * (n - 1.0)), np.nan)


def _sums(values: Array, arm: Ints, n: Ints) -> Floats:
    return sum_by(arm, values, len(n))


def errors_needed(alpha: float, power: float) -> float:
    """How many standard errors an effect must span to be detected.

    >>> round(errors_needed(0.05, 0.8), 2)
    2.8
    """
    return float(ndtri(1 - alpha / 2) + ndtri(power))


def two_sided_p(difference: Array, error: Array, dof: Array) -> Floats:
    p_value: Floats = 2 * stdtr(dof, -np.abs(difference / error))
    return p_value


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def fieller(
    lift: Array, error: Array, base_error: Array, covariance: Array, dof: Array
) -> tuple[Floats, Floats]:
    """Every relative lift that a t-test at 5% would not reject. So it holds 0 just when p > 0.05.

    The errors are of the difference and of the control's size, and with their covariance are in
    units of that size. If the control may be zero, the interval is unbounded, and is left NaN.

    >>> np.round(fieller(*np.array([1.0, 0, 0.5 / 1.96, 0, np.inf])), 3)  # 1 / (1 ± 0.5)
    array([0.667, 2.   ])
    """
    t_squared = stdtrit(dof, 0.975) ** 2
    a, b = 1 - t_squared * base_error**2, lift - t_squared * covariance
    root = np.sqrt(np.maximum(b**2 - a * (lift**2 - t_squared * error**2), 0))
    a = np.where((a > 0) & np.isfinite(root), a, np.nan)
    return (b - root) / a, (b + root) / a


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
        error, dof = self._welch()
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

    def difference_interval(self) -> tuple[Floats, Floats]:
        error, dof = self.error_and_dof
        half = stdtrit(dof, 0.975) * error
        return self.difference - half, self.difference + half

    @cached_property
    def lift_interval(self) -> tuple[Floats, Floats]:
        means, c, size = self.means, self.control, abs(self.base) or np.nan
        error, dof = self.error_and_dof
        error = np.where(self.both_vary, error, np.nan)
        base_error = np.sqrt(np.maximum(means.variance[c] + 2 * means.shared[c], 0))
        covariance = (means.shared - means.shared[c] - means.variance[c]) * np.sign(self.base)
        low, high = fieller(self.lift, error / size, base_error / size, covariance / size**2, dof)
        return low if means.signed else np.maximum(low, -1), high

    @cached_property
    def ratio_variance(self) -> Floats:
        """The delta method's variance of each arm's value over the control's."""
        means, c, base = self.means, self.control, self.base or np.nan
        ratio = means.value / base
        centring = 2 * (1 - ratio) * (means.shared - ratio * means.shared[c])
        variance = (means.variance + ratio**2 * means.variance[c] + centring) / base**2
        return np.where(self.both_vary, variance, np.nan)

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def null_error(self) -> Floats:
        """The standard error of each relative lift, were that arm's users like the control's."""
        means, c = self.means, self.control
        error = np.sqrt(means.variance[c] * (1 + means.n[c] / means.n)) / abs(self.base)
        return np.where((error > 0) & np.isfinite(error) & ~np.isnan(self.lift), error, np.nan)

    @np.errstate(divide="ignore", invalid="ignore")
    def _welch(self) -> tuple[Floats, Floats]:
        variance = self.means.variance
        free, total = self.means.n - 1, variance + variance[self.control]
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
        return [[Notice(*note) for note in self._notes(arm)] for arm in range(len(self.lift))]

    def _notes(self, arm: int) -> list[tuple[str, str]]:
        means = self.means
        for index, who in ((arm, "This arm"), (self.control, "The control")):
            if means.n[index] < 2:
                return [("few_users", f"{who} has fewer than two users.")]
            if np.isnan(means.value[index]):
                return [("zero_denominator", f"{who} has a denominator of zero.")]
        if arm == self.control:
            alike = "No variance: every user has the same value."
            return [] if means.variance[arm] > 0 else [("no_variance", alike)]
        if np.isnan(self.p_value[arm]):
            alike = "No variance in this arm or the control, so there is nothing to test."
            return [("no_variance", alike)]
        if self.base == 0:
            return [("zero_control", "The control's value is zero, so there is no relative lift.")]
        if not self.both_vary[arm]:
            who = "the control" if means.variance[arm] > 0 else "this arm"
            return [("no_variance", f"No variance in {who}, so the relative lift has no interval.")]
        rough = "few_events", "Too few users with events: the interval and p-value are rough."
        notes = [rough] if self.few_events[arm] else []
        return [*notes, UNBOUNDED] if np.isnan(self.lift_interval[0][arm]) else notes


def compare(experiment: Experiment, metric: OnlineMetric, view: View | None = None) -> Comparison:
    """Compare the arms on the whole test, or on one view of it."""
    values, units = view or View(metric.values)
    if isinstance(values, PerArm):
        return Comparison(summarised_means(values), experiment.control)
    weights = experiment.weights
    means = estimate_means(
        values.capped(metric.cap_quantile).weighted(weights).of(units),
        experiment.arm if units is None else experiment.arm[units],
        len(experiment.names),
        None if metric.covariate is None else metric.covariate.weighted(weights).of(units),
    )
    return Comparison(means, experiment.control)
