"""Groups a log's rows into slates and sessions."""

import numpy as np

from recsim_eval.core.arrays import Bools, Ints
from recsim_eval.readers.factorise import combine
from recsim_eval.readers.log_rows import LogRows

_LONGEST_SLATE = 32_766


def assign_slates(rows: LogRows) -> None:
    """Make session and slate ids unique across the log, and fill in what can be worked out."""
    values = rows.values
    if "session" in values and "user" in values:
        values["session"] = combine(values["user"], values["session"])
    elif "session" in values:
        values["user"], rows.ids["user"] = values["session"], rows.ids["session"]
        rows.note("there is no user column, so each session counts as a user")
    owners = [values[role] for role in ("user", "session") if role in values]
    if "slate" in values:
        values["slate"] = _unique_slates(rows, combine(values["slate"], *owners))
    elif owners and {"time", "rank"} <= values.keys():
        slate = combine(*owners, values["time"])
        if not _repeats(slate, values["rank"]).any() and slate.max() + 1 < len(rows):
            values["slate"] = slate
            rows.note("there is no slate column, so rows with one user and time form a slate")
    if "slate" in values and "rank" not in values:
        values["rank"] = _places(values["slate"])
        too_long = values["rank"] > _LONGEST_SLATE
        rows.refuse("rank", too_long, " by the order of rows: a slate cannot be that long.")
        rows.note("there are no ranks, so rows keep their order within a slate")


def _unique_slates(rows: LogRows, slate: Ints) -> Ints:
    values = rows.values
    if "rank" not in values or not _repeats(slate, values["rank"]).any():
        return slate
    if "time" in values:  # the id may be reused, as a page's or a widget's is
        slate = combine(slate, values["time"])
        rows.note("a slate id is used more than once, so its time tells slates apart")
    rows.refuse(
        "rank",
        _repeats(slate, values["rank"]),
        ", which an earlier row of the same slate has too. Remove repeated rows, or name the "
        "column that tells slates apart with --column slate=HEADER.",
    )
    return slate


def _repeats(slate: Ints, rank: Ints) -> Bools:
    """Whether an earlier row has the same slate and rank."""
    pairs = slate.astype(np.int64) * (_LONGEST_SLATE + 2) + rank
    order = np.argsort(pairs, kind="stable")
    repeats = np.zeros(len(pairs), bool)
    repeats[order[1:][np.diff(pairs[order]) == 0]] = True
    return repeats


def _places(slate: Ints) -> Ints:
    """Each row's place in its slate, from 1.

    >>> _places(np.array([1, 0, 1, 1])).tolist()
    [1, 1, 2, 3]
    """
    sizes = np.bincount(slate)
    places = np.empty(len(slate), np.int64)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    places[np.argsort(slate, kind="stable")] = np.arange(1, len(slate) + 1) - starts
    return places
