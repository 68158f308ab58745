"""Opens a file, folder or DataFrame. A file's format is told from its content, not its name."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recsim_eval.core.errors import InputError
from recsim_eval.readers import limits
from recsim_eval.readers.blocks import text_blocks
from recsim_eval.readers.delimited import open_delimited
from recsim_eval.readers.json_lines import is_json, open_json
from recsim_eval.readers.parquet import open_parquet
from recsim_eval.readers.sheet import Cells, Sheet, from_python, plain
from recsim_eval.readers.workbooks import WORKBOOK_START, open_workbook

Source = str | os.PathLike[str] | pd.DataFrame

_WITH_SHEET = re.compile(r"(.*\.(?:xls[xmb]?|ods))#(.+)", re.IGNORECASE)


def local_path(source: object) -> Path:
    """The file or folder that a source names. A result folder stands for its log."""
    return _for_reading(locate(source)[0])


def locate(source: object) -> tuple[Path, str | None]:
    """The path, and the sheet that follows it in `book.xlsx#Sheet`."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Expected a file's path or a pandas DataFrame, not {type(source).__name__}."
        )
    name = os.fsdecode(source)
    if re.match(r"[A-Za-z][\w+.-]+://|(https?|s3|gs|ftp):/", name):
        raise InputError(f"{name} is a URL, and only local files are read. Download it first.")
    full, sheet = os.path.expanduser(name), None  # noqa: PTH111 - leaves an unknown ~user as it is
    if (parts := _WITH_SHEET.fullmatch(full)) and not os.path.exists(full):  # noqa: PTH110
        full, sheet = parts.groups()
    if not name or not os.path.exists(full):  # noqa: PTH110 - false for impossible names too
        raise InputError(f'There is no file "{name[:300]}". Check the path.')
    return Path(full), sheet


def _for_reading(path: Path) -> Path:
    """A folder's log.parquet stands for it, unless that is just one of several parts."""
    if not (log := path / "log.parquet").is_file():
        return path
    with suppress(OSError, pa.ArrowException):
        names = {*pq.read_schema(log).names}
        others = (other for other in path.glob("*.parquet") if other != log)
        if any(names <= {*pq.read_schema(other).names} for other in others):
            return path
    return log


@contextmanager
def open_sheet(
    source: Source, spellings: set[str], label: str, is_feature: Callable[[str], bool]
) -> Iterator[Sheet]:
    """`spellings` and `is_feature` say which headers matter, and `label` names a DataFrame."""
    if isinstance(source, pd.DataFrame):
        yield _open_frame(source, label)
        return
    path, sheet = locate(source)
    path = _for_reading(path)
    try:
        if path.is_dir():
            yield open_parquet(path)
            return
        limits.check_bytes(path.stat().st_size, path.name)
        with path.open("rb") as file:
            if file.seekable() and re.match(rb"PAR1[\x15\x00]", file.peek(5)):
                yield open_parquet(path)
                return
            if re.match(WORKBOOK_START, file.peek(4)):
                yield open_workbook(file.read(), sheet, spellings, path.name)
                return
            notes: list[str] = []
            blocks = text_blocks(file, path.name, notes)
            first = next(blocks, b"\n") + next(blocks, b"")  # a last line may come by itself
            blocks = chain([first], blocks)
            if is_json(first):
                yield open_json(blocks, spellings, path.name, notes, is_feature)
            else:
                yield open_delimited(blocks, spellings, path.name, notes)
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        raise InputError(
            f"{path} is damaged or cut off ({str(error).strip()[:200]}). Copy or save it again."
        ) from error


def _open_frame(frame: pd.DataFrame, label: str) -> Sheet:
    limits.check_rows(len(frame), label)
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    width = frame.shape[1]

    def load(kinds: Mapping[int, str]) -> dict[int, Cells]:
        return {
            place: _cells(
                frame.iloc[:, place]
                if place < width
                else frame.index.get_level_values(frame.index.names.index(levels[place - width]))
            )
            for place in kinds
        }

    headers = [str(name) for name in (*frame.columns, *levels)]
    return Sheet(label, headers, load, lambda row: f"{label}, row {row}")


def _cells(values: "pd.Series[Any] | pd.Index[Any]") -> Cells:
    if isinstance(getattr(values.dtype, "categories", None), pd.IntervalIndex):  # from pd.cut
        return from_python(values.astype(object).tolist())
    if values.dtype != object:
        is_numeric = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
        with suppress(pa.ArrowException, TypeError, OverflowError):
            return plain(pa.array(values.to_numpy() if is_numeric else values))  # with no copy
    return plain(from_python(values.tolist()))
