"""The online half of a study: the truth from forks, the A/B test, and interleaving."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from recsim_eval.abtest.experiment import assign
from recsim_eval.abtest.forks import analyse_interleaving, compare_forks
from recsim_eval.abtest.simulated import Summary, analyse_experiment, summarise
from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Bools, Ints
from recsim_eval.core.estimate import Estimate, linearise, mean_estimate, ratio_estimate
from recsim_eval.core.protocols import Model
from recsim_eval.recommenders.base import Recommender
from recsim_eval.studies.agreement import as_columns
from recsim_eval.studies.exposure import FeedOutcomes
from recsim_eval.studies.scoring import Record, naming
from recsim_eval.studies.trials import Trials
from recsim_eval.studies.workers import ThreadPool

T = TypeVar("T")

_FIRST_COLUMNS = [
    "candidate", "outcome", "source", "value", "low", "high",
    "lift", "lift_low", "lift_high", "p_value",
]  # fmt: skip


class _Forks(NamedTuple):
    """Gives the results of one candidate's forks, when asked."""

    truth: Callable[[], tuple[Summary, Summary | None]]  # all outcomes, and the attributed ones
    again: Callable[[], list[Record]]


class OnlineStudy:
    """Hands a candidate's forks to the pool as soon as it is added."""

    def __init__(self, trials: Trials, pool: ThreadPool, tick: Callable[[], None]) -> None:
        self.trials, self._pool, self._tick = trials, pool, tick
        self._forks: dict[str, _Forks] = {}
        self._feed = FeedOutcomes(trials.platform)
        self._organic = bool(trials.config.world.organic and trials.config.world.organic.is_on)

    def add(self, name: str, spec: Recommender, model: Model) -> None:
        self.trials = trials = self.trials.joined_by(name, spec, model)
        shortlist = self.submit([name], lambda: trials.shortlist(name, trials.users))

        def truth() -> tuple[Summary, Summary | None]:
            arm = trials.served(name, shortlist(), "truth")
            self._feed.note("truth", {name: arm})
            attributed, activity = arm.tally.activity, arm.activity
            self._tick()
            return summarise(activity), summarise(attributed) if self._organic else None

        def again() -> list[Record]:
            """For the noise ceiling, which leaves out those that agreement does."""
            summary: Summary = {}
            if spec.role == "ordinary":
                summary = summarise(trials.everyone(name, shortlist(), "again"))
            self._tick()
            return [
                {"candidate": name, "outcome": outcome, "value": linearise(*values)[0]}
                for outcome, values in summary.items()
            ]

        self._forks[name] = _Forks(self.submit([name], truth), self.submit([name], again))

    def submit(
        self, names: Iterable[str], work: Callable[[], T], *, urgent: bool = False
    ) -> Callable[[], T]:
        """A task that calls these candidates' models."""
        specs = (self.trials.config.candidates[name] for name in names)
        return self._pool.unless_own_code(*specs).submit(work, urgent=urgent)

    def tables(self) -> dict[str, pd.DataFrame]:
        trials, names, config = self.trials, list(self._forks), self.trials.config
        arm = assign(trials.users, config.online.shares(names), trials.stream.child("assignment"))
        note = partial(self._feed.note, "abtest")
        split = self.submit(names, partial(trials.split, arm, note), urgent=True)
        drafts = {
            name: self.submit(
                [name, config.control], partial(trials.interleave, name, config.control)
            )
            for name in names
            if config.online.interleaving and name != config.control
        }
        forks, again, credit = self._gather()
        truth = truth_table(forks, config.control).assign(source="truth")
        tables = _ab_test(trials, arm, split(), truth)
        online = pd.concat([truth, tables["online"].assign(source="abtest")], ignore_index=True)
        extras = [column for column in tables["online"] if column not in _FIRST_COLUMNS]
        return tables | {
            "online": online[[*_FIRST_COLUMNS, *extras]],
            **self._feed.tables(names),
            "_truth_again": pd.DataFrame(again),
            "incrementality": pd.DataFrame(credit),
            "_differences": differences(forks),
            "interleaving": pd.DataFrame(
                {"candidate": name}
                | analyse_interleaving(*draft(), forks[name], forks[config.control], config.online)
                for name, draft in drafts.items()
            ),
        }

    def _gather(self) -> tuple[dict[str, Summary], list[Record], list[Record]]:
        holdout = summarise(self.trials.holdout("truth")) if self._organic else None
        forks, again, credit = {}, [], []
        for name in list(self._forks):
            pending = self._forks.pop(name)  # which frees its shortlist
            with naming(f"candidates.{name}"):
                forks[name], attributed = pending.truth()
                again += pending.again()
            if attributed and holdout:
                credit += incrementality(name, attributed, forks[name], holdout)
        return forks, again, credit


def _ab_test(
    trials: Trials, arm: Ints, activity: Activity, truth: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    config, names = trials.config, list(trials.scorers)
    keys = zip(truth["candidate"], truth["outcome"], strict=True)
    unsure = truth.loc[~(truth["p_value"] <= 0.05), ["candidate", "outcome"]]
    return analyse_experiment(
        activity,
        arm,
        names,
        config.control,
        trials.pre_period,
        _segments(trials.pre_period),
        config.online,
        dict(zip(keys, truth["lift"], strict=True)),
        unsure=set(unsure.itertuples(index=False, name=None)),
    )


def _segments(before: Activity) -> dict[str, Bools]:
    """Groups that a team could form from its log before the test."""
    sessions, clicked = before.sessions.sum(axis=0), before.clicks.sum(axis=0) > 0
    heavy = sessions > np.median(sessions)
    return {
        "heavy users": heavy & clicked,
        "light users": ~heavy & clicked,
        "no clicks yet": ~clicked,
    }


def truth_table(forks: Mapping[str, Summary], control: str) -> pd.DataFrame:
    return pd.DataFrame(
        {"candidate": name, **record}
        for name, fork in forks.items()
        for record in compare_forks(fork, forks[control])
    )


def differences(forks: Mapping[str, Summary]) -> pd.DataFrame:
    """The squared standard error of the true difference between each pair of candidates."""
    blocks = []
    for outcome in next(iter(forks.values())):
        residuals = np.array([linearise(*fork[outcome])[1] for fork in forks.values()])
        n = residuals.shape[1]
        covariance = residuals @ residuals.T / (n * (n - 1) or np.nan)
        own = covariance.diagonal()
        pairs = pd.MultiIndex.from_product([list(forks)] * 2, names=["candidate", "other"])
        variance = np.maximum(own[:, None] + own - 2 * covariance, 0).ravel()
        blocks.append(pairs.to_frame(index=False).assign(outcome=outcome, variance=variance))
    return pd.concat(blocks, ignore_index=True)


def incrementality(name: str, clicked: Summary, served: Summary, holdout: Summary) -> list[Record]:
    """Privileged: the sales that a recommender is credited with, against those that it causes.

    From each user's sales after a click, all their sales, and those with no recommender.
    """
    records = []
    for outcome in ("conversion", "revenue"):
        attributed, total, anyway = (of[outcome].numerator for of in (clicked, served, holdout))
        caused = total - anyway
        incremental, excess = mean_estimate(caused), Estimate(np.nan)
        if incremental.low > 0:  # else the ratio has no bound
            excess = ratio_estimate(attributed - caused, caused)
        records.append(
            {"candidate": name, "outcome": outcome}
            | as_columns("attributed", mean_estimate(attributed).within(0, np.inf))
            | as_columns("incremental", incremental)
            | as_columns("overstatement", excess)
            | as_columns("holdout", mean_estimate(anyway).within(0, np.inf))
        )
    return records
