"""What each user did on each day of an experiment."""

from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.protocols import Sales


class Activity(NamedTuple):
    """Arrays of shape (days, users), with a column for every assigned user, active or not.

    A session counts on the day it starts. A conversion and its revenue count on the day they
    happen, if the click was in the period too.
    """

    sessions: Floats
    slates: Floats
    shown: Floats
    clicks: Floats
    conversions: Floats
    revenue: Floats
    time_spent: Floats  # seconds; NaN throughout if it is not recorded

    @property
    def outcomes(self) -> list[str]:
        """Those that it can measure."""
        timed = not np.isnan(self.time_spent[:1, :1]).any()
        return [name for name in OUTCOMES if name != "time_spent" or timed]

    @classmethod
    def from_log(cls, log: Log, users: Ints) -> "Activity":
        """The same counts from a simulated log, for these users."""
        days = int(np.ceil(log.end - log.start))
        slates, converted = log.slates, log.converted

        def count(time: Floats, user: Ints, weights: Floats | Ints | None = None) -> Floats:
            cell = (time - log.start).astype(np.int64) * log.n_users + user
            counts = np.bincount(cell, weights, minlength=days * log.n_users)
            return counts.reshape(days, log.n_users)[:, users].astype(float)

        first = np.unique(slates.session, return_index=True)[1]
        sales = log.responses.conversion_time[converted], log.clicks.user[converted]
        clicks = slates.time[log.clicks.slate], log.clicks.user
        unrecorded = np.broadcast_to(np.nan, (days, len(users)))
        return cls(
            sessions=count(slates.time[first], slates.user[first]),
            slates=count(slates.time, slates.user),
            shown=count(slates.time, slates.user, slates.size),
            clicks=count(*clicks),
            conversions=count(*sales),
            revenue=count(*sales, log.responses.revenue[converted]),
            time_spent=unrecorded if log.time_spent is None else count(*clicks, log.time_spent),
        )

    def with_sales(self, sales: Sales, users: Ints, start: float) -> "Activity":
        """With more conversions, in a period from `start` on. `users` rise, one for each column."""
        own = np.isin(sales.user, users)
        cells = (sales.time[own] - start).astype(np.int64), np.searchsorted(users, sales.user[own])
        conversions, revenue = self.conversions.copy(), self.revenue.copy()
        np.add.at(conversions, cells, 1)
        np.add.at(revenue, cells, sales.revenue[own])
        return self._replace(conversions=conversions, revenue=revenue)
