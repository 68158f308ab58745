"""A log's rows on their way from a table to a `Log`: their checks, users, slates and events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from recsim_eval.core.arrays import Array, Bools, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.ids import KEPT_AS_AN_ID, likely_marks
from recsim_eval.readers.names import fold, listed
from recsim_eval.readers.options import stated
from recsim_eval.readers.sheet import Column, Where, at_rows, combine

OTHER, SHOWN, CLICK, CONVERSION = range(4)
_VIEWS = ("view", "viewed", "pv", "pageview", "viewitem", "productview", "detailview")
_KINDS = {
    **dict.fromkeys(("impression", "impressions", "imp", "show", "shown", "exposure"), SHOWN),
    **dict.fromkeys(("display", "displayed", "served", "viewitemlist"), SHOWN),
    **dict.fromkeys(("click", "clicks", "clicked", "tap", "selectitem"), CLICK),
    **dict.fromkeys(("purchase", "purchased", "buy", "order", "orders"), CONVERSION),
    **dict.fromkeys(("transaction", "conversion"), CONVERSION),
}
_LAST_RANK = 32_766


@dataclass
class LogRows:
    """An array per role. Ids are codes, and a blank is -1 for an id and NaN for the rest."""

    values: dict[str, Array]
    label: str
    where: Where
    notes: list[str]
    ids: dict[str, "pd.Index[str]"]  # the text of each code
    kept: Ints | None = None  # the table's rows, once any has been left out

    @property
    def source(self) -> Ints:
        """Each row's place in the table."""
        return np.arange(len(self)) if self.kept is None else self.kept

    def __len__(self) -> int:
        return len(self.values["item"])

    def blank(self, role: str) -> Bools:
        values = self.values[role]
        return np.asarray(np.isnan(values) if values.dtype.kind == "f" else values < 0)

    def column(self, role: str) -> Column:
        cells = pa.array(self.values[role], mask=self.blank(role))
        if role in self.ids:
            cells = pa.array(self.ids[role]).take(cells)
        return Column(role, cells, self.where)

    def refuse(self, role: str, bad: Bools, problem: str) -> None:
        if bad.any():
            self.column(role).refuse(bad, problem)

    def warn(self, code: str, role: str, odd: Bools, outcome: str) -> None:
        if odd.any():
            self.column(role).warn(code, odd, outcome)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.label}: {text}")

    def keep(self, rows: Ints) -> None:
        self.kept, self.where = self.source[rows], at_rows(self.where, rows)
        self.values = {role: values[rows] for role, values in self.values.items()}


def drop_returns(rows: LogRows) -> None:
    """Where every row would count as a click or a purchase, a returned item must not."""
    for role in ("quantity", "revenue") if "click" not in rows.values else ():
        if role in rows.values and (returned := rows.values[role] < 0).any():
            rows.refuse(role, returned & returned.all(), ", so the log holds only returns.")
            rows.warn("returns", role, returned, ". Such rows are returns, and were left out.")
            rows.keep(np.flatnonzero(~returned))


def check_values(rows: LogRows) -> None:
    """Refuse what cannot be, and bring ranks, clicks and conversions to the log's conventions."""
    values = rows.values
    for role in ("user", "slate", "time", "rank", "propensity", "weight"):
        if role in values:
            advice = f". Fill it in, remove the row, or do without: --column {role}=none."
            rows.refuse(role, rows.blank(role), advice)
    if "propensity" in values:
        outside = (values["propensity"] <= 0) | (values["propensity"] > 1)
        rows.refuse("propensity", outside, ", but must be above 0 and at most 1.")
    if "weight" in values:
        rows.refuse("weight", values["weight"] <= 0, ", but a row must stand for more than 0 rows.")
    if "rank" in values:
        _check_ranks(rows)
    for role in ("click", "conversion"):
        if role in values:
            _check_flags(rows, role)
    if "conversion_time" in values:
        _check_conversion_times(rows)
    if "click" in values:
        _report_unclicked_responses(rows)
    elif {"rank", "propensity"} & values.keys():
        warn(
            "no_click_column",
            f"{rows.label} looks like a log of impressions but has no click column, so every row "
            "counts as a click. If it has one, name it with --column click=HEADER.",
        )
    else:
        rows.note("there is no click column, so every row counts as a click")


