"""One large replicate on two workers, beside one.

    python benchmarks/replicate_workers.py [USERS]

The whole of `recsim-eval run` is timed by the wall clock, from starting Python to the written
report, so this needs an idle machine with at least two cores. The two results must be equal.
"""

import sys
import tempfile
from pathlib import Path

from commands import measure, one_replicate

import recsim_eval

USERS, ITEMS = 200_000, 10_000


def main(folder: Path, users: int) -> None:
    measure("run", one_replicate(500, ITEMS), folder / "warm")  # fills numba's cache
    times = []
    for workers in (1, 2):
        out, flag = folder / str(workers), f"--workers={workers}"
        wall, cpu, peak = measure("run", one_replicate(users, ITEMS), out, flag)
        times.append(wall)
        print(f"{flag}: {wall:.1f} s of wall time, {cpu:.1f} of CPU, {peak:.2f} GiB", flush=True)
    if recsim_eval.load(folder / "1") != recsim_eval.load(folder / "2"):
        sys.exit("One worker and two gave different tables.")
    print(f"{users:,} users: two workers were {times[0] / times[1]:.2f} times as fast")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else USERS)
