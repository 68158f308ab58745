"""Reads times, from numbers, from text or from several columns, as days since 1970 (UTC)."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Bools, Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.names import find_header, fold, words
from recsim_eval.readers.numbers import Marks, plain_numbers, read_numbers
from recsim_eval.readers.options import stated
from recsim_eval.readers.sheet import (
    NO_VALUE,
    Cells,
    Column,
    Sheet,
    bare_texts,
    chunks_of,
    decoded,
    distinct,
    flags,
    is_text,
    matches,
    trimmed,
    whole,
)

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
    "secs": "seconds",
    "ms": "milliseconds",
    "millis": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
    **{word: unit for unit in _PER_DAY for word in (unit, unit[:-1])},
}
# These three count only as a header's last word.
_UNITS = _UNIT_WORDS | {"min": "minutes", "h": "hours", "d": "days"}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_EPOCH_SECONDS = (1e8, 1e10)  # 1973 to 2286
_SPREADSHEET_1970, _SPREADSHEET_DAYS = 25569, (32874, 55153)  # 1990 to 2050
_NUMERIC = r"^([-+]?\d+([.,]\d*)?([eE][-+]?\d+)?|\d{1,3}(\D\d{3})+([.,]\d+)?)$"
_HAS_A_TIME_OF_DAY = r":|^\d{9}|^\d+\.\d+(e.*)?$"
MICROSECONDS_PER_DAY = 86_400_000_000

_PARTS = (
    r"^(?P<date>.*?)(?:(?:t|[ ,_:]+|,? at )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.?m\.?)? ?(?P<zone>[a-z]*(?: ?[-+][\d:]+)?)"
    r"(?: ?\(.*\)| ?\[.*\]| [a-z]+)?(?P<year> \d{4})?)?$"
)
# The spellings that have one reading, and then those that depend on the order.
_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y")
_FORMATS_BY_ORDER = {
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%d %b %y"),
    "ymd": ("%y %m %d", "%y %b %d"),
}
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")
# Only abbreviations with one meaning: CST and IST each stand for several zones.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9, "est": -5, "edt": -4}
_ZONE_HOURS |= {"cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_USE_ISO = "Write times as 2024-01-31 or 2024-01-31T09:30:00Z."
_STATE_ORDER = (
    "Pass --date-order dmy, mdy or ymd; in Python, use `with recsim_eval.reading(date_order=...)`."
)
_1970 = np.datetime64("1970-01-01")
_STEP = 1 << 18
_LONG_IN_SECONDS = 1000  # a typical length of time beyond this may well be in milliseconds
PARTS = {
    "date": ("date", "event_date"),
    "year": ("year",),
    "month": ("month",),
    "day": ("day", "day_of_month"),
    "hour": ("hour", "hour_of_day"),
    "minute": ("minute",),
    "second": ("second",),
}
# Any other header, such as `timestamp`, holds a whole time.
_MAY_BE_A_PART = {fold(name) for name in ("time", *PARTS["date"], *PARTS["day"])}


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


def read_times(
    column: Column, blanks: bool, marks: Marks, notes: list[str], unit: str | None = None
) -> Floats:
    """Days, with NaN for a blank if those are allowed. Says in `notes` what unit numbers had."""
    cells = decoded(column.cells)
    if is_text(cells.type) and not _holds_numbers(cells):
        days = _parse_dates(Column(column.header, cells, column.where))
    elif pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        days = _days(cells, pa.timestamp("us", getattr(cells.type, "tz", None)))
    elif pa.types.is_duration(cells.type):
        days = _days(cells, pa.duration("us"))
    elif unit:
        days = read_numbers(column, blanks, marks) / _PER_DAY[_UNITS[unit]]
    else:
        return _from_numbers(column, blanks, marks, notes)
    if not blanks:
        column.refuse(np.isnan(days), ", but must be a time. Fill it in, or remove the row.")
    return days


def read_seconds(
    column: Column, role: str, marks: Marks, notes: list[str], unit: str | None = None
) -> Floats:
    """Lengths of time, or NaN. Numbers are in `unit`, else in the header's, else in seconds."""
    cells = column.cells
    if pa.types.is_duration(cells.type):
        seconds = _days(cells, pa.duration("us")) * _DAY
    elif not _holds_numbers(cells):
        seconds = _spelled_seconds(column)
    else:
        seconds = read_numbers(column, True, marks)
        unit = _UNITS[unit] if unit else _unit_in(column.header)
        positive = seconds[seconds > 0]
        if not unit and len(positive) and np.median(positive) >= _LONG_IN_SECONDS:
            column.refuse(
                seconds >= _LONG_IN_SECONDS,
                ", which could be seconds or milliseconds. Say which, with "
                f"--column {role}={column.header}:s or --column {role}={column.header}:ms.",
            )
        notes.append(f'"{column.header}" was read as {unit or "seconds"}')
        seconds = seconds * _DAY / _PER_DAY[unit or "seconds"]
    column.refuse(seconds < 0, ", but cannot be negative. Correct it, or name it with --missing.")
    return seconds


