"""The throughput of `recsim-eval sweep` with two local workers, beside one.

The whole command is timed by the wall clock, from starting Python to the written report, so this
needs an idle machine with at least two cores. A tiny sweep first fills numba's cache. The two
results must be equal.

    python benchmarks/sweep_workers.py
"""

import argparse
import sys
import tempfile
from pathlib import Path

from commands import measure

import recsim_eval

CONFIG = {
    "seed": 1,
    "world": {"users": 10_000, "items": 1_000},
    "sweep": {"logging.policy.epsilon": [0.02, 0.1, 0.3, 0.5]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=2, help="of each of the four cells")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, config = Path(name), {**CONFIG, "replicates": args.replicates}
        tiny = {"replicates": 1, "world": {"users": 200}, "sweep": {"seed": [1]}}
        measure("sweep", tiny, folder / "warm", "--workers=1")
        times = {n: measure("sweep", config, folder / str(n), f"--workers={n}") for n in (1, 2)}
        if recsim_eval.load(folder / "1") != recsim_eval.load(folder / "2"):
            sys.exit("One worker and two gave different tables.")
    runs = 4 * args.replicates
    print(f"4 cells x {args.replicates} replicates, 10,000 users x 1,000 items, 5 candidates")
    print("workers  wall s   CPU s  runs a minute  throughput")
    for workers, (wall, cpu, _) in times.items():
        ratio = times[1][0] / wall
        print(f"{workers:>7}{wall:>8.1f}{cpu:>8.1f}{60 * runs / wall:>15.1f}{ratio:>11.2f}x")


if __name__ == "__main__":
    main()
