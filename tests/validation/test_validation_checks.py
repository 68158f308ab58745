"""A sheet with a fault gets the right verdict or none, and results open as they were saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recsim_eval
from tests.conftest import ROOT
from tests.validation.sheets import first, history, validate

pytestmark = pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")

CASES = Path(__file__).with_name("cases")
SE = {"se": {"ctr": "ctr_se"}}


def doubts(result):
    return {check.name: check.status for check in result.verdict.checks if check.status != "passed"}


def test_it_asks_which_way_is_better_for_churn(cli):
    command = "validate", CASES / "churn.csv", "--offline=ndcg", "--online=churn", "--se=churn_se"
    code, _, err = cli(*command)
    assert (code, "--lower-is-better churn" in err) == (2, True)
    for answer, verdict, gate in [
        ("--lower-is-better=churn", "misleads", 3),
        ("--overrule=direction", "predicts", 0),
    ]:
        code, out, _ = cli(*command, answer, "--json", "--fail-on=worse")
        assert (code, json.loads(out)[0]["verdict"]) == (gate, verdict)


@pytest.mark.parametrize("name", ["val_rmse", "cancellationRate", "time to first click"])
def test_it_asks_of_other_losses(name):
    with pytest.raises(recsim_eval.InputError, match="Which way is better"):
        validate(history().rename(columns={"ndcg": name}), offline=name)


def test_copies_of_a_test_count_once():
    found = first(CASES / "six-tests-x5.csv", **SE)
    assert (found.tests, found.verdict, found.warning_codes) == (6, "cannot tell", "repeated_rows")
    assert first(CASES / "six-tests-x5.csv", **SE, overrule="repeated_rows").tests == 30


def test_rows_that_are_equal_by_rounding_all_count():
    sheet = history(tests=60)[["ndcg", "ctr"]].round(2) + 0.005
    assert sheet.duplicated().sum() > 30
    assert first(sheet, se=None).tests == 60


@pytest.mark.parametrize("named", [False, True])
def test_a_tests_rows_for_each_market_are_not_separate_tests(named):
    sheet, rng = pd.read_csv(CASES / "six-tests-x5.csv"), np.random.default_rng(0)
    sheet["ctr"] += rng.normal(0, 0.001, 30)
    if named:
        sheet = sheet.assign(ndcg=sheet.ndcg + rng.normal(0, 0.001, 30), launch=list("abcdef") * 5)
    result = validate(sheet, **SE)
    assert (doubts(result), result.verdict.standings["ndcg for ctr"]) == (
        {"shared_tests": "failed"},
        "withheld",
    )
    assert "--test" in result.summary["verdict"]["ctr"][0]
    assert np.isnan(result.agreement.correlation[0])


def test_cells_formatted_as_percentages_keep_their_sign():
    found = first(CASES / "percent-cells.xlsx", **SE)
    assert (found.verdict, round(found.correlation, 2)) == ("predicts", 0.99)


def test_errors_in_other_units_and_raw_scores_withhold_the_verdict():
    sheet = history()
    assert doubts(validate(sheet.assign(se=100 * sheet.se))) == {"odd_errors": "failed"}
    levels = sheet.assign(ndcg=sheet.ndcg + 0.3, ctr=sheet.ctr + 0.2)
    assert doubts(validate(levels)) == {"raw_scores": "failed"}
    assert first(levels, overrule="raw_scores").verdict == "predicts"


def test_with_no_errors_no_lift_is_called_a_win(tmp_path):
    result = validate(history(), se=None)
    assert result.rules[["wins_kept", "wins_missed", "losses_avoided"]].isna().all(axis=None)
    assert "A rule to test" in (said := " ".join(result.verdict.sentences))
    assert "wins" not in said
    result.save(tmp_path / "out")
    assert "interval excludes 0" not in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_result_is_saved_loaded_and_redrawn(cli, tmp_path):
    result = validate(history(tests=12, arms=2), offline=["ndcg", "other"], test="test", se=None)
    result.save(tmp_path / "out")
    loaded, page = recsim_eval.load(tmp_path / "out"), (tmp_path / "out/report.html").read_bytes()
    assert isinstance(loaded, recsim_eval.ValidationResult)
    assert loaded == result
    assert (loaded.summary, loaded.warnings[0].code) == (result.summary, "no_errors")
    assert cli("report", tmp_path / "out")[0] == 0
    assert (tmp_path / "out/report.html").read_bytes() == page


def test_a_folder_of_the_first_format_opens_whole(cli, tmp_path):
    folder = ROOT / "tests/compatibility/stored/format-1/validation"
    result = recsim_eval.load(folder)
    assert set(result) == {"agreement", "predictions", "rules", "comparisons", "treatments"}
    assert list(result.treatments.test[:3]) == ["01", "01", "02"]
    assert list(result.agreement.warning_codes) == ["", "", "no_errors", "no_errors"]
    assert result.summary == json.loads((folder / "summary.json").read_text("utf-8"))
    assert "ndcg predicts ctr." in repr(result)
    assert cli("report", shutil.copytree(folder, tmp_path / "copy"))[0] == 0


HEADER = "candidate,outcome,lift,low,high,ndcg_lift,advice,uncorrected_lift,observed,observed_se\n"
CONTROL = "production,ctr,0,0,0,0,control,0,,\n"


@pytest.fixture
def forecasts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*bodies):
        paths = [Path(f"test{number}/forecast.csv") for number in range(len(bodies))]
        for path, body in zip(paths, bodies, strict=True):
            path.parent.mkdir()
            path.write_text(HEADER + CONTROL + body)
        return paths

    return write


def test_two_forecast_files_are_scored_though_too_few_for_a_verdict(forecasts, cli):
    paths = forecasts(
        "a,ctr,0.05,0.03,0.07,0.2,test,0.05,3%,0.01\nb,ctr,0.01,0,0.02,0.1,skip,0.01,,\n",
        "c,ctr,0.04,0.03,0.05,-0.1,test,0.04,-0.02,0.5%\nd,ctr,0.02,0,0.04,-0.3,test,0.03,2%,1%\n",
    )
    scores = recsim_eval.validate(paths).forecasts.iloc[0]
    assert scores.mean_error == pytest.approx((0.02 + 0.06 + 0.01) / 3)
    assert list(scores[["tests", "right_sign", "ndcg_right_sign"]]) == [2, 2, 2]
    assert (scores.intervals, scores.intervals_held) == (2, 1)  # d's had been corrected
    code, out, _ = cli("validate", *paths, "--out", "out")
    assert code == 0
    assert "by 3.0 points on average, over 3 candidates" in out
    assert "2 tests have both, and 5 are needed" in out


def test_forecast_files_are_judged_as_the_same_sheet_would_be(forecasts):
    sheet = history(tests=12, arms=2, correlation=0.95)
    rows = [
        f"{r.Index},ctr,9,,,{r.other},test,{r.ndcg},{r.ctr},{r.se}\n" for r in sheet.itertuples()
    ]
    paths = forecasts(*map("".join, zip(rows[::2], rows[1::2], strict=True)))
    ours = recsim_eval.validate([path.parent for path in paths]).agreement
    theirs = validate(sheet, offline=["ndcg", "other"], test="test").agreement
    assert list(ours.metric + " " + ours.verdict) == ["forecast predicts", "ndcg cannot tell"]
    assert list(ours.correlation) == pytest.approx(list(theirs.correlation))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ("3%,", "test0/forecast.csv:3: observed_se is blank"),
        (",1%", "observed is blank, but has a standard error"),
        ("3,1%", "Write it with a % sign"),
        (",", "No row of test0/forecast.csv has a result"),
    ],
)
def test_a_forecast_file_that_is_badly_filled_in_is_explained(forecasts, cli, cells, words):
    code, _, err = cli("validate", *forecasts(f"a,ctr,0.05,0.03,0.07,0.2,test,0.05,{cells}\n"))
    assert (code, words in err) == (2, True)


def test_a_sheet_with_no_columns_named_is_told_to_name_them(cli):
    assert "needs --offline and --online" in cli("validate", CASES / "churn.csv")[2]


def test_two_bold_tests_that_agree_are_not_enough_for_a_verdict():
    """Eighteen ordinary tests show nothing, and two ten times as bold share only their sign."""
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"ndcg": rng.normal(size=20), "ctr": rng.normal(size=20), "se": 0.5})
    sheet.loc[:1, ["ndcg", "ctr"]] = [[10, 14], [-10, -6]]
    options = {"offline": "ndcg", "online": "ctr", "se": {"ctr": "se"}}
    for overrule, verdict, status in (
        ((), "cannot tell", "mended"),
        ("bold_tests", "predicts", "overruled"),
    ):
        with pytest.warns(recsim_eval.DataWarning, match="a few tests of bold changes"):
            result = recsim_eval.validate(sheet, overrule=overrule, **options)
        assert result.agreement["verdict"].item() == verdict
        assert [c.status for c in result.verdict.checks if c.name == "bold_tests"] == [status]
