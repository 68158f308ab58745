"""Reads cells as numbers, with either decimal mark."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.readers.sheet import (
    NO_VALUE,
    Cells,
    Column,
    distinct,
    flags,
    is_text,
    matches,
    trimmed,
    whole,
)

TRUE, FALSE = ("true", "yes", "t", "y"), ("false", "no", "f", "n")
PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_CURRENCY = "[$€£¥₹]"
_MINUS_INF = ("-inf", "-infinity", "-∞")
_PROBE = 2000
_NOT_A_NUMBER = (
    ", which is not a finite number. Correct or remove the row, or name it with --missing if it "
    "marks a missing value."
)


def _spelled_with(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{thousands}]\d\d\d?)*[{thousands}]\d{{3}}"
    return rf"^[-+]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


_SPELLED = {".": _spelled_with(".", ", '"), ",": _spelled_with(",", ". '")}


class Marks(NamedTuple):
    """What the rest of a file says about its decimal mark."""

    seen: frozenset[str] = frozenset()
    separator: str | None = None


def decimal_marks(columns: Iterable[Cells]) -> frozenset[str]:
    """The decimal marks that these columns use beyond doubt.

    >>> decimal_marks([pa.array(["1,234", "0,5"])]), decimal_marks([pa.array(["1,234"])])
    (frozenset({','}), frozenset())
    """
    seen: set[str] = set()
    for cells in columns:
        probe = cells[:_PROBE]
        if pa.types.is_floating(probe.type) and flags(pc.not_equal(pc.floor(probe), probe)).any():
            seen.add(".")
        elif is_text(probe.type):
            texts = _bare(whole(probe).cast(pa.string()))
            point, comma = (matches(texts, _SPELLED[mark]) for mark in ".,")
            seen.update("." * bool((point & ~comma).any()), "," * bool((comma & ~point).any()))
    return frozenset(seen)


def plain_numbers(texts: pa.Array) -> pa.Array:
    """Part of a column as floats, to save memory, if no other part could change its meaning."""
    probe = texts[:50].drop_null()
    if not matches(probe, PLAIN).all():
        return texts
    try:
        numbers = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return texts
    data = texts.buffers()[2]
    if data is None or b"." not in data.to_pybytes():
        return numbers
    settled = r"^-?0?\.|\.\d{0,2}$|\.\d{4}|\d{4}\."  # cannot be a thousands mark
    return numbers if matches(texts[:_PROBE], settled).any() else texts


def read_numbers(column: Column, blanks: bool, marks: Marks, minus_inf: bool = False) -> Floats:
    """Finite floats, with NaN for a blank and with -inf, if those are allowed."""
    kind = column.cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        values = _floats(column.cells)
    else:
        codes, found = distinct(column.cells)
        if pa.types.is_duration(found.type):
            column.refuse(flags(found.is_valid())[codes], ", which is not a plain number.")
        values = _parse(found.cast(pa.string()), codes, column, marks)[codes]
    if not np.isfinite(values).all():
        column.refuse(np.isposinf(values) if minus_inf else np.isinf(values), _NOT_A_NUMBER)
        if not blanks:
            column.refuse(
                np.isnan(values), ", but must be a number. Fill it in, or remove the row."
            )
    return values


def _floats(cells: Cells) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False))


def _bare(texts: pa.Array) -> pa.Array:
    """Without padding, currency, a percent sign or unusual forms of digits and signs."""
    if not flags(pc.string_is_ascii(texts.drop_null())).all():
        texts = pc.utf8_normalize(texts, "NFKC")
        texts = pc.replace_substring(pc.replace_substring(texts, "−", "-"), "\u2019", "'")
    texts = pc.utf8_lower(trimmed(texts))
    texts = pc.replace_substring_regex(texts, rf"^([-(]?){_CURRENCY} ?", r"\1")
    texts = pc.replace_substring_regex(texts, rf"(\d) ?({_CURRENCY}|%)$", r"\1")
    return pc.replace_substring_regex(texts, r"^\(([\d.,]+)\)$", r"-\1")


def _parse(found: pa.Array, codes: Ints, column: Column, marks: Marks) -> Floats:
    texts = _bare(found).fill_null("")
    blank, true, false, lowest = (
        flags(pc.is_in(texts, value_set=pa.array(words)))
        for words in (NO_VALUE, TRUE, FALSE, _MINUS_INF)
    )
    texts = pc.if_else(blank | true | false | lowest, pc.if_else(true, "1", "0"), texts)
    point, comma = (matches(texts, _SPELLED[mark]) for mark in ".,")
    column.refuse((~point & ~comma)[codes], _NOT_A_NUMBER)
    _check_currency(found, codes, column)
    if not point.all() and not comma.all():
        fewer = min(~point[codes], ~comma[codes], key=np.count_nonzero)
        column.refuse(fewer, ", but other rows have another decimal mark. Use one throughout.")
    mark = "." if point.all() else ","
    if point.all() and comma.all():
        mark = _settle_mark(texts, codes, column, marks)
    digits = pc.replace_substring_regex(texts, "[, ']" if mark == "." else "[. ']", "")
    digits = pc.utf8_ltrim(pc.replace_substring(digits, ",", "."), "+")
    values = _floats(digits) / np.where(matches(found, r"%\s*$"), 100, 1)
    if np.any((values != 0) & (values != 1)):
        problem = ", in a column of numbers other than 0 and 1. Correct or remove the row."
        column.refuse((true | false)[codes], problem)
    return np.select([blank, lowest], [np.nan, -np.inf], values)


def _check_currency(found: pa.Array, codes: Ints, column: Column) -> None:
    signs = pc.struct_field(pc.extract_regex(found, f"(?P<sign>{_CURRENCY})"), "sign")
    if len(used := signs.drop_null().unique()) > 1:
        other = flags(pc.not_equal(signs, used[0]))
        column.refuse(other[codes], f", but other rows are in {used[0]}. Use one currency.")


def _settle_mark(texts: pa.Array, codes: Ints, column: Column, marks: Marks) -> str:
    """For a column in which every mark could be either, as in 1,234 or 1.234."""
    commas, points = matches(texts, ","), matches(texts, r"\.")
    if not (commas | points).any():
        return "."
    if len(marks.seen) == 1:
        return min(marks.seen)
    if not commas.any() and (marks.separator == "," or (not marks.seen and marks.separator != ";")):
        return "."
    if marks.separator == "," and not points.any() and not commas.all():
        column.warn("thousands_mark", commas[codes], ". Its comma was read as a thousands mark.")
        return "."
    column.refuse(
        (commas if commas.any() else points)[codes],
        ", where the mark could be a decimal or a thousands mark. Save the file with commas "
        "between cells, decimal points and no thousands marks.",
    )
    return "."
