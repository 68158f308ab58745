"""How often the estimators' 95% intervals hold their one-step target. Writes results.md."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.estimate import ratio_estimate
from recsim_eval.core.replay import replay_slates
from recsim_eval.core.stream import Stream
from recsim_eval.ope.evaluator import OffPolicyEvaluator
from recsim_eval.recommenders.base import Fitter
from recsim_eval.studies.logging_period import start_production
from recsim_eval.studies.workers import one_thread

SEED, REPLICATES, LEAST_MATCHED_CLICKS, SLATE_SIZE = 7002, 1010, 200, 4
ESTIMATORS = ("ips", "item_position_ips", "dr")
CASES = {
    "even": (20, {"kind": "uniform"}, "click_rate"),
    "softmax": (40, {"kind": "softmax", "temperature": 1.0}, "item_knn"),
    "skewed": (60, {"kind": "epsilon_greedy", "epsilon": 0.1}, "item_knn"),
}


def study(items, policy, candidate):
    still = {"drift": "off", "boredom": "off", "arrivals": "off"}
    clicks = {"rate": 0.15, "lookalike_penalty": 0}
    return StudyConfig.model_validate(
        {
            "world": {"users": 1500, "items": items, "clicks": clicks, **still},
            "logging": {
                "days": 5,
                "slate_size": SLATE_SIZE,
                "policy": policy,
                # With so few items, that rule would leave busy users with nothing to see.
                "exclude_clicked": items > 50,
            },
            "candidates": {"new": {"kind": candidate}},
            "offline": {
                "split": {"kind": "temporal", "test_fraction": 0.8},
                "position_bias": "privileged",
                "rewards": ["click"],
            },
        }
    )


def replicate(config, stream):
    production = start_production(config, stream)
    log, platform = production.run().before(config.logging.days), production.platform
    train, test = config.offline.split.split(log)
    scorer = Fitter(train, stream.child("fit")).fit(config.candidates["new"])
    slates = replay_slates(scorer, train, test, SLATE_SIZE)
    expected = platform.snapshot().expected_clicks(test.slates.user, slates, platform.gaze)
    users = np.unique(test.slates.user, return_inverse=True)[1]
    per_user = (np.bincount(users, x) for x in (expected.sum(axis=1), test.slates.size))
    target, least, _ = ratio_estimate(*per_user)
    evaluator = OffPolicyEvaluator(
        log, train.n_slates, config.offline, stream.child("panel"), platform.gaze.seen
    )
    found = evaluator.estimate(slates)
    truth = {"target": target, "user_spread": target - least}
    return [{"estimator": name, **truth, **found[name]._asdict()} for name in ESTIMATORS]


def summary(rows):
    above, below = rows["low"] > rows["target"], rows["high"] < rows["target"]
    covered = int((~above & ~below).sum())
    low, high = binomtest(covered, len(rows)).proportion_ci()
    error = rows["value"] / rows["target"] - 1
    # What the intervals would cover without the part of their width that is owed to the users.
    reach = np.where(error > 0, rows["value"] - rows["low"], rows["high"] - rows["value"])
    narrowed = (rows["value"] - rows["target"]) ** 2 <= reach**2 - rows["user_spread"] ** 2
    met = len(rows) >= 1000 and 0.92 <= covered / len(rows) <= 0.98
    return {
        "replicates": f"{len(rows):,}",
        "coverage": f"{covered / len(rows):.1%} ({low:.1%} to {high:.1%})",
        "too high, too low": f"{above.mean():.1%}, {below.mean():.1%}",
        "without user spread": f"{narrowed.mean():.1%}",
        "bias": f"{error.mean():+.1%} ± {1.96 * error.sem():.1%}",
        "matched clicks": f"{rows['matched_clicks'].median():,.0f}",
        "largest weight": f"{rows['max_weight'].median():,.0f}",
        "criterion": "met" if met else "missed",
    }


def main(replicates=REPLICATES):
    lines = []
    for case, settings in CASES.items():
        config, stream = study(*settings), Stream.from_seed(SEED).child(case)
        found = pd.DataFrame(
            row for index in range(replicates) for row in replicate(config, stream.child(index))
        )
        kept = found[found["matched_clicks"] >= LEAST_MATCHED_CLICKS]
        for name, rows in kept.groupby("estimator", sort=False):
            lines.append({"case": f"`{case}`", "estimator": f"`{name}`", **summary(rows)})
        print(f"{case}: done after {time.process_time():.0f} CPU seconds", file=sys.stderr)
    table = pd.DataFrame(lines)
    cells = np.vstack([table.columns, ["---"] * table.shape[1], table.to_numpy()])
    return (
        "# Coverage of 95% intervals\n\nWritten by `run.py`. Clicks and weights are medians.\n\n"
        + "".join(f"| {' | '.join(row)} |\n" for row in cells)
    )


if __name__ == "__main__":
    with one_thread():
        text = main()
    Path(__file__).with_name("results.md").write_text(text, encoding="utf-8")
    print(text)
