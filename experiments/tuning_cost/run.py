"""What does tuning on NDCG cost online?"""

import sys
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import Criterion, Findings, Mean, Study, dots, main, table, truth

LOGGERS = {"popular logger": {}, "uniform logger (control)": {"logging.policy": "uniform"}}
TUNED_BY = {"tuned on NDCG@10": "ndcg@10", "tuned on recommended": "recommended"}
UNTUNED = "a random point of the grid"


def points(tuned: dict[str, Any]) -> list[dict[str, Any]]:
    grid = tuned["grid"]
    return [
        {"kind": tuned["base"], **dict(zip(grid, values, strict=True))}
        for values in product(*grid.values())
    ]


def losses(study: Study, logger: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """For each model, replicates × ways to choose: true CTR lost against the grid's best."""
    models, candidates = study.setting("candidates"), {}
    for name, tuned in models.items():
        candidates |= {f"{name} {n}": point for n, point in enumerate(points(tuned))}
        candidates |= {f"{name} {by}": tuned | {"by": by} for by in TUNED_BY.values()}
    ctr, found = truth(study.run(logger | {"candidates": candidates})), {}
    for name in models:
        grid = ctr.filter(regex=rf"^{name} \d+$")
        chosen = {way: ctr[f"{name} {by}"] for way, by in TUNED_BY.items()}
        chosen[UNTUNED] = grid.mean(axis=1)
        found[name] = 1 - pd.DataFrame(chosen).div(grid.max(axis=1), axis=0)
    return found


def experiment(study: Study) -> Findings:
    found = {label: losses(study, logger) for label, logger in LOGGERS.items()}
    biased, control = (sum(of.values()) / len(of) for of in found.values())
    ndcg, recommended = TUNED_BY
    extra, saved = (
        Mean.of(biased[ndcg] - control[ndcg]),
        Mean.of(biased[ndcg] - biased[recommended]),
    )
    in_control = Mean.of(control[ndcg]).within(0, 1)
    criteria = [
        Criterion(
            "A popular logger makes tuning on NDCG cost more",
            extra.low > 0,
            f"it loses {Mean.of(biased[ndcg]).within(0, 1):.1%}, which is {extra:+.1%} against "
            "the control",
        ),
        Criterion("Tuning on `recommended` costs less", saved.low > 0, f"it saves {saved:+.1%}"),
        Criterion(
            "In the control, NDCG costs little", in_control.value < 0.03, f"{in_control:.1%}"
        ),
    ]
    columns = {
        label: pd.concat([frame.add_prefix(f"{name}, ") for name, frame in of.items()], axis=1)
        for label, of in found.items()
    }
    return Findings(
        [table("True CTR lost", columns, ".1%", bounds=dict.fromkeys(columns, (0, 1)))],
        criteria,
        dots(columns, "True CTR lost against the grid's best", ".0%", rule=0),
        "What each way to choose settings costs",
    )


if __name__ == "__main__":
    main(experiment, __file__)
