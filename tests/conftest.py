import os
from pathlib import Path

import pytest
from hypothesis import settings

from recsim_eval.cli.main import main
from recsim_eval.core.allocator import tune_allocator

# The tests already fill every core, and BLAS's idle threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
tune_allocator()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
# One worker compiles the engine in `studies` while another runs folders that need no kernels.
# The slow folders come next, so that the workers end together on quick ones.
FIRST = [
    "studies",
    "readers",
    "abtest",
    "validation",
    "report",
    "docs",
    "twin",
    "sweep",
    "cli",
    "experiments",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps a folder on one worker, so that its shared fixtures and its browser start once."""

    def folder(item):
        return item.path.parent.name if ROOT / "tests" in item.path.parents else "doctests"

    items.sort(key=lambda item: [*FIRST, folder(item)].index(folder(item)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(folder(item)))


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets. Tests that ask for it skip when it is absent."""
    folder = Path(os.environ.get("RECSIM_EVAL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public data: set RECSIM_EVAL_DATA")
    return folder


@pytest.fixture
def no_report(monkeypatch):
    """Leaves a study's report empty, since drawing it takes longer than a small study does."""
    from recsim_eval.api.studies import Result

    monkeypatch.setattr(Result, "_write_report", lambda *args: (args[-1] / "report.html").touch())


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives (exit code, stdout, stderr)."""

    def run(*args):
        capsys.readouterr()
        code = main([str(arg) for arg in args])
        return (code, *capsys.readouterr())

    return run
