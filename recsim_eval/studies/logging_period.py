"""Sets a config's world and deployed policy running."""

from collections.abc import Callable
from functools import partial

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, Scorer
from recsim_eval.core.stream import Stream
from recsim_eval.engine.deployment import LogSource, Production
from recsim_eval.engine.platform import Platform
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.studies.precomputed import read_scores
from recsim_eval.studies.scoring import naming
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
    settings, luck = config.logging, stream.child("log")
    people = draw_people(config.world, stream.child("world"))
    with naming("world.attention"):
        world = Population.of(people, config.world, settings.slate_size, luck)
    platform = Platform.open(world, settings.slate_size, settings.exclude_clicked, luck)
    with naming("logging.policy"):
        production = Production(platform, settings.policy.start(settings.slate_size), settings.days)
    trainer = partial(refit, "logging.recommender", settings.recommender, stream.child("logger"))
    production.train(trainer, settings.warmup_days, settings.retrain_days)
    return production
