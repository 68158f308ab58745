"""From scores to ranked lists, the same way offline and online.

Tied scores go to the lower item index, which says nothing about an item. A model that must score
every item is ranked once for each user, and the head of that ranking serves every later use.
"""

import weakref
from collections.abc import Iterator
from threading import Lock
from typing import NamedTuple, Protocol, TypeGuard, TypeVar

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints, stable_order
from recsim_eval.core.history import ItemSets
from recsim_eval.core.jit import kernel, lean_kernel, unsigned
from recsim_eval.core.protocols import Model, Scorer
from recsim_eval.core.requests import RequestModel, Requests, reacts

_M = TypeVar("_M", bound=Model)

DENSE_ITEMS = 5000  # up to here, it is cheap to score every item for every user
_SCORES_PER_BLOCK = 1 << 18
_KEYS_PER_BLOCK = 1 << 15
_HEAD_DEPTH = 450  # enough for lists of 300
# Together these hold the heads to 256 MiB, or to twice that with over 32,767 items.
_HEAD_ENTRIES = 1 << 22
_MOST_HEADS = 32
_LAST = np.iinfo(np.int64).max


class Searchable(Protocol):
    """A scorer that need not score every item. Its answers are exactly those of `score`."""

    @property
    def searches(self) -> bool:
        """Whether these methods may be used. If not, it is quicker to score everything."""

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        """As `top_items`, for a depth of at least 1."""

    def score_pairs(self, users: Ints, items: Ints) -> Floats: ...


def searchable(model: object) -> TypeGuard[Searchable]:
    return getattr(model, "searches", False) is True and hasattr(model, "best_items")


