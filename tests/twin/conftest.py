"""People whose truth is known, and the twins of two of their logs."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import recsim_eval

USERS, ITEMS, PICKS = 240, 80, 12


def with_ids(log):
    rows = log.to_pandas()
    return rows.assign(user=log.user_ids[rows["user"]], item=log.item_ids[rows["item"]])


def twin_of(rows, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", recsim_eval.DataWarning)
        return recsim_eval.calibrate(rows, path, twin=True, **options)


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    """A popularity ranker's log of people with known likes, and its twin."""
    folder, rng = tmp_path_factory.mktemp("shown"), np.random.default_rng(0)
    appeal = rng.normal(-1.5, 1.2, ITEMS)
    likes = rng.random((USERS, ITEMS)) < expit(appeal + rng.normal(0, 0.5, (USERS, 1)))
    answers = pd.DataFrame(
        [(f"u{u}", f"i{i}", int(like)) for (u, i), like in np.ndenumerate(likes)],
        columns=["user", "item", "rating"],
    )
    answers.to_csv(folder / "answers.csv", index=False)
    world = {"matrix": str(folder / "answers.csv"), "arrivals": "off", "ratings": "off"}
    logging = {"days": 6, "slate_size": 5, "retrain_days": 3, "policy": {"epsilon": 0.3}}
    config = {"world": world | {"conversions": "off"}, "logging": logging}
    rows = with_ids(recsim_eval.simulate(config))
    calibration = twin_of(rows, folder / "twin.yaml")
    return SimpleNamespace(
        likes=likes, config=config, rows=rows, path=folder / "twin.yaml", calibration=calibration
    )


@pytest.fixture(scope="session")
def chosen(tmp_path_factory):
    """Two camps pick from their own halves. Fame draws picks, and an unrelated quality pleases."""
    folder, rng = tmp_path_factory.mktemp("chosen"), np.random.default_rng(1)
    fame, quality = rng.normal(size=(2, ITEMS))
    own_half = np.arange(USERS)[:, None] % 2 == np.arange(ITEMS) % 2
    item = np.argsort(-(fame + 3 * own_half + rng.gumbel(size=(USERS, ITEMS))))[:, :PICKS].ravel()
    rating = 1 + np.digitize(2 * quality[item] + rng.logistic(size=len(item)), [-3, -1, 0.5, 2])
    rows = pd.DataFrame(
        {
            "user": [f"u{user}" for user in np.repeat(np.arange(USERS), PICKS)],
            "item": [f"i{index}" for index in item],
            "rating": rating,
            "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(item)), "D"),
        }
    )
    calibration = twin_of(rows, folder / "twin.yaml")
    return SimpleNamespace(
        quality=quality, rows=rows, path=folder / "twin.yaml", calibration=calibration
    )
