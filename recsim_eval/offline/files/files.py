"""Reads the tables that `metrics` takes, and settles which column is the grade or the order."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.readers.events import clicking_events
from recsim_eval.readers.names import check_roles, fold, listed, spellings, usual_names
from recsim_eval.readers.sheet import warn
from recsim_eval.readers.table import Field, Source, Table, read_table

_PREDICTIONS = ("prediction", "predicted_rating", "rating_pred", "pred", "est")
_GRADES = (*usual_names("relevance"), *usual_names("rating"), "score")
_PAIR = {"user": Field("id"), "item": Field("id")}
_CLICKS = {
    **_PAIR,
    "click": Field("number", False, spare=True),
    "event": Field("id", False, blanks=True),
}
_RUN = {
    **_PAIR,
    "score": Field("number", False, (*usual_names("score"), *_PREDICTIONS)),
    "rank": Field("number", False, spare=True),
    "prediction": Field("number", False, _PREDICTIONS, blanks=True, spare=True),
}
_TRUTH = {**_CLICKS, "relevance": Field("number", False, _GRADES, blanks=True, spare=True)}
_ITEMS = {"item": Field("id"), "category": Field("id", False, blanks=True)}
_ROLES = (*_TRUTH, *_RUN, *_ITEMS, "rating", "items")
_NOT_GRADES = spellings(
    dict.fromkeys(("time", "session", "slate", "rank", "category", "price", "event"), Field("id")),
    {},
) | {"", "index", "unnamed:0"}


def check_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """Role -> header. A rating is one kind of relevance."""
    check_roles(columns, _ROLES)
    return {"relevance" if role == "rating" else role: header for role, header in columns.items()}


def is_named(role: str, columns: Mapping[str, str]) -> bool:
    return columns.get(role, "none") != "none"


def numbers(table: Table, role: str) -> Floats | None:
    return table.frame[role].to_numpy(float) if role in table.frame else None


def read_truth(source: Source | Log, columns: Mapping[str, str]) -> tuple[Table, Floats | None]:
    """The table, and each row's grade if it has grades."""
    table = _read(source, _TRUTH, columns, "truth")
    if _has_grades(table, columns):
        _need(table, "relevance")
        grade = table.frame["relevance"].to_numpy(float)
        if (blank := np.isnan(grade)).any():
            where = table.where(int(blank.argmax()))
            raise InputError(f"{where}: the relevance is blank. Give a grade, or remove the row.")
        return table, grade
    if table.roles["click"] is not None:
        _need(table, "click")
        if table.roles["relevance"] is not None:
            table.notes.append(f"{table.label}: the click column gives the grades.")
        return table, numbers(table, "click")
    if "event" in table.frame:
        return _clicking_rows(table), None
    _report_no_grades(table, columns)
    return table, None


def read_train(source: Source | Log, columns: Mapping[str, str]) -> Table:
    table = _read(source, _CLICKS, columns, "train")
    table.refuse_unreadable()
    return _clicking_rows(table) if "event" in table.frame and "click" not in table.frame else table


def read_items(source: Source, columns: Mapping[str, str]) -> Table:
    return _read(source, _ITEMS, columns, "items")


def read_run(name: str, source: Source, columns: Mapping[str, str], order_by: str) -> Table:
    unused = {"rank": ("score",), "row": ("score", "rank")}.get(order_by, ())
    fields = {role: field for role, field in _RUN.items() if role not in unused}
    table = _read(source, fields, columns, name)
    unordered = "score" in fields and "score" not in table.frame and table.roles["rank"] is None
    if unordered and is_named("prediction", columns):
        return _read(source, fields, {**columns, "score": columns["prediction"]}, name)
    for role, error in table.unreadable.items():
        if is_named(role, columns) or (role == "rank" and "score" not in table.frame):
            raise error
        warn(f"{error} The order does not need that column, so it was left unread.")
    return table


def _read(
    source: Source | Log, fields: Mapping[str, Field], columns: Mapping[str, str], name: str
) -> Table:
    if isinstance(source, Log):
        return read_table(_clicks_of(source), fields, label=f"the {name} log's clicks")
    return read_table(source, fields, columns=columns, label=f"the {name} DataFrame", shared=_ROLES)


def _need(table: Table, role: str) -> None:
    if role in table.unreadable:
        raise table.unreadable[role]


def _clicks_of(log: Log) -> pd.DataFrame:
    """A log's clicks by original id, graded if it is a log of ratings."""
    clicks, rating = log.clicks, log.responses.rating
    frame = pd.DataFrame({"user": log.user_ids[clicks.user], "item": log.item_ids[clicks.item]})
    return frame if np.isnan(rating).any() else frame.assign(rating=rating)


def _has_grades(table: Table, columns: Mapping[str, str]) -> bool:
    """Whether the relevance column is what counts, and not the clicks or events beside it."""
    if (header := table.roles["relevance"]) is None:
        return False
    if is_named("relevance", columns) or not (table.roles["click"] or table.roles["event"]):
        return True
    # In a log of impressions few rows have a rating, and a score is the model's own.
    grade = numbers(table, "relevance")
    complete = grade is None or not np.isnan(grade).any()
    return complete and fold(header) != "score" and not is_named("click", columns)


def _clicking_rows(table: Table) -> Table:
    """The clicks and purchases of a log of events."""
    event = table.frame["event"].cat
    codes = event.codes.to_numpy()
    table.refuse("event", codes < 0, ". Fill it in, or remove the row.")
    kept = np.flatnonzero(clicking_events(codes, list(event.categories), table.label, table.notes))
    if not len(kept):
        raise InputError(f"{table.label} has no clicks: none of its events is a click or purchase.")
    ids = {role: table.frame[role].iloc[kept].cat.remove_unused_categories() for role in _PAIR}
    return replace(table, frame=pd.DataFrame(ids), where=lambda row: table.where(int(kept[row])))


def _report_no_grades(table: Table, columns: Mapping[str, str]) -> None:
    """An unread column may be the grade under another name, and its zeros would count as hits."""
    text = f"{table.label} has no relevance column, so every row is relevant."
    read = table.roles.values()
    unread = [name for name in table.headers if name not in read and fold(name) not in _NOT_GRADES]
    if unread and "relevance" not in columns:
        warn(
            f"{text} Not read: {listed(unread)}. If one holds the grades, pass "
            "--column relevance=HEADER; if none does, --column relevance=none."
        )
    else:
        table.notes.append(text)
