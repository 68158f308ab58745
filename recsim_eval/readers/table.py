"""The one reader behind every command."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from recsim_eval.core.arrays import Bools
from recsim_eval.core.errors import InputError
from recsim_eval.readers.dates import with_dates
from recsim_eval.readers.id_cells import read_ids, report_lookalikes
from recsim_eval.readers.lists import explode, holds_lists
from recsim_eval.readers.missing import without_stated_marks
from recsim_eval.readers.names import (
    Field,
    find_header,
    fold,
    match_columns,
    no_column_for,
    no_such_column,
    spellings,
    usual_names,
)
from recsim_eval.readers.numbers import Marks, decimal_marks, read_numbers
from recsim_eval.readers.sheet import Column, Sheet, Where, matches
from recsim_eval.readers.sources import Source, open_sheet
from recsim_eval.readers.times import read_times

__all__ = ["ID_ROLES", "Field", "Source", "Table", "check_found", "read_table"]

ID_ROLES = ("user", "item")


@dataclass(frozen=True)
class Table:
    """A column per role that was found.

    Ids are categorical text, numbers are finite floats, and times are days since 1970. A blank,
    where its field allows one, is missing.
    """

    frame: pd.DataFrame
    label: str  # the file's name
    notes: list[str]  # what was recognised
    where: Where  # row -> "ratings.csv:17"
    headers: list[str]  # all that the file has
    roles: dict[str, str | None]  # each that was wanted -> its header
    unreadable: dict[str, InputError]  # the spare roles that were left out, and why

    def refuse_unreadable(self) -> None:
        """Stop at a spare column that could not be read, and say how to do without it."""
        for role, error in self.unreadable.items():
            raise InputError(f"{error} If it is not needed, pass --column {role}=none.")

    def refuse(self, role: str, bad: Bools, problem: str) -> None:
        """Stop at the first row with a bad value, if there is one."""
        if bad.any():
            Column(role, pa.array(self.frame[role]), self.where).refuse(bad, problem)


def read_table(
    source: Source,
    fields: Mapping[str, Field],
    *,
    columns: Mapping[str, str] | None = None,
    label: str = "the DataFrame",
    shared: Collection[str] = ID_ROLES,
) -> Table:
    """Read the wanted columns of a file or DataFrame.

    `columns` maps a role to its header where the usual names fail; for a role in `shared` it
    may be meant for another file, which `check_found` settles. `label` names a DataFrame in
    messages. A list of items per row is read as a row per item.

    >>> ratings = pd.DataFrame({"userId": ["007", "NA"], "Stars": ["4,5", "3"]})
    >>> table = read_table(ratings, {"user": Field("id"), "rating": Field("number")})
    >>> table.frame.to_dict("list")
    {'user': ['007', 'NA'], 'rating': [4.5, 3.0]}
    >>> table.notes
    ['the DataFrame: user = "userId", rating = "Stars"']
    """
    named = {role: str(header) for role, header in (columns or {}).items()}
    lists = dict.fromkeys(("items", "clicks") if "item" in fields else (), Field("id"))
    with open_sheet(source, spellings({**fields, **lists}, named), label) as sheet:
        found, has_lists = _load(sheet, fields, named, shared)
    if has_lists:
        with _refusing_odd_types(sheet.label, "a list of items per row"):
            found = explode(found, fields, sheet.label)
        for role in fields.keys() - found.keys():
            if fields[role].required:
                raise no_column_for(sheet.label, role, sheet.headers)
    roles = {role: found[role].header if role in found else None for role in fields}
    if not found:
        return Table(
            pd.DataFrame(), sheet.label, sheet.notes, sheet.where, sheet.headers, roles, {}
        )
    first = next(iter(found.values()))
    if not len(first.cells):
        raise InputError(f"{sheet.label} has column names but no rows.")
    where = first.where
    del first
    readings = ["a list of items per row"] * has_lists
    values, unreadable = _convert(found, fields, sheet, readings)
    if "category" in values:
        report_lookalikes(values["category"].categories, sheet.label)
    read = ", ".join(f'{role} = "{roles[role]}"' for role in values if roles[role])
    notes = [*sheet.notes, f"{sheet.label}: {'; '.join([read, *readings])}"]
    frame = pd.DataFrame(values, copy=False)
    return Table(frame, sheet.label, notes, where, sheet.headers, roles, unreadable)


def check_found(columns: Mapping[str, str], tables: Sequence[Table]) -> None:
    """Refuse a `--column` whose header is in none of the files that it could be meant for."""
    for role, header in columns.items():
        files = [table for table in tables if role in table.roles] or tables
        places = (find_header(table.headers, [str(header)], table.label) for table in files)
        if header != "none" and all(place is None for place in places):
            headers = [name for table in files for name in table.headers]
            label = " or ".join(dict.fromkeys(table.label for table in files))
            raise no_such_column(f"--column {role}: {label}", str(header), headers)


def _load(
    sheet: Sheet, fields: Mapping[str, Field], named: Mapping[str, str], shared: Collection[str]
) -> tuple[dict[str, Column], bool]:
    """Each role's cells, and whether the items come in lists."""
    list_header = _list_header(sheet, named) if "item" in fields else None
    if list_header is not None:
        named = {**named, "item": list_header}
        # The entries of the lists may be objects that hold what the table itself lacks.
        fields = {
            role: replace(field, required=field.required and field.kind != "number")
            for role, field in fields.items()
        }
        if "click" in fields:
            fields = {**fields, "click": Field("id", False, tuple(usual_names("clicks")))}
    places = match_columns(sheet.headers, fields, named, sheet.label, shared)
    date = _date_column(sheet, places) if "time" in places and not fields["time"].names else None
    kinds = {} if date is None else {date: "id"}
    for role, place in places.items():
        kind = fields[role].kind
        kinds[place] = kind if kinds.get(place, kind) == kind else "id"  # ids keep their spelling
    cells = sheet.load(kinds) if kinds else {}
    found = {
        role: Column(sheet.headers[place] or role, cells[place], sheet.where)
        for role, place in places.items()
    }
    if date is not None:
        found["time"] = with_dates(found["time"], Column("date", cells[date], sheet.where))
    if "item" not in found or not len(found["item"].cells):
        return found, False
    if list_header is not None and "items" not in named and _holds_counts(found["item"]):
        raise no_column_for(sheet.label, "item", sheet.headers)
    return found, list_header is not None or holds_lists(found["item"].cells)


