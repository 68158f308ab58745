"""Kernels that find the top k of scorers that are not made of vectors."""

import numpy as np
from numpy.typing import NDArray

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.best_list import BestLists, beats, begin, finish, offer, offer_all
from recsim_eval.core.compiled_stream import linked_kernel
from recsim_eval.core.jit import helper, kernel

_KEYS_PER_TILE = 2048


@linked_kernel
def search_sparse(
    own: tuple[Ints, Ints, Floats], rest: Floats, order: Ints, best: BestLists
) -> None:
    """Rows have `own` scores, in CSR form. Other items score `rest`, best first in `order`."""
    offsets, items, scores = own
    last, has_own = len(best.scores) - 1, np.zeros(len(rest), np.bool_)
    for row in range(len(best.users)):
        begin(best, row)
        listed = items[offsets[row] : offsets[row + 1]]
        offer_all(best, row, scores[offsets[row] : offsets[row + 1]], listed)
        if len(order) and beats(best, row, last, rest[order[0]], order[0]):
            has_own[listed] = True
            for item in order:
                if not beats(best, row, last, rest[item], item):
                    break
                if not has_own[item]:
                    offer(best, row, rest[item], item)
            has_own[listed] = False
        finish(best, row)


@kernel
def look_up(
    own: tuple[Ints, Ints, Floats],
    n_items: int,
    starts: Ints,
    order: Ints,
    asked: Ints,
    out: Floats,
) -> None:
    """Put each row's own scores in `out`, at its pairs: order[starts[row] : starts[row + 1]]."""
    offsets, items, scores = own
    entry_of = np.zeros(n_items, np.int32)
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            entry_of[items[entry]] = entry + 1
        for pair in order[starts[row] : starts[row + 1]]:
            if entry_of[asked[pair]] > offsets[row]:
                out[pair] = scores[entry_of[asked[pair]] - 1]


@kernel
def keep_strongest(offsets: Ints, values: Floats, n: int) -> None:
    """Zero all but the n largest values of each CSR row, and those that tie with the nth."""
    for row in range(len(offsets) - 1):
        own = values[offsets[row] : offsets[row + 1]]
        if len(own) > n:
            own *= own >= np.partition(own, len(own) - n)[len(own) - n]


@linked_kernel
def search_shuffled(
    user_keys: NDArray[np.uint32], item_keys: NDArray[np.uint32], best: BestLists
) -> None:
    """A hash has no structure to prune by, but its scores need never leave the cache."""
    scores, items = np.empty(_KEYS_PER_TILE, np.float32), np.arange(len(item_keys))
    for row, user_key in enumerate(user_keys):
        begin(best, row)
        for first in range(0, len(item_keys), _KEYS_PER_TILE):
            keys = item_keys[first : first + _KEYS_PER_TILE]
            for place in range(len(keys)):
                scores[place] = _shuffle(user_key, keys[place])
            offer_all(best, row, scores[: len(keys)], items[first:])
        finish(best, row)


@helper
def _shuffle(user_key: np.uint32, item_key: np.uint32) -> np.float32:
    word = np.uint32(np.uint32(user_key ^ item_key) * np.uint32(0x85EBCA6B))
    word = np.uint32(word ^ (word >> np.uint32(15)))
    return np.float32(np.int32(word * np.uint32(0xC2B2AE35)))


@kernel
def shuffled_scores(user_keys: NDArray[np.uint32], item_keys: NDArray[np.uint32]) -> Floats:
    """(users,) and (1 or users, k) -> (users, k)."""
    scores = np.empty((len(user_keys), item_keys.shape[1]), np.float32)
    for row, user_key in enumerate(user_keys):
        keys = item_keys[row % len(item_keys)]
        for place in range(len(keys)):
            scores[row, place] = _shuffle(user_key, keys[place])
    return scores
