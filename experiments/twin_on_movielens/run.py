"""Sets a twin's simulated offline scores beside the real log's, on MovieLens."""

import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import harness

import recsim_eval

HERE = Path(__file__).resolve().parent
CONFIG = yaml.safe_load((HERE / "config.yaml").read_text("utf-8"))


def findings(result):
    simulated = harness.offline(result, "ndcg@10")
    rows = result.real_offline.query("metric == 'ndcg@10'").set_index("candidate")
    real = rows["value"]
    errors, tau = simulated.mean() / real - 1, simulated.mean().corr(real, "kendall")
    cells = {
        "Real": [f"{harness.Mean(*row):.3f}" for row in rows[["value", "low", "high"]].to_numpy()],
        "Simulated": [f"{harness.Mean.of(simulated[name]):.3f}" for name in real.index],
        "Error": [f"{errors[name]:+.0%}".replace("-", "−") for name in real.index],
    }
    points = pd.DataFrame({"real": real, "simulated": simulated.mean()})
    return harness.Findings(
        [harness.markdown(pd.DataFrame(cells, real.index), "NDCG@10")],
        [
            harness.Criterion(
                "Each simulated score is within 30% of the real one",
                bool(errors.abs().max() <= 0.3),
                f"{(errors.abs() <= 0.3).sum()} of {len(errors)} are, and the furthest is "
                f"{errors.abs().max():.0%} off",
            ),
            harness.Criterion("They come in the real order", tau >= 0.7, f"tau is {tau:.2f}"),
        ],
        harness.scatter(points.rename_axis("candidate").reset_index(), *points, "NDCG@10"),
        "Simulated and real scores",
        "Real intervals are over users, and simulated ones are for the mean over draws.",
    )


if __name__ == "__main__" and (data := harness.public_data("movielens-small")):
    for spec in CONFIG["candidates"].values():
        spec |= {"folder": str(HERE)} if "target" in spec else {}
    with tempfile.TemporaryDirectory() as folder:
        twin = Path(folder, "twin.yaml")
        recsim_eval.calibrate(data / "ratings.csv", twin, items=data / "movies.csv", twin=True)
        result = recsim_eval.run(twin, overrides=CONFIG, workers=harness.workers())
    harness.report(findings(result), __file__)
