"""A system's rows as ranked lists, prepared for the scorecard.

The kernels find the top of each list without sorting the rest. Their users, items and rows are
unsigned, which spares numba a check for negative indices.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import Z_95
from recsim_eval.core.jit import helper, kernel
from recsim_eval.offline.api.files import unusual_score
from recsim_eval.offline.api.inputs import Run, Scoring
from recsim_eval.offline.system import Hits, Holdout, Judgements, System, shuffled_hits
from recsim_eval.readers.ranked_lists import rising

MAX_PLACES = 200_000_000
_FEW = 64  # up to this many scores, comparing all with all beats a sort, which has to branch


@dataclass(frozen=True)
class TopRows:
    """The top of each list, and whatever ties with its last item: an entry per place."""

    run: Run
    depth: int
    offsets: Ints  # per user
    row: Ints  # in the run
    pair: Ints  # in the answers, or -1
    lengths: Ints  # per user, of the whole list
    repeated: Bools  # per user: whether an item was listed twice
    seen: Bools  # per user: whether a listed item is in their history

    @property
    def has_list(self) -> Bools:
        found: Bools = (self.lengths > 0) | self.seen
        return found

    @cached_property
    def user(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), np.diff(self.offsets))

    @cached_property
    def rank(self) -> Ints:
        return np.arange(1, len(self.row) + 1) - self.offsets[self.user]

    @cached_property
    def tied(self) -> Bools:
        """Whether each place ties with the one above it."""
        merit = self.run.rows.merit[self.row]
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
        n_users, width = len(self.lengths), min(k, int(self.lengths.max()))
        if n_users * width > MAX_PLACES:
            raise InputError(
                f"{n_users:,} users at k = {k} is more than the {MAX_PLACES:,} places that "
                "metrics of whole lists can hold. Use a smaller k, or pick metrics with --only."
            )
        items = np.full((n_users, width), -1, np.int32)
        top = self.rank <= k
        items[self.user[top], self.rank[top] - 1] = self.run.pairs.item[self.row[top]]
        return items


def rank_rows(run: Run, deepest: float, holdout: Holdout) -> TopRows:
    """A tie goes to the item of higher priority, then to the earlier row."""
    answers, conventions = holdout.answers, holdout.conventions
    if not run.order_is_stated:
        _check_direction(run, answers)
    depth = int(min(deepest, len(run.rows.merit)))
    priority = holdout.priority * (conventions.ties != "row")
    n_users, n_rows = answers.n_users, len(run.rows.merit)
    user, item = _unsigned(run.pairs.user), _unsigned(run.pairs.item)
    bounds, order = np.zeros((n_users, 2), np.int64), np.empty(n_rows, np.uint32)
    group_rows(user, bounds, order)
    offsets, tally = np.zeros(n_users + 1, np.int64), np.zeros((3, n_users), np.int64)
    row, pair = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    select_rows(
        (bounds, order, item, _frozen(run.rows.merit, np.float64), priority.astype(np.int64)),
        _item_sets(answers),
        _item_sets(holdout.seen),
        conventions.seen == "remove",
        depth,
        (offsets, row, pair, tally),
    )
    kept = slice(offsets[-1])
    return TopRows(run, depth, offsets, row[kept], pair[kept], tally[0], tally[1] > 0, tally[2] > 0)


def _check_direction(run: Run, answers: Judgements) -> None:
    """Ask which way is better, where the rows' order or the column's name leaves that in doubt.

    The relevant items settle it: a model that has learnt anything puts them high in its lists.
    """
    rise, unusual = rising(run.rows), unusual_score(run.rows)
    if rise is None and unusual is None:
        return
    user, width = run.pairs.user.astype(np.int64), answers.n_items
    wanted = (answers.user * width + answers.item)[answers.relevant]
    lists = pd.Series(run.rows.merit).groupby(user)
    height = (lists.rank() - (lists.transform("size") + 1) / 2).to_numpy()  # above the middle
    height = height[np.isin(user * width + run.pairs.item, wanted)]
    if rise and (rise.counts or height.sum() <= 0):
        raise InputError(
            f"{rise.text} If each list's first row is its best, pass --order-by row. If that "
            f"is its worst, pass --order-by {run.rows.ordered_by}."
        )
    if unusual and height.sum() < -Z_95 * np.sqrt(height @ height):
        raise InputError(
            f'{run.pairs.label}: relevant items have low values of "{unusual}", as they '
            f"would of a distance. If lower is better, pass --column rank={unusual} in "
            "place of score; if higher is, pass --order-by score."
        )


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


def as_system(lists: TopRows, context: Scoring) -> System:
    holdout, conventions = context.holdout, context.holdout.conventions
    scored = (
        context.judged
        & (lists.has_list | (conventions.no_list == "zero"))
        & ((holdout.answers.n_relevant > 0) | (conventions.no_relevant == "zero"))
    )
    return System(
        holdout,
        holdout.answers,
        find=_finder(lists, len(holdout.answers.user), conventions.ties == "average"),
        top=lists.table,
        lengths=lists.lengths,
        scored=scored,
        served=scored,
        predictions=_predictions(lists.run, holdout.answers),
    )


def _finder(lists: TopRows, n_pairs: int, shuffled: bool) -> Callable[[Judgements], Hits]:
    if shuffled:
        starts, sizes = lists.ties(n_pairs)
        return lambda answers: shuffled_hits(answers, starts, sizes, lists.depth)
    ranks = lists.per_pair(lists.rank, n_pairs)
    return lambda answers: answers.hits(ranks)


def _predictions(run: Run, answers: Judgements) -> Floats | None:
    """For each pair of the truth, or NaN. Of several for one pair, the highest counts."""
    if (prediction := run.prediction) is None:
        return None
    keys = answers.user * answers.n_items + answers.item
    asked = run.pairs.user.astype(np.int64) * answers.n_items + run.pairs.item
    pair = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
    rated, values = keys[pair] == asked, np.full(len(keys), np.nan)
    np.fmax.at(values, pair[rated], prediction[rated])
    return values


@kernel
def group_rows(user: Ints, bounds: Ints, order: Ints) -> None:
    """A counting sort: user u has the rows order[bounds[u, 0] : bounds[u, 1]]."""
    start = 0
    while start < len(user):
        length = _run_length(user[start:])
        bounds[user[start], 1] += length
        start += length
    total = 0
    for code in range(len(bounds)):
        count = bounds[code, 1]
        bounds[code, 0] = bounds[code, 1] = total
        total += count
    start = 0
    while start < len(user):
        length, own = _run_length(user[start:]), order[bounds[user[start], 1] :]
        for step in range(length):
            own[step] = start + step
        bounds[user[start], 1] += length
        start += length


@helper
def _run_length(user: Ints) -> int:
    for length in range(len(user)):
        if user[length] != user[0]:
            return length
    return len(user)


@kernel
def select_rows(
    given: tuple[Ints, Ints, Ints, Floats, Ints],
    answers: tuple[Ints, Ints],
    history: tuple[Ints, Ints],
    remove_seen: bool,
    depth: int,
    results: tuple[Ints, Ints, Ints, Ints],
) -> None:
    """Each user's best rows in order, then those that tie with the last, with their answers."""
    bounds, order, item, merit, priority = given
    offsets, row, pair, tally = results
    # Marks per item. They only grow, so one that an earlier user left is known to be stale.
    seen_by = np.empty(len(priority), np.int32)
    pair_of = np.empty(len(priority), np.int32)
    place_of = np.empty(len(priority), np.int32)
    seen_by[:] = pair_of[:] = place_of[:] = -1
    values, scratch = np.empty(len(order), np.float64), np.empty(_FEW, np.float64)
    for user in range(len(bounds)):
        for entry in range(history[0][user], history[0][user + 1]):
            seen_by[history[1][entry]] = user
        first, top = bounds[user, 0], row[offsets[user] :]
        rows = order[first : bounds[user, 1]]
        n = 0
        for this in rows:
            listed = item[this]
            if seen_by[listed] == user:
                tally[2, user] += 1
                if remove_seen:
                    continue
            place = place_of[listed] - first
            if place < 0:
                place_of[listed] = first + n
                rows[np.uint64(n)], values[np.uint64(n)] = this, merit[this]
                n += 1
            else:
                tally[1, user] += 1
                if merit[this] > values[place]:
                    rows[place], values[place] = this, merit[this]
        tally[0, user] = n
        if depth < n and depth <= _FEW:
            n = _shortlist(rows, values[:n], scratch[:depth])
        kept = min(n, depth)
        if n > _FEW or not _place_untied(rows, values[:n], top):
            kept = _heap_sort(rows[:n], kept, item, merit, priority)
            for step in range(kept):
                top[step] = rows[step]
        for entry in range(answers[0][user], answers[0][user + 1]):
            pair_of[answers[1][entry]] = entry
        for step in range(kept):
            found = pair_of[item[top[step]]]
            pair[offsets[user] + step] = found if found >= answers[0][user] else -1
        offsets[user + 1] = offsets[user] + kept


