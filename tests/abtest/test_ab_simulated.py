import numpy as np
import pytest
from scipy import stats

from recsim_eval.abtest.experiment import PerUnit, assign
from recsim_eval.abtest.forks import analyse_interleaving, compare_forks
from recsim_eval.abtest.simulated import analyse_experiment, summarise
from recsim_eval.abtest.spec import TestSettings
from recsim_eval.core.activity import Activity
from recsim_eval.core.errors import InputError
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.stream import Stream

pytestmark = pytest.mark.filterwarnings("error")


def analyse(activity, pre_period, arm, n_arms=2, segments=None, truth=None, **settings):
    names = list("abcdef"[:n_arms])
    return analyse_experiment(
        activity, arm, names, "a", pre_period, segments or {}, TestSettings(**settings), truth or {}
    )


def test_outcomes_count_per_assigned_user():
    sessions = np.zeros((8, 4))
    sessions[0, 0], sessions[1, 1], sessions[7, 1] = 1, 1, 2
    slates = sessions * [5, 1, 0, 0]
    sales = sessions / 2, sessions * 3
    activity = Activity(sessions, slates, 10 * slates, sessions, *sales, time_spent=sessions * 50)
    values = {name: top.sum() / bottom.sum() for name, (top, bottom) in summarise(activity).items()}
    assert values == {
        "ctr": 4 / 80,
        "conversion": 2 / 4,
        "revenue": 12 / 4,
        "session_length": 8 / 4,
        "retention": 1 / 4,
        "time_spent": 200 / 4,
    }
    assert "time_spent" not in summarise(activity._replace(time_spent=sessions * np.nan))
    two_days = Activity(*(counts[:2] for counts in activity))
    assert summarise(two_days)["retention"].numerator.tolist() == [0, 1, 0, 0]


def test_a_copy_of_the_control_has_a_lift_of_exactly_zero(draw_activity):
    for record in compare_forks(*(summarise(draw_activity(500, 7)) for _ in range(2))):
        assert (record["lift"], record["lift_low"], record["lift_high"]) == (0, 0, 0)
        assert record["p_value"] == 1


def test_forks_are_compared_by_the_paired_t_test(draw_activity):
    ours, theirs = draw_activity(500, 7, boost=1.3), draw_activity(500, 7)
    records = compare_forks(summarise(ours), summarise(theirs))
    [record] = [each for each in records if each["outcome"] == "revenue"]
    a, b = ours.revenue.sum(axis=0), theirs.revenue.sum(axis=0)
    assert record["lift"] == pytest.approx(a.sum() / b.sum() - 1)
    assert record["p_value"] == pytest.approx(stats.ttest_rel(a, b).pvalue)
    for end in (record["lift_low"], record["lift_high"]):
        assert stats.ttest_rel(a, (1 + end) * b).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("users", "days", "n_arms", "boost"),
    [(1, 1, 2, 1), (7, 2, 6, 1), (300, 3, 1, 1), (300, 8, 3, 0), (60, 8, 3, 1)],
)
def test_too_little_data_leaves_cells_empty_and_says_why(draw_activity, users, days, n_arms, boost):
    activity, before = draw_activity(users, days, boost), draw_activity(users, 3, period=1)
    arm = assign(np.arange(users), [1] * n_arms, Stream.from_seed(0))
    tables = analyse(activity, before, arm, n_arms, {"nobody": arm < 0}, revenue_cap=0.9)
    assert len(tables["online"]) == n_arms * len(OUTCOMES)
    assert list(tables["decisions"].decision) == ["inconclusive"] * (n_arms - 1)
    for name in ("online", "retention", "lift_by_day", "lift_by_segment"):
        treated = tables[name].query("candidate != 'a'")
        assert (treated.note[treated.lift_low.isna()] != "").all()
        assert not np.isinf(treated.select_dtypes("number")).to_numpy().any()
    for record in compare_forks(summarise(activity), summarise(activity)):
        assert record["note"] or record["lift_low"] == 0


def test_an_effect_that_fades_or_belongs_to_one_segment_is_visible(draw_activity):
    arm, keen = np.arange(8000) % 2, np.arange(8000) < 4000
    boost = 1 + np.outer([1, 1, 0, 0], arm * keen)
    tables = analyse(
        draw_activity(8000, 4, boost),
        draw_activity(8000, 4, period=1),
        arm,
        segments={"keen": keen, "rest": ~keen},
    )
    by_day = tables["lift_by_day"].query("outcome == 'ctr'")
    assert by_day.lift.tolist() == pytest.approx([0.5, 0.5, 0, 0], abs=0.15)
    by_segment = tables["lift_by_segment"].query("outcome == 'ctr'")
    assert by_segment.lift.tolist() == pytest.approx([0.5, 0], abs=0.15)
    assert (by_segment.p_differs < 0.001).all()
    assert tables["online"].query("outcome == 'ctr'").sequential_day.iloc[1] == 1


