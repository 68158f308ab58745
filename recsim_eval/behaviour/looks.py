"""What each row's look counts for, on a site that shows clicked items again.

There a pair is shown many times, so whatever else keeps it from being clicked would pass for its
lack of attraction. Two such things are taken out: fatigue, and readers who stop at a click higher
up. The second is the cascade of the dynamic Bayesian network (Chapelle and Zhang, WWW 2009).
"""

from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.fatigue import Fatigue, estimate_fatigue
from recsim_eval.behaviour.pairs import PairTotals, at
from recsim_eval.behaviour.rates import click_rates, given_history
from recsim_eval.behaviour.regression import poisson_regression
from recsim_eval.core.arrays import Bools, Floats
from recsim_eval.core.log import Log

_MOST_ROWS_FOR_THE_FIT = 200_000
_SEQUENTIAL, _SURELY = 0.5, 3.0  # a slope half way from 0 to 1, and standard errors beyond it
# A log cannot tell readers who stop at a click from those who never began, so this is assumed.
_STOPPING_SHARE = 1 / 3
FARTHEST = 2.0  # that stopping may move the log of a rank's examination


class Stopping(NamedTuple):
    """A rank's examination falls by exp(−rate × the attraction above it, beyond the `usual`)."""

    rate: float
    usual: Floats  # by rank, in the slates for which position bias was estimated


class Looks(NamedTuple):
    """An array has an entry for each of the log's rows, and is None where all would be 1."""

    fatigue: Fatigue
    stopping: Stopping
    reached: Floats | None = None  # what stopping multiplies the row's examination by
    worth: Floats | None = None  # that, times the share of attraction that fatigue has left

    @classmethod
    def plain(cls, examination: Floats) -> "Looks":
        return cls(Fatigue(), Stopping(0.0, np.zeros(len(examination), np.float32)))

    @classmethod
    def of(cls, log: Log, first_test_slate: int, examination: Floats) -> "Looks":
        """Both are learnt from the training period."""
        found = cls.plain(examination)
        if log.exclude_clicked or log.weight is not None:
            return found
        train = log.select(slice(0, first_test_slate))
        some = train.some_users(_MOST_ROWS_FOR_THE_FIT)
        if not some.rows.click.any():
            return found
        pairs = PairTotals.of(some, examination)
        if rate := _stopping_rate(some, pairs, examination):
            rank = log.rows.rank - 1
            above = _sums_above(log, _attraction(log, PairTotals.of(train, examination)))
            # Where the logger explored, its unlikely rows are those that showed position bias.
            weight = 1 / np.nan_to_num(log.rows.propensity[: len(train)], nan=1.0)
            total, count = (
                np.bincount(rank[: len(train)], x, len(examination))
                for x in (weight * above[: len(train)], weight)
            )
            usual = (total / np.maximum(count, 1)).astype(np.float32)
            reached = np.exp(np.clip(rate * (usual[rank] - above), -FARTHEST, FARTHEST))
            found = cls(Fatigue(), Stopping(rate, usual), reached, reached)
        if (fatigue := estimate_fatigue(some, pairs, examination)) == Fatigue():
            return found
        pair = PairTotals.of(log, examination).find(log.per_row(log.slates.user), log.rows.item)
        reach = np.float32(1) if found.reached is None else found.reached
        looks = examination.astype(np.float32).take(log.rows.rank - 1) * reach
        worth = fatigue.left_at_rows(pair, looks, log.rows.click) * reach
        return found._replace(fatigue=fatigue, worth=worth)


def of_rows(shares: Floats | None, rows: Bools | slice) -> Floats | float:
    return 1.0 if shares is None else shares[rows]


def _stopping_rate(log: Log, pairs: PairTotals, examination: Floats) -> float:
    """0 unless users read from the top down.

    If they do, a click shows that its rank was reached, so the lower it is, the more it raises the
    chance of clicks below it: in step with 1 / examination. If they do not, its rank says nothing.
    """
    rank, click, n = log.rows.rank - 1, log.rows.click, len(examination)
    expected = _attraction(log, pairs) * examination[rank]
    expected *= (np.bincount(rank, click) / np.maximum(np.bincount(rank, expected), 1e-9))[rank]
    got, wanted = (
        np.bincount(rank[click], _sums_below(log, x)[click], n).astype(float)
        for x in (click * 1.0, expected)
    )
    depth = np.log(examination[0] / examination)
    line, vague = np.column_stack([np.ones(n), depth]), np.eye(2) / 4
    level, slope = found = poisson_regression(line, got, wanted, vague)
    precision = (line.T * wanted * np.exp(line @ found)) @ line + vague
    if slope - _SURELY * np.sqrt(np.linalg.inv(precision)[1, 1]) < _SEQUENTIAL:
        return 0.0
    # A click at the top raises the others by (1 − the stopping share) / the share who begin.
    return float(np.exp(level) * _STOPPING_SHARE / (1 - _STOPPING_SHARE))


def _attraction(log: Log, pairs: PairTotals) -> Floats:
    """Roughly, of each row's pair: its item's rate, moved by its own history."""
    shown, own = np.unique(pairs.item, return_inverse=True)
    rates = click_rates(*(np.bincount(own, x).astype(float) for x in (pairs.clicks, pairs.looks)))
    by_item = np.full(log.n_items, rates.mean.mean(), np.float32)
    by_item[shown] = rates.mean
    rate = by_item.take(log.rows.item)
    found = pairs.find(log.per_row(log.slates.user), log.rows.item)
    return np.minimum(given_history(rate, at(pairs.looks, found), at(pairs.clicks, found)), 1)


def _sums_above(log: Log, values: Floats) -> Floats:
    """Over the higher rows of each row's slate."""
    running = np.cumsum(values, dtype=float) - values
    return np.asarray(running - log.per_row(running[log.offsets[:-1]]), np.float32)


def _sums_below(log: Log, values: Floats) -> Floats:
    running = np.cumsum(values, dtype=float)
    return np.asarray(log.per_row(running[log.offsets[1:] - 1]) - running)
