"""Recommenders that learn from what was shown and where, not from clicks alone."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.baselines import smoothed_rates
from recsim_eval.recommenders.scorers import Factors, SameForAll, click_counts, unthinned

_ROWS_PER_BLOCK = 1 << 22
_CLICKS_PER_GROUP = 10  # at least, on average


class Debiased(Recommender):
    """Clicks per look: a Poisson factorisation that weighs each impression by its rank."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["debiased"] = "debiased"
    factors: int = Field(8, ge=0, le=256, description="0 gives one rate per item, for everyone.")
    smoothing: float = Field(
        30.0, gt=0, description="Weight of an item's prior, in top-rank impressions."
    )
    iterations: int = Field(40, ge=1, le=10_000, description="Alternations.")

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        return self.factorise(log, None, rng)

    def factorise(
        self, log: Log, values: Floats | None, rng: np.random.Generator
    ) -> Factors | SameForAll:
        """The expected value of a look, given a value of about 1 for each click, or None for 1."""
        from scipy.sparse import csr_matrix

        self.warn_if("click" in log.missing, "unclicked rows", "cannot tell what attracts a click")
        if not (totals := click_counts(log, values)).any():
            return SameForAll(np.zeros(log.n_items))
        attention = _attention_by_rank(log)
        looks: Any = 0 * log.click_matrix()
        step = max(1, _ROWS_PER_BLOCK // len(attention))
        for first in range(0, log.n_slates, step):
            part = log.select(slice(first, first + step))
            cells = part.per_row(part.slates.user), part.rows.item
            seen = attention[part.rows.rank]
            seen *= 1 if part.weight is None else part.weight
            looks += csr_matrix((seen, cells), shape=looks.shape)
        rate = smoothed_rates(totals, np.asarray(looks.sum(axis=0))[0], self.smoothing)
        if self.factors == 0:
            return SameForAll(rate)

        # Gamma priors: a user spreads one unit over the factors, and an item starts at its rate.
        user_shape, item_shape = 1.5 / self.factors, 1.0
        start = rate[:, None] * rng.gamma(5, 1 / 5, (log.n_items, self.factors))
        prior = (item_shape / rate[:, None]).astype(np.float32)
        # An item that was never shown stays at its prior, so it is left out of the loop.
        every_item = np.repeat(item_shape / prior, self.factors, axis=1)
        shown = np.flatnonzero(looks.getnnz(axis=0) + totals)
        clicks = log.click_matrix(unthinned(log, values))[:, shown]
        looks, prior = looks[:, shown], prior[shown]
        by_item = looks.tocsc()  # for a product that is twice as fast, with the same sums
        clicker = np.repeat(np.arange(log.n_users), np.diff(clicks.indptr))
        users = np.full((log.n_users, self.factors), 1 / self.factors, np.float32)
        items, share = start[shown].astype(np.float32), clicks.copy()
        for _ in range(self.iterations):
            own = users.take(clicker, axis=0), items.take(clicks.indices, axis=0)
            share.data = clicks.data / np.einsum("cf,cf->c", *own)
            credit = items * (share.T @ users)
            users = (user_shape + users * (share @ items)) / (
                user_shape * self.factors + by_item @ items
            )
            items = (item_shape + credit) / (prior + looks.T @ users)
        every_item[shown] = items
        return Factors(users, every_item)


def _attention_by_rank(log: Log) -> Floats:
    """Fit clicks ≈ impressions × attention[rank] × rate[item], with the largest attention 1."""
    ranks = int(log.rows.rank.max()) + 1
    shown: Floats = np.zeros(log.n_items * ranks)
    for first in range(0, len(log), _ROWS_PER_BLOCK):
        rows = slice(first, first + _ROWS_PER_BLOCK)
        cell = log.rows.item[rows].astype(np.int64) * ranks + log.rows.rank[rows]
        shown += np.bincount(cell, None if log.weight is None else log.weight[rows], len(shown))
    shown = shown.reshape(log.n_items, ranks)
    by_rank = np.bincount(log.rows.rank[log.clicks.row], unthinned(log, None), ranks) + 0.5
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
        unrecorded = {"conversion", "conversion_time", "revenue"} <= log.missing
        self.warn_if(unrecorded, "conversions", "ranks by clicks alone")
        value: Floats = np.ones(log.n_items)
        if log.converted.any():
            conversions = click_counts(log, log.converted.astype(float))
            value = smoothed_rates(conversions, click_counts(log).astype(float), self.smoothing)
        if self.by_price:
            known = ~np.isnan(price := log.catalogue.price)
            self.warn_if(not known.any(), "prices", "takes all items to cost the same")
            value = value * np.where(known, price, np.median(price[known]) if known.any() else 1)
        clicks = fitter.fit(Debiased())
        assert isinstance(clicks, Factors | SameForAll)
        return clicks.scaled(value.astype(np.float32))


class TimeSpent(Recommender):
    """Expected seconds per look. Long items collect more time, so it favours them."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["time_spent"] = "time_spent"
    groups: int = Field(20, ge=1, le=1000, description="Groups of items of similar length.")

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        seconds, group = _timed_clicks(log, self.kind, self.groups)
        timed, own = ~np.isnan(seconds), group[log.clicks.item]
        size = group.max() + 1
        total, count = (np.bincount(own[timed], of, size) for of in (seconds[timed], None))
        overall = total.sum() / count.sum() if total.any() else 1.0
        # One more click, of the usual time, gives a mean to a group that has none.
        usual = (total + overall) / (count + 1)
        # The prior is in clicks, so a click's value is its time over the usual for its length.
        model = Debiased().factorise(log, np.where(timed, seconds / usual[own], 1), rng)
        return model.scaled(usual[group].astype(np.float32))


class D2q(Recommender):
    """Time spent, corrected for length by the labels of D2Q (Zhan and others, 2022).

    A click's label is the quantile of its time among the clicks on items of similar length. The
    paper turns a predicted quantile back into seconds. This ranks by the expected quantile per
    look, so that length itself earns nothing.
    """

    READS_UNCLICKED_ROWS = True
    kind: Literal["d2q"] = "d2q"
    groups: int = Field(20, ge=1, le=1000, description="Groups of items of similar length.")

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        import pandas as pd

        seconds, group = _timed_clicks(log, self.kind, self.groups)
        if log.catalogue.length is None and len(seconds):
            raise InputError(
                "d2q needs items' lengths. Give a table of items with a length column."
            )
        peers = pd.Series(seconds).groupby(group[log.clicks.item])
        quantile = ((peers.rank() - 0.5) / peers.transform("count")).fillna(0.5).to_numpy()
        # The prior is in clicks, so the average click is given a value of 1.
        return Debiased().factorise(log, 2 * quantile, rng)


def _timed_clicks(log: Log, kind: str, groups: int) -> tuple[Floats, Ints]:
    """Each click's seconds, and each item's group by length. Groups have about equally many clicks.

    Items of unknown length have a group of their own.
    """
    if log.time_spent is None and len(log.clicks.row):
        raise InputError(
            f"{kind} needs the time spent on each click. Turn on world.time_spent, or give a log "
            "with a time_spent column."
        )
    seconds = np.zeros(0) if log.time_spent is None else log.time_spent
    length = log.catalogue.length
    if length is None or not len(known := np.sort(length[log.clicks.item])):
        return seconds, np.zeros(log.n_items, np.int64)
    known = known[~np.isnan(known)]
    groups = min(groups, len(known) // _CLICKS_PER_GROUP)
    # Each edge is the longest of its group, and the last group is open-ended.
    edges = np.unique(known[np.arange(1, groups) * len(known) // max(groups, 1) - 1])
    edges = edges[edges < known.max(initial=0)]
    return seconds, np.where(np.isnan(length), len(edges) + 1, np.searchsorted(edges, length))
