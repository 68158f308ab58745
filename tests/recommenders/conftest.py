import pytest

import recsim_eval


@pytest.fixture(scope="package")
def log():
    return recsim_eval.simulate({"world": {"users": 200, "items": 40}, "logging": {"days": 5}})
