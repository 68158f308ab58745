"""Prints a sweep's progress and its result."""

import time
from pathlib import Path
from typing import Any

from recsim_eval.api.result import Result
from recsim_eval.cli.output import duration, print_table, say, tell
from recsim_eval.cli.verdict import outcome_cells
from recsim_eval.sweep.checkpoints import partial_folder
from recsim_eval.sweep.grid import Cell, as_text
from recsim_eval.sweep.runner import Status, Watcher
from recsim_eval.sweep.verdict import failure_message

_MOST_ROWS = 40
_QUIET_SECONDS = 30


class Narrator(Watcher):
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

    def failed(self, cell: Cell, message: str) -> None:
        tell(f"error: {failure_message(cell, message)}")


def tell_how_to_resume(out: Path) -> None:
    if partial_folder(out).is_dir():
        tell(
            f"Finished runs are kept in {partial_folder(out)}. The same command resumes the sweep."
        )


def print_sweep(result: Result, out: Path) -> int:
    """Returns the exit code."""
    summary = result.summary
    cells = summary["cells"]
    failed = sum(cell["status"] == "failed" for cell in cells)
    keys = result.manifest["swept"]
    header = ["Cell", *keys, "True winner", "NDCG tau", "Its regret", "Noise ceiling"]
    print_table(header, map(_row, cells[:_MOST_ROWS]), len(keys) + 2)
    if len(cells) > _MOST_ROWS:
        say(f"... and {len(cells) - _MOST_ROWS:,} more cells, in {out / 'agreement.csv'}.")
    say()
    for sentence in summary["verdict"]:
        say(sentence)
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
    start = [str(cell["cell"]), *map(as_text, cell["settings"].values())]
    if (summary := cell["summary"]) is None:
        return [*start, "(failed)", "", "", ""]
    return [*start, *outcome_cells(summary, summary["primary_outcome"])]
