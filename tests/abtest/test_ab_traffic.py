"""Days needed at real traffic, against a population whose variance has a closed form.

Users visit at gamma(shape 1, mean 0.4) rates, so 0.4 / 1.4 of them come on a day, and the relative
variance of a user's visits in d days is 1 + 2.5 / d.
"""

import numpy as np
import pytest
from scipy.stats import norm

from recsim_eval.abtest.simulated import analyse_experiment
from recsim_eval.abtest.spec import TestSettings

USERS, DAILY_SHARE = 30_000, 0.4 / 1.4


@pytest.fixture(scope="module")
def plan_for(draw_activity):
    activity = draw_activity(USERS, 8)
    activity = activity._replace(revenue=activity.sessions)

    def run(users_per_day, names="ab", lift=0.02, unsure=(), outcome="revenue"):
        settings = TestSettings(users_per_day=users_per_day, cuped=False, target_lift=0.02)
        arm, truth = np.arange(USERS) % len(names), {("b", outcome): lift}
        tables = analyse_experiment(
            activity, arm, list(names), "a", activity, {}, settings, truth, unsure
        )
        return tables["planning"].set_index(["candidate", "outcome"]).loc["b", outcome]

    return run


def traffic_for(days, lift, arms=2):
    """The daily visitors at which a test of this length has 80% power."""
    errors = norm.isf(0.025 / (arms - 1)) + norm.ppf(0.8)
    return DAILY_SHARE * arms * 2 * (1 + 2.5 / days) * (errors / lift) ** 2


@pytest.mark.parametrize(("days", "slack"), [(1.5, 0.5), (3.5, 0.5), (12, 3)])
def test_days_allow_for_visitors_who_return(plan_for, days, slack):
    row = plan_for(traffic_for(days, 0.02))
    assert row.days_needed == pytest.approx(days, abs=slack)
    assert ("days_extrapolated" in row.warning_codes) == (days > 8)


def test_no_length_of_test_makes_up_for_too_few_people(plan_for):
    row = plan_for(0.8 * traffic_for(np.inf, 0.02))
    assert np.isnan(row.days_needed)
    assert row.warning_codes == "needs_more_users true_lift_too_small"


def test_the_true_lift_must_pass_the_correction_for_several_arms(plan_for):
    traffic = traffic_for(2.5, 0.05, arms=3)
    assert plan_for(traffic, "abc", lift=-0.05).days_for_true_lift == 3


def test_a_true_lift_that_may_be_zero_gets_no_days(plan_for):
    assert np.isnan(plan_for(1e9, lift=0).days_for_true_lift)
    row = plan_for(1e9, unsure={("b", "revenue")})
    assert np.isnan(row.days_for_true_lift)
    assert (row.days_needed, row.warning_codes) == (1, "true_lift_unsure")


def test_retention_is_planned_only_for_the_length_that_was_simulated(plan_for):
    assert plan_for(1e9, outcome="retention").days_needed == 8
