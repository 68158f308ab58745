"""Sets a config's world and deployed policy running."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, Scorer
from recsim_eval.core.stream import Stream
from recsim_eval.engine.clock import Trainer
from recsim_eval.engine.deployment import LogSource, Production
from recsim_eval.engine.platform import Platform
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.outside import Learnt
from recsim_eval.studies.learnt import learnt_ranker
from recsim_eval.studies.precomputed import read_scores
from recsim_eval.studies.scoring import naming
from recsim_eval.studies.self_selection import SelfSelection
from recsim_eval.worlds.build import draw_people
from recsim_eval.worlds.oracles import OracleScorer
from recsim_eval.worlds.population import Population


def oracles_of(platform: Platform) -> Callable[[str], Scorer]:
    """Privileged: an oracle for any outcome, with users as they are when it is asked for."""
    return lambda outcome: OracleScorer(platform.world.fork(), outcome)


def refit(key: str, spec: Recommender, stream: Stream, log: Log, platform: Platform) -> Model:
    """Fit a model in service, on the log as it stands now."""
    with naming(key):
        fitter = Fitter(log, stream.child(f"{platform.time}"), oracles_of(platform), read_scores)
        return fitter.fit(spec)


def start_production(config: StudyConfig, stream: Stream) -> LogSource:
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
