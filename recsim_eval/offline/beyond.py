"""What lists are like, apart from being right. Lists are (users, k), padded with -1."""

from collections.abc import Callable
from math import nan, sqrt

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.estimate import Estimate, t_interval
from recsim_eval.offline.hits import Judgements, share

# How unlike two arrays of items are, pair by pair: from 0 to 1, or NaN where unknown.
Distance = Callable[[Ints, Ints], Array]


def _per_list(lists: Ints, per_item: Array) -> Floats:
    total: Floats = np.append(per_item, 0.0)[lists].sum(axis=1)
    return total


def _exposure(lists: Ints, n_items: int) -> Ints:
    return np.bincount(lists[lists >= 0], minlength=n_items)


def coverage(lists: Ints, catalogue: Array) -> Estimate:
    """The share of the catalogue (a mask over items) that is in someone's list.

    Coverage grows with the number of users, so the interval is for another set of as many. It is
    the jackknife's: leaving a user out loses the items that only they were given.

    >>> coverage(np.array([[0, 1], [0, -1]]), np.ones(4, bool)).value
    0.5
    """
    shown, n = _exposure(lists, len(catalogue)) * catalogue, len(lists)
    size = int(catalogue.sum())
    value = int(np.count_nonzero(shown)) / size if n else nan
    if n < 2:
        return Estimate(value)
    # One item is the least that another set of users can be expected to change.
    variance = max((n - 1) * float(_per_list(lists, shown == 1).var()), 1.0)
    return t_interval(value, sqrt(variance) / size, n).within(0, 1)


def gini_of_counts(counts: Array) -> float:
    """0 when all are equal, near 1 when one has everything, and NaN when there is nothing.

    >>> gini_of_counts(np.array([0, 0, 0, 8]))
    0.75
    """
    size, total = len(counts), counts.sum()
    spread = (2 * np.arange(size) + 1 - size) @ np.sort(counts)
    return float(spread / (size * total)) if total else nan


def gini(lists: Ints, catalogue: Array) -> Estimate:
    """How unevenly the catalogue is listed: 0 if all alike, near 1 if a few items fill every list.

    >>> gini(np.array([[0], [0]]), np.ones(4, bool)).value
    0.75
    """
    shown = _exposure(lists, len(catalogue))[catalogue]
    ordered, size, n = np.sort(shown), len(shown), len(lists)
    if not shown.any():
        return Estimate(nan)
    value = gini_of_counts(shown)
    if n < 2:
        return Estimate(value)
    # The jackknife, to first order: how the value moves when an item is listed once less.
    pull = np.zeros(len(catalogue))
    pull[catalogue] = ((2 * np.searchsorted(ordered, shown) + 1) / size - 1 - value) / shown.sum()
    return t_interval(value, sqrt((n - 1) * float(_per_list(lists, pull).var())), n).within(0, 1)


def category_distance(category: Ints) -> Distance:
    """1 between categories. A catalogue that has only one says nothing about distance."""
    if np.ptp(category) == 0:
        return lambda items, _: np.full(items.shape, nan)
    return lambda items, others: category[items] != category[others]


def diversity(lists: Ints, distance: Distance) -> Floats:
    """The mean distance between two items of a list. NaN for a list with no known pair."""
    total, pairs = np.zeros(len(lists)), np.zeros(len(lists))
    for gap in range(1, lists.shape[1]):
        apart = distance(lists[:, :-gap], lists[:, gap:])
        known = (lists[:, gap:] >= 0) & ~np.isnan(apart)
        total += np.where(known, apart, 0).sum(axis=1)
        pairs += known.sum(axis=1)
    return share(total, pairs, nan)


def surprisal(audience: Ints, n_users: int) -> Floats:
    """-log2 of the share of users who had each item in training, counting at least one.

    >>> surprisal(np.array([4, 2, 0]), n_users=8)
    array([1., 2., 3.])
    """
    bits: Floats = np.log2(max(n_users, 1) / np.maximum(audience, 1))
    return bits


def novelty(lists: Ints, bits: Floats) -> Floats:
    """The mean surprisal of a list's items. NaN for an empty list."""
    return share(_per_list(lists, bits), (lists >= 0).sum(axis=1), nan)


def popular_ranks(answers: Judgements, best_first: Ints, seen: Judgements | None) -> Ints:
    """Each pair's rank in one list for everyone, less the user's seen items. 0 if not in it."""
    place = np.zeros(answers.n_items, np.int64)
    place[best_first] = np.arange(1, len(best_first) + 1)
    rank = place[answers.item]
    if seen is None:
        return rank
    width = answers.n_items + 1
    taken = np.sort((seen.user * width + place[seen.item])[place[seen.item] > 0])
    start = answers.user * width
    first, before, up_to = (np.searchsorted(taken, start + step) for step in (0, rank, rank + 1))
    return np.where(up_to > before, 0, rank - (before - first))


def unexpected(ranks: Ints, k: int) -> Floats:
    """The gain of each pair for serendipity: 1 unless the most popular k would have found it."""
    return np.where((ranks == 0) | (ranks > k), 1.0, 0.0)
