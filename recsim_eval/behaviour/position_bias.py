"""How much less each rank is examined than the first, estimated from a log.

Both methods fit clicks = examination(rank) × relevance(group), and differ in the groups. Where the
logger randomised, a group is a place in its base ranking, within which rank is pure chance.
Otherwise a group is an item, and the fit trusts that what moved it says nothing about the user.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, diags

from recsim_eval.behaviour.pairs import earlier_totals, impressions_per_row
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Z_95
from recsim_eval.core.log import Log
from recsim_eval.core.notices import Notice

_SLATES_PER_BLOCK, _MOST_ROWS_GIVEN_HISTORY = 1 << 14, 2_000_000
_LOOKS, _CLICKS = 0.25 * 1.6 ** np.arange(12), np.array([1, 2, 3, 5, 9])  # the edges of bands


class PositionBias(NamedTuple):
    """Examination by rank with 95% intervals. An estimate is relative to the first rank."""

    value: Floats
    low: Floats
    high: Floats
    method: str  # "randomised", "em" or "privileged"
    warnings: tuple[Notice, ...] = ()


class _Groups(NamedTuple):
    number: int
    of_rows: Callable[[Log], Ints]  # -1 leaves a row out


class _Counts(NamedTuple):
    shown: "csr_matrix[np.float64]"  # (groups, ranks)
    group_clicks: Floats
    rank_clicks: Floats


def estimate_position_bias(log: Log, n_ranks: int) -> PositionBias:
    """From randomised traffic where the log has some, by EM over items otherwise."""
    groups = _randomised_groups(log)
    counts = _count(log, n_ranks, groups or _Groups(log.n_items, lambda part: part.rows.item))
    return _estimate(counts, "randomised" if groups else "em")


def _estimate(counts: _Counts, method: str) -> PositionBias:
    # A place's relevance is left almost free, or the prior would leak into examination.
    log_value, precision = _fit(counts, prior_clicks=1.0 if method == "em" else 0.01)
    log_value, error = _smooth(log_value, precision)
    warnings: tuple[Notice, ...] = ()
    if method == "em" and len(log_value) > 1:
        warnings = (
            Notice(
                "position_bias_by_em",
                "No randomised traffic could be found in the log, so position bias was fitted by "
                "EM. It is overstated if items were moved up for the users who like them.",
            ),
        )
    low, high = np.exp(log_value - Z_95 * error), np.exp(log_value + Z_95 * error)
    return PositionBias(np.exp(log_value), low, high, method, warnings)


def position_bias_given_history(log: Log, n_ranks: int) -> PositionBias:
    """The same but, without randomised traffic, allowing for users and for earlier impressions.

    What stays at the top of a ranking has often been passed over already or, where clicked items
    return, has been clicked. Either would otherwise pass for an effect of the rank.
    """
    bias = estimate_position_bias(log, n_ranks)
    if bias.method != "em" or n_ranks == 1 or log.weight is not None:
        return bias
    log = log.some_users(_MOST_ROWS_GIVEN_HISTORY)
    user, item, rank = log.per_row(log.slates.user), log.rows.item, log.rows.rank - 1
    keys, pair = np.unique(user.astype(np.int64) * log.n_items + item, return_inverse=True)
    click, theta = log.rows.click.astype(np.float32), bias.value
    looks, clicks = earlier_totals(pair, theta[rank], click, np.zeros((len(keys), 2), np.float32)).T
    history = np.digitize(looks, _LOOKS) + (len(_LOOKS) + 1) * np.digitize(clicks, _CLICKS)
    # Iterative proportional fitting, in which each group has some clicks' worth of a prior.
    groups, expected = (history, user, item, rank), theta[rank] * click.sum() / theta[rank].sum()
    factors = [np.ones(group.max() + 1) for group in groups]
    for _ in range(12):
        for group, factor, prior in zip(groups, factors, (1, 3, 1, 1), strict=True):
            new = (np.bincount(group, click) + prior) / (
                np.bincount(group, expected) / factor + prior
            )
            expected *= (new / factor)[group]
            factor[:] = new
    others = factors[0][history] * factors[1][user]
    shown = csr_matrix((others, (item, rank)), (log.n_items, n_ranks))
    totals = (
        np.bincount(x, click, n).astype(float) for x, n in ((item, log.n_items), (rank, n_ranks))
    )
    return _estimate(_Counts(shown, *totals), "em")


def _randomised_groups(log: Log) -> _Groups | None:
    if policy := log.policy:
        explores = policy.epsilon > 0 or policy.temperature is not None
        return _Groups(policy.base.shape[1] + 1, _places) if explores else None
    # Uniformly random slates show as a band of like propensities, well below all the others.
    propensity = log.rows.propensity
    limit = 1.5 * propensity.min(initial=1.0)
    band = propensity <= limit
    at_each_rank = np.bincount(log.rows.rank, band) >= 0.005 * np.bincount(log.rows.rank)
    if not limit < 1 or not at_each_rank.all() or (propensity[~band] < 2 * limit).any():
        return _flat_slates(log)

    def of_rows(part: Log) -> Ints:
        # A random slate counts whole, also where it happens to agree with the usual one.
        least = np.minimum.reduceat(part.rows.propensity, part.offsets[:-1])
        return part.per_row(np.where(least <= limit, 0, -1))

    return _Groups(1, of_rows)


def _flat_slates(log: Log) -> _Groups | None:
    """Pooled loggers explore at several rates, but a random slate's rows share one small chance."""
    limit = 1.5 / max(int(np.count_nonzero(np.bincount(log.rows.item))), 3)

    def of_rows(part: Log) -> Ints:
        least, most = (
            extreme.reduceat(part.rows.propensity, part.offsets[:-1])
            for extreme in (np.minimum, np.maximum)
        )
        flat = (least <= limit) & (most <= 1.01 * least) & (part.slates.size > 1)
        return part.per_row(np.where(flat, 0, -1))

    return _Groups(1, of_rows) if len(log) and np.mean(of_rows(log) == 0) >= 0.005 else None


