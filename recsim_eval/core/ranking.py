"""From scores to ranked lists, the same way offline and online.

Tied scores go to the lower item index, which says nothing about an item.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self, TypeGuard

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.best_list import BestLists, begin, finish, offer_all
from recsim_eval.core.compiled_stream import linked_kernel
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, RequestModel, Scorer
from recsim_eval.core.requests import Requests

DENSE_ITEMS = 5000  # up to here, it is cheap to score every item for every user
_SCORES_PER_BLOCK = 1 << 20
_GROUPS = 96


class ItemSets(NamedTuple):
    """A set of items per user: items[offsets[user] : offsets[user + 1]]."""

    offsets: Ints
    items: Ints

    @classmethod
    def from_pairs(cls, users: Ints, items: Ints, n_users: int) -> Self:
        offsets = np.concatenate([[0], np.cumsum(np.bincount(users, minlength=n_users))])
        return cls(offsets, items[np.argsort(users, kind="stable")].astype(np.int32))

    @classmethod
    def barred_by(cls, log: Log) -> Self:
        """What the platform's rule keeps from each user after this log."""
        n = None if log.exclude_clicked else 0
        return cls.from_pairs(log.clicks.user[:n], log.clicks.item[:n], log.n_users)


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


def top_items(model: Model, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
    """Each user's best `depth` items that are allowed and not barred, padded with -1."""
    if isinstance(model, RequestModel):
        return top_for_requests(model, model.next_requests(users), depth, allowed, barred)
    if searchable(model) and depth and len(users):
        return model.best_items(users, depth, allowed, barred)
    return top_by_scoring(model, users, depth, allowed, barred)


def top_by_scoring(
    model: Scorer, users: Ints, depth: int, allowed: Bools, barred: ItemSets
) -> Ints:
    """The same from a score for every item."""
    lists = np.empty((len(users), depth), np.int32)
    for block in user_blocks(len(users), len(allowed)):
        lists[block] = top_of_scores(
            model.score(users[block]), users[block], depth, allowed, barred
        )
    return lists


def top_for_requests(
    model: RequestModel, requests: Requests, depth: int, allowed: Bools, barred: ItemSets
) -> Ints:
    """The same for each request. The model is asked for more until it has no more to give."""
    lists = np.full((len(requests), depth), -1, np.int32)
    rows, k = np.arange(len(requests)), min(2 * depth, len(allowed))
    while len(rows) and depth:
        short = []
        for block in user_blocks(len(rows), k):
            asked = requests[rows[block]]
            offered = np.require(model.recommend(asked, k), np.int32, ["C", "W"])
            users = asked.user.astype(np.int64)
            kept = _keep_eligible(offered, users, depth, allowed.copy(), *barred)
            lists[rows[block]] = kept
            short.append((kept[:, -1] < 0) & ((offered >= 0).sum(axis=1) == k))
        if k == len(allowed):
            break
        rows, k = rows[np.concatenate(short)], min(4 * k, len(allowed))
    return lists


def score_pairs(scorer: Scorer, users: Ints, items: Ints) -> Floats:
    """The score of each (user, item) pair."""
    if searchable(scorer) and len(users):
        return scorer.score_pairs(users, items).astype(float, copy=False)
    scores = np.empty(len(users))
    if len(users):
        order = np.argsort(users, kind="stable")
        distinct, row = np.unique(users[order], return_inverse=True)
        for block in user_blocks(len(distinct), scorer.score(distinct[:1]).shape[1]):
            own = slice(*np.searchsorted(row, [block.start, block.stop]))
            scores[order[own]] = scorer.score(distinct[block])[
                row[own] - block.start, items[order[own]]
            ]
    return scores


@kernel
def _keep_eligible(
    offered: Ints, users: Ints, depth: int, allowed: Bools, offsets: Ints, barred: Ints
) -> Ints:
    kept = np.full((len(users), depth), -1, np.int32)
    marks = np.zeros(len(allowed), np.bool_)
    for row in range(len(users)):
        own = barred[offsets[users[row]] : offsets[users[row] + 1]]
        marks[own] = True
        size = 0
        for item in offered[row]:
            if size < depth and item >= 0 and allowed[item] and not marks[item]:
                kept[row, size] = item
                size += 1
        marks[own] = False
    return kept


def top_of_scores(
    scores: Floats, users: Ints, depth: int, allowed: Bools, barred: ItemSets
) -> Ints:
    """The same from a (users, items) block of scores."""
    kind = np.float32 if scores.dtype == np.float32 else np.float64
    best = BestLists.blank(users, depth, allowed, barred, kind)
    if depth:
        _select(np.require(scores, kind, ["C", "W"]), best)
    return best.items


@linked_kernel
def _select(scores: Floats, best: BestLists) -> None:
    n_items, depth = scores.shape[1], len(best.scores)
    items, peaks = np.arange(n_items), np.empty(_GROUPS, scores.dtype)
    for row in range(len(best.users)):
        begin(best, row)
        if 2 * depth <= _GROUPS <= n_items:
            # The list's last score is no lower than the best of each of `depth` separate groups.
            _find_peaks(scores[row], best.open, peaks)
            best.scores[:] = _nth_highest(peaks, depth)
        offer_all(best, row, scores[row], items)
        finish(best, row)


@helper
def _find_peaks(scores: Floats, counted: Bools, peaks: Floats) -> None:
    for group in range(len(peaks)):
        peaks[group] = -np.inf
    for first in range(0, len(scores) - len(peaks) + 1, len(peaks)):
        for group in range(len(peaks)):
            item = np.uint64(first + group)
            score, peak = scores[item], peaks[group]
            peaks[group] = score if counted[item] & (score > peak) else peak


@helper
def _nth_highest(values: Floats, n: int) -> float:
    """By counting, since sorting so few would be all mispredicted branches."""
    found = -np.inf
    for group in range(len(values)):
        value, reached = values[group], np.int32(0)
        if value > found:
            for other in range(len(values)):
                reached = np.int32(reached + (values[other] >= value))
            if reached >= n:
                found = value
    return found
