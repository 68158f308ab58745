"""Names for array types, and a quick stable sort."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Array = NDArray[Any]


def stable_order(indices: Ints) -> Ints:
    """A stable `argsort` of up to 2³² indices below 2³¹, by a sort that has vector instructions.

    >>> stable_order(np.array([7, 4, 7, 4])).tolist()
    [1, 3, 0, 2]
    """
    keys = indices.astype(np.int64) << 32
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 0xFFFF_FFFF
    return keys
