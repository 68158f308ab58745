"""The exact expectation of every accuracy metric when tied items are shuffled."""

import numpy as np
from scipy.special import gammaln

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.offline.hits import Hits, Judgements, places


def shuffled_hits(answers: Judgements, starts: Ints, sizes: Ints, depth: int) -> Hits:
    """Hits down to a depth, where each pair is among `sizes` tied items from rank `starts` on.

    A start of 0 means not listed.

    >>> answers = Judgements.of_clicks(np.array([0]), np.array([1]), shape=(1, 2))
    >>> shuffled_hits(answers, np.array([1]), np.array([2]), depth=2).relevant
    array([0.5, 0.5])
    """
    pair = np.flatnonzero((starts > 0) & (starts <= depth))
    keys = answers.user[pair] * (depth + 1) + starts[pair]
    _, head, tie = np.unique(keys, return_index=True, return_inverse=True)
    user, start, size = (column[pair[head]] for column in (answers.user, starts, sizes))
    gain, inside = (np.bincount(tie, column[pair]) for column in (answers.gain, answers.relevant))
    earlier = np.cumsum(inside) - inside
    earlier -= earlier[np.arange(len(user)) - places(user) + 1]

    tie = np.repeat(np.arange(len(user)), np.minimum(size, depth - start + 1))
    ahead = places(tie) - 1
    n, m = size[tie], inside[tie]
    chance = m / n
    found = chance * (earlier[tie] + 1 + ahead * (m - 1) / np.maximum(n - 1, 1))
    first = (earlier[tie] == 0) * _none_among(ahead, n, m) * m / (n - ahead)
    return Hits(user[tie], start[tie] + ahead, gain[tie] / n, chance, found, first)


def _none_among(drawn: Ints, n: Ints, m: Array) -> Floats:
    """The chance that a draw from n items misses all m relevant ones."""
    left = np.maximum(n - m - drawn, 0)
    log = (gammaln(n - m + 1) - gammaln(left + 1)) - (gammaln(n + 1) - gammaln(n - drawn + 1))
    return np.exp(np.where(drawn <= n - m, log, -np.inf))
