import shutil
import sys

import pandas as pd
import pytest

from recsim_eval import DataWarning
from recsim_eval.config.load import load_config
from recsim_eval.core.notices import Notice
from recsim_eval.studies.replicate import Replicate
from recsim_eval.sweep import jobs, user_files
from recsim_eval.sweep.jobs import Job, combine_task, replicate_task
from recsim_eval.sweep.user_files import Bundle, UserFiles, anchored
from recsim_eval.worlds.spec import Matrix


def inputs_of(config):
    inputs = UserFiles()
    inputs.add(config)
    return inputs


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_only_what_the_model_imports_is_sent(project):
    sent = {
        "sweep_counting.py": "def clicks(log):\n    from shelf.inner import x\n    import loose.a",
        "shelf/__init__.py": "",
        "shelf/inner.py": "import sweep_models",
        "shelf/weights.txt": "1 2 3",
        "loose/a.py": "",
    }
    write(project.source, sent | {"other.py": "", "shelf/.env": "", "loose/big.csv": ""})
    files = Bundle.of(inputs_of(load_config(project.config))).files
    assert set(files[str(project.source)]) == {"sweep_models.py", *sent}
    for name in ("sweep_models", "sweep_counting"):
        sys.modules.pop(name)


def test_code_and_files_work_where_their_folder_does_not_exist(project, monkeypatch):
    monkeypatch.setattr(user_files, "_active", None)
    write(project.root, {"lists/recs.csv": "user,item,rank\n0,3,1\n1,4,1\n"})
    candidates = {
        "listed": {"kind": "file", "path": "../lists/recs.csv"},
        "wrapped": {"kind": "mmr", "base": {"kind": "python", "target": "sweep_models:Ranker"}},
    }
    config = load_config(project.config, {"replicates": 1, "candidates": candidates})
    job, packed = anchored(Job(replicate_task, config, 0)), Bundle.of(inputs_of(config))
    at_home = combine_task(config, [replicate_task(config, 0)])
    assert packed.unpack(project.root / "unused").places == {}

    shutil.rmtree(project.source)
    shutil.rmtree(project.root / "lists")
    unpacked = packed.unpack(project.root / "worker")
    unpacked.activate()
    away = combine_task(config, [unpacked.relocated(job)()])
    assert away.tables["online"].equals(at_home.tables["online"])
    assert str(project.root / "worker") in sys.modules["sweep_counting"].__file__


def test_a_worker_forgets_the_code_of_an_earlier_sweep(project, monkeypatch):
    monkeypatch.setattr(user_files, "_active", None)
    for answer in (1, 22):
        write(project.source, {"sweep_answer.py": f"ANSWER = {answer}"})
        files = {"sweep_answer.py": (project.source / "sweep_answer.py").read_bytes()}
        Bundle({str(project.source): files}, [str(project.source)]).unpack(project.root).activate()
        assert answer == __import__("sweep_answer").ANSWER


def test_files_past_the_limit_stay_behind_with_a_warning(project, monkeypatch):
    monkeypatch.setattr(user_files, "MAX_BYTES", 10)
    with pytest.warns(DataWarning, match="Each worker needs them at that path"):
        assert Bundle.of(inputs_of(load_config(project.config))).files == {}


def test_an_edit_to_a_class_with_no_source_file_changes_the_digest():
    def digest(power):
        namespace = {"__name__": "a_notebook"}
        exec(f"class Mine:\n    def fit(self, log, rng):\n        return log ** {power}", namespace)
        candidates = {"mine": {"kind": "python", "target": namespace["Mine"]}}
        return UserFiles().add(load_config({"candidates": candidates}))

    assert digest(2) == digest(2) != digest(3)


def test_a_worlds_own_file_or_folder_is_sent_and_a_change_in_it_is_noticed(tmp_path):
    likes = pd.DataFrame({"user": range(60), "item": range(60)})
    likes.to_excel(tmp_path / "likes.xlsx", sheet_name="Likes")
    (tmp_path / "parts").mkdir()
    likes.to_parquet(tmp_path / "parts/0.parquet")

    def note(path):
        inputs, matrix = UserFiles(), Matrix(path=path, folder=str(tmp_path))
        return inputs.add({"matrix": matrix}), set(Bundle.of(inputs).files[str(tmp_path)])

    assert note("likes.xlsx#Likes")[1] == {"likes.xlsx"}
    digest, sent = note("parts")
    assert sent == {"parts/0.parquet"}
    likes[1:].to_parquet(tmp_path / "parts/0.parquet")
    assert note("parts")[0] != digest


def test_a_checkpoint_keeps_the_codes_of_its_warnings(monkeypatch):
    made = Replicate({}, 1, [Notice("few_users", "Only 3 users.")])
    monkeypatch.setattr(jobs, "run_replicate", lambda *_: made)
    [notice] = jobs._unpack(replicate_task(None, 0)).warnings
    assert (notice.code, notice) == ("few_users", "Only 3 users.")
