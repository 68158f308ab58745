"""The formula of every offline metric, with its source.

A metric is a function of a system and a list length k, which is infinite for the whole list. It
gives a value per user unless it is `Pooled`. R is the number of a user's relevant items, and a
user with none scores 0. Accuracy is by default as NIST's trec_eval defines it.

Configs read this module, so it may not import pandas, scipy or numba when it loads.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf, isinf, nan, sqrt
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.estimate import (
    Estimate,
    linearise,
    ratio_estimate,
    standard_error,
    t_interval,
)
from recsim_eval.offline.conventions import Conventions
from recsim_eval.offline.system import Hits, System, by_user, share

# A value per user, which is averaged. NaN leaves a user out.
PerUser = Callable[[System, float], Floats]


class Pooled(NamedTuple):
    """A metric that is no mean over users: its estimate for a group, and the users it rests on."""

    estimate: Callable[[System, float, Bools], tuple[Estimate, int]]
    # For a paired test, if there can be one: of two systems, each user's part in the difference.
    differences: Callable[[System, System], Floats] | None = None


def without_spread(value: float, n: int, bounded: bool = True) -> Estimate:
    """The interval when all n users score alike, which does not show that everyone would.

    The exact binomial bound says what share of other users could differ.

    >>> round(without_spread(0.0, 100).high, 4)
    0.0362
    """
    others = 1 - 0.025 ** (1 / n)
    if not bounded:
        return Estimate(value)
    return Estimate(value, value * (1 - others), value + (1 - value) * others)


# Accuracy


def precision(system: System, k: float) -> Floats:
    """Hits in the top k / k, however short the list is. trec_eval's `P`."""
    whole = _denominator(system, system.conventions.precision_denominator, k)
    return share(system.total(system.hits.relevant, k), whole)


def recall(system: System, k: float) -> Floats:
    """Hits in the top k / R. trec_eval's `recall`."""
    whole = _denominator(system, system.conventions.recall_denominator, k)
    return share(system.total(system.hits.relevant, k), whole)


def hit_rate(system: System, k: float) -> Floats:
    """1 if the top k holds a relevant item. trec_eval's `success`."""
    return system.total(system.hits.first, k)


def reciprocal_rank(system: System, k: float) -> Floats:
    """1 / the rank of the first hit, if it is in the top k. trec_eval's `recip_rank`."""
    return system.total(system.hits.first / system.hits.rank, k)


def average_precision(system: System, k: float) -> Floats:
    """The sum of the precision at each hit in the top k, / R. trec_eval's `map_cut`."""
    whole = _denominator(system, system.conventions.map_denominator, k)
    return share(system.total(system.hits.found / system.hits.rank, k), whole)


def dcg(system: System, k: float) -> Floats:
    """The sum of gain / log2(rank + 1) over the top k.

    Järvelin and Kekäläinen, "Cumulated Gain-Based Evaluation of IR Techniques", TOIS 2002, with
    trec_eval's discount.
    """
    return _discounted_gain(system, system.hits, k)


def ndcg(system: System, k: float) -> Floats:
    """DCG, over that of the best list that the user could be given. trec_eval's `ndcg_cut`."""
    if system.conventions.ideal == "truth":
        return share(dcg(system, k), _discounted_gain(system, system.answers.ideal, k))
    slots = _slots(system, k)
    all_hits = np.cumsum(1 / _discounts(system.conventions, slots))[slots]
    return share(dcg(system, k), system.answers.gain.max() * all_hits)


def _discounted_gain(system: System, hits: Hits, k: float) -> Floats:
    discounts = _discounts(system.conventions, hits.rank)
    return system.answers.total(hits, hits.gain / discounts[hits.rank], k)


def _discounts(conventions: Conventions, ranks: Ints) -> Floats:
    """What divides the gain at each rank, from 0 to the deepest of these."""
    every = np.arange(1, ranks.max(initial=0) + 1)
    shifted = every + 1 if conventions.discount == "log2" else np.maximum(every, 2)
    return np.append(np.inf, np.log2(shifted))


def _slots(system: System, k: float) -> Ints:
    """Over whole lists, k is a list's length."""
    return system.lengths if isinf(k) else np.full(len(system.lengths), int(k))


def _denominator(system: System, name: str, k: float) -> Ints:
    slots, n_relevant = _slots(system, k), system.answers.n_relevant
    options: dict[str, Ints] = {
        "relevant": n_relevant,
        "capped": np.minimum(n_relevant, slots),
        "listed": np.minimum(system.lengths, slots),
        "k": slots,
    }
    return options[name]


