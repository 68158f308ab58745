"""Rows of a log whose user or session is not known, which must not become one user or session."""

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Ints
from recsim_eval.readers.factorise import combine
from recsim_eval.readers.log_rows import LogRows
from recsim_eval.readers.missing import KEPT_AS_AN_ID, likely_marks
from recsim_eval.readers.options import stated


def blank_marks(rows: LogRows) -> None:
    """Take marks such as `null` for missing ids. A user's are taken so only beside sessions."""
    for role in [role for role in ("slate", "session", "user") if role in rows.values]:
        codes, ids = rows.values[role], rows.ids[role]
        sure, doubtful = likely_marks(ids)
        if role == "user":
            if "session" not in rows.values or rows.blank("session").all():
                sure, doubtful = sure[:0], np.append(sure, doubtful)
            if len(doubtful):
                kept = np.isin(codes, doubtful)
                rows.warn("missing_mark", role, kept, KEPT_AS_AN_ID.format(ids[codes[kept][0]]))
        if len(sure):
            rows.values[role] = np.where(np.isin(codes, sure), -1, codes)


def name_anonymous_users(rows: LogRows) -> None:
    """Each session with no user is a user, or failing that each slate."""
    values = rows.values
    if "user" not in values or not (unknown := rows.blank("user")).any():
        return
    if "session" in values:
        visit = np.where(
            rows.blank("session"), _lone(rows) + len(rows.ids["session"]), values["session"]
        )
        rows.note(f"{unknown.sum():,} rows have no user, so each of their sessions counts as one")
    elif stated().missing:
        visit = _lone(rows)
        rows.warn("anonymous_rows", "user", unknown, ", so each such slate counts as a user.")
    else:
        return
    _fill(rows, "user", visit)


def name_unknown_sessions(rows: LogRows) -> None:
    if "session" in rows.values and (unknown := rows.blank("session")).any():
        rows.warn("anonymous_rows", "session", unknown, ", so each such slate is a session.")
        _fill(rows, "session", _lone(rows))


def _lone(rows: LogRows) -> Ints:
    """A code for each slate, as far as slates can be told without users and sessions."""
    values, each = rows.values, np.arange(len(rows))
    if "slate" in values:  # its id may be reused, but its events come at different times
        keys = ["slate", *["time"] * ("time" in values and "event" not in values)]
        return np.where(
            rows.blank("slate"), each + len(rows), combine(*map(values.__getitem__, keys))
        )
    return combine(values["time"]) if {"time", "rank"} <= values.keys() else each


def _fill(rows: LogRows, role: str, groups: Ints) -> None:
    """Give the blank rows of each group a new id."""
    blank, known = rows.blank(role), rows.ids[role]
    found, group = np.unique(groups[blank], return_inverse=True)
    rows.values[role] = rows.values[role].astype(np.int32)
    rows.values[role][blank] = len(known) + group
    rows.ids[role] = known.append(pd.Index([f"(anonymous {n + 1})" for n in range(len(found))]))
