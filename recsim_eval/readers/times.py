"""Reads cells as times, in days since 1970 (UTC)."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Floats
from recsim_eval.core.notices import warn
from recsim_eval.readers.dates import MICROSECONDS_PER_DAY, parse_dates
from recsim_eval.readers.names import words
from recsim_eval.readers.numbers import Marks, plain_numbers, read_numbers
from recsim_eval.readers.sheet import NO_VALUE, Cells, Column, is_text, matches, trimmed

_DAY = 86400
_PER_DAY = {
    "seconds": _DAY,
    "milliseconds": _DAY * 1e3,
    "microseconds": _DAY * 1e6,
    "nanoseconds": _DAY * 1e9,
    "minutes": 1440,
    "hours": 24,
    "days": 1,
    "weeks": 1 / 7,
}
_UNIT_WORDS = {
    "s": "seconds",
    "sec": "seconds",
    "ms": "milliseconds",
    "millis": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
    **{word: unit for unit in _PER_DAY for word in (unit, unit[:-1])},
}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_EPOCH_SECONDS = (1e8, 1e10)  # 1973 to 2286
_SPREADSHEET_1970, _SPREADSHEET_DAYS = 25569, (32874, 55153)  # 1990 to 2050
_NUMERIC = r"^([-+]?\d+([.,]\d*)?([eE][-+]?\d+)?|\d{1,3}(\D\d{3})+([.,]\d+)?)$"


def plain_times(texts: pa.Array) -> pa.Array:
    """Part of a column as ISO 8601 times or as numbers if that is what it holds, else as it is."""
    probe = texts[:50].drop_null()
    if not len(probe) or not matches(probe, r"^\d{4}-\d\d-\d\d").all():
        return plain_numbers(texts)
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            probe.cast(kind)
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    return texts


def read_times(column: Column, blanks: bool, marks: Marks, notes: list[str]) -> Floats:
    """Days, with NaN for a blank if those are allowed. Says in `notes` what unit numbers had."""
    cells = column.cells
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if is_text(cells.type) and not _holds_numbers(cells):
        days = parse_dates(Column(column.header, cells, column.where))
    elif pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        days = _days(cells, pa.timestamp("us", getattr(cells.type, "tz", None)))
    elif pa.types.is_duration(cells.type):
        days = _days(cells, pa.duration("us"))
    else:
        return _from_numbers(column, blanks, marks, notes)
    if not blanks:
        column.refuse(np.isnan(days), ", but must be a time. Fill it in, or remove the row.")
    return days


def _holds_numbers(cells: Cells) -> bool:
    texts = pc.utf8_lower(trimmed(cells.drop_null()[:1000].cast(pa.string())))
    numeric = matches(texts.filter(pc.invert(pc.is_in(texts, value_set=NO_VALUE))), _NUMERIC)
    return bool(2 * numeric.sum() >= len(numeric))


def _days(cells: Cells, kind: pa.DataType) -> Floats:
    days, start = np.empty(len(cells)), 0
    for chunk in cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]:
        ticks = chunk.cast(kind, safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False)
        days[start : start + len(chunk)] = ticks / MICROSECONDS_PER_DAY
        start += len(chunk)
    return days


def _from_numbers(column: Column, blanks: bool, marks: Marks, notes: list[str]) -> Floats:
    cells = column.cells
    if pa.types.is_floating(cells.type) and blanks:  # a catalogue's unknown release time is -inf
        column = Column(column.header, pc.if_else(pc.is_inf(cells), None, cells), column.where)
    values = read_numbers(column, blanks, marks)
    if np.isnan(values).all():
        return values
    if blanks and np.nanmax(values) >= _EPOCH_SECONDS[0]:
        values = np.where((values == 0) | (values == -1), np.nan, values)  # both stand for "never"
    days, meaning = _compact_dates(values), "dates written as digits, year first"
    if days is None:
        days, meaning = _in_some_unit(values, column)
    notes.append(f'"{column.header}" was read as {meaning}')
    return days


def _compact_dates(values: Floats) -> Floats | None:
    """Numbers such as 20240131 or 20240131235900, if every one is a date."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    digits = len(str(int(high)))
    if digits not in _COMPACT:
        return None
    if not 1990 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2100:
        return None
    codes, found = pd.factorize(values)
    texts = pd.Index(found.astype(np.int64)).astype(str)
    dates = pd.to_datetime(texts, format=_COMPACT[digits], errors="coerce")
    if dates.hasnans or (found % 1).any():
        return None
    ticks = dates.to_numpy("datetime64[us]").astype(np.int64)
    return np.asarray(np.append(ticks / MICROSECONDS_PER_DAY, np.nan)[codes])


def _in_some_unit(values: Floats, column: Column) -> tuple[Floats, str]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    named = words(column.header)
    unit = next((_UNIT_WORDS[word] for word in named if word in _UNIT_WORDS), None)
    if unit and low < _EPOCH_SECONDS[0]:
        return values / _PER_DAY[unit], unit
    if high >= _EPOCH_SECONDS[0]:
        unit = _epoch_unit(values, high, column)
        return values / _PER_DAY[unit], f"{unit} since 1970"
    if _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1]:
        return values - _SPREADSHEET_1970, "a spreadsheet's day numbers"
    unit = "days" if high < _SPREADSHEET_1970 else "seconds"
    # Logs of this package count days, from 0 or from 1970, under headers that end in "time".
    if unit == "seconds" or named[-1:] != ["time"] or (high > 1000 and low < high / 2):
        warn(
            "time_unit",
            f"{column.where(0)}: {column.header} runs from {low:.10g} to {high:.10g}, too small "
            f"for Unix time, and was read as {unit}. To give its unit, rename it time_s, time_ms "
            "or day.",
        )
    return values / _PER_DAY[unit], unit


def _epoch_unit(values: Floats, high: float, column: Column) -> str:
    """The one unit that puts every time between 1973 and 2286."""
    middle = float(np.nanmedian(values[:: max(1, len(values) // 1001)]))
    typical = middle if middle >= _EPOCH_SECONDS[0] else high
    unit = list(_PER_DAY)[min(int(np.log10(typical) - 8) // 3, 3)]
    first, last = (bound * _PER_DAY[unit] / _DAY for bound in _EPOCH_SECONDS)
    column.refuse(
        (values < first) | (values >= last),
        f", which as {unit} since 1970 is not between 1973 and 2286. Use one unit throughout, "
        "and remove rows whose time is unknown.",
    )
    return unit
