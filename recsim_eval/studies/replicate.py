"""One replicate of a study: a world, its log, the offline scores, and the online test."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from recsim_eval.behaviour.position_bias import PositionBias
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.activity import Activity
from recsim_eval.core.log import Log
from recsim_eval.core.notices import Notice, collecting, warn
from recsim_eval.core.requests import reacts
from recsim_eval.core.spec import FileSpec
from recsim_eval.core.wording import listing
from recsim_eval.engine.platform import Platform
from recsim_eval.recommenders.outside import Learnt
from recsim_eval.studies import exposure
from recsim_eval.studies.ladder import attributed_scores, ladder_scores, live_scores
from recsim_eval.studies.learnt import learnt_ranker
from recsim_eval.studies.logging_period import oracles_of, start_production
from recsim_eval.studies.online import OnlineStudy
from recsim_eval.studies.scoring import OfflineStudy, Record, replicate_stream
from recsim_eval.studies.simulation import try_to_save
from recsim_eval.studies.trials import Trials, online_policies
from recsim_eval.studies.twins import convergence, score_on_real_log, under_other_assumption
from recsim_eval.studies.workers import ThreadPool, one_thread

_PRE_PERIOD_DAYS = 28


class Replicate(NamedTuple):
    """Tables whose names start with an underscore feed the summary, and are not saved."""

    tables: dict[str, pd.DataFrame]
    slates: int  # served in all: the warm-up, the log, every fork and every replay
    warnings: list[Notice]


def ticks_per_replicate(config: StudyConfig) -> int:
    return 5 * len(config.candidates) + 4


def run_replicate(
    config: StudyConfig,
    index: int,
    log_folder: Path | None = None,
    tick: Callable[[], None] = lambda: None,
    threads: int = 1,
) -> Replicate:
    """The tables are the same on any number of threads."""
    with one_thread(), collecting() as notices, ThreadPool.of(threads) as pool:
        pool = pool.unless_own_code(config.world, config.logging, config.online)
        tables, online = _until_the_fork(config, index, log_folder, tick, pool)
        trials = online.trials
        live = [
            online.submit([name], partial(live_scores, replace(trials, scorers={name: model})))
            for name, model in trials.scorers.items()
            if config.offline.gap_ladder
        ]
        tables |= online.tables()
        if config.offline.gap_ladder:
            steps = *(scores() for scores in live), attributed_scores(tables["incrementality"])
            tables["_ladder"] = pd.concat([tables["_ladder"], *filter(len, steps)])
        if config.has_two_assumptions:
            tables |= under_other_assumption(trials, replicate_stream(config.seed, index))
        if config.world.twin and index == 0:
            tables |= score_on_real_log(config) | {"_convergence": convergence(config)}
        tick()
    tables = {name: table for name, table in tables.items() if len(table)}
    for table in tables.values():
        table.insert(0, "replicate", index)
    shareable = [_shareable(notice, config) for notice in notices]
    return Replicate(tables, int(trials.platform.served[0]), shareable)


def _shareable(notice: Notice, config: StudyConfig) -> Notice:
    """A warning is saved with the study, so it may show no local path and no real person's id."""
    text = str(notice)
    for part in (config.world.twin, config.world.matrix, *config.recommenders()):
        if isinstance(part, FileSpec):
            text = text.replace(str(part.location), part.location.name)
    if config.world.has_real_people and notice.code.endswith("_ids"):
        text = re.sub(r'"[^"]*"', '"..."', text)
    return Notice(notice.code, text)


