"""The gap ladder's privileged scores: the offline metric with one cause removed at a time.

The test period is replayed from its own first moment with its own luck. A step that changes
nothing therefore gives back the very same clicks.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from recsim_eval.abtest.means import linearise
from recsim_eval.abtest.outcomes import summarise
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import top_for_requests, top_items
from recsim_eval.core.requests import reacts
from recsim_eval.core.stream import Stream
from recsim_eval.engine.deployment import Deployment, Replayable
from recsim_eval.engine.platform import Platform
from recsim_eval.policies.spec import Uniform
from recsim_eval.studies.agreement import WITHOUT
from recsim_eval.studies.replays import replayed_accuracy
from recsim_eval.studies.scoring import OfflineStudy, Record
from recsim_eval.studies.trials import Trials

_FRESH_SHARE_OF_LOG = 0.25
_USERS_PER_BLOCK = 20_000


def ladder_scores(
    offline: OfflineStudy,
    log: Log,
    deployment: Replayable,
    at_cut: Platform | None,
    at_end: Platform,
    stream: Stream,
) -> pd.DataFrame:
    """Each candidate's score at each step. A score with no metric holds for every metric."""
    records: list[Record] = []
    until = at_end.time * (1 if at_cut else 1 + _FRESH_SHARE_OF_LOG)
    past = offline.split.train if at_cut else log
    for step, server, start in _steps(deployment, at_cut or at_end, fresh=at_cut is None):
        for name, metrics in replayed_accuracy(offline, server, start, past, until, stream).items():
            records += [
                {"step": step, "candidate": name, "metric": metric, "value": value}
                for metric, value in metrics.items()
            ]
    plain = at_end.without(at_end.world.causes)
    records += [
        {"step": "metric", "candidate": name, "metric": "", "value": frozen_ctr(scorer, plain)}
        for name, scorer in offline.scorers.items()
    ]
    return pd.DataFrame(records)


def live_scores(trials: Trials) -> pd.DataFrame:
    """True CTR from `dynamics` on, as the world's mechanisms come on one by one.

    The step after these is the truth itself.
    """
    plain, causes, records = trials.plain(), trials.platform.world.causes, []
    for n_on, step in enumerate(["dynamics", *causes][: None if plain else -1]):
        simpler = (plain or trials).without(causes[n_on:])
        for name in trials.scorers:
            activity = simpler.everyone(name, simpler.shortlist(name, trials.users), "truth")
            value = linearise(summarise(activity)["ctr"])[0]
            records.append({"step": step, "candidate": name, "metric": "", "value": value})
    return pd.DataFrame(records)


def attributed_scores(incrementality: pd.DataFrame) -> pd.DataFrame:
    """The `objective` step where users also buy on their own, with the outcome as its metric."""
    if incrementality.empty:
        return incrementality
    scores = incrementality[["candidate", "outcome", "attributed"]].assign(step="objective")
    return scores.rename(columns={"outcome": "metric", "attributed": "value"})


def _steps(
    deployment: Replayable, start: Platform, fresh: bool
) -> Iterator[tuple[str, Replayable, Platform]]:
    """Each step, with what serves the users in its replay, and the platform that it starts from."""
    if fresh:
        # Leave-last-out has no moment to replay from, so the ladder moves to fresh traffic first.
        yield "split", deployment, start
    even = replace(start, world=start.world.without_position_bias())
    yield "position_bias", deployment, even
    uniform = Deployment({0.0: (None, Uniform().start(start.slate_size))})
    yield "exposure_bias", uniform, even
    for n_on, cause in enumerate(causes := start.world.causes):
        yield WITHOUT + cause, uniform, even.without(causes[n_on:])


def frozen_ctr(model: Model, platform: Platform) -> float:
    """Expected clicks per shown item, if users stayed just as they are and kept their pace."""
    world, users = platform.world, platform.arrived()
    users = users[world.due(users, np.inf)]
    rule = platform.slate_size, platform.release_time <= platform.time, platform.barred(users)
    if reacts(model):
        slates = top_for_requests(model, platform.requests(users), *rule)
    else:
        slates = top_items(model, users, *rule)
    pace = world.pace(users)
    clicks = 0.0
    for first in range(0, len(users), _USERS_PER_BLOCK):
        block = slice(first, first + _USERS_PER_BLOCK)
        expected = world.expected_clicks(users[block], slates[block])
        clicks += float(pace[block] @ expected.sum(axis=1))
    shown = float(pace @ (slates >= 0).sum(axis=1))
    return clicks / shown if shown else np.nan
