"""Ids, which are text whatever they look like: reading them, and matching them across tables."""

import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Array, Bools, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.names import listed
from recsim_eval.readers.options import stated
from recsim_eval.readers.sheet import ERROR_CELL, Column, distinct, flags, matches, trimmed, whole

_EXPONENT = r"^\d([.,]\d+)?[eE]\+\d+$"
_EXPORT_AGAIN = "Export the data again with this column as text."
KEPT_AS_AN_ID = (
    ", which was read as an id like any other. If it marks a missing value, pass --missing '{}'; "
    "if not, --missing ''."
)
_NEVER_AN_ID = r"^(null|none|nan|#?n/a|<na>|\\n|undefined|\((not set|null)\))$"
_SELDOM_AN_ID = r"^(na|nil|unknown|anonymous|guest)$"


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
    if pa.types.is_decimal(values.type):  # as text, a stored 0 would be 0E-10
        spelt = pa.array([None if v is None else f"{v:f}" for v in values.to_pylist()], pa.string())
        return pc.replace_substring_regex(spelt, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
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
    odd = matches(texts, rf'{_EXPONENT}|{ERROR_CELL}|^=".*"$|[^\x00-\x7f]')
    if odd.any():
        column.refuse(matches(texts, ERROR_CELL)[codes], ".")
        respelled = [_respell(text) for text in texts.filter(odd).to_pylist()]
        texts = pc.replace_with_mask(texts, pa.array(odd), pa.array(respelled, texts.type))
        lost: Bools = odd & flags(texts.is_null())
        problem = f": a spreadsheet has rounded this id, and its digits are lost. {_EXPORT_AGAIN}"
        column.refuse(lost[codes], problem)
    pointed = matches(texts, r"^-?\d+\.0$")
    if pointed.any():
        bare = pc.utf8_slice_codeunits(texts, 0, -2)
        twice = pointed & flags(pc.is_in(bare, value_set=texts))
        remark = ', and elsewhere lacks the ".0". They were matched.'
        column.warn("respelled_ids", twice[codes], remark)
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


def align_ids(
    columns: Sequence["pd.Series[Any]"], labels: Sequence[str], role: str
) -> tuple[list[Ints], Array]:
    """Shared dense codes for id columns from `read_table`, and the text of each code.

    The first column keeps its codes, and ids that it lacks follow. A blank has the code -1.

    >>> first, second = (pd.Series(ids, dtype="category") for ids in (["a", "b"], ["c", "b"]))
    >>> codes, ids = align_ids([first, second], ["recs.csv", "truth.csv"], "item")
    >>> codes[1].tolist(), ids.tolist()
    ([2, 1], ['a', 'b', 'c'])
    """
    first = known = _texts(columns[0])
    codes: list[Ints] = [codes_of(columns[0]).astype(np.int32, copy=False)]
    for column, label in zip(columns[1:], labels[1:], strict=True):
        texts = _texts(column)
        place = _places(texts, known)
        if (place < 0).any():
            _match_respelled(place, texts, known, f"{role} ids of {label} and {labels[0]}")
        if len(texts) and not ((place >= 0) & (place < len(first))).any():
            raise InputError(
                f"{label} and {labels[0]} have no {role} id in common: one has "
                f"{listed(texts[:3].to_pylist())}, the other {listed(first[:3].to_pylist())}. "
                f"Check that both use the same ids, and that the right column is read as {role}."
            )
        new = place < 0
        place[new] = len(known) + np.arange(new.sum())
        known = pa.concat_arrays([known, texts.filter(new)])
        codes.append(np.append(place, np.int32(-1))[codes_of(column)])
    return codes, known.to_numpy(zero_copy_only=False)


def _texts(column: "pd.Series[Any]") -> pa.Array:
    return whole(pa.array(column.cat.categories).cast(pa.large_string()))


def codes_of(column: "pd.Series[Any]") -> Ints:
    return np.asarray(pd.Categorical(column, copy=False).codes)


def _places(texts: pa.Array, known: pa.Array) -> Ints:
    if texts.equals(known):
        return np.arange(len(texts), dtype=np.int32)
    return np.array(pc.index_in(texts, value_set=known).fill_null(-1), np.int32)


def _match_respelled(place: Ints, texts: pa.Array, known: pa.Array, subject: str) -> None:
    """Match `1.0` with `1`, and report ids that differ only by leading zeros or case."""
    for respell, match, advice in _RESPELLINGS:
        ours = np.flatnonzero(place < 0)
        theirs = np.setdiff1d(np.arange(len(known)), place, assume_unique=True)
        if not len(ours) or not len(theirs):
            return
        found = _places(respell(texts.take(ours)), respell(known.take(theirs)))
        ours, theirs = ours[found >= 0], theirs[found[found >= 0]]
        if len(ours):
            example = f'"{texts[ours[0]]}" and "{known[theirs[0]]}"'
            warn(
                "respelled_ids" if match else "lookalike_ids",
                f"{len(ours):,} {subject} differ only as {example} do. {advice}",
            )
            if match:
                place[ours] = theirs


def _without_decimals(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"^(-?\d+)[.,]0+$", r"\1")


def _loosely(texts: pa.Array) -> pa.Array:
    bare = pc.replace_substring_regex(_without_decimals(texts), r"^(\d+),(\d{3})$", r"\1\2")
    return pc.utf8_lower(pc.utf8_ltrim(bare, "0'"))


_RESPELLINGS = (
    (_without_decimals, True, "They were matched."),
    (_loosely, False, "They were kept apart: if they are the same, spell them alike."),
)


def likely_marks(ids: "pd.Index[str]") -> tuple[Ints, Ints]:
    """The places of the ids that surely mark a missing value, and of those that may.

    >>> [places.tolist() for places in likely_marks(pd.Index(["NA", "null", "JB"]))]
    [[1], [0]]
    """
    texts = whole(pa.array(ids, pa.large_string()))
    if stated().missing is not None:
        texts = texts[:0]
    lower = pc.ascii_lower(texts)
    never, seldom = matches(lower, _NEVER_AN_ID), matches(lower, _SELDOM_AN_ID)
    minus_one = flags(pc.equal(texts, "-1"))
    # Among ids that are words or initials, NA may be one too.
    if not (seldom.any() and (flags(pc.utf8_is_alpha(texts)) & ~never & ~seldom).any()):
        never |= seldom
    minus_one &= minus_one.any() and matches(texts, "^-").sum() == 1
    return np.flatnonzero(never), np.flatnonzero((seldom | minus_one) & ~never)


def report_marks(ids: pd.Categorical, column: Column) -> None:
    """Warn where a mark such as `null` makes one user or item of far more rows than usual."""
    for place in likely_marks(ids.categories)[0]:
        counts = np.bincount(ids.codes)
        others = np.sort(np.delete(counts, place))
        if counts[place] > 2 * (others[len(others) // 2] if len(others) else 0):
            remark = KEPT_AS_AN_ID.format(ids.categories[place])
            column.warn("missing_mark", ids.codes == place, remark)