def _check_ranks(rows: LogRows) -> None:
    rank = rows.values["rank"]
    bad = (rank < 0) | (rank > _LAST_RANK) | (rank != np.round(rank))
    rows.refuse("rank", bad, f", but must be a whole number from 0 or 1 to {_LAST_RANK:,}.")
    rows.values["rank"] = rank.astype(np.int16)
    if rank.min() == 0:
        rows.values["rank"] += 1
        rows.note("ranks start at 0, so 1 was added to each")


def _check_flags(rows: LogRows, role: str) -> None:
    count, blank = rows.values[role], rows.blank(role)
    if role == "click" and (count == 0).any():
        rows.refuse(role, blank, ", though other rows say 0 for no click. Fill it in.")
    bad = ~blank & ((count < 0) | (count != np.round(count)))
    rows.refuse(role, bad, ", but must be 0 or 1. Is it the right column? See --column.")
    rows.warn(
        "counts_above_one", role, count > 1, f". A row has at most one {role}, so it counts as 1."
    )
    rows.values[role] = (count > 0).astype(np.int8)


def _check_conversion_times(rows: LogRows) -> None:
    values = rows.values
    if "time" not in values:
        values.setdefault("conversion", (~rows.blank("conversion_time")).astype(np.int8))
        del values["conversion_time"]
        return
    # A conversion that is dated to the day may seem to come before its click.
    early = values["conversion_time"] <= values["time"] - 1
    rows.refuse("conversion_time", early, " (in days), which is before the item was shown.")
    converted = values.get("conversion", np.ones(len(rows))) > 0
    later = np.maximum(values["conversion_time"], values["time"])
    values["conversion_time"] = np.where(converted, later, np.nan)


def _report_unclicked_responses(rows: LogRows) -> None:
    unclicked = rows.values["click"] == 0
    for role in ("conversion", "conversion_time", "revenue", "rating", "time_spent"):
        if role in rows.values and not (role == "conversion_time" and "conversion" in rows.values):
            given = ~rows.blank(role) & (rows.values[role] != 0)
            outcome = " on a row with no click. Only what follows a click is kept."
            rows.warn("response_without_click", role, given & unclicked, outcome)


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
        values["rank"] = (
            pd.Series(values["slate"]).groupby(values["slate"]).cumcount().to_numpy() + 1
        )
        too_long = values["rank"] > _LAST_RANK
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
    pairs = slate.astype(np.int64) * (_LAST_RANK + 2) + rank
    order = np.argsort(pairs, kind="stable")
    repeats = np.zeros(len(pairs), bool)
    repeats[order[1:][np.diff(pairs[order]) == 0]] = True
    return repeats


def fold_events(rows: LogRows, from_lists: Sequence[str], stand_alone: bool) -> None:
    """Replace the rows by impressions, with `click` and `conversion` taken from the events.

    `from_lists` are the roles that only an item's place in a list gave, such as its rank.
    `stand_alone` is the user's word that nothing ties one row to another.
    """
    kind = _kinds(rows.values["event"], list(rows.ids["event"]), rows.label, rows.notes)
    values, everything = rows.values, np.arange(len(kind))
    shown, click, bought = (kind == each for each in (SHOWN, CLICK, CONVERSION))
    owners = {"user", "session", "slate"} & values.keys() - set(from_lists)
    if shown.any() and (click | bought).any() and not owners and not stand_alone:
        raise InputError(
            f"{rows.label} has no user, session or slate, so a click cannot be matched with its "
            "impression. Name one, as in --column user=HEADER. If each row is an impression with "
            "its outcome, pass --column user=none."
        )
    for role in from_lists if shown.any() else ():  # a click's own list says nothing of either
        values[role] = np.where(shown, values[role], -1)
    # Each event is recorded on the row of what led to it, or on its own if nothing did.
    home = np.where(click, _latest(rows, kind, shown, click), everything)
    after_click = _latest(rows, kind, click, bought)
    after_impression = _latest(rows, kind, shown, bought)
    home[bought] = np.where(after_click != everything, home[after_click], after_impression)[bought]
    alone = (home == everything) & (click | bought)
    if shown.any():
        values["click"] = np.bincount(home[click | alone], minlength=len(kind)).clip(0, 1) * 1.0
    _move_responses(rows, home, bought)
    rows.keep(np.flatnonzero(shown | _usable(rows, alone, bool(shown.any()))))
    if not len(rows):
        raise InputError(f"{rows.label} has no complete row of a shown or clicked item.")


