"""The best items seen so far, for kernels. Items may be offered in any order."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import helper

_CHUNK = 256


class BestLists(NamedTuple):
    """A list for each row, filled one row at a time between `begin` and `finish`."""

    items: Ints  # (rows, depth), padded with -1
    users: Ints  # of each row
    allowed: Bools
    offsets: Ints  # of each user's barred items
    barred: Ints
    open: Bools  # the items that the current row may take
    scores: Floats  # of the current row's items, or the least that may fill an empty place

    @classmethod
    def blank(
        cls, users: Ints, depth: int, allowed: Bools, barred: tuple[Ints, Ints], kind: DTypeLike
    ) -> Self:
        items, scores = np.full((len(users), depth), -1, np.int32), np.empty(depth, kind)
        return cls(items, users.astype(np.int64), allowed.copy(), *barred, allowed.copy(), scores)


@helper
def begin(best: BestLists, row: int) -> None:
    for place in range(len(best.scores)):
        best.scores[place] = -np.inf
    for entry in range(best.offsets[best.users[row]], best.offsets[best.users[row] + 1]):
        best.open[best.barred[entry]] = False


@helper
def finish(best: BestLists, row: int) -> None:
    for entry in range(best.offsets[best.users[row]], best.offsets[best.users[row] + 1]):
        best.open[best.barred[entry]] = best.allowed[best.barred[entry]]


@helper
def beats(best: BestLists, row: int, place: int, score: float, item: int) -> bool:
    """Whether it would go before what is at that place. A tie goes to the lower index."""
    held = best.scores[place]
    # Unsigned, the -1 of an empty place is the highest index.
    return bool(
        score > held or (score == held and np.uint32(item) < np.uint32(best.items[row, place]))
    )


@helper
def offer(best: BestLists, row: int, score: float, item: int) -> None:
    scores, items, one = best.scores, best.items[row], np.uint64(1)
    place = np.uint64(len(scores) - 1)  # unsigned, so that no index is checked for wrapping
    if beats(best, row, len(scores) - 1, score, item) and best.open[item]:
        while place > 0 and scores[place - one] < score:
            scores[place], items[place] = scores[place - one], items[place - one]
            place -= one
        while place > 0 and beats(best, row, int(place - one), score, item):
            items[place] = items[place - one]
            scores[place] = score
            place -= one
        scores[place], items[place] = score, item


@helper
def offer_all(best: BestLists, row: int, scores: Floats, items: Ints) -> None:
    """Most chunks hold nothing good enough, which vector instructions find out at once."""
    for first in range(0, len(scores), _CHUNK):
        chunk, least, hopeful = scores[first : first + _CHUNK], best.scores[-1], False
        for place in range(len(chunk)):
            hopeful |= chunk[place] >= least
        for place in range(len(chunk) if hopeful else 0):
            if chunk[place] >= least:
                offer(best, row, chunk[place], items[first + place])
