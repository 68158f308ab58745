"""The one reader behind every command."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from recsim_eval.core.arrays import Bools
from recsim_eval.core.errors import InputError
from recsim_eval.readers.id_cells import read_ids, report_lookalikes
from recsim_eval.readers.lists import explode, holds_lists, with_single_items
from recsim_eval.readers.missing import report_marks, without_stated_marks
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
from recsim_eval.readers.time_parts import PARTS, find_parts, joined
from recsim_eval.readers.times import read_times

__all__ = ["ID_ROLES", "Field", "Source", "Table", "check_found", "read_table"]

ID_ROLES = ("user", "item")
_MERGED_BY_A_MARK = (*ID_ROLES, "unit")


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
    others = dict.fromkeys(("items", "clicks", "times") if "item" in fields else (), Field("id"))
    if "time" in fields:
        others |= {f"time {part}": Field("id", names=names) for part, names in PARTS.items()}
    with open_sheet(source, spellings({**fields, **others}, named), label) as sheet:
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
    list_header, single = _item_headers(sheet, fields, named) if "item" in fields else (None, None)
    in_parts = "time" in fields and not fields["time"].names
    in_parts &= fold(named.get("time", "time")) == "time"  # a date that is named is the whole time
    if list_header is not None:
        named, fields = {**named, "item": list_header}, _beside_lists(fields)
    places = match_columns(sheet.headers, fields, named, sheet.label, shared)
    parts = find_parts(sheet, places["time"]) if in_parts and "time" in places else {}
    kinds = {place: "id" for place in (*parts.values(), single) if place is not None}
    for role, place in places.items():
        kind = fields[role].kind
        kinds[place] = kind if kinds.get(place, kind) == kind else "id"  # ids keep their spelling
    cells = sheet.load(kinds) if kinds else {}

    def column(role: str, place: int) -> Column:
        return Column(sheet.headers[place] or role, cells[place], sheet.where)

    found = {role: column(role, place) for role, place in places.items()}
    if parts:
        with _refusing_odd_types(f'{sheet.label}: "{found["time"].header}"', "times"):
            found["time"] = joined(
                found["time"], {name: column(name, parts[name]) for name in parts}
            )
    if "item" not in found or not len(found["item"].cells):
        return found, False
    are_counts = list_header is not None and "items" not in named and _holds_counts(found["item"])
    if single is not None and (are_counts or not cells[single].null_count):
        return found | {"item": column("item", single)}, False
    if are_counts:
        raise no_column_for(sheet.label, "item", sheet.headers)
    if single is not None:
        with _refusing_odd_types(sheet.label, "a list of items per row"):
            found["item"] = with_single_items(found["item"], column("item", single))
    return found, list_header is not None or holds_lists(found["item"].cells, "event" in found)


def _beside_lists(fields: Mapping[str, Field]) -> dict[str, Field]:
    # The entries of the lists may be objects that hold what the table itself lacks.
    beside = {
        role: replace(field, required=field.required and field.kind != "number")
        for role, field in fields.items()
    }
    if "click" in fields:
        beside["click"] = Field("id", False, tuple(usual_names("clicks")))
    if "time" in fields and not fields["time"].names:
        beside["time"] = replace(
            fields["time"], names=(*usual_names("time"), *usual_names("times"))
        )
    return beside


def _item_headers(
    sheet: Sheet, fields: Mapping[str, Field], named: Mapping[str, str]
) -> tuple[str | None, int | None]:
    """The header of the lists of items if they are to be read, and where single items are too."""

    def place(role: str) -> int | None:
        names = [*([named[role]] if role in named else []), *usual_names(role)]
        return find_header(sheet.headers, names, sheet.label)

    lists, single = place("items"), place("item")
    header = None if lists is None else sheet.headers[lists]
    if single is None or ("items" in named and fold(header or "") == fold(named["items"])):
        return header or named.get("items"), None
    # A log of events may list what was shown, and give what was clicked in a column of its own.
    if header and "event" in fields and place("event") is not None and place("click") is None:
        return header, single
    return None, None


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
                values[role] = readers[field.kind](found[role], field)
            if role in _MERGED_BY_A_MARK and field.kind == "id" and not field.blanks:
                report_marks(values[role], found[role])
        except InputError as error:
            if not field.spare:
                raise
            unreadable[role] = error
        if len(found.pop(role).cells) > 1_000_000:
            pa.default_memory_pool().release_unused()
    return values, unreadable
