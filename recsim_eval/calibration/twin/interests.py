"""What people pick unprompted: a mixture of interests, sampled along each user's history.

A pick comes from the same interest as the pick before it, or else from the user's own mix. The
item is drawn by its weight in that interest, among those that the user has not had. Items that
were not picked never enter the sums, so a sweep costs rows × interests.

Interests are drawn by forward filtering and backward sampling, with each weight at its mean given
the other picks. Drawing without replacement is a race of exponential clocks, which makes each
weight's posterior a gamma; the waits are held at their means, so the draws are slightly narrow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import digamma, gammaln

from recsim_eval.calibration.twin.schedule import Schedule
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.log import Log
from recsim_eval.worlds.twin.parts import Interests, Link

_FEWEST, _MOST = 4, 48
_LEAST_LEFT = 0.01  # of an interest's weight, however much of it a user has had
_LINK_FLOOR = 0.1
_BANDS = 10
_WEIGHT, _LEFT, _BELIEF = range(3)


class _Picks(NamedTuple):
    """User by user, in time order."""

    starts: Ints
    item: Ints
    same_session: Ints  # as the pick before
    once_only: bool


class _Totals(NamedTuple):
    picks: Floats  # (items, interests)
    open_time: Floats  # (items, interests): how long the item could have been picked
    fresh: Floats  # (users, interests): picks that came from the user's mix
    time: Floats  # (users, interests): the summed waits
    stays: Floats  # (same session or not, stayed or not)


def fit_interests(
    log: Log, ordered: bool, schedule: Schedule, rng: np.random.Generator, tick: Callable[[], None]
) -> tuple[list[Interests], Link, float]:
    """The draws, their mean as a link, and the chance that an interest lasts to the next pick.

    Unless the picks are `ordered`, their order is drawn too, and no interest lasts.
    """
    clicks, by_user = log.clicks, np.argsort(log.clicks.user, kind="stable")
    session = log.slates.session[clicks.slate][by_user]
    starts = np.searchsorted(clicks.user[by_user], np.arange(log.n_users + 1))
    same = (np.diff(session, prepend=-1) == 0).astype(np.int8)
    picks = _Picks(starts, clicks.item[by_user], same, log.exclude_clicked)
    k = int(np.clip(np.sqrt(len(by_user)) / 6, _FEWEST, _MOST))
    share = np.maximum(np.bincount(clicks.item, minlength=log.n_items), 0.5) / len(by_user)
    band = _bands(share)

    interest = rng.integers(k, size=len(by_user)).astype(np.uint8)
    counted: Floats = np.zeros((log.n_items, k))
    np.add.at(counted, (picks.item, interest), 1)
    open_time = np.tile(counted.sum(axis=0), (log.n_items, 1))
    fresh: Floats = np.zeros((log.n_users, k))
    stay = np.full(2, 0.1 * ordered)
    effort = np.diff(starts).astype(float)
    prior_mix, strength = np.full(k, 0.5), 0.1 * len(by_user) / k
    draws, mean_mix, mean_lift = [], np.zeros((log.n_users, k)), np.zeros((log.n_items, k))
    for sweep in range(schedule.sweeps):
        usual = share * len(by_user) / open_time.sum(axis=1)
        shape = counted + strength * share[:, None]
        rate = open_time + (strength * share / usual)[:, None]
        rate *= (shape / rate).sum(axis=0)
        mix = _normalised(rng.gamma(prior_mix + fresh) + 1e-12, axis=1)
        if not ordered and picks.once_only:
            _reorder(picks, interest, shape / rate, mix * effort[:, None], rng)
        found = _sweep(picks, interest, shape / rate, shape, mix, stay, rng)
        counted, open_time, fresh = found.picks, found.open_time, found.fresh
        effort = found.time.sum(axis=1)
        stay = ordered * rng.beta(1 + found.stays[:, 1], 1 + found.stays[:, 0])
        if sweep % 4 == 3 and 8 * sweep >= schedule.sweeps:
            prior_mix = _likelier_prior(prior_mix, fresh)
            strength = _likeliest_strength(counted, share)
        if schedule.keeps(sweep):
            shape = counted + strength * share[:, None]
            rate = open_time + (strength * share / usual)[:, None]
            weights = _normalised(rng.gamma(shape) / rate + 1e-30, axis=0)
            own = _normalised(found.time + prior_mix, axis=1)
            of_pick, band_of_pick = np.empty((2, len(interest)), np.uint8)
            of_pick[by_user], band_of_pick[by_user] = interest, band[picks.item]
            looks = (own * effort[:, None]).astype(np.float32)
            draws.append(Interests(of_pick, band_of_pick, band, weights.astype(np.float32), looks))
            mean_mix += own / schedule.draws
            mean_lift += _normalised(shape / rate, axis=0) / usual[:, None] / schedule.draws
        tick()
    fame = np.log(usual) - np.average(np.log(usual), weights=share)
    vectors = (mean_mix.astype(np.float32), (mean_lift * usual.sum()).astype(np.float32))
    link = Link(fame, *vectors, np.array([_LINK_FLOOR]), np.zeros(0, np.int64))
    return draws, link, float(found.stays[:, 1].sum() / max(found.stays.sum(), 1))


def _bands(share: Floats) -> Ints:
    """Items in bands that hold about equally many picks. Equally popular items share a band.

    >>> _bands(np.array([0.05, 0.6, 0.05, 0.3])).tolist()
    [0, 4, 0, 1]
    """
    levels, level, counts = np.unique(share, return_inverse=True, return_counts=True)
    below = np.cumsum(levels * counts) - levels * counts
    return np.asarray(_BANDS * below / share.sum() + 1e-9, np.uint8)[level]


def _normalised(values: Floats, axis: int) -> Floats:
    shares: Floats = values / values.sum(axis=axis, keepdims=True)
    return shares


def _likelier_prior(prior: Floats, counts: Floats) -> Floats:
    """A few steps of Minka's fixed point for a Dirichlet's parameters."""
    user, interest = np.nonzero(counts)
    totals = counts.sum(axis=1)
    for _ in range(3):
        gain = digamma(counts[user, interest] + prior[interest]) - digamma(prior)[interest]
        cost = (digamma(totals + prior.sum()) - digamma(prior.sum())).sum()
        prior = np.clip(prior * np.bincount(interest, gain, len(prior)) / cost, 1e-3, 100)
    return prior


def _likeliest_strength(counts: Floats, share: Floats) -> float:
    """How many picks' worth of pull each interest feels towards plain popularity."""
    item, interest = np.nonzero(counts)
    seen, totals = counts[item, interest], counts.sum(axis=0)

    def cost(log_strength: float) -> float:
        strength = np.exp(log_strength)
        prior = strength * share[item]
        whole = gammaln(totals + strength) - gammaln(strength)
        return float(whole.sum() - (gammaln(seen + prior) - gammaln(prior)).sum())

    bounds = (0, np.log(100 * totals.sum()))
    return float(np.exp(minimize_scalar(cost, bounds=bounds, options={"xatol": 0.02}).x))


