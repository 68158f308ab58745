"""Reads a real log, or reopens a simulated one."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Array
from recsim_eval.core.log import Log
from recsim_eval.core.log_builder import COLUMNS, build_log
from recsim_eval.core.log_files import is_saved_log, read_saved_log
from recsim_eval.core.text import printable
from recsim_eval.readers.anonymous import blank_marks, name_anonymous_users, name_unknown_sessions
from recsim_eval.readers.catalogue import CATALOGUE_FIELDS, with_catalogue
from recsim_eval.readers.events import fold_events
from recsim_eval.readers.factorise import factorise_integers
from recsim_eval.readers.log_rows import LogRows, check_values
from recsim_eval.readers.names import check_roles
from recsim_eval.readers.slates import assign_slates
from recsim_eval.readers.sources import local_path
from recsim_eval.readers.table import ID_ROLES, Field, Source, Table, check_found, read_table
from recsim_eval.readers.unread import report_unread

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
}
LOG_ROLES = (*_FIELDS, "items", "category", "price", "release_time")


def read_log(
    source: Source | Log, *, columns: Mapping[str, str] | None = None, items: Source | None = None
) -> Log:
    """Read a log of shown items, of events or of ratings.

    `source` is a file, a result folder or a DataFrame. `columns` maps a role to its header, as in
    `{"user": "customer_no"}`, where the usual names fail. `items` is a table of each item's
    category, price and release time. What was recognised goes to the `recsim_eval` logger.

    >>> read_log(pd.DataFrame({"user": ["a", "b"], "items": [[7, 8], [8]], "clicked": [[8], []]}))
    Log(3 rows, 1 clicks, 2 users, 2 items)
    """
    check_roles(columns or {}, LOG_ROLES)
    log, notes = read_log_with_notes(source, columns=columns, items=items)
    for note in notes:
        logging.getLogger("recsim_eval").info(printable(note))
    return log


def read_log_with_notes(
    source: Source | Log,
    *,
    columns: Mapping[str, str] | None = None,
    items: Source | None = None,
) -> tuple[Log, list[str]]:
    """The same, with notes on what was recognised."""
    columns = columns or {}
    log, label, notes, tables = open_log(source, columns, items is not None)
    if items is not None:
        listing = read_table(items, CATALOGUE_FIELDS, columns=columns, label="the items DataFrame")
        listing.refuse_unreadable()
        log, notes = with_catalogue(log, listing, label), notes + listing.notes
        tables.append(listing)
    if tables:
        check_found(columns, tables)
    return log, notes


def open_log(
    source: Source | Log, columns: Mapping[str, str], shared: bool
) -> tuple[Log, str, list[str], list[Table]]:
    """The log, its label, the notes, and its table for `check_found` if it came from one.

    `shared` says that the caller has another file, which `columns` may name the ids of.
    """
    if isinstance(source, Log):
        return source, "the log", [], []
    if not isinstance(source, pd.DataFrame) and is_saved_log(path := local_path(source)):
        note = f"{path.name}: a simulated log, with its policy"
        return read_saved_log(path), path.name, [note], []
    elsewhere = ID_ROLES if shared else ()
    table = read_table(
        source, _FIELDS, columns=columns, label="the log DataFrame", shared=elsewhere
    )
    table.refuse_unreadable()
    report_unread(table, columns, ())
    return _build(table), table.label, table.notes, [table]


def _build(table: Table) -> Log:
    rows = _rows(table)
    name_anonymous_users(rows)
    if "event" in rows.values and "click" in rows.values:
        rows.note("the click column is read in place of the events")
    elif "event" in rows.values:
        fold_events(rows, [role for role, header in table.roles.items() if header == ""])
    rows.values.pop("event", None)
    name_unknown_sessions(rows)
    check_values(rows)
    missing = frozenset(COLUMNS) - rows.values.keys()
    assign_slates(rows)
    user_ids = _used_ids(rows, "user") if "user" in rows.values else None
    item_ids = _used_ids(rows, "item")
    return replace(build_log(rows.values, user_ids, item_ids), missing=missing)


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
