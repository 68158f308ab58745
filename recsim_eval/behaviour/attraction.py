"""The reward model r̂: the chance of a click once an item is examined.

It is fitted to the training period. For one-step estimators it is also cross-fitted by user: a
user's predictions rest on the whole training period and on the other folds' evaluated rows, so no
evaluated row has a part in its own prediction.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.factors import (
    Cells,
    Factorisation,
    Gaussians,
    factorise,
    log_rates,
    without_own_history,
)
from recsim_eval.behaviour.looks import Looks
from recsim_eval.behaviour.pairs import PairTotals, at
from recsim_eval.behaviour.rates import Rates, click_rates, given_history
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.stream import Stream

FOLDS = 5
_LEAST_CLICKS_FOR_FACTORS = 400
_LEAST_USERS_FOR_A_REFIT = 5
_OPENING, _NO_HEAD_START = 0.2, 0.03  # shares of the training period, and of the usual exposure


class Prediction(NamedTuple):
    """Of each pair's log rate, from all the training period but the pair's own rows."""

    mean: Floats
    variance: Floats
    user: Floats  # the part of the mean that is the user's readiness
    personal: Floats  # and the part that is their taste for the item


class RewardModel:
    """Tables have a row for each item that the log shows, and one for each category's others.

    Rows that are only `assumed` to have been shown cannot say how users tire or stop.
    """

    def __init__(
        self,
        log: Log,
        first_test_slate: int,
        examination: Floats,
        stream: Stream,
        assumed: bool = False,
    ) -> None:
        self._stream = stream
        self.fold = (stream.child("fold").uniform(np.arange(log.n_users)) * FOLDS).astype(np.int64)
        train = log.select(slice(0, first_test_slate))
        self.looks = (
            Looks.plain(examination) if assumed else Looks.of(log, first_test_slate, examination)
        )
        worth, reached = self.looks.worth, self.looks.reached
        self._reach = 1.0  # of the logger's slates, which one-step estimates give to any slate
        if reached is not None:
            theta = examination.take(train.rows.rank - 1)
            self._reach = float(np.average(reached[: len(train)], weights=theta))
        self.early = early = PairTotals.of(train, examination, worth)
        at_clicks = None if worth is None else worth[train.clicks.row]
        clicked = PairTotals.of(train.clicked_rows(), examination, at_clicks)
        self._clicked_looks = np.zeros(len(early.item), np.float32)
        self._clicked_looks[early.find(clicked.user, clicked.item)] = clicked.looks
        self.whole = whole = PairTotals.of(log, examination, worth)
        self.shown = shown = np.flatnonzero(np.bincount(whole.item, minlength=log.n_items))
        category = np.maximum(log.catalogue.category, 0)
        self.row = (len(shown) + category).astype(np.int32)
        self.row[shown] = np.arange(len(shown))
        self._category = np.append(category[shown], np.arange(category.max(initial=0) + 1))
        self.n_rows = len(self._category)

        # A logger has reasons that are not in the log, so what it passes over is worse than
        # average. Only the log's opening shows those reasons, as later choices follow its clicks.
        opening = log.rows.item[: log.offsets[int(np.ceil(_OPENING * first_test_slate))]]
        at_first = np.bincount(self.row.take(opening), minlength=self.n_rows)
        self._head_start = np.log(at_first / (at_first.mean() or 1) + _NO_HEAD_START)

        posterior = _item_rates(self.row[whole.item], whole.looks, whole.clicks, len(shown))
        # The relative variance of each shown item's rate, and of the average rate.
        self.item_variance = 1 / posterior.events
        self.shared_variance = 1 / posterior.pooled_events

        # Each shown item's log rate in the training period.
        self.appeal = np.log(_item_rates(self.row[early.item], *early[2:], len(shown)).mean)
        self.personal = bool(early.clicks.sum() >= _LEAST_CLICKS_FOR_FACTORS)

    @cached_property
    def fit(self) -> Factorisation:
        """To the training period, which must hold a click."""
        early, rng = self.early, self._stream.child("tastes").generator()
        pairs = early.user, self.row[early.item], early.looks, early.clicks, self._clicked_looks
        return factorise(*pairs, len(self.fold), self._category, self._head_start, rng)

    def predict(self, users: Ints, items: Ints) -> Prediction:
        fit, row = self.fit, self.row.take(items)
        mean, variance = log_rates(fit.users, fit.items, users, row)
        readiness = fit.users.mean[:, 0].take(users)
        personal = mean - readiness - fit.items.mean[:, 1].take(row)
        mean -= at(self._own_part, self.early.find(users, items))
        return Prediction(mean, variance, readiness, personal)

    def relevance(self, users: Ints, items: Ints) -> Floats:
        """Cross-fitted clicks per look, given how the user answered the item in training."""
        early, found = self.early, self.early.find(users, items)
        looks, clicks, row = at(early.looks, found), at(early.clicks, found), self.row.take(items)
        left: Floats | float = self._reach
        if self.looks.worth is not None:
            left = left * self.looks.fatigue.left(looks, clicks)
        if not self.personal:
            rate = self._rates_by_fold[self.fold.take(users), row]
            return left * given_history(rate, looks, clicks)
        table, place, per_fold = self._refits
        place = place.take(row)
        row = np.where(place < 0, row, place + self.fold.take(users) * per_fold)
        log_rate = log_rates(self.fit.users, table, users, row)[0] - at(self._own_part, found)
        return left * self.fit.effects.attraction(log_rate, looks, clicks)

    @cached_property
    def _own_part(self) -> Floats:
        """What each pair of the training period added to its own log rate."""
        early, fit = self.early, self.fit
        mean, variance = log_rates(fit.users, fit.items, early.user, self.row[early.item])
        own = mean - without_own_history(fit.effects, mean, variance, *early[2:])
        return own.astype(np.float32)

    @cached_property
    def _refits(self) -> tuple[Gaussians, Ints, int]:
        """The items, then each fold's busy ones; where a busy one's first is; and how many are."""
        whole, early = self.whole, self.early
        later = [np.bincount(self.row[p.item], minlength=self.n_rows) for p in (whole, early)]
        busy = np.flatnonzero(later[0] - later[1] >= _LEAST_USERS_FOR_A_REFIT)
        place = np.full(self.n_rows, -1)
        place[busy] = np.arange(len(busy))
        tables = [self.fit.items, *(self.fit.refitted(busy, x) for x in self._folds(busy))]
        table = Gaussians(*map(np.vstack, zip(*tables, strict=True)))
        return table, np.where(place < 0, -1, self.n_rows + place), len(busy)

    @cached_property
    def _rates_by_fold(self) -> Floats:
        """Without a history to learn from, users are taken to be alike."""
        rows = np.arange(self.n_rows)
        totals = ((np.repeat(rows, np.diff(x.offsets)), *x[2:]) for x in self._folds(rows))
        return np.array([_item_rates(*pairs, self.n_rows).mean for pairs in totals])

    def _folds(self, rows: Ints) -> Iterator[Cells]:
        """Those items' pairs, each time less one fold's evaluated rows."""
        whole, early, user = self.whole, self.early, self.whole.user
        place = np.full(self.n_rows, -1)
        place[rows] = np.arange(len(rows))
        owner = place[self.row].take(whole.item)
        kept = np.flatnonzero(owner >= 0)
        owner, user, found = owner[kept], user[kept], early.find(user, whole.item)[kept]
        now = Cells.of(owner, user, whole.looks[kept], whole.clicks[kept], len(rows))
        then = Cells.of(owner, user, at(early.looks, found), at(early.clicks, found), len(rows))
        for inside in self.fold.take(now.other) == np.arange(FOLDS)[:, None]:
            looks, clicks = (np.where(inside, a, b) for a, b in zip(then[2:], now[2:], strict=True))
            yield now._replace(looks=looks, clicks=clicks)


def _item_rates(row: Ints, looks: Floats, clicks: Floats, n_rows: int) -> Rates:
    return click_rates(*(np.bincount(row, x, n_rows).astype(float) for x in (clicks, looks)))
