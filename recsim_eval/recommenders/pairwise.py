"""Stochastic gradient descent on BPR's loss, with negatives drawn uniformly."""

from typing import Any

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import kernel


def descend(
    clicks: Any, factors: int, rate: float, penalty: float, passes: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """User and item vectors from a CSR matrix. The last column holds 1 and the item's bias."""
    clicks.sort_indices()
    users, items = (
        (rng.random((n, factors + 1), np.float32) - np.float32(0.5)) / np.float32(factors)
        for n in clicks.shape
    )
    users[:, -1], items[:, -1] = 1, 0
    offsets, clicked = clicks.indptr.astype(np.int64), clicks.indices.astype(np.int64)
    clicker = np.repeat(np.arange(len(users)), np.diff(offsets))
    for _ in range(passes if clicks.nnz else 0):
        drawn = rng.integers(clicks.nnz, size=clicks.nnz)
        triples = clicker[drawn], clicked[drawn], rng.integers(len(items), size=clicks.nnz)
        _step(triples, offsets, clicked, users, items, rate, penalty)
    return users, items


@kernel
def _step(
    triples: tuple[Ints, Ints, Ints],
    offsets: Ints,
    clicked: Ints,
    users: Floats,
    items: Floats,
    rate: float,
    penalty: float,
) -> None:
    width = users.shape[1]
    for draw in range(len(triples[0])):
        user, good, bad = triples[0][draw], triples[1][draw], triples[2][draw]
        own = clicked[offsets[user] : offsets[user + 1]]
        if own[min(np.searchsorted(own, bad), len(own) - 1)] == bad:
            continue
        lead = 0.0
        for f in range(width):
            lead += users[user, f] * (items[good, f] - items[bad, f])
        wrong = 1 / (1 + np.exp(lead))
        for f in range(width):
            taste, up, down = users[user, f], items[good, f], items[bad, f]
            if f < width - 1:
                users[user, f] += rate * (wrong * (up - down) - penalty * taste)
            items[good, f] += rate * (wrong * taste - penalty * up)
            items[bad, f] += rate * (-wrong * taste - penalty * down)
