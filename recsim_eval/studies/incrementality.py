"""Privileged: the sales that a recommender is credited with, against those that it causes."""

import numpy as np

from recsim_eval.abtest.outcomes import Summary
from recsim_eval.core.estimate import Estimate, mean_estimate, ratio_estimate
from recsim_eval.studies.agreement import as_columns
from recsim_eval.studies.scoring import Record


def incrementality(name: str, clicked: Summary, served: Summary, holdout: Summary) -> list[Record]:
    """From each user's sales after a click, all their sales, and those with no recommender."""
    records = []
    for outcome in ("conversion", "revenue"):
        attributed, total, anyway = (of[outcome].numerator for of in (clicked, served, holdout))
        caused = total - anyway
        incremental, excess = mean_estimate(caused), Estimate(np.nan)
        if incremental.low > 0:  # else the ratio has no bound
            excess = ratio_estimate(attributed - caused, caused)
        records.append(
            {"candidate": name, "outcome": outcome}
            | as_columns("attributed", mean_estimate(attributed).within(0, np.inf))
            | as_columns("incremental", incremental)
            | as_columns("overstatement", excess)
            | as_columns("holdout", mean_estimate(anyway).within(0, np.inf))
        )
    return records
