"""How long an A/B test of a forecast lift would take, from how the log's own users vary."""

from math import ceil, inf, nan
from typing import NamedTuple

import numpy as np

from recsim_eval.abtest.lifts import errors_needed
from recsim_eval.abtest.planning import days_needed
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import linearise, standard_error
from recsim_eval.core.log import Log

_ERRORS_NEEDED = errors_needed(alpha=0.05, power=0.8)
_MOST_DAYS_READ = 28


class Noise(NamedTuple):
    """Of a lift between two equal arms that share all the users of the log's last days."""

    days: Ints
    errors: Floats
    users: Floats

    @classmethod
    def of(cls, log: Log, outcome: str, users_per_day: float | None) -> "Noise":
        """`users_per_day` stands in for the log's own number of daily visitors."""
        if outcome == "ctr":
            gained = np.ones(len(log.clicks.row))
        else:
            amounts = {"conversion": log.converted, "revenue": log.responses.revenue}
            gained = np.nan_to_num(np.asarray(amounts.get(outcome, log.time_spent), float))
        weight = np.ones(len(log), np.float32) if log.weight is None else log.weight
        gained, size = gained * weight[log.clicks.row], np.add.reduceat(weight, log.offsets[:-1])
        days = np.arange(1, min(max(round(log.end - log.start), 1), _MOST_DAYS_READ) + 1)
        starts = np.searchsorted(log.slates.time, log.end - np.append(0, days))
        firsts, totals = np.searchsorted(log.clicks.slate, starts), np.zeros((2, log.n_users))
        errors, users, visitors = np.full((3, len(days)), nan)
        for day in range(len(days)):
            slates, clicks = (slice(x[day + 1], x[day]) for x in (starts, firsts))
            shown = np.bincount(log.slates.user[slates], size[slates], log.n_users)
            totals += np.bincount(log.clicks.user[clicks], gained[clicks], log.n_users), shown
            top, bottom = totals[:, totals[1] > 0]
            users[day], visitors[day] = len(top), np.count_nonzero(shown)
            if np.count_nonzero(top) >= 10:
                value, residuals = linearise(top, bottom if outcome == "ctr" else bottom**0)
                errors[day] = 2 * standard_error(residuals) / abs(value)
        # A log of less than a day stands for a whole one.
        scale = 1 / min(log.end - log.start, 1) if len(days) == 1 else 1.0
        scale = users_per_day / visitors.mean() if users_per_day else scale
        return cls(days, errors / np.sqrt(scale), users * scale)

    def days_for(self, lift: float) -> float:
        """NaN if no length of test would do, or if the log is too short to say."""
        if not abs(lift) > 0:
            return nan
        days = days_needed(self.days, self.errors, abs(lift) / _ERRORS_NEEDED)
        return nan if days == inf else days

    def users_for(self, lift: float, days: float) -> float:
        """In both arms together, over a test of that many days or as many as the log has."""
        error, users = (x[min(ceil(days), len(self.days)) - 1] for x in self[1:])
        return float(np.ceil(users * (error * _ERRORS_NEEDED / lift) ** 2)) if lift else nan


def users_for_a_share(share: float, lift: float) -> float:
    """In both arms together, for an outcome that is a share of users.

    >>> users_for_a_share(0.5, 0.1)  # 4 × 2.8² × 0.25 / 0.05²
    3140.0
    """
    return float(np.ceil(4 * (1 - share) / share * (_ERRORS_NEEDED / lift) ** 2)) if lift else nan
