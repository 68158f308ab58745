"""Recommenders that learn from what was shown and where, not from clicks alone."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Floats
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.baselines import smoothed_rates
from recsim_eval.recommenders.scorers import Factors, SameForAll, click_counts

_ROWS_PER_BLOCK = 1 << 22


class Debiased(Recommender):
    """Clicks per look: a Poisson factorisation that weighs each showing by its rank."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["debiased"] = "debiased"
    factors: int = Field(8, ge=0, le=256, description="0 gives one rate per item, for everyone.")
    smoothing: float = Field(
        30.0, gt=0, description="Weight of an item's prior, in top-rank showings."
    )
    iterations: int = Field(40, ge=1, le=10_000, description="Alternations.")

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        from scipy.sparse import csr_matrix

        if len(log.clicks.row) == 0:
            return SameForAll(np.zeros(log.n_items))
        attention = _attention_by_rank(log)
        looks: Any = 0 * log.click_matrix()
        step = max(1, _ROWS_PER_BLOCK // len(attention))
        for first in range(0, log.n_slates, step):
            part = log.select(slice(first, first + step))
            cells = part.per_row(part.slates.user), part.rows.item
            looks += csr_matrix((attention[part.rows.rank], cells), shape=looks.shape)
        rate = smoothed_rates(click_counts(log), np.asarray(looks.sum(axis=0))[0], self.smoothing)
        if self.factors == 0:
            return SameForAll(rate)

        # Gamma priors: a user spreads one unit over the factors, and an item starts at its rate.
        user_shape, item_shape = 1.5 / self.factors, 1.0
        start = rate[:, None] * rng.gamma(5, 1 / 5, (log.n_items, self.factors))
        prior = (item_shape / rate[:, None]).astype(np.float32)
        # An item that was never shown stays at its prior, so it is left out of the loop.
        every_item = np.repeat(item_shape / prior, self.factors, axis=1)
        shown = np.flatnonzero(looks.getnnz(axis=0) + click_counts(log))
        clicks, looks, prior = log.click_matrix()[:, shown], looks[:, shown], prior[shown]
        clicker = np.repeat(np.arange(log.n_users), np.diff(clicks.indptr))
        users = np.full((log.n_users, self.factors), 1 / self.factors, np.float32)
        items, share = start[shown].astype(np.float32), clicks.copy()
        for _ in range(self.iterations):
            own = users.take(clicker, axis=0), items.take(clicks.indices, axis=0)
            share.data = clicks.data / np.einsum("cf,cf->c", *own)
            credit = items * (share.T @ users)
            users = (user_shape + users * (share @ items)) / (
                user_shape * self.factors + looks @ items
            )
            items = (item_shape + credit) / (prior + looks.T @ users)
        every_item[shown] = items
        return Factors(users, every_item)


def _attention_by_rank(log: Log) -> Floats:
    """Fit clicks ≈ showings × attention[rank] × rate[item], with the largest attention 1."""
    ranks = int(log.rows.rank.max()) + 1
    shown: Floats = np.zeros(log.n_items * ranks)
    for first in range(0, len(log), _ROWS_PER_BLOCK):
        rows = slice(first, first + _ROWS_PER_BLOCK)
        cell = log.rows.item[rows].astype(np.int64) * ranks + log.rows.rank[rows]
        shown += np.bincount(cell, minlength=len(shown))
    shown = shown.reshape(log.n_items, ranks)
    by_rank = np.bincount(log.rows.rank[log.clicks.row], minlength=ranks) + 0.5
    by_item = click_counts(log)
    attention = np.ones(ranks)
    for _ in range(50):
        rate = by_item / np.maximum(shown @ attention, 1e-12)
        expected = rate @ shown
        attention = np.where(expected > 0, by_rank / np.maximum(expected, 1e-12), 0)
        attention /= attention.max()
    return attention.astype(np.float32)


class Conversion(Recommender):
    """The debiased chance of a click, times the item's smoothed conversions per click."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["conversion"] = "conversion"
    by_price: bool = Field(False, description="Multiply by the price too, to rank for revenue.")
    smoothing: float = Field(50.0, gt=0, description="Weight of the prior, in clicks.")

    def make(self, fitter: Fitter) -> Scorer:
        log = fitter.log
        worth: Floats = np.ones(log.n_items)
        if log.converted.any():
            conversions = click_counts(log, log.converted.astype(float))
            worth = smoothed_rates(conversions, click_counts(log).astype(float), self.smoothing)
        if self.by_price:
            worth = worth * np.nan_to_num(log.catalogue.price, nan=1.0)
        clicks = fitter.fit(Debiased())
        assert isinstance(clicks, Factors | SameForAll)
        return clicks.scaled(worth.astype(np.float32))
