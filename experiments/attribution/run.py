"""Conversions that follow a click, against those that a holdout shows to be caused."""

import sys
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import Criterion, Findings, Mean, Study, by_candidate, dots, main, table

LOW, HIGH, CONTROL = "30% organic", "90% organic", "bought at once (control)"
CONDITIONS = {
    LOW: {"share": 0.3},
    "60% organic": {"share": 0.6},
    HIGH: {"share": 0.9},
    CONTROL: {"share": 0.9, "delay_days": 0.001},
}


def conversions(study: Study, organic: dict[str, float]) -> list[pd.DataFrame]:
    """Attributed and incremental, as replicates × candidates."""
    rows = study.run({"world.organic": organic}).incrementality.query("outcome == 'conversion'")
    return [by_candidate(rows.assign(value=rows[kind])) for kind in ("attributed", "incremental")]


def experiment(study: Study) -> Findings:
    found = {name: conversions(study, organic) for name, organic in CONDITIONS.items()}
    excess = {name: credited / caused - 1 for name, (credited, caused) in found.items()}
    deployed = {name: Mean.of(frame["als"]) for name, frame in excess.items()}
    control = deployed.pop(CONTROL)
    growth = Mean.of(excess[HIGH]["als"] - excess[LOW]["als"])
    obvious = Mean.of(excess[HIGH]["popular"] - excess[HIGH]["als-novel"])
    credited, caused = found[HIGH]
    shipped = caused.where(credited.eq(credited.max(axis=1), axis=0)).mean(axis=1)
    lost = Mean.of(1 - shipped / caused.max(axis=1))
    return Findings(
        [table("Overstatement", excess, ".1%")],
        [
            Criterion(
                "Attribution overstates",
                all(mean.low > 0 for mean in deployed.values()),
                ", ".join(f"by {mean:.1%} at {name}" for name, mean in deployed.items()),
            ),
            Criterion("More so as more is organic", growth.low > 0, f"it adds {growth:.1%}"),
            Criterion(
                "Getting in first is the cause",
                abs(control.value) <= 0.01,
                f"the control's is {control:.1%}",
            ),
            Criterion(
                "Obvious recommendations are flattered most",
                obvious.low > 0,
                f"the difference is {obvious:.1%}",
            ),
            Criterion("It ships the wrong candidate", lost.low > 0, f"that costs {lost:.1%}"),
        ],
        dots(excess, "Attributed over incremental conversions, less 1", ".0%", rule=0),
        "Credit taken for sales that would have happened anyway",
    )


if __name__ == "__main__":
    main(experiment, __file__)
