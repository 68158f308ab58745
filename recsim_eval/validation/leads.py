"""Whether one metric's lead over another is luck, and how many more tests would settle it."""

from math import ceil, nan
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import Estimate, t_interval
from recsim_eval.validation.agreement import true_spread
from recsim_eval.validation.history import Treatments
from recsim_eval.validation.regression import jackknife_error

ALPHA, POWER = 0.05, 0.8
MOST_MORE_TESTS = 2000


class Lead(NamedTuple):
    tests: int
    lead: Estimate
    p_value: float


def lead_over(best: Treatments, rival: Treatments) -> Lead:
    """The difference between two correlations with the measured lift, on the rows that both have.

    Noise shrinks both alike, so they differ just when those with the true lift do. The jackknife
    leaves out a test at a time from both, which allows for the metrics' likeness.
    """
    best, rival = best.among(rival.rows), rival.among(best.rows)
    if best.flaw() or rival.flaw():
        return Lead(best.n_tests, Estimate(nan), nan)
    weights = 1 / (best.error**2 + true_spread(best).value ** 2)
    leads = _correlations(best, weights) - _correlations(rival, weights)
    lead, error = float(leads[0]), jackknife_error(leads[1:])
    # Two spellings of one metric differ by rounding alone.
    p_value = 2 * stdtr(best.n_tests - 1, -abs(lead) / max(error, 1e-9))
    return Lead(best.n_tests, t_interval(lead, error, best.n_tests), float(p_value))


def more_tests(tests: int, p_value: float, alpha: float = ALPHA) -> float:
    """For an 80% chance of a clear answer, if the effect is as large as it looks.

    NaN when that is out of reach.

    >>> more_tests(20, 0.3173)  # 1 standard error now, and 1.96 + 0.84 are needed: 20 × 2.8² in all
    137
    """
    seen, needed = -ndtri(p_value / 2), -ndtri(alpha / 2) + ndtri(POWER)
    if not tests * needed**2 <= (tests + MOST_MORE_TESTS) * seen**2:
        return nan
    return max(ceil(tests * (needed / seen) ** 2) - tests, 1)


def _correlations(sample: Treatments, weights: Floats) -> Floats:
    """Over all the tests, and then without each in turn."""
    x, y = sample.gain - sample.gain.mean(), sample.lift - sample.lift.mean()
    sums = np.array([sample.by_test(weights * term) for term in (x**0, x, y, x * x, x * y, y * y)])
    whole = sums.sum(1, keepdims=True)
    total, x, y, xx, xy, yy = np.hstack([whole, whole - sums])
    return np.asarray((xy - x * y / total) / np.sqrt((xx - x * x / total) * (yy - y * y / total)))
