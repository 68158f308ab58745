"""Fitted models that edit another model's ranking.

`Reordered` does so by changing scores, and so still has a score for every item. `Edited` works on
lists, whether its base has scores or answers requests.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core import ranking
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.history import ItemSets
from recsim_eval.core.jit import kernel, lean_kernel
from recsim_eval.core.log import Catalogue, Log
from recsim_eval.core.protocols import Model, Scorer
from recsim_eval.core.ranking import (
    among,
    score_pairs,
    searchable,
    top_at,
    top_items,
    top_of_scores,
    user_blocks,
)
from recsim_eval.core.requests import RequestModel, Requests, next_requests, spans

# (requests, depth, allowed, barred) -> (requests, depth) eligible items, padded with -1
Lister = Callable[[Requests, int, Bools, ItemSets], Ints]
# (requests, their pools) -> a merit for each item of each pool
PoolMerit = Callable[[Requests, Ints], Floats]

# (items, relevance from 0 to 1), each (users, pool) -> a merit for each, from 0 to 1
Merit = Callable[[Ints, Floats], Floats]
_LARGE = 1e30


class _Pool(NamedTuple):
    """Each user's reordered items, whose scores are lifted above all the rest."""

    items: Ints  # (users, pool), padded with -1
    scores: Floats
    ceiling: Floats  # (users, 1): the most that any other item may score
    floor: Floats  # the base's lowest score in the pool


@dataclass(frozen=True)
class Reordered:
    """The best `pool` items go first, in order of merit, and the rest follow as they were."""

    base: Scorer
    pool: int
    merit: Merit
    barred: ItemSets
    _poolable: Bools
    _turns_over: bool

    @classmethod
    def over(cls, base: Scorer, log: Log, pool: int, merit: Merit) -> "Reordered":
        barred, unexpired = ItemSets.barred_by(log), log.end < log.catalogue.expiry
        return cls(base, min(pool, log.n_items), merit, barred, unexpired, log.catalogue.turns_over)

    def among(self, allowed: Bools) -> "Reordered":
        """Where items come and go, the pool is made of those that may be shown."""
        if not self._turns_over:
            return self
        return replace(self, base=among(self.base, allowed), _poolable=allowed)

    def score(self, users: Ints) -> Floats:
        raw = self.base.score(users)
        items = top_of_scores(raw, users, self.pool, self._poolable, self.barred)
        pool = self._lift(items, np.take_along_axis(raw, items, axis=1).astype(float))
        scores: Floats = np.minimum(raw, pool.ceiling)
        present = pool.items >= 0
        scores[np.nonzero(present)[0], pool.items[present]] = pool.scores[present]
        return scores

    def _lift(self, items: Ints, head: Floats) -> _Pool:
        # An item at -inf is meant to come last, and would flatten the others' relevance.
        items[head == -np.inf] = -1
        finite = (items >= 0) & (head < np.inf)
        best = np.max(head, axis=1, keepdims=True, where=finite, initial=-_LARGE)
        worst = np.min(head, axis=1, keepdims=True, where=finite, initial=_LARGE)
        # The upper limit keeps an item at +inf just ahead of the best finite one.
        relevance = np.clip((head - worst) / np.where(best > worst, best - worst, 1), 0, 1 + 1e-6)
        lifted = best + (np.abs(best) + 1) * (1 + self.merit(items, relevance))
        return _Pool(items, lifted, best, np.minimum(worst, best)[:, 0])

    @property
    def searches(self) -> bool:
        """What follows relies on a `Searchable` base's scores being finite."""
        return searchable(self.base) and len(self._poolable) > ranking.DENSE_ITEMS

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        distinct, row = np.unique(users, return_inverse=True)
        pool, raw = self._pool(distinct), score_pairs(self.base, users, items)
        return _rescore(pool, row, items, raw, len(self._poolable))

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        lists = np.empty((len(users), depth), np.int32)
        for block in user_blocks(len(users), depth + self.pool):
            lists[block], unsure = self._best_within(users[block], depth, 0, allowed, barred)
            if len(again := np.flatnonzero(unsure) + block.start):
                spare = int(np.diff(self.barred.offsets)[users[again]].max())
                lists[again], _ = self._best_within(users[again], depth, spare, allowed, barred)
        return lists

    def _best_within(
        self, users: Ints, depth: int, spare: int, allowed: Bools, barred: ItemSets
    ) -> tuple[Ints, Bools]:
        """The lists from the base's head, and whether that head may have been too short.

        Items that were barred from the pool, but are not barred now, take up room in it.
        """
        pool = self._pool(users)
        items = top_items(self.base, users, depth + self.pool + spare, allowed, barred)
        raw, rows = (
            self._base_scores(users, items),
            np.repeat(np.arange(len(users)), items.shape[1]),
        )
        scores = _rescore(pool, rows, items.ravel(), raw.ravel(), len(allowed)).reshape(items.shape)
        order = np.lexsort((items, -scores))[:, :depth]
        return np.take_along_axis(items, order, axis=1), raw[:, -1] >= pool.floor

    def _pool(self, users: Ints) -> _Pool:
        items = top_items(self.base, users, self.pool, self._poolable, self.barred)
        return self._lift(items, self._base_scores(users, items))

    def _base_scores(self, users: Ints, items: Ints) -> Floats:
        scores = score_pairs(self.base, np.repeat(users, items.shape[1]), items.ravel())
        return np.where(items >= 0, scores.reshape(items.shape), -np.inf)


