import json

import numpy as np
import pandas as pd
import pytest

from recsim_eval import analyse_abtest

MEANS = "--count n --mean mean --variance var"
TOTALS = "--count n --total yes"
SHEET = "arm,n,yes,mean,var\na,1000,100,2,4\nb,1000,150,1.5,4\n"
LONG = "arm,name,n,mean,var\na,x,90,2,1\nb,x,90,3,1\na,y,90,5,1\nb,y,90,4,1\na,z,90,1,\nb,z,90,1,\n"
RUNNING = "arm,date,n,mean,var\n" + "\n".join(
    ["a,2026-03-02,90,2,1", "b,2026-03-02,90,3,1", "a,2026-03-01,40,1,", "b,2026-03-01,50,9,"]
)


@pytest.fixture
def abtest(cli, tmp_path):
    def run(text, options):
        (path := tmp_path / "sheet.csv").write_text(text)
        return cli("abtest", path, "--arm", "arm", "--control", "a", *options.split())

    return run


@pytest.fixture
def records(abtest):
    def run(text, options):
        code, out, err = abtest(text, f"--summary --json {options}")
        assert code == 0, err
        return pd.DataFrame(json.loads(out)), err

    return run


@pytest.mark.filterwarnings("ignore:.*Too few users")
@pytest.mark.parametrize(
    ("metric", "columns"),
    [
        ("spend", {"mean": "mean", "variance": "var"}),
        ("spend", {"total": "sum", "sd": "std"}),
        ("bought", {"total": "sum"}),
        ("rare", {"total": "sum"}),
        ("rare", {"mean": "mean", "variance": "var"}),
    ],
)
def test_a_summary_gives_the_tables_of_the_rows_behind_it(metric, columns):
    rng, n = np.random.default_rng(0), 900
    arm = rng.choice(list("abc"), n, p=[0.5, 0.25, 0.25])
    bought = rng.random(n) < np.where(arm == "b", 0.4, 0.25)
    rows = pd.DataFrame(
        {"user": range(n), "arm": arm, "bought": bought, "rare": rng.random(n) < 0.02}
    ).assign(spend=bought * rng.lognormal(3, 1, n))
    design = {"arm": "arm", "control": "b", "split": {"a": 2, "b": 1, "c": 1}}
    sheet = rows.groupby("arm")[metric].agg(["count", "sum", "mean", "var", "std"]).reset_index()
    ours = analyse_abtest(sheet[::-1], summary=True, count="count", **columns, **design)
    theirs = analyse_abtest(rows, unit="user", metrics=metric, **design)
    assert ours.decisions.decision.tolist() == theirs.decisions.decision.tolist()
    for name in ("results", "planning"):
        tables = (getattr(result, name).drop(columns="metric") for result in (ours, theirs))
        pd.testing.assert_frame_equal(*tables, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*read as days")
def test_the_asos_test_gives_its_z_tests_lift_and_p_value(public_data):
    wide = pd.read_csv(public_data / "asos/experiments.csv").query("experiment_id == '036afc'")
    stubs, keys = ["count", "mean", "variance"], ["metric_id", "time_since_start"]
    sheet = pd.wide_to_long(wide, stubs, keys, "arm", "_", "[ct]").reset_index()
    columns = {stub: stub for stub in stubs} | {"metric_column": keys[0], "time": keys[1]}
    result = analyse_abtest(sheet, summary=True, arm="arm", control="c", **columns)
    row = result.results.query("arm == 't' and metric == '1'").iloc[0]
    assert (round(row.lift, 6), round(row.p_value, 3)) == (0.000863, 0.456)


def test_several_metrics_may_stand_in_rows_or_in_columns(records):
    table, _ = records(LONG, f"{MEANS} --metric-column name --metric x --guardrail y")
    assert table.lift.tolist() == pytest.approx([0, 0.5, 0, -0.2])
    assert table.decision[1] == "do not ship"
    wide = "arm,n,spend,v,yes\na,100,500,4,20\nb,100,400,4,50\n"
    table, err = records(wide, "--count n --total yes spend --variance none v")
    assert (table.value.tolist(), table.decision[1]) == ([0.2, 0.5, 5, 4], "ship")
    assert "The first metric, yes, decides" in err


def test_running_totals_are_read_at_their_latest_time(records):
    assert records(RUNNING, f"{MEANS} --time date")[0].value.tolist() == [2, 3]


def test_a_row_of_sums_is_no_arm(records):
    table, err = records(SHEET.replace("var\n", "var\nAll,2000,250,,\n"), TOTALS)
    assert table.arm.tolist() == ["a", "b"]
    assert "sum of the arms" in err


@pytest.mark.parametrize("row", ["", "c,0,0,,\n"])
def test_a_planned_arm_with_no_units_fails_the_ratio_check(records, row):
    table, err = records(SHEET + row, f"{MEANS} --split a=1 b=1 c=1")
    assert table.users.tolist() == [1000, 1000, 0]
    assert "Sample ratio mismatch" in err


def test_doubtful_variances_and_counts_earn_a_warning(records):
    assert "far too small" in records("arm,n,mean,var\na,900,.1,1e-4\nb,900,.1,1e-4\n", MEANS)[1]
    options = f"{MEANS} --metric-column name --metric x y"
    assert "y has other counts than x" in records(LONG.replace("y,90", "y,30"), options)[1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SHEET, "--count n", "either --total"),
        (SHEET, f"{MEANS} --total yes", "either --total"),
        (SHEET, "--count n --mean mean", "--mean needs --variance"),
        (SHEET, f"{MEANS} --sd var", "not both"),
        (SHEET, f"{MEANS} --mean yes", "one --variance or --sd for each"),
        (SHEET, f"{MEANS} --cap mean=0.9", "--cap needs a row per unit"),
        (SHEET, f"{MEANS} --guardrail maen", 'Did you mean "mean"?'),
        (SHEET, f"{MEANS} --table retention", "needs a row per unit"),
        (SHEET, "--count nn --total yes", 'no column "nn"'),
        (SHEET, "--count n --total mean", "sheet.csv:3: the total 1.5 cannot be"),
        (SHEET, "--count yes --total n", "sheet.csv:2: the total 1,000 cannot be"),
        (SHEET, "--count mean --total yes", "sheet.csv:3: the count is 1.5"),
        (SHEET.replace("1.5,4", "1.5,-4"), MEANS, "sheet.csv:3: var is -4"),
        (SHEET.replace("var", "std"), "--count n --mean mean --variance std", "as --sd"),
        (SHEET.replace("var", "SE"), "--count n --mean mean --sd SE", "standard error"),
        (LONG, MEANS, 'sheet.csv:4: this is a second row for arm "a"'),
        (LONG, f"{MEANS} --metric-column name", "sheet.csv:6: var is blank"),
        (LONG + "c,x,9,1,1\n", f"{MEANS} --metric-column name --metric x y", 'no row of "y"'),
        (RUNNING.replace(",40,", ",99,"), f"{MEANS} --time date", "not running totals"),
        (RUNNING + "\na,2026-03-03,99,1,1", f"{MEANS} --time date", 'arm "b" ends here'),
    ],
)
def test_a_bad_summary_gets_a_message_that_names_the_cause(abtest, text, options, message):
    code, out, err = abtest(text, f"--summary {options}")
    assert (code, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (SHEET, TOTALS),
        (SHEET, "--metric yes"),
        (SHEET, "--unit arm --metric yes"),
        (SHEET, "--unit user --metric yes"),
        (SHEET, "--unit n --metric yes/n"),
        (RUNNING, "--unit date --metric mean"),
        ("id,arm,n,y,sd\n1,a,9,1,1\n2,a,9,2,1\n3,b,9,3,1\n4,b,9,5,1\n", "--unit id --metric y"),
    ],
)
def test_a_summary_without_the_flag_is_pointed_to_it(abtest, text, options):
    assert abtest(text, options)[2].count("--summary") == 1


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        (TOTALS, [0, 0]),
        (MEANS, [3, 3]),
        (f"{MEANS} --lower-is-better mean", [0, 0]),
        (f"{TOTALS} --alpha 0.00001", [0, 3]),
    ],
)
def test_fail_on_follows_the_verdict(abtest, options, codes):
    gates = "", "--fail-on worse", "--fail-on not-better"
    runs = [abtest(SHEET, f"--summary {options} {gate}") for gate in gates]
    assert [code for code, _, _ in runs] == [0, *codes]
    assert all("Verdict" in out for _, out, _ in runs)
