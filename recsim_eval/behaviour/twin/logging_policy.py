"""The logging policy, learnt from what it showed: its rankings, and how it strayed from them."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from recsim_eval.behaviour.twin.parts import Covariates, RankedLists, RankedSlates, is_among
from recsim_eval.behaviour.twin.real_log import pair_keys
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.logged_policy import softmax_placement

_MOST_PERIODS, _SLATES_PER_PERIOD = 4, 500
_AS_RARE_AS_RANDOM = 1.5  # times 1 / items
_NEARLY_ALL, _NEARLY_FIXED = 0.98, 0.85
_TEMPERATURES = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5, 2, 4)
_EARLY_SHARE = 0.1
_CLEAR = 1.5  # standard errors
_EARLY, _FEWEST_RETURNING = 1 / 3, 20  # a share of the log's days, and users
_PERSONAL = 1.5  # how much more a user's slates overlap each other than they do other users'


class LoggingPolicy(NamedTuple):
    lists: list[RankedLists]  # one for each of equally long periods
    slates: list[RankedSlates]  # the same
    policy: dict[str, Any]
    covariates: Covariates
    period: Ints  # of each slate, or -1 if it was drawn at random
    reorders: bool = False  # whether its rankings change over the log


def learn_logging_policy(log: Log, slate_size: int, daily: bool = False) -> LoggingPolicy:
    """`daily` is for a catalogue that turns over, where no list is good for more than a day."""
    n_periods = int(np.clip(log.n_slates // _SLATES_PER_PERIOD, 1, min(_MOST_PERIODS, log.end)))
    n_periods = int(log.end) if daily else n_periods
    period = (log.slates.time * n_periods / log.end).astype(np.int64)
    at_random = _drawn_at_random(log, period, daily)
    epsilon, covariates = float(at_random.mean()), _first_impressions(log, at_random)
    if epsilon > _NEARLY_ALL:
        lists = [_ranked_lists(log, period >= 0, None)]
        slates, period = _slates_by_user(log, period >= 0), np.full(log.n_slates, -1)
        return LoggingPolicy(lists, [slates], {"kind": "uniform"}, covariates, period)
    ranked, period = log.select(~at_random), np.where(at_random, -1, period)
    own, others = (_overlap(ranked, by_user, daily) for by_user in (True, False))
    # A personal ranking says more of a user in another period than the crowd's does in this one.
    personal = own > _PERSONAL * others
    always = _ranked_lists(log, ~at_random, None) if personal and not daily else None
    lists = [_ranked_lists(log, period == p, always) for p in range(n_periods)]
    if daily and not personal:  # one day's few slates for a user would be chance, and no ranking
        lists = [
            RankedLists(one.user[:0], one.item[:0], one.merit[:0], one.overall) for one in lists
        ]
    policy = {"epsilon": round(epsilon, 3)} | _looseness(ranked, own, slate_size)
    listed = [
        _slates_by_user(log, (period == p) & (personal or not daily)) for p in range(n_periods)
    ]
    policy = {"kind": policy.pop("kind"), **policy}
    return LoggingPolicy(lists, listed, policy, covariates, period, daily or _reorders(ranked, log))


def _slates_by_user(log: Log, chosen: Bools) -> RankedSlates:
    return RankedSlates(
        np.bincount(log.slates.user[chosen], minlength=log.n_users).astype(np.int32)
    )


def _counted(keys: Ints) -> Ints:
    """How often each key occurs in all."""
    _, place, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[place]


def _drawn_at_random(log: Log, period: Ints, daily: bool) -> Bools:
    """For each slate: by its propensities or, failing those, by how unlike the others it is."""
    slate, size, n_items = log.per_row(np.arange(log.n_slates)), log.slates.size, log.n_items
    live = np.array([log.catalogue.live(day).sum() for day in range(int(log.end) + 1)])
    live = log.per_row(np.maximum(live, 1)[log.slates.time.astype(int)])
    if not np.isnan(log.rows.propensity).any():
        rare = log.rows.propensity * live <= _AS_RARE_AS_RANDOM
        return np.asarray(np.bincount(slate, rare) > size / 2)
    # Each row's chance under the ranker, from the other slates of its user and of its period.
    viewer = log.slates.user + log.n_users * period * daily
    own_rows = log.per_row(np.bincount(viewer, size)[viewer] - size)
    own = (_counted(viewer[slate] * n_items + log.rows.item) - 1) / np.maximum(own_rows, 1)
    period_rows = log.per_row(np.bincount(period, size)[period] - size)
    crowd = (_counted(period[slate] * n_items + log.rows.item) - 0.5) / (period_rows + live / 2)
    mixes = (crowd + part * (own_rows > 0) * (own - crowd) for part in (0.5, 0)[: 1 + daily])
    ranked = max(mixes, key=lambda chances: np.log(chances).sum())
    evidence, share = -np.bincount(slate, np.log(ranked * live)), 0.5
    for _ in range(30):
        chance = expit(evidence + logit(share))
        share = float(np.clip(chance.mean(), 1e-6, 1 - 1e-6))
    return np.asarray(chance > 0.5)


def merit_of_ranks(log: Log) -> Floats:
    """What each row adds to its pair's merit."""
    return 1 / np.sqrt(log.rows.rank, dtype=float)


