"""Slates per CPU second with a model that is asked at every request, beside SimPy per user.

    python benchmarks/reacting.py

The world, the policy and the baseline are those of simulate.py. Each model is fitted once, before
the clock starts, on a week of another log. The first is the least that a model can do, so its speed
is the general serving loop's own.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from simulate import DAYS, ITEMS, USERS, seconds, simulate
from threadpoolctl import threadpool_limits

import recsim_eval

REPEATS = 3


class LastClick:
    """A user's own class, which looks each list up in a table."""

    def __init__(self) -> None:
        orders = np.tile(np.arange(ITEMS, dtype=np.int32), (ITEMS + 1, 1))
        self.followers = np.random.default_rng(0).permuted(orders, axis=1)

    def recommend(self, requests: Any, k: int) -> np.ndarray:
        return self.followers[requests.recent[:, 0], :k]


def slates_per_second(model: object) -> float:
    class Ready:
        def fit(self, log: recsim_eval.Log, rng: np.random.Generator) -> object:
            return model

    changes = {"logging.recommender": {"kind": "python", "target": Ready}}
    slates = simulate(**changes).n_slates
    return slates / median(seconds(lambda: simulate(**changes)) for _ in range(REPEATS))


def main() -> None:
    sizes = [f"--users={USERS}", f"--items={ITEMS}", f"--days={DAYS}"]
    command = [sys.executable, Path(__file__).with_name("simpy_per_user.py"), *sizes]
    theirs = json.loads(subprocess.check_output(command))["slates_per_second"]
    print(f"baseline: {theirs:,.0f} slates per CPU second")
    week = simulate(**{"logging.days": 7})
    models = {kind: recsim_eval.fit(kind, week) for kind in ("markov", "session_knn")}
    for label, model in {"your own table": LastClick(), **models}.items():
        ours = slates_per_second(model)
        print(f"{label}: {ours:,.0f} per CPU second, {ours / theirs:.1f}×")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
