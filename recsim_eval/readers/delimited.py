"""CSV, TSV and other tables of separated text.

Regular blocks are parsed by pyarrow. Any other is parsed row by row, with the same result.
"""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from recsim_eval.core.arrays import Array
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers import limits
from recsim_eval.readers.ids import shared_texts
from recsim_eval.readers.layout import NUMBER, Layout, find_layout, is_filler
from recsim_eval.readers.names import fold
from recsim_eval.readers.numbers import plain_numbers
from recsim_eval.readers.sheet import (
    HEAD_ROWS,
    Cells,
    LineMap,
    Sheet,
    flags,
    join_chunks,
    line_ends,
)
from recsim_eval.readers.times import plain_times

_TOTAL = re.compile(r"((grand |sub)?totals?|sum)\W*", re.I)
_SUMMARY = re.compile(r"(all|mean|average|count)\W*", re.I)
_PROSE = re.compile(r"(?=.*[^\W\d]{3})\S+ .*")
_FOOTER_LINES = 50
_SHRINK = {"id": shared_texts, "number": plain_numbers, "time": plain_times}


def open_delimited(
    first: bytes, blocks: Iterator[bytes], spellings: set[str], label: str, separator: str = ""
) -> Sheet:
    """`first` is the block that has the header, and `blocks` are the rest."""
    layout = find_layout(first, spellings, label, separator)
    dialect, notes = layout.dialect, [f"{label}: {layout.note}"] if layout.note else []
    body = first.split(b"\n", layout.skip)[-1]
    reader = _RowParser(layout, chain([body], blocks), LineMap(label), notes)
    start = body.split(b"\n", 2 * HEAD_ROWS)[:-1]  # every other line may be blank

    @cache
    def first_rows() -> list[list[str]]:
        rows = (dialect.split(dialect.tidy(line).decode()) for line in start)
        data = (row for row in rows if row != layout.headers and not is_filler(row))
        return [row for row in data if len(row) >= len(layout.headers)][:HEAD_ROWS]

    def head(place: int) -> list[str]:
        return [row[place] for row in first_rows()]

    where = reader.lines.where
    return Sheet(label, layout.headers, reader.load, head, where, notes, dialect.separator)


