"""A world and what its platform remembers, at one moment: everything that a fork has to copy."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Bools, Ints
from recsim_eval.core.history import Eligibility, History, ItemSets
from recsim_eval.core.log import Catalogue
from recsim_eval.core.requests import RECENT_CLICKS, Requests
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.population import Population


@dataclass
class Platform:
    world: Population
    slate_size: int
    exclude_clicked: bool
    stream: Stream
    time: float
    history: History
    served: Ints  # one number, shared with every fork: slates served so far
    trained_until: float = np.inf  # when the candidates' training period ends

    @classmethod
    def open(
        cls, world: Population, slate_size: int, exclude_clicked: bool, stream: Stream
    ) -> Self:
        """The platform on its first morning."""
        history, served = History.empty(world.blank_log.n_users), np.zeros(1, np.int64)
        return cls(world, slate_size, exclude_clicked, stream, 0.0, history, served)

    def fork(self, stream: Stream | None = None) -> Self:
        """An independent copy. Forks on the same stream have common random numbers."""
        world, history = self.world.fork(stream), self.history.copy()
        return replace(self, world=world, stream=stream or self.stream, history=history)

    def without(self, causes: Collection[str]) -> Self:
        """Privileged: a fork whose world has these mechanisms switched off.

        Without stale items, the catalogue stays as it was when the candidates were trained.
        """
        world = self.world.without(causes, since=min(self.trained_until, self.time))
        fork = replace(self, world=world, history=self.history.copy())
        fork._forget_expired()
        return fork

    def pass_night(self) -> None:
        """Once `time` has reached midnight."""
        self.world.pass_night()
        self._forget_expired()

    def _forget_expired(self) -> None:
        if self.catalogue.expiry_time is not None:
            self.history.recount(self.live)

    @property
    def catalogue(self) -> Catalogue:
        return self.world.blank_log.catalogue

    @property
    def live(self) -> Bools:
        """The items that may be shown now."""
        return self.catalogue.live(self.time)

    @property
    def everyone(self) -> Ints:
        return np.arange(len(self.history.latest))

    @property
    def n_items(self) -> int:
        return self.world.blank_log.n_items

    def arrived(self) -> Ints:
        return self.world.arrived(self.time)

    def eligibility(self) -> Eligibility:
        live = self.live
        items = np.flatnonzero(live).astype(np.int32)
        return Eligibility(live, items, self.exclude_clicked, self.history)

    def requests(self, users: Ints) -> Requests:
        """These users' next requests."""
        recent = np.full((len(users), RECENT_CLICKS), -1, np.int32)
        counts = np.minimum(self.history.length[users], RECENT_CLICKS)
        starts = np.arange(len(users)) * RECENT_CLICKS
        self.history.newest_first(users, starts, counts, recent.ravel())
        return Requests(users, *self.world.next_request(users), recent, self.world.context(users))

    def barred(self, users: Ints) -> ItemSets:
        return self.eligibility().barred(users)
