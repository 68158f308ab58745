"""Thompson sampling and UCB over items, with exact propensities.

An item's clicks at a rank are Poisson, with the mean impressions × the rank's usual rate × the
item's own factor. That factor has a Gamma(1, 1) prior, so a new item starts out as an average one.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import log1p, sqrt
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Action, Offer
from recsim_eval.core.stream import Stream

_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Bandit:
    """Reorders the model's best `depth` items by a random column of a table of scores.

    It must learn, if only from an empty log, before it acts.
    """

    depth: int
    update_days: float
    counts: Floats  # (2, items, ranks): impressions and clicks. At first, of one item
    updates: int

    def learn(self, log: Log) -> Self:
        shape = log.n_items, self.counts.shape[2]
        cell = log.rows.item.astype(np.int64) * shape[1] + log.rows.rank - 1
        fresh = [
            np.bincount(of, minlength=shape[0] * shape[1]) for of in (cell, cell[log.clicks.row])
        ]
        counts = self.counts + np.reshape(fresh, (2, *shape))
        return replace(self, counts=counts, updates=self.updates + 1)

    def posterior(self) -> tuple[Floats, Floats]:
        """The Gamma shape and rate of each item's factor, with the ranks' rates fitted in turn."""
        shown, clicks = self.counts
        shape, by_rank = 1 + clicks.sum(axis=1), clicks.sum(axis=0)
        rate = shape
        for _ in range(_ROUNDS):
            factor = shape / rate
            usual = by_rank / np.maximum(factor / factor.mean() @ shown, 1e-12)
            rate = 1 + shown @ usual
        return shape, rate

    def scores(self, stream: Stream) -> Floats:
        """(items, columns)"""
        raise NotImplementedError

    def act(self, offer: Offer) -> Action:
        scores = _table(self, offer.stream)
        column = (offer.luck("bandit", 1) * scores.shape[1]).astype(np.int64)
        pool = np.where(offer.ranking >= 0, scores[offer.ranking, column], -np.inf)
        best = np.argsort(-pool, axis=1, kind="stable")[:, : offer.slate_size]
        items = np.take_along_axis(offer.ranking, best, axis=1)
        return Action(items, np.zeros_like(items), self.probability(offer, items))

    def probability(self, offer: Offer, slates: Ints) -> Floats:
        """The share of columns that would put each of these items at its rank."""
        return _share_of_columns(_table(self, offer.stream), offer.ranking, slates)


@dataclass(frozen=True, eq=False)
class ThompsonBandit(Bandit):
    draws: int

    def scores(self, stream: Stream) -> Floats:
        shape, rate = self.posterior()
        rng = stream.child("posterior").child(self.updates).generator()
        draws: Floats = rng.standard_gamma(shape[:, None], (len(shape), self.draws))
        return draws / rate[:, None]


@dataclass(frozen=True, eq=False)
class UcbBandit(Bandit):
    exploration: float

    def scores(self, stream: Stream) -> Floats:
        shape, rate = self.posterior()
        width = self.exploration * sqrt(2 * log1p(self.counts[1].sum()))
        bound: Floats = (shape + width * np.sqrt(shape)) / rate
        return bound[:, None]


# Not kept on the bandit, since a log's deployment holds on to every version of it.
@lru_cache(maxsize=4)
def _table(bandit: Bandit, stream: Stream) -> Floats:
    return bandit.scores(stream).astype(np.float32)


@kernel
def _share_of_columns(scores: Floats, ranking: Ints, slates: Ints) -> Floats:
    shares, ahead = np.zeros(slates.shape), np.zeros(scores.shape[1], np.int32)
    for row in range(len(slates)):
        for rank in range(slates.shape[1]):
            item, passed = slates[row, rank], False
            if item < 0:
                break
            own = scores[item]
            ahead[:] = 0
            for other in ranking[row]:
                if other == item:
                    passed = True
                elif other >= 0 and passed:
                    theirs = scores[other]
                    for column in range(len(own)):
                        ahead[column] += np.int32(theirs[column] > own[column])
                elif other >= 0:  # a tie goes to the item that the model prefers
                    theirs = scores[other]
                    for column in range(len(own)):
                        ahead[column] += np.int32(theirs[column] >= own[column])
            if passed:
                shares[row, rank] = np.count_nonzero(ahead == rank) / len(own)
    return shares
