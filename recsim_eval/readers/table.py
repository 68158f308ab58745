"""The one reader behind every command."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.ids import codes_of, read_ids, report_lookalikes, report_marks
from recsim_eval.readers.lists import explode
from recsim_eval.readers.loading import (
    FEATURE,
    load_columns,
    nested_rows,
    refusing_odd_types,
    selecting,
    unnested,
    wanted_headers,
    without_stated_marks,
)
from recsim_eval.readers.names import (
    Field,
    find_header,
    fold,
    no_column_for,
    no_such_column,
    stated_unit,
)
from recsim_eval.readers.numbers import Marks, decimal_marks, read_numbers
from recsim_eval.readers.options import check_where, stated
from recsim_eval.readers.sheet import (
    Column,
    Sheet,
    Wanted,
    Where,
    at_rows,
    distinct,
    is_text,
    matches,
)
from recsim_eval.readers.sources import Source, open_sheet
from recsim_eval.readers.times import read_seconds, read_times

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
    features: Mapping[str, Array]  # floats or objects
    others: Mapping[str, Column]  # see `keep_others`
    first_cells: Callable[[int], list[Any]]
    from_lists: bool  # whether each row of the file had a list of items

    def codes(self, role: str) -> Ints:
        """Each row's id as a number from 0, or -1 for a blank."""
        return codes_of(self.frame[role])

    def numbers(self, role: str) -> Floats | None:
        return self.frame[role].to_numpy(float) if role in self.frame else None

    def only(self, kept: Bools) -> "Table":
        """Some of the rows, which still know their lines."""
        rows = np.flatnonzero(kept)
        return replace(
            self,
            frame=self.frame.iloc[rows].reset_index(drop=True),
            where=at_rows(self.where, rows),
            features={header: values[rows] for header, values in self.features.items()},
            others={header: column.take(rows) for header, column in self.others.items()},
        )

    def head(self, header: str) -> list[Any]:
        """The first 2,000 cells of any column, read or not, as the file has them."""
        return self.first_cells(self.headers.index(header))

    def unread(self) -> list[str]:
        """The headers that play no role, are no feature and chose no rows."""
        read = {part for header in self.roles.values() for part in (header or "").split(" + ")}
        chosen = _selected_by()
        read |= {"", *self.features, *map(str, self.roles.values())}
        return [name for name in self.headers if name not in read and fold(name) not in chosen]

    def refuse_unreadable(self, dispensable: Collection[str] = ()) -> None:
        """Stop at a spare column that could not be read, and say how to do without it."""
        for role, error in self.unreadable.items():
            text = f"{error} If it is not needed, pass --column {role}=none."
            if role not in dispensable:
                raise InputError(text)
            warn("unread_column", f"{error} Until then, the column is not read.")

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
    is_feature: Callable[[str], bool] = lambda header: False,
    recognise: Callable[[Sheet], Mapping[str, str]] = lambda sheet: {},
    keep_others: bool = False,
) -> Table:
    """Read the wanted columns of a file or DataFrame.

    `columns` maps a role to its header where the usual names fail; for a role in `shared` it
    may be meant for another file, which `check_found` settles. `label` names a DataFrame in
    messages. A list of items per row is read as a row per item. `is_feature` picks the other
    columns to keep, and `recognise` finds more roles' headers from the first cells.
    `keep_others` puts the cells of every unread column in `Table.others`, as the file has them.

    >>> ratings = pd.DataFrame({"userId": ["007", "NA"], "Stars": ["4,5", "3"]})
    >>> table = read_table(ratings, {"user": Field("id"), "rating": Field("number")})
    >>> table.frame.to_dict("list")
    {'user': ['007', 'NA'], 'rating': [4.5, 3.0]}
    >>> table.notes
    ['the DataFrame: user = "userId", rating = "Stars"']
    """
    named = {role: str(header) for role, header in (columns or {}).items()}

    def by_content(sheet: Sheet) -> list[str]:
        nested = nested_rows(sheet, named) if "item" in fields else None
        return [*recognise(sheet).values(), *([] if nested is None else [sheet.headers[nested]])]

    def is_kept(header: str) -> bool:
        return keep_others or is_feature(header)

    wanted = Wanted(wanted_headers(fields, named) | _selected_by(), is_kept, by_content)
    with open_sheet(source, wanted, label) as sheet:
        if "item" in fields and (nested := nested_rows(sheet, named)) is not None:
            sheet = unnested(sheet, nested)
        named |= recognise(sheet)
        sheet = selecting(sheet)
        found, has_lists = load_columns(sheet, fields, named, shared, is_kept)
    kept = {role.removeprefix(FEATURE): found.pop(role) for role in [*found] if role not in fields}
    rows = None
    if has_lists:
        with refusing_odd_types(sheet.label, "a list of items per row"):
            found, rows = explode(found, fields, sheet.label)
        for role in fields.keys() - found.keys():
            if fields[role].required:
                raise no_column_for(sheet.label, role, sheet.headers)
    if any(not len(column.cells) for column in found.values()):
        raise InputError(f"{sheet.label} has column names but no rows.")
    roles = {role: found[role].header if role in found else None for role in fields}
    where = next((column.where for column in found.values()), sheet.where)
    readings = ["a list of items per row"] * has_lists
    values, unreadable = _convert(found, fields, named, sheet, readings)
    read = ", ".join(f'{role} = "{roles[role]}"' for role in values if roles[role])
    table = Table(
        pd.DataFrame(values, copy=False),
        sheet.label,
        [*sheet.notes, f"{sheet.label}: {'; '.join([read, *readings])}"],
        where,
        sheet.headers,
        roles,
        unreadable,
        features=_read_features({h: kept[h] for h in kept if is_feature(h)}, sheet, rows),
        others={},
        first_cells=sheet.head,
        from_lists=has_lists,
    )
    others = (kept[header] for header in table.unread() if header in kept and keep_others)
    return replace(table, others={c.header: c if rows is None else c.take(rows) for c in others})


