"""Slates per CPU second, beside a simulator with one SimPy process per user.

    python benchmarks/simulate.py

The baseline is simpy_per_user.py, beside this file.
Both sides run on one thread, with one fixed personalised 16-factor model, slates of 10 and 10%
exploration. Ours includes drawing the world, the warm-up, ranking and the log in memory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

import recsim_eval
from recsim_eval.core.log_files import LogWriter

USERS, ITEMS, DAYS, REPEATS = 10_000, 1_000, 28, 5


class FixedFactors:
    def fit(self, log: recsim_eval.Log, rng: np.random.Generator) -> "FixedFactors":
        self.users = rng.standard_normal((log.n_users, 16), np.float32)
        self.items = rng.standard_normal((16, log.n_items), np.float32)
        return self

    def score(self, users: np.ndarray) -> np.ndarray:
        return self.users[users] @ self.items


CONFIG = {
    "world": {"users": USERS, "items": ITEMS, "tastes": {"dimensions": 16}},
    "logging": {
        "days": DAYS,
        "recommender": {"kind": "python", "target": FixedFactors},
        "retrain_days": None,
    },
}


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def simulate(**overrides: object) -> recsim_eval.Log:
    return recsim_eval.simulate(CONFIG, overrides=overrides)


def write(log: recsim_eval.Log) -> None:
    with tempfile.TemporaryDirectory() as folder, LogWriter(Path(folder), log.end) as writer:
        writer.write(log)


def baseline() -> float:
    """Its speed does not depend on the number of days, so a week is enough."""
    sizes = [f"--users={USERS}", f"--items={ITEMS}", "--days=7"]
    command = [sys.executable, Path(__file__).with_name("simpy_per_user.py"), *sizes]
    theirs = json.loads(subprocess.check_output(command))["slates_per_second"]
    print(f"baseline: {theirs:,.0f} slates per CPU second")
    return theirs


def main() -> None:
    theirs = baseline()
    print(f"import and compile: {seconds(lambda: simulate(**{'world.users': 50})):.1f} s")

    log = simulate()
    for label, overrides in (
        ("default world", {}),
        ("one slate a visit", {"world.sessions": "off"}),
    ):
        slates = simulate(**overrides).n_slates
        ours = slates / median(seconds(lambda o=overrides: simulate(**o)) for _ in range(REPEATS))
        print(f"{label}: {slates:,} slates, {ours:,.0f} per CPU second, {ours / theirs:.0f}×")

    print(f"apart, writing Parquet: {seconds(lambda: write(log)):.1f} s")
    recsim_eval.fit("als", log)
    print(f"apart, one ALS fit on the log: {seconds(lambda: recsim_eval.fit('als', log)):.1f} s")
    daily = {"logging.recommender": "als", "logging.retrain_days": 1}
    print(f"apart, the run with ALS retrained daily: {seconds(lambda: simulate(**daily)):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache, threadpool_limits(1):
        os.environ["NUMBA_CACHE_DIR"] = empty_cache
        main()
