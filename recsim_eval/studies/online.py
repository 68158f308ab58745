"""The online half of a study: the truth from forks, the A/B test, and interleaving."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from recsim_eval.abtest.assignment import assign
from recsim_eval.abtest.forks import compare_forks
from recsim_eval.abtest.interleaving import analyse_interleaving
from recsim_eval.abtest.outcomes import OUTCOMES, Summary, summarise
from recsim_eval.abtest.simulated import analyse_experiment
from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Bools
from recsim_eval.core.estimate import linearise
from recsim_eval.studies.incrementality import incrementality
from recsim_eval.studies.scoring import Record, naming
from recsim_eval.studies.trials import Trials

_FIRST_COLUMNS = [
    "candidate", "outcome", "source", "value", "low", "high",
    "lift", "lift_low", "lift_high", "p_value",
]  # fmt: skip


def measure_online(trials: Trials, tick: Callable[[], None]) -> dict[str, pd.DataFrame]:
    control, forks, again = trials.config.control, {}, []
    organic, credit = trials.config.world.organic, []
    holdout = summarise(trials.holdout("truth")) if organic and organic.is_on else None
    for name in trials.scorers:
        with naming(f"candidates.{name}"):
            shortlist = trials.shortlist(name, trials.users)
            attributed, activity = trials.attributed_and_all(name, shortlist, "truth")
            forks[name] = summarise(activity)
            if holdout:
                credit += incrementality(name, summarise(attributed), forks[name], holdout)
            del attributed, activity
            for outcome, values in summarise(trials.everyone(name, shortlist, "again")).items():
                again.append(
                    {"candidate": name, "outcome": outcome, "value": linearise(*values)[0]}
                )
        tick()
    truth = pd.DataFrame(
        {"candidate": name, "source": "truth", **record}
        for name, fork in forks.items()
        for record in compare_forks(fork, forks[control])
    )
    tables = _ab_test(trials, truth)
    online = pd.concat([truth, tables["online"].assign(source="abtest")], ignore_index=True)
    extras = [column for column in tables["online"] if column not in _FIRST_COLUMNS]
    tables["online"] = online[[*_FIRST_COLUMNS, *extras]]
    tables["_truth_again"] = pd.DataFrame(again)
    tables["incrementality"] = pd.DataFrame(credit)
    tables["_differences"] = _differences(forks)
    if trials.config.online.interleaving:
        tables["interleaving"] = pd.DataFrame(_interleaving(trials, forks))
    return tables


def _ab_test(trials: Trials, truth: pd.DataFrame) -> dict[str, pd.DataFrame]:
    config, names = trials.config, list(trials.scorers)
    arm = assign(trials.users, config.online.shares(names), trials.stream.child("assignment"))
    keys = zip(truth["candidate"], truth["outcome"], strict=True)
    unsure = truth.loc[~(truth["p_value"] <= 0.05), ["candidate", "outcome"]]
    return analyse_experiment(
        trials.split(arm),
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


def _differences(forks: Mapping[str, Summary]) -> pd.DataFrame:
    """The squared standard error of the true difference between each pair of candidates."""
    blocks = []
    for outcome in OUTCOMES:
        residuals = np.array([linearise(*fork[outcome])[1] for fork in forks.values()])
        n = residuals.shape[1]
        covariance = residuals @ residuals.T / (n * (n - 1) or np.nan)
        own = covariance.diagonal()
        pairs = pd.MultiIndex.from_product([list(forks)] * 2, names=["candidate", "other"])
        variance = np.maximum(own[:, None] + own - 2 * covariance, 0).ravel()
        blocks.append(pairs.to_frame(index=False).assign(outcome=outcome, variance=variance))
    return pd.concat(blocks, ignore_index=True)


def _interleaving(trials: Trials, forks: Mapping[str, Summary]) -> list[Record]:
    control, settings = trials.config.control, trials.config.online
    return [
        {"candidate": name}
        | analyse_interleaving(*trials.interleave(name, control), fork, forks[control], settings)
        for name, fork in forks.items()
        if name != control
    ]