def check_found(columns: Mapping[str, str], tables: Sequence[Table]) -> None:
    """Once all files are read, refuse a `--column` or `--where` that fitted none of them."""
    check_where()
    for role, header in columns.items():
        files = [table for table in tables if role in table.roles] or tables
        places = (find_header(table.headers, [str(header)], table.label) for table in files)
        if header != "none" and all(place is None for place in places):
            headers = [name for table in files for name in table.headers]
            label = " or ".join(dict.fromkeys(table.label for table in files))
            raise no_such_column(f"--column {role}: {label}", str(header), headers)


def _selected_by() -> set[str]:
    return {fold(condition.column) for condition in stated().where}


def _convert(
    found: dict[str, Column],
    fields: Mapping[str, Field],
    named: Mapping[str, str],
    sheet: Sheet,
    notes: list[str],
) -> tuple[dict[str, Any], dict[str, InputError]]:
    """Give the cells their meaning, and free each column's cells as soon as that is done."""
    for role in found:
        found[role] = without_stated_marks(found[role], role)
    numeric = (found[role].cells for role in found if fields[role].kind == "number")
    marks = Marks(decimal_marks(numeric), sheet.separator)

    def read(role: str, column: Column, field: Field) -> Any:
        unit = stated_unit(named.get(role, ""))
        if field.kind == "id":
            return read_ids(column, field.blanks)
        if field.kind == "time":
            return read_times(column, field.blanks, marks, notes, unit)
        if field.seconds:
            return read_seconds(column, role, marks, notes, unit)
        return read_numbers(column, field.blanks, marks, field.minus_inf)

    values, unreadable = {}, {}
    for role in [role for role in fields if role in found]:
        field = fields[role]
        try:
            with refusing_odd_types(f'{sheet.label}: "{found[role].header}"', f"{field.kind}s"):
                values[role] = read(role, found[role], field)
            if role in _MERGED_BY_A_MARK and field.kind == "id" and not field.blanks:
                report_marks(values[role], found[role])
            if role == "category":
                report_lookalikes(values[role].categories, sheet.label)
        except InputError as error:
            if not field.spare:
                raise
            unreadable[role] = error
        if len(found.pop(role).cells) > 1_000_000:
            pa.default_memory_pool().release_unused()
    return values, unreadable


def _read_features(
    columns: Mapping[str, Column], sheet: Sheet, rows: Ints | None
) -> dict[str, Array]:
    """Numbers where every cell is one, and else text. A column that is neither is left out."""
    features: dict[str, Array] = {}
    for header, given in columns.items():
        column = without_stated_marks(given, header)
        with suppress(InputError, pa.ArrowException):
            values = _numbers_or_texts(column, Marks(separator=sheet.separator))
            features[header] = values if rows is None else values[rows]
    return features


def _numbers_or_texts(column: Column, marks: Marks) -> Array:
    found = distinct(column.cells)[1]
    if not (is_text(found.type) and matches(found, r"^0\d|^\d{16}").any()):  # codes, such as 007
        with suppress(InputError):
            return read_numbers(column, True, marks)
    ids = read_ids(column, True)
    return np.append(np.asarray(ids.categories, object), np.array([None])).take(ids.codes)
