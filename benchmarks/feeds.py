"""Slates per CPU second with expiry, time spent or creators on, beside the same world without.

    python benchmarks/feeds.py

The world is that of simulate.py, with 1,000 items live at once. "Kernel" counts the time inside the
fused kernel alone. "Whole" also counts drawing the world, ranking and making the log: with expiry,
a class of one's own scores every item of the study, and not just those that are live. The last
column is the whole run under `popularity`, refitted daily as a feed's model is.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from simulate import DAYS, simulate
from threadpoolctl import threadpool_limits

from recsim_eval.engine import arm

REPEATS = 3
DAILY = {"logging.recommender": "popularity", "logging.retrain_days": 1}
EXPIRY = {"world.catalogue.lifetime_days": 7}
WORLDS: dict[str, dict[str, Any]] = {
    "plain": {},
    "expiry": EXPIRY,
    "time spent": {"world.time_spent": "on"},
    "creators": {"world.creators": "on"},
    "all three": EXPIRY | {"world.time_spent": "on", "world.creators": "on"},
}


class Timed:
    """A function that adds up the CPU time spent in it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        start = time.process_time()
        result = self.function(*arguments, **keywords)
        self.seconds += time.process_time() - start
        return result


def speeds(changes: dict[str, Any]) -> tuple[float, float, float]:
    """In the kernel, in the whole run, and in a whole run under daily popularity."""
    kernel, whole, daily = Timed(arm.serve_wave), Timed(simulate), Timed(simulate)
    arm.serve_wave = kernel
    slates = whole(**changes).n_slates
    arm.serve_wave = kernel.function
    refitted = daily(**changes, **DAILY).n_slates
    return slates / kernel.seconds, slates / whole.seconds, refitted / daily.seconds


def main() -> None:
    simulate(**WORLDS["all three"], **{"world.users": 50})  # compiles
    # The worlds take turns, so that a busy moment of the machine slows them alike.
    runs = [[speeds(changes) for changes in WORLDS.values()] for _ in range(REPEATS)]
    medians = np.median(runs, axis=0)
    print(f"{DAYS} days; slates per CPU second, and as a share of the plain world's")
    print(f"{'':12}{'kernel':>20}{'whole':>20}{'popularity, daily':>20}")
    for name, own in zip(WORLDS, medians, strict=True):
        cells = (
            f"{speed:,.0f} ({speed / plain:.0%})"
            for speed, plain in zip(own, medians[0], strict=True)
        )
        print(f"{name:12}" + "".join(f"{cell:>20}" for cell in cells))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