@kernel
def _reorder(
    picks: _Picks, interest: Ints, weights: Floats, looks: Floats, rng: np.random.Generator
) -> None:
    """Sort each user's picks by when their clocks rang, given that all of them did in time."""
    for user in range(len(looks)):
        own = slice(picks.starts[user], picks.starts[user + 1])
        items = picks.item[own]
        rang = np.empty(len(items))
        for turn in range(len(items)):
            rate = (looks[user] * weights[items[turn]]).sum() + 1e-12
            rang[turn] = -np.log1p(rng.random() * np.expm1(-rate)) / rate
        order = np.argsort(rang)
        picks.item[own], interest[own] = items[order], interest[own][order]


def _sweep(
    picks: _Picks,
    interest: Ints,
    weights: Floats,
    shape: Floats,
    mix: Floats,
    stay: Floats,
    rng: np.random.Generator,
) -> _Totals:
    """Draw every pick's interest anew, in place. A weight is in proportion to its `shape`."""
    shapes = weights.shape, weights.shape, mix.shape, mix.shape, (2, 2)
    totals = _Totals._make(map(np.zeros, shapes))
    without_own: Floats = 1 - 1 / shape[picks.item, interest]
    weights, without_own, mix, lasts = (
        x.astype(np.float32) for x in (weights, without_own, mix, stay[picks.same_session])
    )
    room = np.zeros((3, np.diff(picks.starts).max() + 1, mix.shape[1]), np.float32)
    luck = rng.random((len(interest), 2))
    _resample(picks, interest, weights, without_own, mix, lasts, luck, room, totals)
    totals.open_time[:] += totals.time.sum(axis=0)
    return totals


