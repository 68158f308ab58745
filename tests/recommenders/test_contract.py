"""What every recommender must do. A new member of the family joins by itself."""

from typing import get_args

import numpy as np
import pytest

import recsim_eval
from recsim_eval.core.stream import Stream
from recsim_eval.recommenders.base import Fitter
from recsim_eval.recommenders.spec import AnyRecommender

FROM_OUTSIDE = ("oracle", "python", "file", "learnt", "markov", "session_knn")
SPECS = [
    spec(**({"base": "als"} if "base" in spec.model_fields else {}))
    for spec in get_args(AnyRecommender)
    if spec.model_fields["kind"].default not in FROM_OUTSIDE
]
pytestmark = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.kind)
USERS = np.arange(200)


@pytest.fixture(scope="module")
def log():
    return recsim_eval.simulate({"world": {"users": 200, "items": 40}, "logging": {"days": 5}})


def fit(spec, log):
    return Fitter(log, Stream.from_seed(0)).fit(spec)


def test_every_user_and_item_gets_a_finite_score_even_with_no_history(spec, log):
    for history in (log, log.before(0.01), log.before(0)):
        scores = fit(spec, history).score(USERS)
        assert scores.shape == (200, 40)
        assert np.isfinite(scores).all()


def test_the_same_seed_gives_the_same_model(spec, log):
    assert np.array_equal(fit(spec, log).score(USERS), fit(spec, log).score(USERS))


def test_a_users_scores_depend_on_no_other_call(spec, log):
    model = fit(spec, log)
    whole = model.score(USERS).copy()
    model.score(USERS)[:] = 0
    assert model.score(USERS[::-7]) == pytest.approx(whole[::-7], rel=1e-4, abs=1e-6)


def test_it_says_truly_whether_clicks_alone_suffice(spec, log):
    same = np.array_equal(fit(spec, log).score(USERS), fit(spec, log.clicked_rows()).score(USERS))
    assert same == spec.clicks_suffice
