"""The whole of `recsim-eval simulate`, to its written folder, beside SimPy per user.

    python benchmarks/simulate_command.py

Settings are the defaults, with 50,000 users. The same command on 50 users is start-up. The baseline
has one thread, so its wall time is its CPU time. Ours writes on a second thread.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from commands import measure, one_replicate
from simulate import ITEMS, baseline

USERS, FEW_USERS, REPEATS = 50_000, 50, 5


def main(out: Path) -> None:
    theirs = baseline()
    # Taking turns spreads other load over both, and a first run's compiling is not the median.
    runs = [
        [measure("simulate", one_replicate(users, ITEMS), out) for users in (FEW_USERS, USERS)]
        for _ in range(REPEATS)
    ]
    slates = pq.read_metadata(out / "slates.parquet").num_rows
    for clock, start_up, whole in zip(("wall", "CPU"), *np.median(runs, axis=0), strict=False):
        ours = slates / (whole - start_up)
        print(f"{slates:,} slates in {whole:.2f} {clock} seconds, with {start_up:.2f} of start-up")
        print(f"{ours:,.0f} per {clock} second, {ours / theirs:.0f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "out"))