class _RowParser:
    def __init__(
        self, layout: Layout, blocks: Iterator[bytes], lines: LineMap, notes: list[str]
    ) -> None:
        self.layout, self.blocks, self.lines, self.notes = layout, blocks, lines, notes
        self.dialect, self.label, self.width = layout.dialect, lines.label, len(layout.headers)
        self.names = [fold(header) for header in layout.headers] if layout.has_header else []
        self.line = layout.skip + 1  # the next to be parsed
        self.unfinished = b""  # a row whose quote was still open at the end of its block
        self.short_lines: list[int] = []
        self.spanning_lines: list[int] = []  # where a cell's lines could each be a row

    def load(self, kinds: Mapping[int, str]) -> dict[int, Cells]:
        chunks: dict[int, list[pa.Array]] = {place: [] for place in kinds}
        for text in self._tidy_blocks():
            block, self.unfinished = self.unfinished + text, b""
            parsed = self._parse_regular(block, list(kinds)) or self._parse_rows(block, list(kinds))
            for (place, kind), cells in zip(kinds.items(), parsed, strict=True):
                chunks[place].append(_SHRINK[kind](cells))
            limits.ROWS.check(self.lines.rows, self.label)
            limits.LINE_BYTES.check(len(self.unfinished), f"{self.label}:{self.line}")
        if self.unfinished:
            raise self._open_quote(self.line)
        self._report_short_rows()
        if self.spanning_lines and self.width > 1:
            warn(
                "quoted_rows",
                f"{self.label}:{self.spanning_lines[0]}: a quoted cell spans lines that could be "
                "rows of their own. It was read as one cell. If they are rows, remove the quotes.",
            )
        return {place: join_chunks(chunks.pop(place)) for place in kinds}

    def _tidy_blocks(self) -> Iterator[bytes]:
        held = b""
        for block in map(self.dialect.tidy, self.blocks):
            if held and len(block) > 1 << 16:  # a short block may be all footer
                yield held
                held = b""
            held += block
        yield self._without_footer(held)

    def _without_footer(self, block: bytes) -> bytes:
        """Without closing totals and remarks.

        A remark has fewer cells than a row, or stands below a total or a blank row. Any other
        line of words, such as `The Matrix,,`, is a row with blank cells.
        """
        lines = block.rstrip(b"\n").rsplit(b"\n", _FOOTER_LINES)
        is_double_spaced = len(lines) > 2 and not any(lines[-2::-2])
        end, closing = len(lines), {}
        for at in reversed(range(1, len(lines))):
            cells = self.dialect.split(lines[at].decode())
            if not lines[at] and is_double_spaced:
                continue
            if lines[at].count(b'"') % 2 or not (kind := self._closing_kind(cells)):
                break
            closing[at] = kind, next((cell[:60] for cell in cells if cell), "")
            end = at if kind != "remark" or len(cells) < self.width else end
        for at, (kind, text) in reversed(closing.items()):
            message = f'{self.label}: the closing row "{text}" was left out'
            if kind == "full total":
                warn("totals_row", f"{message} as a row of totals. If it is data, move it up.")
            elif kind != "blank" and at >= end:
                self.notes.append(message)
        return b"\n".join(lines[:end]) + b"\n"

    def _closing_kind(self, cells: list[str]) -> str | None:
        if is_filler(cells):
            return "blank"
        first, *others = (cell for cell in cells if cell)
        others = [cell for cell in others if not re.fullmatch("(?i)-|all|total", cell)]
        if self.width < 2 or not all(map(NUMBER.fullmatch, others)):
            return None
        has_gaps = len(others) + 1 < sum(map(bool, self.layout.headers))
        if has_gaps and (_TOTAL.fullmatch(first) or (others and _SUMMARY.fullmatch(first))):
            return "total"
        if first == cells[0] and _TOTAL.fullmatch(first):
            return "full total"
        return "remark" if first == cells[0] and not others and _PROSE.fullmatch(first) else None

    def _parse_regular(self, block: bytes, places: Sequence[int]) -> list[pa.Array] | None:
        """The cells of a block in which each line is empty or one full row."""
        if b'"' in block and self._has_odd_quotes(np.frombuffer(block, np.uint8)):
            return None
        try:
            table = self._arrow_table(block, [str(place) for place in places])
        except (pa.ArrowInvalid, ValueError):
            return None
        ends = line_ends(block)
        lines = self.line + np.flatnonzero(np.diff(ends, prepend=-1) > 1)
        columns = [column.combine_chunks() for column in table.columns]
        if len(lines) != table.num_rows or self._may_hold_other_rows(columns):
            return None
        self.lines.extend(lines)
        self.line += len(ends)
        return columns

    def _has_odd_quotes(self, block: Array) -> bool:
        """Whether one does not close, or opens its cell after a space."""
        quotes = block == ord('"')
        before_spaces = block[np.flatnonzero(quotes[2:] & (block[1:-1] == ord(" ")))]
        opens_a_cell = np.isin(before_spaces, [ord("\n"), ord(self.dialect.delimiter)])
        return bool(np.count_nonzero(quotes) % 2 or opens_a_cell.any())

    def _arrow_table(self, block: bytes, wanted: list[str]) -> pa.Table:
        names = [str(place) for place in range(self.width)]
        return arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.dialect.delimiter, quote_char=self.dialect.quoted and '"'
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _may_hold_other_rows(self, columns: list[pa.Array]) -> bool:
        """Whether some row is blank, or the header again, as far as these columns show."""
        odd = pa.array(["", "-", *(header.lower() for header in self.layout.headers), None])
        # A column of numbers or short labels settles it soonest.
        for column in sorted(columns, key=lambda column: column.nbytes):
            bare = pc.ascii_lower(pc.ascii_trim_whitespace(column))
            if not flags(pc.is_in(bare, value_set=odd)).any():
                return False
        return True

    def _parse_rows(self, block: bytes, places: Sequence[int]) -> list[pa.Array]:
        rows, lines = [], []
        for line, cells in self._records(block.decode().split("\n")[:-1]):
            if not self._is_data(cells, line):
                continue
            if len(cells) != self.width:
                cells = self._fitted(cells, line)
            rows.append([cells[place] or None for place in places])
            lines.append(line)
        self.lines.extend(lines)
        return [pa.array([row[at] for row in rows], pa.string()) for at in range(len(places))]

    def _records(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            chain((f"{line}\n" for line in lines), ["\n"]),
            delimiter=self.dialect.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.dialect.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        start, usual_limit = 0, csv.field_size_limit(4 * limits.LINE_BYTES.most)
        try:
            for cells in reader:
                if reader.line_num > len(lines):
                    break
                if reader.line_num > start + 1:
                    self._check_quotes(lines[start : reader.line_num], self.line + start)
                yield self.line + start, cells
                start = reader.line_num
        finally:
            csv.field_size_limit(usual_limit)
        self.unfinished = "".join(f"{line}\n" for line in lines[start:]).encode()
        self.line += start

    def _check_quotes(self, lines: list[str], line: int) -> None:
        """A row may span lines, but a stray quote must not swallow the rows below it."""
        delimiter = self.dialect.delimiter
        try:
            list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise self._open_quote(line) from None
        rows = [text.replace('"', "").split(delimiter) for text in lines if text]
        shapes = {tuple(bool(NUMBER.fullmatch(cell.strip())) for cell in row) for row in rows}
        if len(shapes) == 1 and len(shape := shapes.pop()) == self.width:
            if any(shape):
                raise self._open_quote(line)
            self.spanning_lines.append(line)

    def _open_quote(self, line: int) -> InputError:
        return InputError(
            f'{self.label}:{line}: a quote (") opens here and does not close in this row. '
            "Close or remove it."
        )

    def _is_data(self, cells: list[str], line: int) -> bool:
        if is_filler(cells) or (len(cells) < self.width and cells[0].startswith("#")):
            return False
        if cells[0][:1].isdigit() or not self.names or fold(cells[0]) not in self.names:
            return True
        names = [name for name in map(fold, cells) if name]
        if names == [name for name in self.names if name]:
            return False
        if sum(name in self.names for name in set(names)) > max(1, len(names) / 2):
            raise InputError(
                f"{self.label}:{line}: a second header, with other columns or another order. "
                "Give the files that were joined the same columns."
            )
        return True

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        if len(cells) < self.width:
            if any(self.layout.headers[len(cells) :]):
                self.short_lines.append(line)
            return cells + [""] * (self.width - len(cells))
        if self.layout.ignores_extra_cells or not any(map(str.strip, cells[self.width :])):
            return cells
        raise InputError(
            f"{self.label}:{line}: this row has {len(cells)} cells, but the table has "
            f"{self.width} columns. Put quotes round any value that holds the separator."
        )

    def _report_short_rows(self) -> None:
        if not self.short_lines:
            return
        where, count = f"{self.label}:{self.short_lines[0]}", len(self.short_lines)
        if where == self.lines.where(self.lines.rows - 1):
            raise InputError(
                f"{where}: the last row has fewer than {self.width} cells, so the file may be "
                "cut off. Copy it again, or complete or remove that row."
            )
        warn(
            "short_rows",
            f"{where}: this row has fewer than {self.width} cells ({count:,} in all). "
            "The last cells were taken as blank.",
        )