def _spelled_seconds(column: Column) -> Floats:
    """Such as 3:20, 00:03:20, 200s or PT3M20S."""
    codes, found = distinct(column.cells)
    texts = trimmed(found.cast(pa.string())).fill_null("")
    blank = flags(pc.is_in(pc.utf8_lower(texts), value_set=NO_VALUE))
    clocks = pc.replace_substring_regex(texts, r"^(\d+:\d\d)$", r"0:\1").to_pylist()
    seconds = np.asarray(pd.to_timedelta(clocks, errors="coerce").total_seconds())
    unclear = (np.isnan(seconds) & ~blank) | matches(texts, _NUMERIC)
    column.refuse(unclear[codes], ", which is not a length of time such as 3:20 or 200s.")
    return np.asarray(seconds[codes])


def _unit_in(header: str) -> str | None:
    named = words(header)
    found = (_UNIT_WORDS[word] for word in named if word in _UNIT_WORDS)
    return next(found, _UNITS.get(named[-1]) if len(named) > 1 else None)


def _holds_numbers(cells: Cells) -> bool:
    texts = pc.utf8_lower(trimmed(cells.drop_null()[:1000].cast(pa.string())))
    numeric = matches(texts.filter(pc.invert(pc.is_in(texts, value_set=NO_VALUE))), _NUMERIC)
    return bool(2 * numeric.sum() >= len(numeric))


def _days(cells: Cells, kind: pa.DataType) -> Floats:
    days, start = np.empty(len(cells)), 0
    for chunk in chunks_of(cells):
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
    if pa.types.is_float32(cells.type):
        _report_rounding(column, values, meaning.removesuffix(" since 1970"))
    notes.append(f'"{column.header}" was read as {meaning}')
    return days


def _report_rounding(column: Column, values: Floats, unit: str) -> None:
    """float32 keeps seven digits, and a Unix time has ten."""
    step = float(np.spacing(np.float32(np.nanmax(values))))
    seconds = step * _DAY / _PER_DAY.get(unit, 1)
    is_exact = step <= 1 and not np.nansum(values % 1)  # whole days, say
    if seconds > 1 and not is_exact:
        warn(
            "rounded_times",
            f"{column.where(0)}: {column.header} is stored as float32, which has rounded the times "
            f"to {seconds:,.0f} s, so closer events have lost their order. Export it as integers.",
        )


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
    named, unit = words(column.header), _unit_in(column.header)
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
            f"for Unix time, and was read as {unit}. Give its unit, as in "
            f"--column time={column.header}:s (or :ms, :min, :h, :d).",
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


def _parse_dates(column: Column) -> Floats:
    """Days since 1970, with NaN for a blank. A time with no zone is taken as UTC."""
    parts = [_split(column.cells[at : at + _STEP]) for at in range(0, len(column.cells), _STEP)]
    dates, zones = (pa.chunked_array([part[at] for part in parts]) for at in (0, 1))
    clock = np.concatenate([part[2] for part in parts])
    del parts
    column.refuse(np.isnan(clock), f", which has no valid time of day. {_USE_ISO}")
    days = _calendar_days(dates, column)
    offset = _zone_offsets(zones, np.isnan(days), column)
    return (days * MICROSECONDS_PER_DAY + clock - offset) / MICROSECONDS_PER_DAY


