"""Each arm's value and its variance: the delta method by unit, with CUPED where it helps.

A ratio of sums behaves like the mean of each unit's (numerator − ratio × denominator) over the
mean denominator. Everything here is arithmetic on those residuals, for all arms at once.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from recsim_eval.abtest.experiment import PerArm, PerUnit, sum_by
from recsim_eval.core import estimate
from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.notices import Notice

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
    value, residuals = estimate.linearise_groups(*values, arm, n_arms)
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
    centre, pooled_x = linearise(covariate)
    before, x = estimate.linearise_groups(*covariate, arm, len(n))
    spread = pooled_x @ pooled_x
    if not spread > len(arm) * (ROUNDING * centre) ** 2 or np.isnan(before[n > 1]).any():
        return _unadjusted(means, "the covariate does not vary.")
    slope = linearise(values)[1] @ pooled_x / spread
    left = residuals - slope * x
    variance = _covariance(left, left, arm, n)
    if np.any(variance <= ROUNDING * means.variance):
        return _unadjusted(means, "the covariate is the metric.")
    centre_variance = spread / (len(arm) * (len(arm) - 1))
    shared = slope**2 * centre_variance / 2 + slope * n / len(arm) * _covariance(left, x, arm, n)
    value = np.where(n > 1, means.value - slope * (before - centre), means.value)
    return replace(means, value=value, variance=variance, shared=shared)


def linearise(values: PerUnit) -> tuple[float, Floats]:
    return estimate.linearise(*values)


def _covariance(a: Floats, b: Floats, arm: Ints, n: Ints) -> Floats:
    """The covariance of two means in each arm, from their residuals."""
    return np.where(n > 1, _sums(a * b, arm, n) / (n * (n - 1.0)), np.nan)


def _sums(values: Array, arm: Ints, n: Ints) -> Floats:
    return sum_by(arm, values, len(n))
