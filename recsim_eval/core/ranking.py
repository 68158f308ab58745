"""From scores to ranked lists, the same way offline and online.

Tied scores go to the lower item index, which says nothing about an item.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, RequestModel, Scorer
from recsim_eval.core.requests import Requests

_SCORES_PER_BLOCK = 1 << 20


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


def user_blocks(n_users: int, n_items: int) -> Iterator[slice]:
    """Slices small enough that a block of scores stays in the processor's cache."""
    size = max(16, _SCORES_PER_BLOCK // max(n_items, 1))
    return (slice(start, start + size) for start in range(0, n_users, size))


def top_items(model: Model, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
    """Each user's best `depth` items that are allowed and not barred, padded with -1."""
    if isinstance(model, RequestModel):
        return top_for_requests(model, model.next_requests(users), depth, allowed, barred)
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
    lists = np.full((len(users), depth), -1, np.int32)
    if depth:
        kind = np.float32 if scores.dtype == np.float32 else np.float64
        scores = np.require(scores, kind, ["C", "W"])
        _select(scores, users.astype(np.int64), allowed.copy(), *barred, lists)
    return lists


@kernel
def _select(
    scores: Floats, users: Ints, allowed: Bools, offsets: Ints, barred: Ints, lists: Ints
) -> None:
    depth = lists.shape[1]
    best = np.empty(depth, scores.dtype)
    barred_for = np.full(scores.shape[1], -1, np.int64)
    for row in range(len(users)):
        for entry in range(offsets[users[row]], offsets[users[row] + 1]):
            barred_for[barred[entry]] = row
        size = 0
        for item in range(scores.shape[1]):
            score = scores[row, item]
            if (size < depth or score > best[depth - 1]) and (
                allowed[item] and barred_for[item] != row
            ):
                size = min(size + 1, depth)
                _insert(best, lists[row], size - 1, score, item)


@helper
def _insert(best: Floats, items: Ints, place: int, score: float, item: int) -> None:
    while place > 0 and best[place - 1] < score:
        best[place], items[place] = best[place - 1], items[place - 1]
        place -= 1
    best[place], items[place] = score, item
