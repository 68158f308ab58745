"""Reads cells as ids, which are text whatever they look like."""

import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Bools, Ints
from recsim_eval.core.notices import warn
from recsim_eval.readers.factorise import distinct
from recsim_eval.readers.sheet import Column, flags, matches, trimmed

_EXPONENT = r"^\d([.,]\d+)?[eE]\+\d+$"
_EXPORT_AGAIN = "Export the data again with this column as text."


def shared_texts(texts: pa.Array) -> pa.Array:
    """Part of a long column, with each text stored once if there are few, to save memory."""
    few = len(texts) > 1000 and len(texts[:1000].unique()) < 50
    return texts.dictionary_encode() if few else texts


def read_ids(column: Column, blanks: bool) -> pd.Categorical:
    """Categories are in numeric order if all are integers and else in text order, so that no
    result depends on a file's format."""
    codes, values = distinct(column.cells)
    if pa.types.is_integer(values.type) and _ascending(values):
        return _categorical(codes, values.cast(pa.large_string()))
    texts = _as_text(values, codes, column)
    numbers = _as_integers(texts)
    if numbers is None:
        texts = _tidy(texts, codes, column)
        numbers = _as_integers(pc.replace_substring_regex(texts, r"\.0$", ""))
    _check_rounding(texts, column)
    keys = texts if numbers is None else numbers
    blank = flags(keys.is_null())
    if blank.any() and not blanks:
        column.refuse(blank[codes], ". Fill it in, or remove the row.")
    places = np.asarray(pc.rank(keys, tiebreaker="dense")).astype(np.int32) - 1
    places[blank] = -1
    one_of_each = np.zeros(places.max(initial=-1) + 1, np.int64)
    one_of_each[places[~blank]] = np.flatnonzero(~blank)
    return _categorical(places[codes], texts.take(one_of_each))


def report_lookalikes(names: Iterable[str], label: str) -> None:
    """Categories are typed by people, so `Drama` and `drama.` are probably one."""
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := seen.setdefault(key, name)) != name:
            warn(
                "lookalike_categories",
                f'{label}: the categories "{other}" and "{name}" look alike, but were kept apart.',
            )
            return


def _ascending(values: pa.Array) -> bool:
    return not values.null_count and bool(flags(pc.less(values[:-1], values[1:])).all())


def _categorical(codes: Ints, texts: pa.Array) -> pd.Categorical:
    categories = pd.Index(texts.to_pandas())
    try:
        # The texts are distinct. pandas would check that, at the cost of a Python string for each.
        dtype = pd.CategoricalDtype._from_fastpath(categories, False)  # type: ignore[attr-defined]
    except (AttributeError, TypeError):  # it is private, so may go or change
        dtype = pd.CategoricalDtype(categories)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def _as_text(values: pa.Array, codes: Ints, column: Column) -> pa.Array:
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "True", "False")
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        rounded = np.abs(numbers) > 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        problem = f", a floating-point number too large to hold an id exactly. {_EXPORT_AGAIN}"
        column.refuse(rounded[codes], problem)
        blank, is_whole = np.isnan(numbers), numbers == np.round(numbers)
        integers = pa.array(np.where(is_whole, numbers, 0).astype(np.int64), mask=blank)
        return pc.if_else(is_whole | blank, integers.cast(pa.string()), values.cast(pa.string()))
    try:
        return values.cast(pa.large_string())
    except pa.ArrowException:  # bytes, such as UUIDs
        found = values.to_pylist()
        texts = [value.hex() if isinstance(value, bytes) else value for value in found]
        return pa.array([None if text is None else str(text) for text in texts], pa.string())


def _as_integers(texts: pa.Array) -> pa.Array | None:
    """The ids as numbers, if each is an integer spelled in the plain way."""
    if not matches(texts[:20].drop_null(), r"^-?\d+$").all():
        return None
    for kind in (pa.int64(), pa.uint64()):
        try:
            numbers = texts.cast(kind)
        except pa.ArrowInvalid:
            continue
        return numbers if numbers.cast(texts.type).equals(texts) else None
    return None


def _tidy(texts: pa.Array, codes: Ints, column: Column) -> pa.Array:
    texts = trimmed(texts)
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    odd = matches(texts, rf'{_EXPONENT}|^=".*"$|[^\x00-\x7f]')
    if odd.any():
        respelled = [_respell(text) for text in texts.filter(odd).to_pylist()]
        texts = pc.replace_with_mask(texts, pa.array(odd), pa.array(respelled, texts.type))
        lost: Bools = odd & flags(texts.is_null())
        problem = f": a spreadsheet has rounded this id, and its digits are lost. {_EXPORT_AGAIN}"
        column.refuse(lost[codes], problem)
    pointed = matches(texts, r"^-?\d+\.0$")
    if pointed.any():
        bare = pc.utf8_slice_codeunits(texts, 0, -2)
        twice = pointed & flags(pc.is_in(bare, value_set=texts))
        if twice.any():
            warn(
                "respelled_ids",
                column.describe(twice[codes], ', and elsewhere lacks the ".0". They were matched.'),
            )
            texts = pc.if_else(twice, bare, texts)
    return texts


def _respell(text: str) -> str | None:
    """Undo what other programs do to an id, or give None if it cannot be undone.

    >>> [_respell(text) for text in ("1e+05", '="007"', "1.23E+18")]
    ['100000', '007', None]
    """
    if text.startswith('="'):
        return text[2:-1]
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    # R writes 100000 as 1e+05. Spreadsheets round from twelve digits on.
    if len(text) > 30 or int(text.rpartition("+")[2]) > 10:
        return None
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else text


def _check_rounding(texts: pa.Array, column: Column) -> None:
    """Spreadsheets keep fifteen digits of a number, and turn the rest to zeros."""
    long = texts.filter(pc.greater_equal(pc.binary_length(texts), 17))
    long = long.filter(pc.ascii_is_decimal(long))
    if len(long) >= 3 and matches(long, r"^\d{15}0+$").all():
        warn(
            "rounded_ids",
            f'{column.where(0)}: every long {column.header} ends in zeros, as "{long[0]}" does. '
            f"If a spreadsheet rounded them, different ids have become one. {_EXPORT_AGAIN}",
        )
