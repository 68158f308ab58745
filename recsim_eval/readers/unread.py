"""Judges a log's columns of unknown name by their first cells, when the log lacks a role.

A log with no click column counts every row as a click, and one with no times is in the order of
its rows. Either is wrong if the column is there under another name. So such a column is read if
its values leave no doubt, and asked about if they could be the role's.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.log_rows import CLICK, OTHER, SHOWN, event_kinds
from recsim_eval.readers.names import (
    Field,
    find_header,
    fold,
    listed,
    spellings,
    usual_names,
    words,
)
from recsim_eval.readers.numbers import FALSE, TRUE
from recsim_eval.readers.sheet import HEAD_ROWS, NO_VALUE, Sheet
from recsim_eval.readers.table import Table

_BLANK = {*NO_VALUE.to_pylist()}
_NO, _YES = {"0", "0.0", "-1", *FALSE}, {"1", "1.0", *TRUE}
_MOST_EVENT_NAMES = 30
_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4})([ t,_].*)?"
    r"|(?=.{8,40}$)(?=.*\d\d).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d.*"
    r"|(19|20)\d\d[01]\d[0-3]\d(t?\d{2,6}z?)?"
    r"|([89]\d{8}|1\d{9})(\d{3}){0,3}(\.\d+)?"  # Unix times from 1995 to 2033
)
# role -> the words of a header that suggest it
_NAMED_LIKE = {
    "rating": r"\b(ratings?|stars?|grade|review score|user score)\b",
    "click": r"click|\b(labels?|liked?|tapped|watched|feedback|outcome|response|relevan(ce|t))\b"
    r"|^(y|target|score)$",
    "time": r"time(stamp)?s?\b|\b(dates?|ts|dt|unix|epoch|when|year|month|week|hour)\b|ed (at|on)$",
    "event": r"\b(event|action|behaviou?r|interaction|activity)\b",
    "weight": r"weight|sampl|\b(wt|wgt)\b",
}
# Ids, totals, lengths of time, and facts about an item or a user.
_OTHERWISE = re.compile(
    r"\bids?$|^unnamed$|^index$|\b(avg|average|mean|rate|watch|play|dwell|duration|spent|release"
    r"|birth|signup|published|conversion)\b|(life|run|play|watch)time"
)


@dataclass(frozen=True)
class _Sample:
    """A column's first cells, as lower-case text in which a blank is empty."""

    header: str
    texts: list[str]

    @classmethod
    def of(cls, header: str, cells: Iterable[Any]) -> "_Sample":
        texts = (str(cell).strip().lower().removesuffix(".0") for cell in cells)
        return cls(header, ["" if text in _BLANK else text for text in texts])

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(filter(None, self.texts))

    @cached_property
    def numbers(self) -> Floats:
        """Empty unless every cell is a number."""
        texts = [text.replace(",", ".") for text in self.texts if text]
        values = np.asarray(pd.to_numeric(np.array(texts, object), errors="coerce"), float)
        return values[: 0 if np.isnan(values).any() else None]

    @property
    def may_vary(self) -> bool:
        """A sorted file may show a column's other values only after its first cells."""
        return len(set(self.texts)) > 1 or len(self.texts) == HEAD_ROWS

    @property
    def is_otherwise(self) -> bool:
        return bool(_OTHERWISE.search(" ".join(words(self.header))))

    def is_named_like(self, role: str) -> bool:
        return bool(re.search(_NAMED_LIKE[role], " ".join(words(self.header))))

    def follows(self, other: "_Sample") -> bool:
        """Whether rows that agree in the other column agree in this, and not just by its rarity."""
        pairs = Counter(zip(other.texts, self.texts, strict=True))
        usual = Counter(self.texts).most_common(1)[0][0]
        evidence = sum(count - 1 for (_, text), count in pairs.items() if text != usual)
        return len(pairs) == len(set(other.texts)) and evidence >= 5


