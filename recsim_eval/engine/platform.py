"""A world and what its platform remembers, at one moment: everything that a fork has to copy."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.history import Eligibility, History
from recsim_eval.core.protocols import World
from recsim_eval.core.ranking import ItemSets
from recsim_eval.core.requests import RECENT_CLICKS, Requests
from recsim_eval.core.stream import Stream


@dataclass
class Platform:
    world: World
    slate_size: int
    exclude_clicked: bool
    stream: Stream
    release_time: Floats
    time: float
    history: History
    served: Ints  # one number, shared with every fork: slates served so far

    @classmethod
    def open(cls, world: World, slate_size: int, exclude_clicked: bool, stream: Stream) -> Self:
        """The platform on its first morning."""
        known = world.blank_log
        history, served = History.empty(known.n_users), np.zeros(1, np.int64)
        release_time = known.catalogue.release_time.copy()
        return cls(world, slate_size, exclude_clicked, stream, release_time, 0.0, history, served)

    def fork(self, stream: Stream | None = None) -> Self:
        """An independent copy. Forks on the same stream have the same luck."""
        world, history = self.world.fork(stream), self.history.copy()
        return replace(self, world=world, stream=stream or self.stream, history=history)

    def without(self, causes: Collection[str]) -> Self:
        """Privileged: a fork whose world has these mechanisms switched off."""
        return replace(self, world=self.world.without(causes), history=self.history.copy())

    @property
    def everyone(self) -> Ints:
        return np.arange(len(self.history.latest))

    @property
    def n_items(self) -> int:
        return len(self.release_time)

    def arrived(self) -> Ints:
        return self.world.arrived(self.time)

    def eligibility(self) -> Eligibility:
        released = self.release_time <= self.time
        items = np.flatnonzero(released).astype(np.int32)
        return Eligibility(released, items, self.exclude_clicked, self.history)

    def requests(self, users: Ints) -> Requests:
        """These users' next requests."""
        recent = np.full((len(users), RECENT_CLICKS), -1, np.int32)
        counts = np.minimum(self.history.length[users], RECENT_CLICKS)
        starts = np.arange(len(users)) * RECENT_CLICKS
        self.history.newest_first(users, starts, counts, recent.ravel())
        return Requests(users, *self.world.whereabouts(users), recent, self.world.context(users))

    def barred(self, users: Ints) -> ItemSets:
        return self.eligibility().barred(users)
