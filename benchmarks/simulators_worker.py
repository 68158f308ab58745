"""Times one simulator for `simulators.py`, in whichever environment runs this file."""

import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from types import ModuleType
from typing import Any

import numpy as np

ITEMS, SLATE = 1000, 10

# Given a size, sets up what is not timed, and returns the timed work, which counts its slates.
Work = Callable[[], int]


def ours(users: int) -> Work:
    import recsim_eval

    config = {
        "world": {"users": users, "items": ITEMS, "tastes": {"dimensions": 10}},
        "logging": {
            "days": 28,
            "slate_size": SLATE,
            "recommender": {"kind": "als", "factors": 16},
            "retrain_days": None,
        },
    }
    return lambda: recsim_eval.simulate(config).n_slates


def ours_in_gymnasium(steps: int, lanes: int) -> Work:
    import gymnasium

    import recsim_eval.gym  # noqa: F401  (registers its environment)

    config = {"world": {"users": 10_000, "items": ITEMS, "tastes": {"dimensions": 10}}}
    environment = gymnasium.make_vec("recsim_eval/Slate-v0", lanes, config=config)
    environment.reset(seed=0)
    rng = np.random.default_rng(0)
    slates = np.array([rng.choice(ITEMS, SLATE, replace=False) for _ in range(2000)])
    actions = slates[rng.integers(len(slates), size=(steps, lanes))]
    return lambda: sum(int(environment.step(batch)[4]["_slate"].sum()) for batch in actions)


def sardine(steps: int) -> Work:
    import gymnasium
    import sardine  # noqa: F401  (registers its environments)

    environment = gymnasium.make("sardine/SlateTopK-Bored-v0").unwrapped
    environment.reset(seed=0)
    return stepping(environment, steps, ITEMS, slates_in_a_reset=1)


def recsim(steps: int, items: int = ITEMS) -> Work:
    for name in ("gin.tf", "recsim.simulator.runner_lib"):
        sys.modules.setdefault(name, ModuleType(name))
    from recsim.environments import interest_evolution

    environment = interest_evolution.create_environment(
        {"num_candidates": items, "slate_size": SLATE, "resample_documents": False, "seed": 0}
    )
    environment.reset()
    return stepping(environment, steps, items, slates_in_a_reset=0)


def stepping(environment: Any, steps: int, items: int, slates_in_a_reset: int) -> Work:
    rng = np.random.default_rng(0)
    slates = [rng.choice(items, SLATE, replace=False) for _ in range(steps)]

    def work() -> int:
        resets = 0
        for slate in slates:
            if environment.step(slate)[2]:
                environment.reset()
                resets += 1
        return steps + resets * slates_in_a_reset

    return work


SIMULATORS: dict[str, tuple[str, Callable[[int], Work], int]] = {
    "recsim-eval": ("recsim-eval", ours, 10_000),
    "ours, 1,024 lanes": ("recsim-eval", lambda steps: ours_in_gymnasium(steps, 1024), 500),
    "ours, 64 lanes": ("recsim-eval", lambda steps: ours_in_gymnasium(steps, 64), 2_000),
    "SARDINE": ("sardine-rec", sardine, 15_000),
    "RecSim": ("recsim", recsim, 2_000),
    "RecSim, 20 items": ("recsim", lambda steps: recsim(steps, items=20), 6_000),
}


def main() -> None:
    distribution, prepare, size = SIMULATORS[sys.argv[1]]
    start = time.process_time()
    prepare(100)()
    first_call, runs = time.process_time() - start, []
    for _ in range(int(sys.argv[2])):
        work = prepare(size)
        start = time.process_time()
        slates = work()
        runs.append({"slates": slates, "seconds": time.process_time() - start})
    best = max(runs, key=lambda run: run["slates"] / run["seconds"])
    print(json.dumps({**best, "first_call": first_call, "version": version(distribution)}))


if __name__ == "__main__":
    main()
