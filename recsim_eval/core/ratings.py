"""Which ratings mean that someone was pleased, on any scale."""

import numpy as np

from recsim_eval.core.arrays import Floats

# Of the way up the rating scale: 4 and 5 on a scale from 1 to 5, and 8 to 10 on one from 1 to 10.
_PLEASED_FROM = 0.7


def least_pleasing(levels: Floats) -> float:
    """Of the distinct ratings, in rising order.

    >>> least_pleasing(np.arange(1, 6)), least_pleasing(np.arange(0.5, 5.5, 0.5))
    (4.0, 4.0)
    """
    return float(levels[levels >= levels[0] + _PLEASED_FROM * np.ptp(levels)][0])
