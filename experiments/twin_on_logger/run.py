"""Sets simulated offline scores beside real ones, on twins of logs whose ranker retrained."""

import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd

import recsim_eval

EXPERIMENTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(EXPERIMENTS), str(EXPERIMENTS / "forecast_arena")]
import cases  # noqa: E402
import harness  # noqa: E402

FIRST_SEED = 3001
LEAN = {"offline": {"k": [10], "rewards": [], "gap_ladder": False}, "online.days": 1}


def errors(result):
    """Relative, for each draw and ordinary candidate."""
    real = result.real_offline.query("metric == 'ndcg@10'").set_index("candidate")["value"]
    real = real.drop("file", errors="ignore")
    return harness.offline(result, "ndcg@10")[real.index] / real - 1


def one_log(kind, seed):
    case = cases.platform(kind, seed).run()
    with tempfile.TemporaryDirectory() as folder:
        config, lists = Path(folder, "twin.yaml"), Path(folder, "lists.csv")
        recsim_eval.calibrate(case.log, config, twin=True)
        result = recsim_eval.run(config, overrides=LEAN, workers=harness.workers())
        # Beside lists from a file, the learnt ranker only replays.
        case.lists["live"].groupby("user").head(1).drop(columns="score").to_csv(lists, index=False)
        beside = {"candidates.file": {"kind": "file", "path": str(lists)}, "replicates": 2}
        replayed = recsim_eval.run(config, overrides=LEAN | beside, workers=harness.workers())
    check = next(check for check in result.verdict.checks if check.name == "model_does_not_fit")
    return check.status, errors(result).mean(), errors(replayed).mean()


def findings(found):
    status = pd.Series({kind: own[0] for kind, own in found.items()})
    twin, replayed = (pd.DataFrame({kind: own[i] for kind, own in found.items()}).T for i in (1, 2))
    cells = twin.map("{:+z.0%}".format).replace("-", "−", regex=True)
    cells["error"] = twin.abs().mean(axis=1).map("{:.0%}".format)
    cells["error, replayed"] = replayed.abs().mean(axis=1).map("{:.0%}".format)
    cells["`model_does_not_fit`"] = status
    error, baseline = (harness.Mean.of(of.abs().mean(axis=1)) for of in (twin, replayed))
    failed = (status == "failed").sum()
    return harness.Findings(
        [harness.markdown(cells, "Kind of log")],
        [
            harness.Criterion(
                "The verdict is seldom withheld", failed <= 2, f"on {failed} of {len(found)} logs"
            ),
            harness.Criterion(
                "Simulated scores are near the real ones",
                error.value <= 0.15,
                f"the error is {error:.0%}, and {baseline:.0%} with replayed lists",
            ),
        ],
        harness.dots({"twin": twin, "replayed": replayed}, "Error in NDCG@10", "+.0%", rule=0),
        "Simulated scores, relative to the real log's",
        "The candidates' columns give the twin's error. Intervals are over logs.",
    )


if __name__ == "__main__" and harness.public_data("kuairec"):
    warnings.simplefilter("ignore", recsim_eval.DataWarning)
    found = {kind: one_log(kind, seed) for seed, kind in enumerate(cases.TUNING, FIRST_SEED)}
    harness.report(findings(found), __file__)
