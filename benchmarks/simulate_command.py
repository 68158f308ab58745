"""The whole of `recsim-eval simulate`, to its written folder, beside SimPy per user.

    python benchmarks/simulate_command.py

Settings are the defaults, with 50,000 users. The same command on 50 users is start-up.
"""

import tempfile
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq
from commands import measure, one_replicate
from simulate import ITEMS, baseline

USERS, FEW_USERS, REPEATS = 50_000, 50, 5


def cost(users: int, out: Path) -> tuple[float, int]:
    """Its CPU seconds, and the slates in its log. A first run's compiling is not the median."""
    runs = (measure("simulate", one_replicate(users, ITEMS), out) for _ in range(REPEATS))
    seconds = median(run.cpu_seconds for run in runs)
    return seconds, pq.read_metadata(out / "slates.parquet").num_rows


def main(out: Path) -> None:
    theirs = baseline()
    start_up, _ = cost(FEW_USERS, out)
    whole, slates = cost(USERS, out)
    ours = slates / (whole - start_up)
    print(f"{slates:,} slates in {whole:.2f} CPU seconds, of which start-up is {start_up:.2f}")
    print(f"{ours:,.0f} per CPU second, {ours / theirs:.0f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "out"))
