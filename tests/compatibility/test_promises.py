"""What a release offered and stored keeps working. Never regenerate stored/ or snippets/."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import recsim_eval
from tests.conftest import ROOT
from tests.docs.snippets import run_page, runs_all_of

STORED = Path(__file__).with_name("stored")
FOLDERS = sorted(path.parent for path in STORED.glob("*/*/manifest.json"))
SNIPPETS = sorted(Path(__file__).with_name("snippets").glob("*.md"))
WITH_A_REPORT = ("study", "sweep", "validation", "forecast")
by_name = {"ids": lambda path: str(path.relative_to(STORED))}


def is_still_shown(page):
    """Then the manual's own test runs the same snippets, in the same order."""
    return any(runs_all_of(now, page) for now in (ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize(
    "page", [page for page in SNIPPETS if not is_still_shown(page)], ids=lambda page: page.stem
)
@pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
def test_the_snippets_of_a_released_manual_still_run(page, cli, tmp_path, monkeypatch):
    run_page(page, cli, tmp_path, monkeypatch)


def test_the_manual_documents_every_public_name():
    page = (ROOT / "docs/python-api.md").read_text("utf-8")
    assert [name for name in recsim_eval.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize("folder", FOLDERS, **by_name)
def test_a_stored_folder_opens_whole(folder):
    result = recsim_eval.load(folder)
    for file in folder.glob("*.csv"):
        plain = pd.read_csv(file).select_dtypes("number").dropna(axis=1, how="all")
        plain = plain[[name for name in plain if result[file.stem][name].dtype.kind in "iufb"]]
        pd.testing.assert_frame_equal(result[file.stem][plain.columns], plain, check_dtype=False)
    if (config := folder / "config.yaml").exists():
        assert result.config == yaml.safe_load(config.read_text("utf-8"))
    if (file := folder / "summary.json").exists():
        summary = json.loads(file.read_text("utf-8"))
        if "summary" in result:  # the name of a table too
            assert result.verdict.standings == summary["standings"]
        else:
            assert summary.items() <= result.summary.items()


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*/log.parquet")), **by_name)
def test_a_stored_log_opens_with_its_policy(file):
    rows = pd.read_parquet(file)
    for log in (recsim_eval.read_log(file), recsim_eval.load(file.parent).log):
        pd.testing.assert_frame_equal(log.to_pandas()[rows.columns], rows, check_dtype=False)
    estimates = recsim_eval.evaluate(file, {"uniform": "uniform"}).estimates
    assert estimates.set_index("estimator").loc["ips", "value"] > 0


@pytest.mark.parametrize("folder", [f for f in FOLDERS if f.name in WITH_A_REPORT], **by_name)
def test_a_stored_folder_gives_a_report(folder, cli, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert cli("report", copy)[0] == 0
    assert (copy / "report.html").stat().st_size > 0


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/study")), **by_name)
def test_a_stored_config_still_gives_every_table_column_and_metric(folder):
    then, now = recsim_eval.load(folder), recsim_eval.run(folder / "config.yaml")
    for name, table in then.items():
        assert set(table) <= set(now[name])
    assert set(then.offline["metric"]) <= set(now.offline["metric"])
    assert json.loads((folder / "summary.json").read_text("utf-8")).keys() <= now.summary.keys()


@pytest.mark.parametrize("file", sorted(STORED.glob("*/fitted.yaml")), **by_name)
def test_a_stored_fitted_world_still_resembles_its_source(file):
    checks = yaml.safe_load(file.read_text("utf-8"))["world"]["fitted"]["checks"]
    [real] = [check["real"] for check in checks if check["statistic"] == "click rate"]
    assert recsim_eval.simulate(file).to_pandas()["click"].mean() == pytest.approx(real, rel=0.25)


@pytest.mark.parametrize("config", sorted(STORED.glob("*/twins/*.yaml")), **by_name)
def test_a_stored_twin_runs_with_its_own_people_and_real_log(config):
    folder = config.with_suffix(".twin")
    result = recsim_eval.run(config, overrides={"replicates": 1}, workers=1)
    assert list(result.log.user_ids) == list(recsim_eval.read_log(folder / "log.parquet").user_ids)
    assert set(result.real_offline["candidate"]) == set(result.config["candidates"]) - {
        "production"
    }
    real = pd.read_parquet(folder / "log.parquet")["click"].mean()
    assert result.log.to_pandas()["click"].mean() == pytest.approx(real, rel=0.5)
