"""Peak memory and CPU time of large runs, each beside the same run with a tenth of the users.

    python benchmarks/scale.py [simulate] [run]

Settings are the defaults, with one replicate. It needs a few minutes and 2 GB of disk.
"""

import sys
import tempfile
from pathlib import Path

from commands import measure, one_replicate

SIZES = {"simulate": (1_000_000, 1_000), "run": (200_000, 10_000)}


def main(out: Path) -> None:
    for command in sys.argv[1:] or SIZES:
        users, items = SIZES[command]
        measure(command, one_replicate(1000, items), out)  # fills numba's cache
        times = []
        for n in (users // 10, users):
            _, cpu_seconds, peak = measure(command, one_replicate(n, items), out, "--workers=1")
            times.append(cpu_seconds)
            print(f"{command}, {n:,} users × {items:,} items: {cpu_seconds:.0f} s, {peak:.2f} GiB")
        print(f"{command}: ten times the users took {times[1] / times[0]:.1f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "out"))
