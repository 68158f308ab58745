"""Turns a list of items per row into a row per item."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers import limits
from recsim_eval.readers.ids import read_ids
from recsim_eval.readers.names import Field, find_header, fold, usual_names
from recsim_eval.readers.numbers import FALSE, TRUE
from recsim_eval.readers.sheet import (
    Cells,
    Column,
    Where,
    at_rows,
    flags,
    from_python,
    is_list,
    is_text,
    matches,
    trimmed,
    whole,
)

_MIND = r"^\S+-[01]$"
# A list as libraries print it, such as tensor([1, 2], device='cpu') or WrappedArray(1, 2).
_WRAPPED = r"(?s)^[<\w.]+(?:\(|:[^\[]*\()(\[.*\]|\{.*\})[^\[\]{}]*\)>?$"
_CALL = r"^(\w+)\(([^()]*)\)$"
_SCALAR = r"\b(?:np\.\w+|tensor)\(([^(),]*)(?:, \w+=[^()]*)?\)"
_NESTED = r"^[\[(]\s*[\[({]|^\{[^,]*: "
_SET = r"^(?:\w+\()?\{[^:]*, "  # PostgreSQL's {1,2} is a list, and has no spaces
_NOT_PARALLEL = ", which does not have one entry for each item."
_FLAGS = pa.array(["0", "1", "0.0", "1.0", *TRUE, *FALSE])


class _Lists(NamedTuple):
    entries: pa.Array
    sizes: Ints

    @property
    def rows(self) -> Ints:
        """The row that each entry came from."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)


