"""The forms that fitted models take. Most are `Searchable`, so need not score every item."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from recsim_eval.core.ranking import ItemSets

_USERS_PER_BLOCK = 2048


class Sparse:
    """Each user has scores of their own for a few items, and everyone shares the rest."""

    searches = True
    rest: Floats

    def own(self, users: Ints) -> csr_matrix[Any]:
        raise NotImplementedError

    def score(self, users: Ints) -> Floats:
        scores, own = np.tile(self.rest, (len(users), 1)), self.own(users).tocoo()
        scores[own.row, own.col] = own.data
        return scores

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        from recsim_eval.recommenders.searches import look_up

        scores, order = self.rest[items], np.argsort(users, kind="stable")
        distinct, starts = np.unique(users[order], return_index=True)
        starts = np.append(starts, len(users))
        for block, own in self._blocks(distinct):
            look_up(own, len(self.rest), starts[block.start :], order, items, scores)
        return scores

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        from recsim_eval.core.best_list import BestLists
        from recsim_eval.recommenders.searches import search_sparse

        best = BestLists.blank(users, depth, allowed, barred, self.rest.dtype)
        for block, own in self._blocks(users):
            part = best._replace(items=best.items[block], users=best.users[block])
            search_sparse(own, self.rest, self._order, part)
        return best.items

    def _blocks(self, users: Ints) -> Iterator[tuple[slice, tuple[Ints, Ints, Floats]]]:
        for first in range(0, len(users), _USERS_PER_BLOCK):
            block = slice(first, first + _USERS_PER_BLOCK)
            own = self.own(users[block])
            yield block, (own.indptr, own.indices, own.data)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(-self.rest, kind="stable").astype(np.int32)


class SameForAll(Sparse):
    def __init__(self, scores: Array) -> None:
        self.rest = scores.astype(np.float32)

    def own(self, users: Ints) -> csr_matrix[np.float32]:
        from scipy.sparse import csr_matrix

        return csr_matrix((len(users), len(self.rest))).astype(np.float32)

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        return self.rest[items]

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
    """The same with a weight for every pair of items."""

    history: csr_matrix[np.float32]
    weights: Floats

    def score(self, users: Ints) -> Floats:
        return self.history[users] @ self.weights


class Factors:
    """The inner product of a user's vector and an item's, times the item's scale if it has one."""

    def __init__(
        self, users: Floats, items: Floats, scale: Floats | None = None, kind: type = np.float32
    ) -> None:
        from recsim_eval.core.ranking import DENSE_ITEMS
        from recsim_eval.core.vector_index import VectorIndex

        self.users: Floats = np.ascontiguousarray(users, kind)
        self._scale, self.searches = scale, len(items) > DENSE_ITEMS
        if self.searches:
            self._index = VectorIndex.of(np.asarray(items, kind), scale)
        self.items: Floats = (
            self._index.vectors[:, :-1].T if self.searches else np.ascontiguousarray(items.T, kind)
        )

    def score(self, users: Ints) -> Floats:
        if self.searches:
            return self._index.score(self.users[users])
        scores = self.users[users] @ self.items
        return scores if self._scale is None else scores * self._scale

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        return self._index.score_pairs(self.users, users, items)

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        return self._index.best_items(self.users[users], users, depth, allowed, barred)

    def scaled(self, scale: Floats) -> Factors:
        return Factors(self.users, self.items.T, scale)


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
        from recsim_eval.core.ranking import searchable

        return searchable(self.model)

    def score(self, users: Ints) -> Floats:
        scores = self.model.score(users)
        scores[~self.known[users]] = self.popular.rest
        return scores

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        from recsim_eval.core.ranking import score_pairs

        scores, known = self.popular.rest[items].astype(float), self.known[users]
        scores[known] = score_pairs(self.model, users[known], items[known])
        return scores

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        from recsim_eval.core.ranking import top_items

        lists, known = np.empty((len(users), depth), np.int32), self.known[users]
        for model, own in ((self.model, known), (self.popular, ~known)):
            lists[own] = top_items(model, users[own], depth, allowed, barred)
        return lists


def click_counts(log: Log, weights: Array | None = None) -> Array:
    return np.bincount(log.clicks.item, weights, minlength=log.n_items)


def who_clicked_what(log: Log) -> csr_matrix[np.float32]:
    """Users × items, 1 where there was at least one click."""
    matrix = log.click_matrix()
    matrix.data[:] = 1
    return matrix