def user_blocks(n_users: int, n_items: int) -> Iterator[slice]:
    """Slices small enough that a block of scores stays in the processor's cache."""
    size = max(16, _SCORES_PER_BLOCK // max(n_items, 1))
    return (slice(start, start + size) for start in range(0, n_users, size))


def among(model: _M, allowed: Bools) -> _M:
    """The model as it ranks these items. One that reorders a pool may draw its pool from them."""
    return model.among(allowed) if hasattr(model, "among") else model


def is_narrow(allowed: Bools) -> bool:
    """Whether most items are out of the running, as in a feed whose items expire."""
    return bool(2 * np.count_nonzero(allowed) < len(allowed))


def scoring_is_quicker(depth: int, allowed: Bools) -> bool:
    """A search costs about the square of its list's length, and scoring costs the allowed items."""
    return is_narrow(allowed) or depth**2 > 2 * len(allowed)


def top_items(model: Model, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
    """Each user's best `depth` items that are allowed and not barred, padded with -1."""
    if isinstance(model, RequestModel):
        return top_for_requests(model, model.next_requests(users), depth, allowed, barred)
    model = among(model, allowed)
    if searchable(model) and depth and len(users) and not _has_heads(model, depth, allowed, barred):
        return model.best_items(users, depth, allowed, barred)
    return top_by_scoring(model, users, depth, allowed, barred)


def top_by_scoring(
    model: Scorer,
    users: Ints,
    depth: int,
    allowed: Bools,
    barred: ItemSets,
    scores: Floats | None = None,
) -> Ints:
    """The same from a score for every allowed item, or from the heads that those scores gave.

    A caller that has the model's `scores` of these users, who must then rise, may lend them.
    """
    source = model if scores is None else _Lent(users, scores)
    if not (shape := _shape_of_heads(depth, allowed, barred)):
        return _score_and_select(source, users, depth, allowed, barred)
    heads, own = _heads_of(model, shape).made_for(source, users), users.astype(np.int64)
    lists = _keep_eligible(heads, own, own, depth, allowed.copy(), *barred)
    if heads.shape[1] < len(allowed) and len(short := np.flatnonzero(lists[:, -1] < 0)):
        lists[short] = _score_and_select(source, users[short], depth, allowed, barred)
    return lists


def _shape_of_heads(depth: int, allowed: Bools, barred: ItemSets) -> tuple[int, int, int] | None:
    """Their users, width and items, unless lists like these are better made without them."""
    n_users, n_items = len(barred.offsets) - 1, len(allowed)
    width = min(n_items, _HEAD_DEPTH, _HEAD_ENTRIES // max(n_users, 1))
    deep_enough = width == n_items or 3 * depth <= 2 * width
    return (n_users, width, n_items) if depth and deep_enough and not is_narrow(allowed) else None


def _has_heads(model: object, depth: int, allowed: Bools, barred: ItemSets) -> bool:
    return (id(model), _shape_of_heads(depth, allowed, barred)) in _heads


class _Lent(NamedTuple):
    users: Ints
    scores: Floats

    def score(self, users: Ints) -> Floats:
        if np.array_equal(users, self.users):
            return self.scores
        return self.scores[np.searchsorted(self.users, users)]


def _score_and_select(
    model: Scorer, users: Ints, depth: int, allowed: Bools, barred: ItemSets
) -> Ints:
    lists, narrow = np.empty((len(users), depth), np.int32), is_narrow(allowed)
    items = np.flatnonzero(allowed) if narrow else np.arange(len(allowed))
    for block in user_blocks(len(users), len(allowed)):
        scores = score_items(model, users[block], items) if narrow else model.score(users[block])
        lists[block] = _select(scores, items, users[block], depth, allowed, barred)
    return lists


class _Heads:
    """The head of each user's ranking of all items, made when it is first asked for."""

    def __init__(self, n_users: int, width: int, n_items: int) -> None:
        self._items = np.empty((n_users, width), np.int16 if n_items < 1 << 15 else np.int32)
        self._made, self._lock = np.zeros(n_users, bool), Lock()
        self._rule = np.ones(n_items, bool), ItemSets.nothing(n_users)

    def made_for(self, model: Scorer, users: Ints) -> Ints:
        """(all users, width), of which only these users' rows may be read."""
        with self._lock:
            if len(new := users[~self._made[users]]):
                new, width = np.unique(new), self._items.shape[1]
                self._items[new] = _score_and_select(model, new, width, *self._rule)
                self._made[new] = True
        return self._items


# By the model's id and the heads' sizes, least recently used first. An entry dies with its model.
_heads: dict[tuple[int, object], tuple[object, _Heads]] = {}
_heads_lock = Lock()


def _heads_of(model: Scorer, shape: tuple[int, int, int]) -> _Heads:
    key = id(model), shape
    with _heads_lock:
        if (entry := _heads.pop(key, None)) is None:
            heads = _Heads(*shape)
            try:
                entry = weakref.ref(model, lambda _: _heads.pop(key, None)), heads
            except TypeError:  # a tuple, say, whose end could not be noticed
                return heads
        _heads[key] = entry
        for stale in list(_heads)[:-_MOST_HEADS]:
            _heads.pop(stale, None)
    return entry[1]


def top_for_requests(
    model: RequestModel, requests: Requests, depth: int, allowed: Bools, barred: ItemSets
) -> Ints:
    """The same for each request. The model is asked for more until it has no more to give."""
    model, lists = among(model, allowed), np.full((len(requests), depth), -1, np.int32)
    rows, k = np.arange(len(requests)), min(2 * depth, len(allowed))
    while len(rows) and k:
        short = []
        for block in user_blocks(len(rows), k):
            some = rows[block]
            asked = requests if len(some) == len(requests) else requests[some]
            offered = np.require(model.recommend(asked, k), np.int32, ["C", "W"])
            users = asked.user.astype(np.int64)
            kept = _keep_eligible(
                offered, np.arange(len(users)), users, depth, allowed.copy(), *barred
            )
            lists[some] = kept
            has_more = offered.shape[1] == k and offered[:, -1] >= 0
            short.append((kept[:, -1] < 0) & has_more)
        if k == len(allowed):
            break
        rows, k = rows[np.concatenate(short)], min(4 * k, len(allowed))
    return lists


def top_at(model: Model, requests: Requests, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
    """The same from any model. One that does not react is ranked for the requests' users."""
    if reacts(model):
        return top_for_requests(model, requests, depth, allowed, barred)
    return top_items(model, requests.user, depth, allowed, barred)


def scores_every_item(model: Model) -> bool:
    """Whether ranking some of the items costs it as much as ranking all."""
    shortcuts = hasattr(model, "score_items") or hasattr(model, "among") or searchable(model)
    return not shortcuts and not isinstance(model, RequestModel)


def score_items(scorer: Scorer, users: Ints, items: Ints) -> Floats:
    """(users, items). A scorer that has a method of this name need not score the other items."""
    if hasattr(scorer, "score_items"):
        return np.asarray(scorer.score_items(users, items))
    return scorer.score(users).take(items, axis=1)


def score_pairs(scorer: Scorer, users: Ints, items: Ints) -> Floats:
    """The score of each (user, item) pair."""
    if searchable(scorer) and len(users):
        return scorer.score_pairs(users, items).astype(float, copy=False)
    scores = np.empty(len(users))
    if len(users):
        order = stable_order(users)
        distinct, row = np.unique(users[order], return_inverse=True)
        for block in user_blocks(len(distinct), scorer.score(distinct[:1]).shape[1]):
            own = slice(*np.searchsorted(row, [block.start, block.stop]))
            scores[order[own]] = scorer.score(distinct[block])[
                row[own] - block.start, items[order[own]]
            ]
    return scores


def top_of_order(order: Ints, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
    """As `top_items`, from one ranking that serves everybody."""
    offered, rows = order[None, allowed[order]].astype(np.int32), np.zeros(len(users), np.int64)
    return _keep_eligible(offered, rows, users.astype(np.int64), depth, allowed.copy(), *barred)


@kernel
def _keep_eligible(
    offered: Ints, rows: Ints, users: Ints, depth: int, allowed: Bools, offsets: Ints, barred: Ints
) -> Ints:
    """The first of each user's row of `offered`."""
    kept, is_open = np.empty((len(users), depth), np.int32), np.zeros(len(allowed) + 1, np.uint8)
    for item in range(len(allowed)):  # one place on, so that padding has a place too
        is_open[item + 1] = allowed[item]
    for row in range(len(users)):
        first, last = offsets[users[row]], offsets[users[row] + 1]
        for entry in range(first, last):
            is_open[unsigned(barred[entry] + 1)] = 0
        items, own, size, start = offered[rows[row]], kept[row], 0, 0
        while size < depth and start < len(items):
            stop = min(start + depth - size, len(items))  # all of these would fit
            for place in range(np.uint64(start), np.uint64(stop)):
                own[np.uint64(size)] = item = items[place]
                size += is_open[unsigned(item + 1)]
            start = stop
        for place in range(size, depth):
            own[place] = -1
        for entry in range(first, last):
            is_open[unsigned(barred[entry] + 1)] = allowed[unsigned(barred[entry])]
    return kept


def top_of_scores(
    scores: Floats, users: Ints, depth: int, allowed: Bools, barred: ItemSets
) -> Ints:
    """As `top_items`, from a (users, items) block of scores."""
    return _select(scores, np.arange(len(allowed)), users, depth, allowed, barred)


def _select(
    scores: Floats, items: Ints, users: Ints, depth: int, allowed: Bools, barred: ItemSets
) -> Ints:
    """The best of these rising `items`, which have a column each.

    A score and its column are packed into one integer, and numpy sorts those with vector
    instructions. The column takes the place of a double's last bits, so each list is then checked.
    """
    lists, n = np.full((len(users), depth), -1, np.int32), len(items)
    if not (depth := min(depth, n)):
        return lists
    rounded = scores.dtype != np.float32
    scores = np.require(scores, np.float64 if rounded else np.float32, ["C", "W"])
    column = np.full(len(allowed), -1, np.int32)
    column[items] = np.arange(n)
    least = np.where(allowed[items], -_LAST, _LAST)
    users, mask = users.astype(np.int64), (1 << n.bit_length()) - 1
    room = np.empty((min(len(users), max(1, _KEYS_PER_BLOCK // n)), n), np.int64)
    misordered = np.zeros(len(users), bool)
    for first in range(0, len(users), max(len(room), 1)):
        rows, keys = slice(first, first + len(room)), room[: len(users) - first]
        _pack(scores[rows], least, mask, users[rows], *barred, column, keys)
        if depth < n:
            keys.partition(depth - 1)
        keys[:, :depth].sort()
        _unpack(keys, mask, items, lists[rows])
        if rounded:
            _flag_misordered(keys, mask, depth, scores[rows], misordered[rows])
    if misordered.any():
        close = scores[misordered]
        places = np.unique(close, return_inverse=True)[1].reshape(close.shape)
        exact = np.where(np.isnan(close), np.nan, places)
        lists[misordered] = _select(
            exact, items, users[misordered], lists.shape[1], allowed, barred
        )
    return lists


@lean_kernel
def _pack(
    scores: Floats,
    least: Ints,
    mask: int,
    users: Ints,
    offsets: Ints,
    barred: Ints,
    column: Ints,
    keys: Ints,
) -> None:
    """Keys rise as scores fall. An item that may not be listed gets the last key of all."""
    for row in range(len(keys)):
        for place in range(keys.shape[1]):
            value = np.float64(0.0 - np.float64(scores[row, place]))  # which makes -0.0 into 0.0
            bits = value.view(np.int64)
            key = (bits ^ ((bits >> 63) & _LAST)) & ~mask | place
            keys[row, place] = max(key, least[place]) if value == value else _LAST
        for entry in range(offsets[users[row]], offsets[users[row] + 1]):
            if column[barred[entry]] >= 0:
                keys[row, column[barred[entry]]] = _LAST


@lean_kernel
def _unpack(keys: Ints, mask: int, items: Ints, lists: Ints) -> None:
    for row in range(len(keys)):
        for place in range(min(keys.shape[1], lists.shape[1])):
            if keys[row, place] != _LAST:
                lists[row, place] = items[np.uint64(keys[row, place] & mask)]


@lean_kernel
def _flag_misordered(keys: Ints, mask: int, depth: int, scores: Floats, found: Bools) -> None:
    """Whether two scores differ only in the bits that were lost, and the lower one came first."""
    for row in range(len(keys)):
        last, close = keys[row, depth - 1] | mask, False
        for place in range(1, depth):  # this look for such a pair has vector instructions
            close |= (keys[row, place - 1] | mask) == (keys[row, place] | mask)
        for place in range(depth, keys.shape[1]):
            close |= (keys[row, np.uint64(place)] | mask) == last
        for place in range(1, keys.shape[1] if close else 0):
            ahead, key = keys[row, min(place, depth) - 1], keys[row, place]
            if (ahead | mask) == (key | mask) and key != _LAST:
                found[row] |= scores[row, key & mask] > scores[row, ahead & mask]