def _ranked_lists(log: Log, chosen: Bools, always: RankedLists | None) -> RankedLists:
    """A pair's merit is its impressions in the `chosen` slates, per slate that could have held it.

    The prior, of one slate, is the item's merit for everyone or else the pair's in `always`. It is
    all that is known of a pair that a real click barred, and which a simulated user may yet see.
    """
    part, n_items = log.select(chosen), log.n_items
    barred, open_slates = _barred_pairs(log, chosen)
    known = always.user.astype(np.int64) * n_items + always.item if always else barred[:0]
    keys, pair = np.unique(np.concatenate([pair_keys(part), barred, known]), return_inverse=True)
    of_rows, of_barred, of_known = np.split(pair, np.cumsum([len(part), len(barred)]))
    user, item = (codes.astype(np.int32) for codes in np.divmod(keys, n_items))
    shown = np.bincount(of_rows, merit_of_ranks(part), len(keys))
    slates = _slates_by_user(log, chosen).of_user[user]
    closed = np.bincount(item[of_barred], slates[of_barred] - open_slates, n_items)
    slates[of_barred] = open_slates
    overall: Floats = np.bincount(item, shown, n_items) / np.maximum(part.n_slates - closed, 1)
    prior = overall[item]
    if always:
        trend = overall[always.item] / np.maximum(always.overall[always.item], 1e-12)
        prior[of_known] = always.merit * np.minimum(trend, 1)
    merit: Array = ((shown + prior) / (slates + 1)).astype(np.float32)
    kept = merit > 0
    return RankedLists(user[kept], item[kept], merit[kept], overall.astype(np.float32))


def _barred_pairs(log: Log, chosen: Bools) -> tuple[Ints, Ints]:
    """The pairs that a click bars from some `chosen` slates, and how many came before that."""
    if not log.exclude_clicked or not chosen.any():
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    clicks, slates = log.clicks, np.flatnonzero(chosen)
    user = clicks.user[clicks.slate <= slates[-1]].astype(np.int64)
    keys, first = np.unique(user * log.n_items + clicks.item[: len(user)], return_index=True)
    turns = np.sort(log.slates.user[slates].astype(np.int64) * log.n_slates + slates)
    start = user[first] * log.n_slates
    until = np.searchsorted(turns, start + clicks.slate[first], side="right")
    return keys, until - np.searchsorted(turns, start)


