"""Studies whose candidates react or are tuned."""

import json

import numpy as np
import pandas as pd
import pytest

import recsim_eval
from recsim_eval import InputError
from recsim_eval.config.load import load_config
from recsim_eval.config.offline import OfflineSpec
from recsim_eval.core.stream import Stream
from recsim_eval.studies.replicate import run_replicate
from recsim_eval.studies.scoring import OfflineStudy
from tests.studies.small import QUICK

pytestmark = pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
TINY = {
    "world": {"users": 250, "items": 40},
    "logging": {"days": 6},
    "candidates": {"popular": "popularity", "rate": "click_rate", "next": "markov"},
    "offline": {"rewards": []},
    "online": {"days": 2},
}
GRID = {"kind": "tuned", "base": "item_knn", "grid": {"neighbours": [1, 20], "shrinkage": [0, 50]}}


@pytest.fixture(scope="module")
def log():
    return recsim_eval.simulate(TINY)


def scored(log, candidates, **settings):
    study = OfflineStudy(log, OfflineSpec(**{"rewards": [], **settings}), Stream.from_seed(0), 2)
    for name, spec in load_config({"candidates": candidates}).candidates.items():
        study.add(name, spec)
    return study


def scores_of(study, name):
    table = pd.DataFrame(study.scores).set_index(["candidate", "metric"])
    return table.loc[name, "value"].dropna().to_dict()


def test_one_candidate_that_reacts_has_all_judged_per_request_in_whatever_order(log):
    late = scored(log, {"a": "popularity", "b": "markov"}, rewards=["click"])
    early = scored(log, {"b": "markov", "a": "popularity"}, rewards=["click"])
    assert scores_of(late, "a") == scores_of(early, "a")
    assert list(scores_of(late, "a")) == list(scores_of(late, "b"))
    alone = {how: scored(log, {"a": "popularity"}, judge=how) for how in ("auto", "per_request")}
    assert scores_of(alone["per_request"], "a").items() <= scores_of(late, "a").items()
    kept = scored(log, {"a": "popularity", "b": "markov"}, judge="per_user")
    assert scores_of(kept, "a") == scores_of(alone["auto"], "a")
    assert scores_of(kept, "a")["ndcg@10"] != scores_of(late, "a")["ndcg@10"]


def ladder(**changes):
    tables = run_replicate(load_config(TINY, changes), 0).tables
    steps = tables["_ladder"].set_index(["step", "candidate", "metric"])["value"].sort_index()
    return tables["offline"].set_index(["candidate", "metric"])["value"], steps


class ByStep:
    def fit(self, log, rng):
        self.n_items = log.n_items
        return self

    def recommend(self, requests, k):
        first = requests.session + 3 * requests.step + requests.recent[:, 1]
        return (first[:, None] + np.arange(k)) % self.n_items


def test_per_request_a_step_whose_cause_is_off_gives_the_very_same_scores():
    off = {
        "world.attention": {"kind": "uniform", "rate": 0.3},
        "world.sessions.slates": 20,  # so that many are under way as the test period begins
        "world.users": 600,
        "logging.days": 2,
        "logging.policy": "uniform",
        "candidates.own": {"kind": "python", "target": ByStep},
    }
    logged, steps = ladder(**off)
    for step in ("position_bias", "exposure_bias"):
        assert steps[step].to_dict() == logged[steps[step].index].to_dict()


@pytest.mark.parametrize("split", ["temporal", "leave_last_out"])
def test_per_request_a_popular_loggers_favourite_loses_its_lead_with_even_exposure(split):
    logged, steps = ladder(**{"offline.split": split})
    assert steps["exposure_bias", "popular", "ndcg@10"] < 0.75 * logged["popular", "ndcg@10"]


