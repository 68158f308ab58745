"""What a platform knows at the moment when it must make a slate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.log import Log

if TYPE_CHECKING:
    import pandas as pd

RECENT_CLICKS = 20


@dataclass(frozen=True, eq=False)
class Requests:
    """A batch of requests, with an entry for each in every array."""

    user: Ints
    time: Floats  # days
    session: Ints  # how many sessions the user had before this one
    step: Ints  # how many slates this session has had
    recent: Ints  # (requests, RECENT_CLICKS): the latest clicked items, newest first; -1 pads
    _context: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Array) -> Requests:
        """A copy of some of the requests."""
        columns: tuple[Array, ...] = (self.user, self.time, self.session, self.step, self.recent)
        user, time, session, step, recent = (column[rows] for column in columns)
        context = {name: values[rows] for name, values in self._context.items()}
        return Requests(user, time, session, step, recent, context)

    @cached_property
    def context(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(dict(self._context), pd.RangeIndex(len(self)))


def next_requests(log: Log) -> Requests:
    """A request for every user, as if a new session began as the log ends, in its last context."""
    n, slates, clicks = log.n_users, log.slates, log.clicks
    order = np.argsort(clicks.user[::-1], kind="stable")
    user, item = clicks.user[::-1][order], clicks.item[::-1][order]
    age = np.arange(len(user)) - np.searchsorted(user, user)
    recent, kept = np.full((n, RECENT_CLICKS), -1, np.int32), age < RECENT_CLICKS
    recent[user[kept], age[kept]] = item[kept]
    openers = np.unique(slates.session * n + slates.user) % n
    last = np.zeros(n, np.int64)
    last[slates.user] = np.arange(log.n_slates)
    return Requests(
        np.arange(n),
        np.full(n, log.end),
        np.bincount(openers, minlength=n),
        np.zeros(n, np.int64),
        recent,
        {name: values[last] for name, values in log.context.items() if len(values)},
    )
