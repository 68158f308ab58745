"""Reads what a platform knows of its items."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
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
    row = _rows_of_items(log, items, log_label)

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
    return replace(log, catalogue=catalogue)


def _rows_of_items(log: Log, items: Table, log_label: str) -> Ints:
    """The table's row for each of the log's items, or -1."""
    known = pd.Series(pd.Categorical(log.item_ids, categories=log.item_ids))
    (_, codes), ids = align_ids([known, items.frame["item"]], [log_label, items.label], "item")
    row = np.full(len(ids), -1)
    row[codes] = np.arange(len(codes))
    if len(absent := np.flatnonzero(row[: log.n_items] < 0)):
        warn(
            "items_not_listed",
            f"{items.label} lacks {len(absent):,} of the items in {log_label}, such as "
            f'"{ids[absent[0]]}". They share one category and have no price.',
        )
    return row[: log.n_items]


def _categories(column: "pd.Series[Any]", row: Ints) -> Ints:
    """Dense codes. Of several genres, as in `Action|Comedy`, the first is the category."""
    firsts = [str(name).partition("|")[0] for name in column.cat.categories]
    of_name = np.append(np.unique(firsts, return_inverse=True)[1], len(firsts))
    of_item = of_name[np.append(column.cat.codes, -1)[row]]
    return np.unique(of_item, return_inverse=True)[1].astype(np.int32)
