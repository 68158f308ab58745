"""Sets calibrated and default worlds' logs beside MovieLens and Open Bandit. See README.md."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import harness

import recsim_eval

SEEDS = (1, 2, 3)
HALVES = 200
WORLDS = ("calibrated", "default")


def gini(counts):
    """Half the mean absolute difference, over the mean."""
    ordered = np.sort(counts.to_numpy(float))
    return 1 + 1 / len(ordered) - 2 * ordered.cumsum().sum() / ordered.sum() / len(ordered)


def of_clicks(rows, real_size, rng):
    clicks = rows[rows["click"] == 1]
    activity = clicks["user"].value_counts()
    return {
        "clicks per user, median": activity.median(),
        "clicks per user, 90th percentile": activity.quantile(0.9),
        "item Gini of clicks": gini(clicks["item"].value_counts()),
    }


def of_showings(rows, real_size, rng):
    sample = rows["item"].sample(min(real_size, len(rows)), random_state=rng)
    return {
        "click rate": rows["click"].mean(),
        "item Gini of exposure": gini(sample.value_counts()),
    }


LOGS = {
    "movielens-small/ratings.csv": of_clicks,
    "open-bandit/bts.csv": of_showings,
    "open-bandit/random.csv": of_showings,
}


def rows_of(log):
    return log.to_pandas()[["user", "item", "click"]]


def compare(name, measure, default_logs):
    rng, started = np.random.default_rng(0), time.process_time()
    calibration = recsim_eval.calibrate(harness.public_data(name))
    print(f"{name}: calibrated in {time.process_time() - started:.0f} CPU seconds")
    log = recsim_eval.read_log(harness.public_data(name))
    rows = rows_of(log)

    def over(logs):
        return pd.DataFrame(measure(each, len(rows), rng) for each in logs)

    def half():
        return rows[(rng.permutation(log.n_users) < log.n_users // 2)[rows["user"]]]

    real, error = over([rows]).iloc[0], 1.96 * over(half() for _ in range(HALVES)).std()
    table = pd.DataFrame({"log": name, "real": real, "low": real - error, "high": real + error})
    config = calibration.config
    own_logs = (rows_of(recsim_eval.simulate(config, overrides={"seed": seed})) for seed in SEEDS)
    for world, found in (("calibrated", over(own_logs)), ("default", over(default_logs))):
        table[world], table[f"{world}_sd"] = found.mean(), found.std()
        table[f"{world}_passes"] = (found.mean() - real).abs() <= np.maximum(0.1 * real, error)
    held_out = calibration.checks.set_index("statistic")[["real", "simulated", "verdict"]]
    return table.join(held_out.add_prefix("held_out_")).rename_axis("statistic").reset_index()


def findings(table):
    table.index = table["log"].str.removesuffix(".csv") + ": " + table["statistic"]
    short = table[["real", "low", "high", "calibrated", "calibrated_sd", "default"]].join(
        table[["held_out_real", "held_out_simulated"]]
    )
    text = short.map("{:.3g}".format)
    cells = {
        "Real (95% interval)": text["real"] + " (" + text["low"] + " to " + text["high"] + ")",
        "Calibrated (sd)": text["calibrated"] + " (" + text["calibrated_sd"] + ")",
        "Default": text["default"],
        "Held out: real, simulated": text["held_out_real"] + ", " + text["held_out_simulated"],
        "Its verdict": table["held_out_verdict"],
    }
    passes, kept = table["calibrated_passes"], table["held_out_verdict"] != "differs"
    fails = ~table.groupby("log")["default_passes"].all()
    ratios = {world: (table[world] / table["real"]).to_frame().T for world in WORLDS}
    return harness.Findings(
        [harness.markdown(pd.DataFrame(cells), "Statistic")],
        [
            harness.Criterion(claim, bool(met.all()), f"{met.sum()} of {len(met)} {units}")
            for claim, met, units in (
                ("The calibrated world matches", passes, "statistics do"),
                ("The default world does not", fails, "logs show that"),
                ("The fit carries over to held-out halves", kept, "statistics do"),
            )
        ],
        harness.dots(ratios, "Simulated over real", "~g", rule=1),
        "Each statistic, relative to the real log's",
        "The standard deviation is over the three seeds.",
    )


if __name__ == "__main__" and all(map(harness.public_data, LOGS)):
    default_logs = [rows_of(recsim_eval.simulate({"seed": seed})) for seed in SEEDS]
    tables = [compare(name, measure, default_logs) for name, measure in LOGS.items()]
    harness.report(findings(pd.concat(tables, ignore_index=True)), __file__)
