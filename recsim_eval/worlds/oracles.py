"""Rankers that read the hidden truth. Privileged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import Any

import numpy as np
from scipy.special import logit

from recsim_eval.core import ranking
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.history import ItemSets
from recsim_eval.core.ranking import top_by_scoring, user_blocks
from recsim_eval.core.vector_index import VectorIndex
from recsim_eval.worlds.invented import Equations, InventedResponses
from recsim_eval.worlds.population import Population

_GUESSES = 6  # for each place in a list
_SHALLOW = 50
_NEGLIGIBLE = 1e-200  # near the least chance that a world gives
_ROUNDING = 1e-3  # of log-odds in single precision, with much to spare


@dataclass(frozen=True)
class OracleScorer:
    """Ranks by an item's expected immediate value for one outcome, in a fork that stands still.

    It is greedy and frozen, so it is a strong reference and not an upper bound: it foresees
    neither look-alikes nor boredom nor drift.
    """

    world: Population
    outcome: str

    def score(self, users: Ints) -> Floats:
        items = np.arange(self.world.blank_log.n_items, dtype=np.int32)
        return self.world.expected_value(users, np.tile(items, (len(users), 1)), self.outcome)

    @property
    def searches(self) -> bool:
        return self.world.blank_log.n_items > ranking.DENSE_ITEMS

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        return self.world.expected_value(users, items[:, None], self.outcome)[:, 0]

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: ItemSets) -> Ints:
        # A search costs about the square of its list's length, and scoring costs the catalogue.
        too_deep = depth > _SHALLOW and depth**2 > len(allowed)
        if too_deep or (bound := self._bound) is None:
            return top_by_scoring(self, users, depth, allowed, barred)
        lists = np.full((len(users), depth), -1, np.int32)
        for block in user_blocks(len(users), _GUESSES * depth):
            # The best of some likely items set a standard that most others cannot reach.
            asked = users[block]
            likely = bound.index.best_items(
                bound.queries[asked], asked, _GUESSES * depth, allowed, barred
            )
            value = self.world.expected_value(asked, np.maximum(likely, 0), self.outcome)
            least = np.partition(np.where(likely < 0, -np.inf, value), -depth)[:, -depth]
            for own, user, standard in zip(lists[block], asked, least, strict=True):
                items = self._valued_at_least(user, bound.contenders(user, standard), standard)
                seen = barred.items[barred.offsets[user] : barred.offsets[user + 1]]
                best = items[allowed[items] & (items[:, None] != seen).all(axis=1)][:depth]
                own[: len(best)] = best
        return lists

    def _valued_at_least(self, user: int, items: Ints, least: float) -> Ints:
        """Best first."""
        value = self.world.expected_value(np.array([user]), items[None], self.outcome)[0]
        items, value = items[value >= least], value[value >= least]
        return np.asarray(items[np.lexsort((items, -value))])

    @cached_property
    def _bound(self) -> "_ValueBound | None":
        world = self.world
        if not isinstance(world.responses, InventedResponses):
            return None
        lasting = any(mechanism.LASTING for mechanism in world.mechanisms.values())
        if lasting or self.outcome == "time_spent":
            return None
        return _ValueBound(world.responses.terms, self.outcome, world.browsing.price)


class _ValueBound:
    """An item is worth at most its chance of a click, or for sales its chance of converting.

    With boredom left out and the quirk at its highest, the log-odds of either are an inner product
    plus a constant for the user.
    """

    def __init__(self, terms: Equations, outcome: str, price: Floats) -> None:
        users, items, given = terms.users, terms.items, terms.parameters
        liking, own, constant = 1.0, items.appeal, users.readiness
        extra_queries, extra_vectors = [], []
        if outcome in ("conversion", "revenue"):
            liking = given.enjoyment_weight * given.taste_weight
            own = given.enjoyment_weight * items.quality + (outcome == "revenue") * np.log(price)
            constant = np.full(len(constant), given.conversion_base)
            extra_queries, extra_vectors = [-users.price_sensitivity], [items.log_price]
        # Short vectors prune better, so the items' mean goes into the constant.
        vectors = liking * given.taste_strength * items.features, own - own.mean(), *extra_vectors
        queries = terms.state.taste, np.ones(len(constant)), *extra_queries
        self.index = VectorIndex.of(np.column_stack(vectors).astype(np.float32))
        self.queries = np.column_stack(queries).astype(np.float32)
        self._constant = constant + own.mean() + liking * sqrt(3) * given.quirk + _ROUNDING
        # A chance times a price is less than the odds times the price.
        self._link: Callable[[float], Any] = np.log if outcome == "revenue" else logit

    def contenders(self, user: int, value: float) -> Ints:
        """Every item that might be worth that much."""
        needed = -np.inf
        if value > _NEGLIGIBLE:
            needed = self._link(value * (1 - 1e-9)) - self._constant[user]
        return self.index.at_least(self.queries[user], float(needed))