@kernel
def _rescore(pool: _Pool, rows: Ints, items: Ints, raw: Floats, n_items: int) -> Floats:
    scores, place_of, marked = np.empty(len(rows)), np.zeros(n_items + 1, np.int32), -1
    for pair, row in enumerate(rows):
        if row != marked:
            marked = row
            for place, item in enumerate(pool.items[row]):
                place_of[item] = place
        place = place_of[items[pair]]
        if items[pair] >= 0 and pool.items[row, place] == items[pair]:
            scores[pair] = pool.scores[row, place]
        else:
            scores[pair] = min(raw[pair], pool.ceiling[row, 0])
    return scores


def marginal_relevance(
    items: Ints, relevance: Floats, category: Ints, diversity: float, window: int
) -> Floats:
    """Pick greedily by relevance, less a penalty for sharing a category with a recent pick."""
    merit, pool = np.zeros(items.shape), items.shape[1]
    groups = np.where(items < 0, -1, category.take(items) - category.min()).astype(np.int32)
    room = (
        np.empty(np.ptp(category) + 1, np.int64),
        np.empty(pool + 1),
        np.empty(pool + 1, np.uint32),
    )
    _pick_greedily(groups, relevance, float(diversity), window, *room, merit)
    return merit


@lean_kernel
def _pick_greedily(
    groups: Ints,
    relevance: Floats,
    diversity: float,
    window: int,
    last_picked: Ints,
    gain: Floats,
    after: Ints,
    merit: Floats,
) -> None:
    """`after` links the places that are left in a ring, which starts and ends at `size`."""
    n_users, pool = groups.shape
    for user in range(n_users):
        group, size = groups[user], 0
        while size < pool and group[size] >= 0:
            gain[size], after[size] = (1 - diversity) * relevance[user, size], size + 1
            last_picked[group[size]] = -window - 1
            size += 1
        gain[size], after[size] = -np.inf, 0
        for turn in range(size):
            before = before_choice = np.uint32(size)
            most = -np.inf
            while gain[after[before]] > most:  # relevance only falls from here
                place = after[before]
                net = gain[place] - diversity * (turn - last_picked[group[place]] <= window)
                before_choice, most = before if net > most else before_choice, max(net, most)
                before = place
            choice = after[before_choice]
            after[before_choice], last_picked[group[choice]] = after[choice], turn
            merit[user, choice] = 1 - turn / pool


@dataclass(frozen=True, eq=False)
class Edited:
    """A pool or a cap is about what may be shown, so its lists are made of eligible items."""

    top_eligible: Lister
    reacts: bool
    after_training: Requests
    catalogue: Catalogue
    barred: ItemSets
    exclude_clicked: bool
    allowed: Bools | None = None  # if the caller has said, in place of what the catalogue says

    @classmethod
    def over(cls, log: Log, lister: Lister, reacts: bool) -> Self:
        rule = log.catalogue, ItemSets.barred_by(log), log.exclude_clicked
        return cls(lister, reacts, next_requests(log), *rule)

    def among(self, allowed: Bools) -> Self:
        return replace(self, allowed=allowed) if self.catalogue.turns_over else self

    def next_requests(self, users: Ints) -> Requests:
        return self.after_training[users]

    def recommend(self, requests: Requests, k: int) -> Ints:
        """Eligible by what the training log and the requests themselves say."""
        users, offsets = requests.user, self.barred.offsets
        row, entry = spans(offsets[users], offsets[users + 1])
        later, age = np.nonzero((requests.recent >= 0) & self.exclude_clicked)
        barred = ItemSets.from_pairs(
            users[np.append(row, later)],
            np.append(self.barred.items[entry], requests.recent[later, age]),
            len(offsets) - 1,
        )
        allowed = self._live_for(requests) if self.allowed is None else self.allowed
        return self.top_eligible(requests, min(k, len(allowed)), allowed, barred)

    def _live_for(self, requests: Requests) -> Bools:
        # One that does not react is asked once, for items that are yet to come too.
        now = requests.time.max(initial=-np.inf) if self.reacts else np.inf
        unexpired: Bools = requests.time.min(initial=np.inf) < self.catalogue.expiry
        return (self.catalogue.release_time <= now) & unexpired


