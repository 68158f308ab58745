"""Exact top k by inner product, without scoring most items.

Items are kept in tiles, longest first, and a search ends once nothing that is left could enter the
list. Every score is one chain of fused multiply-adds in the order of the factors, however it is
asked for. BLAS would sum in an order that depends on the batch.
"""

from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import intrinsic

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.best_list import BestLists, beats, begin, finish, offer_all
from recsim_eval.core.history import ItemSets
from recsim_eval.core.jit import helper, kernel

_TILE = 256
_UNDERFLOW = 1e-30  # more than rounding near zero can add to a score


class VectorIndex(NamedTuple):
    """An item's score is scale × (query · vector). The last four describe a tile and all after."""

    vectors: Floats  # (items, factors + 1): the last column is the scale, never negative
    order: Ints
    tiles: Floats  # (tiles, factors + 1, _TILE)
    reach: Floats  # the most that a query of length 1 can score
    low: Floats  # (tiles, factors + 1)
    high: Floats
    first_item: Ints

    @classmethod
    def of(cls, vectors: Floats, scale: Floats | None = None) -> Self:
        n, factors = vectors.shape
        table = np.ones((n, factors + 1), vectors.dtype)
        table[:, :-1] = vectors
        if scale is not None:
            table[:, -1] = scale
            table[scale < 0] *= -1
        length = np.sqrt(np.einsum("if,if->i", vectors, vectors, dtype=float)) * table[:, -1]
        order = np.argsort(-length, kind="stable").astype(np.int32)
        padded = np.pad(order, (0, -n % _TILE), "edge").reshape(-1, _TILE)
        tiles = np.ascontiguousarray(table[padded].transpose(0, 2, 1))
        rounding = 1 + 2 * (factors + 2) * float(np.finfo(vectors.dtype).eps)

        def onwards(extreme: np.ufunc, values: Any) -> Any:
            return extreme.accumulate(extreme.reduce(values, axis=-1)[::-1])[::-1].copy()

        box = onwards(np.minimum, tiles), onwards(np.maximum, tiles)
        reach = length[padded[:, 0]] * rounding
        return cls(table, order, tiles, reach, *box, onwards(np.minimum, padded))

    def score(self, queries: Floats) -> Floats:
        """(queries, factors) -> (queries, items)."""
        scores = np.empty((len(queries), len(self.order)), self.tiles.dtype)
        _score_all(self, queries, scores)
        return scores

    def score_pairs(self, queries: Floats, rows: Ints, items: Ints) -> Floats:
        return _score_pairs(self.vectors, queries, rows.astype(np.int64), items.astype(np.int64))

    def best_items(
        self, queries: Floats, users: Ints, depth: int, allowed: Bools, barred: ItemSets
    ) -> Ints:
        """For a query of each user's."""
        best = BestLists.blank(users, depth, allowed, barred, self.tiles.dtype)
        _search(self, queries, best)
        return best.items

    def at_least(self, query: Floats, floor: float) -> Ints:
        """Every item that scores that much for one query."""
        return _at_least(self, query, floor)


@intrinsic  # type: ignore[untyped-decorator]
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, rounded once on every processor."""
    return a(a, a, a), lambda context, builder, signature, values: builder.fma(*values)


@helper
def _score_tile(tiles: Floats, tile: int, query: Floats, scores: Floats) -> None:
    for place in range(_TILE):
        scores[place] = 0
    fours = len(query) // 4  # factors at a time, which spares three writes in four
    for four in range(fours):
        a, b, c, d = query[4 * four], query[4 * four + 1], query[4 * four + 2], query[4 * four + 3]
        for place in range(_TILE):
            total = _fma(a, tiles[tile, 4 * four, place], scores[place])
            total = _fma(b, tiles[tile, 4 * four + 1, place], total)
            total = _fma(c, tiles[tile, 4 * four + 2, place], total)
            scores[place] = _fma(d, tiles[tile, 4 * four + 3, place], total)
    for factor in range(4 * fours, len(query)):
        weight = query[factor]
        for place in range(_TILE):
            scores[place] = _fma(weight, tiles[tile, factor, place], scores[place])
    for place in range(_TILE):
        scores[place] *= tiles[tile, len(query), place]


@helper
def _length(query: Floats) -> float:
    total = 0.0
    for weight in query:
        total += float(np.float64(weight)) ** 2
    return sqrt(total)


@helper
def _corner_score(index: VectorIndex, tile: int, query: Floats) -> float:
    """The score of the box's best corner. Rounding keeps order, so nothing inside scores more."""
    low, high, total = index.low, index.high, query.dtype.type(0)
    for factor in range(len(query)):
        side = high[tile, factor] if query[factor] > 0 else low[tile, factor]
        total = _fma(query[factor], side, total)
    return float(max(total * low[tile, len(query)], total * high[tile, len(query)]))


@kernel
def _search(index: VectorIndex, queries: Floats, best: BestLists) -> None:
    scores, last = np.empty(_TILE, queries.dtype), len(best.scores) - 1
    for row, query in enumerate(queries):
        begin(best, row)
        length = _length(query)
        for tile in range(len(index.tiles)):
            if length * index.reach[tile] + _UNDERFLOW < best.scores[last]:
                break
            if not beats(
                best, row, last, _corner_score(index, tile, query), index.first_item[tile]
            ):
                break
            _score_tile(index.tiles, tile, query, scores)
            items = index.order[tile * _TILE : (tile + 1) * _TILE]
            offer_all(best, row, scores[: len(items)], items)
        finish(best, row)


@kernel
def _at_least(index: VectorIndex, query: Floats, floor: float) -> Ints:
    scores, found, size = np.empty(_TILE, query.dtype), np.empty_like(index.order), 0
    length = _length(query)
    for tile in range(len(index.tiles)):
        if length * index.reach[tile] + _UNDERFLOW < floor:
            break
        _score_tile(index.tiles, tile, query, scores)
        hopeful = False
        for place in range(_TILE):
            hopeful |= scores[place] >= floor
        for place, item in enumerate(index.order[tile * _TILE : (tile + hopeful) * _TILE]):
            found[size] = item
            size += scores[place] >= floor
    return found[:size]


@kernel
def _score_all(index: VectorIndex, queries: Floats, out: Floats) -> None:
    scores = np.empty(_TILE, queries.dtype)
    for row, query in enumerate(queries):
        for tile in range(len(index.tiles)):
            _score_tile(index.tiles, tile, query, scores)
            for place in range(min(_TILE, len(index.order) - tile * _TILE)):
                out[row, np.uint32(index.order[tile * _TILE + place])] = scores[place]


@kernel
def _score_pairs(vectors: Floats, queries: Floats, rows: Ints, items: Ints) -> Floats:
    scores, factors = np.empty(len(rows)), queries.shape[1]
    for pair in range(len(rows)):
        total = queries.dtype.type(0)
        for factor in range(factors):
            total = _fma(queries[rows[pair], factor], vectors[items[pair], factor], total)
        scores[pair] = total * vectors[items[pair], factors]
    return scores
