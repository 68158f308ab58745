"""Joins a time that is spread over columns: a date and a time of day, or year, month and day."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.errors import InputError
from recsim_eval.readers.factorise import distinct
from recsim_eval.readers.names import find_header, fold
from recsim_eval.readers.numbers import Marks, read_numbers
from recsim_eval.readers.sheet import Cells, Column, Sheet, matches, trimmed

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


def find_parts(sheet: Sheet, time_place: int) -> dict[str, int]:
    """Where the columns are that the time column may need."""
    if fold(sheet.headers[time_place]) not in _MAY_BE_A_PART:
        return {}
    found = {part: find_header(sheet.headers, names, sheet.label) for part, names in PARTS.items()}
    parts = {part: place for part, place in found.items() if place is not None}
    return parts if {*parts.values()} - {time_place} else {}


def joined(time: Column, parts: Mapping[str, Column]) -> Column:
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
    if matches(_texts(date), r":|^\d{9}|^\d+\.\d+(e.*)?$").any():  # it has its own time of day
        return date
    padded = [replace(unit, cells=pc.utf8_lpad(_texts(unit), 2, "0")) for unit in units]
    whole = _join(" ", date, _join(":", *padded))
    return whole if len(units) > 1 else replace(whole, cells=_glue(":", whole.cells, "00"))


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


def _texts(column: Column) -> Cells:
    """Without the `.0` of a whole number, or the midnight that a date is stored with."""
    texts = trimmed(column.cells.cast(pa.string()))
    return pc.replace_substring_regex(texts, r"^(\d+)\.0$|^(\S+) 00:00:00(?:\.0+)?Z?$", r"\1\2")


def _all(column: Column, pattern: str) -> bool:
    """Whether the column has values, and all are of this form."""
    texts = _texts(replace(column, cells=distinct(column.cells)[1])).drop_null()
    return len(texts) > 0 and bool(matches(texts, f"^({pattern})$").all())


def _glue(mark: str, *texts: Cells | str) -> Cells:
    return pc.binary_join_element_wise(*texts, mark)


def _join(mark: str, *columns: Column) -> Column:
    header = " + ".join(column.header for column in columns)
    return Column(header, _glue(mark, *map(_texts, columns)), columns[0].where)