def lister_of(model: Model) -> Lister:
    if isinstance(model, Edited) and model.reacts:
        return model.top_eligible
    return partial(top_at, model)


def reordering(base: Lister, pool: int, merit: PoolMerit) -> Lister:
    """The best `pool` items go first, in order of merit, and the rest follow as they were."""

    def lists(requests: Requests, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        items = base(requests, max(depth, min(pool, len(allowed))), allowed, barred)
        head = np.ascontiguousarray(items[:, :pool])
        order = np.argsort(np.where(head < 0, np.inf, -merit(requests, head)), kind="stable")
        items[:, :pool] = np.take_along_axis(head, order, axis=1)
        return items[:, :depth]

    return lists


def relevance_by_rank(pools: Ints) -> Floats:
    """From 1 for the first item of each pool down to 0 for its last.

    >>> relevance_by_rank(np.array([[7, 2, 5, -1]]))
    array([[1. , 0.5, 0. , 0. ]])
    """
    last = np.maximum((pools >= 0).sum(axis=1, keepdims=True) - 1, 1)
    relevance: Floats = np.maximum(1 - np.arange(pools.shape[1]) / last, 0)
    return relevance


def opinion_of(ranker: Model, n_items: int) -> PoolMerit:
    """Its scores, or else the places in its whole list, after which come those it leaves out."""

    def merit(requests: Requests, pools: Ints) -> Floats:
        items = np.maximum(pools, 0)
        if not isinstance(ranker, RequestModel):
            users = np.repeat(requests.user, pools.shape[1])
            return score_pairs(ranker, users, items.ravel()).reshape(pools.shape)
        merits = np.empty(pools.shape)
        for block in user_blocks(len(pools), n_items):
            asked = requests[np.arange(len(pools))[block]]
            lists = ranker.recommend(
                asked if ranker.reacts else ranker.next_requests(asked.user), n_items
            )
            place = np.full((len(lists), n_items + 1), n_items)
            np.put_along_axis(place, lists, np.arange(lists.shape[1]), axis=1)
            merits[block] = -np.take_along_axis(place, items[block], axis=1)
        return merits

    return merit


def without(base: Lister, banned: Bools) -> Lister:
    return lambda requests, depth, allowed, barred: base(requests, depth, allowed & ~banned, barred)


def capped(base: Lister, caps: Sequence[tuple[Ints, int]]) -> Lister:
    """Passes over an item once one of its groups has had its share of the list.

    A cap is each item's group, such as its category, and the most that a list may hold of one.
    """
    groups = np.stack([np.unique(group, return_inverse=True)[1] for group, _ in caps])
    most = np.array([limit for _, limit in caps])

    def lists(requests: Requests, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        kept = np.full((len(requests), depth), -1, np.int32)
        sizes = (np.bincount(group[allowed]) for group in groups)
        wanted = min(depth, *(int(np.sum(fit)) for fit in map(np.minimum, sizes, most)))
        rows, asked = np.arange(len(requests) if wanted else 0), 3 * wanted
        while len(rows):
            asked, short = min(asked, len(allowed)), []
            for block in user_blocks(len(rows), asked):
                offered = base(requests[rows[block]], asked, allowed, barred)
                kept[rows[block]] = _within_caps(np.ascontiguousarray(offered), groups, most, depth)
                short.append((kept[rows[block], wanted - 1] < 0) & (offered[:, -1] >= 0))
            rows, asked = rows[np.concatenate(short) & (asked < len(allowed))], 4 * asked
        return kept

    return lists


@kernel
def _within_caps(offered: Ints, groups: Ints, most: Ints, depth: int) -> Ints:
    kept = np.full((len(offered), depth), -1, np.int32)
    shown = np.zeros(groups.shape, np.int32)  # there are no more groups than items
    for row in range(len(offered)):
        size = 0
        for item in offered[row]:
            fits = item >= 0 and size < depth
            for cap in range(len(most)):
                fits = fits and shown[cap, groups[cap, item]] < most[cap]
            if fits:
                for cap in range(len(most)):
                    shown[cap, groups[cap, item]] += 1
                kept[row, size] = item
                size += 1
        for item in kept[row, :size]:
            for cap in range(len(most)):
                shown[cap, groups[cap, item]] = 0
    return kept
