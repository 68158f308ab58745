"""What every recommender must do. A new member of the family joins by itself."""

from typing import get_args

import numpy as np
import pytest

import recsim_eval
from recsim_eval.recommenders.spec import AnyRecommender

# These need a world, a file, a class or a study, and have tests of their own.
APART = ("oracle", "python", "file", "learnt", "tuned")
WITHIN = {"base": "item_knn", "retrieve": "item_knn", "rank": "popularity"}
SPECS = [
    spec(**{key: kind for key, kind in WITHIN.items() if key in spec.model_fields})
    for spec in get_args(AnyRecommender)
    if spec.model_fields["kind"].default not in APART
]
pytestmark = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.kind)
USERS = np.arange(200)


def fit(spec, log):
    return recsim_eval.fit(spec.model_dump(), log)


def test_every_user_gets_a_full_list_even_with_no_history(spec, log):
    for history in (log, log.before(0.01), log.before(0)):
        model = fit(spec, history)
        scores, open_to = model.score(USERS), history.click_matrix().toarray() == 0
        assert scores.shape == (200, 40)
        assert np.isfinite(scores[open_to]).all()
        lists = model.recommend(USERS, 5)
        assert (lists >= 0).all()
        assert np.take_along_axis(open_to, lists, axis=1).all()


def test_the_same_seed_gives_the_same_model(spec, log):
    assert np.array_equal(fit(spec, log).score(USERS), fit(spec, log).score(USERS))


def test_a_users_scores_depend_on_no_other_call(spec, log):
    model = fit(spec, log)
    whole = model.score(USERS).copy()
    model.score(USERS)[:] = 0
    assert model.score(USERS[::-7]) == pytest.approx(whole[::-7], rel=1e-4, abs=1e-6)


def test_it_says_truly_whether_clicks_alone_suffice(spec, log):
    early = log.before(1)
    same = np.array_equal(*(fit(spec, part).score(USERS) for part in (early, early.clicked_rows())))
    assert same == spec.clicks_suffice
