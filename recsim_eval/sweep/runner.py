"""Runs what is left of a grid on some workers, saving each replicate as it arrives."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol, TypeVar

from recsim_eval.config.memory import bytes_needed
from recsim_eval.core.errors import InputError
from recsim_eval.studies.study import warn_of_quadratic_models, workers_for
from recsim_eval.sweep.checkpoints import Checkpoints
from recsim_eval.sweep.grid import Cell, Grid
from recsim_eval.sweep.inputs import UserFiles
from recsim_eval.sweep.jobs import Failure, Finished, Job, combine_task, replicate_task
from recsim_eval.sweep.local import local_workers
from recsim_eval.sweep.pace import Throughput, size_of

K = TypeVar("K")


class Workers(Protocol):
    def run(self, jobs: Iterable[tuple[K, Job]]) -> Iterator[tuple[K, Any]]:
        """Each job's key and outcome as it ends. Jobs are taken only as there is room for them."""


class Status(NamedTuple):
    """Counts of runs, each of which is one replicate of one cell."""

    done: int
    total: int
    seconds_left: float | None


class Watcher:
    """Hears how a sweep is going."""

    def started(self, status: Status) -> None:
        pass

    def advanced(self, status: Status) -> None:
        pass

    def failed(self, cell: Cell, message: str) -> None:
        pass


def open_workers(
    grid: Grid, inputs: UserFiles, count: int | None, scheduler: str | None
) -> AbstractContextManager[Workers]:
    configs = (cell.config for cell in grid.cells)
    largest = max(configs, key=lambda config: sum(bytes_needed(config, log_only=False).values()))
    warn_of_quadratic_models(largest)
    if scheduler is None:
        runs = sum(cell.config.replicates for cell in grid.cells)
        return local_workers(min(workers_for(largest, count), runs))
    if find_spec("distributed") is None:
        raise InputError('A scheduler needs Dask. Install it: pip install "recsim-eval[dask]".')
    from recsim_eval.sweep.cluster import cluster_workers

    return cluster_workers(scheduler, inputs)


class Runner:
    def __init__(self, grid: Grid, saved: Checkpoints, workers: Workers, watcher: Watcher) -> None:
        self._cells, self._saved, self._workers, self._watcher = grid.cells, saved, workers, watcher
        self._outcomes: dict[int, Finished | Failure] = {}

    def run(self) -> list[Finished | Failure]:
        """Each cell's outcome, in order."""
        self._run_replicates()
        whole = [cell.index for cell in self._cells if cell.index not in self._outcomes]
        for index, outcome in self._attempt(whole, self._combine_job):
            self._settle(self._cells[index], outcome)
        return [self._outcomes[cell.index] for cell in self._cells]

    def _run_replicates(self) -> None:
        left = {
            cell.index: {i for i in range(cell.config.replicates) if not self._saved.has(cell, i)}
            for cell in self._cells
        }
        runs = [(index, replicate) for index in left for replicate in sorted(left[index])]
        total = sum(cell.config.replicates for cell in self._cells)
        sizes = [size_of(cell.config) for cell in self._cells]
        self._watcher.started(Status(total - len(runs), total, None))
        pace = Throughput()

        def job_for(run: tuple[int, int]) -> Job | None:
            index, replicate = run
            if index in self._outcomes:  # it has failed already
                return None
            pace.started()
            return Job(replicate_task, self._cells[index].config, replicate)

        for (index, replicate), outcome in self._attempt(runs, job_for):
            if isinstance(outcome, Failure):
                self._settle(self._cells[index], outcome)
                left[index].clear()
            else:
                self._saved.save(self._cells[index], replicate, outcome)
                left[index].discard(replicate)
                pace.finished(sizes[index])
            seconds = pace.seconds_for(sum(sizes[each] * len(rest) for each, rest in left.items()))
            self._watcher.advanced(Status(total - sum(map(len, left.values())), total, seconds))

    def _attempt(
        self, keys: list[K], job_for: Callable[[K], Job | None]
    ) -> Iterator[tuple[K, Any]]:
        """A job whose worker died is tried again alone, since it may not have been the cause."""

        def run(some: list[K]) -> Iterator[tuple[K, Any]]:
            return self._workers.run((key, job) for key in some if (job := job_for(key)))

        orphans = []
        for key, outcome in run(keys):
            if isinstance(outcome, Failure) and outcome.worker_died:
                orphans.append(key)
            else:
                yield key, outcome
        for key in orphans:
            yield from run([key])

    def _combine_job(self, index: int) -> Job:
        cell = self._cells[index]
        return Job(combine_task, cell.config, self._saved.read(cell))

    def _settle(self, cell: Cell, outcome: Finished | Failure) -> None:
        if cell.index not in self._outcomes:
            self._outcomes[cell.index] = outcome
            if isinstance(outcome, Failure):
                self._watcher.failed(cell, outcome.message)
