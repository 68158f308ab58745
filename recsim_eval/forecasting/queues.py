"""Lays out what each kind of candidate would show, as the queues of items that `play` serves.

A ranked list is one queue for each user, and fills whole slates. A policy that draws its items at
random is many queues of two: an item with a share of each slate, and what would take its place.
"""

from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.looks import of_rows
from recsim_eval.behaviour.pairs import at, impressions_per_row
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.forecasting.held_out import HeldOut
from recsim_eval.forecasting.playing import CLICK_ABOVE, LOOKALIKES, Multipliers
from recsim_eval.forecasting.rankings import Candidate, Production, RandomPolicy, Rankings
from recsim_eval.forecasting.response import Response

_ITEMS_DRAWN = 24  # that stand for a random policy's, for each user
_DEEPEST_RANK = 100


class Site(NamedTuple):
    """How slates are served, as the log shows it, and the users who are played."""

    held_out: HeldOut
    filled: Floats  # how many impressions a slate has at each rank
    returning: bool = True  # if not, the test's users are new ones, who are only like the log's
    shown_leave: bool = False  # whether an item is never shown to a user twice
    users: Ints = np.zeros(0, np.int32)

    @classmethod
    def of(cls, held_out: HeldOut, returning: bool = True, shown_leave: bool = False) -> "Site":
        recent = held_out.log
        reached = np.bincount(recent.rows.rank - 1, impressions_per_row(recent, held_out.whole))
        filled = reached[:_DEEPEST_RANK] / max(reached.max(), recent.n_slates)
        return cls(held_out, filled, returning, shown_leave)

    @property
    def clicked_leave(self) -> bool:
        return self.held_out.whole.exclude_clicked

    def history(self, unit: Ints, item: Ints) -> Floats:
        """Each pair's looks and clicks at the log's end: (pairs, 2)."""
        pairs = self.held_out.model.whole
        found = pairs.find(self.users[unit], item)
        return np.column_stack([at(pairs.looks, found), at(pairs.clicks, found)]) * self.returning

    def attention(self, examination: Floats) -> Floats:
        """The looks at each rank of a slate."""
        return examination[: len(self.filled)] * self.filled


class Queues(NamedTuple):
    """Queue j has the entries offsets[j] to offsets[j + 1]. `play` says what the rest mean."""

    unit: Ints  # by queue: a position in the site's `users`
    pace: Floats
    weight: Floats  # by queue: how many like it it stands for
    offsets: Ints
    item: Ints  # by entry
    history: Floats
    theta: Floats
    looks: Floats
    multipliers: Multipliers
    are_lists: bool


def queues_of(candidate: Candidate, site: Site, response: Response, depth: Ints) -> Queues:
    """A list is cut to each user's `depth`."""
    if isinstance(candidate, Rankings):
        return _of_lists(candidate, site, response, depth)
    if isinstance(candidate, Production):
        return _in_twos(site, response, *_of_production(site, response), logger_chooses=True)
    return _in_twos(site, response, *_of_random_policy(candidate, site, response))


def _of_lists(rankings: Rankings, site: Site, response: Response, depth: Ints) -> Queues:
    log, pairs, n = site.held_out.whole, site.held_out.model.whole, len(site.users)
    barred = (
        np.diff(pairs.offsets)
        if site.shown_leave
        else np.bincount(log.clicks.user, minlength=log.n_users)
    )
    reach = log.n_items if log.catalogue.turns_over else depth + barred[site.users]
    unit, item = rankings.of_users(site.users, reach)
    history = site.history(unit, item)
    used = (history[:, 0] > 0) & site.shown_leave | (history[:, 1] > 0) & site.clicked_leave
    kept = np.flatnonzero(~used & (log.catalogue.expiry[item] > log.end))
    kept = kept[Rankings(unit[kept], item[kept]).place < depth[unit[kept]]]
    return Queues(
        np.arange(n), np.ones(n), np.ones(n), np.searchsorted(unit[kept], np.arange(n + 1)),
        item[kept], history.take(kept, axis=0), site.attention(response.examination),
        site.attention(site.held_out.examination),
        Multipliers.of(response.of_circumstances, len(site.filled), False), are_lists=True,
    )  # fmt: skip


def _in_twos(
    site: Site,
    response: Response,
    unit: Ints,
    items: Ints,
    histories: Floats,
    pace: Floats,
    weight: Floats,
    logger_chooses: bool = False,
) -> Queues:
    """What a slate's other items do to one is taken to be what they did in the log."""
    held_out, effects = site.held_out, response.of_circumstances.copy()
    in_a_slate = [LOOKALIKES, CLICK_ABOVE]
    shift = effects[in_a_slate] @ held_out.circumstances.terms()[in_a_slate]
    usual = np.average(np.exp(shift), weights=held_out.weight * response.examination[held_out.rank])
    effects[in_a_slate] = 0
    looks = site.attention(held_out.examination).sum() / site.attention(response.examination).sum()
    return Queues(
        unit, pace, weight, 2 * np.arange(len(unit) + 1), items.ravel(), histories.reshape(-1, 2),
        np.array([usual]), np.array([looks * (not site.shown_leave)]),
        Multipliers.of(effects, 1, logger_chooses), are_lists=False,
    )  # fmt: skip


