"""validate's figures, against arithmetic, scipy, statsmodels and generated truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.stats.meta_analysis import combine_effects

from recsim_eval.validation.agreement import lead_over, true_spread
from recsim_eval.validation.history import Treatments
from recsim_eval.validation.regression import regress
from tests.validation.sheets import first, history, validate

FIGURES = ["correlation", "correlation_low", "correlation_high", "p_value", "kendall_tau"]


def treatments(sheet, metric="ndcg"):
    return Treatments(
        *(np.asarray(x) for x in (sheet.index, sheet.test, sheet[metric], sheet.ctr, sheet.se))
    )


def test_without_noise_it_is_ordinary_least_squares():
    # Scatter is smallest at the ends, so the jackknife has nothing to add.
    sheet = pd.DataFrame({"ndcg": range(12), "ctr": [0, 1, 3, 1, 8, 0, 11, 2, 10, 8, 10, 11]})
    result = validate(sheet, se=None, predict={"ndcg": 9})
    found, lift = result.agreement.iloc[0], result.predictions.iloc[0]
    fit = sm.OLS(sheet["ctr"], sm.add_constant(sheet["ndcg"])).fit()
    assert found.p_value == pytest.approx(fit.pvalues["ndcg"], rel=1e-3)
    ends = fit.conf_int().loc["ndcg"]
    assert [found.slope_low, found.slope_high] == pytest.approx(list(ends), abs=0.02)
    new = fit.get_prediction([1, 9])
    assert [lift.lift_low, lift.lift_high] == pytest.approx(new.conf_int(obs=True)[0], abs=0.2)
    assert lift.chance_of_win == pytest.approx(
        stats.t.cdf(new.predicted / new.se_obs, 10), abs=1e-4
    )
    assert found.correlation == pytest.approx(sheet["ndcg"].corr(sheet["ctr"]), abs=0.02)


def test_with_shared_controls_it_agrees_with_a_dense_maximum_likelihood_fit():
    sheet = history(1, tests=60, arms=3, correlation=0.6, noise=1)
    sheet["ctr"] += np.random.default_rng(2).normal(0, 0.01, 60)[sheet["test"]]
    x, y, se = (100 * sheet[name].to_numpy() for name in ("ndcg", "ctr", "se"))
    together, own = np.equal.outer(*[sheet["test"].to_numpy()] * 2), np.eye(len(x))

    def misfit(guess):
        level, slope, shared, apart = guess
        covariance = np.outer(se, se) * (together + own) / 2 + shared**2 * together + apart**2 * own
        away = y - level - slope * x
        return np.linalg.slogdet(covariance)[1] + away @ np.linalg.solve(covariance, away)

    _, slope, *scatter = optimize.minimize(misfit, [0, 0.5, 1, 1], tol=1e-2).x
    found = first(sheet, test="test")
    assert found.slope == pytest.approx(slope, abs=0.01)
    explained = slope * x.std()
    assert found.correlation == pytest.approx(
        explained / np.linalg.norm([explained, *scatter]), abs=0.02
    )


def test_noise_is_taken_out_of_the_correlation_and_sets_the_ceilings():
    sheet = history(tests=1500, noise=1)
    found = first(sheet)
    assert sheet["ndcg"].corr(sheet["ctr"]) < 0.6
    assert found.correlation == pytest.approx(0.8, abs=0.05)
    perfect = np.mean(np.sign(sheet["truth"]) == np.sign(sheet["ctr"]))
    assert found.sign_ceiling == pytest.approx(perfect, abs=0.03)
    assert found.tau_ceiling == pytest.approx(stats.kendalltau(sheet.truth, sheet.ctr)[0], abs=0.04)


def test_the_spread_of_true_lifts_is_paule_and_mandels():
    sheet = history()
    peer = combine_effects(
        100 * sheet.ctr.to_numpy(), (100 * sheet.se.to_numpy()) ** 2, method_re="pm"
    )
    assert 100 * true_spread(treatments(sheet)).value == pytest.approx(peer.tau2**0.5, rel=1e-3)


def test_intervals_cover_with_twenty_tests():
    fits = [regress(treatments(history(seed, 20, 0.5, 0.8, 2))) for seed in range(300)]
    covered = [low <= 0.5 <= high for _, low, high in (fit.correlation() for fit in fits)]
    assert 0.92 <= np.mean(covered) <= 0.99
    ends = np.array([fit.lift(0.01)[1:] for fit in fits])
    assert 0.92 <= np.diff(stats.norm.cdf(ends, 0.005, 0.01 * 0.75**0.5)).mean() <= 0.98


def test_sign_and_order_are_counted_as_by_hand():
    sheet = pd.DataFrame({"ndcg": [-2, -1, 0, 1, 2, 3], "ctr": [-3, 1, 2, -1, 4, 5], "se": 1})
    found = first(sheet)
    assert found.sign_agreement == 3 / 5
    assert found.sign_by_chance == pytest.approx(0.6 * 0.6 + 0.4 * 0.4)
    assert found.kendall_tau == pytest.approx((13 - 2) / 15)


def test_copies_of_an_arm_are_no_new_evidence():
    sheet = history(tests=15, correlation=0.5, noise=0.2)
    copies = pd.concat([sheet] * 6)
    kept = {"overrule": ["repeated_rows", "shared_tests"]}
    once, clustered, naive = first(sheet), first(copies, test="test", **kept), first(copies, **kept)
    widths = [x.correlation_high - x.correlation_low for x in (once, clustered, naive)]
    assert (clustered.tests, clustered.treatments) == (15, 90)
    assert widths[1] > 0.85 * widths[0] > 1.5 * widths[2]


def test_units_and_the_order_of_rows_change_nothing():
    sheet = history(arms=2)
    other = sheet.assign(ndcg=sheet.ndcg * 1e-4, ctr=sheet.ctr * 1e5, se=sheet.se * 1e5)
    before, after = (
        first(sheet, test="test"),
        first(other.sample(frac=1, random_state=0), test="test"),
    )
    assert list(after[FIGURES]) == pytest.approx(list(before[FIGURES]), rel=1e-6)
    assert after.slope == pytest.approx(before.slope * 1e9)


@pytest.mark.parametrize("column", ["ndcg", "ctr"])
def test_a_column_that_runs_backwards_misleads_until_it_is_declared(column):
    sheet = history()
    turned = sheet.assign(**{column: -sheet[column]})
    usual = validate(sheet, predict={"ndcg": 0.01})
    assert (usual.agreement.verdict[0], first(turned).verdict) == ("predicts", "misleads")
    x, y = (-1, 1) if column == "ndcg" else (1, -1)
    declared = validate(turned, lower_is_better=column, predict={"ndcg": x * 0.01})
    pd.testing.assert_frame_equal(declared.agreement, usual.agreement)
    was, now = usual.predictions.iloc[0], declared.predictions.iloc[0]
    assert [now.lift_low, now.lift_high] == sorted([y * was.lift_low, y * was.lift_high])
    assert now.chance_of_win == was.chance_of_win > 0.5
    assert declared.rules.threshold[3] == x * usual.rules.threshold[3]


def test_one_outlier_does_not_make_a_metric_predict():
    sheet = history(tests=20, correlation=0)
    sheet.loc[7, ["ndcg", "ctr"]] = 0.15
    found = first(sheet)
    assert stats.pearsonr(sheet["ndcg"], sheet["ctr"]).pvalue < 1e-6
    assert found.verdict == "cannot tell"
    assert found.correlation_low < 0
    assert any("row 7: this one test decides" in text for text in found.warnings)


def test_a_weak_result_does_not_survive_twenty_other_tries():
    ndcg = np.arange(12.0)
    scatter = np.array([0, 0, 3, -4, 5, -6, 6, -5, 4, -3, 0, 0])
    sheet = pd.DataFrame({"ndcg": ndcg, "ctr": ndcg + scatter})
    junk = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 20))).add_prefix("junk")
    alone, among = first(sheet, se=None), first(sheet.join(junk), se=None, offline=["ndcg", *junk])
    assert 0.05 / 10 < alone.p_value == among.p_value < 0.05
    assert (alone.verdict, among.verdict) == ("predicts", "cannot tell")
    assert among.more_tests > 0


def test_a_rule_is_judged_on_tests_that_did_not_set_it():
    sheet = pd.DataFrame({"ndcg": [1, 2, 3, 4, 5, 10], "ctr": [-1, -1, -1, -1, 6, 3], "se": 1})
    rules = validate(sheet).rules.set_index("rule")
    # In hindsight 4.5 is perfect. But without the fifth test the threshold is 7, which misses it,
    # and without the fourth it is 4, which that test does not exceed.
    tuned = rules.loc["tuned threshold"]
    assert (tuned.threshold, tuned.tested, tuned.wins_kept, tuned.wins_missed) == (4.5, 1, 1, 1)
    assert (tuned.lift_tested, tuned.lift_skipped) == (3, pytest.approx(2 / 5))
    assert rules.loc["everything", "lift_tested"] == pytest.approx(5 / 6)


def test_the_better_metric_leads_and_a_copy_of_it_does_not():
    sheet = history(tests=60, correlation=0.9)
    result = validate(sheet.assign(copy=3 * sheet["ndcg"]), offline=["other", "ndcg", "copy"])
    leads = result.comparisons.set_index("rival")
    assert leads.loc["other", "lead_low"] > 0
    assert leads.drop(index="other")["p_value"].item() > 0.99
    assert "could be luck" in " ".join(result.summary["verdict"]["ctr"])


def test_luck_is_seldom_a_lead():
    def p_value(seed):
        sheet = history(seed, 20)
        sheet["other"] = 0.8 * sheet["truth"] + 0.6 * sheet["other"]
        return lead_over(treatments(sheet), treatments(sheet, "other")).p_value

    assert 0.01 < np.mean([p_value(seed) < 0.05 for seed in range(300)]) < 0.07


@pytest.mark.parametrize(
    ("values", "flaw"),
    [
        ([0.1] * 8, "the same in every test."),
        ([0.2] + [0.1] * 7, "the same in every test but one"),
        ([0.1, 0.2, 0.3] + [None] * 5, "3 tests have both"),
        ([None] * 8, "0 tests have both"),
    ],
)
def test_a_column_with_nothing_to_learn_from_gets_no_number(values, flaw):
    result = validate(history(tests=8).assign(other=values), offline=["other", "ndcg"])
    useless, usual = result.agreement.itertuples()
    assert useless.verdict == "cannot tell"
    assert np.isnan([useless.correlation, useless.kendall_tau]).all()
    assert flaw in " ".join(useless.warnings)
    assert usual.p_adjusted == usual.p_value


def test_a_perfect_line_is_found():
    found = first(pd.DataFrame({"ndcg": range(5), "ctr": range(0, 10, 2)}), se=None)
    assert found.verdict == "predicts"
    assert [found.correlation, found.slope, found.kendall_tau] == pytest.approx([1, 2, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("code", "sheet", "options"),
    [
        ("selection", history(tests=60).query("ndcg > 0"), {}),
        ("no_errors", history(), {"se": None}),
        ("mostly_noise", history(noise=10), {}),
        ("extrapolation", history(), {"predict": {"ndcg": "+20%"}}),
        ("odd_errors", history().assign(se=lambda x: x.se / 100), {}),
        ("repeated_rows", history().iloc[[0, *range(30)]], {}),
    ],
)
def test_a_weakness_is_warned_of(code, sheet, options):
    assert code in first(sheet, **options).warning_codes.split()


def test_a_sound_sheet_gets_no_warning():
    assert validate(history()).warnings == []


def test_the_robust_error_is_hc2_when_each_test_has_one_arm_and_no_noise():
    rng = np.random.default_rng(0)
    gain, each = rng.standard_t(2, 25), np.arange(25)
    lift = gain * rng.normal(size=25)
    line = regress(Treatments(each, each, gain, lift, np.zeros(25)))
    expected = sm.OLS(lift, sm.add_constant(gain)).fit().HC2_se[1]
    assert line.robust_error == pytest.approx(expected)
