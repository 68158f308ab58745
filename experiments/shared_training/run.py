"""Exploration's lift in an A/B test whose arms retrain on each other's traffic."""

import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import Criterion, Findings, Mean, Overrides, Study, dots, main, table

RANKERS = ("click_rate", "item_knn")
TRUE, SHARED, APART = "true lift", "A/B test, shared data", "A/B test, data per arm"


def lifts(study: Study, condition: Overrides) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The true lift and the test's, as replicates × rankers."""
    rows = []
    for kind in RANKERS:
        same = {"logging.recommender": kind, "candidates": {"greedy": kind, "explores": kind}}
        online = study.run({**same, **condition}).online
        rows.append(online.query("outcome == 'ctr' and candidate == 'explores'").assign(kind=kind))
    wide = pd.concat(rows).pivot(index="replicate", columns=["source", "kind"], values="lift")
    return wide["truth"], wide["abtest"]


def for_both(values: pd.DataFrame, holds: Callable[[Mean], bool]) -> tuple[bool, str]:
    found = {kind: Mean.of(values[kind]) for kind in RANKERS}
    evidence = " and ".join(f"{mean:+.1%} for {kind}" for kind, mean in found.items())
    return all(map(holds, found.values())), evidence


def experiment(study: Study) -> Findings:
    true, shared = lifts(study, {"online.training_data": "shared"})
    _, apart = lifts(study, {"online.training_data": "per_arm"})
    true_frozen, frozen = lifts(study, {"online.retrain_days": None})
    pays, truly = for_both(true, lambda mean: mean.low > 0)
    loses, seemingly = for_both(shared, lambda mean: mean.high < 0)
    columns = {TRUE: true, SHARED: shared, APART: apart}
    return Findings(
        [table("Lift in CTR from exploring", columns, "+.1%")],
        [
            Criterion(
                "Shared data undervalues exploration",
                *for_both(shared - true, lambda mean: mean.high < 0),
            ),
            Criterion(
                "Keeping the arms' data apart raises the lift",
                *for_both(apart - shared, lambda mean: mean.low > 0),
            ),
            Criterion(
                "Without retraining there is no error",
                *for_both(frozen - true_frozen, lambda mean: mean.low <= 0 <= mean.high),
            ),
            Criterion(
                "The decision flips",
                pays and loses,
                f"the true lift is {truly}, and the test's is {seemingly}",
            ),
        ],
        dots(columns, "Lift in CTR from 10% random slates", "+.0%", rule=0),
        "What exploration is worth, and what an A/B test says",
    )


if __name__ == "__main__":
    main(experiment, __file__)
