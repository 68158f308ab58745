from math import sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recsim_eval.abtest import planning
from recsim_eval.abtest.analysis import MetricAnalysis, alpha_shares
from recsim_eval.abtest.decision import decide
from recsim_eval.abtest.experiment import Experiment, OnlineMetric, PerUnit, assign
from recsim_eval.abtest.lifts import compare
from recsim_eval.abtest.planning import plan
from recsim_eval.abtest.spec import Standards
from recsim_eval.core.stream import Stream


def mean_of(values):
    return PerUnit(np.array(values, float), np.ones(len(values)))


def experiment_of(*sizes):
    names = ["old", "new", "other"][: len(sizes)]
    return Experiment(np.repeat(range(len(sizes)), sizes), names, 0, sizes)


def two_arms(old, new, covariate=None):
    metric = OnlineMetric("m", mean_of([*old, *new]), covariate=covariate and mean_of(covariate))
    return compare(experiment_of(len(old), len(new)), metric)


def test_assignment_follows_the_split_and_is_independent_between_tests():
    units, stream = np.arange(100_000), Stream.from_seed(1)
    first, second = (assign(units, [7, 2, 1], stream.child(name)) for name in "ab")
    assert stats.chisquare(np.bincount(first), [70_000, 20_000, 10_000]).pvalue > 0.001
    assert stats.chi2_contingency(np.bincount(3 * first + second).reshape(3, 3)).pvalue > 0.001
    assert np.array_equal(assign(units[::-7], [7, 2, 1], stream.child("a")), first[::-7])


def test_the_delta_method_recovers_the_spread_of_a_clustered_click_rate():
    """The simulation of Deng, Knoblich and Lu (KDD 2018)."""
    rng, runs = np.random.default_rng(0), []
    for _ in range(1000):
        group = rng.choice(3, 1000, p=[1 / 3, 1 / 2, 1 / 6])
        views = rng.poisson(np.array([2, 5, 30])[group])
        rate = rng.normal(np.array([0.3, 0.5, 0.8])[group], np.array([0.05, 0.1, 0.05])[group])
        values = PerUnit(rng.binomial(views, rate.clip(0, 1)).astype(float), views.astype(float))
        means = compare(experiment_of(1000), OnlineMetric("ctr", values)).means
        ctr = means.value[0]
        runs.append((ctr, sqrt(means.variance[0]), sqrt(ctr * (1 - ctr) / views.sum())))
    ctr, delta, independent = np.transpose(runs)
    assert ctr.mean() == pytest.approx(0.667, abs=0.002)
    assert ctr.std() == pytest.approx(0.0090, abs=0.0005)
    assert delta.mean() == pytest.approx(0.0091, abs=0.0002)
    assert independent.mean() == pytest.approx(0.0052, abs=0.0001)


@pytest.mark.parametrize("covariate", [[0, 0, 0, 0], [0.1] * 4, [1, 3, 2, 6]])
def test_cuped_with_a_useless_covariate_gives_the_plain_difference(covariate):
    comparison = two_arms([1, 3], [2, 6], covariate)
    assert comparison.difference[1] == 2
    assert comparison.error_and_dof[0][1] == pytest.approx(sqrt(2 / 2 + 8 / 2))
    assert "CUPED is not applied" in comparison.means.cuped_note


def test_an_arm_with_no_events_is_not_taken_to_be_known_exactly():
    control = [1] * 100 + [0] * 900
    tiny, large = two_arms(control, [0] * 5), two_arms(control, [0] * 1000)
    assert tiny.p_value[1] == pytest.approx(stats.ttest_ind(control, [0] * 5).pvalue)
    assert tiny.p_value[1] > 0.4
    assert large.p_value[1] < 1e-10
    assert large.lift[1] == -1
    assert np.isnan(large.lift_interval[0][1])


def test_a_rise_from_a_negative_value_is_a_positive_lift_with_fiellers_interval():
    old, new = np.array([-11.0, -9, -10, -12, -8]), np.array([1.0, -3, 0, -2, -1])
    comparison = two_arms(old, new)
    assert comparison.lift[1] == pytest.approx(0.9)
    for bound in comparison.lift_interval:  # Each bound is a ratio that is only just rejected.
        ratio = 1 - bound[1]
        t = (new.mean() - ratio * old.mean()) / sqrt(0.5 + ratio**2 * 0.5)
        assert abs(t) == pytest.approx(stats.t.ppf(0.975, 8))


def test_one_heavy_user_does_not_make_a_lift_look_certain():
    comparison = two_arms([1] * 30 + [0] * 70, [1] * 59 + [0] * 40 + [60])
    assert comparison.p_value[1] > 0.1
    assert comparison.lift_interval[0][1] < 0 < comparison.lift_interval[1][1]


@given(st.integers(0, 1000), st.sampled_from([0, -30]), st.booleans())
def test_a_lifts_interval_holds_zero_just_when_its_p_value_is_above_5_percent(seed, shift, cuped):
    rng = np.random.default_rng(seed)
    before = rng.lognormal(0, 0.7, 80)
    after = before * rng.lognormal(0, 0.7, 80)
    for factor in np.geomspace(0.3, 3, 25):
        old, new = after[:60] + shift, factor * after[60:] + shift
        comparison = two_arms(old, new, list(before) if cuped else None)
        low, high = (bound[1] for bound in comparison.lift_interval)
        assert (low <= 0 <= high) == (comparison.p_value[1] > 0.05)
        assert low < comparison.lift[1] < high


