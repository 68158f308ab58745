"""A twin's logging ranker follows clicks where the real one did, and only there."""

from dataclasses import replace

import numpy as np
import pytest

import recsim_eval
from recsim_eval.behaviour.twin.logging_policy import learn_logging_policy
from recsim_eval.core.log import build_log
from recsim_eval.studies.learnt import fit_reaction
from tests.twin.conftest import twin_of, with_ids

pytestmark = pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
WORLD = {"users": 300, "items": 200, "arrivals": "off", "ratings": "off", "conversions": "off"}


def log_of(recommender, retrain_days, policy):
    logging = {"days": 8, "slate_size": 5, "retrain_days": retrain_days, "warmup_days": 0.5}
    logging |= {"recommender": recommender, "policy": policy}
    return recsim_eval.simulate({"world": WORLD, "logging": logging})


def reaction_of(log):
    return fit_reaction(log, learn_logging_policy(log, 5), 5)


@pytest.mark.parametrize("recommender", ["als", "item_knn", "click_rate"])
def test_a_ranker_that_retrains_is_told_from_one_that_does_not(recommender):
    retrained, fixed = (
        reaction_of(log_of(recommender, days, {"epsilon": 0.1})).weights for days in (2, None)
    )
    assert max(retrained, key=retrained.get) == recommender
    assert retrained[recommender] > 0.5
    assert fixed == {}


def test_a_loose_rankers_own_lists_count_for_less():
    strict, loose = (reaction_of(log_of("als", 2, policy)) for policy in ("greedy", "softmax"))
    assert loose.prior_slates > 3 * strict.prior_slates


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    path, log = tmp_path_factory.mktemp("retrained") / "twin.yaml", log_of("als", 2, "softmax")
    assert "follows the clicks, as als" in " ".join(twin_of(with_ids(log), path).notes)
    return path


def test_the_loggers_own_kind_of_model_keeps_its_offline_advantage(retrained):
    changes = {"replicates": 2, "online.days": 1, "online.policies": {}}
    changes |= {"candidates": {"popular": "popularity", "als": "als"}}
    changes |= {"offline": {"rewards": [], "gap_ladder": False}}
    result = recsim_eval.run(retrained, overrides=changes)
    real, simulated = (
        table.query("metric == 'ndcg@10'").groupby("candidate")["value"].mean()
        for table in (result.real_offline, result.offline)
    )
    assert real["als"] > 1.2 * real["popular"]
    assert simulated["als"] == pytest.approx(real["als"], rel=0.2)


def test_beside_lists_from_a_file_the_ranker_only_replays(retrained, tmp_path):
    (tmp_path / "lists.csv").write_text("user,item,rank\n0,0,1\n")
    lists = {"candidates.mine": {"kind": "file", "path": str(tmp_path / "lists.csv")}}
    fixed = {"logging.policy": "greedy", "logging.exclude_clicked": False, "offline.rewards": []}

    def same_lists(changes):
        """The share of users whose last slate is the same, whatever was clicked before."""
        logs = (
            recsim_eval.simulate(retrained, overrides=fixed | changes | {"seed": seed}).since(6)
            for seed in (0, 1)
        )
        one, other = (log.to_pandas().groupby(["user", "rank"])["item"].last() for log in logs)
        return (one - other).dropna().eq(0).mean()

    assert same_lists(lists) == 1
    assert same_lists({}) < 0.8


def test_a_feeds_ranker_follows_trends_and_serves_the_items_that_arrive_later(tmp_path):
    logging = {"days": 8, "slate_size": 5, "retrain_days": 1, "policy": {"epsilon": 0.2}}
    logging |= {"recommender": {"kind": "popularity", "half_life_days": 1}}
    world = WORLD | {"catalogue": {"lifetime_days": 3}}
    log = recsim_eval.simulate({"world": world, "logging": logging})
    calibration = twin_of(with_ids(log), tmp_path / "twin.yaml")
    assert "follows the clicks" in " ".join(calibration.notes)
    changes = {"replicates": 1, "online.days": 5, "offline.rewards": []}
    changes |= {"candidates": {"production": "learnt", "random": "random"}}
    online = recsim_eval.run(calibration.config, overrides=changes).online
    ctr = online.query("source == 'truth' and outcome == 'ctr'").set_index("candidate")["value"]
    assert ctr["production"] == pytest.approx(log.since(4).rows.click.mean(), rel=0.25)
    assert ctr["production"] > ctr["random"]


def test_a_click_that_bars_an_item_does_not_lower_its_merit():
    # Of four slates of one item, item 0 has the first, is clicked, and cannot have the others.
    columns = {"user": [0] * 4, "item": [0, 1, 1, 1], "slate": range(4), "rank": [1] * 4}
    columns |= {"click": [True, False, False, False], "propensity": np.ones(4)}
    log = replace(build_log(columns), exclude_clicked=True)
    assert learn_logging_policy(log, 1).lists[0].overall.tolist() == [1, 3 / 4]
