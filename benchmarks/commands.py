"""Runs a whole `recsim-eval` command in a process of its own, and measures it. Needs Linux."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_gib: float  # of the largest process


def measure(command: str, config: dict[str, Any], out: Path, *flags: str) -> Cost:
    """The config may name modules that are beside this file."""
    file = out.with_suffix(".yaml")
    file.write_text(json.dumps(config))
    arguments = [sys.executable, "-m", "recsim_eval", command, file, "--out", out, "--force"]
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    with tempfile.TemporaryFile("w+") as said:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*arguments, *flags], stdout=said, stderr=said, env={**os.environ, "PYTHONPATH": path}
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            said.seek(0)
            sys.exit(said.read())
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_seconds, usage.ru_maxrss / 2**20)


def one_replicate(users: int, items: int) -> dict[str, Any]:
    """Every other setting is the default."""
    return {"replicates": 1, "world": {"users": users, "items": items}}