# Accuracy with other gains


def graded(metric: PerUser) -> PerUser:
    """The metric with gains of 1 for a click, 2 for a good rating and 3 for a purchase."""
    return lambda system, k: metric(system.against(system.holdout.graded), k)


def by_time_spent(metric: PerUser) -> PerUser:
    """The metric with the time spent on an item as its gain, which favours long items."""

    def per_user(system: System, k: float) -> Floats:
        assert system.holdout.time_spent is not None
        return metric(system.against(system.holdout.time_spent), k)

    return per_user


def rated_ndcg(system: System, k: float) -> Floats:
    """NDCG of likes with unrated items out of the list, so being well known earns nothing."""
    likes, ranks = system.holdout.likes, system.rated_ranks
    assert likes is not None
    assert ranks is not None
    among_rated = replace(system, answers=likes, find=lambda gains: gains.hits(ranks))
    return np.where(likes.n_relevant > 0, ndcg(among_rated, k), np.nan)


# Corrected for popularity


def weighted_ndcg(system: System, k: float) -> Floats:
    """NDCG in which a relevant item's gain is 1 / its propensity, as in `weighted_recall`."""
    return ndcg(system.against(system.holdout.weighted), k)


def weighted_recall(system: System, k: float) -> Floats:
    """The sum of 1 / propensity over the hits in the top k, over that sum for all R.

    Self-normalised inverse propensity scoring: Yang and others, "Unbiased Offline Recommender
    Evaluation for Missing-Not-At-Random Implicit Feedback", RecSys 2018.
    """
    answers = system.holdout.weighted
    system = system.against(answers)
    everything = np.bincount(answers.user, answers.gain, answers.n_users)
    return share(system.total(system.hits.gain, k), everything)


def stratified(metric: PerUser) -> Pooled:
    """The metric in each band of propensity, averaged by the bands' shares of the answers.

    Propensity-stratified evaluation: Jadidinejad, Macdonald and Ounis, TOIS 2021.
    """

    def estimate(system: System, k: float, group: Bools) -> tuple[Estimate, int]:
        users, holdout = group & system.scored, system.holdout
        strata = [stratum for stratum in holdout.strata if stratum.n_relevant[users].any()]
        values = np.array([metric(system.against(stratum), k)[users] for stratum in strata])
        counts = np.array([stratum.n_relevant[users] for stratum in strata])
        found = over_strata(values, counts, holdout.users_of(users)) if strata else Estimate(nan)
        return found, int(np.count_nonzero(system.answers.n_relevant[users]))

    return Pooled(estimate)


def over_strata(values: Floats, counts: Ints, owners: Ints | None = None) -> Estimate:
    """From (strata, users) values and numbers of answers, with the delta method's interval.

    Where the "users" are requests, `owners` says whose each is.
    """
    present, shares = counts > 0, counts.sum(axis=1) / counts.sum()
    means = values.sum(axis=1) / present.sum(axis=1)
    value = float(shares @ means)
    n = int(present.any(axis=0).sum()) if owners is None else len(np.unique(owners))
    if n < 2:
        return Estimate(value)
    # A user moves both the mean of a band and its share.
    influence = (shares / present.sum(axis=1)) @ ((values - means[:, None]) * present)
    influence += (means - value) @ counts / counts.sum()
    if owners is not None:
        influence = by_user(owners, influence)[0]
    error = standard_error(influence * len(influence), n)
    return t_interval(value, error, n).within(0, 1) if error > 1e-12 else without_spread(value, n)


def sampled(gain_at: Callable[[Ints], Array]) -> PerUser:
    """The mean over a user's clicks, each the one relevant item of its own small list.

    This is biased: Krichene and Rendle, "On Sampled Metrics for Item Recommendation", KDD 2020.
    """

    def per_user(system: System, k: float) -> Floats:
        answers, ranks = system.answers, system.sampled_ranks
        assert ranks is not None
        gains = np.bincount(answers.user, (ranks <= k) * gain_at(ranks), answers.n_users)
        return share(gains, answers.n_relevant)

    return per_user


# Beyond accuracy. Lists are (users, k) items, padded with -1.


def serendipity(system: System, k: float) -> Floats:
    """Hits in the top k that the k most popular items would have missed, over k.

    After Ge, Delgado-Battenfeld and Jannach, "Beyond Accuracy: Evaluating Recommender Systems by
    Coverage and Serendipity", RecSys 2010.
    """
    ranks = system.holdout.popular_ranks
    surprises = ((ranks == 0) | (ranks > k)) & system.answers.relevant
    system = system.against(system.answers.with_gains(surprises.astype(float)))
    return system.total(system.hits.relevant, k) / k


