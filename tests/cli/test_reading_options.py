import json

import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", ["calibrate", "metrics", "evaluate", "abtest", "validate"])
def test_every_command_that_reads_a_table_takes_the_options(cli, capsys, command):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    text = capsys.readouterr().out
    assert all(flag in text for flag in ("--sheet", "--date-order", "--encoding", "--missing"))


def test_metrics_reads_two_sheets_of_one_workbook(cli):
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet, items in (("Recs", ["x", "x"]), ("Truth", ["x", "y"])):
            pd.DataFrame({"user": [1, 2], "item": items, "rank": 1}).to_excel(
                book, sheet_name=sheet
            )
    files = ("--recs", "book.xlsx", "--truth", "book.xlsx#Truth")
    args = ("metrics", *files, "-k", "1", "--only", "recall", "--json")
    code, _, err = cli(*args)
    assert (code, "several sheets" in err) == (2, True)
    assert json.loads(cli(*args, "--sheet", "Recs")[1])[0]["value"] == 1 / 2


def test_abtest_reads_a_file_as_it_is_stated_to_be(cli, tmp_path):
    arms = ["旧", "新"]
    rows = [
        f"{n},{arms[n % 2]},{n % 5},{'?' if n == 3 else n % 3},0{1 + n % 3}/02/24"
        for n in range(60)
    ]
    (tmp_path / "test.csv").write_text("\n".join(["user,arm,y,before,day", *rows]), "shift_jis")
    args = ["abtest", "test.csv", "--unit=user", "--arm=arm", "--control=旧", "--metric=y"]
    args += ["--covariate=before", "--time=day"]
    options = ["--encoding=shift_jis", "--date-order=dmy", "--missing=before=?"]
    assert cli(*args, *options)[0] == 0
    for left_out in options:
        assert cli(*args, *(option for option in options if option != left_out))[0] == 2
