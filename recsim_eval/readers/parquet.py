"""A Parquet file, or a folder of them as pyarrow, Spark, Dask, DuckDB or Polars write it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers import limits
from recsim_eval.readers.names import listed
from recsim_eval.readers.sheet import (
    HEAD_ROWS,
    Cells,
    Sheet,
    chunks_of,
    decoded,
    join_chunks,
    plain,
)

# The folders of these tables also hold superseded parts, which only their own logs tell apart.
_TABLE_LOGS = {
    "_delta_log": "a Delta table",
    "_spark_metadata": "the output of a Spark stream",
    ".hoodie": "a Hudi table",
    "metadata/*.metadata.json": "an Iceberg table",
}
# Spark's INT96 times overflow as nanoseconds, which would put 9999-12-31 in 1816.
_FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(path: Path) -> Sheet:
    """A folder's parts share one set of columns, in which a part that lacks one is blank."""
    label = path.resolve().name if path.is_dir() else path.name
    root = path if path.is_dir() else path.parent
    parts = [_Part(root, file) for file in (_files_in(path) if path.is_dir() else [path])]
    starts = [0, *accumulate(part.rows for part in parts)]
    limits.ROWS.check(starts[-1], label)
    limits.BYTES.check(sum(part.bytes for part in parts), label)
    headers = list(dict.fromkeys(name for part in parts for name in (*part.stored, *part.implied)))

    def load(kinds: Mapping[int, str]) -> dict[int, Cells]:
        read = [part.read([headers[place] for place in kinds]) for part in parts]
        return {place: _joined([part[headers[place]] for part in read]) for place in kinds}

    @cache
    def head(place: int) -> list[Any]:
        values = (value for part in parts for value in part.head(headers[place]))
        return list(islice(values, HEAD_ROWS))

    def where(row: int) -> str:
        part = bisect_right(starts, row) - 1
        file = f"{label}/{parts[part].name}" if path.is_dir() else label
        return f"{file}, row {row - starts[part] + 1}"

    notes = [f"{label}: {len(parts):,} Parquet files"] if len(parts) > 1 else []
    return Sheet(label, headers, load, head, where, notes)


class _Part:
    def __init__(self, root: Path, file: Path) -> None:
        self.name = file.relative_to(root).as_posix()
        self._data = ds.dataset([str(file.absolute())], format=_FORMAT)
        about = next(self._data.get_fragments()).metadata
        self.rows: int = about.num_rows
        self.bytes = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        self.stored = dict(_columns(self._data.schema))
        self.implied = {**dict(_partitions(self.name)), **dict(_range_index(self._data, self.rows))}

    def read(self, headers: Sequence[str]) -> dict[str, Cells]:
        wanted = {header: self.stored[header] for header in headers if header in self.stored}
        table = self._data.to_table(wanted, use_threads=False)
        return {
            name: plain(table[name]) if name in wanted else self._made(name) for name in headers
        }

    def head(self, header: str) -> list[Any]:
        if header not in self.stored:
            return list(self._made(header)[:HEAD_ROWS].to_pylist())
        with suppress(OverflowError, ValueError, pa.ArrowException):  # Python has no such value
            first = self._data.head(HEAD_ROWS, columns={header: self.stored[header]})
            return list(plain(first[header]).to_pylist())
        return [None] * min(self.rows, HEAD_ROWS)

    def _made(self, header: str) -> Cells:
        value = self.implied.get(header)
        return (
            pa.array(np.array(value)) if isinstance(value, range) else pa.repeat(value, self.rows)
        )


def _columns(schema: pa.Schema) -> Iterator[tuple[str, Any]]:
    for column in schema:
        if pa.types.is_struct(column.type):
            for inner in column.type:
                yield f"{column.name}.{inner.name}", ds.field(column.name, inner.name)
        else:
            yield column.name, ds.field(column.name)


def _partitions(name: str) -> Iterator[tuple[str, str | None]]:
    """What a part's folders say, kept as text: pyarrow would make `007` and `7` one number.

    >>> dict(_partitions("user=007/a%20b/part-0.parquet"))
    {'user': '007', 'folder_2': 'a b'}
    """
    for depth, folder in enumerate(name.split("/")[:-1], 1):
        key, value = folder.split("=", 1) if "=" in folder else (f"folder_{depth}", folder)
        yield unquote(key), None if value == _NO_PARTITION else unquote(value)


def _range_index(data: Any, rows: int) -> Iterator[tuple[str, range]]:
    """pandas keeps an index of evenly spaced integers only in the file's metadata."""
    with suppress(ValueError, KeyError, TypeError):
        for index in (data.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and index["name"] is not None:
                values = range(index["start"], index["stop"], index["step"])
                if len(values) == rows:
                    yield str(index["name"]), values


def _files_in(folder: Path) -> list[Path]:
    """The parts, with numbers in their names in the order of their values."""
    _refuse_table_formats(folder)
    # With a schema, pyarrow only lists the files. It would skip a partition such as `_day=1`.
    found = ds.dataset(str(folder.absolute()), pa.schema([]), "parquet", ignore_prefixes=["."])
    names = [Path(file).relative_to(folder.absolute()).as_posix() for file in found.files]
    names = [name for name in names if not re.search(r"(^|/)_[^=/]*(/|$)", name)]
    parts = {name for name in names if _is_parquet(folder / name)}
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet files in it. Name a file.")
    if others := sorted(name for name in {*names} - parts if (folder / name).stat().st_size):
        warn("files_skipped", f"{folder}: only Parquet files were read, not {listed(others, 3)}.")
    in_order = sorted(parts, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(40), name) + name)
    return [folder / name for name in in_order]


def _refuse_table_formats(folder: Path) -> None:
    root = folder.resolve()
    while "=" in root.name:
        root = root.parent
    above = {root, root.parent} if root.name == "data" else {root}
    for pattern, kind in _TABLE_LOGS.items():
        if any(folder.rglob(pattern)) or any(any(home.glob(pattern)) for home in above):
            raise InputError(
                f"{folder} is, or holds, {kind}, whose files may hold rows that have since been "
                "replaced or deleted. Export its current rows to Parquet, or pass a DataFrame."
            )


def _is_parquet(file: Path) -> bool:
    """By its name, so that a damaged part is refused and not skipped, or else by its start."""
    if file.suffix.lower() in (".parquet", ".parq", ".pq"):
        return True
    with file.open("rb") as content:
        return content.read(4) == b"PAR1"


def _joined(columns: Sequence[Cells]) -> Cells:
    """One column of a type that holds every part's values exactly, or failing that of text."""
    if len(columns) == 1:
        return columns[0]
    chunks = [decoded(chunk) for cells in columns for chunk in chunks_of(cells)]
    with suppress(pa.ArrowException):
        tables = [pa.table({"cells": chunk}) for chunk in chunks]
        return pa.concat_tables(tables, promote_options="permissive")["cells"]
    return join_chunks(chunks)
