"""What a user may state about their files, in place of a guess.

The statement holds for a block of code, so the commands between a user and the reader need not
pass it along.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from recsim_eval.core.errors import InputError, suggest

DATE_ORDERS = ("dmy", "mdy", "ymd")
EVERY_COLUMN = ""

_Marks = str | float | Iterable[str | float]


@dataclass
class Condition:
    """One `--where`, and what has come of it in the files read so far."""

    column: str
    value: str
    negated: bool = False
    seen: dict[str, list[str]] = field(default_factory=dict)  # each file -> its headers
    hint: str = ""  # at the values that the column does hold, once a file has had it
    matched: bool = False

    def __str__(self) -> str:
        return f"{self.column}{'!=' if self.negated else '='}{self.value}"


@dataclass(frozen=True)
class ReadingOptions:
    """None is "not stated"."""

    sheet: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    missing: Mapping[str, tuple[str, ...]] | None = None  # column -> marks
    where: tuple[Condition, ...] = ()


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
    where: str | Iterable[str] | Mapping[str, _Marks] | None = None,
) -> Iterator[None]:
    """State how the files and DataFrames that are read inside the `with` block are written.

    Args:
        sheet: the sheet of a workbook. A path such as `book.xlsx#Truth` names one file's sheet.
        date_order: `dmy`, `mdy` or `ymd`, for dates such as 01/02/24.
        encoding: of every text file that has no byte-order mark, such as `shift_jis`.
        missing: the marks for a missing value, or a mapping from a column to its marks. Once
            they are stated, no other id is taken for missing, so `[]` keeps them all.
        where: the rows to keep, as `{"country": ["DE", "FR"]}` or as `["country=DE", "user!=bot"]`.
            A row needs one of the values given for each column. A file that lacks the column is
            read whole, but some file must have it.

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
    conditions = _conditions(where) if where is not None else []
    token = _STATED.set(replace(options, where=(*options.where, *conditions)))
    try:
        yield
        _check_used(conditions)
    finally:
        _STATED.reset(token)


def check_where() -> None:
    """Refuse a `--where` whose column or value was in no file.

    The end of a `reading` block does so too. A command calls this as soon as it has read its last
    file, so that nothing is worked out, shown or saved from rows that should have been left out.
    """
    _check_used(stated().where)


def _check_used(conditions: Iterable[Condition]) -> None:
    for condition in conditions:
        files = " or ".join(condition.seen)
        if not files:
            raise InputError(f"--where {condition}: no table was read whose rows it could choose.")
        if not condition.hint:
            headers = [name[:60] for names in condition.seen.values() for name in names if name]
            raise InputError(
                f'--where {condition}: there is no column "{condition.column}" in {files}. '
                f"{suggest(condition.column, headers)}"
            )
        if not condition.matched:
            raise InputError(f"--where {condition}: no row has that value. {condition.hint}")


def _conditions(where: str | Iterable[str] | Mapping[str, _Marks]) -> list[Condition]:
    if isinstance(where, Mapping):
        if empty := [str(column) for column in where if not _texts(where[column])]:
            raise InputError(f'where: give "{empty[0]}" at least one value to keep.')
        return [Condition(str(name), value) for name in where for value in _texts(where[name])]
    conditions = []
    for text in _texts(where):
        left, equals, value = text.partition("=")
        column = left.removesuffix("!").strip()
        if not column or not equals or column[-1] in "<>" or value.startswith("="):
            raise InputError(
                f'--where "{text}" must be COLUMN=VALUE or COLUMN!=VALUE, such as country=DE.'
            )
        conditions.append(Condition(column, value.strip(), negated=left.endswith("!")))
    return conditions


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
    return tuple(str(mark).strip() for mark in as_list(marks))


def as_list(given: object) -> list[Any]:
    """An argument that may be one thing, several or None.

    >>> as_list("ndcg"), as_list(("ndcg", 5)), as_list(None)
    (['ndcg'], ['ndcg', 5], [])
    """
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def as_names(given: object) -> list[str]:
    """The same as text, without repeats."""
    return list(dict.fromkeys(map(str, as_list(given))))
