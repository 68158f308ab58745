"""Run a study for every cell of the config's `sweep:` grid, and stack their tables.

A sweep that is stopped keeps its finished runs in DIR.partial, and the same command resumes it.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsim_eval.cli.options import add_config_options, document_from, inputs_of, out_folder
from recsim_eval.cli.output import duration, print_table, say, tell
from recsim_eval.core.errors import InputError
from recsim_eval.core.wording import span
from recsim_eval.results.folder import check_new_folder

if TYPE_CHECKING:
    from recsim_eval.api.studies import Result
    from recsim_eval.sweep.runner import Status

HELP = "run a grid of studies, on this machine or a Dask cluster"

_MOST_ROWS = 40
_QUIET_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_options(parser)
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask scheduler's workers, such as tcp://127.0.0.1:8786",
    )


def run(args: argparse.Namespace) -> int:
    from recsim_eval.sweep.grid import read_grid

    if args.scheduler is not None and not args.scheduler.strip():
        raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    grid, out = read_grid(document_from(args)), out_folder(args)
    check_new_folder(out, args.force, "sweep", inputs_of(args))

    from recsim_eval.api.sweeps import sweep_checked
    from recsim_eval.sweep.checkpoints import partial_folder

    if args.scheduler and args.workers:
        tell("warning: --workers is ignored with --scheduler: the cluster's workers do the work.")
    try:
        progress = _Progress(len(grid.cells))
        result = sweep_checked(grid, out, args.workers, args.scheduler, args.force, progress)
    except (KeyboardInterrupt, OSError):
        if (kept := partial_folder(out)).is_dir():
            tell(f"Finished runs are kept in {kept}. The same command resumes the sweep.")
        raise
    return _print(result, out) or int(not (out / "report.html").is_file())


class _Progress:
    """A line for the first run, each twentieth of the rest, and any that ends a silence."""

    def __init__(self, cells: int) -> None:
        self._cells, self._told_step, self._told_at = cells, -1, time.monotonic()

    def started(self, status: Status) -> None:
        cells = f"{self._cells:,} cell{'s' * (self._cells > 1)}"
        resumed = f" Resuming: {status.done:,} finished earlier." * (status.done > 0)
        tell(f"Sweeping {cells}, {status.total:,} run{'s' * (status.total > 1)} in all.{resumed}")

    def advanced(self, status: Status) -> None:
        step, now = 20 * status.done // status.total, time.monotonic()
        if step > self._told_step or now - self._told_at > _QUIET_SECONDS:
            self._told_step, self._told_at = step, now
            left = f", about {duration(status.seconds_left)} left" if status.seconds_left else ""
            tell(
                f"{status.done:,} of {status.total:,} runs ({status.done / status.total:.0%}){left}"
            )

    def failed(self, message: str) -> None:
        tell(f"error: {message}")


def _print(result: Result, out: Path) -> int:
    """Returns the exit code."""
    summary = result.summary
    cells = summary["cells"]
    failed = sum(cell["status"] == "failed" for cell in cells)
    keys = result.manifest["swept"]
    for sentence in summary["verdict"]:
        say(sentence)
    say()
    figures = ["NDCG tau", "Best estimator", "Its tau", "Noise ceiling"]
    print_table(
        ["Cell", *keys, "Online winner", *figures], map(_row, cells[:_MOST_ROWS]), len(keys) + 2
    )
    if len(cells) > _MOST_ROWS:
        say(f"... and {len(cells) - _MOST_ROWS:,} more cells, in {out / 'agreement.csv'}.")
    if any(cell.get("best_estimator") for cell in cells):
        say("Each tau has its 95% interval. An estimator's is flattered by being the best of many.")
    for warning in summary["warnings"][failed:]:  # the failures come first, and have been told
        tell(f"warning: {warning}")
    say()
    say(f"Wrote {out}. Open {out / 'report.html'} for the whole picture.")
    if failed:
        tell(
            f"error: {failed} of {len(cells)} cells failed; {out / 'cells.csv'} says why. Mend the "
            "cause, and run the same command with --force: finished cells are not run again "
            "unless their settings or code have changed."
        )
    return 1 if failed else 0


def _row(cell: dict[str, Any]) -> list[str]:
    from recsim_eval.sweep.grid import as_text

    start = [str(cell["cell"]), *map(as_text, cell["settings"].values())]
    if (summary := cell["summary"]) is None:
        return [*start, "(failed)"]
    if (outcome := summary["primary_outcome"]) in summary["evidence"]["unrecorded"]:
        return [*start, "not in the source data"]
    if (found := summary["outcomes"][outcome])["withheld"]:
        return [*start, "withheld"]
    winner = found["winner"] or ("too close to call" if found["leader"] else "none")
    best = cell["best_estimator"]
    estimator = [best["metric"], _agreement(best)] if best else ["none", ""]
    return [*start, winner, _agreement(found["ndcg"]), *estimator, _tau(found["noise_ceiling"])]


def _agreement(figures: dict[str, Any]) -> str:
    ends = span(figures["low"], figures["high"], _tau)
    return _tau(figures["kendall_tau"]) + f" ({ends})" * (ends != "n/a")


def _tau(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z.2f}"
