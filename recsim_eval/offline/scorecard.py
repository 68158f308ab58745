"""The one driver: it turns a system and some metrics into values, intervals and tests."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import inf, nan
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.estimate import (
    Estimate,
    linearise,
    ratio_estimate,
    standard_error,
    t_interval,
)
from recsim_eval.offline.formulas import Pooled, without_spread
from recsim_eval.offline.registry import Need, OfflineMetric
from recsim_eval.offline.system import System, by_user


class MetricAtK(NamedTuple):
    metric: OfflineMetric
    k: float  # infinite for the whole list

    @property
    def label(self) -> str:
        return self.metric.name if self.k == inf else f"{self.metric.name}@{self.k}"


def at_cutoffs(metrics: Iterable[OfflineMetric], cutoffs: Sequence[float]) -> list[MetricAtK]:
    return [MetricAtK(one, k) for one in metrics for k in (cutoffs if one.takes_k else [inf])]


class Scorecard:
    """It leaves out the metrics that need predictions, scores or time spent, if there are none."""

    def __init__(self, system: System, wanted: Iterable[MetricAtK]) -> None:
        given = {
            Need.PREDICTIONS: system.predictions,
            Need.SCORES: system.sampled_ranks,
            Need.RATED: system.rated_ranks,
            Need.TIME_SPENT: system.holdout.time_spent,
        }
        lacking = [need for need, values in given.items() if values is None]
        self.system = system
        self.wanted = {one.label: one for one in wanted if one.metric.needs not in lacking}

    @cached_property
    def per_user(self) -> dict[str, Floats]:
        """The metrics that are means over users. NaN marks a user who is left out."""
        system = self.system
        return {
            label: np.where(
                system.scored if metric.of_hits else system.served,
                metric.formula(system, k),
                np.nan,
            )
            for label, (metric, k) in self.wanted.items()
            if not isinstance(metric.formula, Pooled)
        }

    def estimates(self, group: Bools) -> dict[str, tuple[Estimate, int]]:
        """Each metric over a group of users, with the number of them that it rests on."""
        found = {}
        for label, (metric, k) in self.wanted.items():
            if isinstance(metric.formula, Pooled):
                found[label] = metric.formula.estimate(self.system, k, group)
            else:
                values = self.per_user[label]
                counted = group & ~np.isnan(values)
                users = self.system.holdout.users_of(counted)
                estimate = user_mean(values[counted], *metric.bounds, users)
                found[label] = estimate, int(counted.sum())
        return found

    def differences(self, baseline: Self) -> Iterator[tuple[MetricAtK, Floats]]:
        """For each metric that has a paired test, a difference per user whom both scored."""
        for label, one in self.wanted.items():
            formula = one.metric.formula
            if not isinstance(formula, Pooled):
                values = self.per_user[label] - baseline.per_user[label]
                both = ~np.isnan(values)
                yield one, _per_user(values[both], self.system.holdout.users_of(both))
            elif formula.differences and label in baseline.wanted:
                yield one, formula.differences(self.system, baseline.system)


def _per_user(values: Floats, users: Ints | None) -> Floats:
    """From a value per request, one per user whose mean is the same and varies as that does."""
    if users is None:
        return values
    mean, residuals = linearise(*by_user(users, values))
    return mean + residuals


def user_mean(values: Floats, least: float, most: float, users: Ints | None = None) -> Estimate:
    """The mean of a metric that ranges from 0 to 1, from 0 up, or anywhere.

    Each value is one user's, unless `users` says whose. The interval keeps a user's together.
    """
    totals, counts = (values, np.ones(len(values))) if users is None else by_user(users, values)
    estimate = ratio_estimate(totals, counts)
    if least == 0 and len(totals) > 1 and np.ptp(values) < 1e-12:
        return without_spread(estimate.value, len(totals), bounded=most == 1)
    return estimate.within(least, most)


def paired_test(differences: Floats) -> tuple[Estimate, float]:
    """Student's t or, when every user differs by the same amount, the sign test.

    >>> paired_test(np.ones(3))[1]
    0.25
    """
    from scipy.special import stdtr

    n = len(differences)
    mean = float(differences.mean()) if n else nan
    if n < 2:
        return Estimate(mean), nan
    if np.ptp(differences) < 1e-12:
        return Estimate(mean), 1.0 if abs(mean) < 1e-12 else 0.5 ** (n - 1)
    error = standard_error(differences - mean)
    return t_interval(mean, error, n), 2 * float(stdtr(n - 1, -abs(mean) / error))