def recognise_roles(
    sheet: Sheet,
    fields: Mapping[str, Field],
    columns: Mapping[str, str],
    is_feature: Callable[[str], bool],
) -> dict[str, str]:
    """Role -> header, for a log of events. Whatever the user has named is left as it is."""

    def sample(role: str) -> _Sample | None:
        names = [columns[role]] if role in columns else usual_names(role)
        place = find_header(sheet.headers, names, sheet.label)
        return None if place is None else _Sample.of(sheet.headers[place], sheet.head(place))

    def only(role: str, fits: Callable[[_Sample], bool]) -> _Sample | None:
        free = (_Sample.of(sheet.headers[at], sheet.head(at)) for at in unknown)
        fitting = [] if role in columns else [column for column in free if fits(column)]
        if len(fitting) != 1:
            return None
        found[role] = fitting[0].header
        return fitting[0]

    found: dict[str, str] = {}
    known = spellings(fields, columns) | {""}
    unknown = [
        at for at, h in enumerate(sheet.headers) if fold(h) not in known and not is_feature(h)
    ]
    if not unknown or "click" in columns or sample("click"):
        return found
    if not (event := sample("event") or only("event", _are_surely_events)):
        return found
    if item := sample("item"):
        only("items", lambda column: _lists_what_was_clicked(column, item, event))
    if not any((column := sample(role)) and column.counts for role in ("user", "session")):
        only("user", lambda column: {"user", "id"} <= {*words(column.header)})
    return found


def _are_surely_events(column: _Sample) -> bool:
    """Most rows have an event's name, and those are of more than one kind."""
    if len(column.counts) > _MOST_EVENT_NAMES:
        return False
    kinds = event_kinds(list(column.counts))
    named = np.array(list(column.counts.values()))[kinds != OTHER].sum()
    return len(set(kinds) - {OTHER}) > 1 and bool(2 * named > len(column.texts))


def _lists_what_was_clicked(column: _Sample, item: _Sample, event: _Sample) -> bool:
    """Each click comes with a list that holds its item, and impressions have no rows."""
    kinds = dict(zip(event.counts, event_kinds(list(event.counts)), strict=True))
    lists = [
        (clicked, re.split(r"[][|,;'\"\s]+", text))
        for text, clicked, name in zip(column.texts, item.texts, event.texts, strict=True)
        if text and kinds.get(name) == CLICK
    ]
    has_others = any({*entries} - {"", clicked} for clicked, entries in lists)
    is_in_each = all(clicked in entries for clicked, entries in lists)
    return SHOWN not in kinds.values() and has_others and is_in_each


def check_unread(table: Table, columns: Mapping[str, str]) -> None:
    """Ask about a column that may hold a missing role. Naming the role, even `none`, settles it."""
    has = {role: header for role, header in table.roles.items() if header is not None}
    unread = [_Sample.of(header, table.head(header)) for header in table.unread()]
    unread = [column for column in unread if column.counts]
    if not unread:
        return

    def samples(*roles: str) -> list[_Sample]:
        headers = (has[role] for role in roles if has.get(role) in table.headers)
        return [_Sample.of(header, table.head(header)) for header in headers]

    def ask(role: str, fits: Callable[[_Sample], bool], meaning: str, otherwise: str) -> None:
        alike = [] if role in has or role in columns else [*filter(fits, unread)]
        if alike:
            headers = [column.header for column in alike]
            raise InputError(
                f"{table.label}: {listed(headers, 4)} may hold {meaning}, with values such as "
                f"{listed(list(alike[0].counts), 3)}. Pass "
                f"--column {role}={headers[0] if len(headers) == 1 else 'HEADER'} to read it, or "
                f"--column {role}=none {otherwise}."
            )

    def of_the_row(column: _Sample) -> bool:
        return not column.is_otherwise and not any(map(column.follows, samples("user", "item")))

    # Beside propensities, a rating is the reward of an item that was shown.
    responses = samples("click", "event", *["rating"] * ("propensity" in has))
    meaning = "sampling weights (1 over a row's chance of being kept)"
    ask("weight", lambda c: _may_be_weights(c, responses), meaning, "if no rows were dropped")
    if not {"click", "event"} & has.keys() and not _is_rated(table, columns):
        every_row = "to count every row as a click"
        if "click" not in columns:
            ask("event", lambda c: _may_be_events(c) and of_the_row(c), "events", every_row)
        ask("click", lambda c: _may_be_clicks(c) and of_the_row(c), "clicks", every_row)
        meaning = "quantities, of which the negative ones are returns"
        ask("quantity", lambda c: _may_be_quantities(c) and of_the_row(c), meaning, every_row)
    ask("time", _may_be_times, "times", "if the rows are in the order of time")
    _report_names(table, unread, {*has, *columns})