def clicking_events(event: Ints, names: Sequence[str], label: str, notes: list[str]) -> Bools:
    """Which rows show that their item was clicked: clicks, and purchases."""
    return np.isin(_kinds(event, names, label, notes), (CLICK, CONVERSION))


def event_kinds(names: Sequence[str]) -> Ints:
    """What each of a log's event names means."""
    words = [fold(name) for name in names]
    # A view is an impression where clicks are logged apart, and else a visit to the item's page.
    view = SHOWN if CLICK in map(_KINDS.get, words) else CLICK
    if view == SHOWN and SHOWN in map(_KINDS.get, words):
        view = OTHER
    return np.array([view if word in _VIEWS else _KINDS.get(word, OTHER) for word in words], int)


def _kinds(event: Ints, names: Sequence[str], label: str, notes: list[str]) -> Ints:
    """What each row's event is."""
    kinds = event_kinds(names)
    if not kinds.any():
        raise InputError(
            f"{label}: none of the events {listed(names)} is known. Call them impression, "
            "click and purchase. Or pass --column event=none to count each row as a click, with "
            "--where to choose those rows."
        )
    meanings = {SHOWN: "shown", CLICK: "a click", CONVERSION: "a conversion"}
    read = (f'"{name}" is {meanings[k]}' for name, k in zip(names, kinds, strict=True) if k)
    notes.append(f"{label}: the event {', '.join(read)}")
    kind: Ints = np.append(kinds, OTHER)[event]
    if count := np.count_nonzero(kind == OTHER):
        others = [[*names, "(blank)"][code] for code in np.unique(event[kind == OTHER])]
        warn(
            "unknown_events",
            f"{label}: {count:,} rows with the event {listed(others)} were left out.",
        )
    return kind


def _latest(rows: LogRows, kind: Ints, causes: Bools, effects: Bools) -> Ints:
    """For each row, the latest cause before it with its user and item, or else the row itself."""
    values, everything = rows.values, np.arange(len(kind))
    complete = [
        role
        for role in ("user", "session", "slate")
        if role in values and not rows.blank(role)[causes | effects].any()
    ]
    # A purchase may come in a later session than its click.
    by_slate = "slate" in complete and not (kind[effects] == CONVERSION).any()
    owners = complete if by_slate else complete[:1]
    if not owners:
        return everything
    key = combine(values["item"], *(values[role] for role in owners))
    time = values.get("time", everything)
    order = np.lexsort((time, kind, key) if by_slate else (kind, time, key))
    last = np.maximum.accumulate(np.where(causes[order], everything, -1))
    latest = np.empty_like(everything)
    latest[order] = np.where((last >= 0) & (key[order[last]] == key[order]), order[last], order)
    return latest


def _move_responses(rows: LogRows, home: Ints, bought: Bools) -> None:
    values, n = rows.values, len(home)

    def least(source: Array, events: Bools) -> Array:
        found = np.full(n, np.nan)
        np.fmin.at(found, home[events], source[events])
        return found

    if "rating" in values:
        values["rating"] = least(values["rating"], np.ones(n, bool))
    if "time_spent" in values:  # it may be logged on the impression, on the click or on both
        longest = np.full(n, np.nan)
        np.fmax.at(longest, home, values["time_spent"])
        values["time_spent"] = longest
    if not bought.any():
        return
    values["conversion"] = np.bincount(home[bought], minlength=n).clip(0, 1) * 1.0
    if "revenue" in values:
        values["revenue"] = np.bincount(home[bought], np.nan_to_num(values["revenue"][bought]), n)
    if "time" in values:
        values["conversion_time"] = least(values["time"], bought)


def _usable(rows: LogRows, alone: Bools, has_impressions: bool) -> Bools:
    """Which of the clicks and purchases that follow nothing can stand as rows of their own."""
    if not has_impressions or not alone.any():
        return alone
    usable = alone.copy()
    for role in {"slate", "rank", "propensity"} & rows.values.keys():
        usable &= ~rows.blank(role)
    outcomes = (
        (usable, "count as shown and clicked"),
        (alone & ~usable, "lack a slate, rank or propensity, so they were left out"),
    )
    for events, outcome in outcomes:
        if events.any():
            warn(
                "clicks_without_showing",
                f"{rows.where(int(events.argmax()))}: clicks or purchases that follow no "
                f"impression of their item ({events.sum():,} in all) {outcome}.",
            )
    return usable
