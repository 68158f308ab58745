"""What a candidate would show: ranked lists, or items that come up at random."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.history import ItemSets
from recsim_eval.core.jit import kernel, unsigned
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import top_items

_DEPTHS_IN_SLATES, _LEAST_DEPTH = np.array([8, 14, 30, 100]), 60  # of a model's lists
_UNLISTED = 255  # so places are told apart down to this one
_TOP_PLACES = 3.0  # added to a place before its log is taken, so that the first is not extreme


class Rankings(NamedTuple):
    """An entry per user and item, by user and then best first."""

    user: Ints | None  # None for one list that serves everybody
    item: Ints
    score: Floats | None = None

    @classmethod
    def of_table(cls, users: Ints, lists: Ints) -> "Rankings":
        """From (users, depth) items, padded with -1."""
        listed = lists >= 0
        return cls(
            users.astype(np.int32).repeat(listed.sum(axis=1)), lists[listed].astype(np.int32)
        )

    @classmethod
    def of_model(cls, model: Model, log: Log, first_slate: int, days: float) -> "Rankings":
        """As they stood at that slate, and deep enough to last a test of that many days."""
        train, size = log.select(slice(0, first_slate)), int(min(log.rows.rank.max(), 100))
        slates = np.bincount(log.slates.user, minlength=log.n_users)
        leaving = 3 * len(log.clicks.row) / log.n_slates * log.exclude_clicked
        needed = 2 * size + leaving * slates * days / (log.end - log.start)
        depths = np.minimum(np.maximum(size * _DEPTHS_IN_SLATES, _LEAST_DEPTH), log.n_items)
        depth = depths[np.searchsorted(depths[:-1], needed)] * (slates > 0)
        rule = (
            log.catalogue.live_during(log.slates.time[first_slate], log.end),
            ItemSets.barred_by(train),
        )
        parts = []
        for deep in np.unique(depth[depth > 0]):
            users = np.flatnonzero(depth == deep)
            parts.append(cls.of_table(users, top_items(model, users, int(deep), *rule))[:2])
        user, item = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(user, kind="stable")
        return cls(user[order], item[order])

    @property
    def place(self) -> Ints:
        """From 0."""
        places = np.arange(len(self.item), dtype=np.int32)
        if self.user is not None and len(places):
            opens = np.append(True, self.user[1:] != self.user[:-1])
            starts = np.flatnonzero(opens).astype(np.int32)
            places -= np.repeat(starts, np.diff(starts, append=len(places)))
        return places

    def keeping(self, kept: Bools) -> "Rankings":
        return Rankings._make(None if column is None else column[kept] for column in self)

    def of_users(self, users: Ints, depth: Ints | int) -> tuple[Ints, Ints]:
        """The top of each one's list: a position in `users`, and an item."""
        if self.user is None:
            first, last = np.zeros(len(users), np.int64), np.full(len(users), len(self.item))
        else:
            asked = users.astype(self.user.dtype)  # or the whole column would be converted
            first, last = (np.searchsorted(self.user, asked, side) for side in ("left", "right"))
        length = np.minimum(last - first, depth)
        unit = np.repeat(np.arange(len(users)), length)
        place = np.arange(len(unit)) - (np.cumsum(length) - length)[unit]
        return unit, self.item[first[unit] + place]


class RandomPolicy(NamedTuple):
    """An entry per item that may come up, by user. Slates are drawn independently."""

    user: Ints | None  # None for one policy that serves everybody
    item: Ints
    looks: Floats  # in each slate: Σ over ranks of chance × examination

    @classmethod
    def uniform(cls, log: Log) -> "RandomPolicy":
        """Over the items that the log shows, and that are still live at its end."""
        shown = np.bincount(log.rows.item, minlength=log.n_items) > 0
        items = np.flatnonzero(shown & log.catalogue.live(log.end))
        return cls(None, items, np.full(len(items), 1 / max(len(items), 1)))

    def ranked(self) -> Rankings:
        """Its items by exposure. They have no order if they are all alike."""
        user = np.zeros(len(self.item), np.int32) if self.user is None else self.user
        order = np.lexsort((self.item, -self.looks, user))[
            : len(user) * (len(np.unique(self.looks.round(12))) > 1)
        ]
        return Rankings(None if self.user is None else user[order], self.item[order])


