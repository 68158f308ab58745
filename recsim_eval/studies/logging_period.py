"""Sets a config's world and deployed policy running."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import floor
from typing import Self

import numpy as np

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.arrays import Ints
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, Scorer
from recsim_eval.core.stream import Stream
from recsim_eval.engine.arm import Sink
from recsim_eval.engine.clock import Trainer
from recsim_eval.engine.deployment import Production
from recsim_eval.engine.platform import Platform
from recsim_eval.engine.recorder import Recorder
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.outside import Learnt
from recsim_eval.studies.learnt import learnt_ranker
from recsim_eval.studies.precomputed import read_scores
from recsim_eval.studies.scoring import naming
from recsim_eval.worlds.build import draw_people
from recsim_eval.worlds.oracles import OracleScorer
from recsim_eval.worlds.population import Population


class SelfSelection:
    """Stands in for `Production` where a twin's people choose for themselves, with no recommender.

    Their log is already made, so the platform only has to catch up with it.
    """

    def __init__(self, platform: Platform, world: Population, log: Log) -> None:
        self.platform, self._world, self._log = platform, world, log
        self.recorder = Recorder.start(platform)
        self.recorder.issued[:] = log.n_slates, log.slates.session.max() + 1
        self._events: list[tuple[float, Callable[[], None]]] = []

    @property
    def deployment(self) -> Self:
        return self

    def replay_clicks(self, platform: Platform, until: float, stream: Stream | None = None) -> Ints:
        """Nobody's own choices depend on ranks, so they are the same under any attention."""
        start = min(platform.time, self._log.end - (until - platform.time))
        clicks = self._log.since(start).clicks
        return np.stack([clicks.user, clicks.item])

    def at(self, time: float, action: Callable[[], None]) -> None:
        self._events.append((time, action))

    def run(self) -> Log:
        for time, action in sorted(self._events, key=lambda event: event[0]):
            self._advance(time)
            action()
        self._advance(self._log.end)
        return self._log

    def stream_to(self, sink: Sink, clicks_suffice: bool) -> None:
        sink(self._log)

    def _advance(self, time: float) -> None:
        platform, clicks = self.platform, self._log.before(time).since(self.platform.time).clicks
        platform.history = platform.history.extended(clicks.user, clicks.item)
        for _ in range(floor(platform.time), floor(time)):
            self._world.pass_night()
        self._world.browsing.progress.next_time[:] += time - platform.time
        platform.time = float(time)


def oracles_of(platform: Platform) -> Callable[[str], Scorer]:
    """Privileged: an oracle for any outcome, with users as they are when it is asked for."""
    return lambda outcome: OracleScorer(platform.world.fork(), outcome)


def refit(key: str, spec: Recommender, stream: Stream, log: Log, platform: Platform) -> Model:
    """Fit a model in service, on the log as it stands now."""
    with naming(key):
        fitter = Fitter(log, stream.child(f"{platform.time}"), oracles_of(platform), read_scores)
        return fitter.fit(spec)


def start_production(config: StudyConfig, stream: Stream) -> Production | SelfSelection:
    """Draw the world, and deploy the first model. `stream` is the replicate's."""
    settings, serving = config.logging, stream.child("log")
    people = draw_people(config.world, stream.child("world"), config.days_simulated)
    twin = config.world.twin if isinstance(settings.recommender, Learnt) else None
    with naming("world.attention"):
        world = Population.of(people, config.world, settings.slate_size, serving)
    platform = Platform.open(world, settings.slate_size, settings.exclude_clicked, serving)
    if twin and config.is_self_selected:
        from recsim_eval.worlds.twin.people import self_selected_log

        log = self_selected_log(config.world, twin, settings.days, stream.child("world"))
        return SelfSelection(
            platform, world, replace(log, exclude_clicked=settings.exclude_clicked)
        )
    with naming("logging.policy"):
        production = Production(platform, settings.policy.start(settings.slate_size), settings.days)
    trainer: Trainer = partial(
        refit, "logging.recommender", settings.recommender, stream.child("logger")
    )
    if twin:
        trainer = partial(learnt_ranker, config)
    production.train(trainer, settings.warmup_days, settings.retrain_days)
    return production
