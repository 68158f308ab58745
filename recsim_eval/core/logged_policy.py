"""What a simulated log remembers of the policy that made it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import helper, lean_kernel


@dataclass(frozen=True)
class LoggedPolicy:
    """Enough to rebuild the chance of any eligible item at any rank of any slate.

    With probability `epsilon` a slate is uniform over the eligible items. Otherwise it is the top
    of `base`, or, given a `temperature`, a draw from `base` (see `softmax_weights`).
    """

    slate_size: int
    epsilon: float
    temperature: float | None
    base: Ints  # (slates, depth): the recommender's best eligible items, padded with -1
    n_eligible: Ints  # (slates,)

    def probability(self, slates: Ints, items: Ints, ranks: Ints) -> Floats:
        """The chance that each eligible item is shown at that rank (from 1) of that slate."""
        n_eligible = self.n_eligible[slates]
        place = self.place(slates, items)
        chance = self.epsilon / n_eligible * (ranks <= n_eligible)
        cell = (place + 1) * (self.slate_size + 1) + (np.minimum(ranks, self.slate_size + 1) - 1)
        for size, rows in self._by_pool_size(n_eligible):
            table = np.pad((1 - self.epsilon) * self._placement(size), ((1, 0), (0, 1)))
            chance[rows] += table.take(cell[rows])
        return chance

    def of_slates(self, items: Ints) -> Floats:
        """`probability` for whole slates: (slates, slate_size). Padding gets any number."""
        chances, base = np.empty(items.shape), np.require(self.base, np.int32, ["C", "W"])
        by_chance = self.epsilon / np.maximum(self.n_eligible, 1)
        if self.temperature is None:
            _chances_in_order(base, items, by_chance, 1 - self.epsilon, chances)
            return chances
        for size, rows in self._by_pool_size(self.n_eligible):
            table = np.pad((1 - self.epsilon) * self._placement(size), ((1, 0), (0, 0)))
            slates = np.arange(len(items))[rows]
            _chances_of_draws(base, items, slates, by_chance, table, chances)
        return chances

    def exposure(self, slates: Ints, items: Ints, examination: Floats) -> Floats:
        """Σ over ranks of probability × examination, for each eligible item in that slate."""
        n_eligible = self.n_eligible[slates]
        place = self.place(slates, items)
        total = np.cumsum(examination)[np.minimum(n_eligible, self.slate_size) - 1]
        exposure: Floats = self.epsilon * total / n_eligible
        for size, rows in self._by_pool_size(n_eligible):
            table = np.append((1 - self.epsilon) * (self._placement(size) @ examination), 0)
            exposure[rows] += table[place[rows]]
        return exposure

    def place(self, slates: Ints, items: Ints) -> Ints:
        """Each item's position in its slate's base ranking, or -1."""
        return places_in(self.base, slates, items)

    def _by_pool_size(self, n_eligible: Ints) -> list[tuple[int, Bools | slice]]:
        """Each length that a base ranking has, but 0, and which of these have it."""
        depth = self.base.shape[1]
        if n_eligible.min(initial=depth) >= depth:
            return [(depth, slice(None))] if depth else []
        sizes = np.minimum(n_eligible, depth)
        return [(int(size), sizes == size) for size in np.flatnonzero(np.bincount(sizes)) if size]

    def _placement(self, pool: int) -> Floats:
        if self.temperature is None:
            return np.eye(pool, self.slate_size)
        return softmax_placement(pool, self.slate_size, self.temperature)


def places_in(lists: Ints, rows: Ints, items: Ints) -> Ints:
    """Each item's position in that row of the lists, or -1."""
    lists, places = np.require(lists, np.int32, ["C", "W"]), np.empty(len(items), np.int64)
    _find(lists, rows.astype(np.int64), items.astype(np.int32), places)
    return places


@helper
def _place_from_one(base: Ints, slate: int, item: int) -> int:
    found = np.int32(0)
    for place in range(base.shape[1]):  # with no early exit, so that it is vectorised
        found = max(found, np.int32(place + 1) if base[slate, place] == item else np.int32(0))
    return int(found)


@lean_kernel
def _find(base: Ints, slates: Ints, items: Ints, places: Ints) -> None:
    for row in range(len(items)):
        places[row] = _place_from_one(base, slates[row], items[row]) - 1


@lean_kernel
def _chances_in_order(
    base: Ints, items: Ints, by_chance: Floats, by_plan: float, chances: Floats
) -> None:
    for slate in range(len(items)):
        for rank in range(items.shape[1]):
            planned = rank < base.shape[1] and base[slate, rank] == items[slate, rank]
            chances[slate, rank] = by_chance[slate] + by_plan * planned


@lean_kernel
def _chances_of_draws(
    base: Ints, items: Ints, slates: Ints, by_chance: Floats, by_place: Floats, chances: Floats
) -> None:
    for slate in slates:
        for rank in range(items.shape[1]):
            if items[slate, rank] >= 0:
                place = _place_from_one(base, slate, items[slate, rank])
                chances[slate, rank] = by_chance[slate] + by_place[place, rank]


def softmax_weights(pool: int, temperature: float) -> Floats:
    """The softmax of -log(position) / temperature, unnormalised."""
    return np.arange(1.0, pool + 1) ** (-1 / temperature)


@lru_cache(maxsize=256)
def softmax_placement(pool: int, slate_size: int, temperature: float) -> Floats:
    """The chance that each position of the base ranking lands at each rank: (pool, slate_size).

    Drawing without replacement is a race of exponential clocks. An item takes rank k when its
    clock rings with exactly k - 1 others done, which is integrated numerically over log time.

    >>> softmax_placement(2, 2, 1.0).round(6)
    array([[0.666667, 0.333333],
           [0.333333, 0.666667]])
    """
    weights = softmax_weights(pool, temperature)
    step = min(0.25, 0.5 / np.sqrt(slate_size))
    last = weights[min(pool - 1, slate_size)]
    elapsed = np.outer(weights, np.exp(np.arange(-30, np.log(40 / last), step)))
    waiting = np.exp(-elapsed)

    def done_counts(order: Floats) -> Floats:
        """[j, k, t]: the chance that k of the first j clocks have rung by time t."""
        counts = np.zeros((pool, slate_size, order.shape[1]))
        counts[0, 0] = 1
        for j in range(1, pool):
            counts[j] = counts[j - 1] * order[j - 1]
            counts[j, 1:] += counts[j - 1, :-1] * (1 - order[j - 1])
        return counts

    before = done_counts(waiting) * (elapsed * waiting * step)[:, None]
    after = done_counts(waiting[::-1])[::-1]
    ranks = [(before[:, : k + 1] * after[:, k::-1]).sum(axis=(1, 2)) for k in range(slate_size)]
    return np.stack(ranks, axis=1)
