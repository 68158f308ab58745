"""Excel and OpenDocument workbooks.

A sheet is written out as CSV, a line to a row, so titles, totals and headers are found as in any
other table. Calamine reads the values, and what it leaves out is read from the workbook's XML.
"""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from importlib.metadata import version
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.notices import warn
from recsim_eval.readers import limits
from recsim_eval.readers.delimited import open_delimited
from recsim_eval.readers.names import fold, listed
from recsim_eval.readers.options import stated
from recsim_eval.readers.sheet import UNCALCULATED, Sheet

_Place = tuple[int, int]  # row and column, from 0

WORKBOOK_START = rb"PK\x03\x04|\xd0\xcf\x11\xe0"

# From 0.12 on, calamine wants to be asked for merged cells, and can report error cells.
_HAS_OPTIONS = tuple(map(int, version("python-calamine").split(".")[:2])) >= (0, 12)
_FAULTS = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError)
_PERCENT = "%"
_LAST_ROW, _LAST_COLUMN = 1 << 20, 1 << 14
_ROWS_PER_BLOCK = 20_000
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class _Unreported(NamedTuple):
    cells: dict[_Place, str]  # an error's text, `UNCALCULATED` or `_PERCENT`
    merges: list[tuple[_Place, _Place]] | None  # None where calamine has them