def _until_the_fork(
    config: StudyConfig,
    index: int,
    log_folder: Path | None,
    tick: Callable[[], None],
    pool: ThreadPool,
) -> tuple[dict[str, pd.DataFrame], OnlineStudy]:
    """Everything that needs the log. On one thread, its memory is then free for the forks."""
    stream, days = replicate_stream(config.seed, index), config.logging.days
    production = start_production(config, stream)
    platform, at_cut = production.platform, list[Platform]()
    if (cut := config.offline.split.cut(0, days)) is not None:
        platform.trained_until = cut
        production.at(cut, lambda: at_cut.append(platform.fork()))
    unfinished = production.run()
    log = unfinished.before(float(days))
    tick()

    horizon_days = min(config.online.retrain_days or config.online.days, config.online.days)
    privileged = oracles_of(platform), platform.world.examination
    scoring = pool.unless_own_code(config.offline)
    prepared = scoring.submit(
        lambda: OfflineStudy(
            log, config.offline, stream, horizon_days, *privileged,
            control=config.control, test_days=config.online.days, pool=scoring,
        )
    )  # fmt: skip
    if log_folder and (config.logging.save_personal_data or not config.world.has_real_people):
        try_to_save(log, log_folder)
    tables = {
        "exposure_by_day": exposure.exposure_by_day(log),
        "exposure_by_popularity": exposure.exposure_by_popularity(log, platform.world),
        **exposure.feed_tables(log),
    }
    recent = log.since(max(log.start, log.end - _PRE_PERIOD_DAYS))
    pre_period, offline = Activity.from_log(recent, platform.arrived()), prepared()
    tick()

    trials = Trials(
        config,
        platform,
        scorers={},
        policies=online_policies(config, log, offline.split.train, stream),
        stream=stream.child("online"),
        pre_period=pre_period,
        recorder=production.recorder,
        past=unfinished if config.online.retrain_days else None,
    )
    online = OnlineStudy(trials, pool, tick)
    for name, spec in config.candidates.items():
        is_learnt = config.world.twin and isinstance(spec, Learnt)
        offline.fit(name, spec, learnt_ranker(config, log, platform) if is_learnt else None)
        online.add(name, offline.specs[name], offline.scorers[name])
        tick()
    # The longest task that is left, so it goes ahead of the forks.
    estimated = scoring.unless_own_code(*config.candidates.values()).submit(
        partial(_estimate_all, offline, tick), urgent=True
    )
    for name in config.candidates:
        offline.judge(name)
        tick()
    _warn_of_reacting(config, offline)
    if config.offline.gap_ladder:
        start, replays = next(iter(at_cut), None), stream.child("ladder")
        deployment = production.deployment
        tables["_ladder"] = ladder_scores(offline, log, deployment, start, platform, replays)
    tick()
    return _offline_tables(offline, estimated(), log, platform) | tables, online


def _estimate_all(offline: OfflineStudy, tick: Callable[[], None]) -> PositionBias | None:
    for name in offline.scorers:
        offline.estimate(name)
        tick()
    return offline.drop_estimators()


def _offline_tables(
    offline: OfflineStudy, bias: PositionBias | None, log: Log, platform: Platform
) -> dict[str, pd.DataFrame]:
    for warning in bias.warnings if bias else ():
        warn(warning.code, warning)
    _warn_of_unfed_estimators(offline.diagnostics)
    scores = pd.DataFrame(offline.scores)
    metrics = scores[["metric"]].drop_duplicates()
    estimated, unit = {row["metric"] for row in offline.diagnostics}, offline.scoreboard.judged_per
    return {
        "offline": scores,
        "estimators": pd.DataFrame(offline.diagnostics),
        "_metrics": metrics.assign(
            lower_is_better=metrics["metric"].map(offline.scoreboard.lower_is_better),
            judged_per=metrics["metric"].isin(estimated).map({True: "request", False: unit}),
        ),
        "tuning": pd.DataFrame(offline.tuning),
        "cold_start": pd.DataFrame(offline.cold_start),
        "clicks_by_rank": exposure.clicks_by_rank(log, platform.world.examination, bias),
    }


def _warn_of_reacting(config: StudyConfig, offline: OfflineStudy) -> None:
    """One candidate changes how all the others are judged, which nobody would guess."""
    names = [name for name, model in offline.scorers.items() if reacts(model)]
    if names and config.offline.judge == "auto":
        warn(
            "judged_per_request",
            f"Every candidate is judged per request, since the lists of {listing(names)} follow "
            "the latest clicks. Scores do not compare with those of a study that is judged per "
            "user. Set offline.judge to choose.",
        )


def _warn_of_unfed_estimators(diagnostics: list[Record]) -> None:
    unfed = [row for row in diagnostics if "needs_logging_policy" in row["warning_codes"].split()]
    if names := list(dict.fromkeys(row["metric"].partition(":")[0] for row in unfed)):
        warn(
            "needs_logging_policy",
            "This logging policy records each item's chance at the rank where it was shown, and "
            f"at no other, so its log cannot feed {listing(names, most=len(names))}.",
        )