def _count(log: Log, n_ranks: int, groups: _Groups) -> _Counts:
    n_groups = groups.number
    shown = csr_matrix((n_groups, n_ranks))
    group_clicks, rank_clicks = np.zeros(n_groups), np.zeros(n_ranks)
    for first in range(0, log.n_slates, _SLATES_PER_BLOCK):
        part = log.select(slice(first, first + _SLATES_PER_BLOCK))
        group = groups.of_rows(part)
        kept = group >= 0
        group, rank, click = group[kept], part.rows.rank[kept] - 1, part.rows.click[kept]
        count = impressions_per_row(part, log)[kept]
        cell, cells = pd.factorize(group * np.int64(n_ranks) + rank)
        shown = shown + csr_matrix((np.bincount(cell, count), divmod(cells, n_ranks)), shown.shape)
        group_clicks += np.bincount(group[click], count[click], n_groups)
        rank_clicks += np.bincount(rank[click], count[click], n_ranks)
    seen = np.flatnonzero(np.diff(shown.indptr))
    return _Counts(shown[seen], group_clicks[seen], rank_clicks)


def _places(log: Log) -> Ints:
    """Each row's place in the base ranking, from 1, or 0 outside it."""
    assert log.policy is not None
    base, slate = log.policy.base, log.per_row(np.arange(log.n_slates))
    if base.shape[1] == 0:  # a uniform logger ranks nothing
        return np.zeros(len(log), np.int64)
    place = log.rows.rank.astype(np.int64)
    moved = np.flatnonzero(base[slate, np.minimum(place, base.shape[1]) - 1] != log.rows.item)
    place[moved] = log.policy.place(slate[moved], log.rows.item[moved]) + 1
    return place


def _fit(counts: _Counts, prior_clicks: float) -> tuple[Floats, Floats]:
    """EM with each group's relevance as the hidden variable, under a gamma prior.

    Gives log examination and its precision matrix.
    """
    shown, by_rank = counts.shown, counts.shown.T.tocsr()
    rank_rows = np.asarray(shown.sum(axis=0)).ravel()
    seen = rank_rows > 0
    # Half a click, spread over its rows, keeps a rank with none from being called invisible.
    rank_clicks = counts.rank_clicks + 0.5 * seen
    group_clicks = counts.group_clicks + shown @ (0.5 / np.maximum(rank_rows, 1))
    rate = rank_clicks[seen].sum() / max(rank_rows.sum(), 1) if seen.any() else 1.0
    examination = np.where(seen, rank_clicks / np.maximum(rank_rows, 1) / rate, 1.0)
    shape = group_clicks + prior_clicks
    for _ in range(2000):
        looks = shown @ examination + prior_clicks / rate
        previous, offered = examination, by_rank @ (shape / looks)
        examination = np.divide(rank_clicks, offered, out=np.ones(len(seen)), where=seen)
        if np.ptp(np.log(examination / previous)[seen] if seen.any() else 0) < 1e-6:
            break
    shares = diags(np.sqrt(shape) / looks) @ shown @ diags(examination)
    precision = np.diag(examination * offered) - (shares.T @ shares).toarray()
    return np.log(examination), precision


def _smooth(log_value: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Pull the curve towards a power law as far as the data allow, and start it at 1.

    The pull's strength maximises the marginal likelihood. Gives log values and standard errors.
    """
    n = len(log_value)
    slopes = np.diff(np.eye(n), axis=0) / np.diff(np.log(np.arange(1, n + 1)))[:, None]
    bends = np.diff(slopes, axis=0)
    # With no data to speak of, examination is flat, give or take a great deal.
    vague = 0.01 * slopes[:1].T @ slopes[:1] + 1e-9 * np.eye(n)
    best: tuple[float, Floats, Floats] = (np.inf, log_value, np.eye(n))
    for strength in np.logspace(-2, 3, 11):
        prior = strength * bends.T @ bends + vague
        covariance = np.linalg.inv(precision + prior)
        mean = covariance @ precision @ log_value
        misfit = (mean - log_value) @ precision @ (mean - log_value) + mean @ prior @ mean
        cost = misfit - np.linalg.slogdet(covariance)[1] - len(bends) * np.log(strength)
        if cost < best[0]:
            best = (cost, mean, covariance)
    _, curve, spread = best
    variance = np.diag(spread) + spread[0, 0] - 2 * spread[0]
    return curve - curve[0], np.minimum(np.sqrt(np.maximum(variance, 0)), 10.0)