def _date_column(sheet: Sheet, places: Mapping[str, int]) -> int | None:
    """Where a `date` is, if it may be the other half of a `time`."""
    if fold(sheet.headers[places["time"]]) != "time":
        return None
    return find_header(sheet.headers, ["date"], sheet.label)


def _list_header(sheet: Sheet, named: Mapping[str, str]) -> str | None:
    """The header of the lists of items, in a table that has no column of single items."""

    def header(names: Sequence[str]) -> str | None:
        place = find_header(sheet.headers, names, sheet.label)
        return None if place is None else sheet.headers[place]

    if "items" in named and header([named["items"]]):
        return named["items"]
    if ("item" in named and header([named["item"]])) or header(usual_names("item")):
        return None
    return header(usual_names("items")) or named.get("items")


def _holds_counts(column: Column) -> bool:
    """`impressions` or `items` may be a count, which must not pass for lists of one."""
    if pa.types.is_nested(column.cells.type):
        return False
    texts = column.cells[:1000].drop_null().cast(pa.string())
    return bool(matches(texts, r"^\d+(\.\d+)?$").all())


@contextmanager
def _refusing_odd_types(subject: str, kind: str) -> Iterator[None]:
    """Parquet, JSON and DataFrames can hold lists, objects and bytes where one value belongs."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InputError(
            f"{subject} cannot be read as {kind}. Give each row one plain number or text."
        ) from error


def _convert(
    found: dict[str, Column], fields: Mapping[str, Field], sheet: Sheet, notes: list[str]
) -> tuple[dict[str, Any], dict[str, InputError]]:
    """Give the cells their meaning, and free each column's cells as soon as that is done."""
    for role in found:
        found[role] = without_stated_marks(found[role], role)
    numeric = (found[role].cells for role in found if fields[role].kind == "number")
    marks = Marks(decimal_marks(numeric), sheet.separator)
    readers: dict[str, Callable[[Column, Field], Any]] = {
        "id": lambda column, field: read_ids(column, field.blanks),
        "number": lambda column, field: read_numbers(column, field.blanks, marks, field.minus_inf),
        "time": lambda column, field: read_times(column, field.blanks, marks, notes),
    }
    values, unreadable = {}, {}
    for role in [role for role in fields if role in found]:
        field = fields[role]
        try:
            with _refusing_odd_types(f'{sheet.label}: "{found[role].header}"', f"{field.kind}s"):
                values[role] = readers[field.kind](found.pop(role), field)
        except InputError as error:
            if not field.spare:
                raise
            unreadable[role] = error
            continue
        if len(values[role]) > 1_000_000:
            pa.default_memory_pool().release_unused()
    return values, unreadable
