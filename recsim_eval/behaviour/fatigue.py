"""How users tire of an item, on a site that shows it again even after a click.

A fit that ignored this would take a much shown item for a poor one. Where clicked items leave,
tiring cannot be told from never having liked the item, and the pair effects stand for both.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

from recsim_eval.behaviour.pairs import PairTotals, earlier_totals
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Log

_LEAST_CLICKS_ON_REPEATS = 100
_PRIOR_CLICKS_OF_ITEM, _PRIOR_CLICKS_OF_USER, _ROUNDS = 2.0, 4.0, 6
# The logs of the rate, of the share after a click, and of the gamma's shape.
_START, _BOUNDS = (-3.0, -0.2, 0.0), ((-7.0, 1.0), (-5.0, 0.0), (-2.0, 4.0))
_CLEAR_GAIN = 6.0  # in log likelihood, over users who never tire


class Fatigue(NamedTuple):
    """After n looks, 1 / (1 + rate × n) of a pair's attraction is left.

    A look counts only for what was left at the time. After c counted looks, that is exp(−rate × c).
    """

    rate: float = 0.0
    after_click: float = 1.0  # the share of that which is left once the item has been clicked

    def left(self, counted: Floats, clicks: Floats) -> Floats:
        return np.asarray(np.exp(-self.rate * counted) * np.where(clicks > 0, self.after_click, 1))

    def left_at_rows(self, pair: Ints, looks: Floats, click: Bools) -> Floats:
        """For a log's rows, in order of time."""
        return _left_at_rows(pair, looks, click, *self)


@kernel
def _left_at_rows(
    pair: Ints, looks: Floats, click: Bools, rate: float, after_click: float
) -> Floats:
    left, counted = np.empty(len(pair), np.float32), np.zeros(pair.max() + 1, np.float32)
    clicked = np.zeros(len(counted), np.bool_)
    for row in range(len(pair)):
        own = pair[row]
        left[row] = np.exp(-rate * counted[own]) * (after_click if clicked[own] else 1)
        counted[own] += looks[row] * left[row]
        clicked[own] |= click[row]
    return left


def estimate_fatigue(log: Log, pairs: PairTotals, examination: Floats) -> Fatigue:
    """By maximum likelihood, with an effect for each user and item, and a gamma one for each pair.

    Unlike a comparison within pairs, this holds when the logger shows an item more after a click.
    It finds too little where the logger knows users' tastes, and the held-out rows add the rest.
    """
    click = log.rows.click
    pair, n = pairs.find(log.per_row(log.slates.user), log.rows.item), len(pairs.item)
    # A look that brings a click ends, on average, half way through.
    looks = examination.take(log.rows.rank - 1) * (1 - click / 2)
    so_far = np.zeros((n, 2), np.float32)
    seen, clicked = earlier_totals(pair, looks, click.astype(np.float32), so_far).T
    if np.count_nonzero(seen[click]) < _LEAST_CLICKS_ON_REPEATS:
        return Fatigue()
    before, after = (np.bincount(pair, looks * rows, n) for rows in (clicked == 0, clicked > 0))
    at_click = (seen + looks)[click]
    until_first = np.minimum(at_click, before[pair[click]])
    user, item = (np.unique(x, return_inverse=True)[1] for x in (pairs.user, pairs.item))
    clicks = pairs.clicks.astype(float)
    some, total = clicks[clicks > 0], clicks.sum()

    def cost(point: Floats) -> float:
        """Per click: a negative binomial for each pair's total, and then when its clicks came."""
        rate, after_click, shape = np.exp(point)
        counted = np.log1p(rate * (before + after_click * after)) / rate
        scale = _pair_rates(user, item, counted, clicks, shape) / shape
        totals = np.sum(gammaln(shape + some) - gammaln(shape)) + clicks @ np.log(scale)
        totals -= (shape + clicks) @ np.log1p(scale * counted)
        worn = np.log1p(rate * (until_first + after_click * (at_click - until_first)))
        return float((worn.sum() - (total - len(some)) * point[1] - totals) / total)

    tireless = ((_BOUNDS[0][0],) * 2, (0.0, 0.0), _BOUNDS[2])
    best, plain = (
        minimize(cost, np.clip(_START, *np.transpose(limits)), bounds=limits, tol=1e-6)
        for limits in (_BOUNDS, tireless)
    )
    if (plain.fun - best.fun) * total < _CLEAR_GAIN:
        return Fatigue()
    return Fatigue(*np.exp(best.x[:2]).tolist())


def _pair_rates(user: Ints, item: Ints, looks: Floats, clicks: Floats, shape: float) -> Floats:
    """A user's readiness times an item's appeal, by EM over the pairs' gamma effects."""

    def fitted(group: Ints, own: Floats, other: Floats, prior: float, usual: float) -> Floats:
        offered = other * looks
        offered *= (shape + clicks) / (shape + own * offered)
        rates = (np.bincount(group, clicks) + prior) / (np.bincount(group, offered) + prior / usual)
        return np.asarray(rates[group])

    readiness: Floats = np.ones(len(user))
    appeal: Floats = readiness * clicks.sum() / looks.sum()
    for _ in range(_ROUNDS):
        appeal = fitted(item, appeal, readiness, _PRIOR_CLICKS_OF_ITEM, float(appeal.mean()))
        readiness = fitted(user, readiness, appeal, _PRIOR_CLICKS_OF_USER, 1)
    return readiness * appeal
