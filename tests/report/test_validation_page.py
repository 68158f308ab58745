"""The page that `validate --out` writes, in a browser."""

import pytest

from tests.validation.sheets import history, validate


def test_the_scatter_and_the_tables_follow_the_chosen_metric(open_report, tmp_path):
    sheet = history(tests=12, correlation=0.95, noise=0.2)
    result = validate(sheet, offline=["other", "ndcg"])
    result.save(tmp_path / "out")
    report = open_report(tmp_path / "out")
    assert report.table("agreement")["ndcg"]["Verdict"][0] == "predicts"
    for metric in ("ndcg", "other"):
        dots = report.dots("scatter")
        assert [dot["delta"] for dot in dots] == pytest.approx(list(sheet[metric]), rel=1e-5)
        assert [dot["value"] for dot in dots] == pytest.approx(list(sheet["ctr"]), rel=1e-5)
        assert report.table("rules")["any gain"]["Tested"][0] == str((sheet[metric] > 0).sum())
        report.choose("metric", "other")
