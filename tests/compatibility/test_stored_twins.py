"""Stored twins keep working. Never regenerate the files in stored/."""

from pathlib import Path

import pandas as pd
import pytest

import recsim_eval

STORED = Path(__file__).with_name("stored")
by_name = {"ids": lambda path: str(path.relative_to(STORED))}


@pytest.mark.parametrize("config", sorted(STORED.glob("*/twins/*.yaml")), **by_name)
def test_a_stored_twin_runs_with_its_own_people_and_real_log(config):
    folder = config.with_suffix(".twin")
    result = recsim_eval.run(config, overrides={"replicates": 1}, workers=1)
    assert list(result.log.user_ids) == list(recsim_eval.read_log(folder / "log.parquet").user_ids)
    assert set(result.real_offline["candidate"]) == set(result.config["candidates"])
    real = pd.read_parquet(folder / "log.parquet")["click"].mean()
    assert result.log.to_pandas()["click"].mean() == pytest.approx(real, rel=0.5)
