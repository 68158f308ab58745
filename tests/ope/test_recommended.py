from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from recsim_eval.core.stream import Stream
from recsim_eval.ope.depletion import play
from recsim_eval.ope.estimators import direct, doubly_robust, shrunk
from recsim_eval.ope.evaluator import OffPolicyEvaluator
from recsim_eval.ope.evidence import Evidence
from recsim_eval.ope.rates import shrunk_rates
from recsim_eval.ope.relevance import RewardModel
from recsim_eval.ope.spec import EstimatorSettings

THETA = np.array([1.0, 0.5])


def evidence(rows, weight, rate):
    """A model that expects a CTR of 10%, and matched rows that are clicked at `rate`."""
    ones, clicks = np.ones(rows), (np.arange(rows) < rate * rows).astype(float)
    shown = weight * ones
    return Evidence(
        shown, shown, shown / 10, np.arange(rows), shown, ones, clicks, clicks, ones / 10,
        model_variance=0.0, personal=True, typical_reward=1.0,
    )  # fmt: skip


def test_much_evidence_overrules_the_model_and_little_does_not():
    much, little = evidence(1_000_000, 1, 0.12), evidence(50, 500, 0.12)
    assert (direct(little).value, doubly_robust(little).value) == pytest.approx((0.1, 0.12))
    assert shrunk(much).value == pytest.approx(0.12, abs=1e-4)
    assert shrunk(little).value == pytest.approx(0.1, abs=1e-3)


def test_a_little_evidence_is_enough_when_the_model_is_far_out():
    assert shrunk(evidence(50, 500, 0.6)).value == pytest.approx(0.6, abs=0.02)


def test_shrunk_rates_come_close_to_the_posterior_under_the_true_prior():
    rng = np.random.default_rng(0)
    trials = rng.uniform(0, 200, 5000)
    events = rng.poisson(rng.gamma(4, 0.05 / 4, 5000) * trials).astype(float)
    assert shrunk_rates(events, trials).mean == pytest.approx(
        (4 + events) / (80 + trials), rel=0.03
    )


def test_the_reward_model_learns_tastes_from_the_training_period(draw_log):
    likes = np.arange(400)[:, None] % 2 == np.arange(12) % 2
    log = draw_log(0, 30_000, np.where(likes, 0.4, 0.05), THETA, [0, 1], 1.0)
    model = RewardModel(log, 25_000, THETA, Stream.from_seed(0))
    found = model.relevance(*np.indices(likes.shape).reshape(2, -1)).reshape(likes.shape)
    assert (found[likes].mean(), found[~likes].mean()) == pytest.approx((0.4, 0.05), abs=0.03)


def test_playing_a_ranking_agrees_with_serving_it_slate_by_slate():
    rng, relevance = np.random.default_rng(1), np.array([0.08, 0.005, 0.06, 0.02, 0.04, 0.0, 0.0])
    served = np.zeros(7)
    for luck in rng.random((3000, 40, 2)):
        queue = list(range(7))
        for draws in luck:
            for item in np.array(queue[:2])[draws < THETA * relevance[queue[:2]]]:
                served[item] += 1 / 3000
                queue.remove(item)
    patience = rng.exponential(size=(20_000, 7)) / np.maximum(relevance, 1e-12)
    played = play(patience, np.full(20_000, 40), THETA).mean(axis=0)
    assert played == pytest.approx(served, abs=0.03)


@pytest.fixture(scope="module")
def rivals(draw_log):
    """Estimates for a ranking with two stars and then duds, and for one that is good throughout."""
    relevance = np.array([0.3] * 2 + [0.1] * 58 + [0.01] * 60)
    log = draw_log(0, 40_000, np.tile(relevance, (2000, 1)), THETA, [0, 1], 1.0)

    def estimates(exclude_clicked, horizon_days=None):
        settings = EstimatorSettings(rewards=["click"], position_bias="privileged")
        rules = replace(log, exclude_clicked=exclude_clicked)
        evaluator = OffPolicyEvaluator(
            rules, 30_000, settings, Stream.from_seed(0), THETA, horizon_days
        )
        found = []
        for order in (np.r_[0, 1, 60:120, 2:60], np.r_[2:120, 0, 1]):
            merit = -np.argsort(order).astype(float)
            scorer = SimpleNamespace(score=lambda users, row=merit: np.tile(row, (len(users), 1)))
            found.append(evaluator.estimate(np.tile(order[:2], (10_000, 1)), scorer))
        return found

    return estimates


def test_a_ranking_with_few_good_items_wins_one_step_but_is_depleted(rivals):
    stars, steady = rivals(exclude_clicked=True)
    assert stars["dr"].value > 2 * steady["dr"].value
    # Twenty slates of two: at most both stars, and the duds at 0.01 × 1.5 a slate.
    assert 1.5 / 40 < stars["recommended"].value < (2 + 20 * 0.015) / 40 * 1.05
    assert steady["recommended"].value == pytest.approx(0.1 * THETA.mean(), rel=0.1)
    assert stars["recommended"].low < stars["recommended"].value < stars["recommended"].high


def test_a_short_test_leaves_little_time_for_depletion(rivals):
    stars, steady = rivals(exclude_clicked=True, horizon_days=2000)  # of the log's 80,000
    assert stars["recommended"].value > 2 * steady["recommended"].value


def test_nothing_is_depleted_where_clicked_items_are_shown_again(rivals):
    stars, _ = rivals(exclude_clicked=False)
    assert stars["recommended"].low < 0.3 * THETA.mean() < stars["recommended"].high
