"""Bandits and mixtures of loggers, in the log and as arms of a test."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import recsim_eval
from recsim_eval.config.study import Mixture
from recsim_eval.core.log import build_log
from recsim_eval.policies.spec import Thompson, Ucb
from tests.engine.stage import STILL, open_platform, produce, python

MIXED = {
    "kind": "mixture",
    "loggers": {
        "plain": {"share": 3},
        "other": {
            "share": 2,
            "recommender": "popularity",
            "policy": {"kind": "softmax", "pool": 4},
        },
        "bandit": {"share": 4, "policy": {"kind": "thompson", "pool": 6, "update_hours": 1000}},
        "random": {"policy": "uniform"},
    },
}


@pytest.mark.parametrize(
    "policy",
    [Thompson(pool=6, update_hours=1000), Ucb(update_hours=1000), Mixture(**MIXED)],
    ids=lambda policy: policy.kind,
)
def test_logged_propensities_match_observed_frequencies(policy):
    platform = open_platform(STILL | {"users": 3000, "items": 9}, 3, exclude_clicked=False)
    log = produce(platform, policy, 4, np.tile(np.arange(9.0), (3000, 1))).run()
    cells = log.to_pandas().groupby(["item", "rank"])["propensity"].agg(["min", "max", "size"])
    assert np.allclose(cells["min"], cells["max"])
    assert cells["min"].groupby("rank").sum().to_numpy() == pytest.approx(1)
    expected = cells["min"] * log.n_slates
    assert chi2.sf(((cells["size"] - expected) ** 2 / expected).sum(), len(cells)) > 1e-3
    assert (len(cells) == 3) == (policy.kind == "ucb")


@pytest.mark.parametrize(
    "policy", [{"kind": "thompson", "draws": 4}, MIXED], ids=["alone", "mixed"]
)
def test_propensities_stay_exact_as_it_learns_and_as_users_use_items_up(policy):
    """Over the slates that an item could have led, its weight averages 1."""
    floor = {"kind": "mixture", "loggers": {"floor": {"share": 0.3, "policy": "uniform"}}}
    floor["loggers"] |= policy.get("loggers", {"own": {"policy": policy}})
    world = {"users": 2000, "items": 8, "clicks": {"rate": 0.5}}
    logging = {"days": 4, "slate_size": 3, "retrain_days": 1, "policy": floor}
    log = recsim_eval.simulate({"world": world | {"arrivals": "off"}, "logging": logging})
    slates, first = np.arange(log.n_slates), log.offsets[:-1]
    choices = sum(log.eligible(slates, np.full(len(slates), item)) for item in range(8))
    weight = 1 / choices / log.rows.propensity[first]
    assert abs(weight.mean() - 1) < 4 * weight.std() / np.sqrt(len(weight))
    assert choices.min() < 3


class OneStar:
    def attraction(self, users, items):
        return np.where(items == 7, 0.3, 0.1)


@pytest.mark.parametrize("policy", [Thompson(), Ucb()], ids=lambda policy: policy.kind)
def test_a_bandit_finds_the_best_item_though_the_model_ranks_it_last(policy):
    world = {"users": 1500, "items": 20, "response": python(OneStar)}
    platform = open_platform(STILL | world, 3, exclude_clicked=False)
    scores = np.tile(np.arange(20) != 7, (1500, 1)).astype(float)
    late = produce(platform, policy, 12, scores).run().since(10)
    assert (late.rows.item[late.rows.rank == 1] == 7).mean() > 0.8


def test_a_bandit_does_not_take_a_high_rank_for_a_good_item():
    """Item 0 is mostly first, where anything gets 4 times the clicks. Item 1 is twice as good."""
    cells = [(0, 1, 9000, 0.2), (1, 1, 1000, 0.4), (0, 2, 1000, 0.05), (1, 2, 9000, 0.1)]
    rows = [
        (item, rank, n < shown * rate) for item, rank, shown, rate in cells for n in range(shown)
    ]
    log = build_log(pd.DataFrame(rows, columns=["item", "rank", "click"]).to_dict("series"))
    shape, rate = Thompson().start(2).learn(log).posterior()
    assert shape / rate == pytest.approx([2 / 3, 4 / 3], rel=0.01)


@pytest.mark.parametrize("policy", [Thompson(), Ucb()], ids=lambda policy: policy.kind)
def test_forks_of_a_bandit_share_no_state_and_extra_events_change_nothing(policy):
    logs = []
    for disturb in (False, True):
        production = produce(open_platform({"users": 100, "items": 40}), policy, 3)
        for time in (0.4, 1.1) * disturb:
            production.at(time, lambda p=production: p.deployment.replay_clicks(p.platform, 3))
        logs.append(production.run())
    pd.testing.assert_frame_equal(*(log.to_pandas() for log in logs), check_exact=True)
    parent = policy.start(5).learn(logs[0])
    counts = parent.counts.copy()
    assert parent.learn(logs[0]).counts.sum() == 2 * counts.sum()
    assert np.array_equal(parent.counts, counts)


STUDY = {
    "replicates": 1,
    "world": {"users": 200, "items": 30, "intent": "on", "context": "on", "organic": "on"},
    "logging": {"days": 3, "slate_size": 4, "policy": {"kind": "thompson", "update_hours": 12}},
    "candidates": dict.fromkeys(("plain", "twin", "thompson", "ucb", "mixed"), "click_rate"),
    "offline": {"gap_ladder": False},
    "online": {
        "days": 2,
        "policies": {"twin": "thompson", "thompson": "thompson", "ucb": "ucb", "mixed": MIXED},
    },
}


def test_a_study_on_a_bandits_log_is_the_same_on_any_number_of_workers(tmp_path, no_report):
    one = recsim_eval.run(STUDY, tmp_path / "out", workers=1)
    two = recsim_eval.run(STUDY, workers=2)
    for name in one:
        pd.testing.assert_frame_equal(one[name], two[name], check_exact=True)

    assert not one.log.missing
    truth = one.online.query("source == 'truth' and outcome == 'ctr' and replicate == 0")
    ctr = truth.set_index("candidate")["value"]
    assert ctr["twin"] == ctr["thompson"]  # the second fork learnt nothing from the first
    assert ctr.nunique() == 4
    scored = one.offline.groupby("metric")["value"].count() > 0
    [said] = [text for text in one.summary["warnings"] if "cannot feed" in text]
    unfed = set(said.split("cannot feed ")[1][:-1].replace(" and", ",").split(", "))
    assert {"ips", "snips", "dr"} <= unfed
    assert not scored[list(unfed)].any()
    assert scored["item_position_ips"]


class Guessing:
    approximate = True

    def act(self, requests, ranking, k, luck):
        return ranking[:, :k], np.ones((len(requests), k))


def test_approximate_propensities_are_labelled_in_the_log_and_by_a_warning(tmp_path):
    changes = {"replicates": 1, "logging.policy": python(Guessing), "online": {"days": 1}}
    result = recsim_eval.run(STUDY, tmp_path / "out", overrides=changes | {"offline.rewards": []})
    assert any("Guessing are approximate" in text for text in result.summary["warnings"])
    assert recsim_eval.read_log(tmp_path / "out").missing == {"exact_propensity"}


def test_a_streamed_log_keeps_what_a_mixtures_own_recommender_needs(cli, tmp_path):
    policy = {"kind": "mixture", "loggers": {"a": {}, "b": {"recommender": "click_rate"}}}
    config = {"world": {"users": 200, "items": 30}}
    config["logging"] = {"days": 3, "retrain_days": 1, "policy": policy}
    (tmp_path / "study.yaml").write_text(json.dumps(config))
    assert cli("simulate", tmp_path / "study.yaml", "--out", tmp_path / "log")[0] == 0
    saved = recsim_eval.read_log(tmp_path / "log")
    pd.testing.assert_frame_equal(saved.to_pandas(), recsim_eval.simulate(config).to_pandas())


@pytest.mark.parametrize(
    ("logger", "message"),
    [
        ({"share": 0}, r"loggers\.a\.share must be above 0"),
        ({"policy": "mixture"}, r'loggers\.a\.policy\.kind cannot be "mixture"'),
        ({"recommender": "oracle"}, r"loggers\.a\.recommender must be fitted on the log"),
    ],
)
def test_a_bad_mixture_is_refused_by_its_key(logger, message):
    with pytest.raises(recsim_eval.InputError, match=message):
        recsim_eval.simulate({"logging": {"policy": {"kind": "mixture", "loggers": {"a": logger}}}})
