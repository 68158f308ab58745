"""What each user has clicked, and so what a platform may still show them."""

from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Bools, Ints, stable_order
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.log import Log


class ItemSets(NamedTuple):
    """A set of items per user: items[offsets[user] : offsets[user + 1]]."""

    offsets: Ints
    items: Ints

    @classmethod
    def from_pairs(cls, users: Ints, items: Ints, n_users: int) -> Self:
        offsets = np.concatenate([[0], np.cumsum(np.bincount(users, minlength=n_users))])
        return cls(offsets, items[stable_order(users)].astype(np.int32))

    @classmethod
    def nothing(cls, n_users: int) -> Self:
        return cls(np.zeros(n_users + 1, np.int64), np.zeros(0, np.int32))

    @classmethod
    def barred_by(cls, log: Log) -> Self:
        """What the platform's rule keeps from each user after this log."""
        n = None if log.exclude_clicked else 0
        return cls.from_pairs(log.clicks.user[:n], log.clicks.item[:n], log.n_users)


class History(NamedTuple):
    """Each user's clicks as a linked list: latest[user], then earlier[entry], until -1."""

    latest: Ints
    length: Ints
    live: Ints  # how many of each user's clicks are on items that have not expired
    item: Ints
    earlier: Ints
    used: Ints  # one number: entries in use

    @classmethod
    def empty(cls, n_users: int) -> Self:
        item, earlier = np.zeros((2, 4 * n_users), np.int32)
        latest, length = np.full(n_users, -1, np.int32), np.zeros(n_users, np.int32)
        return cls(latest, length, length.copy(), item, earlier, np.zeros(1, np.int64))

    def copy(self) -> "History":
        return History._make(array.copy() for array in self)

    def with_room(self, clicks: int) -> Self:
        if (needed := int(self.used[0]) + clicks) <= len(self.item):
            return self
        item, earlier = (np.resize(array, 2 * needed) for array in (self.item, self.earlier))
        return self._replace(item=item, earlier=earlier)

    def extended(self, users: Ints, items: Ints) -> Self:
        """With these clicks added in order. It may be this very history, changed."""
        history = self.with_room(len(users))
        _extend(history, users.astype(np.int64), items.astype(np.int32))
        return history

    def recount(self, live: Bools) -> None:
        """Bring `live` up to date, once items have expired."""
        _count_live(self, live)

    def newest_first(self, users: Ints, starts: Ints, counts: Ints, out: Ints) -> None:
        """Write that many of each user's latest clicks into `out`, from their start on."""
        users, starts, counts = (array.astype(np.int64) for array in (users, starts, counts))
        _walk(self, users, starts, counts, out)


class Eligibility(NamedTuple):
    """What may be shown until the next platform event."""

    released: Bools  # and not expired
    released_items: Ints
    exclude_clicked: bool
    history: History

    def sizes(self, users: Ints) -> Ints:
        """How many items each user may be shown."""
        counts: Ints = len(self.released_items) - self.exclude_clicked * self.history.live[users]
        return counts

    def barred(self, users: Ints) -> ItemSets:
        """What may no longer be shown to these users. Others' sets are left empty."""
        offsets = np.zeros(len(self.history.latest) + 1, np.int64)
        offsets[users + 1] = counts = self.history.length[users] * self.exclude_clicked
        np.cumsum(offsets, out=offsets)
        items = np.empty(offsets[-1], np.int32)
        self.history.newest_first(users, offsets[users], counts, items)
        return ItemSets(offsets, items)

    def allows(self, users: Ints, items: Ints) -> Bools:
        """For each of a user's (users, k) items."""
        allowed = self.released[items]
        if self.exclude_clicked:
            allowed &= ~_holds(self.history, users.astype(np.int64), items.astype(np.int32))
        return allowed


@helper
def remember(history: History, user: int, item: int) -> None:
    entry = history.used[0]
    history.item[entry], history.earlier[entry] = item, history.latest[user]
    history.latest[user] = entry
    history.length[user] += 1
    history.live[user] += 1
    history.used[0] += 1


@kernel
def _extend(history: History, users: Ints, items: Ints) -> None:
    for click in range(len(users)):
        remember(history, users[click], items[click])


@kernel
def _count_live(history: History, live: Bools) -> None:
    for user in range(len(history.latest)):
        entry, count = history.latest[user], 0
        while entry >= 0:
            count += live[history.item[entry]]
            entry = history.earlier[entry]
        history.live[user] = count


@kernel
def _walk(history: History, users: Ints, starts: Ints, counts: Ints, out: Ints) -> None:
    """All lists take a step together, so that their waits for memory overlap."""
    rows, entries = np.empty(len(users), np.int32), np.empty(len(users), np.int32)
    left = 0
    for row in range(len(users)):
        rows[left], entries[left] = row, history.latest[users[row]]
        left += counts[row] > 0
    step = 0
    while left:
        walking, left = left, 0
        for index in range(walking):
            own, entry = np.uint32(rows[index]), np.uint32(entries[index])
            out[np.uint64(starts[own] + step)] = history.item[entry]
            rows[np.uint64(left)], entries[np.uint64(left)] = own, history.earlier[entry]
            left += counts[own] > step + 1
        step += 1


@kernel
def _holds(history: History, users: Ints, items: Ints) -> Bools:
    found = np.zeros(items.shape, np.bool_)
    for row in range(len(users)):
        entry = history.latest[users[row]]
        while entry >= 0:
            for rank in range(items.shape[1]):
                found[row, rank] |= items[row, rank] == history.item[entry]
            entry = history.earlier[entry]
    return found
