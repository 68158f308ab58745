"""Intervals of metrics that are not plain means, against the spread over new sets of users."""

import numpy as np
import pytest

from recsim_eval.offline import formulas
from recsim_eval.offline.formulas import error_differences, rating_error
from recsim_eval.offline.system import Judgements, bands, share

USERS, ITEMS = 200, 300
APPEAL = 1 / np.arange(1, ITEMS + 1)


def popular_items(rng, k):
    return np.argpartition(rng.standard_exponential((USERS, ITEMS)) / APPEAL, k)[:, :k]


def coverage(rng):
    return formulas.coverage(popular_items(rng, 5), np.ones(ITEMS, bool))


def gini(rng):
    return formulas.gini(popular_items(rng, 5), np.ones(ITEMS, bool))


def stratified(rng):
    users = np.repeat(np.arange(USERS), 4)
    answers = Judgements.of_clicks(users, popular_items(rng, 4).ravel(), (USERS, ITEMS))
    ranks = answers.ranks_in(popular_items(rng, 5))
    propensity = APPEAL[answers.item] ** 0.5
    strata = [bands(propensity, propensity, 2) == band for band in (0, 1)]
    counts = np.array([np.bincount(answers.user, inside) for inside in strata])
    found = np.array([np.bincount(answers.user, inside & (ranks > 0)) for inside in strata])
    return formulas.over_strata(np.array(list(map(share, found, counts))), counts)


def rmse(rng):
    users = np.repeat(np.arange(USERS), 8)
    return rating_error(users, rng.normal(size=USERS)[users] + rng.normal(size=len(users)), 2)


@pytest.mark.parametrize("estimate", [coverage, gini, stratified, rmse])
def test_the_interval_covers_the_mean_over_sets_of_as_many_users(estimate):
    rng = np.random.default_rng(0)
    value, low, high = np.array([estimate(rng) for _ in range(300)]).T
    assert np.mean((low <= value.mean()) & (value.mean() <= high)) >= 0.91
    assert np.mean(high - low) < 1.5 * 2 * 1.96 * value.std()


@pytest.mark.parametrize("power", [1, 2])
def test_a_paired_difference_in_rating_error_varies_as_its_parts_say(power):
    rng, found = np.random.default_rng(1), []
    users = np.repeat(np.arange(USERS), np.arange(USERS) % 9 + 1)
    for _ in range(300):
        errors = rng.normal(size=USERS)[users] + rng.normal(size=len(users))
        others = errors + rng.normal(size=USERS)[users] / 2
        parts = error_differences(users, errors, others, power)
        roots = [np.mean(np.abs(own) ** power) ** (1 / power) for own in (errors, others)]
        assert parts.mean() == pytest.approx(roots[0] - roots[1])
        found.append((parts.mean(), parts.std(ddof=1) / USERS**0.5))
    values, stated = np.array(found).T
    assert stated.mean() == pytest.approx(values.std(), rel=0.12)