def _split(cells: Cells) -> tuple[pa.Array, pa.Array, Floats]:
    """The date, the zone, and the time of day in microseconds."""
    texts = pc.utf8_lower(trimmed(whole(cells).cast(pa.string()))).fill_null("")
    texts = pc.if_else(pc.is_in(texts, value_set=NO_VALUE), "", texts)
    texts = pc.replace_substring_regex(texts, r"^(\d{8}t\d\d)(\d\d)(\d\d)", r"\1:\2:\3")
    parts = pc.extract_regex(pc.replace_substring_regex(texts, "[\xa0\u202f\n]", " "), _PARTS)

    def number(name: str) -> Floats:
        digits = pc.replace_substring(parts.field(name), ",", ".")
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    morning, afternoon = (flags(pc.starts_with(parts.field("half"), half)) for half in "ap")
    valid = (hour <= np.where(morning | afternoon, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    clock = np.round(((hour * 60 + minute) * 60 + second) * 1e6)
    dates = pc.binary_join_element_wise(parts.field("date"), parts.field("year"), "")
    zones = parts.field("zone")
    return dates.dictionary_encode(), zones.dictionary_encode(), np.where(valid, clock, np.nan)


def _calendar_days(dates: Cells, column: Column) -> Floats:
    codes, found = distinct(dates)
    texts = found.to_pylist()
    if len(texts) > 200_000:  # more days than five centuries have, so not worth a closer look
        column.refuse(np.ones(len(codes), bool), f", in a column that is not of dates. {_USE_ISO}")
    blank = np.array([not text for text in texts])
    if order := stated().date_order:
        days = _day_numbers(texts, order)
        column.refuse((np.isnan(days) & ~blank)[codes], f", which is not a date in {order} order.")
        return np.asarray(days[codes])
    day_first = _day_numbers(texts, "dmy")
    # No country puts the month first between dots.
    month_first = np.where(["." in text for text in texts], day_first, _day_numbers(texts, "mdy"))
    not_day_first, not_month_first = np.isnan(day_first) & ~blank, np.isnan(month_first) & ~blank
    column.refuse((not_day_first & not_month_first)[codes], f", which is not a date. {_USE_ISO}")
    if not_day_first.any() and not_month_first.any():
        fewer = min(not_day_first[codes], not_month_first[codes], key=np.count_nonzero)
        column.refuse(fewer, f", but other rows have day and month the other way. {_USE_ISO}")
    if not not_day_first.any() and not not_month_first.any():
        column.refuse(
            ((day_first != month_first) & ~blank)[codes],
            f", and no row shows whether the day or the month comes first. {_STATE_ORDER}",
        )
    days = month_first if not_day_first.any() else day_first
    if not blank.all() and _likelier_year_first([text for text in texts if text], days[~blank]):
        column.refuse(
            ~blank[codes], f", whose two-digit year could be first or last. {_STATE_ORDER}"
        )
    return np.asarray(days[codes])


def _likelier_year_first(texts: list[str], days: Floats) -> bool:
    """Read as day first, 24-01-30 and 24-01-31 would be a year apart."""
    if not all(re.fullmatch(r"\d\d\D\d\d?\D\d\d", text) for text in texts):
        return False
    return bool(np.ptp(_day_numbers(texts, "ymd")) < np.ptp(days))


def _day_numbers(texts: list[str], order: str) -> Floats:
    """Days since 1970, or NaN. `order` decides only what the spelling leaves open.

    The formats are listed because pandas' own guess, given `dayfirst`, swaps ISO dates too.

    >>> _day_numbers(["2/1/1970", "1970-1-2", "2nd january 1970"], "mdy").tolist()
    [31.0, 1.0, 1.0]
    """
    bare = pd.Index([_bare_date(text) for text in texts], dtype=object)
    days = np.full(len(texts), np.nan)
    for spelling in (*_FORMATS, *_FORMATS_BY_ORDER[order]):
        if (unread := np.isnan(days)).any():
            dates = pd.to_datetime(bare[unread], format=spelling, errors="coerce")
            days[unread] = (dates.to_numpy("datetime64[D]") - _1970) / np.timedelta64(1, "D")
    return days


def _bare_date(text: str) -> str:
    """Its three parts between spaces, with a month's name cut to three letters."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text[:60])
    parts = re.findall(r"(\d+|[a-z]{1,3})(?:(?<=[a-z])[a-z]*)?", _FILLER.sub(" ", text))
    return " ".join(parts) if len(parts) == 3 and ":" not in text else ""


def _zone_offsets(zones: Cells, blank: Bools, column: Column) -> Floats:
    codes, found = distinct(zones)
    names = found.to_pylist()
    hours = np.array([_zone_hours(name) for name in names])[codes]
    column.refuse(np.isnan(hours), ", whose time zone is unclear. Give an offset, as in +05:30.")
    zoned = np.array([bool(name) for name in names])[codes]
    # Times with no zone fit beside UTC times, but beside others they could be local.
    if hours.any():
        column.refuse(~zoned & ~blank, ", with no time zone, though other rows have one. Add it.")
    return np.asarray(np.round(hours * 3600e6))


def _zone_hours(name: str) -> float:
    if found := re.fullmatch(r"(?:utc|gmt)? ?([-+])(\d\d?):?(\d\d)?", name):
        return (int(found[2]) + int(found[3] or 0) / 60) * (-1 if found[1] == "-" else 1)
    return _ZONE_HOURS.get(name, np.nan) if name else 0.0


def find_parts(sheet: Sheet, time_place: int) -> dict[str, int]:
    """Where the columns are that the time column may need."""
    if fold(sheet.headers[time_place]) not in _MAY_BE_A_PART:
        return {}
    found = {part: find_header(sheet.headers, names, sheet.label) for part, names in PARTS.items()}
    parts = {part: place for part, place in found.items() if place is not None}
    return parts if {*parts.values()} - {time_place} else {}


def join_parts(time: Column, parts: Mapping[str, Column]) -> Column:
    """The whole time. One that stands alone is left as it is."""
    if fold(time.header) == "time":
        is_clock = matches(time.cells[:100].cast(pa.string()), r"^\s*\d\d?:\d\d").any()
        date = _date(parts) if is_clock else None
        return time if date is None else _join(" ", date, time)
    date = _date(parts) or time
    if "hour" not in parts or not _all(parts["hour"], r"[012]?\d"):
        return date
    units = [parts[unit] for unit in ("hour", "minute", "second") if unit in parts]
    if _all(date, r"\d{1,5}"):  # days that are counted
        days, *clock = (read_numbers(column, True, Marks()) for column in (date, *units))
        hours = sum(values / 60**place for place, values in enumerate(clock))
        return replace(date, cells=pa.array(days + hours / 24))
    if matches(bare_texts(date.cells), _HAS_A_TIME_OF_DAY).any():
        return date
    padded = [replace(unit, cells=pc.utf8_lpad(bare_texts(unit.cells), 2, "0")) for unit in units]
    time = _join(" ", date, _join(":", *padded))
    on_the_hour = pc.binary_join_element_wise(time.cells, "00", ":")
    return time if len(units) > 1 else replace(time, cells=on_the_hour)


def _date(parts: Mapping[str, Column]) -> Column | None:
    if "date" in parts and not _all(parts["date"], r"\d\d?"):
        return parts["date"]
    day = parts.get("date") or parts.get("day")
    if day is None or "month" not in parts or not _all(day, r"[012]?\d|3[01]"):
        return day
    if "year" not in parts or not _all(parts["year"], r"\d{4}"):
        raise InputError(
            f'{day.where(0)}: "{day.header}" and "{parts["month"].header}" need a "year" of four '
            "digits beside them. Add one, or pass --column time=none."
        )
    return _join("-", parts["year"], parts["month"], day)


def _all(column: Column, pattern: str) -> bool:
    """Whether the column has values, and all are of this form."""
    texts = bare_texts(distinct(column.cells)[1]).drop_null()
    return len(texts) > 0 and bool(matches(texts, f"^({pattern})$").all())


def _join(mark: str, *columns: Column) -> Column:
    cells = pc.binary_join_element_wise(*(bare_texts(column.cells) for column in columns), mark)
    return Column(" + ".join(column.header for column in columns), cells, columns[0].where)
