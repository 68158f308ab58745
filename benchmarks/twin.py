"""CPU time and memory to make a twin of a large log, beside one ALS fit on the same log.

    python benchmarks/twin.py [--showings] [--rows N]

By default the log holds 5 million self-selected ratings of 100,000 items by 100,000 users. With
`--showings` it holds as many shown items, in slates of 10, from a ranker that explores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import recsim_eval

CAMPS = 20


def make_log(rows: int, showings: bool) -> pd.DataFrame:
    """Camps of users, each drawn to its own long-tailed order of the items."""
    rng, n = np.random.default_rng(0), rows // 50
    activity = rng.lognormal(0, 1, n)
    size = 10 if showings else 1
    user = np.repeat(rng.choice(n, rows // size, p=activity / activity.sum()), size)
    place = (n * rng.random(rows) ** 4).astype(int)
    item = (place + (user % CAMPS) * (n // CAMPS) * (rng.random(rows) < 0.6)) % n
    quality = rng.normal(size=n)[item] + rng.normal(size=n)[user] / 2 + rng.logistic(size=rows)
    time = 1.7e9 + np.arange(rows) // size * (60 * 86_400 * size / rows)
    log = pd.DataFrame({"user": user, "item": item, "time": time.astype(int)})
    if not showings:
        log["rating"] = 1 + np.digitize(quality, [-3, -1.5, 0, 1.5])
        return log.drop_duplicates(["user", "item"])
    rank = np.arange(rows) % size + 1
    click = (quality > 1.5) & (rng.random(rows) < 0.35 * rank**-0.8)
    log = log.assign(slate=np.arange(rows) // size, rank=rank, click=click.astype(int))
    return log.drop_duplicates(["slate", "item"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_300_000, help="before repeats are dropped")
    parser.add_argument("--showings", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file, config = Path(folder, "rows.parquet"), Path(folder, "twin.yaml")
        make_log(args.rows, args.showings).to_parquet(file, index=False)
        command = [
            sys.executable,
            "-m",
            "recsim_eval",
            "calibrate",
            file,
            "--twin",
            "--out",
            config,
        ]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        size = sum(path.stat().st_size for path in Path(folder, "twin.twin").iterdir())
        log, start = recsim_eval.read_log(file), time.process_time()
        recsim_eval.fit("als", log)
        peer, seconds = time.process_time() - start, usage.ru_utime + usage.ru_stime
    print(
        f"{log}: {seconds / 60:.1f} CPU minutes ({seconds / peer:.0f} ALS fits), "
        f"{usage.ru_maxrss / 2**20:.1f} GiB, a folder of {size / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
