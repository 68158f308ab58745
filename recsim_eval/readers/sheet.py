"""What every format is opened as: columns of cells that have no meaning yet."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Array, Bools, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn

Cells = Any  # a pyarrow Array or ChunkedArray
Where = Callable[[int], str]

NO_VALUE = pa.array(["", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "#n/a"])
_PADDING = " \t\n\x00\xa0\u2007\u202f\u200b\u3000"
_PROBE = 4096
HEAD_ROWS = 2000
UNCALCULATED = "#FORMULA!"  # our own mark for a workbook's formula that has no stored value
ERROR_CELL = r"^#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|FORMULA!)$"


@dataclass(frozen=True)
class Sheet:
    """An open table.

    `load` takes position -> kind of field, and may be called once. `head` gives a column's first
    `HEAD_ROWS` cells as Python objects, at any time.
    """

    label: str
    headers: list[str]
    load: Callable[[Mapping[int, str]], dict[int, Cells]]
    head: Callable[[int], list[Any]]
    where: Where
    notes: list[str] = field(default_factory=list)
    separator: str | None = None


class Wanted(NamedTuple):
    """Which columns matter, for the formats that must know that before they are opened."""

    spellings: set[str]  # folded headers
    is_feature: Callable[[str], bool]
    by_content: Callable[[Sheet], Collection[str]]  # the headers whose first cells earn them a role


@dataclass(frozen=True)
class Column:
    """Cells, and what it takes to point at one."""

    header: str
    cells: Cells
    where: Where

    def take(self, rows: Ints) -> "Column":
        return Column(self.header, self.cells.take(rows), at_rows(self.where, rows))

    def refuse(self, bad: Bools, problem: str) -> None:
        """Stop at the first bad cell, if there is one."""
        if bad.any():
            raise InputError(self.describe(bad, problem))

    def warn(self, code: str, odd: Bools, remark: str) -> None:
        if odd.any():
            warn(code, self.describe(odd, remark))

    def describe(self, bad: Bools, problem: str) -> str:
        row = int(bad.argmax())
        value = self.cells[row].as_py()
        shown = "blank" if value is None or not str(value).strip() else f'"{str(value)[:60]}"'
        if pa.types.is_integer(self.cells.type) and value is not None:
            shown = str(value)
        elif pa.types.is_floating(self.cells.type):
            shown = "blank or NaN" if value is None or np.isnan(value) else f"{value:.16g}"
        others = int(bad.sum()) - 1
        more = f" (and {others:,} more)" if others else ""
        if value == UNCALCULATED:
            shown = "a formula with no stored value"
            problem = ". Open the workbook in a spreadsheet program, recalculate it and save it."
        elif re.match(ERROR_CELL, str(value)):
            problem = ", a spreadsheet's error. Correct it, or name it with --missing."
        return f"{self.where(row)}: {self.header} is {shown}{more}{problem}"


def at_rows(where: Where, rows: Ints) -> Where:
    """Some rows of a table keep their places in its file."""
    return lambda row: where(int(rows[row]))


def line_ends(block: bytes) -> Ints:
    return np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))


def count_lines(block: bytes) -> int:
    """Several times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


class LineMap:
    """The line of the file on which each row starts."""

    def __init__(self, label: str) -> None:
        self.label, self.rows = label, 0
        self._first_rows: list[int] = []
        self._lines: list[range | Ints] = []

    def extend(self, lines: Sequence[int] | Ints) -> None:
        if len(lines):
            first, last = int(lines[0]), int(lines[-1])
            unbroken = last - first + 1 == len(lines)
            self._first_rows.append(self.rows)
            self._lines.append(range(first, last + 1) if unbroken else np.asarray(lines))
            self.rows += len(lines)

    def where(self, row: int) -> str:
        part = bisect_right(self._first_rows, row) - 1
        return f"{self.label}:{self._lines[part][row - self._first_rows[part]]}"


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def chunks_of(cells: Cells) -> list[pa.Array]:
    return list(cells.chunks) if isinstance(cells, pa.ChunkedArray) else [cells]


def decoded(cells: Cells) -> Cells:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def whole(cells: Cells) -> pa.Array:
    """The cells as one array."""
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    if pa.types.is_dictionary(cells.type) and cells.num_chunks > 1:  # together they need more codes
        cells = cells.cast(pa.dictionary(pa.int32(), cells.type.value_type))
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def trimmed(texts: Cells) -> Cells:
    return pc.utf8_trim(texts, _PADDING)


def flags(cells: Cells) -> Bools:
    """A pyarrow test's result for numpy, in which a missing cell fails."""
    return np.asarray(whole(cells.fill_null(False)).to_numpy(zero_copy_only=False), bool)


def matches(texts: Cells, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(texts, pattern))


def plain(cells: Cells) -> Cells:
    """Without the types that pyarrow stores but cannot compute with, such as UUIDs and periods."""
    if isinstance(cells.type, pa.BaseExtensionType):
        from_pandas = cells.type.extension_name.startswith("pandas.")
        values = cells.to_pandas() if from_pandas else cells.to_pylist()
        return pa.array([None if pd.isna(value) else str(value) for value in values], pa.string())
    if pa.types.is_decimal(cells.type):  # warehouses export whole numbers so
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def bare_texts(cells: Cells) -> Cells:
    """As text, without the `.0` of a whole number, or the midnight that a date is stored with."""
    needless = r"^(-?\d+)\.0$|^(\S+) 00:00:00(?:\.0+)?Z?$"
    return pc.replace_substring_regex(trimmed(cells.cast(pa.string())), needless, r"\1\2")


