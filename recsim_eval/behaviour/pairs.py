"""What each user has been shown of each item. Only pairs that the log holds take any room."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import kernel, unsigned
from recsim_eval.core.log import Log

_SLATES_PER_BLOCK = 1 << 17


class PairTotals(NamedTuple):
    """An entry per pair, by user and then item. A user has offsets[user] to offsets[user + 1]."""

    offsets: Ints
    item: Ints
    looks: Floats  # Σ θ
    clicks: Floats

    @classmethod
    def of(cls, log: Log, examination: Floats, worth: Floats | None = None) -> "PairTotals":
        """Each row's look counts for its `worth`, or else in full."""
        # As complex numbers, looks and clicks are added up in one pass.
        table: Any = csr_matrix((log.n_users, log.n_items)).astype(np.complex64)
        for first in range(0, log.n_slates, _SLATES_PER_BLOCK):
            part = log.select(slice(first, first + _SLATES_PER_BLOCK))
            both = examination.astype(np.complex64).take(part.rows.rank - 1)
            if worth is not None:
                both *= worth[log.offsets[first] :][: len(part)]
            both.imag = part.rows.click
            if log.weight is not None:
                both *= impressions_per_row(part, log)
            # Grouping by item and then by user sorts each user's rows, with no comparisons.
            rows = csr_matrix((both, part.rows.item, part.offsets), (part.n_slates, log.n_items))
            by_item = rows.tocsc()
            users = part.slates.user.take(by_item.indices)
            own = csc_matrix((by_item.data, users, by_item.indptr), table.shape).tocsr()
            own.sum_duplicates()
            table += own
        return cls(
            table.indptr.astype(np.int64),
            table.indices,
            table.data.real.copy(),
            table.data.imag.copy(),
        )

    @property
    def user(self) -> Ints:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def find(self, users: Ints, items: Ints) -> Ints:
        """Where each pair stands, or -1. It is quickest if each user's pairs come together."""
        return find_pairs(self.offsets, self.item, users, items)


def find_pairs(offsets: Ints, listed: Ints, users: Ints, items: Ints) -> Ints:
    """The same in any table whose items are sorted within each user's `offsets`."""
    listed, users, items = (np.asarray(column, np.int32) for column in (listed, users, items))
    by_item = np.full(int(items.max(initial=0)) + 1, -1, np.int64)
    return _find(np.asarray(offsets, np.int64), listed, users, items, by_item)


def impressions_per_row(part: Log, whole: Log) -> Floats:
    """In a thinned log, how many impressions each row stands for, if the average click is one."""
    if part.weight is None or whole.weight is None or not len(whole.clicks.row):
        return np.ones(len(part))
    return np.asarray(part.weight / whole.weight[whole.clicks.row].mean())


def at(values: Floats, found: Ints) -> Floats:
    """The values at places from `find`, and 0 for what was not found.

    >>> at(np.array([5.0, 6.0]), np.array([1, -1]))
    array([6., 0.])
    """
    if not len(values):
        return np.zeros(len(found))
    return values.take(np.maximum(found, 0)) * (found >= 0)  # negative places are slow to take


@kernel
def earlier_totals(pair: Ints, looks: Floats, click: Floats, so_far: Floats) -> Floats:
    """Each row's pair's looks and clicks before that row: (rows, 2).

    `so_far` has each pair's before the first row, and is brought up to date.
    """
    earlier = np.empty((len(pair), 2), np.float32)
    for row in range(len(pair)):
        own = pair[row]
        earlier[row, 0], earlier[row, 1] = so_far[own, 0], so_far[own, 1]
        so_far[own, 0] += looks[row]
        so_far[own, 1] += click[row]
    return earlier


@kernel
def _find(offsets: Ints, keys: Ints, users: Ints, wanted: Ints, by_item: Ints) -> Ints:
    found, stop = np.empty(len(users), np.int64), 0
    while stop < len(users):
        start, first, last = stop, offsets[users[stop]], offsets[users[stop] + 1]
        while stop < len(users) and users[stop] == users[start]:
            stop += 1
        if 16 * (stop - start) >= last - first:  # enough questions to lay the user's pairs out
            for entry in range(np.uint64(first), np.uint64(last)):
                if keys[entry] < len(by_item):
                    by_item[unsigned(keys[entry])] = entry
            for asked in range(np.uint64(start), np.uint64(stop)):
                noted = by_item[wanted[asked]]
                found[asked] = (noted + 1) * ((first <= noted) & (noted < last)) - 1
            continue
        for row in range(start, stop):
            low, span = first, last - first
            while span > 1:
                half = span // 2
                low += half * (keys[np.uint64(low + half)] <= wanted[row])
                span -= half
            found[row] = low if keys[low] == wanted[row] else -1
    return found
