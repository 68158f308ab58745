"""From the example sheet to the printed answer, the JSON and the report."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recsim_eval
from tests.conftest import ROOT
from tests.validation.sheets import history

ARGUMENTS = ["--offline", "ndcg", "other", "--online", "ctr", "--se", "ctr=se"]
PROMISED = """metric outcome tests sign_agreement kendall_tau correlation correlation_low
correlation_high slope verdict warnings"""


@pytest.fixture(autouse=True)
def sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history().to_csv("tests.csv", index=False)


def test_the_example_says_that_it_is_simulated_and_what_to_run_next(cli):
    code, out, _ = cli("init", "past-tests")
    assert code == 0
    assert Path("past-tests.csv").read_text().startswith("SIMULATED")
    code, out, _ = cli(*" ".join(out.split()).partition("recsim-eval ")[2].split())
    assert code == 0
    assert out.startswith("ndcg and recall predict ctr.")  # they were drawn to
    assert Path("results/past-tests/report.html").is_file()


def test_the_example_is_what_its_script_draws(cli):
    cli("init", "past-tests")
    drawn = runpy.run_path(ROOT / "experiments/validation_coverage/example.py")["sheet"]
    packaged = pd.read_csv("past-tests.csv", skiprows=2)
    assert list(packaged["ctr"]) == list(drawn(np.random.default_rng(0))["ctr"])


def test_json_has_the_promised_fields_and_pythons_numbers(cli):
    code, out, err = cli("validate", "tests.csv", *ARGUMENTS, "--predict", "ndcg=+1%", "--json")
    records = json.loads(out)
    promised = PROMISED.split()
    result = recsim_eval.validate(
        "tests.csv", offline=["ndcg", "other"], online="ctr", se={"ctr": "se"}
    )
    assert (code, err) == (0, "")
    assert pd.DataFrame(records)[promised].equals(result.agreement[promised])
    assert [record["verdict"] for record in records] == ["predicts", "cannot tell"]
    assert [row["delta"] for row in records[0]["predictions"]] == [0.01]
    assert "ndcg predicts ctr." in repr(result)


def test_a_thin_history_says_that_it_cannot_tell_and_warns_once(cli):
    history(tests=8, correlation=0).to_csv("tests.csv", index=False)
    code, out, err = cli("validate", "tests.csv", *ARGUMENTS[:-2])
    assert code == 0
    assert out.startswith("Cannot tell from 8 tests")
    assert err.count("No standard errors were given") == 1


def test_a_sheet_with_nothing_to_judge_still_gives_every_output(cli):
    history().assign(ctr=0.01).to_csv("tests.csv", index=False)
    assert "the lift is the same" in cli("validate", "tests.csv", *ARGUMENTS, "--out", "out")[1]
    assert json.loads(cli("validate", "tests.csv", *ARGUMENTS, "--json")[1])[0]["slope"] is None


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--se", "ctr=other"], "used twice"),
        (["--predict", "0.01"], 'as in "ndcg=..."'),
        (["--out", "tests.csv"], "is a file"),
        (["--test", "nope"], 'no column "nope"'),
    ],
)
def test_bad_input_gets_one_message(cli, more, words):
    code, out, err = cli("validate", "tests.csv", *ARGUMENTS, *more)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_a_folder_is_replaced_only_by_force_and_names_stay_text(cli):
    name = "=</script><img src=x onerror=alert(1)>"
    history().rename(columns={"ndcg": name}).to_csv("tests.csv", index=False)
    command = ["validate", "tests.csv", "--offline", name, "--online", "ctr", "--out", "out"]
    assert [cli(*command)[0], cli(*command)[0], cli(*command, "--force")[0]] == [0, 2, 0]
    assert pd.read_csv("out/agreement.csv")["metric"].item() == f"'{name}"
    page = Path("out/report.html").read_text("utf-8")
    assert "<img" not in page.partition("<script")[0]
    assert "</script><img" not in page
