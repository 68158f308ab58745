import pytest
from threadpoolctl import threadpool_limits

import recsim_eval
from tests.studies.small import SMALL


@pytest.fixture(scope="session")
def study_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study") / "out"


@pytest.fixture(scope="session")
def study(study_folder):
    with threadpool_limits(2):  # as on a user's machine, where a study must hold BLAS to one itself
        return recsim_eval.run(SMALL, study_folder)
