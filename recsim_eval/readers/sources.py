"""Opens a file, folder or DataFrame. A file's format is told from its content, not its name."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase, BufferedReader
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import webencodings

from recsim_eval.core.errors import InputError
from recsim_eval.readers import limits
from recsim_eval.readers.delimited import open_delimited
from recsim_eval.readers.json_lines import is_json, open_json
from recsim_eval.readers.options import stated
from recsim_eval.readers.parquet import open_parquet
from recsim_eval.readers.sheet import (
    HEAD_ROWS,
    Cells,
    Sheet,
    Wanted,
    count_lines,
    from_python,
    plain,
)
from recsim_eval.readers.workbooks import WORKBOOK_START, open_workbook

Source = str | os.PathLike[str] | pd.DataFrame

_WITH_SHEET = re.compile(r"(.*\.(?:xls[xmb]?|ods))#(.+)", re.IGNORECASE)
BLOCK_BYTES = 4 * limits.MIB

_SAVE = "Save the table as CSV, Excel, Parquet or JSON Lines."
_PACKED = "is packed. Unpack it first; of packed files only gzip is read."
_NOT_TEXT = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a gzipped workbook or archive. Unpack it first.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|(?s:.{257})ustar[\0 ]": _PACKED,
    rb"PAR1\x15": "is a Parquet file, gzipped or piped. Name the Parquet file itself.",
    rb"\x80[\x02-\x05]": f"is a pickle, which is never opened because it can run code. {_SAVE}",
    rb"%PDF-|\x93NUMPY|ARROW1|SQLite format|\x89PNG|\x89HDF": f"is not a text file. {_SAVE}",
    rb"(?i)\s*<(!doctype|html|\?xml)": f"is a web page or XML, not a table. {_SAVE}",
    rb"\s*```": "starts with a Markdown code fence. Remove the lines of backticks.",
    rb'(\s*+(//|#).*\n)++\s*(\[\s*)?\{\s*"': "has a comment, which JSON forbids. Remove it.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run `git lfs pull`.",
}
_CONTROL = re.compile(r"[\x00\x02-\x08\x0e-\x19]")
_ENCODING = (
    "Name the file's encoding with --encoding, such as cp1252 or shift_jis, or save it as UTF-8."
)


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
def open_sheet(source: Source, wanted: Wanted, label: str) -> Iterator[Sheet]:
    """`label` names a DataFrame in messages."""
    if isinstance(source, pd.DataFrame):
        yield _open_frame(source, label)
        return
    path, sheet = locate(source)
    path = _for_reading(path)
    try:
        if path.is_dir():
            yield open_parquet(path)
            return
        limits.BYTES.check(path.stat().st_size, path.name)
        with path.open("rb") as file:
            if file.seekable() and re.match(rb"PAR1[\x15\x00]", file.peek(5)):
                yield open_parquet(path)
                return
            if re.match(WORKBOOK_START, file.peek(4)):
                yield open_workbook(file.read(), sheet, wanted.spellings, path.name)
                return
            blocks = _text_blocks(file, path.name)
            first = next(blocks, b"\n") + next(blocks, b"")  # a last line may come by itself
            if is_json(first):
                yield open_json(first, blocks, wanted, path.name)
            else:
                yield open_delimited(first, blocks, wanted.spellings, path.name)
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        raise InputError(
            f"{path} is damaged or cut off ({str(error).strip()[:200]}). Copy or save it again."
        ) from error


def _open_frame(frame: pd.DataFrame, label: str) -> Sheet:
    limits.ROWS.check(len(frame), label)
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    width = frame.shape[1]

    def column(place: int, of: pd.DataFrame) -> "pd.Series[Any] | pd.Index[Any]":
        if place < width:
            return of.iloc[:, place]
        return of.index.get_level_values(of.index.names.index(levels[place - width]))

    return Sheet(
        label,
        [str(name) for name in (*frame.columns, *levels)],
        lambda kinds: {place: _cells(column(place, frame)) for place in kinds},
        lambda place: column(place, frame.iloc[:HEAD_ROWS]).tolist(),
        lambda row: f"{label}, row {row}",
    )


def _cells(values: "pd.Series[Any] | pd.Index[Any]") -> Cells:
    if isinstance(getattr(values.dtype, "categories", None), pd.IntervalIndex):  # from pd.cut
        return from_python(values.astype(object).tolist())
    if values.dtype != object:
        is_numeric = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
        with suppress(pa.ArrowException, TypeError, OverflowError):
            return plain(pa.array(values.to_numpy() if is_numeric else values))  # with no copy
    return plain(from_python(values.tolist()))


def _text_blocks(file: BufferedReader, label: str) -> Iterator[bytes]:
    """A text file, gzipped or not, as blocks of whole UTF-8 lines that end in line feeds."""
    chunks = _unpacked(file, label)
    first = next(chunks, b"")
    for pattern, problem in _NOT_TEXT.items():
        if re.match(pattern, first):
            raise InputError(f"{label} {problem}")
    for block in _whole_lines(_as_utf8(chain([first], chunks), label), label):
        # Files that were joined end to end have byte-order marks in the middle too.
        yield block if block.isascii() else block.replace(codecs.BOM_UTF8, b"")


def _unpacked(file: BufferedReader, label: str) -> Iterator[bytes]:
    is_packed = file.peek(2)[:2] == b"\x1f\x8b"
    stream: BufferedIOBase = gzip.GzipFile(fileobj=file) if is_packed else file
    try:
        # Counting is far quicker than parsing, so count first where a limit is in doubt.
        if file.seekable():
            if _near_a_limit(stream.read(BLOCK_BYTES), file):
                stream.seek(0)
                for lines in accumulate(map(count_lines, _chunks(stream, file, label))):
                    limits.ROWS.check(lines - 1, label)
            stream.seek(0)
        yield from _chunks(stream, file, label)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{label} is a damaged or cut-off gzip file. Copy or download it again."
        ) from error


def _near_a_limit(start: bytes, file: BufferedReader) -> bool:
    """Judge by the start of a file, which has just been read."""
    used, size = file.tell(), os.fstat(file.fileno()).st_size
    return start.count(b"\n") * size > limits.ROWS.most * used or len(start) > 25 * used


def _chunks(stream: BufferedIOBase, file: BufferedReader, label: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(BLOCK_BYTES):
        size += len(chunk)
        limits.check_unpacked(file.tell() if file.seekable() else size, size, label)
        yield chunk


def _as_utf8(chunks: Iterator[bytes], label: str) -> Iterator[bytes]:
    """Text is what its byte-order mark says, or else what the user says, or else UTF-8."""
    name, line = stated().encoding or "utf-8", 1
    encoding = webencodings.Encoding(name, codecs.lookup(name))
    try:
        for text in webencodings.iter_decode(chunks, encoding, "strict")[0]:
            if line == 1 and len(_CONTROL.findall(text[:4096])) > 2 + len(text[:4096]) // 25:
                raise InputError(f"{label}:1: this is not {name.upper()} text. {_ENCODING}")
            yield (block := text.encode())
            line += count_lines(block)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += max(error.object.count(end, 0, error.start) for end in b"\n\r")
            name = name if error.encoding == "charmap" else error.encoding
        raise InputError(
            f"{label}:{line}: this is not {name.upper()} text, or it is damaged or cut off. "
            f"{_ENCODING}"
        ) from error


def _whole_lines(chunks: Iterator[bytes], label: str) -> Iterator[bytes]:
    rest, line, after_return = b"", 1, False
    for chunk in chunks:
        text = rest + (chunk.removeprefix(b"\n") if after_return else chunk)
        after_return = chunk.endswith(b"\r")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = text.rfind(b"\n") + 1
        length = text.find(b"\n") if end else len(text)
        if line == 1 and is_json(text):  # it may be the whole file
            limits.JSON_BYTES.check(length, label)
        else:
            limits.LINE_BYTES.check(length, f"{label}:{line}")
        block, rest = text[:end], text[end:]
        line += count_lines(block)
        if block:
            yield block
    if rest:
        yield rest + b"\n"