def holds_lists(cells: Cells, in_part: bool = False) -> bool:
    """Whether a column is of lists beyond doubt, if only in part: by its type, or its brackets."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not is_text(kind):
        return is_list(kind)
    probe = cells[:100].drop_null().cast(pa.string())
    bracketed = matches(probe, rf"(?s)^\s*\[.*\]\s*$|{_WRAPPED}|{_SET}")
    return bool(bracketed.any() and (in_part or bracketed.all()))


def with_single_items(lists: Column, single: Column) -> Column:
    """The lists, but a list of one for each row that names a single item."""
    items, ones = _split(lists), whole(single.cells).cast(pa.large_string())
    has_one = flags(pc.not_equal(trimmed(ones), ""))
    rows = np.append(np.flatnonzero(has_one), (listed := items.rows)[~has_one[listed]])
    entries = items.entries.cast(pa.large_string()).filter(~has_one[listed])
    entries = pa.concat_arrays([ones.filter(has_one), entries]).take(np.argsort(rows, stable=True))
    offsets = np.append(0, np.cumsum(np.where(has_one, 1, items.sizes)))
    return replace(lists, cells=pa.LargeListArray.from_arrays(offsets, entries))


def explode(
    columns: Mapping[str, Column], fields: Mapping[str, Field], label: str
) -> tuple[dict[str, Column], Ints]:
    """Each row becomes a slate, and its list's order the rank unless ranks or scores are given.

    Also gives the row that each entry came from.
    """
    source = columns["item"]
    if "click" not in fields and is_text((cells := whole(source.cells)).type):  # a ranking
        source.refuse(matches(cells, _SET), ", a set, which has no order. Give a list, best first.")
    items = _split(source)
    limits.ROWS.check(len(items.entries), label)
    rows = items.rows
    where = at_rows(source.where, rows)
    result = _unpack(Column(source.header, items.entries, where), fields, label)
    # MIND shuffles each impression, so its order is no rank.
    ordered = "click" not in result or pa.types.is_struct(items.entries.type)
    is_slate = True
    for role, column in columns.items():
        if role in result:
            continue
        if role == "click":
            result[role] = _clicks(column, result["item"], items)
        elif role == "time" and _lists_times(column, items):
            times = _split(column)
            column.refuse(times.sizes != items.sizes, _NOT_PARALLEL)
            result[role] = Column(column.header, times.entries, where)
            # With no clicks to say otherwise it is a user's history, not what was shown at once.
            is_slate = "click" in columns or "click" in result or _is_constant(result[role], rows)
        elif _is_of_the_row(role, fields[role], column):
            result[role] = column.take(rows)
        elif (entries := _parallel(column, items, where)) is not None:
            result[role] = entries
    if not is_slate:
        return result, rows
    if "slate" in fields and not {"slate", "event"} <= result.keys():  # events refer to theirs
        result["slate"] = Column("", pa.array(rows), where)
    if "rank" in fields and ordered and not {"rank", "score"} & result.keys():
        starts = np.cumsum(items.sizes) - items.sizes
        result["rank"] = Column("", pa.array(np.arange(1, len(rows) + 1) - starts[rows]), where)
    return result, rows


def _is_of_the_row(role: str, field: Field, column: Column) -> bool:
    """A whole slate is kept or dropped when a log is thinned, so one weight may serve its items."""
    if role == "weight":
        return not holds_lists(column.cells)
    return field.kind != "number" and role != "conversion_time"


def _split(column: Column) -> _Lists:
    cells = whole(column.cells)
    if not is_list(cells.type):
        return _split_text(replace(column, cells=cells.cast(pa.large_string())))
    lists = _Lists(pc.list_flatten(cells), np.asarray(pc.list_value_length(cells).fill_null(0)))
    if is_list(lists.entries.type) and (lists.sizes == 1).all():  # a batch of one: [[1, 2, 3]]
        inner = _split(replace(column, cells=lists.entries))
        return lists if (inner.sizes == 2).all() else inner
    return lists


def _split_text(column: Column) -> _Lists:
    texts = _unwrapped(trimmed(column.cells).fill_null(""))
    column.refuse(
        matches(texts, r"\.\.\.|^\[[^\]]*$"),
        ", a list that is shortened or cut off. Save it in full, as JSON Lines or Parquet.",
    )
    if matches(texts, _NESTED).any():
        return _split(replace(column, cells=_literals(column, texts)))
    order = ",;|" if holds_lists(texts) else "|;,"
    texts = pc.replace_substring_regex(texts, r"(?s)^[\[({](.*)[\])}]$", r"\1")
    texts = pc.utf8_rtrim(trimmed(texts), ",;|")
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    separator = next((mark for mark in order if flags(pc.match_substring(texts, mark)).any()), "")
    cells = pc.split_pattern(texts, separator) if separator else pc.utf8_split_whitespace(texts)
    lists = _split(replace(column, cells=cells))
    entries = trimmed(lists.entries)
    opened, closed = (pc.count_substring_regex(entries, marks) for marks in (r"[\[({]", r"[\])}]"))
    broken = matches(entries, "^'[^']*$|^\"[^\"]*$") | flags(pc.not_equal(opened, closed))
    column.refuse(
        np.bincount(lists.rows[broken], minlength=len(texts)) > 0,
        ", a list with a separator inside an entry. Save it as JSON Lines or Parquet.",
    )
    return lists._replace(entries=pc.utf8_trim(entries, "'\""))


def _unwrapped(texts: Cells) -> Cells:
    """Lists without the names of their types.

    >>> _unwrapped(pa.array(["array([1, 2], dtype=int32)", "[tensor(3)]"])).to_pylist()
    ['[1, 2]', '[3]']
    """
    if not flags(pc.match_substring(texts, "(")).any():
        return texts
    texts = pc.replace_substring_regex(texts, _WRAPPED, r"\1")
    texts = pc.replace_substring_regex(texts, _SCALAR, r"\1")
    given = texts.filter(pc.not_equal(texts, ""))
    names = pc.replace_substring_regex(given, _CALL, r"\1")
    if matches(given, _CALL).all() and len(pc.unique(names)) == 1:
        return pc.replace_substring_regex(texts, _CALL, r"[\2]")
    return texts


def _literals(column: Column, texts: Cells) -> pa.Array:
    """Nested lists as Python prints them. A dict stands for its pairs."""
    values, unreadable = [], np.zeros(len(texts), bool)
    for row, text in enumerate(texts.to_pylist()):
        try:
            value = ast.literal_eval(text or "[]")
            values.append(list(value.items() if isinstance(value, dict) else value))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            unreadable[row] = True
            break
    if not unreadable.any() and is_list((cells := from_python(values)).type):
        return cells
    problem = ", a nested list that cannot be read. Save it as JSON Lines or Parquet."
    raise InputError(column.describe(unreadable, problem))


def _unpack(items: Column, fields: Mapping[str, Field], label: str) -> dict[str, Column]:
    """The entries of the lists, which may be objects, pairs or MIND's `item-click`."""
    cells = items.cells
    if is_list(cells.type):
        return _pairs(items, fields)
    if pa.types.is_struct(cells.type):
        keys, found = [key.name for key in cells.type], {}
        for role, field in fields.items():
            names = [*(field.names or usual_names(role)), *["id"] * (role == "item")]
            if (place := find_header(keys, names, label)) is not None:
                header = f"{items.header}.{keys[place]}"
                found[role] = Column(header, pc.struct_field(cells, [place]), items.where)
        if "item" not in found:
            raise InputError(f'{label}: the objects in "{items.header}" need an "item" key.')
        return found
    if fold(items.header) == "impressions" and is_text(cells.type) and matches(cells, _MIND).all():
        found = {"item": replace(items, cells=pc.utf8_slice_codeunits(cells, 0, -2))}
        for role in {"click", "relevance"} & fields.keys():
            found[role] = replace(items, cells=pc.utf8_slice_codeunits(cells, -1))
        return found
    return {"item": items}


