"""The 95% interval of a one-step estimate.

Rewards are rare, so a log that happens to hold few of them also understates their variance. The
intervals are therefore score intervals: each end uses the variance that would go with that value.
"""

from math import inf, isfinite, nan, sqrt

import numpy as np
from scipy.special import stdtrit

from recsim_eval.core.estimate import Estimate, linearise, standard_error
from recsim_eval.ope.evidence import Terms


def interval(
    terms: Terms, least: float = -inf, most: float = inf, all_users: bool = False
) -> Estimate:
    """Within the range that the reward can take.

    With `all_users` it is for these users alone, and rests on the variance that the reward model
    expects. Otherwise they are a sample, and it is clustered by user.
    """
    found, residuals = linearise(terms.numerator, terms.denominator)
    value, n = max(found, least), int(np.count_nonzero(terms.denominator))
    if not isfinite(found) or n < 2:
        return Estimate(value)
    total, t = float(terms.denominator.sum()), float(stdtrit(n - 1, 0.975))
    extra = terms.extra_variance / total**2
    if all_users and least == 0 and terms.due_total > 0 and isfinite(terms.due_variance):
        slope = terms.due_variance / terms.due_total / total  # of the variance in the value
        shift, reach = _score_bounds(t, slope, slope * value + extra)
        low, high = value + shift - reach, value + shift + reach
    else:
        variance = standard_error(residuals, n) ** 2 + extra
        cautious = max(variance, terms.due_variance / total**2)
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
