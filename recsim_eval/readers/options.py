"""What a user may state about their files, in place of a guess.

The statement holds for a block of code, so the commands between a user and the reader need not
pass it along.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from recsim_eval.core.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")
EVERY_COLUMN = ""

_Marks = str | float | Iterable[str | float]


@dataclass(frozen=True)
class ReadingOptions:
    """None is "not stated"."""

    sheet: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    missing: Mapping[str, tuple[str, ...]] | None = None  # column -> marks


_STATED: ContextVar[ReadingOptions | None] = ContextVar("reading", default=None)


def stated() -> ReadingOptions:
    return _STATED.get() or ReadingOptions()


@contextmanager
def reading(
    *,
    sheet: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    missing: _Marks | Mapping[str, _Marks] | None = None,
) -> Iterator[None]:
    """State how the files and DataFrames that are read inside the `with` block are written.

    Args:
        sheet: the sheet of a workbook. A path such as `book.xlsx#Truth` names one file's sheet.
        date_order: `dmy`, `mdy` or `ymd`, for dates such as 01/02/24.
        encoding: of text files that are not UTF-8, such as `shift_jis`.
        missing: the marks for a missing value, or a mapping from a column to its marks. Once
            they are stated, no other id is taken for missing, so `[]` keeps them all.

    >>> with reading(date_order="dmy"), reading(missing=["?", -1]):
    ...     stated().date_order, stated().missing
    ('dmy', {'': ('?', '-1')})
    """
    options = stated()
    if sheet is not None:
        options = replace(options, sheet=str(sheet))
    if date_order is not None:
        options = replace(options, date_order=_known_order(date_order))
    if encoding is not None:
        options = replace(options, encoding=_known_encoding(encoding))
    if missing is not None:
        given = missing if isinstance(missing, Mapping) else {EVERY_COLUMN: missing}
        options = replace(options, missing={str(key): _texts(given[key]) for key in given})
    token = _STATED.set(options)
    try:
        yield
    finally:
        _STATED.reset(token)


def _known_order(name: str) -> str:
    if (order := str(name).lower()) not in DATE_ORDERS:
        raise InputError(f'"{name}" is not a date order. Choose from: {", ".join(DATE_ORDERS)}.')
    return order


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f'"{name}" is not a text encoding. Use a name such as cp1251, shift_jis or gb18030.'
        ) from None
    return name


def _texts(marks: _Marks) -> tuple[str, ...]:
    if isinstance(marks, str) or not isinstance(marks, Iterable):
        marks = [marks]
    return tuple(str(mark).strip() for mark in marks)
