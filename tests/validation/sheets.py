"""Generated sheets of past tests."""

import warnings

import numpy as np
import pandas as pd

import recsim_eval


def history(seed=0, tests=30, correlation=0.8, noise=0.5, arms=1):
    """Deltas and true lifts have a spread of 1%. Arms share half of their noise."""
    rng = np.random.default_rng(seed)
    test = np.repeat(np.arange(tests), arms)
    ndcg, scatter, other, own = rng.normal(0, 0.01, (4, len(test)))
    error = noise * rng.lognormal(0, 0.4, tests)[test]
    truth = correlation * ndcg + np.sqrt(1 - correlation**2) * scatter
    ctr = truth + error * (own + rng.normal(0, 0.01, tests)[test]) / np.sqrt(2)
    columns = {"test": test, "ndcg": ndcg, "other": other, "ctr": ctr, "se": 0.01 * error}
    return pd.DataFrame(columns | {"truth": truth})


def validate(sheet, **options):
    noise = {} if {"interval", "p_value"} & options.keys() else {"se": {"ctr": "se"}}
    with warnings.catch_warnings(action="ignore", category=recsim_eval.DataWarning):
        return recsim_eval.validate(sheet, **{"offline": "ndcg", "online": "ctr"} | noise | options)


def first(sheet, **options):
    return validate(sheet, **options).agreement.iloc[0]
