"""Slates per CPU second with a model that is asked at every request, beside SimPy per user.

    python benchmarks/reacting.py

The world, the policy and the baseline are those of simulate.py. Each model is fitted once, before
the clock starts, on a week of another log. The first is the least that a model can do, so its speed
is the general serving loop's own.
"""

from statistics import median
from typing import Any

import numpy as np
from simulate import ITEMS, baseline, seconds, simulate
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
    theirs = baseline()
    week = simulate(**{"logging.days": 7})
    models = {kind: recsim_eval.fit(kind, week) for kind in ("markov", "session_knn")}
    for label, model in {"your own table": LastClick(), **models}.items():
        ours = slates_per_second(model)
        print(f"{label}: {ours:,.0f} per CPU second, {ours / theirs:.1f}×")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
