"""The twin's samplers and measures, against arithmetic, integration and planted truths."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, logit
from scipy.stats import norm

import recsim_eval
from recsim_eval.behaviour.twin import choices
from recsim_eval.behaviour.twin.convergence import Schedule, sample
from recsim_eval.behaviour.twin.likelihoods import Impressions, LogNormal, OrderedLogit
from recsim_eval.behaviour.twin.logging_policy import learn_logging_policy
from recsim_eval.behaviour.twin.mechanisms import intent_in, with_turnover
from recsim_eval.behaviour.twin.parts import Covariates, Utility
from recsim_eval.behaviour.twin.utilities import UtilitySampler
from recsim_eval.core.log import build_log


def log_likelihoods(likelihood, free, utility):
    terms = likelihood.terms(np.array(free))
    return likelihood.evaluate(np.full(len(likelihood.user), utility), terms)[0] + terms.constant


def no_covariates(users, items):
    of_users, of_items = np.zeros((users, 0)), np.zeros((items, 0))
    return Covariates(np.zeros(items), of_users, of_items, np.zeros(0), np.zeros(0, int))


def three_impressions():
    user, item, rank, age = np.array([[0, 0, 0], [0, 1, 0], [2, 1, 1], [0, 3, 0]])
    return Impressions.of(user, item, rank, np.array([False, False, True]), age, top=0.8)


def test_a_pairs_impressions_share_one_like_or_dislike():
    # Clicks per look are 0.5 with a like and 0.1 without, and rank 2 is seen half as often. At an
    # age of 3 days the odds are a quarter: 1 / 4 and 1 / 36.
    found = log_likelihoods(three_impressions(), [logit(0.5), logit(0.2), 1, 0, 1], logit(0.25))
    assert np.exp(found) == pytest.approx(
        [
            0.25 * (1 - 0.4 * 0.5) * 0.8 * 0.5 + 0.75 * (1 - 0.4 * 0.1) * 0.8 * 0.1,
            0.25 * (1 - 0.8 / 5) + 0.75 * (1 - 0.8 / 37),
        ]
    )


def test_ratings_follow_an_ordered_logit():
    ratings = OrderedLogit(*np.tile(np.arange(3), (3, 1)), levels=3, pleased=2)
    low, pleased = expit(-2 - 0.5), expit(0.5)
    found = np.exp(log_likelihoods(ratings, [np.log(2)], 0.5))
    assert found == pytest.approx([low, 1 - low - pleased, pleased])


@pytest.mark.parametrize(
    ("likelihood", "free"),
    [
        (three_impressions(), [0.2, -1, 0.7, 0.3, 0.5]),
        (OrderedLogit(*np.tile(np.arange(4), (3, 1)), levels=4, pleased=2), [0.3, -0.5]),
        (LogNormal(np.arange(3), np.arange(3), np.array([1.0, 2, 4])), [0.4]),
    ],
)
def test_each_gradient_is_that_of_its_likelihood(likelihood, free):
    at, utility = np.array([0.3, *free]), np.full(len(likelihood.user), 0.3)
    expected = approx_fprime(at, lambda x: log_likelihoods(likelihood, x[1:], x[0]).sum(), 1e-3)
    terms = likelihood.terms(at[1:])
    by_utility = likelihood.evaluate(utility, terms)[1].sum()
    found = [by_utility, *likelihood.gradient(utility, terms, at[1:])]
    assert found == pytest.approx(expected, abs=0.02)


def test_the_sampler_gives_the_posterior_that_integration_does():
    # Each user answers yes or no of 30 items that are all alike.
    rng, users, n = np.random.default_rng(0), 1500, 30
    user, item = np.indices((users, n), np.int32).reshape(2, -1)
    yes = rng.random(len(user)) < expit(rng.normal(0.5, 1.5, users))[user]
    log, answers = build_log({"user": user, "item": item}), OrderedLogit(user, item, 1 * yes, 2, 1)
    sampler = UtilitySampler(log, answers, no_covariates(users, n), 0, rng)
    sampler.start()
    draws, convergence = sample(sampler, Schedule(20, 7), lambda share: None)
    own = np.array([d.slopes[0] + d.item_bias.mean() + d.user_bias for d in draws])
    own = own[:, np.bincount(user, yes) == 25]

    grid = np.linspace(-6, 6, 2001)
    density = norm.pdf(grid, 0.5, 1.5) * expit(grid) ** 25 * expit(-grid) ** 5
    mean = np.average(grid, weights=density)
    spread = np.average((grid - mean) ** 2, weights=density) ** 0.5
    assert own.mean() == pytest.approx(mean, abs=0.05)
    assert own.std() == pytest.approx(spread, rel=0.07)
    assert np.mean([d.item_bias.std() for d in draws]) < 0.06
    assert convergence.r_hat < 1.1


class Silent(OrderedLogit):
    """Answers that say nothing."""

    def evaluate(self, utility, terms):
        return 0 * utility, 0 * utility


@pytest.mark.parametrize(("heavy_tails", "of_items"), [(False, 1), (True, 5 / 3)])
def test_with_nothing_to_learn_the_sampler_keeps_to_its_prior(heavy_tails, of_items):
    user, item = np.indices((8, 10), np.int32).reshape(2, -1)
    log, rng = build_log({"user": user, "item": item}), np.random.default_rng(0)
    log.catalogue.category[:] = np.arange(10) % 3
    answers = Silent(user, item, item % 2, 2, 1)
    sampler = UtilitySampler(log, answers, no_covariates(8, 10), 6, rng, heavy_tails)
    sampler.start()
    squares = []
    for _ in range(1000):
        sampler.sweep()
        draw = sampler.draw()
        parts = draw.slopes[0] / 3, draw.user_bias, draw.item_bias, draw.users, draw.items
        squares.append([np.mean(part**2) for part in parts])
    # Each deviation is half-normal, with a mean square of 1. An item adds its category's.
    # Student's t with 5 degrees of freedom has a variance of 5 / 3.
    assert np.mean(squares, axis=0) == pytest.approx([1, 1, of_items + 1, 1, 2 / 6], rel=0.25)


@pytest.mark.parametrize(("drift", "sweeps"), [(0, 40), (1, 300)])
def test_a_chain_stops_once_it_no_longer_drifts(drift, sweeps):
    chain = SimpleNamespace(sweeps=0, summary=lambda: np.array([drift * chain.sweeps]))
    chain.sweep = lambda: setattr(chain, "sweeps", chain.sweeps + 1)
    chain.draw = lambda: chain.sweeps
    draws, convergence = sample(chain, Schedule(20, 7), lambda share: None)
    assert (len(set(draws)), draws[-1], convergence.r_hat > 1.1) == (20, sweeps, drift)


def test_predictability_is_the_root_of_the_share_of_others_who_did_the_same():
    # Three users start at item 0. Two go on to item 1, and each is foretold by the other.
    columns = {
        "user": [0, 0, 1, 1, 2, 2],
        "item": [0, 1, 0, 1, 0, 2],
        "session": [0, 0, 1, 1, 2, 2],
    }
    own = choices.Choices.of(build_log(columns))
    found = choices.predictability(own, own.item)[0]
    assert found[choices.NEXT_IN_SESSION] == pytest.approx(2 / 3 * (1 / 4) ** 0.5)
    assert found[choices.NEXT_LATER] == 0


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
def test_the_logging_policy_is_learnt_from_what_it_showed(recommender, policy, propensities):
    world = {"users": 150, "items": 600, "arrivals": "off", "visits": {"per_day": 2, "spread": 0}}
    logging = {"days": 4, "recommender": recommender, "policy": policy}
    log = recsim_eval.simulate({"world": world, "logging": logging})
    if not propensities:
        log.rows.propensity[:] = np.nan
    learnt = learn_logging_policy(log, 10)
    assert {key: learnt.policy[key] for key in policy} == pytest.approx(policy, abs=0.06)
    if policy["kind"] == "epsilon_greedy":
        lists, user = learnt.lists[0], log.slates.user[0]
        own = lists.item[lists.user == user][np.argsort(-lists.merit[lists.user == user])]
        assert own[:5].tolist() == log.policy.base[0, :5].tolist()


@pytest.mark.parametrize("cause", ["intent", "nothing", "freshness", "mood", "taste"])
def test_intent_is_told_from_its_look_alikes(cause):
    rng, users, items, n, strength = np.random.default_rng(2), 1500, 400, 4, 0.8
    user, session = np.repeat(np.arange(users), 40), np.repeat(np.arange(4 * users), 10)
    item = rng.permuted(np.tile(np.arange(items), (users, 1)), axis=1)[:, :40].ravel()
    day, goal = rng.integers(20, size=4 * users)[session], rng.integers(n, size=4 * users)
    favoured = {
        "intent": item % n == goal[session],
        "nothing": 0 * item,
        "freshness": item % n == day % n,
        "mood": goal[session] == 0,
        "taste": item % n == user % n,
    }
    chance = expit(-2 + strength * n / (n - 1) ** 0.5 * favoured[cause])
    columns = {"user": user, "session": session, "slate": session, "item": item, "time": day}
    log = build_log(columns | {"click": rng.random(len(item)) < chance})
    log.catalogue.category[:] = np.arange(items) % n
    none, shape = no_covariates(users, items), np.array([chance.mean(), chance.mean(), 0, 0, 0])
    draw = Utility(np.zeros(3), np.zeros(users), np.zeros(items), none.users, none.items, shape)
    expected = pytest.approx(strength, abs=0.12) if cause == "intent" else None
    assert intent_in(log, draw, none, top=1) == expected


@pytest.mark.parametrize("recommender", ["als", "item_knn", "click_rate"])
def test_a_ranker_that_retrains_is_not_taken_for_items_that_arrive(recommender):
    world = {"users": 150, "items": 600, "arrivals": "off"}
    logging = {"days": 9, "recommender": recommender, "retrain_days": 1, "policy": "greedy"}
    log = recsim_eval.simulate({"world": world, "logging": logging})
    log.catalogue.release_time[:] = -np.inf
    assert with_turnover(log)[1] is None