def _is_rated(table: Table, columns: Mapping[str, str]) -> bool:
    """Whether every row has a rating, and so is an interaction whatever else it says."""
    names = [columns.get("rating", ""), *usual_names("rating")]
    place = find_header(table.headers, names, table.label)
    return place is not None and all(_Sample.of("", table.first_cells(place)).texts)


def _may_be_events(column: _Sample) -> bool:
    if len(column.counts) > _MOST_EVENT_NAMES or len(column.numbers):
        return False
    kinds = event_kinds(list(column.counts))
    if len(kinds) == 1:
        return bool(kinds[0] == SHOWN or (kinds[0] == CLICK and column.may_vary))
    return bool(kinds.any()) or column.is_named_like("event")


def _may_be_clicks(column: _Sample) -> bool:
    """Flags or lists of them. Under a name that suggests clicks, also counts or any two values."""
    entries = {entry for text in column.counts for entry in re.findall(r"[^][,;|\s]+", text)}
    if entries and entries <= _NO | _YES:
        return column.may_vary or bool(entries & _YES and entries & _NO)
    are_counts = "0" in entries and all(map(str.isdigit, entries))
    return (are_counts or len(entries) == 2) and column.is_named_like("click")


def _may_be_quantities(column: _Sample) -> bool:
    values = column.numbers
    returns = np.count_nonzero(values < 0)
    return bool(0 < 2 * returns < len(values) and 1 in np.abs(values) and not (values % 1).any())


def _may_be_times(column: _Sample) -> bool:
    times = sum(count for text, count in column.counts.items() if _TIME.fullmatch(text))
    return times >= 0.75 * column.counts.total() and column.may_vary and not column.is_otherwise


def _may_be_weights(column: _Sample, responses: Sequence[_Sample]) -> bool:
    """Positive numbers that are named so, or that are 1 for one response and more for another."""
    values = column.numbers
    if not len(values) or values.min() <= 0 or not column.may_vary:
        return False
    if not responses:  # in a log of interactions, a plain `weight` is their strength
        return "sampl" in column.header.lower()
    is_thinning = bool(values.min() == 1 < values.max()) and any(map(column.follows, responses))
    return column.is_named_like("weight") or (is_thinning and not column.is_otherwise)


def _report_names(table: Table, unread: Sequence[_Sample], settled: set[str]) -> None:
    """Warn of a column whose name suggests a role, though its values do not."""
    if settled & {"event", "rank", "propensity"}:
        settled.add("click")  # events stand for it, or its absence has a warning of its own
    totals = re.compile(r"\b(count|num|total|purchase)\b")
    plain = [
        c for c in unread if not c.is_otherwise and not totals.search(" ".join(words(c.header)))
    ]
    for role, meaning in (("rating", "a rating"), ("click", "a label"), ("time", "a time")):
        alike = [column.header for column in plain if column.is_named_like(role)]
        if alike and role not in settled:
            warn(
                "unread_column",
                f"{table.label}: {listed(alike, 4)} may hold {meaning}, but was not read. "
                f"Pass --column {role}=HEADER to read it, or --column {role}=none.",
            )
