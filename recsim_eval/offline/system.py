"""All that a metric is given: one system's lists, and the right answers that they are held against.

Only the places where a list finds something are kept, so the cost of a metric does not depend
on how long the lists are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.offline.conventions import Conventions

# How unlike two arrays of items are, pair by pair: from 0 to 1, or NaN where unknown.
Distance = Callable[[Ints, Ints], Array]


def share(part: Array, whole: Array, otherwise: float = 0.0) -> Floats:
    """part / whole, where the whole is above zero."""
    result: Floats = np.divide(part, whole, out=np.full(len(part), otherwise), where=whole > 0)
    return result


def places(groups: Ints) -> Ints:
    """Number the entries of each run of equal values from 1.

    >>> places(np.array([4, 4, 7, 9, 9, 9]))
    array([1, 2, 1, 1, 2, 3])
    """
    steps = np.ones(len(groups), np.int64)
    starts = np.flatnonzero(groups[1:] != groups[:-1]) + 1
    steps[starts] -= np.diff(starts, prepend=0)
    return np.cumsum(steps, out=steps)


def by_user(users: Ints, values: Floats) -> tuple[Floats, Ints]:
    """The sum and the number of each user's values, for the users who have any."""
    _, user = np.unique(users, return_inverse=True)
    return np.bincount(user, values).astype(float), np.bincount(user)


class Hits(NamedTuple):
    """Places in lists, in order of user and rank. Over shuffled ties, values are expectations."""

    user: Ints
    rank: Ints  # from 1
    gain: Floats
    relevant: Floats  # 1 if the item is relevant
    found: Floats  # if it is, how many relevant items the list has found so far; else 0
    first: Floats  # 1 if it is the list's first relevant item

    @classmethod
    def at(cls, user: Ints, rank: Ints, gain: Floats, relevant: Bools) -> Self:
        flag, found, first = np.zeros(len(user)), np.zeros(len(user)), np.zeros(len(user))
        where = np.flatnonzero(relevant)
        nth = places(user[where])
        flag[where], found[where], first[where] = 1, nth, nth == 1
        return cls(user, rank, gain, flag, found, first)


class Judgements:
    """What each user wanted: distinct pairs in order of user and item, each with a gain."""

    def __init__(
        self, user: Ints, item: Ints, gain: Floats, relevant: Bools, shape: tuple[int, int]
    ) -> None:
        self.user, self.item, self.gain, self.relevant = user, item, gain, relevant
        self.n_users, self.n_items = shape

    @classmethod
    def of_clicks(
        cls,
        users: Ints,
        items: Ints,
        shape: tuple[int, int],
        gains: Floats | None = None,
        repeats: np.ufunc = np.maximum,
    ) -> Self:
        """Every pair is relevant. One that repeats counts once, by default at its highest gain."""
        keys = users.astype(np.int64) * shape[1] + items
        order = None if gains is None else np.argsort(keys)
        keys = np.sort(keys) if order is None else keys[order]
        heads = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        keys = keys[heads]
        gain = np.ones(len(keys)) if gains is None else repeats.reduceat(gains[order], heads)
        user = keys // shape[1]
        return cls(user, keys - user * shape[1], gain, np.ones(len(keys), bool), shape)

    @classmethod
    def of_time_spent(cls, users: Ints, items: Ints, shape: tuple[int, int], time: Floats) -> Self:
        """A pair's gain is all the time that was spent on it. An unknown time is none."""
        return cls.of_clicks(users, items, shape, np.nan_to_num(time), np.add)

    def with_gains(self, gain: Floats) -> Self:
        """The same pairs with other gains. Those left with none are no longer relevant."""
        return type(self)(self.user, self.item, gain, gain > 0, (self.n_users, self.n_items))

    @cached_property
    def n_relevant(self) -> Ints:
        return np.bincount(self.user[self.relevant], minlength=self.n_users)

    @cached_property
    def ideal(self) -> Hits:
        """The best list that each user could be given."""
        user, gain = self.user[self.gain > 0], self.gain[self.gain > 0]
        if np.any((gain[1:] > gain[:-1]) & (user[1:] == user[:-1])):
            levels, level = np.unique(gain, return_inverse=True)
            keys = np.sort(user.astype(np.int64) * len(levels) + (len(levels) - 1 - level))
            gain = levels[::-1][keys % len(levels)]
        return Hits.at(user, places(user), gain, np.zeros(len(user), bool))

    def ranks_in(self, lists: Ints) -> Ints:
        """Where each pair stands in (users, depth) lists, or 0 if it is not there."""
        rank = np.zeros(len(self.user), np.int64)
        for place in range(lists.shape[1], 0, -1):
            rank[lists[:, place - 1].take(self.user) == self.item] = place
        return rank

    def hits(self, ranks: Ints) -> Hits:
        """The hits of lists that put each pair at that rank, with 0 for not listed."""
        return self.finder(ranks)(self)

    def finder(self, ranks: Ints) -> Callable[["Judgements"], Hits]:
        """`hits` for any gains of the same pairs. The work is done once for each."""
        listed = np.flatnonzero(ranks)
        keys = self.user[listed].astype(np.int64) * (int(ranks.max(initial=0)) + 1) + ranks[listed]
        pair = listed[np.argsort(keys)]
        user, rank = self.user[pair], ranks[pair]
        return cache(lambda own: Hits.at(user, rank, own.gain[pair], own.relevant[pair]))

    def total(self, hits: Hits, values: Array, k: float) -> Floats:
        """Each user's sum of a value per hit, down to rank k."""
        weights = np.where(hits.rank <= k, values, 0.0)
        return np.bincount(hits.user, weights, self.n_users).astype(float, copy=False)


