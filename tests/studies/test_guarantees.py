import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recsim_eval
from tests.studies.small import CLICKS_ALONE, QUICK, SMALL

OUTCOMES = ["ctr", "conversion", "revenue", "session_length", "retention"]
ALONE = SMALL | {"candidates": {"popular": "popularity"}}


def truth(result):
    return result.online.query("source == 'truth'").set_index(["replicate", "candidate", "outcome"])


def test_a_saved_config_gives_identical_tables_on_any_number_of_workers(study, study_folder):
    assert recsim_eval.run(study_folder / "config.yaml", workers=2) == study


def test_another_seed_gives_other_tables(study):
    other = recsim_eval.run(ALONE, overrides=QUICK | {"seed": 4})
    assert truth(other)["value"].iloc[0] != truth(study)["value"].iloc[0]


def test_a_folder_reopens_whole(study, study_folder):
    loaded = recsim_eval.load(study_folder)
    assert loaded == study
    assert loaded.verdict == study.verdict
    assert (loaded.summary, loaded.config) == (study.summary, study.config)
    assert loaded.log.to_pandas().equals(recsim_eval.simulate(SMALL).to_pandas())


def test_adding_renaming_and_reordering_candidates_changes_no_score_or_truth(study):
    others = dict(reversed(SMALL["candidates"].items()))
    candidates = {"ease": "ease", "oracle": "oracle", "renamed": others.pop("bpr"), **others}
    more = recsim_eval.run(SMALL | {"candidates": candidates}, overrides={"replicates": 1})

    ours, theirs = (
        result.offline.replace({"renamed": "bpr"}).set_index(["replicate", "candidate", "metric"])
        for result in (study, more)
    )
    # A forecast weighs what all the ordinary candidates know, so it alone may move.
    ours = ours.loc[[0]].query("not metric.str.startswith('recommended')")
    assert theirs.loc[ours.index].equals(ours)
    first = truth(study).loc[[0]]
    assert truth(more).rename(index={"renamed": "bpr"}).loc[first.index].equals(first)


def test_a_privileged_candidate_changes_no_other_candidates_forecast(study):
    candidates = {"oracle": "oracle", **SMALL["candidates"]}
    overrides = {"replicates": 1, "offline.gap_ladder": False}
    more = recsim_eval.run(SMALL | {"candidates": candidates}, overrides=overrides)
    ours = study.offline.query("replicate == 0").set_index(["candidate", "metric"])
    assert ours.xs("recommended", level="metric")["value"].notna().all()
    assert more.offline.set_index(["candidate", "metric"]).loc[ours.index].equals(ours)


class Erratic:
    def fit(self, log, rng):
        self.n_items, self.rng = log.n_items, rng
        return self

    def score(self, users):
        return self.rng.random((len(users), self.n_items))


@pytest.mark.parametrize("key", ["candidates.mine", "logging.recommender"])
def test_a_model_that_ranks_at_random_withholds_the_verdict_until_overruled(key):
    erratic = QUICK | {"candidates.best": "als", key: {"kind": "python", "target": Erratic}}
    held = recsim_eval.run(ALONE, overrides=erratic)
    assert [(check.name, check.status) for check in held.verdict.checks] == [
        ("random_model", "failed")
    ]
    assert set(held.verdict.standings.values()) == {"withheld"}
    assert held.summary["outcomes"]["ctr"]["leader"] is None
    assert held.summary["warning_codes"].count("random_model") == 1

    given = recsim_eval.run(ALONE, overrides=erratic | {"overrule": ["random_model"]})
    assert "withheld" not in given.verdict.standings.values()
    assert "random_model" in given.summary["warning_codes"]


@pytest.mark.parametrize("retrain_days", [None, 3])
def test_a_copy_of_the_control_has_a_true_lift_of_exactly_zero(retrain_days):
    online = {"control": "bpr", "days": 7, "retrain_days": retrain_days}
    config = SMALL | {"candidates": {"bpr": "bpr", "copy": "bpr", "als": "als"}, "online": online}
    lifts = truth(recsim_eval.run(config, overrides=QUICK)).loc[0]
    assert (lifts.loc["copy", ["lift", "lift_low", "lift_high"]] == 0).all(axis=None)
    assert lifts.loc[("als", "ctr"), "lift"] != 0


BOUNDARY = """
import sys
from pathlib import Path

sys.modules["recsim_eval.worlds"] = sys.modules["recsim_eval.engine"] = None

import pandas as pd, yaml
from pydantic import TypeAdapter
from recsim_eval.config.offline import OfflineSpec
from recsim_eval.core.log_files import read_saved_log
from recsim_eval.recommenders.spec import RecommenderSpec
from recsim_eval.studies.scoring import OfflineStudy, replicate_stream

folder = Path(sys.argv[1])
config = yaml.safe_load((folder / "config.yaml").read_text())
log, stream = read_saved_log(folder / "log.parquet"), replicate_stream(config["seed"], 0)
offline = OfflineStudy(log, OfflineSpec(**config["offline"]), stream, config["online"]["days"])
for name, spec in config["candidates"].items():
    offline.add(name, TypeAdapter(RecommenderSpec).validate_python(spec))
pd.DataFrame(offline.scores).to_parquet(sys.argv[2])
"""


def test_the_offline_table_needs_only_the_saved_log(study, study_folder, tmp_path):
    subprocess.run([sys.executable, "-c", BOUNDARY, study_folder, tmp_path / "scores"], check=True)
    expected = study.offline.query("replicate == 0").drop(columns="replicate")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scores"), expected, rtol=1e-9)


