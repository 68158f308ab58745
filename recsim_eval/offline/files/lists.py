"""A system's rows as ranked lists."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Ints
from recsim_eval.offline.files.inputs import Run
from recsim_eval.offline.files.selection import group_rows, select_rows
from recsim_eval.offline.hits import Judgements


@dataclass(frozen=True)
class Lists:
    """The top of each list, and whatever ties with its last item: an entry per place."""

    run: Run
    offsets: Ints  # per user
    row: Ints  # in the run
    pair: Ints  # in the answers, or -1
    lengths: Ints  # per user, of the whole list
    repeated: Bools  # per user: whether an item was listed twice
    seen: Bools  # per user: whether a listed item is in their history

    @cached_property
    def user(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), np.diff(self.offsets))

    @cached_property
    def rank(self) -> Ints:
        return np.arange(1, len(self.row) + 1) - self.offsets[self.user]

    @cached_property
    def tied(self) -> Bools:
        """Whether each place ties with the one above it."""
        merit = self.run.merit[self.row]
        tied: Bools = (merit == np.roll(merit, 1)) & (self.rank > 1)
        return tied

    def per_pair(self, per_place: Ints, n_pairs: int) -> Ints:
        """A value for each pair of the answers, 0 for those not listed."""
        values, listed = np.zeros(n_pairs, np.int64), np.flatnonzero(self.pair >= 0)
        values[self.pair[listed]] = per_place[listed]
        return values

    def ties(self, n_pairs: int) -> tuple[Ints, Ints]:
        """For each pair, the first rank of its tie and how many items are in that."""
        tie, heads = np.cumsum(~self.tied) - 1, np.flatnonzero(~self.tied)
        start, size = self.rank[heads], np.diff(heads, append=len(tie))
        return self.per_pair(start[tie], n_pairs), self.per_pair(size[tie], n_pairs)

    def table(self, k: int) -> Ints:
        """The top k as (users, ranks), padded with -1."""
        items = np.full((len(self.lengths), min(k, int(self.lengths.max()))), -1, np.int32)
        top = self.rank <= k
        items[self.user[top], self.rank[top] - 1] = self.run.pairs.item[self.row[top]]
        return items


def rank_rows(
    run: Run,
    depth: int,
    priority: Ints,
    answers: Judgements,
    history: Judgements,
    remove_seen: bool,
) -> Lists:
    """A tie goes to the item of higher priority, then to the earlier row."""
    n_users, n_rows = answers.n_users, len(run.merit)
    user, item = _unsigned(run.pairs.user), _unsigned(run.pairs.item)
    bounds, order = np.zeros((n_users, 2), np.int64), np.empty(n_rows, np.uint32)
    group_rows(user, bounds, order)
    offsets, tally = np.zeros(n_users + 1, np.int64), np.zeros((3, n_users), np.int64)
    row, pair = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    select_rows(
        (bounds, order, item, _frozen(run.merit, np.float64), priority.astype(np.int64)),
        _item_sets(answers),
        _item_sets(history),
        remove_seen,
        depth,
        (offsets, row, pair, tally),
    )
    kept = slice(offsets[-1])
    return Lists(run, offsets, row[kept], pair[kept], tally[0], tally[1] > 0, tally[2] > 0)


def _unsigned(codes: Ints) -> Ints:
    return _frozen(codes, np.int32).view(np.uint32)


def _frozen(values: Array, kind: type[np.generic]) -> Array:
    """One array type for the kernel whatever the source, so that it is compiled once."""
    view = np.ascontiguousarray(values, kind).view()
    view.flags.writeable = False
    return view


def _item_sets(pairs: Judgements) -> tuple[Ints, Ints]:
    counts = np.bincount(pairs.user, minlength=pairs.n_users)
    return np.append(0, np.cumsum(counts)), pairs.item.astype(np.int64)