def diversity(system: System, k: float) -> Floats:
    """Intra-list diversity: the mean distance between two listed items, where any is known."""
    by_rank = system.top(int(k)).T.astype(np.intp, order="C")
    total, pairs = np.zeros((2, by_rank.shape[1]))
    for gap in range(1, len(by_rank)):
        apart = system.holdout.distance(by_rank[:-gap], by_rank[gap:])
        known = (by_rank[gap:] >= 0) & ~np.isnan(apart)
        total += np.where(known, apart, 0).sum(axis=0)
        pairs += known.sum(axis=0)
    return share(total, pairs, nan)


def novelty(system: System, k: float) -> Floats:
    """The mean over a list of -log2(the share of training users who had the item, at least one).

    Mean self-information, which RecTools calls mean inverse user frequency.
    """
    lists, holdout = system.top(int(k)), system.holdout
    n_users = max(int(np.count_nonzero(holdout.history.n_relevant)), 1)
    bits = np.log2(n_users / np.maximum(holdout.audience, 1))
    return share(_per_list(lists, bits), (lists >= 0).sum(axis=1), nan)


def of_all_lists(metric: Callable[[Ints, Bools], Estimate]) -> Pooled:
    def estimate(system: System, k: float, group: Bools) -> tuple[Estimate, int]:
        lists = system.top(int(k))[group & system.served]
        return metric(lists, system.holdout.catalogue), len(lists)

    return Pooled(estimate)


def coverage(lists: Ints, catalogue: Array) -> Estimate:
    """The share of the catalogue (a mask over items) that is in someone's list.

    Catalogue coverage, from the same paper as `serendipity`. It grows with the number of users,
    so the interval is for another set of as many. It is the jackknife's: leaving a user out loses
    the items that only they were given.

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


def gini_of_counts(counts: Array) -> float:
    """Gini's coefficient: the sum of (2i - n - 1) x_i over n sorted counts, / (n * their total).

    It is 0 when all are equal, near 1 when one has everything, and NaN when there is nothing.

    >>> gini_of_counts(np.array([0, 0, 0, 8]))
    0.75
    """
    size, total = len(counts), counts.sum()
    spread = (2 * np.arange(size) + 1 - size) @ np.sort(counts)
    return float(spread / (size * total)) if total else nan


def _per_list(lists: Ints, per_item: Array) -> Floats:
    total: Floats = np.append(per_item, 0.0)[lists].sum(axis=1)
    return total


def _exposure(lists: Ints, n_items: int) -> Ints:
    return np.bincount(lists[lists >= 0], minlength=n_items)


# Predicted ratings


def error(power: int) -> Pooled:
    """Of predicted ratings: the root of the mean of |error| to that power."""

    def estimate(system: System, _: float, group: Bools) -> tuple[Estimate, int]:
        users, errors = system.holdout.ratings.user, _errors(system)
        known = group[users] & ~np.isnan(errors)
        return rating_error(users[known], errors[known], power), len(np.unique(users[known]))

    def differences(system: System, baseline: System) -> Floats:
        users, ours, theirs = system.holdout.ratings.user, _errors(system), _errors(baseline)
        both = ~np.isnan(ours + theirs)
        return error_differences(users[both], ours[both], theirs[both], power)

    return Pooled(estimate, differences)


def _errors(system: System) -> Floats:
    assert system.predictions is not None
    return system.predictions - system.holdout.ratings.value


def rating_error(users: Ints, errors: Floats, power: int) -> Estimate:
    """MAE (power 1) or RMSE (2) over all ratings. The interval keeps a user's ratings together."""
    mean = ratio_estimate(*_losses(users, errors, power))
    return Estimate(*(bound ** (1 / power) for bound in mean.within(0, inf)))


def error_differences(users: Ints, errors: Floats, others: Floats, power: int) -> Floats:
    """A value per user, whose mean is one system's error less another's and varies as that does."""
    parts: list[Floats] = []
    for own in (errors, others):
        mean, residuals = linearise(*_losses(users, own, power))
        root = mean ** (1 / power)
        parts.append(root + residuals * (root / (power * mean) if mean else 0))
    return parts[0] - parts[1]


def _losses(users: Ints, errors: Floats, power: int) -> tuple[Floats, Ints]:
    """Each user's total loss, and their number of ratings."""
    return by_user(users, np.abs(errors) ** power)
