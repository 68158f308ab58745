"""What the verdict advises, on tables whose right answer is known."""

import json

import numpy as np
import pytest
from scipy import stats

from recsim_eval.core.notices import Notice
from recsim_eval.studies.agreement import metric_to_trust
from recsim_eval.studies.means import over_worlds
from recsim_eval.worlds.spec import WorldSpec
from tests.studies.made_up import long, summarise

NDCG = "ndcg@10"
RIGHT = np.tile([1.0, 2, 3, 4, 5], (4, 1))
NEARLY = np.tile([2.0, 1, 3, 4, 5], (4, 1))
WRONG = RIGHT[:, ::-1]


@pytest.fixture
def world(monkeypatch):
    def make(rung, *unrecorded):
        monkeypatch.setattr(WorldSpec, "rung", rung)
        monkeypatch.setattr(WorldSpec, "unrecorded", frozenset(unrecorded))

    return make


def ctr(truth, scores=None, **options):
    scores = scores or {NDCG: -np.array(truth)}
    return summarise(truth, scores, **options)["outcomes"]["ctr"]


def test_the_costs_interval_is_over_worlds():
    losses = np.array([0.19, 0.32, 0.25, 0.28])
    found = ctr([[1 - loss, 1] for loss in losses], error=0.001)
    low, high = stats.ttest_1samp(losses, 0).confidence_interval()
    assert found["cost"] == pytest.approx({"value": 0.26, "low": low, "high": high})
    assert "26% (95% interval 17% to 35%, over worlds) of CTR" in found["verdict"][1]


def test_worlds_that_agree_by_luck_keep_their_own_sampling_error():
    found = ctr([[0.9, 1]] * 4, error=0.2)
    assert found["winner"] is None
    assert found["cost"]["high"] == pytest.approx(0.1 + 1.96 * 0.2 / 2, abs=1e-4)


def test_a_loss_lies_between_nothing_and_everything():
    assert ctr([[0.1, 1]], error=5)["cost"] == {"value": 0.9, "low": 0, "high": 1}


def test_a_candidate_that_is_best_in_one_world_of_three_is_no_winner():
    found = ctr([[1, 2], [1, 0.9], [1, 0.9]], error=0.001)
    assert (found["leader"], found["wins"], found["winner"]) == ("b", 1, None)


def test_on_a_twin_the_interval_holds_a_new_draw_95_times_in_100():
    draws = np.random.default_rng(0).normal(size=(2000, 6))
    bounds = np.array([over_worlds(row[1:], np.zeros(5), draws=True)[1:] for row in draws])
    held = (bounds[:, 0] < draws[:, 0]) & (draws[:, 0] < bounds[:, 1])
    assert held.mean() == pytest.approx(0.95, abs=0.015)


def test_a_lead_that_holds_only_on_average_wins_no_twin(world):
    truth = [[1, 1 + lead] for lead in (-0.05, 0.1, 0.2, 0.3) * 3]
    assert ctr(truth)["winner"] == "b"
    world("twin")
    assert ctr(truth)["winner"] is None


def test_a_twin_names_no_winner_among_close_candidates_however_well_its_draws_agree(world):
    world("twin")
    close, apart = ctr([[0.95, 1]] * 4), ctr([[0.8, 1]] * 4)
    assert (close["winner"], apart["winner"]) == (None, "b")
    assert apart["cost"]["high"] == pytest.approx(0.2 + 1.96 * 0.055, abs=1e-4)


def test_each_metric_has_its_own_pick_and_cost():
    found = ctr(RIGHT, {NDCG: WRONG, "dr": RIGHT, "map@10": np.ones((4, 5))})
    views = found["by_metric"]
    assert [view["picks"] for view in views.values()] == [["a"], ["e"], list("abcde")]
    assert (views[NDCG]["cost"]["value"], views["dr"]["cost"]["value"]) == (1 - 1 / 5, 0)
    assert views[NDCG]["verdict"] == found["verdict"]
    assert views["dr"]["verdict"][1].startswith("Offline, dr picks e too")


