"""The forms that fitted models take. Most are `Searchable`, so need not score every item."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recsim_eval.core import ranking
from recsim_eval.core.arrays import Array, Bools, Floats, Ints, stable_order
from recsim_eval.core.best_list import BestLists, beats, begin, finish, offer, offer_all
from recsim_eval.core.history import ItemSets
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.core.ranking import (
    score_items,
    score_pairs,
    scoring_is_quicker,
    searchable,
    top_by_scoring,
    top_items,
    top_of_order,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_USERS_PER_BLOCK = 2048


class Sparse:
    """Each user has scores of their own for a few items, and everyone shares the rest."""

    searches = True
    rest: Floats

    def own(self, users: Ints) -> csr_matrix[Any]:
        raise NotImplementedError

    def score(self, users: Ints) -> Floats:
        scores, own = np.tile(self.rest, (len(users), 1)), self.own(users)
        starts = np.repeat(np.arange(len(users)) * len(self.rest), np.diff(own.indptr))
        scores.ravel()[starts + own.indices] = own.data
        return scores

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        scores, order = self.rest[items], stable_order(users)
        distinct, starts = np.unique(users[order], return_index=True)
        starts = np.append(starts, len(users))
        for block, own in self._blocks(distinct):
            _look_up(own, len(self.rest), starts[block.start :], order, items, scores)
        return scores

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        if depth**2 > 16 * len(allowed):  # a search costs about the square of its list's length
            return top_by_scoring(self, users, depth, allowed, barred)
        best = BestLists.blank(users, depth, allowed, barred, self.rest.dtype)
        order = self._order[allowed[self._order]] if ranking.is_narrow(allowed) else self._order
        for block, own in self._blocks(users):
            part = best._replace(items=best.items[block], users=best.users[block])
            _search_sparse(own, self.rest, order, part)
        return best.items

    def _blocks(self, users: Ints) -> Iterator[tuple[slice, tuple[Ints, Ints, Floats]]]:
        for first in range(0, len(users), _USERS_PER_BLOCK):
            block = slice(first, first + _USERS_PER_BLOCK)
            own = self.own(users[block])
            yield block, (own.indptr, own.indices, own.data)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(-self.rest, kind="stable").astype(np.int32)


@kernel
def _search_sparse(
    own: tuple[Ints, Ints, Floats], rest: Floats, order: Ints, best: BestLists
) -> None:
    """Rows have `own` scores, in CSR form. Other items score `rest`, best first in `order`."""
    offsets, items, scores = own
    last, has_own = len(best.scores) - 1, np.zeros(len(rest), np.bool_)
    for row in range(len(best.users)):
        begin(best, row)
        listed = items[offsets[row] : offsets[row + 1]]
        offer_all(best, row, scores[offsets[row] : offsets[row + 1]], listed)
        if len(order) and beats(best, row, last, rest[order[0]], order[0]):
            for item in listed:
                has_own[item] = True
            for item in order:
                if not beats(best, row, last, rest[item], item):
                    break
                if not has_own[item]:
                    offer(best, row, rest[item], item)
            for item in listed:
                has_own[item] = False
        finish(best, row)


@kernel
def _look_up(
    own: tuple[Ints, Ints, Floats],
    n_items: int,
    starts: Ints,
    order: Ints,
    asked: Ints,
    out: Floats,
) -> None:
    """Put each row's own scores in `out`, at its pairs: order[starts[row] : starts[row + 1]]."""
    offsets, items, scores = own
    entry_of = np.zeros(n_items, np.int32)
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            entry_of[items[entry]] = entry + 1
        for pair in order[starts[row] : starts[row + 1]]:
            if entry_of[asked[pair]] > offsets[row]:
                out[pair] = scores[entry_of[asked[pair]] - 1]


class SameForAll(Sparse):
    def __init__(self, scores: Array) -> None:
        self.rest = scores.astype(np.float32)

    def score(self, users: Ints) -> Floats:
        return np.tile(self.rest, (len(users), 1))

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        return self.rest[items]

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        return top_of_order(self._order, users, depth, allowed, barred)

    def scaled(self, scale: Floats) -> SameForAll:
        return SameForAll(self.rest * scale)


