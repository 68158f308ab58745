"""Slates per CPU second of `recsim_eval.simulate`, beside SARDINE and RecSim.

Each simulator runs in a process of its own on one thread, with 1,000 items and slates of 10, and
the best of several runs counts. Importing and compiling are timed apart, with an empty numba cache.

- recsim-eval: the default world (boredom, drift, sessions, churn and conversions all on) with
  10,000 users and 10 taste dimensions, for 28 days. One 16-factor ALS model ranks. Drawing the
  world, the warm-up, the model's fit, ranking and the in-memory log are all timed, and the
  warm-up's slates are not counted.
- ours, in lanes: the same world as a Gymnasium vector environment, with that `num_envs`. A step
  that only resets a lane is timed, but is not counted as a slate.
- SARDINE: `SlateTopK-Bored-v0`, without gymnasium's checking wrappers.
- RecSim: `interest_evolution`, with a fixed set of documents. It builds an observation of every
  candidate at each step, so it is also run with only 20 candidates, where it is much faster.

The environments are handed slates drawn beforehand and keep no log, so only stepping is timed.

    python -m venv .sardine && .sardine/bin/pip install sardine-rec
    python -m venv .recsim && .recsim/bin/pip install gym gin-config absl-py six scipy
    .recsim/bin/pip install --no-deps recsim
    python benchmarks/simulators.py --sardine .sardine/bin/python --recsim .recsim/bin/python

RecSim needs no TensorFlow here: the two modules that import it are replaced by empty ones.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def measure(python: str, simulator: str, repeats: int) -> Any:
    worker = Path(__file__).with_name("simulators_worker.py")
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [python, "-P", worker, simulator, str(repeats)],
            env=os.environ | dict.fromkeys(THREADS, "1") | {"NUMBA_CACHE_DIR": cache},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{simulator} failed in {python}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sardine", metavar="PYTHON", help="left out unless given")
    parser.add_argument("--recsim", metavar="PYTHON", help="left out unless given")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    pythons = {
        "recsim-eval": sys.executable,
        "ours, 1,024 lanes": sys.executable,
        "ours, 64 lanes": sys.executable,
        "SARDINE": args.sardine,
        "RecSim": args.recsim,
        "RecSim, 20 items": args.recsim,
    }
    results = {name: measure(path, name, args.repeats) for name, path in pythons.items() if path}
    rates = {name: result["slates"] / result["seconds"] for name, result in results.items()}
    print(f"1,000 items, slates of 10, best of {args.repeats}, one thread")
    base = "SARDINE" if args.sardine else "recsim-eval"
    print(
        f"simulator         version     slates   CPU s  slates/CPU s{'× ' + base:>14}"
        "  import, compile"
    )
    for name, result in results.items():
        print(
            f"{name:<18}{result['version']:<8}{result['slates']:>10,}{result['seconds']:>8.2f}"
            f"{rates[name]:>14,.0f}{rates[name] / rates[base]:>14,.2f}"
            f"{result['first_call']:>17.2f}"
        )


if __name__ == "__main__":
    main()