def test_a_control_that_may_be_zero_has_no_relative_interval():
    comparison = two_arms([-5, 6, -4, 4], [10, 11, 12, 13])
    assert np.isnan(comparison.lift_interval[0][1])
    assert comparison.notes()[1][-1].code == "unbounded_lift"


@given(st.integers(0, 1000), st.sampled_from([1e-9, 0.1, 1e9]))
def test_units_of_measurement_and_order_change_no_lift(seed, scale):
    rng = np.random.default_rng(seed)
    arm, before = np.arange(40) % 2, rng.gamma(2, size=40)
    after, order = before + rng.gamma(2, size=40), rng.permutation(40)

    def figures(arm, after, before):
        metric = OnlineMetric("m", mean_of(after), covariate=mean_of(before))
        comparison = compare(Experiment(arm, "ab", 0, [1, 1]), metric)
        return np.array([comparison.lift, comparison.p_value, *comparison.lift_interval])[:, 1]

    changed = figures(arm[order], scale * after[order], 3 + before[order])
    assert changed == pytest.approx(figures(arm, after, before))


def test_cuped_intervals_cover_a_large_additive_lift():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        before = rng.gamma(4, 0.25, 400)
        after = before + rng.uniform(0, 0.4, 400)
        comparison = two_arms(after[:200], after[200:] + 2.4, list(before))
        low, high = (bound[1] for bound in comparison.lift_interval)
        covered.append(low < 2.4 / 1.2 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_the_sequential_test_never_spends_more_than_alpha():
    assert 0.9999 < alpha_shares(np.arange(1, 1_000_000)).sum() < 1


def test_power_exaggeration_and_the_wrong_winner_match_simulation():
    rng = np.random.default_rng(0)
    estimates = rng.normal(-0.7, 1, 400_000)
    significant = np.abs(estimates) > 1.959964
    z = np.array([-0.7])
    assert planning.power(z, 0.05) == pytest.approx(significant.mean(), abs=0.002)
    size = np.abs(estimates[significant]).mean() / 0.7
    assert planning.exaggeration(z, 0.05) == pytest.approx(size, rel=0.005)
    values, errors = np.array([0, 1, 0.5, 1]), np.array([1, 0.5, 2, 1])
    winners = rng.normal(values, errors, (200_000, 4)).argmax(axis=1)
    wrong = np.isin(winners, [0, 2]).mean()
    assert planning.wrong_winner(values, errors) == pytest.approx(wrong, abs=0.004)


def test_users_needed_is_the_textbook_sample_size():
    metric = OnlineMetric("m", mean_of(([1] * 100 + [0] * 900) * 2))
    table = plan(MetricAnalysis(experiment_of(1000, 1000), metric, Standards(target_lift=0.1)))
    per_arm = 2 * (1.959964 + 0.841621) ** 2 * (0.1 * 0.9 * 1000 / 999) / 0.01**2
    assert table["users_needed"] == pytest.approx(2 * per_arm, abs=1)
    assert table["detectable_lift"] == pytest.approx(0.1 * sqrt(per_arm / 1000))


def test_with_steady_arrivals_halving_the_error_takes_four_times_the_days():
    days = np.arange(1, 11)
    assert planning.days_needed(days, 1 / np.sqrt(days), 0.5001 / sqrt(10)) == 40
    assert planning.days_needed(days, 1 / np.sqrt(days), 0.51) == 4


def rates(*events, n=2000, lower_is_better=False, name="m", **standards):
    values = np.concatenate([np.arange(n) < count for count in events])
    metric = OnlineMetric(name, mean_of(values), lower_is_better=lower_is_better)
    return MetricAnalysis(experiment_of(*[n] * len(events)), metric, Standards(**standards))


@pytest.mark.parametrize(
    ("primary", "guardrail", "decision", "reason"),
    [
        (rates(200, 300), None, "ship", "m is better: +50.0%"),
        (rates(300, 200), None, "do not ship", "m is worse"),
        (rates(300, 200, lower_is_better=True), None, "ship", "m is better: -33.3%"),
        (rates(200, 210), None, "inconclusive", "could reliably detect a lift of 26.6%"),
        (rates(200, 242), None, "ship", "p = 0.034"),
        (rates(200, 242, 200), None, "inconclusive", "adjusted p = 0.068"),
        (rates(200, 242, alpha=0.01), None, "inconclusive", "No clear change"),
        (rates(1, 12), None, "inconclusive", "Too few users with events"),
        (rates(200, 300), rates(300, 200, name="g"), "do not ship", "guardrail g is worse"),
        (rates(200, 300), rates(200, 300, lower_is_better=True), "do not ship", "guardrail"),
        (rates(200, 300), rates(300, 295), "ship", "could still be up to"),
        (rates(200, 300), rates(2, 1), "ship", "too little data to check"),
        (rates(200, 300), rates(300, 295, guardrail_margin=0.05), "inconclusive", "not ruled out"),
        (rates(200, 300), rates(300, 295, guardrail_margin=0.3), "ship", "m is better"),
    ],
)
def test_the_verdict_gives_its_reason(primary, guardrail, decision, reason):
    verdict = decide(primary, [guardrail] if guardrail else []).iloc[0]
    assert verdict.decision == decision
    assert reason in verdict.reason
