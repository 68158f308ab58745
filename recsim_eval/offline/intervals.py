"""Means over users, with intervals that respect a metric's range."""

from math import inf

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Estimate, linearise, ratio_estimate


def user_mean(values: Floats, least: float, most: float, users: Ints | None = None) -> Estimate:
    """The mean of a metric that ranges from 0 to 1, from 0 up, or anywhere.

    Each value is one user's, unless `users` says whose. The interval keeps a user's together.
    """
    totals, counts = (values, np.ones(len(values))) if users is None else by_user(users, values)
    estimate = ratio_estimate(totals, counts)
    if least == 0 and len(totals) > 1 and np.ptp(values) < 1e-12:
        return without_spread(estimate.value, len(totals), bounded=most == 1)
    return estimate.within(least, most)


def without_spread(value: float, n: int, bounded: bool = True) -> Estimate:
    """The interval when all n users score alike, which does not show that everyone would.

    The exact binomial bound says what share of other users could differ.

    >>> round(without_spread(0.0, 100).high, 4)
    0.0362
    """
    others = 1 - 0.025 ** (1 / n)
    if not bounded:
        return Estimate(value)
    return Estimate(value, value * (1 - others), value + (1 - value) * others)


def rating_error(users: Ints, errors: Floats, power: int) -> Estimate:
    """MAE (power 1) or RMSE (2) over all ratings. The interval keeps a user's ratings together."""
    mean = ratio_estimate(*_losses(users, errors, power))
    return Estimate(*(bound ** (1 / power) for bound in mean.within(0, inf)))


def error_differences(users: Ints, errors: Floats, others: Floats, power: int) -> Floats:
    """A value per user, whose mean is one system's error less another's and varies as that does."""
    parts: list[Floats] = []
    for own in (errors, others):
        mean, residuals = linearise(*_losses(users, own, power))
        root = mean ** (1 / power)
        parts.append(root + residuals * (root / (power * mean) if mean else 0))
    return parts[0] - parts[1]


def _losses(users: Ints, errors: Floats, power: int) -> tuple[Floats, Ints]:
    """Each user's total loss, and their number of ratings."""
    return by_user(users, np.abs(errors) ** power)


def by_user(users: Ints, values: Floats) -> tuple[Floats, Ints]:
    """The sum and the number of each user's values, for the users who have any."""
    _, user = np.unique(users, return_inverse=True)
    return np.bincount(user, values).astype(float), np.bincount(user)