def _overlap(log: Log, by_user: bool, daily: bool) -> float:
    """The share of a slate's unclicked items that the next slate holds too.

    The next is the same user's, if `by_user` and users have several. Otherwise it is anyone's.
    """
    user = log.slates.user
    by_user = by_user and len(np.unique(user)) < 0.9 * len(user)
    order = np.argsort(user, kind="stable") if by_user else np.arange(log.n_slates)
    follows = (np.diff(user[order]) == 0) == by_user
    if daily:
        follows &= np.diff(np.floor(log.slates.time[order])) == 0
    following = np.full(log.n_slates, -1)
    following[order[:-1][follows]] = order[1:][follows]
    found = _held_too(log, following, ~log.rows.click & log.per_row(following >= 0))
    return float(found.mean()) if len(found) else 1.0


def _reorders(ranked: Log, log: Log) -> bool:
    """Whether early slates' unclicked items are in late slates less often than in the next ones.

    Under a fixed ranking they could only rise, as the items above them were clicked and left.
    """
    user, time, slate = ranked.slates.user, ranked.slates.time / log.end, np.arange(ranked.n_slates)
    returning = np.intersect1d(user[time < _EARLY], user[time >= 1 - _EARLY])
    if len(returning) < _FEWEST_RETURNING:  # then anyone's slates will do
        user = np.zeros_like(user)
    order, counts = np.argsort(user, kind="stable"), np.bincount(user)
    last = (np.cumsum(counts) - 1)[user[order]]
    soon, late = (np.empty_like(order) for _ in range(2))
    soon[order] = order[np.minimum(slate + 1, last)]
    late[order] = order[last - slate + last + 1 - counts[user[order]]]  # as far from the end
    unclicked = ~is_among(pair_keys(ranked), np.unique(pair_keys(log)[log.rows.click]))
    rows = unclicked & ranked.per_row((time[soon] < _EARLY) & (time[late] >= 1 - _EARLY))
    lost = 1.0 * _held_too(ranked, soon, rows) - _held_too(ranked, late, rows)
    return bool(lost.sum() > _CLEAR * np.sqrt(lost @ lost))


def _held_too(log: Log, other: Ints, rows: Bools) -> Bools:
    """For each of these rows, whether its item is also in its slate's `other`."""
    held = log.per_row(np.arange(log.n_slates)) * log.n_items + log.rows.item
    return is_among((log.per_row(other) * log.n_items + log.rows.item)[rows], np.sort(held))


def _looseness(log: Log, overlap: float, slate_size: int) -> dict[str, Any]:
    """The softmax whose slates repeat themselves as often as the real ones did."""
    size = min(ceil(log.slates.size.mean() - 0.5), slate_size)
    pool = min(max(100, slate_size), max(int(log.catalogue.live(log.end // 2).sum()), slate_size))
    if overlap >= _NEARLY_FIXED:
        return {"kind": "epsilon_greedy"}
    shown = (softmax_placement(pool, size, heat).sum(axis=1) for heat in _TEMPERATURES)
    overlaps = [float(chance @ chance) / size for chance in shown]
    temperature = np.interp(-overlap, np.negative(overlaps), _TEMPERATURES)
    return {"kind": "softmax", "temperature": round(float(temperature), 2), "pool": pool}


def _first_impressions(log: Log, at_random: Bools) -> Covariates:
    """What the logger knew before it saw an answer, which may be more than the log holds."""
    keys, first = np.unique(pair_keys(log), return_index=True)
    chosen = ~log.per_row(at_random)
    early = slice(0, int(_EARLY_SHARE * len(log)))
    log_popularity = np.log1p(
        np.bincount(log.rows.item[early][chosen[early]], minlength=log.n_items)
    )
    users, items = (np.zeros((n, 0), np.float32) for n in (log.n_users, log.n_items))
    return Covariates(
        log_popularity / max(log_popularity.max(), 1),
        users,
        items,
        np.zeros(0),
        keys[chosen[first]],
    )
