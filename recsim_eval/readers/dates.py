"""Reads dates and times that are spelled out, in any one order of day, month and year."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Bools, Floats
from recsim_eval.readers.factorise import distinct
from recsim_eval.readers.options import stated
from recsim_eval.readers.sheet import NO_VALUE, Cells, Column, flags, trimmed, whole

MICROSECONDS_PER_DAY = 86_400_000_000

_PARTS = (
    r"^(?P<date>.*?)(?:(?:t|[ ,_:]+|,? at )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.?m\.?)? ?(?P<zone>[a-z]*(?: ?[-+][\d:]+)?)"
    r"(?: ?\(.*\)| ?\[.*\]| [a-z]+)?(?P<year> \d{4})?)?$"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")
# Only abbreviations with one meaning: CST and IST each stand for several zones.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9, "est": -5, "edt": -4}
_ZONE_HOURS |= {"cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_USE_ISO = "Write times as 2024-01-31 or 2024-01-31T09:30:00Z."
_STATE_ORDER = (
    "Pass --date-order dmy, mdy or ymd; in Python, use `with recsim_eval.reading(date_order=...)`."
)
_STEP = 1 << 18


def parse_dates(column: Column) -> Floats:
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
        days = np.array([day_number(text, order) for text in texts])
        column.refuse((np.isnan(days) & ~blank)[codes], f", which is not a date in {order} order.")
        return np.asarray(days[codes])
    day_first = np.array([day_number(text, "dmy") for text in texts])
    # No country puts the month first between dots.
    month_first = np.array([day_number(text, "dmy" if "." in text else "mdy") for text in texts])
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
    year_first = np.array([day_number(text, "ymd") for text in texts])
    return bool(np.ptp(year_first) < np.ptp(days))


def day_number(text: str, order: str) -> float:
    """Days since 1970, or NaN. `order` decides only what the spelling leaves open.

    >>> [day_number(text, "mdy") for text in ("2/1/1970", "1970-1-2", "2nd jan 1970")]
    [31.0, 1.0, 1.0]
    """
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text[:60])
    parts = re.findall(r"\d+|[a-z]+", _FILLER.sub(" ", text))
    if len(parts) != 3 or ":" in text:
        return np.nan
    if parts[0].isdigit() and (len(parts[0]) == 4 or (order == "ymd" and len(parts[2]) < 4)):
        year, month, day = parts
    elif parts[1].isalpha() or (parts[0].isdigit() and order == "dmy"):
        day, month, year = parts
    elif parts[0].isalpha() or order == "mdy":
        month, day, year = parts
    else:
        return np.nan
    try:
        number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        century = {2: 1900 if int(year) > 68 else 2000, 4: 0}[len(year)]
        return float((date(century + int(year), number, int(day)) - date(1970, 1, 1)).days)
    except (ValueError, KeyError, OverflowError):
        return np.nan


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
