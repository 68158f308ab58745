"""The one reader of ranked lists: which rows are recommendations, whose, and in what order.

`metrics`, `evaluate` and `kind: file` each bring their own `OrderRule`.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import lgamma, log
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.ids import report_lookalikes
from recsim_eval.readers.names import listed
from recsim_eval.readers.sheet import Column
from recsim_eval.readers.table import Field, Table

MAX_SYSTEMS = 100
_SYSTEM_NAMES = (
    "system", "algorithm", "algo", "recommender", "model", "ranker", "method", "run", "policy",
    "system_name", "algorithm_name", "model_name", "run_name", "system_id", "model_id", "run_id",
    "model_version", "variant",
)  # fmt: skip
# Padding may have no rank or score, so blanks are refused only once it is gone.
LIST_FIELDS = {
    "user": Field("id"),
    "item": Field("id"),
    "score": Field("number", False, blanks=True, spare=True, minus_inf=True),
    "rank": Field("number", False, blanks=True, spare=True),
    "system": Field("id", False, _SYSTEM_NAMES, blanks=True, spare=True),
}
_PADDING = ("-1", "-1.0", "[PAD]", "<PAD>", "<pad>")
_LEAST_ORDERS = 30  # ways to order the rows, before one of them is taken to mean something
_MASKED = -3.4e38  # just above the least float32, which libraries write for minus infinity


class OrderRule(NamedTuple):
    by: tuple[str, ...]  # the first of these columns that the file has; none for the rows' order
    if_absent: str  # what to say after the name of a file that has none of them
    if_contradicted: str  # how to have the other column give the order


class RankedRows(NamedTuple):
    """One system's recommendations."""

    table: Table
    ordered_by: str  # score, rank or row
    merit: Floats  # per row; higher is better
    rank: Floats | None  # as the file has it
    misranked: Ints  # the rows whose score beats that of the rank above


class Rise(NamedTuple):
    text: str
    counts: bool  # whether the values go 1, 2, 3 in every list, which no model's scores do


def read_lists(table: Table, rule: OrderRule, real_items: Array) -> RankedRows:
    """The lists of a table that was read with `LIST_FIELDS`, and must hold only one system."""
    systems = read_systems(table, rule, real_items)
    if len(systems) > 1:
        raise InputError(
            f'{table.label} holds {len(systems)} systems: its "{table.roles["system"]}" column has '
            f"{listed(list(systems), 4)}. Give each a file of its own or, if the rows make one "
            "list, drop that column."
        )
    lists = systems[""]
    if (rise := rising(lists)) and (rise.counts or not _in_order_of_ids(lists.table)):
        raise InputError(
            f"{rise.text} If lower is better, call that column rank and give no score. If higher "
            "is better, put each list's best row first."
        )
    return lists


def read_systems(
    table: Table, rule: OrderRule, real_items: Array, *, system_named: bool = False
) -> Mapping[str, RankedRows]:
    """Each system in order of first appearance, or one called "" if the table names no others.

    An id in `real_items` is never taken for padding.
    """
    table = _without_padding(table, real_items)
    by = next((role for role in rule.by if table.roles.get(role) is not None), "row")
    if by == "row" and rule.by:
        raise InputError(f"{table.label} {rule.if_absent}")
    for role in ("score", "rank"):
        try:
            require_numbers(table, role)
        except InputError as error:
            if role == by:
                raise
            text = f"{error} The order does not need that column, so it was left unread."
            warn("unread_column", text)
            table = replace(table, frame=table.frame.drop(columns=role, errors="ignore"))
    parts = _by_system(table, system_named)
    return {name: _ranked(part, by, rule) for name, part in parts.items()}