def open_workbook(content: bytes, name: str | None, spellings: set[str], label: str) -> Sheet:
    """`name` is the sheet that the file's own path names, if it does."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            _check_size(archive, len(content), label)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        chosen = _choose(book, name, spellings, label)
        extra = _unreported(archive, chosen) if archive else _Unreported({}, None)
        sheet = _sheet(book, chosen, with_merges=extra.merges is None)
    except _FAULTS as error:
        raise InputError(
            f"{label} is a zip archive, or an Excel workbook that is damaged or has a password "
            f"({error}). Unpack it, or save it again."
        ) from error
    if len(book.sheet_names) > 1:
        label = f"{label}#{sheet.name}"
    if sheet.start is None:
        raise InputError(f"{label} is empty.")
    limits.COLUMNS.check(sheet.width, label)
    rows = _rows(sheet, extra, *sheet.start)
    above = b"\n" * sheet.start[0]
    if sheet.width == 1:  # the lines of a CSV file, pasted into one column
        lines = "".join(f"{_text(row[0])}\n" for row in rows)
        return open_delimited(above + lines.encode(), iter(()), spellings, label)
    blocks = _csv_blocks(rows)
    return open_delimited(above + next(blocks, b""), blocks, spellings, label, separator=",")


def _sheet(book: CalamineWorkbook, name: str, with_merges: bool = False) -> CalamineSheet:
    options = {"load_merged_cells": with_merges} if _HAS_OPTIONS else {}
    return book.get_sheet_by_name(name, **options)


def _check_size(archive: zipfile.ZipFile, packed: int, label: str) -> None:
    """A sheet is held whole, with every empty cell up to its last."""
    size = sum(member.file_size for member in archive.infolist())
    limits.check_unpacked(packed, size, label)
    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            with archive.open(member) as xml:
                if last := _LAST_CELL.search(xml.read(4096)):
                    limits.SHEET_CELLS.check(_column_number(last[1].decode()) * int(last[2]), label)


def _choose(book: CalamineWorkbook, own: str | None, spellings: set[str], label: str) -> str:
    name = stated().sheet if own is None else own
    for sheet in book.sheet_names:
        if name is not None and sheet.strip().casefold() == name.strip().casefold():
            return sheet
    visible = (one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in visible if _sheet(book, sheet).start is not None]
    tables = [sheet for sheet in filled if _is_table(_sheet(book, sheet), spellings)]
    filled = tables or filled
    if name is not None and (own is not None or len(filled) != 1):
        raise InputError(f'{label} has no sheet "{name}". {suggest(name, book.sheet_names)}')
    if not filled:
        raise InputError(f"{label} is empty.")
    if len(filled) > 1:
        raise InputError(
            f"{label} has several sheets: {listed(filled)}. Choose one with --sheet NAME, or "
            f'after the file\'s name, as in "{label}#{filled[0]}".'
        )
    if name is not None:  # it may be meant for the command's other workbook
        warn("other_sheet", f'{label} has no sheet "{name}", so "{filled[0]}" was read.')
    return filled[0]


def _is_table(sheet: CalamineSheet, spellings: set[str]) -> bool:
    """Whether it is more than one row, or than one column of remarks."""
    if sheet.width > 1 or sheet.height < 2:
        return sheet.height > 1
    first = re.split(r"[,;\t|]", str(sheet.to_python(nrows=1)[0][0]))
    return any(fold(cell) in spellings for cell in first)


def _rows(sheet: CalamineSheet, extra: _Unreported, top: int, left: int) -> list[list[Any]]:
    """Errors and percentages are spelled as in the sheet's CSV.

    Cells that are merged downwards, as pandas does with an index, repeat their value.
    """
    options: dict[str, Any] = {"preserve_errors": True} if _HAS_OPTIONS else {}
    rows: list[list[Any]] = sheet.to_python(**options)
    for (at, column), mark in extra.cells.items():
        if at >= top and 0 <= column - left < sheet.width:
            rows += ([""] * sheet.width for _ in range(at - top + 1 - len(rows)))
            row = rows[at - top]
            row[column - left] = _percent(row[column - left]) if mark == _PERCENT else mark
    merges = sheet.merged_cell_ranges if extra.merges is None else extra.merges
    for (first, column), (last, _) in merges or ():
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                if row[column - left] != "":  # pandas overstates the merges of an .ods file
                    break
                row[column - left] = rows[first - top][column - left]
    return rows


def _csv_blocks(rows: Sequence[Sequence[Any]]) -> Iterator[bytes]:
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        text = io.StringIO()
        block = rows[start : start + _ROWS_PER_BLOCK]
        csv.writer(text, lineterminator="\n").writerows(map(_text, row) for row in block)
        yield text.getvalue().encode()


def _percent(value: Any) -> Any:
    is_number = type(value) in (int, float)
    return f"{_text(float(Decimal(repr(value)).scaleb(2)))}%" if is_number else value


def _text(value: Any) -> str:
    """A cell's value, spelled so that it has one reading.

    >>> [_text(value) for value in (7.0, 0.05, 1.234, 1.2345678901234568e18)]
    ['7', '0.05', '1.2340', '1.2345678901234568e+18']
    """
    if not isinstance(value, float):
        value = getattr(value, "value", value)  # of an error cell
        return "" if value == "#N/A" else str(value).replace("\n", " ").replace("\r", "")
    if abs(value) >= 2**53:
        return f"{value:.16e}"
    if value.is_integer():
        return str(int(value))
    text = repr(value)
    return f"{text}0" if _LIKE_THOUSANDS.fullmatch(text) else text


def _unreported(archive: zipfile.ZipFile, sheet: str) -> _Unreported:
    """What an .xlsx or .ods sheet holds beyond its values. It is parsed only if it shows signs.

    Calamine gives an error, or a formula that was never calculated, as a blank. It gives a
    percentage as a plain number, and no merged cells for OpenDocument.
    """
    names = archive.namelist()
    if "content.xml" in names:
        return _in_open_document(archive.read("content.xml"), sheet)
    is_xlsx = {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(names)
    return _Unreported(dict(_in_excel(archive, sheet)) if is_xlsx else {}, None)


def _column_number(letters: str) -> int:
    """From 1.

    >>> _column_number("B"), _column_number("AA")
    (2, 27)
    """
    return sum((ord(letter) - 64) * int(26**at) for at, letter in enumerate(reversed(letters)))


def _in_excel(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[_Place, str]]:
    book = fromstring(archive.read("xl/workbook.xml"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    ids = {tag.get("name"): _attributes(tag).get("id") for tag in book.iterfind(".//{*}sheet")}
    target = next((tag.get("Target", "") for tag in links if tag.get("Id") == ids.get(sheet)), "")
    if (path := "xl/" + target.lstrip("/").removeprefix("xl/")) not in archive.namelist():
        return
    xml, percents = archive.read(path), _percent_styles(archive)
    if not percents and not re.search(rb"""t=["']e["']|[<:]f[ >]""", xml):
        return
    # XlsxWriter stores 0 for every formula, and asks whoever opens the file to calculate them.
    is_stale = any(tag.get("fullCalcOnLoad") in ("1", "true") for tag in book.iterfind("{*}calcPr"))
    at = 0
    for _, row in iterparse(io.BytesIO(xml)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        at, column = min(int(row.get("r", at + 1)), _LAST_ROW), 0
        for cell in row:
            column = _column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
            value, kind = cell.findtext("{*}v"), cell.get("t", "n")
            is_unset = (not value and kind == "n") or (value == "0" and is_stale)
            if kind == "e" and value:
                yield (at - 1, column - 1), value
            elif is_unset and cell.find("{*}f") is not None:
                yield (at - 1, column - 1), UNCALCULATED
            elif value and cell.get("s") in percents:
                yield (at - 1, column - 1), _PERCENT
        row.clear()


def _percent_styles(archive: zipfile.ZipFile) -> set[str]:
    """The numbers of the cell styles that show a hundred times the value, with a percent sign."""
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = fromstring(archive.read("xl/styles.xml"))
    formats = {"9", "10"}  # the built-in 0% and 0.00%
    for tag in styles.iterfind("{*}numFmts/{*}numFmt"):
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", tag.get("formatCode", "")):  # less literal text
            formats.add(tag.get("numFmtId", ""))
    cells = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(number) for number, tag in cells if tag.get("numFmtId") in formats}


def _in_open_document(xml: bytes, sheet: str) -> _Unreported:
    cells: dict[_Place, str] = {}
    merges: list[tuple[_Place, _Place]] = []
    if not re.search(rb'rows-spanned|:formula=|value-type="(percentage|error)"', xml):
        return _Unreported(cells, merges)
    tables = fromstring(xml).iterfind(".//{*}table")
    table = next((tag for tag in tables if _attributes(tag).get("name") == sheet), Element(""))
    for rows, row in _repeated(table.iterfind(".//{*}table-row"), "rows", _LAST_ROW):
        for columns, cell in _repeated(iter(row), "columns", _LAST_COLUMN):
            about = _attributes(cell)
            if (height := int(about.get("number-rows-spanned", 1))) > 1:
                merges.append(((rows.start, columns.start), (rows.start + height - 1, 0)))
            if mark := _mark(cell, about):
                limits.SHEET_CELLS.check(rows.stop * columns.stop, f'The workbook with "{sheet}"')
                cells |= {(at, column): mark for at in rows for column in columns}
    return _Unreported(cells, merges)


def _mark(cell: Element, about: dict[str, str]) -> str | None:
    kind, text = about.get("value-type"), "".join(cell.itertext())
    if kind == "error":
        return text if text.startswith("#") else "#VALUE!"
    if "formula" in about and kind is None and not len(cell):
        return UNCALCULATED
    return _PERCENT if kind == "percentage" else None


def _repeated(tags: Iterator[Element], unit: str, last: int) -> Iterator[tuple[range, Element]]:
    """The rows or columns that each tag stands for."""
    start = 0
    for tag in tags:
        end = min(start + int(_attributes(tag).get(f"number-{unit}-repeated", 1)), last)
        yield range(start, end), tag
        start = end


def _attributes(tag: Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in tag.attrib.items()}