class Production(NamedTuple):
    """The policy that made the log, as it stood at the end."""


Candidate = Rankings | RandomPolicy | Production


def ranked(candidate: Candidate) -> Rankings | None:
    """Its order, if it has one that can be tested on held-out rows."""
    if isinstance(candidate, Production):
        return None
    order = candidate.ranked() if isinstance(candidate, RandomPolicy) else candidate
    return order if len(order.item) else None


def by_content(rankings: Mapping[str, Rankings]) -> list[str]:
    """Their names, in an order that neither the names nor their given order affects."""
    return sorted(rankings, key=lambda name: crc32(rankings[name].item.astype(np.int32).data))


class Heights:
    """How high each candidate ranks any pair: about the log of its list's length over the place.

    That is in step with a score whose upper tail is exponential. An unlisted pair is at 0.
    """

    def __init__(self, rankings: Sequence[Rankings], n_users: int, n_items: int) -> None:
        self._rankings, self._n_items = rankings, n_items
        self._lists: list[tuple[Ints, Ints, Ints, Floats]] = []
        for user, item, score in rankings:
            offsets = np.array([0, len(item)])
            if user is not None:
                offsets = np.searchsorted(user, np.arange(n_users + 1, dtype=user.dtype))
            lists = max(int(np.count_nonzero(np.diff(offsets))), 1)
            beyond = 2 * min(len(item) / lists, _UNLISTED) + _TOP_PLACES
            heights = np.maximum(np.log(beyond / (np.arange(_UNLISTED) + _TOP_PLACES)), 0)
            place = Rankings(user, item).place
            if user is not None and score is not None and len(item):
                place = _by_score(user, score, place, lists)
            place = np.minimum(place, _UNLISTED).astype(np.uint8)
            heights = np.append(heights, 0).astype(np.float32)
            self._lists.append((offsets, np.asarray(item, np.int32), place, heights))

    def __len__(self) -> int:
        return len(self._lists)

    def of(self, users: Ints, items: Ints) -> Floats:
        """(candidates, pairs). It is quickest if each user's pairs come together."""
        found, items = np.empty((len(self), len(users)), np.float32), np.asarray(items, np.int32)
        users = np.asarray(users, np.int32)
        for own, one, lists in zip(found, self._rankings, self._lists, strict=True):
            _look_up(*lists, users * (one.user is not None), items, self._n_items, own)
        return found


@kernel
def _look_up(
    offsets: Ints,
    listed: Ints,
    place: Ints,
    heights: Floats,
    users: Ints,
    items: Ints,
    n_items: int,
    found: Floats,
) -> None:
    """Each item's entry is noted for one user at a time, and those of earlier users are ignored."""
    by_item, user, first, last = np.full(n_items, -1, np.int32), -1, 0, 0
    for row in range(len(users)):
        if users[row] != user:
            user, first, last = users[row], offsets[users[row]], offsets[users[row] + 1]
            for entry in range(np.uint64(first), np.uint64(last)):
                by_item[unsigned(listed[entry])] = entry
        noted = by_item[unsigned(items[row])]
        is_own = (first <= noted) & (noted < last)  # which cannot be foreseen, so is no branch
        found[row] = heights[place[unsigned(noted * is_own)]] * is_own if last else 0


def _by_score(user: Ints, score: Floats, place: Ints, lists: int) -> Ints:
    """The place that each score would have in an average list, once users' levels are set aside."""
    level = np.bincount(user, score) / np.maximum(np.bincount(user), 1)
    above = score - level[user]
    every = 1 + len(above) // 200_000
    pooled = np.sort(-above[::every])
    return np.asarray(
        np.searchsorted(pooled, -above) * (len(place) / len(pooled) / lists), np.int64
    )
