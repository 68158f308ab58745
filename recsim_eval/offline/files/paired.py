"""Paired tests between systems, over the users that both scored."""

from collections.abc import Mapping
from itertools import combinations
from math import nan, sqrt

import numpy as np
import pandas as pd

from recsim_eval.abtest.lifts import holm
from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import Estimate, t_interval

_COLUMNS = ["system", "baseline", "metric", "difference", "low", "high", "users", "p_value"]


def compare(per_user: Mapping[str, Mapping[str, Floats]]) -> pd.DataFrame:
    """Each system less each earlier one. P-values are adjusted over the pairs of one metric."""
    rows = []
    for baseline, system in combinations(per_user, 2):
        for metric, values in per_user[system].items():
            differences = values - per_user[baseline][metric]
            differences = differences[~np.isnan(differences)]
            estimate, p_value = paired_test(differences)
            rows.append((system, baseline, metric, *estimate, len(differences), p_value))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    adjusted = np.empty(len(table))
    for places in table.groupby("metric").indices.values():
        adjusted[places] = holm(table["p_value"].to_numpy(float)[places])
    return table.assign(p_adjusted=adjusted)


def paired_test(differences: Floats) -> tuple[Estimate, float]:
    """Student's t or, when every user differs by the same amount, the sign test.

    >>> paired_test(np.ones(3))[1]
    0.25
    """
    from scipy.special import stdtr

    n = len(differences)
    mean = float(differences.mean()) if n else nan
    if n < 2:
        return Estimate(mean), nan
    if np.ptp(differences) < 1e-12:
        return Estimate(mean), 1.0 if abs(mean) < 1e-12 else 0.5 ** (n - 1)
    error = float(differences.std(ddof=1)) / sqrt(n)
    return t_interval(mean, error, n), 2 * float(stdtr(n - 1, -abs(mean) / error))
