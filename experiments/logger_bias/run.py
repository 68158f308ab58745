"""NDCG under two loggers, and CTR against retention among clickbait."""

import sys
from pathlib import Path

import pandas as pd
import yaml

import recsim_eval

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import (
    Criterion,
    Findings,
    Mean,
    Overrides,
    Study,
    dots,
    main,
    offline,
    table,
    taus,
    truth,
)

UNIFORM, POPULAR = "uniform logger (control)", "popularity logger"


def run_config(
    study: Study, config: str | Path, condition: Overrides
) -> tuple[recsim_eval.Result, list[str]]:
    overrides = {**yaml.safe_load(study.path.read_text("utf-8")), **study.overrides, **condition}
    result = recsim_eval.run(config, overrides=overrides, workers=study.workers)
    return result, list(result.candidates.query("role == 'ordinary'")["candidate"])


def agreement(study: Study, condition: Overrides) -> pd.Series:
    result, ordinary = run_config(study, study.path.with_name("popularity_logger.yaml"), condition)
    return taus(offline(result, "ndcg@10")[ordinary], truth(result)[ordinary])


def retention_given_up(study: Study, condition: Overrides) -> pd.Series:
    """The relative loss in retention from shipping the CTR winner."""
    result, ordinary = run_config(study, "clickbait", condition)
    ctr, retention = (truth(result, outcome)[ordinary] for outcome in ("ctr", "retention"))
    kept = retention.where(ctr.eq(ctr.max(axis=1), axis=0)).max(axis=1)
    return 1 - kept / retention.max(axis=1)


def experiment(study: Study) -> Findings:
    uniform, popular = agreement(study, {"logging.policy": "uniform"}), agreement(study, {})
    bait = retention_given_up(study, {})
    honest = retention_given_up(study, {"world.catalogue.appeal_quality_correlation": 0.7})
    well, drop = Mean.of(uniform), Mean.of(uniform - popular)
    loss, excess = Mean.of(bait), Mean.of(bait - honest)
    by_logger = {POPULAR: popular.to_frame("NDCG@10"), UNIFORM: uniform.to_frame("NDCG@10")}
    row = "Retention given up by the CTR winner"
    by_world = {"clickbait": bait.to_frame(row), "control": honest.to_frame(row)}
    return Findings(
        [table("Tau with true CTR", by_logger, ".2f"), table("World", by_world, ".1%")],
        [
            Criterion("NDCG works on a uniform log", well.value >= 0.6, f"tau is {well:.2f}"),
            Criterion(
                "It is far worse on a popularity ranker's log",
                drop.value >= 0.5 and drop.low > 0,
                f"tau drops by {drop:.2f}",
            ),
            Criterion(
                "Among clickbait, CTR and retention have different winners",
                bool((bait > 0).all() and loss.low > 0),
                f"they differ in {(bait > 0).sum()} of {len(bait)} replicates, "
                f"at a cost of {loss:.1%}",
            ),
            Criterion("The clickbait is the cause", excess.low > 0, f"it adds {excess:.1%}"),
        ],
        dots(by_logger, "Kendall's tau with true CTR", ".1f", rule=0),
        "The same metric, on two logs of the same worlds",
    )


if __name__ == "__main__":
    main(experiment, __file__)