@pytest.mark.parametrize(("by", "sign"), [("ndcg@3", 1), ("gini@10", -1), ("snips", 1)])
def test_tuning_takes_the_best_score_and_refits_it_on_the_whole_training_period(log, by, sign):
    study = scored(log, {"best": GRID | {"by": by}})
    tried = pd.DataFrame(study.tuning)
    assert tried["chosen"].tolist() == list(tried.index == (sign * tried["value"]).idxmax())
    chosen = {"kind": "item_knn", **json.loads(tried.query("chosen")["settings"].item())}
    assert scores_of(study, "best") == scores_of(scored(log, {"plain": chosen}), "plain")
    if by != "snips":
        within = scored(study.split.train, {"plain": chosen}, k=[3, 10])
        assert tried.query("chosen")["value"].item() == scores_of(within, "plain")[by]


class Spy:
    ends = ()

    def __init__(self, sign):
        self.sign = sign

    def fit(self, log, rng):
        Spy.ends += ((log.end, self.sign),)
        self.scores = self.sign * np.bincount(log.clicks.item, minlength=log.n_items)
        return self

    def score(self, users):
        return np.tile(self.scores, (len(users), 1))


def test_tuning_never_sees_the_test_period_and_its_choice_is_what_is_retrained():
    base = {"kind": "python", "target": Spy}
    tuned = {"kind": "tuned", "base": base, "grid": {"params.sign": [-1, 1]}}
    changes = {"candidates": {"own": {"kind": "mmr", "base": tuned}}, "online.retrain_days": 1}
    result = recsim_eval.run(TINY, overrides=QUICK | changes, workers=1)
    assert set(Spy.ends) == {(6 * 0.75**2, -1), (6 * 0.75**2, 1), (6 * 0.75, 1), (7, 1)}
    assert result.tuning.query("chosen")["settings"].item() == '{"params.sign": 1}'
    assert set(result.cold_start["group"]) >= {"new_users", "known_users"}


def test_fit_tunes_too(log):
    model = recsim_eval.fit(GRID, log)
    chosen = {"kind": "item_knn", **json.loads(model.tuning.query("chosen")["settings"].item())}
    users = np.arange(50)
    assert np.array_equal(model.score(users), recsim_eval.fit(chosen, log).score(users))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"neighbors": [1]}}, 'not a setting of item_knn. Did you mean "neighbours"'),
        ({"grid": {"neighbours": [5, 0]}}, "grid.neighbours cannot be 0. It must be greater"),
        ({"grid": {"neighbours": [5, 5]}}, "has a value twice"),
        ({"grid": {"neighbours": 5}}, "grid.neighbours must be a list"),
        ({"grid": {"neighbours": list(range(1, 300))}}, "299 combinations"),
        ({"by": "ndcg"}, 'Did you mean "ndcg@10"'),
        ({"by": "rmse"}, 'gives no "rmse"'),
    ],
)
def test_a_bad_grid_is_explained(log, change, message):
    with pytest.raises(InputError, match=message):
        scored(log, {"best": GRID | change})


def test_a_tuned_logger_is_refused():
    with pytest.raises(InputError, match=r"logging\.recommender: tuned can only be a candidate"):
        recsim_eval.simulate(TINY, overrides={"logging.recommender": GRID})


def test_a_file_of_real_ids_is_served_in_a_matrix_world(tmp_path):
    likes = [(f"u{u}", f"{i:03}") for u in range(60) for i in range(30) if (u + i) % 3 == 0]
    likes = pd.DataFrame(likes, columns=["user", "item"])
    likes.to_csv(tmp_path / "likes.csv", index=False)
    likes.assign(score=1).to_csv(tmp_path / "recs.csv", index=False)
    config = {
        "world": {"matrix": {"path": str(tmp_path / "likes.csv"), "missing": "disliked"}},
        "logging": {"exclude_clicked": False, "days": 4},
        "candidates": {"file": {"kind": "file", "path": tmp_path / "recs.csv"}, "best": "oracle"},
    }
    online = recsim_eval.run(config, overrides=QUICK | {"online.days": 4}).online
    ctr = online.query("source == 'truth' and outcome == 'ctr'").set_index("candidate")["value"]
    assert ctr["file"] == pytest.approx(ctr["best"], rel=0.15)
