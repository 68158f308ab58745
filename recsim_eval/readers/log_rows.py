"""A log's rows on their way from a table to a `Log`, and the checks on their values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from recsim_eval.core.arrays import Array, Bools, Ints
from recsim_eval.core.notices import warn
from recsim_eval.readers.sheet import Column, Where

_MAX_RANK = np.iinfo(np.int16).max


@dataclass
class LogRows:
    """An array per role. Ids are codes, and a blank is -1 for an id and NaN for the rest."""

    values: dict[str, Array]
    label: str
    where: Where
    notes: list[str]
    ids: dict[str, "pd.Index[str]"]  # the text of each code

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
            warn(code, self.column(role).describe(odd, outcome))

    def note(self, text: str) -> None:
        self.notes.append(f"{self.label}: {text}")

    def keep(self, rows: Ints) -> None:
        where = self.where
        self.values = {role: values[rows] for role, values in self.values.items()}
        self.where = lambda row: where(int(rows[row]))


def check_values(rows: LogRows) -> None:
    """Refuse what cannot be, and bring ranks, clicks and conversions to the log's conventions."""
    values = rows.values
    for role in ("user", "slate", "time", "rank", "propensity"):
        if role in values:
            advice = f". Fill it in, remove the row, or do without: --column {role}=none."
            rows.refuse(role, rows.blank(role), advice)
    if "propensity" in values:
        outside = (values["propensity"] <= 0) | (values["propensity"] > 1)
        rows.refuse("propensity", outside, ", but must be above 0 and at most 1.")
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
            f"{rows.label} looks like a log of shown items but has no click column, so every row "
            "counts as a click. If it has one, name it with --column click=HEADER.",
        )
    else:
        rows.note("there is no click column, so every row counts as a click")


def _check_ranks(rows: LogRows) -> None:
    rank = rows.values["rank"]
    bad = (rank < 0) | (rank >= _MAX_RANK) | (rank != np.round(rank))
    rows.refuse("rank", bad, f", but must be a whole number from 0 or 1 to {_MAX_RANK - 1:,}.")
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
    for role in ("conversion", "conversion_time", "revenue", "rating"):
        if role in rows.values and not (role == "conversion_time" and "conversion" in rows.values):
            given = ~rows.blank(role) & (rows.values[role] != 0)
            outcome = " on a row with no click. Only what follows a click is kept."
            rows.warn("response_without_click", role, given & unclicked, outcome)
