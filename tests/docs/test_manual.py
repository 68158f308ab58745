"""The manual's commands and snippets run as written, and its generated files are current."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from recsim_eval.config.document import Document
from recsim_eval.config.packaged import packaged_configs
from tests.conftest import ROOT

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PAGES = sorted((ROOT / "docs").glob("*.md"))
TOY = "--set replicates=2 --set world.users=300 --set world.items=60"
ALL_PAGES = [*PAGES, ROOT / "README.md", *(ROOT / "experiments").rglob("README.md")]


def commands(code):
    """A line each, to run in this process. The tutorial's study is shrunk to a toy."""
    lines = (
        code.replace("\\\n", " ").replace("run study.yaml", f"run study.yaml {TOY}").splitlines()
    )
    return [
        f"{line} --workers 1" if line.startswith("recsim-eval run ") else line for line in lines
    ]


def runnable(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [block for block in blocks if block[1] or block[0] in ("python", "bash")]


@pytest.mark.parametrize("page", [p for p in PAGES if runnable(p)], ids=lambda page: page.stem)
@pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
def test_a_page_runs_from_top_to_bottom_in_an_empty_folder(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "manual"}
    for language, file, code in runnable(page):
        if file:
            Path(file).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif all(line.startswith("recsim-eval ") for line in commands(code)):
            for line in commands(code):
                status, _, errors = cli(*shlex.split(line, comments=True)[1:])
                assert status == 0, f"{line}\n{errors}"
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []


def test_the_generated_reference_is_current():
    for name, make in runpy.run_path(ROOT / "docs/make_reference.py")["FILES"].items():
        assert (ROOT / "docs" / name).read_text("utf-8") == make(), "run `make reference`"


def test_the_schema_accepts_the_packaged_configs_and_catches_a_misspelling():
    schema = json.loads((ROOT / "docs/config.schema.json").read_text("utf-8"))
    for name in packaged_configs():
        jsonschema.validate(Document.read(name).data, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"logging": {"policy": {"epsilom": 0.1}}}, schema)
