import os
import warnings
from pathlib import Path

import pytest

from recsim_eval.core.errors import DataWarning
from recsim_eval.core.own_code import showing_warnings_once
from recsim_eval.core.plugins import blame


def test_what_own_code_prints_goes_to_stderr(capfd):
    with blame("mine:Model.fit"):
        print("from Python")
        os.write(1, b"from C\n")
    os.write(1, b"ours\n")
    assert capfd.readouterr() == ("ours\n", "from Python\nfrom C\n")


def test_own_code_keeps_its_current_folder_and_everyone_else_keeps_theirs(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    with blame("Importing mine:Model"):
        os.chdir("data")
    assert Path.cwd() == tmp_path
    with blame("mine:Model.fit"):
        assert Path.cwd() == tmp_path / "data"
    with blame("other:Model.fit"):
        assert Path.cwd() == tmp_path


def test_own_warnings_are_shown_once_and_ours_are_left_to_their_collector(capsys):
    with showing_warnings_once(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in range(3):
            with blame("mine:Model.fit"):
                warnings.warn(f"loss is {step}", stacklevel=1)
        with blame("mine:Model.fit"):
            warnings.warn("thin", DataWarning, stacklevel=1)
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("warning: UserWarning at test_own_code.py:")
    assert [warning.category for warning in caught] == [DataWarning]


def test_outside_a_study_own_warnings_are_left_to_python():
    with pytest.warns(UserWarning, match="mine"), blame("mine:Model.fit"):
        warnings.warn("mine", stacklevel=1)
