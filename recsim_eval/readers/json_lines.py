"""JSON Lines, or one JSON array or object."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from recsim_eval.core.arrays import Ints
from recsim_eval.core.errors import InputError
from recsim_eval.readers import limits
from recsim_eval.readers.names import fold
from recsim_eval.readers.sheet import (
    HEAD_ROWS,
    Cells,
    LineMap,
    Sheet,
    Wanted,
    Where,
    from_python,
    has_dates,
    has_rounded_numbers,
    is_list,
    join_chunks,
    line_ends,
    whole,
)

_START = re.compile(rb'\s*+(\[\s*\{|\{)\s*["\'}]')
_FEW_KEYS = 200
_SHORT_LINE_BYTES = 2000
Record = dict[str, Any]

# What the number in {user: {item: number}} is: the first of these that the caller looks for.
_MEANINGS = ("relevance", "score", "probability", "rating")


def is_json(block: bytes) -> bool:
    return bool(_START.match(block))


def open_json(first: bytes, blocks: Iterator[bytes], wanted: Wanted, label: str) -> Sheet:
    """Records need not share their keys, so the whole file is read to learn its columns."""
    columns = _Columns(wanted, label)
    if _is_one_value(first.lstrip()):
        document = _whole_value(chain([first], blocks), label)
        records, where, notes = _records(document, wanted.spellings, label)
        columns.add_records(records)
        return replace(columns.sheet(where), notes=notes)
    lines = LineMap(label)
    line = 1
    for block in chain([first], blocks):
        count = len(ends := line_ends(block))
        if 0 < len(columns.keys) <= _FEW_KEYS and (table := _parse_flat(block, ends)):
            columns.add_table(table)
            lines.extend(range(line, line + count))
        else:
            by_line = dict(_parse_lines(block, line, label))
            columns.add_records(list(by_line.values()))
            lines.extend(list(by_line))
        line += count
    return columns.sheet(lines.where)


class _Columns:
    """Every key that has been seen, and the values of those that might be wanted."""

    def __init__(self, wanted: Wanted, label: str) -> None:
        self.wanted, self.label, self.rows = wanted, label, 0
        self.chunks: dict[str, list[pa.Array]] = {}
        self.keys: dict[str, None] = {}
        self.first: list[Record] = []
        self.chosen: Collection[str] = ()

    def sheet(self, where: Where) -> Sheet:
        keys, first = list(self.keys), self.first
        return Sheet(
            self.label, keys, self.load, lambda at: [row.get(keys[at]) for row in first], where
        )

    def add_records(self, records: list[Record]) -> None:
        records = [_flat(record) for record in records]
        keys = list(dict.fromkeys(chain.from_iterable(records)))
        self._meet(keys)
        if not self.first:
            self.first = records[:HEAD_ROWS]
            self.chosen = self.wanted.by_content(self.sheet(str))
        keys = list(filter(self._is_wanted, keys))
        values = {key: from_python([record.get(key) for record in records]) for key in keys}
        self._add(values, len(records))

    def add_table(self, table: pa.Table) -> None:
        self._meet(table.column_names)
        keys = filter(self._is_wanted, table.column_names)
        self._add({key: whole(table[key]) for key in keys}, len(table))

    def _meet(self, keys: Sequence[str]) -> None:
        self.keys.update(dict.fromkeys(keys))
        limits.COLUMNS.check(len(self.keys), self.label)

    def _is_wanted(self, key: str) -> bool:
        is_named = fold(key) in self.wanted.spellings
        return is_named or key in self.chosen or self.wanted.is_feature(key)

    def _add(self, values: dict[str, pa.Array], rows: int) -> None:
        for key in values.keys() - self.chunks.keys():
            self.chunks[key] = [pa.nulls(self.rows)]
        for key, chunks in self.chunks.items():
            chunks.append(values[key] if key in values else pa.nulls(rows))
        self.rows += rows
        limits.ROWS.check(self.rows, self.label)

    def load(self, kinds: Mapping[int, str]) -> dict[int, Cells]:
        keys = {place: list(self.keys)[place] for place in kinds}
        if unread := set(keys.values()) - self.chunks.keys():
            raise InputError(f'{self.label}: give "{min(unread)}" by its name, not its number.')
        return {place: join_chunks(self.chunks.pop(key)) for place, key in keys.items()}


def _flat(record: Record) -> Record:
    """One level of nesting becomes dotted keys. `pd.json_normalize` would make floats of ids.

    >>> _flat({"user": {"id": 7}, "item": 3})
    {'item': 3, 'user.id': 7}
    """
    if dict not in map(type, record.values()):
        return record
    for key in [key for key, value in record.items() if isinstance(value, dict)]:
        record.update({f"{key}.{inner}": value for inner, value in record.pop(key).items()})
    return record


def _parse_flat(block: bytes, ends: Ints) -> pa.Table | None:
    """The quick way, for short lines with no nested objects and nothing to round."""
    count = len(ends)
    if block.count(b"{") != count or np.diff(ends, prepend=0).max() > _SHORT_LINE_BYTES:
        return None
    options = arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1)
    try:
        table = arrow_json.read_json(pa.BufferReader(block), options)
        # pyarrow takes any text that looks like a date for one, and drops its offset.
        if dated := [field for field in table.schema if has_dates(field.type)]:
            texts = {
                f.name: pa.list_(pa.string()) if is_list(f.type) else pa.string() for f in dated
            }
            as_text = arrow_json.ParseOptions(explicit_schema=pa.schema(texts))
            table = arrow_json.read_json(pa.BufferReader(block), options, as_text)
    except pa.ArrowException:
        return None
    return None if len(table) != count or any(map(has_rounded_numbers, table.columns)) else table


def _parse_lines(block: bytes, first: int, label: str) -> Iterator[tuple[int, Record]]:
    for line, text in enumerate(block.decode().split("\n"), first):
        if text.strip():
            record = _parse(text, line - 1, label)
            if not isinstance(record, dict):
                raise InputError(f"{label}:{line}: each line must be one JSON object, in braces.")
            yield line, record


def _is_one_value(start: bytes) -> bool:
    """Whether a file is an array, has only one line, or has an object that spans lines."""
    line, _, rest = start.partition(b"\n")
    if line.startswith(b"[") or not rest.strip():
        return True
    bare = re.sub(rb'"(?:[^"\\]|\\.)*+"', b"", line)
    return bare.count(b"{") > bare.count(b"}") and not rest.startswith(b"{")


def _whole_value(blocks: Iterator[bytes], label: str) -> Any:
    text = b""
    for block in blocks:
        text += block
        limits.JSON_BYTES.check(len(text), label)
    return _parse(text.decode(), 0, label)


def _records(
    document: Any, spellings: set[str], label: str
) -> tuple[list[Record], Where, list[str]]:
    records, note = (
        _as_records(document, spellings) if isinstance(document, dict) else (document, "")
    )
    for index, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{label}, record {index + 1}: each must be an object, in braces.")
    if not any(records):
        raise InputError(f"{label} is empty.")
    if not note:
        return records, lambda row: f"{label}, record {row + 1}", []
    users = [record["user"] for record in records]
    return records, lambda row: f'{label}, under "{users[row][:60]}"', [f"{label}: read as {note}"]


def _parse(text: str, lines_above: int, label: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{label}:{lines_above + error.lineno}: not valid JSON at column {error.colno} "
            f"({error.msg}). JSON Lines has one whole object on each line."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{label}:{lines_above + 1}: a value is nested too deeply or has too many digits."
        ) from None


def _as_records(document: Record, spellings: set[str]) -> tuple[list[Record], str]:
    """The rows, and the form of the object if its keys were taken as users.

    >>> _as_records({"q1": {"d1": 2.5}}, {"user", "item", "score"})
    ([{'user': 'q1', 'item': 'd1', 'score': 2.5}], '{user: {item: score}}')
    >>> _as_records({"user": {"0": "a"}, "item": {"0": 7}}, {"user", "item"})[0]
    [{'user': 'a', 'item': 7}]
    """

    def has_headers(record: Record) -> bool:
        return sum(fold(key) in spellings for key in list(record)[:200]) >= min(2, len(record) or 1)

    values, rows = list(document.values()), document.get("data")
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return rows, ""
    if all(isinstance(value, dict) for value in values):
        if has_headers(document):
            return _from_columns(document), ""
        if values and has_headers(values[0]):
            return values, ""
        role = next((name for name in _MEANINGS if name in spellings), "score")
        pairs = ((user, *pair) for user, numbers in document.items() for pair in numbers.items())
        records = [{"user": user, "item": item, role: number} for user, item, number in pairs]
        return records, f"{{user: {{item: {role}}}}}"
    is_table = "columns" in document or any(fold(key) in spellings for key in list(document)[:200])
    if all(isinstance(value, list) for value in values) and not is_table:
        lists = [{"user": user, "items": items} for user, items in document.items()]
        return lists, "{user: [items]}"
    return [document], ""


def _from_columns(document: Record) -> list[Record]:
    """pandas writes {column: {row number: value}}. Without such numbers it is one nested record."""
    rows = dict.fromkeys(row for column in document.values() for row in column)
    if not all(map(str.isdecimal, rows)):
        return [document]
    return [{name: column.get(row) for name, column in document.items()} for row in rows]
