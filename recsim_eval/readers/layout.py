"""Works out a text table's separator and header, or its known format, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers import limits
from recsim_eval.readers.names import fold

_SAMPLE_LINES = 120
_SAMPLE_CHARACTERS = 100_000  # of one line
_SEPARATORS = ("\t", ",", ";", "::", "||", "|", "\x01", "\x1f", " ", ":", "^", "~")
_NO_SEPARATOR = "\x1e"
_FILLER = re.compile(r"[\s\-=+:*%$€£]*")
_ESCAPE, _PLAIN = re.compile(rb'\\["\\]'), {b'\\"': b'""', b"\\\\": b"\\"}
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # unlike a spreadsheet's #REF!
NUMBER = re.compile(r"[-+$€£]?[.,]?\d[\d.,]*([eE][-+]?\d+)?%?")


class Headerless(NamedTuple):
    name: str
    pattern: str  # of a row, its cells joined by tabs
    headers: tuple[str, ...]
    separators: tuple[str, ...] = (" ", ",", ";")
    unquoted: tuple[str, ...] = ("::",)  # the separators beside which a quote is plain text
    only_for: str = ""  # a loose pattern is tried only when this column is looked for
    pair: tuple[int, ...] = ()  # the places of the user and the item, if no two rows may share both


_CELL = r"[^\t]+"
_RUN = ("query", "", "document", "", "score", "")
_RATINGS = ("user", "item", "rating", "timestamp")
_QRELS = ("query", "", "document", "relevance")
_GRADE = r"-?\d{1,3}(\.0+)?"
HEADERLESS = (
    # The rank of a TREC run is not read: as in trec_eval, the score alone gives the order.
    Headerless(
        "a TREC run",
        rf"{_CELL}\t([Qq]0\t{_CELL}\t{_CELL}\t{_CELL}|0\t{_CELL}\t\d+\t{_CELL}\t\D[^\t]*)(\t.*)?",
        _RUN,
        unquoted=(" ",),
    ),
    Headerless(
        "TREC qrels",
        rf"{_CELL}\t([Qq]?0\t{_CELL}|[\d.]+\t[^\t]*[A-Za-z][^\t]*)\t{_GRADE}",
        _QRELS,
        unquoted=(" ",),
    ),
    Headerless(
        "MovieLens ratings",
        r"\d+(\.0)?\t\d+(\.0)?\t[0-5]([.,]\d+)?\t\d{9,10}(\.0)?",
        _RATINGS,
        ("::", " ", ",", ";"),
        pair=(0, 1),
    ),
    Headerless("MovieLens ratings", rf"{_CELL}\t{_CELL}\t[\d.]+\t\d+", _RATINGS, ("::",)),
    Headerless("MovieLens ratings", rf"{_CELL}\t{_CELL}\t[\d.]+", _RATINGS[:3], ("::",)),
    Headerless(
        "MovieLens movies", rf"\d+\t{_CELL}\t\D{_CELL}", ("item", "title", "genres"), ("::",)
    ),
    Headerless(
        "MIND behaviours",
        rf"\d+\t{_CELL}\t{_CELL}\t[^\t]*\t\w+-[01]( \w+-[01])*",
        ("impression_id", "user", "time", "history", "impressions"),
        ("\t",),
    ),
    # trec_eval ignores the second field, whatever it holds.
    Headerless(
        "a TREC run",
        rf"({_CELL}\t){{3}}\d+\t[-+]?[\d.]+([eE][-+]?\d+)?\t.+",
        _RUN,
        (" ",),
        (" ",),
        only_for="score",
        pair=(0, 2),
    ),
    Headerless(
        "TREC qrels", rf"({_CELL}\t){{3}}{_GRADE}", _QRELS, (" ",), (" ",), "relevance", (0, 2)
    ),
)


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of spaces and tabs
    quoted: bool = True
    lists: bool = False  # whether only a line's first space parts cells, and the others a list

    @property
    def delimiter(self) -> str:
        """The one character that parts the cells of a tidied block."""
        is_plain = len(self.separator.encode()) == 1 and not self.lists
        return self.separator if is_plain else "\x1f"

    def tidy(self, block: bytes) -> bytes:
        """With one delimiter between cells, and a quote inside quotes doubled."""
        if self.lists:
            block = re.sub(rb"(?m)^[ \t]*(\S+)[ \t]*", b"\\1" + self.delimiter.encode(), block)
        elif self.separator != self.delimiter:
            block = block.replace(self.separator.encode(), self.delimiter.encode())
        elif self.separator == " ":
            block = block.replace(b"\t", b" ")
            while b"  " in block:
                block = block.replace(b"  ", b" ")
            block = block.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
        has_escapes = b"\\" in block and b'\\"' in block  # one byte is far quicker to find
        return self._unescaped(block) if self.quoted and has_escapes else block

    def _unescaped(self, block: bytes) -> bytes:
        """Spark puts a backslash before a quote. It is believed if that explains more quotes."""
        inside = rb"[^%b\n]" % re.escape(self.delimiter.encode())
        doubled, escaped = (
            re.compile(rb'(?s)(?<!%b)"(?:%b)*+"(?!%b)' % (inside, content, inside))
            for content in (rb'[^"]|""', rb'[^"\\]|\\.')
        )
        if escaped.sub(b"", block).count(b'"') >= doubled.sub(b"", block).count(b'"'):
            return block
        return escaped.sub(lambda cell: _ESCAPE.sub(lambda at: _PLAIN[at[0]], cell[0]), block)

    def split(self, tidy_line: str) -> list[str]:
        if not self.quoted or '"' not in tidy_line:
            return [cell.strip() for cell in tidy_line.split(self.delimiter)]
        text = tidy_line[:_SAMPLE_CHARACTERS]
        cells = next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True))
        return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    headers: list[str]
    skip: int  # lines before the first row
    note: str = ""
    has_header: bool = True
    ignores_extra_cells: bool = False


class _Line(NamedTuple):
    number: int  # from 1
    cells: list[str]


def is_filler(cells: Sequence[str]) -> bool:
    """Whether a row is blank, a rule, or a row of units such as `-,%,$`."""
    return all(_FILLER.fullmatch(cell) for cell in cells)


def find_layout(block: bytes, spellings: set[str], label: str, separator: str = "") -> Layout:
    """Prefer a header that names known columns, then a known format, then any regular table."""
    lines = [line[:_SAMPLE_CHARACTERS] for line in block.split(b"\n", _SAMPLE_LINES)[:-1]]
    separators = [separator] if separator else _separators(lines)
    samples = {separator: _sample(lines, Dialect(separator)) for separator in separators}
    if not any(samples.values()):
        raise InputError(f"{label} is empty.")
    by_number = any(map(str.isdigit, spellings))
    spellings = {name for name in spellings if not name.isdigit()}
    named = [
        (fit, separator, place)
        for separator, sample in samples.items()
        for place, fit in _header_fits(sample, spellings)
    ]
    best = max(named, key=lambda entry: entry[0], default=None)
    # A user who numbers the columns has said what they hold, so no format is guessed.
    may_be_known = not (by_number or (best and best[0][0]))
    if may_be_known and (
        known := _adjacency_lists(samples.get(" ", []), spellings)
        or _known_format(lines, separators, spellings, label)
    ):
        return known
    separator, place = best[1:] if best else _regular_table(samples, spellings)
    sample = samples.get(separator) or _sample(lines, Dialect(separator))
    limits.COLUMNS.check(len(sample[place].cells), label)
    all_words = not any(any(_numeric(line.cells)) for line in sample[place:])
    if best or (_is_header(sample[place].cells, spellings) and not (by_number and all_words)):
        return _with_header(Dialect(separator), sample, place, label)
    numbers = [str(column + 1) for column in range(len(sample[place].cells))]
    return Layout(Dialect(separator), numbers, sample[place].number - 1, has_header=False)


def _separators(lines: list[bytes]) -> list[str]:
    if declared := re.fullmatch(rb'"?sep=([^"\w])"?[,;\t ]*', lines[0], re.IGNORECASE):
        lines[0] = b""
        return [declared[1].decode()]
    text = b"\n".join(lines).decode(errors="ignore")
    unusual = re.findall(r"[^\w\s\"'.()\[\]\x00-]", text.lstrip()[:200].partition("\n")[0])
    found = dict.fromkeys([*_SEPARATORS, *unusual[:3]])
    return [separator for separator in found if separator in text or separator in ", "]


def _sample(lines: Sequence[bytes], dialect: Dialect) -> list[_Line]:
    rows = (dialect.split(dialect.tidy(line).decode(errors="ignore")) for line in lines)
    return [_Line(number, cells) for number, cells in enumerate(rows, 1) if not is_filler(cells)]


def _usual_width(sample: Sequence[_Line]) -> int:
    """The commonest number of cells, and of equally common ones the largest."""
    counts = Counter(len(line.cells) for line in sample)
    return max(counts, key=lambda width: (counts[width], width))


def _filled(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def _numeric(cells: Sequence[str]) -> list[bool]:
    return [bool(NUMBER.fullmatch(cell)) for cell in cells]


def _uncommented(cells: list[str]) -> list[str]:
    return cells[1:] if cells[0] == "#" and len(cells) > 1 else [cells[0].lstrip("# "), *cells[1:]]


def _header_fits(
    sample: list[_Line], spellings: set[str]
) -> Iterator[tuple[int, tuple[bool, int, int]]]:
    """Each line that could be the header: is it as wide as the rows, and how well is it named?"""
    for place, line in enumerate(sample[:60]):
        words = [cell for cell in _uncommented(line.cells)[:500] if not cell[:1].isdigit()]
        named = len({fold(cell) for cell in words if len(cell) < 200} & spellings)
        if not named or len(line.cells) < 2 or (named < 2 and any(_numeric(line.cells))):
            continue
        if line.cells[-1] and fold("".join(line.cells)) in spellings:  # "User ID" is one column
            continue
        below = sample[place + 1 :] or [line]
        if (width := _usual_width(below)) > 1:
            fits = _filled(_uncommented(line.cells)) <= width <= len(line.cells) + 1
            yield place, (fits, named, -line.number)


def _adjacency_lists(sample: list[_Line], spellings: set[str]) -> Layout | None:
    """LightGCN's train.txt and test.txt: each user has one line, of their id and their items'."""
    rows = [line.cells for line in sample]
    if "items" not in spellings or not all(cell.isdigit() for row in rows for cell in row):
        return None
    widths = Counter(map(len, rows))
    is_ragged = len(widths) > 2 or 4 * max(widths.values(), default=0) <= 3 * len(rows)
    if len(widths) < 2 or not is_ragged or len({row[0] for row in rows}) < len(rows):
        return None
    note = "read as a line for each user, with their items"
    return Layout(Dialect(" ", False, lists=True), ["user", "items"], 0, note, has_header=False)


def _known_format(
    lines: list[bytes], separators: list[str], wanted: set[str], label: str
) -> Layout | None:
    for known in HEADERLESS:
        if known.only_for and known.only_for not in wanted:
            continue
        for separator in (mark for mark in known.separators if mark in separators):
            # A quote is part of an id to trec_eval, and part of a title to MovieLens.
            dialect = Dialect(separator, quoted=separator not in known.unquoted)
            sample = [line for line in _sample(lines, dialect) if not _COMMENT.match(line.cells[0])]
            first = _first_row(known, sample)
            if first is None or _repeats_a_pair(known, sample[first:]):
                continue
            if known.only_for and len({tuple(line.cells[1:2]) for line in sample[first:]}) > 1:
                warn(
                    "trec_second_field",
                    f"{label} has no header row and was read as {known.name}, whose second field "
                    "is ignored. If that field is the item, add a header row.",
                )
            layout = Layout(dialect, list(known.headers), sample[first].number - 1)
            note, extra = f"read as {known.name}", known.name == "a TREC run"
            return replace(layout, note=note, has_header=False, ignores_extra_cells=extra)
    return None


def _first_row(known: Headerless, sample: list[_Line]) -> int | None:
    """Where the rows begin, if they are in this format."""
    rows = ["\t".join(map(str.expandtabs, line.cells)).rstrip("\t") for line in sample]
    fits = [bool(re.fullmatch(known.pattern, row)) for row in rows]
    if not any(fits):
        return None
    first = fits.index(True)
    while first and (_is_row([sample[first - 1]]) or "Q0" in sample[first - 1].cells):
        first -= 1
    # A line above that is as wide as the table is a header with unknown names.
    widths = [sum(map(bool, line.cells)) for line in sample[:first]]
    return None if len(known.headers) in widths or 2 * sum(fits) < len(fits) - first else first


def _repeats_a_pair(known: Headerless, lines: Sequence[_Line]) -> bool:
    """A query lists a document once and a user rates an item once, unlike look-alike files."""
    rows = [line.cells for line in lines if known.pair and len(line.cells) > 3]
    return len({tuple(row[at] for at in known.pair) for row in rows}) < len(rows)


def _is_row(lines: Sequence[_Line]) -> bool:
    """Whether any of these lines is more like a faulty row than a title."""
    numeric = (_numeric(line.cells) for line in lines)
    return any(cells[0] or sum(cells) > 1 for cells in numeric)


def _regular_table(samples: dict[str, list[_Line]], spellings: set[str]) -> tuple[str, int]:
    """The separator that gives most lines one width, and the first line of that width."""
    for separator, sample in samples.items():
        if not sample or fold("".join(sample[0].cells)) in spellings:
            break
        width = _usual_width(sample)
        places = [place for place, line in enumerate(sample) if len(line.cells) == width]
        if separator in _SEPARATORS and width > 1 and 2 * len(places) > len(sample):
            return separator, 0 if _is_row(sample[: places[0]]) else places[0]
    sample = samples.get(",", [])
    named = (place for place, line in enumerate(sample) if fold(line.cells[0]) in spellings)
    place = next(named, 0)
    return ("," if sample and len(sample[place].cells) > 1 else _NO_SEPARATOR), place


def _is_header(cells: list[str], spellings: set[str]) -> bool:
    unnamed = len(cells) > 2 and cells == [str(place) for place in range(len(cells))]
    return unnamed or not any(_numeric(cells)) or fold(cells[0]) in spellings


def _with_header(dialect: Dialect, sample: list[_Line], place: int, label: str) -> Layout:
    header, above, below = sample[place], sample[:place], sample[place + 1 :]
    headers = header.cells
    if dialect.separator == " " or headers[0] != "#":
        headers = _uncommented(headers)
    if dialect.separator != "," and _has_row_names(len(headers), below):
        headers = ["", *headers]
    for line in above if below else []:
        if len(headers) > 2 and _look_alike(line.cells, below[0].cells):
            raise InputError(
                f"{label}:{line.number}: this row is above the header, which is on line "
                f"{header.number}. Move the header to the top."
            )
    note = f"the header is on line {header.number}" if above else ""
    return Layout(dialect, headers, below[0].number - 1 if below else header.number, note)


def _look_alike(cells: list[str], row: list[str]) -> bool:
    both = (a and b for a, b in zip(_numeric(cells), _numeric(row), strict=False))
    return sum(map(bool, cells)) == sum(map(bool, row)) and any(both)


def _has_row_names(width: int, rows: Sequence[_Line]) -> bool:
    """R's write.table numbers each row, and gives that column no header."""
    return len(rows) > 2 and all(
        _filled(line.cells) == width + 1 and line.cells[0] == str(number)
        for number, line in enumerate(rows, 1)
    )
