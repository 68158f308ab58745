from dataclasses import replace

import numpy as np
import pytest

from recsim_eval import fit
from tests.recommenders.helpers import log_of, with_categories


def test_an_item_that_nobody_has_seen_is_scored_by_the_cosine_of_its_features():
    log = with_categories(log_of([[1, 1, 0, 1, 0, 0]]), [0, 0, 0, 1, 1, 2])
    scores = fit({"kind": "content", "popularity": 0}, log).score(np.array([0]))
    assert scores[0] == pytest.approx(np.array([2, 2, 2, 1, 1, 0]) / 5**0.5)


def test_tags_and_numbers_count_and_titles_and_blanks_do_not():
    features = {
        "genres": np.array(["war|comedy", "war", "comedy|war", "comedy", None], object),
        "title": np.array(list("abcde"), object),
        "year": np.array([1990, 2010, np.nan, 1990, 2010]),
    }
    log = replace(log_of([[1, 0, 0, 0, 0]]), item_features=features)
    scores = fit({"kind": "content", "popularity": 0}, log).score(np.array([0]))
    vectors = np.array([[1, 1, -1], [1, 0, 1], [1, 1, 0], [0, 1, -1], [0, 0, 1]])
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert scores[0] == pytest.approx(vectors @ vectors[0])


def test_a_new_user_gets_what_users_with_their_features_clicked():
    clicks = np.array([[1, 0, 0, 0], [0, 0, 1, 0]] * 30 + [[0] * 4] * 2)
    log = with_categories(log_of(clicks), [0, 0, 1, 1])
    log = replace(log, user_features={"country": np.array(["fr", "jp"] * 31, object)})
    assert np.sort(fit("content", log).recommend([60, 61], 2)).tolist() == [[0, 1], [2, 3]]
    blind = fit({"kind": "content", "features": ["category"]}, log).recommend([60, 61], 2)
    assert blind[0].tolist() == blind[1].tolist()
