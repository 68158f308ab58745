"""Reads what a platform knows of its items and its users."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.readers.features import listed_features
from recsim_eval.readers.ids import align_ids
from recsim_eval.readers.table import Field, Table

CATALOGUE_FIELDS = {
    "item": Field("id"),
    "category": Field("id", required=False, blanks=True),
    "price": Field("number", required=False, blanks=True, spare=True),
    "release_time": Field("time", required=False, blanks=True, spare=True),
}


def with_catalogue(log: Log, items: Table, log_label: str) -> Log:
    """The log with its items' categories, prices and release times. Other items are ignored."""
    frame, catalogue = items.frame, log.catalogue
    conflicts = frame["item"].duplicated() & ~frame.duplicated()
    items.refuse("item", conflicts.to_numpy(), ", which an earlier row describes differently.")
    row = _rows_of(log.item_ids, items, "item", log_label)

    def per_item(role: str) -> Floats:
        return np.append(frame[role].to_numpy(), np.nan)[row]

    if "category" in frame:
        catalogue = catalogue._replace(category=_categories(frame["category"], row))
    if "price" in frame:
        catalogue = catalogue._replace(price=per_item("price"))
    if "release_time" in frame and "time" not in log.missing:
        # Whatever the file says, an item that was shown had been released.
        first_shown = np.full(log.n_items, np.inf)
        np.minimum.at(first_shown, log.rows.item, log.per_row(log.slates.time))
        stated = np.nan_to_num(per_item("release_time"), nan=-np.inf)
        catalogue = catalogue._replace(release_time=np.minimum(stated, first_shown))
    features = {**log.item_features, **listed_features(items, row)}
    return replace(log, catalogue=catalogue, item_features=features)


def with_users(log: Log, users: Table, log_label: str) -> Log:
    """The log with its users' features. Other users are ignored."""
    if "user" in log.missing:
        raise InputError(f"{log_label} has no user column for {users.label} to describe.")
    frame = pd.DataFrame({"user": users.frame["user"], **users.features})
    conflicts = frame["user"].duplicated() & ~frame.duplicated()
    users.refuse("user", conflicts.to_numpy(), ", whom an earlier row describes differently.")
    features = listed_features(users, _rows_of(log.user_ids, users, "user", log_label))
    return replace(log, user_features={**log.user_features, **features})


def _rows_of(own: Array, table: Table, role: str, log_label: str) -> Ints:
    """The table's first row for each of the log's users or items, or -1."""
    known = pd.Series(pd.Categorical(own, categories=own))
    (_, codes), ids = align_ids([known, table.frame[role]], [log_label, table.label], role)
    row = np.full(len(ids), -1)
    listed, first = np.unique(codes, return_index=True)
    row[listed] = first
    if len(absent := np.flatnonzero(row[: len(own)] < 0)):
        warn(
            f"{role}s_not_listed",
            f"{table.label} lacks {len(absent):,} of the {role}s in {log_label}, such as "
            f'"{ids[absent[0]]}". All that it says of others is blank for them.',
        )
    return row[: len(own)]


def _categories(column: "pd.Series[Any]", row: Ints) -> Ints:
    """Dense codes. Of several genres, as in `Action|Comedy`, the first is the category."""
    firsts = [str(name).partition("|")[0] for name in column.cat.categories]
    of_name = np.append(np.unique(firsts, return_inverse=True)[1], len(firsts))
    of_item = of_name[np.append(column.cat.codes, -1)[row]]
    return np.unique(of_item, return_inverse=True)[1].astype(np.int32)
