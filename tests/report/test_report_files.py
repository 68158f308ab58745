"""The report command, the page's size, and what needs no browser to check."""

import base64
import re
import shutil
from dataclasses import replace
from html import unescape

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsim_eval
from recsim_eval.report.page import vega_script, write_report
from recsim_eval.report.parts import styles_of
from recsim_eval.results.contents import read_contents
from tests.validation.sheets import history, validate


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved("usual"), tmp_path / "copy")


def page_of(results, folder):
    write_report(results, folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def edit(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


@pytest.mark.parametrize("name", ["usual", "odd", "sweep"])
def test_the_command_rebuilds_the_same_page_from_the_tables_alone(cli, saved, tmp_path, name):
    left_out = shutil.ignore_patterns("*.parquet", "*.html")
    copy = shutil.copytree(saved(name), tmp_path / "copy", ignore=left_out)
    assert cli("report", copy) == (0, f"Wrote {copy / 'report.html'}.\n", "")
    same = (copy / "report.html").read_bytes() == (saved(name) / "report.html").read_bytes()
    assert same


DAMAGE = {
    "gap.csv is missing": lambda f: (f / "gap.csv").unlink(),
    "online.csv is damaged": lambda f: (f / "online.csv").write_text("replicate,cand"),
    "summary.json is damaged": lambda f: (f / "summary.json").write_text("{"),
    "has no manifest.json": lambda f: (f / "manifest.json").unlink(),
    "newer recsim-eval": lambda f: edit(f / "manifest.json", '_version": 1', '_version": 99'),
    "is damaged: its files": lambda f: edit(f / "candidates.csv", "ease,", "other,"),
    "do not fit together": lambda f: edit(f / "summary.json", '"outcomes"', '"other"'),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_folder_gets_one_message_and_keeps_its_page(cli, folder, message):
    DAMAGE[message](folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    code, out, err = cli("report", folder)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    untouched = before == {path: path.read_bytes() for path in folder.iterdir()}
    assert untouched


def test_a_folder_with_only_a_log_has_no_report(cli, tmp_path):
    small = ("--set", "world.users=50", "--set", "logging.days=2")
    assert cli("simulate", "quickstart", "--out", tmp_path / "log", *small)[0] == 0
    code, _, err = cli("report", tmp_path / "log")
    assert (code, "holds only a log" in err) == (2, True)
    result = recsim_eval.load(tmp_path / "log")
    assert result.charts == []
    assert "no study" in result._repr_html_()


def test_the_command_redraws_any_result_that_has_a_report(cli, tmp_path):
    validate(history(tests=12, correlation=0.95, noise=0.2)).save(tmp_path / "past")
    page = tmp_path / "past/report.html"
    first = page.read_bytes()
    page.unlink()
    assert (cli("report", page.parent)[0], page.read_bytes() == first) == (0, True)

    lists = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "rank": 1})
    recsim_eval.metrics(lists, lists[["user", "item"]], k=1).save(tmp_path / "scores")
    code, _, err = cli("report", tmp_path / "scores")
    assert (code, 'kind "metrics", which has no report' in err) == (2, True)


def test_odd_names_are_safe_in_a_spreadsheet_and_come_back_unchanged(saved, odd_names):
    assert "\n'=1+1," in (saved("odd") / "candidates.csv").read_text()
    assert list(recsim_eval.load(saved("odd")).candidates["candidate"]) == odd_names


def test_the_page_of_201_replicates_is_hardly_larger_than_that_of_three(saved, tmp_path):
    results = read_contents(saved("usual"))
    tables = {
        name: pd.concat(table.assign(replicate=table["replicate"] + 3 * i) for i in range(67))
        for name, table in results.tables.items()
        if "replicate" in table
    }
    tables = {name: table.reset_index(drop=True) for name, table in tables.items()}
    page = page_of(replace(results, tables=results.tables | tables), tmp_path)
    assert "Means of 201 simulated worlds" in page
    assert len(page) < 1.1 * (saved("usual") / "report.html").stat().st_size


def test_a_page_that_would_be_too_large_drops_metrics_and_says_so(saved, tmp_path, monkeypatch):
    limit = (saved("usual") / "report.html").stat().st_size - 200_000
    monkeypatch.setattr("recsim_eval.report.page.LARGEST_PAGE_BYTES", limit)
    page = page_of(read_contents(saved("usual")), tmp_path)
    assert len(page.encode()) <= limit
    assert re.search(r"room for \d+ of the \d+ metrics", page)


def test_a_page_that_is_still_too_large_shortens_the_names_in_its_tables(
    saved, tmp_path, monkeypatch
):
    monkeypatch.setattr("recsim_eval.report.page._ROOMS", [0])
    page = page_of(read_contents(saved("odd")), tmp_path)
    assert "<span>two towers w…e, version 1</span>" in page


def test_every_built_in_metric_is_explained(saved):
    assert (
        "of your own"
        not in (saved("usual") / "report.html").read_text("utf-8").partition('id="world"')[0]
    )


def test_the_config_on_the_page_is_the_folders(saved):
    page = (saved("odd") / "report.html").read_text(encoding="utf-8")
    config = (saved("odd") / "config.yaml").read_text(encoding="utf-8")
    assert base64.b64decode(re.search(r'yaml;base64,([^"]*)', page)[1]).decode() == config
    assert unescape(re.search(r'<pre id="config">(.*?)</pre>', page, re.S)[1]) == config
    assert "recsim-eval run config.yaml" in page


def test_a_calibrated_world_shows_its_checks_and_not_its_fitted_numbers(saved, tmp_path):
    results = read_contents(saved("one"))
    check = {"statistic": "item Gini", "real": 0.7, "real_low": 0.6, "real_high": 0.8}
    results.config["world"]["fitted"] = {
        "checks": [check | {"simulated": 0.5, "verdict": "differs"}],
        "assumed": ["Position bias is assumed."],
        "appeal": [0.987654321] * 100,
    }
    page = page_of(results, tmp_path)
    text = " ".join(re.sub(r"<[^>]*>", " ", page.partition("</main>")[0]).split())
    assert "item Gini 0.7000 0.6000 to 0.8000 0.5000 differs" in text
    assert "Position bias is assumed." in text
    assert "0.98765" not in text


def test_estimators_that_were_given_the_true_bias_are_labelled(saved, tmp_path):
    results = read_contents(saved("usual"))
    assert "snips (privileged)" not in (saved("usual") / "report.html").read_text("utf-8")
    results.config["offline"]["position_bias"] = "privileged"
    assert "snips (privileged)" in page_of(results, tmp_path)


def test_a_sweep_whose_cells_all_failed_still_has_a_page(saved, tmp_path):
    results = read_contents(saved("sweep"))
    failed = {"status": "failed", "error": "<b> went wrong", "summary": None}
    cells = [cell | failed for cell in results.summary["cells"]]
    summary = results.summary | {"cells": cells, "headline_metric": None}
    broken = replace(results, tables={"cells": results.tables["cells"]}, summary=summary)
    assert page_of(broken, tmp_path).count("Failed: &lt;b&gt; went wrong") == 4


def test_the_chart_library_is_bundled_again_if_its_copy_is_cut_short(tmp_path, monkeypatch):
    scripts = iter(["first", "second", "third"])
    monkeypatch.setattr("vl_convert.javascript_bundle", lambda _: next(scripts))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = vega_script.__wrapped__
    assert [script().split()[0] for _ in range(2)] == ["first", "first"]
    [copy] = tmp_path.glob("recsim-eval/*")
    copy.write_text("fir")
    assert script().split()[0] == "second"
    monkeypatch.setenv("XDG_CACHE_HOME", str(copy))  # a file, so nothing can be kept in it
    assert script().split()[0] == "third"


@given(st.lists(st.text("a \n#2\x01", min_size=1, max_size=40), unique=True, max_size=72))
def test_candidates_never_share_a_label_or_a_look(names):
    styles = styles_of(names, ["ordinary"] * len(names)).values()
    assert len({style.label for style in styles}) == len(names)
    assert len({(style.colour, style.symbol) for style in styles}) == len(names)
    assert all(style.label.isprintable() and len(style.label) < 30 for style in styles)
