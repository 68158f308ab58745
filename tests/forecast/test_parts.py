"""The pieces of a forecast, each against arithmetic or a plain simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recsim_eval.behaviour.attraction import RewardModel
from recsim_eval.behaviour.looks import Looks
from recsim_eval.behaviour.pair_effects import Gamma, TwoClasses, likeliest
from recsim_eval.behaviour.position_bias import estimate_position_bias, position_bias_given_history
from recsim_eval.behaviour.regression import sparse_posterior
from recsim_eval.core.log import build_log
from recsim_eval.core.stream import Stream
from recsim_eval.forecasting.corrections import Lifts, TrackRecord
from recsim_eval.forecasting.planning import Noise
from recsim_eval.forecasting.playing import Multipliers, play
from recsim_eval.forecasting.rankings import Heights, Rankings

THETA = np.array([1.0, 0.5])


@pytest.mark.parametrize("clicked_leave", [True, False])
@pytest.mark.parametrize("two_classes", [True, False])
def test_playing_a_list_agrees_with_serving_users_who_have_effects_of_their_own(
    clicked_leave, two_classes
):
    rng, rate, n = np.random.default_rng(1), np.array([0.08, 0.005, 0.06, 0.02, 0.04, 0.01]), 4000
    rates, levels = np.tile(rate, n), np.array([0.2, 0.002] if two_classes else [])
    if two_classes:
        liked = (rates - 0.002) / 0.198
        beliefs, own = (
            np.column_stack([liked, 1 - liked]),
            np.where(rng.random(6 * n) < liked, *levels),
        )
    else:
        beliefs, own = np.column_stack([0 * rates + 1.5, 1.5 / rates]), rng.gamma(1.5, rates / 1.5)
    served, there = np.zeros(6), np.ones((n, 6), bool)
    for _ in range(40):
        looks = np.append(THETA, np.zeros(5))[np.cumsum(there, axis=1) - 1] * there
        clicks = rng.random((n, 6)) < looks * own.reshape(n, 6)
        served += clicks.mean(axis=0)
        there &= ~(clicks & clicked_leave)
    found, _ = play(
        6 * np.arange(n + 1), np.full(n, 40.0), np.ones(n), np.zeros(6 * n, np.int32), beliefs,
        np.zeros((6 * n, 2)), rates + np.inf, rng.random(6 * n), 1, levels, THETA, THETA,
        Multipliers.of(np.zeros(6), len(THETA), False), *Looks.plain(THETA)[:2],
        clicked_leave, False,
    )  # fmt: skip
    played = found[:, 0].reshape(n, 6).mean(axis=0)
    # A list that runs out goes on with stand-ins for its last two, which the plain loop lacks.
    assert played[:4] == pytest.approx(served[:4], rel=0.07, abs=0.02)


def until_the_first_click(attraction, rng, most=12):
    waits, limit = rng.geometric(attraction * 0.7), rng.integers(1, most, len(attraction))
    clicks = (waits <= limit).astype(float)
    return 0.7 * (np.minimum(waits, limit) - clicks / 2), clicks


def test_two_classes_of_pair_are_told_from_a_gamma_and_recovered():
    rng, rate = np.random.default_rng(0), np.full(40_000, np.log(0.05))
    history = until_the_first_click(np.where(rng.random(len(rate)) < 0.1, 0.41, 0.01), rng)
    found = likeliest(Gamma(), rate[0], rate, *history)
    assert isinstance(found, TwoClasses)
    assert found.levels == pytest.approx((0.01, 0.41), rel=0.25)


def test_pairs_that_are_alike_are_not_split():
    rng, rate = np.random.default_rng(0), np.full(40_000, np.log(0.05))
    found = likeliest(Gamma(), rate[0], rate, *until_the_first_click(np.exp(rate), rng))
    fresh, passed = (found.attraction(rate[:1], np.array([x]), np.zeros(1)) for x in (0.0, 5.0))
    assert passed == pytest.approx(fresh, rel=0.07)


def test_classes_are_not_made_up_where_no_pair_is_shown_twice():
    rng, rate = np.random.default_rng(0), np.repeat([0.3, 0.1], [10_000, 50_000])
    clicks = (rng.random(len(rate)) < rate) * 1.0
    found = likeliest(TwoClasses(-2.0), -2.0, np.log(rate), 1 - clicks / 2, clicks)
    assert found.attraction(np.log([0.3]), np.zeros(1), np.zeros(1)) == pytest.approx(0.3, rel=0.01)


def test_a_pair_whose_rate_is_less_certain_learns_more_from_its_history():
    effects, rate = Gamma().given(np.array([0.0, 2 / 9])), np.log([0.05, 0.05])  # shapes 1.5 and 1
    passed = effects.attraction(rate, np.full(2, 10.0), np.zeros(2))
    assert passed == pytest.approx([1.5 / 40, 1 / 30], rel=1e-4)


@pytest.mark.parametrize(("effect", "logger_chooses", "power"), [(1, 1, 1), (1, 0, 0), (-1, 0, -1)])
def test_only_the_logger_gains_by_showing_a_pair_again(effect, logger_chooses, power):
    by_looks = Multipliers.of(effect * np.eye(6)[0], 2, bool(logger_chooses)).by_looks
    after_two_looks = by_looks[len(by_looks) // 5]  # the table is in looks / (looks + 8)
    assert after_two_looks == pytest.approx(np.exp(power * 2 / 3), rel=0.01)


def test_items_that_a_logger_passed_over_from_the_start_are_taken_to_be_worse():
    rng, n, rate = np.random.default_rng(0), 60_000, np.repeat([0.2, 0.02], [20, 400])
    item = np.where(rng.random(n) < 0.97, rng.integers(20, size=n), rng.integers(20, 420, n))
    columns = {"user": np.arange(n) // 3, "item": item, "time": np.arange(n) / 5000}
    log = build_log(columns | {"click": rng.random(n) < rate[item]})
    model = RewardModel(log, log.n_slates, np.ones(1), Stream.from_seed(0))
    seldom = np.flatnonzero(log.item_ids.astype(int) >= 20)
    assert np.exp(model.predict(0 * seldom, seldom).mean).mean() == pytest.approx(0.02, abs=0.01)


def test_heights_are_those_of_each_users_own_list():
    lists = Rankings(np.array([0, 0, 2, 2], np.int32), np.array([3, 1, 1, 0]))
    users, items = np.array([2, 0, 0, 1, 2, 2]), np.array([1, 1, 0, 1, 3, 0])
    first, second = np.log(7 / 3), np.log(7 / 4)  # (2 × 2 + 3) / (place + 3)
    found = Heights([lists], 3, 4).of(users, items)[0]
    assert found == pytest.approx([first, second, 0, 0, 0, second])


def test_the_gamma_posterior_is_the_conjugate_one():
    one = np.ones(1)  # shape 1.5, a prior mean of 0.05, and one click in ten looks
    assert Gamma().attraction(np.log(0.05) * one, 10 * one, one) == pytest.approx(
        2.5 / 40, rel=1e-4
    )


def test_the_sparse_posterior_agrees_with_summing_over_the_scales():
    scales, chances = 0.3 * np.array([0.03, 0.1, 0.3, 1]), np.array([0.6, 0.18, 0.12, 0.1])
    seen, error = 0.12, 0.05
    weights = chances * stats.norm.pdf(seen, 0, np.hypot(scales, error))
    exact = weights @ (seen * scales**2 / (scales**2 + error**2)) / weights.sum()
    information, rng = np.eye(40) / error**2, np.random.default_rng(0)
    score, sizes = information @ np.full(40, seen), np.full(40, 0.3)
    mean, _ = sparse_posterior(information, score, sizes, np.ones(40, bool), rng)
    assert mean.mean() == pytest.approx(exact, rel=0.05)


def test_what_stays_at_the_top_unclicked_does_not_hide_position_bias(site):
    plain, given = (
        f(site.read, 3).value for f in (estimate_position_bias, position_bias_given_history)
    )
    assert given == pytest.approx([1, 0.6, 0.4], abs=0.04)
    assert abs(given[2] - 0.4) <= abs(plain[2] - 0.4) + 0.01


def test_the_days_needed_are_those_of_the_textbook_for_independent_clicks():
    rng, n = np.random.default_rng(0), 2000
    columns = {"item": np.zeros(20 * n, int), "time": np.arange(20 * n) / n}
    log = build_log({**columns, "user": np.arange(20 * n), "click": rng.random(20 * n) < 0.2})
    users = 4 * 2.8**2 * 0.2 * 0.8 / (0.2 * 0.08) ** 2  # 19,600, or 9.8 days
    noise = Noise.of(log, "ctr", None)
    assert noise.users_for(0.08, 14) == pytest.approx(users, rel=0.05)
    assert noise.days_for(0.08) == pytest.approx(users / n, abs=1)
    assert Noise.of(log, "ctr", 2 * n).days_for(0.08) == pytest.approx(users / n / 2, abs=1)


def test_a_pilot_moves_another_candidate_as_far_as_their_errors_are_shared():
    covariance = 0.04**2 * np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    after = Lifts(list("abc"), np.full(3, 0.1), covariance).given({"a": (0.0, 0.04)})
    assert after.mean == pytest.approx([0.05, 0.075, 0.1])
    assert np.diag(after.covariance) / 0.04**2 == pytest.approx([1 / 2, 7 / 8, 1])


def past_tests(rng, n):
    forecast = rng.normal(0.03, 0.1, n)
    observed = 0.4 * forecast + rng.normal(0, 0.01, n) + rng.normal(0, 0.01, n)
    columns = {"low": forecast - 0.05, "high": forecast + 0.05, "observed": observed}
    return pd.DataFrame(columns).assign(
        test=np.arange(n), outcome="ctr", uncorrected_lift=forecast, observed_se=0.01
    )


@pytest.mark.parametrize(("n", "least", "most"), [(40, 0.3, 0.5), (3, 0.999, 1.001), (6, 0.9, 1)])
def test_a_track_record_corrects_the_scale_once_it_is_long_enough(n, least, most):
    new = np.array([-0.1, 0.1])
    record = TrackRecord.of(past_tests(np.random.default_rng(0), n), "ctr")
    corrected = record.correcting(Lifts(["a", "b"], new, 0.025**2 * np.eye(2)))
    assert least < np.diff(corrected.mean)[0] / 0.2 < most
    assert ("left as it is" in record.sentence()) == (n == 3)
