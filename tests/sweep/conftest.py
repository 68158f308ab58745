import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from recsim_eval.api.sweeps import run_sweep
from recsim_eval.sweep import runner

CONFIG = """\
seed: 3
replicates: 2
world: {users: 150, items: 30}
logging: {days: 4, slate_size: 5}
candidates:
  popular: popularity
  rate: click_rate
  mine: {kind: python, target: "sweep_models:Ranker"}
offline: {k: [5], gap_ladder: false, rewards: []}
online: {days: 2}
sweep:
  candidates.mine.params.tag: [1, 2, 3]
"""

# The model notes each fit in a control folder, where files also tell it to fail, crash or wait.
MODELS = """\
import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
from sweep_counting import clicks


class Ranker:
    def __init__(self, tag=0):
        self.tag = tag

    def fit(self, log, rng):
        control = Path(os.environ["SWEEP_CONTROL"])
        with (control / "fits").open("a") as fits:
            print(self.tag, os.getpid(), file=fits)
        if (control / f"fail-{self.tag}").exists():
            raise RuntimeError("no luck")
        if (control / f"crash-{self.tag}").exists():
            os._exit(9)
        if (control / "start-processes").exists():
            child = multiprocessing.Process(target=(control / f"child-{self.tag}").touch)
            child.start()
            child.join()
        while (control / f"wait-{self.tag}").exists():
            time.sleep(0.02)
        self.scores = clicks(log) + self.tag * rng.random(log.n_items)
        return self

    def score(self, users):
        return np.tile(self.scores, (len(users), 1))
"""

COUNTING = """\
import numpy as np


def clicks(log):
    return np.bincount(log.to_pandas().query("click == 1")["item"], minlength=log.n_items)
"""


@dataclass
class Project:
    root: Path

    def __post_init__(self):
        self.source, self.control = self.root / "source", self.root / "control"
        self.config, self.out = self.source / "grid.yaml", self.root / "out"
        self.partial = self.root / "out.partial"
        self.source.mkdir()
        self.control.mkdir()
        self.config.write_text(CONFIG)
        (self.source / "sweep_models.py").write_text(MODELS)
        (self.source / "sweep_counting.py").write_text(COUNTING)
        (self.control / "fits").touch()

    def fits(self):
        """The tag and the process of each fit so far."""
        lines = (self.control / "fits").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def take_tags(self):
        tags = {tag for tag, _ in self.fits()}
        (self.control / "fits").write_text("")
        return tags

    def sweep(self, *flags):
        return ["sweep", self.config, "--out", self.out, *flags]


class InThisProcess:
    share_memory = True

    def run(self, jobs):
        for key, job in jobs:
            yield key, job()


@contextmanager
def in_this_process(count):
    yield InThisProcess()


@pytest.fixture
def no_processes(monkeypatch):
    """Spares the seconds that a worker takes to start."""
    monkeypatch.setattr(runner, "local_workers", in_this_process)


@pytest.fixture
def project(tmp_path, monkeypatch, no_report):
    made = Project(tmp_path)
    monkeypatch.setenv("SWEEP_CONTROL", str(made.control))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return made


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The project's sweep, with nothing in its way."""
    made = Project(tmp_path_factory.mktemp("unbroken"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWEEP_CONTROL", str(made.control))
        patch.setattr(runner, "local_workers", in_this_process)
        patch.setattr(sys, "path", list(sys.path))
        return run_sweep(made.config)


@pytest.fixture
def start(project):
    """Starts `python -m ...` away from the project's code, and kills it when the test ends."""
    started = []

    def run(*args):
        with (project.root / f"process-{len(started)}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", *map(str, args)],
                cwd=project.control,
                env=os.environ | {"TMPDIR": str(project.control)},
                stdout=log,
                stderr=log,
            )
        process.log = Path(log.name)
        started.append(process)
        return process

    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 240
        while not (found := condition()):
            assert time.monotonic() < deadline, "waited too long"
            time.sleep(0.05)
        return found

    return wait
