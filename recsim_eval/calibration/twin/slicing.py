"""The kernels of the leanings' sampler: likelihoods, and elliptical slice sampling."""

from math import cos, exp, log, pi, sin, sqrt
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import helper, kernel

_MOST_SHRINKS = 30


class Grouping(NamedTuple):
    """The pairs of each user, item or category, and who is on the other side of each."""

    starts: Ints
    pair: Ints
    other: Ints
    kind: Ints

    @classmethod
    def of(cls, owner: Ints, n_owners: int, other: Ints, kind: Ints) -> Self:
        order = np.argsort(owner, kind="stable").astype(np.int32)
        starts = np.searchsorted(owner[order], np.arange(n_owners + 1))
        return cls(starts, order, other[order].astype(np.int32), kind[order].astype(np.int32))


@helper
def _chance(leaning: float, table: Floats, kind: int) -> float:
    odds = exp(-min(max(leaning, -30.0), 30.0))
    inside = 1 / (1 + odds * table[kind, 2]) - 1 / (1 + odds * table[kind, 3])
    return float(max(table[kind, 0] + table[kind, 1] * inside, 1e-30))


@helper
def _log_likelihood(
    rest: Floats, now: Floats, new: Floats, angle: float, n: int, kinds: Ints, table: Floats
) -> float:
    along, across, total, product = cos(angle), sin(angle), 0.0, 1.0
    for row in range(n):
        product *= _chance(rest[row] + along * now[row] + across * new[row], table, kinds[row])
        if product < 1e-250:  # one logarithm serves many pairs
            total, product = total + log(product), 1.0
    return total + log(product)


@kernel
def log_likelihood(leaning: Floats, kinds: Ints, table: Floats) -> float:
    zeros = np.zeros(len(kinds))
    return _log_likelihood(leaning, zeros, zeros, 0.0, len(kinds), kinds, table)


@kernel
def chances(leaning: Floats, kinds: Ints, table: Floats) -> Floats:
    found = np.empty(len(kinds))
    for pair in range(len(kinds)):
        found[pair] = _chance(leaning[pair], table, kinds[pair])
    return found


@kernel
def redraw(
    own: Floats,
    others: Floats,
    spread: float,
    group: Grouping,
    leaning: Floats,
    table: Floats,
    information: float,
    rng: np.random.Generator,
) -> None:
    """Update each owner's vector, whose prior is normal around 0, and the leanings with it.

    A pair's leaning holds the product of its owner's vector and the other side's. With no rows in
    `others`, the vector is a bias.
    """
    longest, width = np.diff(group.starts).max(), own.shape[1]
    rest, now, new = np.empty(longest), np.empty(longest), np.empty(longest)
    guess = np.empty(width)
    for owner in range(len(own)):
        first, n = group.starts[owner], group.starts[owner + 1] - group.starts[owner]
        for column in range(width):
            guess[column] = spread * rng.standard_normal()
        size = 0.0
        for row in range(n):
            now[row] = new[row] = 0.0
            for column in range(width):
                other = others[group.other[first + row], column] if len(others) else 1.0
                now[row] += own[owner, column] * other
                new[row] += guess[column] * other
                size += other * other
            rest[row] = leaning[group.pair[first + row]] - now[row]
        kinds = group.kind[first : first + n]
        level = _log_likelihood(rest, now, new, 0.0, n, kinds, table) + log(rng.random())
        # Where the data are many, most of the ellipse is hopeless, so start from a part of it.
        arc = 2 * pi / sqrt(1 + information * spread**2 * size / 2)
        low = -arc * rng.random()
        high, angle = low + arc, 0.0
        for _ in range(_MOST_SHRINKS):
            tried = low + (high - low) * rng.random()
            if _log_likelihood(rest, now, new, tried, n, kinds, table) >= level:
                angle = tried
                break
            low, high = (tried, high) if tried < 0 else (low, tried)
        along, across = cos(angle), sin(angle)
        for column in range(width):
            own[owner, column] = along * own[owner, column] + across * guess[column]
        for row in range(n):
            leaning[group.pair[first + row]] = rest[row] + along * now[row] + across * new[row]
