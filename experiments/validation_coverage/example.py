"""Writes the packaged example sheet. Its numbers are drawn here, and describe no real product."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

SHEET = Path(__file__).parents[2] / "recsim_eval" / "validation" / "past-tests.csv"
TITLE = "SIMULATED example of past A/B tests (not a real product)\n\n"


def sheet(rng, tests=30):
    """CTR follows NDCG at 0.8, recall at 0.6 and coverage not at all. Retention follows nothing."""
    test = np.repeat(np.arange(tests), rng.choice([1, 2, 3], tests, p=[0.6, 0.3, 0.1]))

    def draw():
        return (rng.normal(size=tests)[test] + rng.normal(size=len(test))) / np.sqrt(2)

    ndcg, error = draw(), 0.005 * rng.lognormal(0, 0.4, tests)[test]
    ctr = 0.003 + 0.012 * (0.8 * ndcg + 0.6 * draw()) + error * draw()
    retention = 0.002 * draw() + 0.3 * error * draw()
    p_values = 2 * stats.norm.sf(np.abs(retention) / (0.3 * error))
    changes = {
        "ndcg": 0.015 + 0.03 * ndcg,
        "recall": 0.01 + 0.025 * (0.75 * ndcg + np.sqrt(1 - 0.75**2) * draw()),
        "coverage": 0.08 * draw(),
    }
    return pd.DataFrame(
        {
            "test": [f"simulated-{number + 1:02}" for number in test],
            "arm": pd.Series(test).groupby(test).cumcount().map("BCD".__getitem__),
            **{name: [f"{x:+.1%}" for x in values] for name, values in changes.items()},
            "ctr": [f"{x:+.2%}" for x in ctr],
            "ctr_se": [f"{x:.2%}" for x in error],
            "retention": [f"{x:+.2%}" for x in retention],
            "retention_p": ["<0.001" if p < 0.001 else f"{p:.3f}" for p in p_values],
        }
    )


if __name__ == "__main__":
    rows = sheet(np.random.default_rng(0))
    rows.loc[:2, ["retention", "retention_p"]] = ""  # not yet measured in the first tests
    SHEET.write_text(TITLE + rows.to_csv(index=False, lineterminator="\n"), "utf-8")
