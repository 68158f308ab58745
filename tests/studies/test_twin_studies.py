"""Studies on real twins: both assumptions, the learnt control, files, privacy and reruns."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import recsim_eval
from recsim_eval.config.load import load_config
from recsim_eval.studies.upgrade import upgraded

pytestmark = pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
USERS, ITEMS, PICKS = 150, 50, 10
STORED = Path(__file__).parents[1] / "compatibility/stored/format-1/twins"
SMALL = {"replicates": 3, "online.days": 2, "offline.gap_ladder": False, "offline.k": [10]}


def ratings(seed):
    """The better known an item is, the more it is picked and the less it pleases."""
    rng, fame = np.random.default_rng(seed), np.linspace(-1.5, 1.5, ITEMS)
    item = np.argsort(-(fame + rng.gumbel(size=(USERS, ITEMS))))[:, :PICKS]
    item = rng.permuted(item, axis=1).ravel()
    liking = -3 * fame[item] + rng.logistic(size=len(item))
    return pd.DataFrame(
        {
            "user": [f"person-{user}" for user in np.repeat(np.arange(USERS), PICKS)],
            "item": [f"film-{index}" for index in item],
            "rating": 1 + np.digitize(liking, [-3, -2, 0, 2]),
            "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(20 * rng.random(len(item)), "D"),
        }
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-place")
    recsim_eval.calibrate(ratings(0), folder / "mine.yaml", twin=True)
    return folder


@pytest.fixture(scope="module")
def result(project):
    changes = SMALL | {"candidates": {"popular": "popularity", "rating": "rating"}}
    return recsim_eval.run(project / "mine.yaml", project / "results/a", overrides=changes)


def test_picks_and_ratings_that_point_apart_name_no_single_winner(result):
    ctr = result.summary["outcomes"]["ctr"]
    assert (ctr["winner"], ctr["withheld"]) == (None, ["depends_on_assumption"])
    assert ctr["assumptions"] == {"ratings": ["rating"], "choices": ["popular"]}
    assert re.search("Simulated lift, by ratings +Simulated lift, by choices", repr(result))


def test_the_report_gives_the_lifts_under_both_assumptions(result, project):
    page = (project / "results/a/report.html").read_text("utf-8")
    table = page.partition('data-table="by_assumption"')[2].partition("</table>")[0]
    assert re.findall("click on what they would (like|pick)", table) == ["like", "pick"]
    assert re.findall(r">([-+])[\d,.]+%<small>", table) == ["+", "-"]  # `rating` over `popular`


@pytest.mark.parametrize("logger", ["learnt", "popularity"])
def test_the_other_assumption_is_the_truth_of_the_study_that_makes_it(result, logger):
    changes = {"replicates": 1, "logging.recommender": logger, "candidates.best": "oracle"}
    own, other = (
        recsim_eval.run(result.config, overrides=changes | {"world.twin.clicks_follow": follow})
        for follow in ("ratings", "choices")
    )
    truth = other.online.query("source == 'truth'").reset_index(drop=True)
    pd.testing.assert_frame_equal(own.other_assumption, truth[own.other_assumption.columns])


def everything_in(folder):
    tables = [pd.read_parquet(file).to_csv() for file in folder.glob("*.parquet")]
    texts = [file.read_text("utf-8") for file in folder.iterdir() if file.suffix != ".parquet"]
    return "\n".join(tables + texts)


def test_no_saved_folder_holds_a_persons_id_or_a_local_path(result, project, cli):
    result.save(project / "copy")
    assert cli("simulate", project / "mine.yaml", "--out", project / "log")[0] == 0
    recsim_eval.load(project / "log").save(project / "log-copy")
    real = recsim_eval.simulate(project / "mine.yaml")
    for name in ("results/a", "copy", "log", "log-copy"):
        text = everything_in(project / name)
        assert ("person-" in text, "private-place" in text) == (False, False)
        log = recsim_eval.load(project / name).log
        assert log.to_pandas().equals(real.to_pandas())
        assert list(log.user_ids) == list(real.user_ids)
    assert "../.." not in (project / "results/a/report.html").read_text("utf-8").split("<script")[0]


def test_an_anonymous_log_keeps_each_history_but_not_its_owner_or_its_times(project, cli, tmp_path):
    assert "anonymous" in cli("simulate", project / "mine.yaml", "--out", tmp_path)[1]
    real = recsim_eval.simulate(project / "mine.yaml").to_pandas()
    saved = recsim_eval.read_log(tmp_path / "log.parquet").to_pandas()
    theirs, ours = (rows.groupby("user")["item"].agg(tuple) for rows in (real, saved))
    assert sorted(ours) == sorted(theirs)
    assert (ours == theirs).mean() < 0.05
    assert not saved["time"].isin(real["time"]).any()
    assert saved["time"].is_monotonic_increasing


def test_real_ids_are_saved_only_when_asked_for(project, cli, tmp_path):
    flag = "--set=logging.save_personal_data=true"
    assert cli("simulate", project / "mine.yaml", "--out", tmp_path, flag)[0] == 0
    assert "person-0" in recsim_eval.read_log(tmp_path / "log.parquet").user_ids


def test_a_copied_project_reads_its_own_twin_and_refuses_another(result, project, cli, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    saved = copy / "results/a/config.yaml"
    twin = yaml.safe_load(saved.read_text("utf-8"))["world"]["twin"]
    assert (twin["folder"], twin["path"]) == ("../..", "mine.twin")
    assert load_config(saved).world.twin.location == copy / "mine.twin"

    shutil.rmtree(copy / "mine.twin")
    assert recsim_eval.load(saved.parent) == result
    with pytest.raises(recsim_eval.InputError, match=r"mine\.twin is not a folder"):
        _ = recsim_eval.load(saved.parent).log
    shutil.copytree(STORED / "picks.twin", copy / "mine.twin")
    code, _, error = cli("run", saved, "--out", tmp_path / "again")
    assert (code, "is not the twin that this study was run on" in error) == (2, True)


def test_opening_a_results_log_runs_no_code_that_its_config_names(result, project, tmp_path):
    saved = shutil.copytree(project / "results/a", tmp_path / "a") / "config.yaml"
    config = yaml.safe_load(saved.read_text("utf-8"))
    config["logging"]["recommender"] = {"kind": "python", "target": "theirs:Ranker"}
    saved.write_text(yaml.safe_dump(config))
    with pytest.raises(recsim_eval.InputError, match="If you trust that code"):
        _ = recsim_eval.load(saved.parent).log


def test_a_file_loses_unknown_rows_with_a_count_and_gets_no_verdict(project, cli, tmp_path):
    rows = ["person-1,film-3,1", "person-1,new-film,2", "stranger,film-3,1", "person-2,film-4,1"]
    (project / "lists.csv").write_text("\n".join(["user,item,rank", *rows]))
    candidates = {"popular": "popularity", "mine": {"kind": "file", "path": "lists.csv"}}
    settings = SMALL | {"replicates": 2, "candidates": json.dumps(candidates)}
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    command = "run", project / "mine.yaml", "--out", tmp_path, "--workers=1", *flags
    code, out, _ = cli(*command, "--json", "--fail-on=worse", "--overrule=no_signal")
    summary = json.loads(out)
    assert (code, summary) == (3, json.loads((tmp_path / "summary.json").read_text()))
    assert "file_candidates" in summary["outcomes"]["ctr"]["withheld"]
    count = "lists.csv: left out 2 of 4 rows, which name 1 user and 1 item that the log lacks."
    assert count in summary["warnings"]
    assert recsim_eval.load(tmp_path).config["overrule"] == ["no_signal"]


def test_on_a_twin_of_shown_items_the_control_is_the_learnt_ranker(cli, tmp_path):
    candidates = {"random": "random", "production": "learnt"}
    changes = SMALL | {"replicates": 1, "candidates": candidates, "online.retrain_days": 1}
    result = recsim_eval.run(STORED / "shown.yaml", tmp_path, overrides=changes)
    assert result.summary["control"] == "production"
    assert set(result.real_offline["candidate"]) == {"random"}
    scores = result.offline.query("metric == 'ndcg@10'").set_index("candidate")
    assert scores.loc["production", "low"] > scores.loc["random", "high"]  # it made the log
    page = (tmp_path / "report.html").read_text("utf-8").partition('id="world"')[0]
    assert "Simulated lift" in page
    words = re.sub("<[^>]*>", " ", page.partition("<body>")[2].replace("ladder: true", ""))
    assert re.findall(r".{20}\b(?:True|true|truly|[Tt]ruth)\b", words) == []


@pytest.mark.parametrize(
    ("twin", "key", "is_unused"),
    [
        ("picks", "logging.policy.epsilon", True),
        ("picks", "logging.days", False),
        ("picks", "world.twin.clicks_follow", False),
        ("shown", "logging.policy.epsilon", False),
        ("shown", "world.twin.clicks_follow", True),
    ],
)
def test_a_setting_that_can_change_nothing_says_so(twin, key, is_unused):
    why = load_config(STORED / f"{twin}.yaml").why_unused(key)
    assert f"{why}".startswith(f"{key} does nothing") == is_unused


def test_a_study_saved_without_its_means_gets_the_same_ones_on_load(result):
    saved = result._contents
    older = replace(
        saved,
        tables={name: table for name, table in saved.tables.items() if name != "means"},
        summary={key: value for key, value in saved.summary.items() if key != "reality_by_metric"},
    )
    # Its stored verdict made no allowance for the twin's form, so neither do its lifts.
    means, ends = upgraded(older).tables["means"], ["lift_low", "lift_high"]
    pd.testing.assert_frame_equal(means.drop(columns=ends), result.means.drop(columns=ends))
    then, now = (x.query("measure == 'ctr' and lift != 0").dropna() for x in (means, result.means))
    margin = np.hypot(then["lift_high"] - then["lift"], 1.96 * 0.055 * (1 + then["lift"]))
    assert len(now)
    assert list(now["lift_high"] - now["lift"]) == pytest.approx(list(margin), rel=1e-4)
    assert upgraded(older).summary == result.summary
