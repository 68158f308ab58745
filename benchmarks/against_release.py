"""CPU time of `recsim-eval run` on the last release's quickstart config, beside that release.

    python benchmarks/against_release.py [--checkout FOLDER] [--rounds N] [--set KEY=VALUE ...]

The release is taken from this repository's history, unless a checkout of it is given. Both sides
use this Python and one worker, and write the whole folder with its report. Each first runs a toy
study, so compiling is not timed, to bytecode or by numba. Needs Linux.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

RELEASE, HERE = "7bb2260", Path(__file__).resolve().parents[1]
TOY = ["replicates=1", "world.users=300"]


def export(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def cpu_seconds(checkout: Path, config: Path, settings: list[str]) -> float:
    command = [sys.executable, "-m", "recsim_eval", "run", str(config), "--workers", "1"]
    command += ["--out", "result", *(f"--set={setting}" for setting in settings)]
    environment = {**os.environ, "PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as empty:  # so that only PYTHONPATH says whose code runs
        done = subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(release: Path, rounds: int, settings: list[str]) -> None:
    config = release / "configs" / "quickstart.yaml"
    if not config.is_file():
        sys.exit(f"{release} is not a checkout of recsim-eval.")
    for checkout in (release, HERE):
        cpu_seconds(checkout, config, TOY)
    ratios = []
    for _ in range(rounds):
        then, now = (cpu_seconds(checkout, config, settings) for checkout in (release, HERE))
        print(f"{RELEASE}: {then:.1f} CPU seconds; this checkout: {now:.1f}", flush=True)
        ratios.append(now / then)
    print(f"ratio: {median(ratios):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--checkout", type=Path, help=f"a checkout of {RELEASE}")
    parser.add_argument("--rounds", type=int, default=1, help="the ratio is their median")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare((args.checkout or export(Path(folder))).resolve(), args.rounds, args.set)
