import json
from pathlib import Path

import pytest

import recsim_eval

FILES = {
    "a.csv": "user,item,score\n007,x,2\n007,y,1\n=u,x,1\nNA,y,1\n",
    "b.csv": "user,item,rank\n007,y,1\n=u,y,1\nNA,y,1\n",
    "truth.csv": "user,item\n007,x\n=u,x\nNA,x\nNA,y\n",
    "train.csv": "user,item\n007,z\nw,y\n",
}
BASE = ("metrics", "--recs", "a.csv", "--truth", "truth.csv", "-k", 1)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def test_json_is_one_record_per_metric_even_with_groups(cli):
    code, out, _ = cli(*BASE, "--train", "train.csv", "--json")
    records = {record["metric"]: record for record in json.loads(out)}
    assert (code, len(records)) == (0, len(json.loads(out)))
    recall = records["recall@1"]
    assert recall["low"] < recall["value"] == pytest.approx(2.5 / 3)
    assert (recall["warm_value"], recall["cold_value"], recall["warm_low"]) == (1, 0.75, None)


def test_systems_are_compared_with_the_first(cli):
    args = (*BASE, "--recs", "new=b.csv", "--only", "precision")
    first, second = json.loads(cli(*args, "--json")[1])
    assert (first["system"], first["difference"]) == ("a", None)
    assert (second["system"], second["baseline"]) == ("new", "a")
    assert second["difference"] == pytest.approx(-2 / 3)
    table = cli(*args)[1]
    assert "new minus a" in table
    assert "-0.6667" in table


def test_per_user_values_keep_ids_as_text_and_overwrite_nothing(cli):
    args = (*BASE, "--only", "recall", "--per-user")
    assert cli(*args, "users.csv")[0] == 0
    assert sorted(Path("users.csv").read_text().splitlines()) == [
        "a,'=u,1.0",
        "a,007,1.0",
        "a,NA,0.5",
        "system,user,recall@1",
    ]
    assert cli(*args, "users.csv")[0] == 2
    assert cli(*args, "truth.csv", "--force")[0] == 2
    assert Path("truth.csv").read_text() == FILES["truth.csv"]


def test_your_own_metric_is_found_in_the_current_folder(cli):
    Path("own_length.py").write_text(
        "def length(recommended, relevant, k): return len(recommended)"
    )
    out = cli(*BASE, "-k", 2, "--custom", "n=own_length:length", "--only", "n", "--json")[1]
    assert [record["value"] for record in json.loads(out)] == pytest.approx([1, 4 / 3])


def test_conventions_are_flags(cli):
    out = cli(*BASE, "--only", "map", "--map-denominator", "capped", "--json")[1]
    assert json.loads(out)[0]["value"] == 1


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["-k", "ten"], "k must be"),
        (["--recs", "a=b.csv"], '"a" is used twice'),
        (["--recs", "gone.csv"], "gone.csv"),
        (["--recs", "nan.csv"], "nan.csv:3"),
        (["--custom", "oops"], "must be NAME=MODULE:FUNCTION"),
        (["--ties", "best"], "invalid choice"),
    ],
)
def test_bad_input_exits_with_one_message(cli, extra, message):
    Path("nan.csv").write_text("user,item,score\n007,x,1\n007,y,NaN\n")
    code, out, err = cli(*BASE, *extra)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_saved_result_opens_equal_with_its_verdict_and_warnings(cli, score):
    assert cli(*BASE, "--recs", "b.csv", "--train", "train.csv", "--out", "out")[0] == 0
    made = score({"a": "a.csv", "b": "b.csv"}, "truth.csv", k=1, train="train.csv")
    opened = recsim_eval.load("out")
    assert isinstance(opened, recsim_eval.MetricsResult)
    assert opened == made
    assert (opened.verdict, opened.warnings) == (made.verdict, made.warnings)
    assert sorted(set(opened.per_user["user"])) == ["007", "=u", "NA"]
    assert cli(*BASE, "--out", "out")[0] == 2
    assert cli(*BASE, "--out", "out", "--force")[0] == 0
    assert recsim_eval.load("out") == score({"a": "a.csv"}, "truth.csv", k=1) != made
