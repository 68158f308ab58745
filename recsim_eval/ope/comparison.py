"""The uncertainty of a one-step estimate: its interval, and its paired difference from another.

An estimate's `margins` has an entry for each independent source of error, and its length is the
95% margin. Two policies' entries line up, so an error that they share cancels.
"""

from math import inf, isfinite, nan, sqrt

import numpy as np
from scipy.special import stdtrit

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Z_95, Estimate, linearise, standard_error, t_interval
from recsim_eval.core.stream import Stream
from recsim_eval.ope.diagnostics import PolicyEstimate
from recsim_eval.ope.estimators import Terms

SKETCH_SIZE = 512
_HASH = Stream.from_seed(0).child("sketch")


def interval(
    terms: Terms, least: float = -inf, most: float = inf, all_users: bool = False
) -> Estimate:
    """The 95% interval, within the range that the reward can take.

    Rewards are rare, so a log that happens to hold few of them also understates their variance.
    So this is a score interval: an end uses the variance that would go with that value.

    With `all_users` it is for these users alone, and rests on the variance that the reward model
    expects. Otherwise they are a sample, and it is clustered by user.
    """
    found, residuals = linearise(terms.numerator, terms.denominator)
    value, n = max(found, least), int(np.count_nonzero(terms.denominator))
    if not isfinite(found) or n < 2:
        return Estimate(value)
    total, t = float(terms.denominator.sum()), float(stdtrit(n - 1, 0.975))
    extra = terms.extra_variance / total**2
    if all_users and least == 0 and terms.expected_total > 0 and isfinite(terms.expected_variance):
        slope = (
            terms.expected_variance / terms.expected_total / total
        )  # of the variance in the value
        shift, reach = _score_bounds(t, slope, slope * value + extra)
        low, high = value + shift - reach, value + shift + reach
    else:
        variance = standard_error(residuals, n) ** 2 + extra
        cautious = max(variance, terms.expected_variance / total**2)
        low = found - t * sqrt(variance)
        high = value + sum(_score_bounds(t, terms.step / total, cautious))
    low, high = max(min(low, most, value), least), min(high, max(most, value))
    return Estimate(value, low, high if isfinite(high) else nan)


def _score_bounds(t: float, slope: float, variance: float) -> tuple[float, float]:
    """The roots of d² = t² × (variance + slope × d), as their middle and half their distance.

    >>> _score_bounds(2, 1.5, 4)
    (3.0, 5.0)
    """
    shift = t * t * slope / 2
    return shift, sqrt(shift**2 + t * t * variance)


def sketch(users: Ints, items: Ints, amounts: Floats) -> Floats:
    """A count sketch of amounts by pair. Two sketches are as alike as the amounts were."""
    bucket = (_HASH.of_pairs(users, items) * 2 * SKETCH_SIZE).astype(np.intp)
    plus, minus = np.split(np.bincount(bucket, amounts, 2 * SKETCH_SIZE), 2)
    return np.asarray(plus - minus, float)


def of_length(direction: Floats, length: float) -> Floats:
    """The same direction, or zeros if there is none.

    >>> of_length(np.array([3.0, 4.0]), 10)
    array([6., 8.])
    """
    norm = float(np.linalg.norm(direction))
    return direction * (length / norm) if norm else direction


def margins_of(terms: Terms, exposure: Floats) -> Floats:
    """Of a one-step estimate: an entry per user, then the model's along a sketch of exposure."""
    residuals = linearise(terms.numerator, terms.denominator)[1]
    n, total = np.count_nonzero(terms.denominator), terms.denominator.sum() or np.nan
    by_user = of_length(residuals, t_interval(0, standard_error(residuals, int(n)), int(n)).high)
    by_model = Z_95 * np.sqrt(terms.extra_variance + terms.unseen_variance) / total
    return np.append(by_user if n > 1 else residuals * np.nan, of_length(exposure, by_model))


def difference(one: PolicyEstimate, other: PolicyEstimate) -> Estimate:
    value = one.value - other.value
    if one.margins is None or other.margins is None:
        return Estimate(value)
    margin = float(np.linalg.norm(one.margins - other.margins))
    return Estimate(value, value - margin, value + margin)


def lift(one: PolicyEstimate, other: PolicyEstimate) -> Estimate:
    """The ratio less 1, for values above 0. Its interval is even on the log scale."""
    if not (one.value > 0 and other.value > 0):
        return Estimate(np.nan)
    ratio = one.value / other.value
    if one.margins is None or other.margins is None:
        return Estimate(ratio - 1)
    margin = np.linalg.norm(one.margins / one.value - other.margins / other.value)
    low, high = ratio * np.exp(np.minimum([-margin, margin], 50)) - 1
    return Estimate(ratio - 1, float(low), float(high))