@kernel
def _resample(
    picks: _Picks,
    interest: Ints,
    weights: Floats,
    without_own: Floats,
    mix: Floats,
    lasts: Floats,
    luck: Floats,
    room: Floats,
    totals: _Totals,
) -> None:
    for user in range(len(mix)):
        own = slice(picks.starts[user], picks.starts[user + 1])
        item, drawn, lasting = picks.item[own], interest[own], lasts[own]
        _forwards(item, drawn, weights, without_own[own], mix[user], lasting, picks.once_only, room)
        same = picks.same_session[own]
        _backwards(
            drawn, same, mix[user], lasting, luck[own], room, totals.fresh[user], totals.stays
        )
        _count(item, drawn, picks.once_only, room, totals.time[user], totals)


@helper
def _forwards(
    item: Ints,
    drawn: Ints,
    weights: Floats,
    without_own: Floats,
    mix: Floats,
    lasts: Floats,
    once_only: bool,
    room: Floats,
) -> None:
    """Fill `room`, by turn: the item's weights, how much of each interest is left, and beliefs."""
    k, spent, least = len(mix), np.float32(once_only), np.float32(_LEAST_LEFT)
    # A loop of its own lets the cache misses overlap.
    for turn in range(len(item)):
        weight, source = room[_WEIGHT, turn], weights[item[turn]]
        for j in range(k):
            weight[j] = source[j]
    room[_LEFT, 0] = 1
    before = mix
    for turn in range(len(item)):
        weight, left, belief = room[_WEIGHT, turn], room[_LEFT, turn], room[_BELIEF, turn]
        then, stays, total = room[_LEFT, turn + 1], lasts[turn], np.float32(0)
        for j in range(k):
            then[j] = max(left[j] - spent * weight[j], least)
        weight[drawn[turn]] *= without_own[turn]
        for j in range(k):
            prior = mix[j] + stays * (before[j] - mix[j])
            belief[j] = prior * weight[j] / left[j] + np.float32(1e-25)
        for j in range(k):
            total += belief[j]
        for j in range(k):
            belief[j] /= total
        before = belief


@helper
def _backwards(
    drawn: Ints,
    same_session: Ints,
    mix: Floats,
    lasts: Floats,
    luck: Floats,
    room: Floats,
    fresh: Floats,
    stays: Floats,
) -> None:
    j, carried = 0, False
    for turn in range(len(drawn) - 1, -1, -1):
        if not carried:
            goal, j, belief = luck[turn, 0], 0, room[_BELIEF, turn]
            while j < len(mix) - 1 and (goal := goal - belief[j]) > 0:
                j += 1
        drawn[turn], carried = j, False
        if turn:
            staying = lasts[turn] * room[_BELIEF, turn - 1, j]
            carried = luck[turn, 1] * (staying + (1 - lasts[turn]) * mix[j]) < staying
            stays[same_session[turn], int(carried)] += 1
        fresh[j] += not carried


@helper
def _count(
    item: Ints, drawn: Ints, once_only: bool, room: Floats, time: Floats, totals: _Totals
) -> None:
    for turn in range(len(item) - 1, -1, -1):
        totals.picks[item[turn], drawn[turn]] += 1
        open_time = totals.open_time[item[turn]]
        for j in range(len(time) if once_only else 0):
            open_time[j] -= time[j]
        time[drawn[turn]] += 1 / room[_LEFT, turn, drawn[turn]]
