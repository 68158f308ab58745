"""Reads a real log, or reopens a simulated one."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Array, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import COLUMNS, Log, build_log
from recsim_eval.core.log_files import is_saved_log, read_saved_log
from recsim_eval.core.wording import printable
from recsim_eval.readers.features import (
    CATALOGUE_FIELDS,
    ITEM_FACTS,
    FeatureChoice,
    Named,
    with_catalogue,
    with_features,
    with_item_facts,
    with_users,
)
from recsim_eval.readers.log_rows import (
    LogRows,
    assign_slates,
    blank_marks,
    check_values,
    drop_returns,
    fold_events,
    name_anonymous_users,
    name_unknown_sessions,
)
from recsim_eval.readers.names import check_roles, fold, listed
from recsim_eval.readers.options import stated
from recsim_eval.readers.sheet import factorise_integers
from recsim_eval.readers.sources import local_path
from recsim_eval.readers.table import ID_ROLES, Field, Source, Table, check_found, read_table
from recsim_eval.readers.unread import check_unread, recognise_roles

_ID, _NUMBER, _TIME = (
    Field(kind, False, blanks=True, spare=True) for kind in ("id", "number", "time")
)
_FIELDS = {
    "user": _ID,
    "item": Field("id"),
    "session": _ID,
    "slate": _ID,
    "time": _TIME,
    "rank": _NUMBER,
    "propensity": _NUMBER,
    "click": _NUMBER,
    "event": _ID,
    "conversion": _NUMBER,
    "conversion_time": _TIME,
    "revenue": _NUMBER,
    "rating": _NUMBER,
    "weight": _NUMBER,
    "time_spent": replace(_NUMBER, seconds=True, also_feature=True),
    "quantity": replace(_NUMBER, also_feature=True),
    **{role: replace(field, also_feature=True) for role, field in ITEM_FACTS.items()},
}
LOG_ROLES = (*_FIELDS, "items", "category", "price")
# A fault in one of these does not stop the reading, unless the user named the column.
_DISPENSABLE = {"time_spent", "quantity", *ITEM_FACTS}
_IN_EITHER_FILE = (*ID_ROLES, *ITEM_FACTS)


def read_log(
    source: Source | Log,
    *,
    columns: Mapping[str, str] | None = None,
    items: Source | None = None,
    users: Source | None = None,
    features: Named | None = None,
) -> Log:
    """Read a log of impressions, of events or of ratings.

    What was recognised goes to the `recsim_eval` logger.

    Args:
        source: a file, a result folder or a DataFrame.
        columns: role -> header, as in `{"user": "customer_no"}`, where the usual names fail.
        items: a table of each item's category, price, release time, length, creator and features.
        users: a table of each user's features.
        features: the log's columns that describe its `user`, its `item` or a request's `context`,
            as in `{"context": ["device"]}`.

    >>> read_log(pd.DataFrame({"user": ["a", "b"], "items": [[7, 8], [8]], "clicked": [[8], []]}))
    Log(3 rows, 1 clicks, 2 users, 2 items)
    """
    check_roles(columns or {}, LOG_ROLES)
    log, notes = read_log_with_notes(
        source, columns=columns, items=items, users=users, features=features
    )
    _tell_the_logger(notes)
    return log


def _tell_the_logger(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("recsim_eval").info(printable(note))


def read_log_with_notes(
    source: Source | Log,
    *,
    columns: Mapping[str, str] | None = None,
    items: Source | None = None,
    users: Source | None = None,
    features: Named | None = None,
) -> tuple[Log, list[str]]:
    """The same, with notes on what was recognised."""
    columns, choice = columns or {}, FeatureChoice(features)
    shared = items is not None or users is not None
    log, label, notes, tables = open_log(source, columns, shared, choice)
    listings = (
        (items, "the items DataFrame", CATALOGUE_FIELDS, with_catalogue),
        (users, "the users DataFrame", {"user": Field("id")}, with_users),
    )
    for given, name, fields, with_listing in listings:
        if given is not None:
            table = read_table(
                given,
                fields,
                columns=columns,
                label=name,
                shared=_IN_EITHER_FILE,
                is_feature=choice.in_listing,
            )
            table.refuse_unreadable(_DISPENSABLE - {"release_time", *columns})
            log, notes = with_listing(log, table, label), notes + table.notes
            tables.append(table)
    if tables:
        check_found(columns, tables)
    choice.check_found(tables)
    unread = ((table.label, table.unread()) for table in tables)
    return log, notes + [f"{name}: not read: {listed(left, 6)}" for name, left in unread if left]


def open_log(
    source: Source | Log,
    columns: Mapping[str, str],
    shared: bool,
    choice: FeatureChoice | None = None,
) -> tuple[Log, str, list[str], list[Table]]:
    """The log, its label, the notes, and its table for `check_found` if it came from one.

    `shared` says that the caller has another file, which `columns` may name the ids of.
    """
    if isinstance(source, Log):
        return source, "the log", [], []
    if not isinstance(source, pd.DataFrame) and is_saved_log(path := local_path(source)):
        for condition in stated().where:
            if fold(condition.column) in map(fold, COLUMNS):
                raise InputError(
                    f"--where {condition}: {path.name} is a simulated log, which is read whole. "
                    "To choose rows, pass `read_log(...).to_pandas()` in its place."
                )
        note = f"{path.name}: a simulated log, with its policy"
        return read_saved_log(path), path.name, [note], []
    choice = choice or FeatureChoice()
    table = _read_log_table(source, columns, shared, choice)
    return _build(table, columns, choice)[0], table.label, table.notes, [table]


def read_log_with_slates(
    frame: pd.DataFrame, columns: Mapping[str, str]
) -> tuple[Log, Ints | None]:
    """The log, and the id of each row's slate, or -1 for a return, which is left out.

    There are no ids if the frame's rows are not the log's, as when they are events or hold lists.
    """
    check_roles(columns, LOG_ROLES)
    table = _read_log_table(frame, columns, False, choice := FeatureChoice())
    log, rows = _build(table, columns, choice)
    check_found(columns, [table])
    _tell_the_logger(table.notes)
    has_events = "event" in table.frame and "click" not in table.frame
    if table.from_lists or (has_events and (len(log) < len(frame) or "click" in rows.values)):
        return log, None
    slates = np.full(len(frame), -1)
    slates[rows.source] = rows.values.get("slate", np.arange(len(rows)))
    return log, slates


def _read_log_table(
    source: Source, columns: Mapping[str, str], shared: bool, choice: FeatureChoice
) -> Table:
    table = read_table(
        source,
        _FIELDS,
        columns=columns,
        label="the log DataFrame",
        shared=_IN_EITHER_FILE if shared else (),
        is_feature=choice.in_log,
        recognise=lambda sheet: recognise_roles(sheet, _FIELDS, columns, choice.in_log),
    )
    table.refuse_unreadable(_DISPENSABLE - columns.keys())
    check_unread(table, columns)
    return table


def _build(table: Table, columns: Mapping[str, str], choice: FeatureChoice) -> tuple[Log, LogRows]:
    rows = _rows(table)
    drop_returns(rows)
    name_anonymous_users(rows)
    if "event" in rows.values and "click" in rows.values:
        rows.note("the click column is read in place of the events")
    elif "event" in rows.values:
        from_lists = [role for role, header in table.roles.items() if header == ""]
        fold_events(rows, from_lists, stand_alone="user" in columns)
    rows.values.pop("event", None)
    name_unknown_sessions(rows)
    check_values(rows)
    missing = frozenset(COLUMNS) - rows.values.keys()
    assign_slates(rows)
    user_ids = _used_ids(rows, "user") if "user" in rows.values else None
    item_ids = _used_ids(rows, "item")
    log = replace(build_log(rows.values, user_ids, item_ids), missing=missing)
    return with_features(with_item_facts(log, table, rows, columns), table, rows, choice), rows


def _rows(table: Table) -> LogRows:
    """The columns that are not blank throughout. A click may be, if nobody clicked."""
    rows = LogRows({}, table.label, table.where, table.notes, {})
    for role in map(str, table.frame):
        column = table.frame[role]
        if isinstance(column.dtype, pd.CategoricalDtype):
            rows.ids[role] = column.cat.categories
        rows.values[role] = (column.cat.codes if role in rows.ids else column).to_numpy()
    blank_marks(rows)
    for role in [role for role in rows.values if role != "click" and rows.blank(role).all()]:
        del rows.values[role]
    return rows


def _used_ids(rows: LogRows, role: str) -> Array:
    """The ids that still have a row, with the rows' codes made dense to match."""
    rows.values[role], used = factorise_integers(rows.values[role])
    return np.asarray(rows.ids[role], object)[used]
