"""Intervals of metrics that are not plain means, against the spread over new sets of users."""

import numpy as np
import pytest

from recsim_eval.offline import beyond
from recsim_eval.offline.debiased import PopularityCorrection
from recsim_eval.offline.hits import Judgements, share
from recsim_eval.offline.intervals import rating_error

USERS, ITEMS = 200, 300
APPEAL = 1 / np.arange(1, ITEMS + 1)


def popular_items(rng, k):
    return np.argpartition(rng.standard_exponential((USERS, ITEMS)) / APPEAL, k)[:, :k]


def coverage(rng):
    return beyond.coverage(popular_items(rng, 5), np.ones(ITEMS, bool))


def gini(rng):
    return beyond.gini(popular_items(rng, 5), np.ones(ITEMS, bool))


def stratified(rng):
    users = np.repeat(np.arange(USERS), 4)
    answers = Judgements.of_clicks(users, popular_items(rng, 4).ravel(), (USERS, ITEMS))
    ranks = answers.ranks_in(popular_items(rng, 5))
    correction = PopularityCorrection(answers, (1000 * APPEAL).astype(int), 0.5, 2)

    def recall(band):
        return share(np.bincount(band.user, band.relevant & (ranks > 0)), band.n_relevant)

    return correction.stratified(recall, np.ones(USERS, bool))


def rmse(rng):
    users = np.repeat(np.arange(USERS), 8)
    return rating_error(users, rng.normal(size=USERS)[users] + rng.normal(size=len(users)), 2)


@pytest.mark.parametrize("estimate", [coverage, gini, stratified, rmse])
def test_the_interval_covers_the_mean_over_sets_of_as_many_users(estimate):
    rng = np.random.default_rng(0)
    value, low, high = np.array([estimate(rng) for _ in range(300)]).T
    assert np.mean((low <= value.mean()) & (value.mean() <= high)) >= 0.91
    assert np.mean(high - low) < 1.5 * 2 * 1.96 * value.std()