def shuffled_hits(answers: Judgements, starts: Ints, sizes: Ints, depth: int) -> Hits:
    """Hits down to a depth, where each pair is among `sizes` tied items from rank `starts` on.

    A start of 0 means not listed. Every accuracy metric is then its exact mean over all orders of
    the ties: McSherry and Najork, "Computing Information Retrieval Performance Measures
    Efficiently in the Presence of Tied Scores", ECIR 2008.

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
    from scipy.special import gammaln

    left = np.maximum(n - m - drawn, 0)
    log = (gammaln(n - m + 1) - gammaln(left + 1)) - (gammaln(n + 1) - gammaln(n - drawn + 1))
    return np.exp(np.where(drawn <= n - m, log, -np.inf))


class HeldOutRatings(NamedTuple):
    user: Ints
    item: Ints
    value: Floats


@dataclass(frozen=True, eq=False)
class Holdout:
    """What metrics derive from it is worked out on first use, and once for all systems."""

    answers: Judgements
    graded: Judgements  # the same pairs, with the gains of graded metrics and of users' own
    ratings: HeldOutRatings
    history: Judgements  # the training data
    catalogue: Bools
    item_ids: Array  # what users' own metrics call the items
    distance: Distance
    eligible: Bools  # the items that a popularity ranker could list
    priority: Ints  # of two items that tie, the higher goes first
    conventions: Conventions
    popularity_power: float
    n_strata: int
    likes: Judgements | None = None  # the same pairs, where the log holds nothing but ratings
    time_spent: Judgements | None = None  # the same pairs, where the data records it
    # Where lists are judged per request, the answers' "users" are requests.
    user_of: Ints | None = None
    popular_lists: Ints | None = None  # what a popularity ranker would list for each

    def users_of(self, lists: Bools) -> Ints | None:
        """Whose these lists are, unless each user has just one."""
        return None if self.user_of is None else self.user_of[lists]

    @cached_property
    def seen(self) -> Judgements:
        """For each list, its user's training items."""
        if self.user_of is None:
            return self.history
        counts, shape = self.history.n_relevant, (len(self.user_of), self.history.n_items)
        lists = np.repeat(np.arange(len(self.user_of)), counts[self.user_of])
        pair = (np.cumsum(counts) - counts)[self.user_of[lists]] + places(lists) - 1
        return Judgements.of_clicks(lists, self.history.item[pair], shape)

    @cached_property
    def audience(self) -> Ints:
        """How many users have each item in training."""
        return np.bincount(self.history.item, minlength=self.answers.n_items)

    @cached_property
    def popular_ranks(self) -> Ints:
        if self.popular_lists is not None:
            return self.answers.ranks_in(self.popular_lists)
        popular = np.lexsort((-self.priority, -self.audience))
        seen = self.seen if self.conventions.seen == "remove" else None
        return _ranks_in_one_list(self.answers, popular[self.eligible[popular]], seen)

    @cached_property
    def propensity(self) -> Floats:
        """Each pair's chance of having been seen, taken to be its item's audience to a power."""
        answers = self.answers
        wanted = np.bincount(answers.item[answers.relevant], minlength=answers.n_items)
        audience = np.maximum((self.audience + wanted)[answers.item], 1)
        return np.asarray(audience.astype(float) ** self.popularity_power)

    @cached_property
    def weighted(self) -> Judgements:
        return self.answers.with_gains(self.answers.relevant / self.propensity)

    @cached_property
    def strata(self) -> list[Judgements]:
        """The answers in each band of propensity that has any."""
        relevant = self.answers.relevant
        band = bands(self.propensity, self.propensity[relevant], self.n_strata)
        return [
            self.answers.with_gains((relevant & (band == index)).astype(float))
            for index in np.unique(band[relevant])
        ]


def bands(values: Floats, span: Floats, n: int) -> Ints:
    """Which of n equally wide bands of the span each value is in. An edge goes to the lower.

    >>> bands(np.array([1.0, 2.0, 2.1, 3.0]), np.array([1.0, 3.0]), 2)
    array([0, 0, 1, 1])
    """
    edges = np.linspace(span.min(), span.max(), n + 1)[1:-1] if len(span) else np.empty(0)
    return np.searchsorted(edges, values)


def _ranks_in_one_list(answers: Judgements, best_first: Ints, seen: Judgements | None) -> Ints:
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


@dataclass(frozen=True, eq=False)
class System:
    holdout: Holdout
    answers: Judgements
    find: Callable[[Judgements], Hits]  # the hits on those pairs, whatever gains they are given
    top: Callable[[int], Ints]  # k -> (users, at most k) items, padded with -1
    lengths: Ints  # of each user's whole list
    scored: Bools  # the users whose hits count
    served: Bools  # the users whose lists count, hit or miss
    predictions: Floats | None = None  # per held-out rating, or NaN
    sampled_ranks: Ints | None = None  # per pair of the answers
    rated_ranks: Ints | None = None  # the same, among the pairs of its user

    def against(self, answers: Judgements) -> Self:
        """The same lists, with other gains for the same pairs."""
        return replace(self, answers=answers)

    @property
    def conventions(self) -> Conventions:
        return self.holdout.conventions

    @cached_property
    def hits(self) -> Hits:
        return self.find(self.answers)

    def total(self, per_hit: Array, k: float) -> Floats:
        """Each user's sum of a value per hit, down to rank k."""
        return self.answers.total(self.hits, per_hit, k)
