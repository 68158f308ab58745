"""The marks that stand for a missing value."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.readers.names import fold
from recsim_eval.readers.options import EVERY_COLUMN, stated
from recsim_eval.readers.sheet import Column, is_text, trimmed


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