@pytest.fixture(scope="module")
def shop():
    oracles = {outcome: {"kind": "oracle", "outcome": outcome} for outcome in OUTCOMES}
    candidates = {"trained": "debiased", "random": "random", **oracles}
    overrides = QUICK | {"candidates": candidates, "online.control": "trained"}
    return truth(recsim_eval.run("ecommerce", overrides=overrides)).loc[0]


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_in_the_shop_each_oracle_beats_a_trained_model_which_beats_random(shop, outcome):
    assert shop.loc[(outcome, outcome), "lift_low"] > 0
    assert shop.loc[("random", outcome), "lift_high"] < 0


def test_the_ab_test_estimates_the_truth(study):
    values = study.online.set_index(["source", "replicate", "candidate", "outcome"]).sort_index()
    test, true = values.loc["abtest"], values.loc["truth", "value"]
    assert np.mean((test["low"] <= true) & (true <= test["high"])) > 0.85


class Census:
    """Notes which users had traffic after the log in the data that it was fitted on."""

    fitted_on = ()

    def fit(self, log, rng):
        rows = log.to_pandas()
        assert rows["time"].is_monotonic_increasing
        assert rows["conversion_time"].max() < log.end
        Census.fitted_on += (set(rows.loc[rows["time"] >= 6, "user"]),)
        self.n_items = log.n_items
        return self

    def score(self, users):
        return np.zeros((len(users), self.n_items))


def test_an_arm_retrains_on_other_arms_traffic_only_when_it_is_shared():
    seen = {}
    for data in ("per_arm", "shared"):
        online = {"days": 4, "retrain_days": 3, "training_data": data}
        candidates = {"popular": "popularity", "census": {"kind": "python", "target": Census}}
        recsim_eval.run(SMALL | {"candidates": candidates, "online": online}, overrides=QUICK)
        seen[data] = Census.fitted_on[-1]
    assert seen["per_arm"] < seen["shared"]
    assert len(seen["per_arm"]) / len(seen["shared"]) == pytest.approx(0.5, abs=0.1)


def test_an_exploring_arm_gives_up_clicks_and_interleaving_sees_a_clear_loser():
    online = {
        "control": "best",
        "policies": {"explorer": "uniform"},
        "interleaving": True,
        "days": 5,
    }
    candidates = {"best": "oracle", "explorer": "oracle", "random": "random"}
    result = recsim_eval.run(SMALL | {"candidates": candidates, "online": online}, overrides=QUICK)
    assert truth(result).loc[(0, "explorer", "ctr"), "lift_high"] < 0
    assert result.interleaving.set_index("candidate").loc["random", "high"] < 0


def test_a_file_of_recommendations_scores_as_the_model_that_made_it(tmp_path):
    train, _ = recsim_eval.temporal_split(recsim_eval.simulate(SMALL), test_fraction=0.25)
    scores = recsim_eval.fit("ease", train).score(np.arange(400))
    user, place = np.indices(scores.shape).reshape(2, -1)
    item = np.argsort(-scores, axis=1, kind="stable").ravel()
    pd.DataFrame({"user": user, "item": item, "rank": place + 1}).to_csv(
        tmp_path / "r.csv", index=False
    )
    candidates = {"ease": "ease", "file": {"kind": "file", "path": str(tmp_path / "r.csv")}}
    result = recsim_eval.run(SMALL | {"candidates": candidates}, overrides=QUICK)
    assert (truth(result).loc[(0, "file"), "lift"] == 0).all()

    (tmp_path / "r.csv").write_text("user,item,rank\n1,2,1\n1,600,2\n")
    with pytest.raises(recsim_eval.InputError, match=r'r.csv:3: there is no item "600"'):
        recsim_eval.run(SMALL | {"candidates": candidates}, overrides=QUICK)
    with pytest.raises(recsim_eval.InputError, match="replicates must be 1"):
        recsim_eval.run(SMALL | {"candidates": candidates})


def test_past_their_row_limit_the_estimators_sample_users_and_say_so(study):
    result = recsim_eval.run(ALONE, overrides=CLICKS_ALONE | {"offline.estimator_rows": 4000})
    whole, sampled = (
        each.estimators.query("replicate == 0 and metric == 'ips' and candidate == 'popular'")
        for each in (study, result)
    )
    assert sampled["matched_clicks"].item() < whole["matched_clicks"].item() / 2
    assert sampled["low"].item() < whole["value"].item() < sampled["high"].item()
    assert any("random sample" in warning for warning in result.summary["warnings"])


@pytest.mark.parametrize("policy", ["greedy", "softmax", "uniform"])
def test_every_logging_policy_gives_estimates(policy):
    changes = {"logging.policy": policy, "online.days": 2}
    result = recsim_eval.run(SMALL, overrides=CLICKS_ALONE | changes)
    assert result.offline.query("metric == 'recommended'")["value"].between(0, 1).all()


def test_a_result_never_hands_out_another_studys_log(tmp_path, no_report):
    recsim_eval.run(ALONE, tmp_path / "out", overrides=QUICK)
    first = recsim_eval.load(tmp_path / "out")
    recsim_eval.run(ALONE, tmp_path / "out", overrides=QUICK | {"seed": 9}, force=True)
    with pytest.raises(recsim_eval.InputError, match="no longer holds this study"):
        _ = first.log