def rising(lists: RankedRows) -> Rise | None:
    """Whether every list has its worst row first, which rows in no order seldom would.

    Lists are written best first, so the column that gives the order is probably upside down.
    """
    merit, user = lists.merit, _users(lists.table)
    whole_ranks = lists.ordered_by == "rank" and (merit[:1000] % 1 == 0).all()
    agree = lists.ordered_by == "score" and lists.rank is not None and not len(lists.misranked)
    if whole_ranks or agree or (_steps(user[:1000], merit[:1000])[1] < 0).any():
        return None
    owner, step = _steps(user, merit)
    orders = sum(lgamma(rises + 2) for rises in np.bincount(owner[step > 0]))
    if (step < 0).any() or orders < log(_LEAST_ORDERS):
        return None
    table, by = lists.table, lists.ordered_by
    way = "rises down every list, as a rank or a distance does"
    way = way if by == "score" else "falls down every list, as a score does"
    counts = bool((step == 1).all()) and merit.min() in (0, 1)
    return Rise(f'{table.label}: "{table.roles[by]}" was read as a {by}, but {way}.', counts)


def _steps(user: Ints, values: Array) -> tuple[Ints, Array]:
    """The change from each row to the next of the same user, and whose it is."""
    order = np.argsort(user, kind="stable")
    same = user[order][1:] == user[order][:-1]
    return user[order][1:][same], np.diff(values[order])[same]


def _in_order_of_ids(table: Table) -> bool:
    """Rows that are sorted by item say nothing about which way scores run."""
    items = table.frame["item"].cat
    ids = items.categories
    place = text_order(ids.str.zfill(int(ids.str.len().max())).to_numpy(object))
    return bool((_steps(_users(table), place[items.codes])[1] > 0).all())


def require_numbers(table: Table, role: str) -> None:
    """Refuse a rank or score column that could not be read, or has a blank."""
    if role in table.unreadable:
        raise table.unreadable[role]
    if role in table.frame and (blank := np.isnan(table.frame[role].to_numpy())).any():
        column = Column(table.roles[role] or role, pa.array(table.frame[role]), table.where)
        column.refuse(blank, ", but must be a number. Fill it in, or remove the row.")


def text_order(ids: Array) -> Ints:
    """Each id's place when they are sorted as text, byte by byte, as trec_eval breaks ties."""
    return np.asarray(pc.rank(pa.array(ids, pa.large_string())), np.int64)


def in_order(user: Ints, item: Ints, merit: Floats, priority: Ints) -> tuple[Ints, Ints]:
    """The rows by user and best first, and those left out for repeating an item of their list.

    A tie goes to the row of higher priority, then to the earlier row.

    >>> in_order(np.zeros(3), np.array([7, 8, 7]), np.array([1.0, 2.0, 2.0]), np.array([0, 1, 0]))
    (array([1, 2]), array([0]))
    """
    order = np.argsort(user, kind="stable")
    users, merits = user[order], merit[order]
    # Most files list each user's items best first, with no ties, and need no other sorting.
    if not np.all((users[1:] != users[:-1]) | (merits[1:] < merits[:-1])):
        order = np.lexsort((-priority, -merit, user))
    repeated = np.zeros(len(order), bool)
    if _may_repeat(user, item):
        repeated = pd.DataFrame({"user": users, "item": item[order]}).duplicated().to_numpy()
    return order[~repeated], order[repeated]


def _may_repeat(user: Ints, item: Ints) -> bool:
    """Sorting one key is several times quicker than finding which pairs repeat."""
    keys = np.sort((user.astype(np.int64) << 32) + item)
    return bool(np.any(keys[1:] == keys[:-1]))


