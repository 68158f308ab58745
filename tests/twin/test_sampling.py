"""The twin's samplers and measures, against arithmetic and numerical integration."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

import recsim_eval
from recsim_eval.calibration.twin.causes import intent_in
from recsim_eval.calibration.twin.logger import learn_logger
from recsim_eval.calibration.twin.observations import Grades, Pairs, Showings
from recsim_eval.calibration.twin.slicing import Grouping, chances, redraw
from recsim_eval.core.log_builder import build_log
from recsim_eval.worlds.twin.parts import Leaning, Link


def likelihoods(observations, free, leaning):
    table, factor = observations.table(np.array(free))
    kinds = observations.pairs.kind
    return chances(np.full(len(kinds), leaning), kinds, table) * np.exp(factor[kinds])


def test_a_pairs_showings_share_one_like_or_dislike():
    user, item, rank = np.array([[0, 0, 0], [0, 1, 0], [2, 1, 1]])
    showings = Showings.of(user, item, rank, np.array([False, False, True]), top=0.8)
    # Clicks per look are 0.5 with a like and 0.1 without, and rank 2 is seen half as often.
    found = likelihoods(showings, [logit(0.5), logit(0.2), 1.0], leaning=logit(0.25))
    assert found == pytest.approx(
        [
            0.25 * (1 - 0.4 * 0.5) * 0.8 * 0.5 + 0.75 * (1 - 0.4 * 0.1) * 0.8 * 0.1,
            0.25 * (1 - 0.8 * 0.5) + 0.75 * (1 - 0.8 * 0.1),
        ]
    )


def test_ratings_follow_an_ordered_logit():
    grades = Grades(Pairs(*np.tile(np.arange(3, dtype=np.int32), (3, 1))), levels=3, pleased=2)
    low, pleased = expit(-2 - 0.5), expit(0.5)
    assert likelihoods(grades, [np.log(2)], 0.5) == pytest.approx([low, 1 - low - pleased, pleased])


def test_slice_sampling_gives_the_posterior_that_integration_does():
    owners, kinds = 4000, np.array([1] * 25 + [0] * 5, np.int32)
    owner, kind = np.repeat(np.arange(owners), len(kinds)), np.tile(kinds, owners)
    group = Grouping.of(owner, owners, owner, kind)
    table = Grades(Pairs(owner, owner, kind), 2, 1).table(np.zeros(0))[0]
    bias, leaning, rng = np.zeros((owners, 1)), np.zeros(len(kind)), np.random.default_rng(0)
    for _ in range(25):
        redraw(bias, np.zeros((0, 1)), 1.5, group, leaning, table, 0.25, rng)

    grid = np.linspace(-6, 6, 2001)
    density = norm.pdf(grid, 0, 1.5) * expit(grid) ** 25 * expit(-grid) ** 5
    mean = np.average(grid, weights=density)
    spread = np.average((grid - mean) ** 2, weights=density) ** 0.5
    assert bias.mean() == pytest.approx(mean, abs=4 * spread / owners**0.5)
    assert bias.std() == pytest.approx(spread, rel=0.05)
    assert leaning == pytest.approx(bias[owner, 0])


@pytest.mark.parametrize("propensities", [True, False])
@pytest.mark.parametrize(
    ("recommender", "policy"),
    [
        ("popularity", {"kind": "epsilon_greedy", "epsilon": 0.25}),
        ("random", {"kind": "epsilon_greedy", "epsilon": 0.25}),
        ("popularity", {"kind": "softmax", "temperature": 0.7, "epsilon": 0}),
        ("popularity", {"kind": "uniform"}),
    ],
)
def test_the_deployed_policy_is_learnt_from_what_it_showed(recommender, policy, propensities):
    world = {"users": 150, "items": 600, "arrivals": "off", "visits": {"per_day": 2, "spread": 0}}
    logging = {"days": 4, "recommender": recommender, "policy": policy}
    log = recsim_eval.simulate({"world": world, "logging": logging})
    if not propensities:
        log.rows.propensity[:] = np.nan
    learnt = learn_logger(log, 10)
    assert {key: learnt.policy[key] for key in policy} == pytest.approx(policy, abs=0.06)
    if policy["kind"] == "epsilon_greedy":
        habit, user = learnt.habits[0], log.slates.user[0]
        own = habit.item[habit.user == user][np.argsort(-habit.merit[habit.user == user])]
        assert own[:5].tolist() == log.policy.base[0, :5].tolist()


@pytest.mark.parametrize("strength", [0, 0.8])
def test_intent_is_measured_where_it_is_and_only_there(strength):
    rng, users, items, n = np.random.default_rng(2), 1500, 400, 4
    user, session = np.repeat(np.arange(users), 40), np.repeat(np.arange(4 * users), 10)
    item = rng.permuted(np.tile(np.arange(items), (users, 1)), axis=1)[:, :40].ravel()
    on_goal = item % n == rng.integers(n, size=4 * users)[session]
    chance = expit(-2 + strength * n / (n - 1) ** 0.5 * on_goal)
    columns = {"user": user, "session": session, "item": item}
    log = build_log(columns | {"click": rng.random(len(item)) < chance})
    log.catalogue.category[:] = np.arange(items) % n
    of_users, of_items = np.zeros((users, 0)), np.zeros((items, 0))
    shape = np.array([chance.mean(), chance.mean(), 0, 0])
    draw = Leaning(np.zeros(3), np.zeros(users), np.zeros(items), of_users, of_items, shape)
    link = Link(np.zeros(items), of_users, of_items, np.zeros(0), np.zeros(0, int))
    assert (intent_in(log, [draw], link, top=1) or 0) == pytest.approx(strength, abs=0.1)
