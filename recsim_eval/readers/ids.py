"""Matches the ids of several tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Array, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.names import listed
from recsim_eval.readers.sheet import whole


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
    codes: list[Ints] = [_codes(columns[0]).astype(np.int32, copy=False)]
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
        codes.append(np.append(place, np.int32(-1))[_codes(column)])
    return codes, known.to_numpy(zero_copy_only=False)


def _texts(column: "pd.Series[Any]") -> pa.Array:
    return whole(pa.array(column.cat.categories).cast(pa.large_string()))


def _codes(column: "pd.Series[Any]") -> Ints:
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