def _without_padding(table: Table, real_items: Array) -> Table:
    """Libraries fill short lists with the item -1, and mask an item with a score of -inf."""
    frame, items = table.frame, table.frame["item"]
    empty = frame["score"].to_numpy() <= _MASKED if "score" in frame else np.zeros(len(frame), bool)
    for mark in items.cat.categories[items.cat.categories.isin(_PADDING)]:
        marked = (items == mark).to_numpy() & ~empty
        if mark not in real_items:
            empty |= marked
        elif marked.any():
            warn(
                "padding_is_item",
                f'{table.where(int(marked.argmax()))}: the item "{mark}" looks like padding, but '
                "other data has it too, so it counts. If it is padding, remove it there.",
            )
    if not empty.any():
        return table
    what = "padding or masked (an item of -1, or a score of -inf)"
    if empty.all():
        raise InputError(f"{table.label} recommends nothing: every row is {what}.")
    table.notes.append(f"{table.label}: left out {empty.sum():,} of {len(empty):,} rows as {what}.")
    return table.only(~empty)


def _by_system(table: Table, named: bool) -> dict[str, Table]:
    header = table.roles.get("system")
    if named and "system" in table.unreadable:
        raise table.unreadable["system"]
    if "system" not in table.frame or header in (table.roles["user"], table.roles["item"]):
        return {"": table}
    system = table.frame["system"]
    if len(names := system.unique()) == 1:
        return {"": table}
    if not named and (doubt := _why_not_systems(table, len(names))):
        warn(
            "unread_system",
            f'{table.label}: the column "{header}" may name systems, but {doubt}, so the file was '
            "read as one system.",
        )
        return {"": table}
    if len(names) > MAX_SYSTEMS:
        raise InputError(
            f'{table.label}: "{header}" names {len(names):,} systems, and the most is '
            f"{MAX_SYSTEMS}. Check that the right column is read as system."
        )
    table.refuse("system", system.isna().to_numpy(), ". Name the row's system, or remove the row.")
    report_lookalikes(names, table.label)
    return {
        name: replace(table.only((system == name).to_numpy()), label=f"{table.label} ({name})")
        for name in names
    }


def _why_not_systems(table: Table, n_names: int) -> str | None:
    """Stacked systems give one user several lists. A blend's sources or a test's arms do not."""
    frame = table.frame.assign(user=_users(table))
    if n_names > MAX_SYSTEMS:
        return f"it has {n_names:,} values"
    if not frame[["user", "system"]].drop_duplicates()["user"].duplicated().any():
        return "no user has more than one of them"
    if "rank" in frame and not frame.duplicated(["user", "rank"]).any():
        return "each user's ranks run on across them"
    return None


def _users(table: Table) -> Ints:
    """Without a user column there is one list, for everyone."""
    return table.codes("user") if "user" in table.frame else np.zeros(len(table.frame), np.int8)


def _ranked(table: Table, by: str, rule: OrderRule) -> RankedRows:
    frame = table.frame
    misranked: Ints = np.empty(0, np.int64)
    score, rank = table.numbers("score"), table.numbers("rank")
    if score is not None and rank is not None:
        user = _users(table)
        misranked = _misranked(user, rank, score)
        if n := len(np.unique(user[misranked])):
            warn(
                "misranked",
                f"{table.where(int(misranked.min()))}: ranks contradict the scores, in {n:,} "
                f"list{'s' * (n > 1)}. The {by}s give the order. {rule.if_contradicted}",
            )
    value = np.arange(len(frame), dtype=float) if by == "row" else frame[by].to_numpy(float)
    return RankedRows(table, by, value if by == "score" else -value, rank, misranked)


def _misranked(user: Ints, rank: Floats, score: Floats) -> Ints:
    """A tie in either column contradicts nothing."""
    same = user[1:] == user[:-1]
    grouped = np.count_nonzero(~same) + 1 == np.count_nonzero(np.bincount(user))
    if grouped and (rank[1:] > rank[:-1])[same].all():  # as most files are, which spares a sort
        return np.flatnonzero(same & (score[1:] > score[:-1])) + 1
    order = np.lexsort((-score, rank, user))
    user, score = user[order], score[order]
    return np.asarray(order[1:][(user[1:] == user[:-1]) & (score[1:] > score[:-1])])