def test_retention_counts_every_assigned_user_and_no_day_beyond_the_test(draw_activity):
    activity, arm = draw_activity(400, 14), np.arange(400) % 2
    curve = analyse(activity, activity, arm)["retention"].query("candidate == 'b'").set_index("day")
    assert curve.value[7] == np.mean(activity.sessions[6, 1::2] > 0)
    assert curve.users[[1, 7, 28]].tolist() == [200, 200, 0]
    assert np.isnan(curve.value[28])


@pytest.mark.parametrize("margin", [None, 0.001])
@pytest.mark.parametrize(("days", "blocks"), [(1, False), (7, False), (3, True), (8, True)])
def test_retention_blocks_a_launch_only_if_an_arm_can_affect_it(
    draw_activity, days, blocks, margin
):
    arm = np.arange(2000) % 2
    activity = draw_activity(2000, days, 1 + arm)
    activity.sessions[:, 1:1000:2] = 0
    settings = {"guardrails": ["retention"], "guardrail_margin": margin, "cuped": False}
    [verdict] = analyse(activity, activity, arm, **settings)["decisions"].itertuples()
    assert verdict.decision == ("do not ship" if blocks else "ship")
    assert ("no arm can affect" in verdict.reason) != blocks
    [verdict] = analyse(activity, activity, arm, primary="retention")["decisions"].itertuples()
    assert ("cannot be judged" in verdict.reason) != blocks


def test_the_truth_reaches_nothing_but_planning(draw_activity):
    inputs = draw_activity(600, 3), draw_activity(600, 3, period=1), np.arange(600) % 2
    blind, told = analyse(*inputs), analyse(*inputs, truth={("b", "ctr"): 0.1})
    assert [name for name in blind if not blind[name].equals(told[name])] == ["planning"]
    ctr = told["planning"].iloc[0]
    assert ctr.wrong_winner == pytest.approx(ctr.wrong_sign)


def test_a_split_must_name_every_arm_and_no_other():
    with pytest.raises(InputError, match='Did you mean "new"'):
        TestSettings(split={"old": 1, "neww": 1}).shares(["old", "new"])
    with pytest.raises(InputError, match='no share to "new"'):
        TestSettings(split={"old": 1}).shares(["old", "new"])


def forks(control_clicks, extra_clicks):
    shown = np.full(len(control_clicks), 100.0)
    return [{"ctr": PerUnit(control_clicks + more, shown)} for more in (extra_clicks, 0)]


def test_interleaving_is_tested_by_user_and_sized_beside_an_ab_test():
    net_wins, clicks = np.tile([3.0, -1, 0, 2], 25), np.tile([0.0, 10, 20, 30], 25)
    record = analyse_interleaving(net_wins, np.full(100, 10), *forks(clicks, -1), TestSettings())
    assert record["preference"] == pytest.approx(0.1)
    assert record["p_value"] == pytest.approx(stats.ttest_1samp(net_wins, 0).pvalue)
    assert record["users_needed"] == np.ceil(2.801585**2 * net_wins.var(ddof=1) / 1**2)


def test_interleaving_says_when_it_picks_the_loser():
    net_wins, clicks = np.tile([3.0, -1, 0, 2], 25), np.tile([5.0, 10, 20, 30], 25)
    extra = np.tile([-2.0, 0], 50)
    record = analyse_interleaving(net_wins, np.full(100, 10), *forks(clicks, extra), TestSettings())
    variances = clicks.var(ddof=1) + (clicks + extra).var(ddof=1)
    assert record["ab_users_needed"] == np.ceil(2 * 2.801585**2 * variances / 1**2)
    assert "lower true CTR" in record["note"]


def test_interleaving_a_copy_of_the_control_needs_no_number_of_users():
    record = analyse_interleaving(
        np.zeros(50), np.ones(50), *forks(np.arange(50.0), 0), TestSettings()
    )
    assert record["preference"] == 0
    assert np.isnan([record["users_needed"], record["ab_users_needed"]]).all()
    assert record["note"]
