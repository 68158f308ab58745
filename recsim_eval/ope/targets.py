"""The policies that can be evaluated. A request is a position among the evaluated slates.

For a random policy, weights always use exact probabilities. The reward model's expectation is exact
too, until there would be more than `CHOICES` terms. Past that, each row takes an evenly spread,
unbiased sample.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.logged_policy import places_in
from recsim_eval.core.stream import Stream

CHOICES = 4_000_000


class Target(Protocol):
    def probability(self, requests: Ints, items: Ints, ranks: Ints) -> Floats:
        """The chance that each item is shown at that rank (from 1) of that request."""

    def exposure(self, requests: Ints, items: Ints) -> Floats:
        """Σ over ranks of probability × examination."""

    def choices(self, requests: Ints, ranks: Ints) -> tuple[Ints, Floats]:
        """What may fill each rank of each request: items and their chances, both (rows, width)."""

    def fills(self, requests: Ints, ranks: Ints) -> Bools:
        """Whether the policy shows anything there."""

    @property
    def width(self) -> int:
        """The number of columns that `choices` gives."""


@dataclass(frozen=True)
class FixedSlates:
    """One slate for each request: (requests, ranks), padded with -1."""

    slates: Ints
    examination: Floats
    width = 1

    def probability(self, requests: Ints, items: Ints, ranks: Ints) -> Floats:
        return np.asarray(self._at(requests, ranks) == items, float)

    def exposure(self, requests: Ints, items: Ints) -> Floats:
        return np.append(0.0, self.examination).take(places_in(self.slates, requests, items) + 1)

    def choices(self, requests: Ints, ranks: Ints) -> tuple[Ints, Floats]:
        items = self._at(requests, ranks)[:, None]
        return np.maximum(items, 0), (items >= 0).astype(float)

    def fills(self, requests: Ints, ranks: Ints) -> Bools:
        return self._at(requests, ranks) >= 0

    def _at(self, requests: Ints, ranks: Ints) -> Ints:
        return self.slates.take(requests * np.int64(self.slates.shape[1]) + (ranks - 1))


class Placements(NamedTuple):
    """Under each plan, the chance of an item at a rank. A rank's chances add up to 1."""

    plan: Ints
    rank: Ints
    item: Ints
    probability: Floats


class _Sums:
    """Values added up by integer key. A key that is absent has 0."""

    def __init__(self, keys: Ints, values: Floats) -> None:
        unique, place = np.unique(keys, return_inverse=True)
        self.keys = np.append(unique, np.iinfo(np.int64).max)
        self.values = np.append(np.bincount(place, values), 0.0)

    def __getitem__(self, keys: Ints) -> Floats:
        place = np.searchsorted(self.keys, keys)
        return np.where(self.keys[place] == keys, self.values[place], 0.0)


def _width(most: int, n_rows: int) -> int:
    return max(1, min(most, CHOICES // max(n_rows, 1)))


def _spread(stream: Stream, requests: Ints, ranks: Ints, width: int) -> Floats:
    """(rows, width) points in (0, 1), evenly spaced from a random start."""
    return (stream.uniform(requests, ranks)[:, None] + np.arange(width)) / width


class TablePolicy:
    """Each request of `log` follows a plan, or none if that is -1."""

    def __init__(
        self, log: Log, plans: Ints, table: Placements, examination: Floats, stream: Stream
    ) -> None:
        self._plans, self._stream = plans.astype(np.int64), stream
        self._n_ranks, self._n_items = len(examination), log.n_items
        plan = table.plan.astype(np.int64)
        slot = plan * self._n_ranks + (table.rank - 1)
        self._chance = _Sums(slot * self._n_items + table.item, table.probability)
        self._exposure = _Sums(
            plan * self._n_items + table.item, table.probability * examination[table.rank - 1]
        )
        self._cumulative = np.append(0, np.cumsum(self._chance.values))
        self._longest = int(np.unique(slot, return_counts=True)[1].max(initial=1))
        self.width = _width(self._longest, len(log))

    def probability(self, requests: Ints, items: Ints, ranks: Ints) -> Floats:
        return self._chance[self._first_key(requests, ranks) + items]

    def exposure(self, requests: Ints, items: Ints) -> Floats:
        return self._exposure[self._plans[requests] * self._n_items + items]

    def choices(self, requests: Ints, ranks: Ints) -> tuple[Ints, Floats]:
        start, stop = (bound[:, None] for bound in self._span(requests, ranks))
        chance: Array
        if self.width == self._longest:
            entry = np.minimum(start + np.arange(self.width), stop)
            chance = self._chance.values[entry] * (entry < stop)
        else:
            points = self._cumulative[start] + _spread(self._stream, requests, ranks, self.width)
            entry = np.minimum(np.searchsorted(self._cumulative, points, "right"), stop) - 1
            chance = np.broadcast_to((start < stop) / self.width, entry.shape)
        return self._chance.keys[entry] % self._n_items, chance

    def fills(self, requests: Ints, ranks: Ints) -> Bools:
        start, stop = self._span(requests, ranks)
        return start < stop

    def _first_key(self, requests: Ints, ranks: Ints) -> Ints:
        return (self._plans[requests] * self._n_ranks + (ranks - 1)) * self._n_items

    def _span(self, requests: Ints, ranks: Ints) -> tuple[Ints, Ints]:
        first, keys = self._first_key(requests, ranks), self._chance.keys
        return np.searchsorted(keys, first), np.searchsorted(keys, first + self._n_items)


class UniformPolicy:
    """Every item alike: of those eligible in a simulated log, and of those shown in a real one."""

    def __init__(self, log: Log, first_slate: int, examination: Floats, stream: Stream) -> None:
        self._log, self._first, self._stream = log, first_slate, stream
        if log.policy:
            self._items: Ints = np.flatnonzero(log.catalogue.release_time < np.inf)
            self._pool = log.policy.n_eligible[first_slate:]
        else:
            self._items = np.flatnonzero(np.bincount(log.rows.item))
            self._pool = np.broadcast_to(len(self._items), log.n_slates - first_slate)
        self._looks = np.cumsum(examination)
        self.width = _width(len(self._items), len(log) - int(log.offsets[first_slate]))

    def probability(self, requests: Ints, items: Ints, ranks: Ints) -> Floats:
        return 1 / self._pool[requests]

    def exposure(self, requests: Ints, items: Ints) -> Floats:
        pool = self._pool[requests]
        return np.asarray(self._looks[np.minimum(pool, len(self._looks)) - 1] / pool)

    def choices(self, requests: Ints, ranks: Ints) -> tuple[Ints, Floats]:
        n = len(self._items)
        places = (_spread(self._stream, requests, ranks, self.width) * n).astype(np.int64)
        items = self._items[np.minimum(places, n - 1)]
        chance = np.repeat(n / self.width / self._pool[requests], self.width)
        if self._log.policy:
            chance *= self._log.eligible(
                np.repeat(requests + self._first, self.width), items.ravel()
            )
        return items, chance.reshape(items.shape)

    def fills(self, requests: Ints, ranks: Ints) -> Bools:
        return np.ones(len(requests), bool)