def test_a_clearly_better_metric_is_advised():
    found = summarise(RIGHT, {NDCG: NEARLY, "dr": RIGHT, "recommended": RIGHT})
    assert found["metric_to_trust"] == "recommended"
    assert "best_of_many" in found["warning_codes"]


@pytest.mark.parametrize(
    ("metric", "settings"),
    [
        ("biased_sampled_recall@10", {}),
        ("recommended", {"offline": {"position_bias": "privileged"}}),
        ("recommended:revenue", {}),
    ],
)
def test_a_biased_privileged_or_unrecorded_metric_is_never_advised(metric, settings, world):
    world("calibrated", "revenue")
    found = summarise(RIGHT, {NDCG: NEARLY, metric: RIGHT}, **settings)
    assert found["metric_to_trust"] == NDCG
    assert "eep NDCG@10" in found["verdict"][2]


def test_a_better_order_with_a_worse_pick_is_no_reason_to_switch():
    picks_right, picks_second = (np.tile(row, (4, 1)) for row in ([4, 3, 2, 1, 5], [1, 2, 3, 5, 4]))
    found = summarise(RIGHT, {NDCG: picks_right, "dr": picks_second})
    assert found["metric_to_trust"] is None


def test_a_metric_that_is_not_shown_to_beat_chance_is_not_kept():
    found = summarise(RIGHT, {NDCG: np.vstack([RIGHT[:2], WRONG[:2]])})
    assert "can be trusted here, since NDCG@10 is not shown to beat chance" in found["verdict"][2]


def test_a_metric_that_is_worse_than_chance_is_never_kept():
    found = summarise(RIGHT, {NDCG: WRONG, "map@10": WRONG})
    assert found["metric_to_trust"] is None
    assert found["verdict"][2].startswith("No offline metric can be trusted")
    assert "clearly worse than chance" in found["verdict"][2]
    assert "keep" not in " ".join(found["verdict"]).lower()


def test_an_estimator_that_says_it_cannot_answer_is_never_advised():
    tables = {"estimators": long(RIGHT, metric="recommended", warning_codes="cannot_answer")}
    found = summarise(RIGHT, {NDCG: NEARLY, "recommended": RIGHT}, tables=tables)
    assert (found["metric_to_trust"], "cannot_answer" in found["warning_codes"]) == (NDCG, True)


def test_where_the_control_leads_the_cost_has_the_interval_of_the_picks_lift():
    losses = np.array([0.19, 0.32, 0.25, 0.28])
    found = ctr([[level, level * (1 - loss)] for level, loss in enumerate(losses, 1)])
    low, high = stats.ttest_1samp(losses, 0).confidence_interval()
    assert found["cost"] == pytest.approx({"value": 0.26, "low": low, "high": high})


def test_each_candidate_stands_to_the_control_as_its_lift_does():
    found = summarise([[2, 1, 2.01, 3]] * 3, {NDCG: [[1, 2, 3, 4]] * 3}, error=0.1)
    assert found["standings"] == {"b": "worse", "c": "unclear", "d": "better"}


@pytest.mark.parametrize("worlds", [3, 12])
def test_luck_among_equal_metrics_seldom_brings_a_switch(worlds):
    rng, truth, switches = np.random.default_rng(worlds), np.tile(np.arange(1.0, 8), (worlds, 1)), 0
    for _ in range(200):
        scores = {str(index): truth + rng.normal(0, 2, truth.shape) for index in range(40)}
        trust = metric_to_trust(scores, truth, "0", "1")
        switches += bool(trust and trust["switch"])
    assert switches <= 20


def test_an_estimator_that_declines_the_true_best_pays_for_it():
    found = summarise(RIGHT, {NDCG: NEARLY, "dr": np.where(RIGHT == 5, np.nan, RIGHT)})
    assert found["metric_to_trust"] == NDCG
    assert found["outcomes"]["ctr"]["by_metric"]["dr"]["cost"]["value"] == pytest.approx(1 / 5)


def test_declining_in_a_poor_world_does_not_make_a_candidate_the_pick():
    scores = np.array([[9, 8], [9, 8], [1, np.nan]])
    found = summarise([[2, 1]] * 3, {NDCG: scores, "dr": scores, "ips": scores * np.nan})
    assert (found["offline_winners"]["dr"], found["offline_winners"]["ips"]) == ("a", None)
    json.dumps(found, allow_nan=False)