def _pairs(pairs: Column, fields: Mapping[str, Field]) -> dict[str, Column]:
    """Each entry is an item and its score or, in a file of right answers, its grade."""
    problem = ", but each entry of a list must be an item, or a pair of an item and its score."
    role = "relevance" if "click" in fields else "score"
    is_log = role == "relevance" and role not in fields
    pairs.refuse(~flags(pc.equal(pc.list_value_length(pairs.cells), 2)) | is_log, problem)
    item, number = (pc.list_element(pairs.cells, place) for place in (0, 1))
    pairs.refuse(matches(item.cast(pa.string()), r"^-?\d+\.\d*[1-9]\d*$"), problem)
    found = {"item": item, role: number}
    return {name: replace(pairs, cells=found[name]) for name in found if name in fields}


def _lists_times(column: Column, items: _Lists) -> bool:
    """Whether there is a time for each item. One time may hold spaces and commas too."""
    if holds_lists(column.cells):
        return True
    texts = trimmed(column.cells[:1000].cast(pa.string()))
    if matches(texts, r"\d{4}-\d\d-\d\d.*\d{4}-\d\d-\d\d|\d{8}(\.\d+)?[ ,;|]+\d{8}").any():
        return True
    is_numeric = matches(texts, r"^[\d.]+([ ,;|]+[\d.]+)*$").all() and items.sizes.max() > 1
    return bool(is_numeric and np.array_equal(_split(column).sizes, items.sizes))


def _is_constant(column: Column, rows: Ints) -> bool:
    """Whether each list repeats one value."""
    changes = flags(pc.not_equal(column.cells[1:], column.cells[:-1]))
    return not (changes & (rows[1:] == rows[:-1])).any()


def _parallel(column: Column, items: _Lists, where: Where) -> Column | None:
    lists = _split(column)
    if lists.sizes.max() <= 1 < items.sizes.max() and not holds_lists(column.cells):
        warn(
            "one_value_per_list",
            f"{column.where(0)}: {column.header} has one value for a whole list of items, so it "
            "was not read. Give it a list with a value for each item.",
        )
        return None
    column.refuse(lists.sizes != items.sizes, _NOT_PARALLEL)
    return Column(column.header, lists.entries, where)


def _clicks(column: Column, shown: Column, items: _Lists) -> Column:
    """A flag per item, from a list of flags or of the ids that were clicked."""
    clicks = _split(column)
    header = fold(column.header)
    words = pc.utf8_lower(clicks.entries.cast(pa.string()))
    if "item" not in header and "id" not in header and flags(pc.is_in(words, _FLAGS)).all():
        column.refuse(
            (clicks.sizes != items.sizes) & (clicks.sizes > 0),
            ", which does not have one entry for each item. Give a 0 or 1 for each, or list the "
            "clicked ids in a column called clicked_items.",
        )
        clicked = np.zeros(len(items.entries), bool)
        true = flags(pc.is_in(words, pa.array(["1", "1.0", *TRUE])))
        clicked[np.repeat(clicks.sizes > 0, items.sizes)] = true
        return Column(column.header, pa.array(clicked), shown.where)
    return Column(column.header, _clicked_ids(column, clicks, shown, items), shown.where)


def _clicked_ids(column: Column, clicks: _Lists, shown: Column, items: _Lists) -> pa.Array:
    rows, ids = clicks.rows, read_ids(shown, blanks=False)
    named = read_ids(Column(column.header, clicks.entries, at_rows(column.where, rows)), True)
    texts = named.categories.astype(str)
    place = ids.categories.get_indexer(texts)
    place = np.where(place < 0, ids.categories.get_indexer(texts.str.removesuffix(".0")), place)
    span, given = len(ids.categories) + 1, named.codes >= 0
    shown_pairs = items.rows.astype(np.int64) * span + ids.codes + 1
    clicked_pairs = rows[given].astype(np.int64) * span + place[named.codes[given]] + 1
    strays = rows[given][~np.isin(clicked_pairs, shown_pairs)]
    column.refuse(
        np.bincount(strays, minlength=len(items.sizes)) > 0,
        f", which names an item that is not in {shown.header}. "
        "Give the clicked ids, or a 0 or 1 for each item.",
    )
    return pa.array(np.isin(shown_pairs, clicked_pairs))
