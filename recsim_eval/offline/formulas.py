"""The metrics other than plain accuracy, each a function of a system and a list length."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.estimate import Estimate
from recsim_eval.offline import beyond
from recsim_eval.offline.accuracy import ndcg
from recsim_eval.offline.hits import share
from recsim_eval.offline.intervals import error_differences, rating_error
from recsim_eval.offline.system import System

# A value per user, which is averaged. NaN leaves a user out.
PerUser = Callable[[System, float], Floats]


class Pooled(NamedTuple):
    """A metric that is no mean over users: its estimate for a group, and the users it rests on."""

    estimate: Callable[[System, float, Bools], tuple[Estimate, int]]
    # For a paired test, if there can be one: of two systems, each user's part in the difference.
    differences: Callable[[System, System], Floats] | None = None


def graded(metric: PerUser) -> PerUser:
    return lambda system, k: metric(system.against(system.holdout.graded), k)


def rated_ndcg(system: System, k: float) -> Floats:
    """Unrated items are out of the list, so being well known earns nothing."""
    likes, ranks = system.holdout.likes, system.rated_ranks
    assert likes is not None
    assert ranks is not None
    among_rated = replace(system, answers=likes, find=lambda gains: gains.hits(ranks))
    return np.where(likes.n_relevant > 0, ndcg(among_rated, k), np.nan)


def weighted_ndcg(system: System, k: float) -> Floats:
    return ndcg(system.against(system.holdout.correction.weighted), k)


def weighted_recall(system: System, k: float) -> Floats:
    """Gain in the top k, over all the gain there is."""
    answers = system.holdout.correction.weighted
    system = system.against(answers)
    everything = np.bincount(answers.user, answers.gain, answers.n_users)
    return share(system.total(system.hits.gain, k), everything)


def stratified(metric: PerUser) -> Pooled:
    def estimate(system: System, k: float, group: Bools) -> tuple[Estimate, int]:
        users, holdout = group & system.scored, system.holdout
        found = holdout.correction.stratified(
            lambda band: metric(system.against(band), k), users, holdout.users_of(users)
        )
        return found, int(np.count_nonzero(system.answers.n_relevant[users]))

    return Pooled(estimate)


def sampled(gain_at: Callable[[Ints], Array]) -> PerUser:
    """The mean over a user's clicks, each the one relevant item of its own small list."""

    def per_user(system: System, k: float) -> Floats:
        answers, ranks = system.answers, system.sampled_ranks
        assert ranks is not None
        gains = np.bincount(answers.user, (ranks <= k) * gain_at(ranks), answers.n_users)
        return share(gains, answers.n_relevant)

    return per_user


def serendipity(system: System, k: float) -> Floats:
    surprises = beyond.unexpected(system.holdout.popular_ranks, int(k)) * system.answers.relevant
    system = system.against(system.answers.with_gains(surprises))
    return system.total(system.hits.relevant, k) / k


def diversity(system: System, k: float) -> Floats:
    return beyond.diversity(system.top(int(k)), system.holdout.distance)


def novelty(system: System, k: float) -> Floats:
    return beyond.novelty(system.top(int(k)), system.holdout.surprisal)


def of_all_lists(metric: Callable[[Ints, Bools], Estimate]) -> Pooled:
    def estimate(system: System, k: float, group: Bools) -> tuple[Estimate, int]:
        lists = system.top(int(k))[group & system.served]
        return metric(lists, system.holdout.catalogue), len(lists)

    return Pooled(estimate)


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
