"""Loads the rows and columns that are wanted, wherever a table keeps its items and its times."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Bools, Ints
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.readers import limits
from recsim_eval.readers.lists import holds_lists, with_single_items
from recsim_eval.readers.names import (
    Field,
    find_header,
    fold,
    match_columns,
    no_column_for,
    spellings,
    usual_names,
)
from recsim_eval.readers.options import EVERY_COLUMN, Condition, stated
from recsim_eval.readers.sheet import (
    HEAD_ROWS,
    Cells,
    Column,
    Sheet,
    bare_texts,
    decoded,
    distinct,
    flags,
    is_list,
    is_text,
    matches,
    trimmed,
    whole,
)
from recsim_eval.readers.times import PARTS, find_parts, join_parts

FEATURE = "feature "  # with a header, the role of a column that is kept as it is


def wanted_headers(fields: Mapping[str, Field], named: Mapping[str, str]) -> set[str]:
    """Every folded header that `load_columns` may look for."""
    others = dict.fromkeys(("items", "clicks", "times") if "item" in fields else (), Field("id"))
    if "time" in fields:
        others |= {f"time {part}": Field("id", names=names) for part, names in PARTS.items()}
    return spellings({**fields, **others}, named)


def nested_rows(sheet: Sheet, named: Mapping[str, str]) -> int | None:
    """In a table with no column of items, the one column whose cells list objects, if any."""
    names = [named.get("item", ""), *usual_names("item"), *usual_names("items")]
    if "items" in named or find_header(sheet.headers, names, sheet.label) is not None:
        return None
    places = [at for at in range(len(sheet.headers)) if any(map(_objects_in, sheet.head(at)))]
    return places[0] if len(places) == 1 else None


def unnested(sheet: Sheet, nested: int) -> Sheet:
    """A row for each object in that column, such as each of a session's events in OTTO's logs."""
    lists, width = [_objects_in(cell) for cell in sheet.head(nested)], len(sheet.headers)
    first = [(row, entry) for row, entries in enumerate(lists) for entry in entries]
    keys = list(dict.fromkeys(str(key) for _, entry in first for key in entry))
    parent, rows = sheet.headers[nested], np.zeros(0, np.int64)
    headers = [
        *sheet.headers,
        *(f"{parent}.{key}" if key in sheet.headers else key for key in keys),
    ]
    headers[nested] = ""

    def head(place: int) -> list[Any]:
        if place >= width:
            return [entry.get(keys[place - width]) for _, entry in first[:HEAD_ROWS]]
        outer = sheet.head(place)
        return [outer[row] for row, _ in first[:HEAD_ROWS]]

    def load(kinds: Mapping[int, str]) -> dict[int, Cells]:
        nonlocal rows
        cells = sheet.load({at: kinds[at] for at in kinds if at < width} | {nested: "id"})
        column = whole(cells[nested])
        if not (is_list(column.type) and pa.types.is_struct(column.type.value_type)):
            raise InputError(f'{sheet.label}: every row\'s "{parent}" must be a list of objects.')
        rows = np.asarray(pc.list_parent_indices(column))
        limits.ROWS.check(len(rows), sheet.label)
        entries = pc.list_flatten(column)
        return {
            at: cells[at].take(rows) if at < width else pc.struct_field(entries, [keys[at - width]])
            for at in kinds
        }

    return replace(
        sheet, headers=headers, load=load, head=head, where=lambda row: sheet.where(int(rows[row]))
    )


def _objects_in(cell: Any) -> list[dict[str, Any]]:
    is_many = isinstance(cell, list | np.ndarray)
    return [entry for entry in cell if isinstance(entry, dict)] if is_many else []


def load_columns(
    sheet: Sheet,
    fields: Mapping[str, Field],
    named: Mapping[str, str],
    shared: Collection[str],
    is_feature: Callable[[str], bool],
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
    taken = {single, *(places[role] for role in places if not fields[role].also_feature)}
    for place, header in enumerate(sheet.headers):
        if place not in taken and is_feature(header):
            places[FEATURE + header], kinds[place] = place, "id"
    cells = sheet.load(kinds) if kinds else {}

    def column(role: str, place: int) -> Column:
        return Column(sheet.headers[place] or role, cells[place], sheet.where)

    found = {role: column(role, place) for role, place in places.items()}
    if parts:
        with refusing_odd_types(f'{sheet.label}: "{found["time"].header}"', "times"):
            found["time"] = join_parts(
                found["time"], {name: column(name, parts[name]) for name in parts}
            )
    if "item" not in found or not len(found["item"].cells):
        return found, False
    with refusing_odd_types(sheet.label, "a list of items per row"):
        if single is not None and "items" in named:
            return _with_clicked_items(found, column("item", single)), True
        are_counts = bool(list_header) and "items" not in named and _holds_counts(found["item"])
        if single is not None and (are_counts or not cells[single].null_count):
            return found | {"item": column("item", single)}, False
        if are_counts:
            raise no_column_for(sheet.label, "item", sheet.headers)
        if single is not None:
            found["item"] = with_single_items(found["item"], column("item", single))
    return found, list_header is not None or holds_lists(found["item"].cells, "event" in found)


def _with_clicked_items(found: dict[str, Column], single: Column) -> dict[str, Column]:
    """For rows that name the item that was clicked, beside the list that it was shown in."""
    if "event" not in found:
        return found | {"click": single}
    has_list, has_item = (
        np.asarray(pc.list_value_length(column.cells).fill_null(0)) > 0
        if is_list(column.cells.type)
        else flags(pc.not_equal(bare_texts(column.cells), ""))
        for column in (found["item"], single)
    )
    # Such a row is two events, as in Amazon Personalize, unless impressions have their own rows.
    doubled = has_list & has_item & (not (has_list & ~has_item).any())
    rows: Ints = np.repeat(np.arange(len(doubled)), 1 + doubled)
    is_impression = np.append(rows[1:] == rows[:-1], False)

    def on_impressions(text: str, column: Column) -> Column:
        return replace(
            column, cells=pc.if_else(is_impression, text, column.cells.cast(pa.string()))
        )

    result = {role: column.take(rows) for role, column in found.items()}
    result["event"] = on_impressions("impression", result["event"])
    result["item"] = with_single_items(result["item"], on_impressions("", single.take(rows)))
    return result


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
    has_clicks = "click" in named or any(place(role) is not None for role in ("click", "clicks"))
    if single is None or ("items" in named and fold(header or "") == fold(named["items"])):
        is_clicked = "click" in fields and not has_clicks and single != lists
        return header or named.get("items"), single if is_clicked else None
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
def refusing_odd_types(subject: str, kind: str) -> Iterator[None]:
    """Parquet, JSON and DataFrames can hold lists, objects and bytes where one value belongs."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InputError(
            f"{subject} cannot be read as {kind}. Give each row one plain number or text."
        ) from error


