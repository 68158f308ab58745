"""Blocks of rows, from which the result tables are stacked."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from recsim_eval.abtest.lifts import Comparison
from recsim_eval.core.arrays import Array
from recsim_eval.core.notices import Notice, codes

Columns = dict[str, Array]


def stack(blocks: Iterable[Columns]) -> pd.DataFrame:
    """One table from blocks of rows that have the same columns."""
    parts = list(blocks)
    names = parts[0] if parts else ()
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in names})


def lift_columns(comparison: Comparison) -> Columns:
    low, high = comparison.lift_interval
    return {
        "lift": comparison.lift,
        "lift_low": low,
        "lift_high": high,
        "p_value": comparison.p_value,
    }


def note_columns(notes: Sequence[Sequence[Notice]]) -> Columns:
    """Each row's notices, as sentences and as codes."""
    return {
        "note": np.array([" ".join(row) for row in notes], object),
        "warning_codes": np.array([codes(row) for row in notes], object),
    }
