"""Fitted models that react. They are sparse, and their lists go on by popularity."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.log import Log
from recsim_eval.core.requests import Requests, next_requests, sessions
from recsim_eval.recommenders.scorers import click_counts


class _Sparse(NamedTuple):
    """Row r holds the entries from offsets[r] to offsets[r + 1]."""

    offsets: Ints
    column: Ints
    value: Floats

    @classmethod
    def of(cls, rows: Ints, columns: Ints, values: Floats, n_rows: int) -> Self:
        """Each row is in falling order of value, and ties go to the lower column."""
        order = np.lexsort((columns, -values, rows))
        offsets = np.searchsorted(rows[order], np.arange(n_rows + 1))
        return cls(offsets, columns[order].astype(np.int32), values[order].astype(np.float64))


def _by_popularity(counts: Array) -> Ints:
    return np.argsort(-counts, kind="stable").astype(np.int32)


@dataclass(frozen=True)
class _Reacting:
    after_training: Requests
    popular: Ints

    @property
    def reacts(self) -> bool:
        return True

    def next_requests(self, users: Ints) -> Requests:
        return self.after_training[users]


@dataclass(frozen=True)
class Followers(_Reacting):
    """Ranks by how often an item followed the last click, plus a prior."""

    followers: _Sparse
    prior: Floats

    @classmethod
    def of(cls, pairs: Any, counts: Array, smoothing: float, after_training: Requests) -> Self:
        prior, pairs = smoothing * counts / max(counts.sum(), 1), pairs.tocoo()
        followers = _Sparse.of(pairs.row, pairs.col, pairs.data + prior[pairs.col], len(counts))
        return cls(after_training, _by_popularity(counts), followers, prior)

    def recommend(self, requests: Requests, k: int) -> Ints:
        last, k = requests.recent[:, 0].astype(np.int32), min(k, len(self.popular))
        return _follow(last, k, self.followers, self.popular, self.prior)


@kernel
def _follow(last: Ints, k: int, followers: _Sparse, popular: Ints, prior: Floats) -> Ints:
    """Merges two lists that are each in order. An item in both comes first as a follower."""
    lists = np.empty((len(last), k), np.int32)
    listed_in = np.full(len(popular), -1, np.int64)
    for row in range(len(last)):
        entry = end = place = size = 0
        if last[row] >= 0:
            entry, end = followers.offsets[last[row]], followers.offsets[last[row] + 1]
        while size < k:
            if entry < end and followers.value[entry] >= prior[popular[place]]:
                item = followers.column[entry]
                entry += 1
            else:
                item = popular[place]
                place += 1
            if listed_in[item] != row:
                listed_in[item], lists[row, size] = row, item
                size += 1
    return lists


@dataclass(frozen=True)
class SimilarSessions(_Reacting):
    """A session's similarity is the weight of the clicks that it shares, over its length's root.

    Its vote for an item is its similarity. The clicks that found the sessions get no votes.
    """

    sessions_of: _Sparse  # by item: its latest sessions, each with 1 / the root of its length
    items_of: _Sparse  # by session
    clicks: int
    neighbours: int

    @classmethod
    def of(cls, log: Log, clicks: int, neighbours: int, sample: int) -> Self:
        key = sessions(log.slates, log.missing)[log.clicks.slate]
        _, from_end, session = np.unique(key[::-1], return_index=True, return_inverse=True)
        age = np.argsort(np.argsort(from_end))[session[::-1]]  # the latest session is 0
        item, age = np.divmod(
            np.unique(log.clicks.item.astype(np.int64) * len(from_end) + age), max(len(from_end), 1)
        )
        length = np.bincount(age, minlength=len(from_end))
        # A session of one item has nothing else to vote for.
        item, age = item[length[age] > 1], age[length[age] > 1]
        latest = np.arange(len(item)) - np.searchsorted(item, item) < sample
        return cls(
            next_requests(log),
            _by_popularity(click_counts(log)),
            _Sparse.of(item[latest], age[latest], length[age[latest]] ** -0.5, log.n_items),
            _Sparse.of(age, item, np.ones(len(item)), len(length)),
            clicks,
            neighbours,
        )

    def recommend(self, requests: Requests, k: int) -> Ints:
        recent = np.ascontiguousarray(requests.recent[:, : self.clicks], np.int32)
        k = min(k, len(self.popular))
        return _vote(recent, k, self.neighbours, self.sessions_of, self.items_of, self.popular)


@kernel
def _vote(
    recent: Ints, k: int, neighbours: int, sessions_of: _Sparse, items_of: _Sparse, popular: Ints
) -> Ints:
    lists = np.empty((len(recent), k), np.int32)
    similarity, votes = np.zeros(len(items_of.offsets) - 1), np.zeros(len(popular))
    found, items = np.empty(len(similarity), np.int32), np.empty(len(votes), np.int32)
    for row in range(len(recent)):
        n_sessions = n_items = 0
        for age, item in enumerate(recent[row]):
            if item >= 0:
                n_sessions = _add(sessions_of, item, 1 / (age + 1), similarity, found, n_sessions)
        for session in _best(found[:n_sessions], similarity, neighbours):
            n_items = _add(items_of, session, similarity[session], votes, items, n_items)
        for item in recent[row]:
            if item >= 0:
                votes[item] = 0
        size = 0
        for item in _best(items[:n_items], votes, k):
            if votes[item] > 0:
                lists[row, size] = item
                size += 1
        for item in popular:
            if size == k:
                break
            if votes[item] == 0:
                lists[row, size] = item
                size += 1
        similarity[found[:n_sessions]] = 0
        votes[items[:n_items]] = 0
    return lists


@helper
def _add(matrix: _Sparse, row: int, weight: float, total: Floats, touched: Ints, n: int) -> int:
    """Adds a row to the totals, and lists the columns that had none. Gives the list's length."""
    for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
        column = matrix.column[entry]
        if total[column] == 0:
            touched[n] = column
            n += 1
        total[column] += weight * matrix.value[entry]
    return n


@kernel
def _best(among: Ints, value: Floats, n: int) -> Ints:
    """The n with the highest values, best first. Ties go to the lower index."""
    best, size = np.empty(min(n, len(among)), np.int32), 0
    for one in among:
        place = size
        while place > 0 and (value[one], -one) > (value[best[place - 1]], -best[place - 1]):
            if place < len(best):
                best[place] = best[place - 1]
            place -= 1
        if place < len(best):
            best[place] = one
            size = min(size + 1, len(best))
    return best
