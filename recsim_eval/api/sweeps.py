"""Running sweeps from Python."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from recsim_eval.api.studies import Result, check_workers
from recsim_eval.config.document import ConfigSource
from recsim_eval.config.load import read_document
from recsim_eval.core.errors import InputError
from recsim_eval.core.files import PathLike
from recsim_eval.core.notices import warn
from recsim_eval.core.own_code import showing_warnings_once
from recsim_eval.results.contents import Contents
from recsim_eval.results.folder import check_new_folder, paths_in
from recsim_eval.sweep.checkpoints import open_checkpoints, partial_folder
from recsim_eval.sweep.grid import Grid, read_grid
from recsim_eval.sweep.runner import Runner, Status, Watcher, open_workers
from recsim_eval.sweep.summary import sweep_results
from recsim_eval.sweep.user_files import UserFiles


class _Failures:
    """Says nothing of progress, and keeps the failures until the sweep has ended."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def started(self, status: Status) -> None:
        pass

    def advanced(self, status: Status) -> None:
        pass

    def failed(self, message: str) -> None:
        self.messages.append(message)


def run_sweep(
    config: ConfigSource,
    out: PathLike | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = 1,
    scheduler: str | None = None,
    force: bool = False,
) -> Result:
    """Run a study for each cell of the config's `sweep:` grid, and stack their tables.

    With `out`, the result is saved there, and a sweep that was stopped resumes when it is called
    again. `workers` is a number of local processes, or None for every core. `scheduler` is the
    address of a Dask scheduler to use instead. A cell that fails gives a `DataWarning` and a row
    in the `cells` table, and the others finish.
    """
    check_workers(workers)
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler):
        raise InputError(
            "scheduler must be an address such as tcp://127.0.0.1:8786. "
            "For a Dask client, pass client.scheduler.address."
        )
    grid, watcher = read_grid(read_document(config, overrides)), _Failures()
    folder = None if out is None else Path(out)
    if folder is not None:
        check_new_folder(folder, force, "sweep", paths_in(config))
    result = sweep_checked(grid, folder, workers, scheduler, force, watcher)
    for message in watcher.messages:
        warn("cell_failed", message)
    return result


def sweep_checked(
    grid: Grid,
    out: Path | None,
    workers: int | None,
    scheduler: str | None,
    force: bool,
    watcher: Watcher,
) -> Result:
    with showing_warnings_once(), ExitStack() as stack:
        if out is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "sweep")
        else:
            check_new_folder(out, force, "sweep")
            folder = partial_folder(out)
        inputs = UserFiles()
        saved = stack.enter_context(open_checkpoints(folder, grid, inputs, force))
        with open_workers(grid, inputs, workers, scheduler) as pool:
            outcomes = Runner(grid, saved, pool, watcher).run()
        result = Result(sweep_results(grid, outcomes))
        if out is not None:
            result.save(out, force=force)
        # After a failure the finished cells stay, so that a retry runs only the others.
        if all(isinstance(outcome, Contents) for outcome in outcomes):
            saved.discard()
    return result
