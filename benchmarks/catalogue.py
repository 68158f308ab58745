"""A whole study at a million items, beside the same study at ten thousand.

    python benchmarks/catalogue.py

It is `recsim-eval run` on 20,000 users, with one replicate, one worker, and the default candidates,
estimators and ladder, from starting Python to the written report.
"""

import tempfile
from pathlib import Path

from commands import measure, one_replicate

USERS, ITEMS = 20_000, (10_000, 1_000_000)


def main(out: Path) -> None:
    measure("run", one_replicate(500, ITEMS[0]), out)  # fills numba's cache
    times = []
    for items in ITEMS:
        _, cpu_seconds, peak = measure("run", one_replicate(USERS, items), out, "--workers=1")
        times.append(cpu_seconds)
        print(f"{items:,} items: {cpu_seconds:.1f} CPU seconds, {peak:.2f} GiB", flush=True)
    print(f"a hundred times the items took {times[1] / times[0]:.2f} times the CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "out"))