def from_python(values: Sequence[Any]) -> pa.Array:
    """Python objects as cells.

    pyarrow makes values fit one type, which rounds long ids and drops times of day and zones. So
    mixed types and dates become text, and so do sets, which as lists would seem to have an order.
    """
    with suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
        cells = pa.array(values, from_pandas=True)
        has_sets = is_list(cells.type) and {set, frozenset} & set(map(type, values))
        if not (has_sets or has_dates(cells.type) or has_rounded_numbers(cells)):
            return cells
    texts = [_as_text(value) for value in values]
    try:
        return pa.array(texts)
    except pa.ArrowException:
        return pa.array([None if text is None else str(text) for text in texts])


def has_dates(kind: pa.DataType) -> bool:
    inner = (has_dates(kind.field(place).type) for place in range(kind.num_fields))
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or any(inner)


def has_rounded_numbers(cells: Cells) -> bool:
    while is_list(cells.type):
        cells = pc.list_flatten(cells)
    return pa.types.is_floating(cells.type) and (pc.max(pc.abs(cells)).as_py() or 0) >= 2**53


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return [_as_text(entry) for entry in value]
    if isinstance(value, set | frozenset):
        value = "{" + ", ".join(sorted(map(str, value))) + "}"
    if isinstance(value, dict):
        return {str(key): _as_text(entry) for key, entry in value.items()}
    text = str(value)
    if not isinstance(value, str) and text in ("None", "nan", "NaT", "<NA>"):
        return None
    return text.encode(errors="backslashreplace").decode()


def join_chunks(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    """One column from the parts of a file, as text if their types differ."""
    kinds = {chunk.type for chunk in chunks if chunk.null_count < len(chunk)} or {pa.string()}
    if len(kinds) > 1 and any(map(pa.types.is_dictionary, kinds)):
        return pa.chunked_array([chunk.dictionary_encode() for chunk in chunks])
    if len(kinds) > 1:
        kinds = {pa.list_(pa.string()) if any(map(is_list, kinds)) else pa.string()}
    (kind,) = kinds
    try:
        return pa.chunked_array([_as_kind(chunk, kind) for chunk in chunks], kind)
    except pa.ArrowNotImplementedError:  # objects may gain keys, or change type, from part to part
        return pa.chunked_array([from_python([v for chunk in chunks for v in chunk.to_pylist()])])


def _as_kind(chunk: pa.Array, kind: pa.DataType) -> pa.Array:
    if chunk.null_count == len(chunk):
        return pa.nulls(len(chunk), kind)
    if is_list(kind) and not is_list(chunk.type):  # single values, among lists
        chunk = pa.ListArray.from_arrays(np.arange(len(chunk) + 1), chunk, mask=chunk.is_null())
    return chunk.cast(kind)


def factorise_integers(values: Ints) -> tuple[Ints, Ints]:
    """A code per value, and the distinct values in ascending order.

    This is `pd.factorize(sort=True)`, with shortcuts for runs and for small integers. Most id
    columns are one or the other, and are then coded several times faster.

    >>> [part.tolist() for part in factorise_integers(np.array([70, 5, 70]))]
    [[1, 0, 1], [5, 70]]
    """
    probe = values[:_PROBE]
    if len(values) > _PROBE and np.count_nonzero(probe[1:] != probe[:-1]) < _PROBE // 4:
        ends = np.append(np.flatnonzero(values[1:] != values[:-1]), len(values) - 1)
        codes, found = _factorise_each(values[ends])
        return np.repeat(codes, np.diff(ends, prepend=-1)), found
    return _factorise_each(values)


def _factorise_each(values: Ints) -> tuple[Ints, Ints]:
    top = int(values.max(initial=0))
    if values.min(initial=0) < 0 or top > max(2 * len(values), 1 << 16):
        codes, found = pd.factorize(values, sort=True)
        return codes.astype(np.int32), found
    present = np.zeros(top + 1, bool)
    present[values] = True
    found = np.flatnonzero(present)
    # pandas keeps codes in the narrowest type, so making them that way saves it a copy.
    kind = np.int16 if 127 <= len(found) < 32767 else np.int32
    if len(found) == top + 1:
        return values.astype(kind), found
    return (np.cumsum(present) - 1).astype(kind)[values], found


def distinct(cells: Cells) -> tuple[Ints, pa.Array]:
    """A code per cell, and the distinct values, of which one may be null."""
    if pa.types.is_dictionary(cells.type):
        cells = whole(cells)
        indices = cells.indices.cast(pa.int32()).fill_null(len(cells.dictionary))
        codes, used = factorise_integers(indices.to_numpy())
        return codes, cells.dictionary.take(pa.array(used, mask=used == len(cells.dictionary)))
    if pa.types.is_integer(cells.type) and not cells.null_count:
        codes, found = factorise_integers(whole(cells).to_numpy())
        return codes, pa.array(found)
    if pa.types.is_null(cells.type) or cells.type == pa.string_view():
        cells = cells.cast(pa.string())
    if not (chunks := chunks_of(pc.dictionary_encode(cells, null_encoding="encode"))):
        return np.zeros(0, np.int32), pa.array([], cells.type)
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[-1].dictionary


def combine(*columns: Array) -> Ints:
    """A code per distinct row of these columns.

    >>> combine(np.array([0, 0, 1, 0]), np.array([0.5, 2.0, 0.5, 0.5])).tolist()
    [0, 1, 2, 0]
    """
    codes: Ints = np.zeros(len(columns[0]), np.int32)
    for column in columns:
        if column.dtype.kind == "f":
            column = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
        span = int(column.max(initial=0)) + 2  # a blank id's code is -1
        codes = factorise_integers(codes.astype(np.int64) * span + column + 1)[0]
    return codes
