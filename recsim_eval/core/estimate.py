"""Estimates with 95% intervals: Student's, Wilson's and the delta method. Holm's adjustment."""

from functools import lru_cache
from math import nan, sqrt
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints

Z_95 = 1.959964  # standard errors on each side of a normal 95% interval


class Estimate(NamedTuple):
    """A value and its 95% interval. NaN marks what the data cannot support."""

    value: float
    low: float = nan
    high: float = nan

    def within(self, least: float, most: float) -> "Estimate":
        """Cut the interval back to the range that the quantity can take."""
        low, high = (float(min(max(end, least), most)) for end in (self.low, self.high))
        return Estimate(self.value, low, high)


def t_interval(value: float, error: float, n: int) -> Estimate:
    """Student's interval from a standard error that rests on n independent units."""
    half = _t_95(n - 1) * error
    return Estimate(value, value - half, value + half)


@lru_cache(maxsize=1024)
def _t_95(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def mean_estimate(values: Array) -> Estimate:
    """The mean of independent units' values.

    >>> [round(x, 2) for x in mean_estimate(np.array([1.0, 2.0, 3.0]))]
    [2.0, -0.48, 4.48]
    """
    return ratio_estimate(values, np.ones(len(values)))


def ratio_estimate(numerator: Array, denominator: Array) -> Estimate:
    """A ratio of sums over independent units, with the delta method's interval."""
    value, residuals = linearise(numerator, denominator)
    return t_interval(value, standard_error(residuals), len(residuals))


def linearise(numerator: Array, denominator: Array) -> tuple[float, Floats]:
    """The delta method: a ratio of sums, and a residual for each unit.

    The residuals' mean varies as the ratio does. So they add: for two ratios on the same units,
    the difference's residuals are the difference of theirs. All is NaN if the denominator is 0.

    >>> linearise(np.array([1.0, 1.0]), np.array([1.0, 3.0]))
    (0.5, array([ 0.25, -0.25]))
    """
    total = float(np.sum(denominator, dtype=float)) or nan
    ratio = float(np.sum(numerator, dtype=float)) / total
    return ratio, _residuals(numerator, denominator, ratio, len(numerator) / total)


def linearise_groups(
    numerator: Array, denominator: Array, group: Ints, n_groups: int
) -> tuple[Floats, Floats]:
    """`linearise` within each group at once: (units,) -> (groups,), (units,)."""
    top, total, n = (np.bincount(group, each, n_groups) for each in (numerator, denominator, None))
    total = np.where(total != 0, total, nan)
    ratio = top / total
    return ratio, _residuals(numerator, denominator, ratio[group], (n / total)[group])


def _residuals(
    numerator: Array, denominator: Array, ratio: float | Floats, scale: float | Floats
) -> Floats:
    return np.asarray((numerator - ratio * np.asarray(denominator, float)) * scale)


def standard_error(residuals: Floats, units: int | None = None) -> float:
    """Of the residuals' mean. `units` is how many are independent, if some are only padding.

    >>> standard_error(np.array([0.25, -0.25])), standard_error(np.zeros(1))
    (0.25, nan)
    """
    n = len(residuals) if units is None else units
    return sqrt(float(residuals @ residuals) * n / (n - 1)) / len(residuals) if n > 1 else nan


def wilson_interval(share: Floats, n: Ints) -> tuple[Floats, Floats]:
    """Wilson's 95% interval, which stays honest when nobody or everybody returns.

    >>> np.round(wilson_interval(np.array([0.0]), np.array([10])), 4).ravel()
    array([0.    , 0.2775])
    """
    from scipy.special import ndtri

    pull = ndtri(0.975) ** 2 / np.maximum(n, 1)
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    return np.clip(low, 0, share), np.clip(high, share, 1)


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