@helper
def _shortlist(rows: Ints, values: Floats, best: Floats) -> int:
    """Move to the front the rows that could be in the top k, and count them.

    Deal the values into k piles. The least of the piles' best has at least k values that reach it.
    """
    k = len(best)
    for pile in range(k):
        best[pile] = values[pile]
    for start in range(k, len(values) - k + 1, k):
        dealt = values[start:]
        for pile in range(k):
            best[pile] = dealt[pile] if dealt[pile] > best[pile] else best[pile]
    bound = best[0]
    for pile in range(k):
        bound = best[pile] if best[pile] < bound else bound
    n = 0
    for place in range(len(values)):
        value = values[place]
        rows[np.uint64(n)], values[np.uint64(n)] = rows[place], value
        n += value >= bound
    return n


@helper
def _place_untied(rows: Ints, values: Floats, top: Ints) -> bool:
    """Put each row at the count of values above its own. That is the order, unless some tie."""
    n, total = len(values), 0
    for place in range(n):
        above, value = 0, values[place]
        for other in range(n):
            above += values[other] > value
        top[above] = rows[place]
        total += above
    return total == n * (n - 1) // 2


@helper
def _heap_sort(rows: Ints, size: int, item: Ints, merit: Floats, priority: Ints) -> int:
    """Move the best rows to the front in order, then those that tie with the last. Count both."""
    # The heap has the worst of the best rows so far at its root.
    for node in range(size // 2 - 1, -1, -1):
        _sink(rows, node, size, item, merit, priority)
    for place in range(size, len(rows)):
        if _worse(rows[0], rows[place], item, merit, priority):
            rows[0], rows[place] = rows[place], rows[0]
            _sink(rows, 0, size, item, merit, priority)
    least = merit[rows[0]]
    for last in range(size - 1, 0, -1):
        rows[0], rows[last] = rows[last], rows[0]
        _sink(rows, 0, last, item, merit, priority)
    for place in range(size, len(rows)):
        if merit[rows[place]] == least:
            rows[size] = rows[place]
            size += 1
    return size


@helper
def _sink(rows: Ints, node: int, size: int, item: Ints, merit: Floats, priority: Ints) -> None:
    this = rows[node]
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size:
            child += _worse(rows[child + 1], rows[child], item, merit, priority)
        if not _worse(rows[child], this, item, merit, priority):
            break
        rows[node] = rows[child]
        node = child
    rows[node] = this


@helper
def _worse(one: int, other: int, item: Ints, merit: Floats, priority: Ints) -> bool:
    if merit[one] != merit[other]:
        return bool(merit[one] < merit[other])
    return bool((priority[item[one]], other) < (priority[item[other]], one))
