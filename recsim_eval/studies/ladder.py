"""The gap ladder: privileged scores with one cause removed at a time, and their agreement.

The test period is replayed from its own first moment with common random numbers. A step that
changes nothing therefore gives back the very same clicks.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from recsim_eval.abtest.simulated import summarise
from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import linearise
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import top_at
from recsim_eval.core.replay import Replay
from recsim_eval.core.stream import Stream
from recsim_eval.engine.deployment import Deployment, Replayable
from recsim_eval.engine.platform import Platform
from recsim_eval.offline.scoreboard import RequestScoreboard
from recsim_eval.policies.spec import Uniform
from recsim_eval.studies.agreement import Measurements, kendall_tau, mean_tau, spread
from recsim_eval.studies.means import over_replicates
from recsim_eval.studies.scoring import OfflineStudy, Record
from recsim_eval.studies.trials import Trials

WITHOUT = "without "  # starts the name of a replay with a mechanism, and all later ones, off
_FRESH_SHARE_OF_LOG = 0.25
_USERS_PER_BLOCK = 20_000
Scores = dict[str, dict[str, float]]  # by candidate, then by metric

_MOST_REPLAYS = 40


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
            value = linearise(*summarise(activity)["ctr"])[0]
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
    users = users[world.will_request(users, np.inf)]
    rule = platform.slate_size, platform.live, platform.barred(users)
    slates = top_at(model, platform.requests(users), *rule)
    pace = world.visit_rate(users)
    clicks = 0.0
    for first in range(0, len(users), _USERS_PER_BLOCK):
        block = slice(first, first + _USERS_PER_BLOCK)
        expected = world.expected_clicks(users[block], slates[block])
        clicks += float(pace[block] @ expected.sum(axis=1))
    shown = float(pace @ (slates >= 0).sum(axis=1))
    return clicks / shown if shown else np.nan


def replayed_accuracy(
    offline: OfflineStudy,
    server: Replayable,
    start: Platform,
    past: Log,
    until: float,
    stream: Stream,
) -> Scores:
    """Judged as the log itself was. `past` is the log up to `start`.

    A step is scored on as much data as the real test period had, so that more data is not taken for
    less bias. Its first replay has the log's own random stream.
    """
    board, (train, test) = offline.scoreboard, offline.split
    streams = [None, *map(stream.child, range(1, _MOST_REPLAYS))]
    if not isinstance(board, RequestScoreboard):
        clicks, wanted = np.zeros((2, 0), np.int32), len(test.clicks.row)
        for own in streams:
            clicks = np.hstack([clicks, server.replay_clicks(start, until, own)])
            if clicks.shape[1] >= wanted:
                break
        users, items = clicks[:, stream.generator().permutation(clicks.shape[1])[:wanted]]
        return board.accuracy(offline.ranked, users, items)

    answered = np.unique(test.clicks.slate)
    if not isinstance(server, Deployment):  # people's own picks, which are the same in any replay
        return board.accuracy_in(Replay(train, test, answered), offline.scorers)
    parts, sizes = [], list[int]()
    for own in streams:
        # Requests are thinned, and not clicks, so that each request keeps its whole history.
        log = server.replay_log(past, start, until, own)
        shuffled = stream.generator().permutation(np.unique(log.clicks.slate))
        asked = np.sort(shuffled[: len(answered) - sum(sizes)])
        parts.append(board.accuracy_in(Replay(past, log, asked), offline.scorers))
        sizes.append(len(asked))
        if sum(sizes) == len(answered):
            break
    return _pooled(parts, sizes)


def _pooled(parts: list[Scores], sizes: list[int]) -> Scores:
    """Each metric is a mean over requests."""
    weighted = [(part, size / sum(sizes)) for part, size in zip(parts, sizes, strict=True) if size]
    if not weighted:
        return parts[0]
    return {
        name: {
            metric: sum(share * part[name][metric] for part, share in weighted) for metric in own
        }
        for name, own in parts[0].items()
    }


def gap_table(measured: Measurements, ladder: pd.DataFrame) -> pd.DataFrame:
    """Agreement at each step of the ladder, and its change from the step before."""
    steps = {
        str(step): spread(rows, "metric", measured.candidates, measured.replicates)
        for step, rows in ladder.groupby("step", sort=False)
    }
    causes = [step.removeprefix(WITHOUT) for step in steps if step.startswith(WITHOUT)]
    without = [steps.pop(WITHOUT + cause) for cause in causes]
    frozen, attributed, records = steps.pop("metric")[""], steps.pop("objective", None), []
    live = {}
    for step in ("dynamics", *causes, "serving"):
        is_truth = step not in steps
        live[step] = measured.truth["ctr"] if is_truth else steps.pop(step)[""]
        if is_truth:
            break
    for metric in steps["position_bias"]:
        for outcome, truth in measured.truth.items():
            by_step = {
                "logged": measured.scores[metric],
                **{step: scores[metric] for step, scores in steps.items()},
                "metric": frozen,
                **live,
                "objective": attributed.get(outcome, truth) if attributed else truth,
                **({"organic": truth} if attributed else {}),
                "ab_noise": measured.abtest[outcome],
            }
            levels = {step: kendall_tau(scores, truth) for step, scores in by_step.items()}
            _credit_the_metric(levels, causes, [kendall_tau(of[metric], truth) for of in without])
            records += [
                {"metric": metric, "outcome": outcome} | record
                for record in _changes(by_step, levels, len(measured.candidates))
            ]
    return pd.DataFrame(records)


def _credit_the_metric(levels: dict[str, Floats], causes: list[str], without: list[Floats]) -> None:
    """A mechanism is blamed only for the part of its effect that the metric did not see.

    So what the metric's agreement owes to a mechanism is carried along until that one's step.
    """
    waiting = [("metric", "dynamics"), *((cause,) for cause in causes)]
    for steps, blind in zip(waiting, without, strict=False):
        for step in steps:
            levels[step] = np.clip(levels[step] + levels["exposure_bias"] - blind, -1, 1)


def _changes(by_step: dict[str, Floats], levels: dict[str, Floats], n: int) -> Iterator[Record]:
    taus = np.array(list(levels.values()))
    # The changes add up to the gap only if every step averages the same replicates.
    taus[:, np.isnan(taus[:-1]).any(axis=0)] = np.nan
    changes, below = np.diff(taus, axis=0, prepend=np.nan), [None, *by_step.values()]
    for step, tau, change, before in zip(by_step, taus, changes, below, strict=False):
        value, low, high = mean_tau(change, n, reach=2)
        if before is not None and np.array_equal(by_step[step], before):
            low = high = value  # the very same scores: no change, and no doubt of it
        level = over_replicates(tau).value
        yield {"step": step, "kendall_tau": level, "change": value, "low": low, "high": high}
