"""Runs the benchmark's worlds, and gives a row for each replicate and candidate."""

import sys
from dataclasses import replace
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import yaml

import recsim_eval
from recsim_eval.config.load import load_config
from recsim_eval.forecasting.recommended import Recommended
from recsim_eval.ope.evaluator import OffPolicyEvaluator
from recsim_eval.studies.scoring import OfflineStudy, replicate_stream

HERE = Path(__file__).resolve().parent
KEYS = ["replicate", "candidate"]
CLICKBAIT_SEEDS = range(9200, 9210)


def data(path):
    return str(harness.public_data(path).resolve())


def overrides_of(world):
    if files := world.get("calibrate"):
        fitted = recsim_eval.calibrate(data(files["log"]), items=data(files["items"])).config
        days = fitted["online"]["days"]
        return {"world": fitted["world"], "logging": fitted["logging"], "online.days": days}
    if matrix := world.get("world", {}).get("matrix"):
        return {"world": world["world"] | {"matrix": matrix | {"path": data(matrix["path"])}}}
    return world


def scores_and_truth(result):
    truth = result.online[result.online["source"] == "truth"]
    return result.offline.pivot(index=KEYS, columns="metric", values="value").join(
        truth.pivot(index=KEYS, columns="outcome", values="value").add_prefix("true ")
    )


def one_world(overrides):
    result = recsim_eval.run(HERE / "config.yaml", overrides=overrides, workers=harness.workers())
    estimators = result["estimators"]
    own = estimators[estimators["metric"] == "recommended"].set_index(KEYS)
    found = scores_and_truth(result)[["true ctr", "ndcg@10", *estimators["metric"].unique()]]
    found = found.join(own[["low", "high", "lift_low", "lift_high", "warning_codes"]])
    return found.assign(exploration=result.config["logging"]["policy"]["epsilon"]).reset_index()


def worlds():
    tables = []
    for side, kinds in yaml.safe_load((HERE / "worlds.yaml").read_text("utf-8")).items():
        for kind, world in kinds.items():
            tables.append(one_world(overrides_of(world)).assign(side=side, kind=kind))
            print(f"{kind}: done", file=sys.stderr)
    return pd.concat(tables)


def click_rate():
    """A ranking by click rate, where cascade attention meets a popularity logger."""
    field = yaml.safe_load((HERE / "config.yaml").read_text("utf-8"))["candidates"]
    overrides = {
        "seed": 9300,
        "replicates": 20,
        "world.attention": {"kind": "cascade"},
        "logging.policy": {"kind": "epsilon_greedy", "epsilon": 0.15},
        "candidates": {name: field[name] for name in ("popular", "click-rate", "als")},
        "offline.extra_estimators": [],
        "online.control": "popular",
    }
    return one_world(overrides)


def one_clickbait(overrides):
    """The ordinary candidates' forecasts, and the same from a log whose ratings are shuffled."""
    overrides = {**overrides, "replicates": 1, "offline.gap_ladder": False}
    result, config = (
        recsim_eval.run("clickbait", overrides=overrides),
        load_config("clickbait", overrides),
    )
    log, stream = recsim_eval.simulate(result.config), replicate_stream(config.seed, 0)
    study = OfflineStudy(log, config.offline.model_copy(update={"rewards": ()}), stream, 0)
    rating = np.random.default_rng(config.seed).permutation(log.responses.rating)
    shuffled = replace(log, responses=log.responses._replace(rating=rating))
    evaluator = OffPolicyEvaluator(
        shuffled, study.split.train.n_slates, config.offline, stream, None, config.online.days
    )
    ordinary = {name: spec for name, spec in config.candidates.items() if spec.role == "ordinary"}
    recommended = Recommended(evaluator, config.online.days)
    for name, spec in ordinary.items():
        study.add(name, spec)
        recommended.add(name, study.scorers[name])
    found, rows = scores_and_truth(result).loc[0], []
    for name, blind in recommended.estimates().items():
        row = {"replicate": config.seed, "candidate": name}
        row |= found.loc[name, ["ndcg@10", "recommended", "dm:conversion"]].to_dict()
        for outcome in ("retention", "conversion"):
            own = f"recommended:{outcome}"
            row |= found.loc[name, [f"true {outcome}", own]].to_dict()
            row[f"{own}, ratings shuffled"] = blind[own].value
        rows.append(row)
    return pd.DataFrame(rows)


def clickbait():
    return pd.concat(one_clickbait({"seed": seed}) for seed in CLICKBAIT_SEEDS)