class Neighbours(Sparse):
    """Sums, over the items that a user clicked, a sparse row of weights."""

    def __init__(self, history: csr_matrix[np.float32], weights: csr_matrix[np.float32]) -> None:
        self.history, self.weights = history, weights
        self.rest = np.zeros(weights.shape[1], np.float32)

    def own(self, users: Ints) -> csr_matrix[np.float32]:
        return self.history[users] @ self.weights


@dataclass(frozen=True)
class ItemToItem:
    """The same with a weight for every pair of the `kept` items. Other items score 0."""

    history: csr_matrix[np.float32]  # users × kept items
    weights: Floats
    kept: Bools

    def score(self, users: Ints) -> Floats:
        if self.kept.all():
            return self.history[users] @ self.weights
        return self.score_items(users, np.arange(len(self.kept)))

    def score_items(self, users: Ints, items: Ints) -> Floats:
        scores, kept = np.zeros((len(users), len(items)), self.weights.dtype), self.kept[items]
        columns = np.cumsum(self.kept)[items[kept]] - 1
        scores[:, kept] = self.history[users] @ self.weights[:, columns]
        return scores


class Factors:
    """The inner product of a user's vector and an item's, times the item's scale if it has one."""

    def __init__(
        self, users: Floats, items: Floats, scale: Floats | None = None, kind: type = np.float32
    ) -> None:
        from recsim_eval.core.vector_index import VectorIndex

        self.users: Floats = np.ascontiguousarray(users, kind)
        self.searches = len(items) > ranking.DENSE_ITEMS
        self._index = VectorIndex.of(np.asarray(items, kind), scale)

    @property
    def items(self) -> Floats:
        return self._index.vectors[:, :-1]

    def score(self, users: Ints) -> Floats:
        return self._index.score(self.users[users])

    def score_items(self, users: Ints, items: Ints) -> Floats:
        some = type(self._index).of(self.items[items], self._index.vectors[items, -1])
        return some.score(self.users[users])

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        return self._index.score_pairs(self.users, users, items)

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        if scoring_is_quicker(depth, allowed):
            return top_by_scoring(self, users, depth, allowed, barred)
        return self._index.best_items(self.users[users], users, depth, allowed, barred)

    def scaled(self, scale: Floats) -> Factors:
        return Factors(self.users, self.items, scale)


@dataclass(frozen=True)
class OrPopular:
    """A personalised model, with popularity for the users it knows nothing of."""

    model: Scorer
    known: Bools
    popular: SameForAll

    @classmethod
    def over(cls, model: Scorer, log: Log) -> OrPopular:
        known = np.bincount(log.clicks.user, minlength=log.n_users) > 0
        return cls(model, known, SameForAll(click_counts(log)))

    @property
    def searches(self) -> bool:
        return searchable(self.model)

    def score(self, users: Ints) -> Floats:
        scores = self.model.score(users)
        scores[~self.known[users]] = self.popular.rest
        return scores

    def score_items(self, users: Ints, items: Ints) -> Floats:
        scores = score_items(self.model, users, items)
        scores[~self.known[users]] = self.popular.rest[items]
        return scores

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        scores, known = self.popular.rest[items].astype(float), self.known[users]
        scores[known] = score_pairs(self.model, users[known], items[known])
        return scores

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        lists, known = np.empty((len(users), depth), np.int32), self.known[users]
        for model, own in ((self.model, known), (self.popular, ~known)):
            lists[own] = top_items(model, users[own], depth, allowed, barred)
        return lists


def click_counts(log: Log, weights: Array | None = None) -> Array:
    """Each item's clicks, or the sum of a value per click, as they were before any thinning."""
    return np.bincount(log.clicks.item, unthinned(log, weights), minlength=log.n_items)


def unthinned(log: Log, values: Array | None) -> Array | None:
    """A value for each click, where None means 1, times the click's sampling weight."""
    if log.weight is None:
        return values
    return log.weight[log.clicks.row] * (1 if values is None else values)


def who_clicked_what(log: Log) -> csr_matrix[np.float32]:
    """Users × items, 1 where there was at least one click."""
    matrix = log.click_matrix()
    matrix.data[:] = 1
    return matrix