@pytest.mark.parametrize(
    ("flaw", "pick"),
    [({}, "b"), ({"warning_codes": "few_events"}, None), ({"srm_p_value": 1e-9}, None)],
)
def test_a_test_that_cannot_be_judged_has_no_winner(flaw, pick):
    assert ctr([[1, 2]], test={"p_adjusted": 0.001} | flaw)["abtest"]["usual_pick"] == pick


@pytest.mark.parametrize("rung", ["invented", "calibrated", "twin", "matrix"])
def test_every_verdict_names_its_rung_and_calls_the_log_simulated(rung, world):
    world(rung, "revenue")
    found = summarise(RIGHT, {NDCG: WRONG, "dr": RIGHT})
    assert found["evidence"]["rung"] == rung
    for outcome in found["outcomes"].values():
        for view in outcome["by_metric"].values():
            assert rung in view["verdict"][-1]
            assert "simulated log" in view["verdict"][-1]


def test_an_unrecorded_outcome_gets_no_advice_even_if_it_is_primary(world):
    world("twin", "ctr")
    found = summarise(RIGHT, {NDCG: WRONG, "dr": RIGHT}, test={"p_adjusted": 0.001})
    ctr = found["outcomes"]["ctr"]
    assert "does not record CTR" in found["verdict"][0]
    advice = [ctr[key] for key in ("winner", "leader", "cost", "trust", "next_test")]
    assert [*advice, ctr["abtest"]["usual_pick"], found["metric_to_trust"]] == [None] * 7
    assert found["online_winners"]["retention"] == "e"


def test_the_shortlist_is_those_that_may_be_best_and_lead_the_control():
    assert ctr([[3, 1, 5, 4.9, 4]] * 3, error=0.2)["next_test"]["shortlist"] == ["c", "d"]
    assert ctr([[3, 2.9, 3.1]] * 3, error=0.2)["next_test"]["shortlist"] == ["c"]
    assert "no test is worth" in ctr([[3, 2.9]] * 3, error=0.2)["verdict"][3]
    assert "set online.users_per_day" in ctr(RIGHT)["verdict"][3]


@pytest.mark.parametrize(
    ("truth", "arms", "traffic"),
    [([1, 2, 3, 4, 5], 2, 9000), ([1, 2, 3, 5, 5], 3, 9000), ([1, 2, 3, 5, 5], 3, 15000)],
)
def test_days_are_for_a_test_of_the_shortlist_alone(truth, arms, traffic):
    plan = ctr([truth] * 3, online={"users_per_day": traffic})["next_test"]
    errors = stats.norm.isf(0.025 / (arms - 1)) + stats.norm.ppf(0.8)
    per_arm = 2 * traffic / arms  # half of the users visit on a day
    enough = [d for d in range(1, 366) if errors**2 * 2 * (0.5 + 2.5 / d) / per_arm <= 0.05**2]
    assert plan["days_needed"] == enough[0]
    assert f" {enough[0]} day" in plan["sentence"]
    assert f"{traffic:,} users a day split among those {arms} arms" in plan["sentence"]


def test_a_shortlisted_candidate_that_harms_a_guardrail_is_flagged():
    assert ctr(RIGHT, harmed="session_length")["next_test"]["harms"] == {}
    assert "Expect e to lower retention" in ctr(RIGHT, harmed="retention")["verdict"][3]


def test_too_little_traffic_needs_users_and_not_days():
    plan = ctr(RIGHT, online={"users_per_day": 100})["next_test"]
    assert plan["days_needed"] is None
    assert "more users, not more days" in plan["sentence"]


def test_warnings_have_codes_in_step_even_if_some_are_plain_text():
    found = summarise([[1, 2]], {NDCG: [[1, 2]]}, warnings=[Notice("mine", "One."), "Two."])
    assert found["warning_codes"] == ["few_candidates", "few_replicates", "mine", "other"]
    assert found["warnings"][2:] == ["One.", "Two."]