def _of_production(site: Site, response: Response) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """The logger's exposure of each pair, from the user's recent impressions.

    As in Good–Turing smoothing, the seldom shown pairs give up a share to those that the logger
    would show and has not yet. They stand for those too, as they were before they came up. The
    user's newest pairs stand for whatever takes the place of an item that is clicked.
    """
    held_out, log = site.held_out, site.held_out.whole
    latest = np.zeros(log.n_users, np.int64)
    latest[log.slates.user] = np.arange(log.n_slates)
    lately = np.arange(log.n_slates) >= np.minimum(latest, held_out.first_slate)[log.slates.user]
    lately &= np.isin(log.slates.user, site.users)
    recent, rows = log.select(lately), log.per_row(lately)
    keys = recent.per_row(np.searchsorted(site.users, recent.slates.user)) * log.n_items
    keys, first_row, pair, count = np.unique(
        keys + recent.rows.item, return_index=True, return_inverse=True, return_counts=True
    )
    unit, item = np.divmod(keys, log.n_items)
    rank, stands_for = recent.rows.rank - 1, impressions_per_row(recent, log)
    examined = response.examination[rank] * stands_for
    exposure = np.bincount(pair, examined)
    reached = examined * of_rows(held_out.model.looks.reached, rows)
    reach = np.tile(np.bincount(pair, reached) / exposure, 2)
    unseen = _discount(recent, first_row, site.clicked_leave)
    discount = np.minimum(unseen / np.mean(1 / count) / count**2, 1)

    now = site.history(unit, item)
    looks = held_out.examination[rank] * of_rows(held_out.model.looks.worth, rows)
    since = looks * stands_for, recent.rows.click * stands_for
    then = np.maximum(now - np.column_stack([np.bincount(pair, x) for x in since]), 0)
    gone = (now[:, 1] > 0) & site.clicked_leave | (log.catalogue.expiry[item] <= log.end)
    place, own = Rankings(unit, item).place, np.arange(len(unit))
    newest_third = place % np.maximum(np.bincount(unit)[unit] // 3, 1)
    new = np.lexsort((-first_row, unit))[own - place + newest_third]
    if not site.returning or site.shown_leave:  # then all that it shows is new
        new, discount = own, np.ones(len(own))

    pace = np.append(exposure * (1 - discount) * np.where(gone, 1e-6, 1), exposure * discount)
    first, unit = np.append(np.where(gone, new, own), own), np.tile(unit, 2)
    pace *= site.attention(response.examination).sum() / np.bincount(unit, pace)[unit]
    pace *= reach
    history = np.vstack([np.where(gone[:, None], then[new], now), then])
    items = np.column_stack([item[first], np.tile(item[new], 2)])
    histories = np.stack([history, np.tile(then[new], (2, 1))], axis=1)
    return unit, items, histories, np.minimum(pace, 1), np.maximum(pace, 1)


def _discount(log: Log, first_rows: Ints, clicked_leave: bool) -> float:
    """The impressions to set aside per pair, as users' last slates show it, clicks aside."""
    order = np.argsort(log.slates.user, kind="stable")
    user, slates = log.slates.user[order], np.bincount(log.slates.user)
    ends = np.flatnonzero((np.diff(user, append=-1) != 0) & (slates[user] > 1))
    new = np.bincount(np.searchsorted(log.offsets, first_rows, "right") - 1, minlength=log.n_slates)
    replaced = np.bincount(log.clicks.slate, minlength=log.n_slates)[order[ends - 1]].sum()
    earlier = np.bincount(log.slates.user, new)[user[ends]] - new[order[ends]]
    expected = np.sum(earlier / (slates[user[ends]] - 1))
    return (
        float(np.clip((new[order[ends]].sum() - replaced * clicked_leave) / expected, 0, 1))
        if expected
        else 0.5
    )


def _of_random_policy(
    policy: RandomPolicy, site: Site, response: Response
) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """For each user, a systematic sample of the policy's items, by their exposure."""
    users, ends = site.users, np.append(0, np.cumsum(policy.looks))
    first, last = np.zeros(len(users), np.int64), np.full(len(users), len(policy.item))
    if policy.user is not None:
        first, last = (
            np.searchsorted(policy.user, users),
            np.searchsorted(policy.user, users, "right"),
        )
    unit = np.repeat(np.flatnonzero(last > first), _ITEMS_DRAWN)
    start = site.held_out.stream.child("items").uniform(users[unit])
    point = (np.arange(len(unit)) % _ITEMS_DRAWN + start) / _ITEMS_DRAWN
    total = ends[last[unit]] - ends[first[unit]]
    entry = np.searchsorted(ends, ends[first[unit]] + total * point, "right") - 1
    entry = np.clip(entry, first[unit], last[unit] - 1)
    item, slate = policy.item[entry], site.attention(response.examination).sum()
    history, pace = site.history(unit, item), np.minimum(policy.looks[entry] * slate / total, 1)
    used = (history[:, 1:] > 0) & site.clicked_leave
    histories = np.stack([np.where(used, 0, history), 0 * history], axis=1)
    return unit, np.column_stack([item, item]), histories, pace, slate / _ITEMS_DRAWN / pace
