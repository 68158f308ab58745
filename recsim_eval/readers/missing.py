"""The marks that stand for a missing value."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Ints
from recsim_eval.core.notices import warn
from recsim_eval.readers.names import fold
from recsim_eval.readers.options import EVERY_COLUMN, stated
from recsim_eval.readers.sheet import Column, flags, is_text, matches, trimmed, whole

KEPT_AS_AN_ID = (
    ", which was read as an id like any other. If it marks a missing value, pass --missing '{}'; "
    "if not, --missing ''."
)
_NEVER_AN_ID = (
    "null",
    "none",
    "nan",
    "n/a",
    "#n/a",
    "<na>",
    "\\n",
    "undefined",
    "(not set)",
    "(null)",
)
_SELDOM_AN_ID = ("na", "nil", "unknown", "anonymous", "guest")


def likely_marks(ids: "pd.Index[str]") -> tuple[Ints, Ints]:
    """The places of the ids that surely mark a missing value, and of those that may.

    >>> [places.tolist() for places in likely_marks(pd.Index(["NA", "null", "JB"]))]
    [[1], [0]]
    """
    texts = whole(pa.array(ids, pa.large_string()))
    if stated().missing is not None:
        texts = texts[:0]
    lower = pc.ascii_lower(texts)
    never, seldom, minus_one = (
        flags(pc.is_in(lower, pa.array(marks))) for marks in (_NEVER_AN_ID, _SELDOM_AN_ID, ["-1"])
    )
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
            problem = KEPT_AS_AN_ID.format(ids.categories[place])
            warn("missing_mark", column.describe(ids.codes == place, problem))


def without_stated_marks(column: Column, role: str) -> Column:
    """The column with blanks in place of the user's own marks."""
    names = (EVERY_COLUMN, fold(role), fold(column.header))
    given = stated().missing or {}
    marks = [mark for name in given if fold(name) in names for mark in given[name]]
    if not marks or not column.header:  # a column with no header is of our own making
        return column
    cells = column.cells
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if is_text(cells.type):
        cells = trimmed(cells.cast(pa.large_string()))
        marks += [f"{mark}.0" for mark in marks]
    for mark in marks:
        with suppress(pa.ArrowException):  # no cell of this type can hold the mark
            cells = pc.if_else(pc.equal(cells, pa.scalar(mark).cast(cells.type)), None, cells)
    return replace(column, cells=cells)
