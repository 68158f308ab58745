"""What only a study on a twin does: score the real log, and try the other assumption on clicks."""

from dataclasses import replace

import pandas as pd

from recsim_eval.abtest.simulated import summarise
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import collecting, warn
from recsim_eval.core.stream import Stream
from recsim_eval.recommenders.base import Fitter
from recsim_eval.recommenders.baselines import Random
from recsim_eval.recommenders.outside import Learnt
from recsim_eval.studies.logging_period import oracles_of, start_production
from recsim_eval.studies.online import differences, truth_table
from recsim_eval.studies.precomputed import read_scores
from recsim_eval.studies.scoring import OfflineStudy, naming
from recsim_eval.studies.trials import Trials, online_policies
from recsim_eval.worlds.twin.folder import StoredTwin

_CHANCE = ""  # a name that no candidate can have


def score_on_real_log(config: StudyConfig) -> dict[str, pd.DataFrame]:
    """The candidates' scores and a random order's, with the study's own split and metrics.

    An oracle has no truth to read there, and the learnt ranker has seen the test period.
    """
    assert config.world.twin is not None
    stored = StoredTwin.open(config.world.twin.location)
    log = replace(stored.log, exclude_clicked=config.logging.exclude_clicked)
    settings = config.offline.model_copy(update={"rewards": ()})
    candidates = {
        name: spec
        for name, spec in config.candidates.items()
        if spec.role != "privileged" and not isinstance(spec, Learnt)
    }
    try:
        with collecting():  # whatever the models warn of, they did on the simulated log too
            offline = OfflineStudy(log, settings, Stream.from_seed(config.seed).child("real"), 0)
            for name, spec in (candidates | {_CHANCE: Random()}).items():
                offline.add(name, spec)
    except InputError as error:
        warn("no_real_scores", f"The candidates could not be scored on the real log: {error}")
        return {}
    scores = pd.DataFrame(offline.scores)
    by_chance = scores["candidate"] == _CHANCE
    return {"real_offline": scores[~by_chance].copy(), "_real_chance": scores[by_chance].copy()}


def convergence(config: StudyConfig) -> pd.DataFrame:
    """R-hat for each part of the twin's fit. A twin of an earlier release has none."""
    assert config.world.twin is not None
    r_hat = StoredTwin.open(config.world.twin.location).about.r_hat
    return pd.DataFrame({"part": list(r_hat), "r_hat": list(r_hat.values())})


def under_other_assumption(trials: Trials, stream: Stream) -> dict[str, pd.DataFrame]:
    """Privileged: the replicate's truth, had clicks followed the other of ratings and choices."""
    config = _with_other_assumption(trials.config)
    production = start_production(config, stream)
    unfinished, platform = production.run(), production.platform
    log = unfinished.before(float(config.logging.days))
    train = config.offline.split.split(log).train
    fitter = Fitter(train, stream.child("fit"), oracles_of(platform), read_scores)
    other = replace(
        trials,
        config=config,
        platform=platform,
        policies=online_policies(config, log, train, stream),
        recorder=production.recorder,
        past=unfinished if config.online.retrain_days else None,
    )
    forks = {}
    for name, spec in config.candidates.items():
        # People's own choices are the same under either assumption, and so are models of them.
        is_the_same = config.is_self_selected and spec.role != "privileged"
        with naming(f"candidates.{name}"):
            own = other if is_the_same else other.joined_by(name, spec, fitter.fit(spec))
            forks[name] = summarise(own.everyone(name, own.shortlist(name, own.users), "truth"))
    trials.platform.served[0] += platform.served[0]
    return {
        "other_assumption": truth_table(forks, config.control),
        "_other_differences": differences(forks),
    }


def _with_other_assumption(config: StudyConfig) -> StudyConfig:
    assert config.world.twin is not None
    other = "choices" if config.world.twin.clicks_follow == "ratings" else "ratings"
    twin = config.world.twin.model_copy(update={"clicks_follow": other})
    return config.model_copy(update={"world": config.world.model_copy(update={"twin": twin})})