def selecting(sheet: Sheet) -> Sheet:
    """The sheet with only the rows that pass `--where`, which keep their line numbers.

    They are chosen before any cell is given a meaning, so the other rows may hold anything.
    """
    by_place: dict[int, list[Condition]] = {}
    for condition in stated().where:
        condition.seen[sheet.label] = sheet.headers
        if (place := find_header(sheet.headers, [condition.column], sheet.label)) is not None:
            by_place.setdefault(place, []).append(condition)
    if not by_place:
        return sheet
    rows: Ints = np.zeros(0, np.int64)

    def load(kinds: Mapping[int, str]) -> dict[int, Cells]:
        nonlocal rows
        cells = sheet.load({**kinds, **dict.fromkeys(by_place, "id")})
        kept = np.all([_passing(cells[at], by_place[at], sheet.label) for at in by_place], axis=0)
        rows = np.flatnonzero(kept)
        asked = ", ".join(str(each) for conditions in by_place.values() for each in conditions)
        if len(kept) and not len(rows):
            raise InputError(f"--where: no row of {sheet.label} has all of {asked}. Drop one.")
        sheet.notes.append(f"{sheet.label}: {asked} keeps {len(rows):,} of {len(kept):,} rows")
        return {place: cells.pop(place).take(rows) for place in kinds}

    return replace(sheet, load=load, where=lambda row: sheet.where(int(rows[row])))


def _passing(cells: Cells, conditions: list[Condition], label: str) -> Bools:
    """Which cells equal any value that is wanted, and none that is unwanted."""
    if pa.types.is_nested(cells.type):
        raise InputError(f"--where {conditions[0]}: in {label}, that column holds lists.")
    codes, found = distinct(cells)
    texts = bare_texts(found).fill_null("")
    passing = np.full(len(found), all(condition.negated for condition in conditions))
    for condition in sorted(conditions, key=lambda condition: condition.negated):
        equal = flags(pc.equal(texts, bare_texts(pa.array([condition.value]))[0]))
        if not is_text(found.type):  # 0.50 is the number 0.5, and true is True
            equal |= _equal_in_type(found, condition.value)
        passing[equal] = not condition.negated
        condition.matched |= bool(equal.any())
        condition.hint = suggest(condition.value, [text[:60] for text in texts[:2000].to_pylist()])
    if len(codes) and not passing.any():
        raise InputError(f"--where {conditions[0]} keeps no row of {label}. {conditions[0].hint}")
    return np.asarray(passing[codes])


def _equal_in_type(cells: Cells, value: str) -> Bools:
    try:
        return flags(pc.equal(cells, pa.scalar(value).cast(cells.type)))
    except pa.ArrowException:  # no cell of this type can hold the value
        return np.zeros(len(cells), bool)


def without_stated_marks(column: Column, role: str) -> Column:
    """The column with blanks in place of the marks of `--missing`."""
    names = (EVERY_COLUMN, fold(role), fold(column.header))
    given = stated().missing or {}
    marks = [mark for name in given if fold(name) in names for mark in given[name]]
    if not marks or not column.header:  # a column with no header is of our own making
        return column
    cells = decoded(column.cells)
    if is_text(cells.type):
        cells = trimmed(cells.cast(pa.large_string()))
        marks += [f"{mark}.0" for mark in marks]
    for mark in marks:
        if (marked := _equal_in_type(cells, mark)).any():
            cells = pc.if_else(marked, None, cells)
    return replace(column, cells=cells)
