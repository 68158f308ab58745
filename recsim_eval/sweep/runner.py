"""Runs what is left of a grid on some workers, saving each replicate as it arrives."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

import loky

from recsim_eval.config.memory import bytes_needed, slates_per_day
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.errors import InputError
from recsim_eval.results.contents import Contents
from recsim_eval.studies.study import warn_of_quadratic_models, workers_for
from recsim_eval.studies.workers import worker_pool
from recsim_eval.sweep.checkpoints import Checkpoints
from recsim_eval.sweep.grid import Cell, Grid
from recsim_eval.sweep.jobs import (
    DIED,
    Failure,
    Job,
    combine_task,
    failure_from,
    replicate_task,
)
from recsim_eval.sweep.user_files import UserFiles

K = TypeVar("K")


class Workers(Protocol):
    share_memory: bool  # so that one job can cause the death of another's worker

    def run(self, jobs: Iterable[tuple[K, Job]]) -> Iterator[tuple[K, Any]]:
        """Each job's key and outcome as it ends. Jobs are taken only as there is room for them."""


class Status(NamedTuple):
    """Counts of runs, each of which is one replicate of one cell."""

    done: int
    total: int
    seconds_left: float | None


class Watcher(Protocol):
    """Hears how a sweep is going."""

    def started(self, status: Status) -> None: ...

    def advanced(self, status: Status) -> None: ...

    def failed(self, message: str) -> None: ...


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
        self._outcomes: dict[int, Contents | Failure] = {}

    def run(self) -> list[Contents | Failure]:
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
        sizes = [_size_of(cell.config) for cell in self._cells]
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
        """A job whose worker died is tried once more, since it may not have been the cause."""

        def run(some: list[K]) -> Iterator[tuple[K, Any]]:
            return self._workers.run((key, job) for key in some if (job := job_for(key)))

        orphans = []
        for key, outcome in run(keys):
            if isinstance(outcome, Failure) and outcome.worker_died:
                orphans.append(key)
            else:
                yield key, outcome
        for some in [[key] for key in orphans] if self._workers.share_memory else [orphans]:
            yield from run(some)

    def _combine_job(self, index: int) -> Job:
        cell = self._cells[index]
        return Job(combine_task, cell.config, self._saved.read(cell))

    def _settle(self, cell: Cell, outcome: Contents | Failure) -> None:
        if cell.index not in self._outcomes:
            self._outcomes[cell.index] = outcome
            if isinstance(outcome, Failure):
                self._watcher.failed(cell.failure(outcome.message))


class LocalWorkers:
    """Each worker is a pool of its own, because a pool loses all its jobs when one worker dies."""

    share_memory = True

    def __init__(self, count: int, stack: ExitStack) -> None:
        self._stack = stack
        self._idle = [self._start() for _ in range(count)]

    def run(self, jobs: Iterable[tuple[K, Job]]) -> Iterator[tuple[K, Any]]:
        waiting = iter(jobs)
        running: dict[Future[Any], tuple[K, Any]] = {}
        done = SimpleQueue[Future[Any]]()  # not `wait`, for the reason given in `run_jobs`
        while True:
            for key, job in islice(waiting, len(self._idle)):
                future, pool = self._submit(job)
                running[future] = key, pool
                future.add_done_callback(done.put)
            if not running:
                return
            future = done.get()
            key, pool = running.pop(future)
            self._idle.append(pool)
            yield key, _outcome(future)

    def _start(self) -> Any:
        return self._stack.enter_context(worker_pool(1))

    def _submit(self, job: Job) -> tuple[Future[Any], Any]:
        pool = self._idle.pop()
        try:
            return pool.submit(job), pool
        except loky.BrokenProcessPool:
            pool = self._start()
            return pool.submit(job), pool


def _outcome(future: Future[Any]) -> Any:
    error = future.exception()
    if isinstance(error, loky.process_executor.TerminatedWorkerError):
        return DIED
    return failure_from(error.__cause__ or error) if error else future.result()


@contextmanager
def local_workers(count: int) -> Iterator[LocalWorkers]:
    with warnings.catch_warnings(), ExitStack() as stack:
        # loky replaces a worker whose memory has grown, which loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        yield LocalWorkers(count, stack)


def _size_of(config: StudyConfig) -> float:
    """Roughly how long a replicate takes, next to those of other cells: the slates it serves."""
    days = config.logging.days + config.online.days * (2 * len(config.candidates) + 1)
    return slates_per_day(config) * days


class Throughput:
    """The first round of runs pays for starting and compiling, so it counts only until the second.

    >>> pace = Throughput(iter([0, 30, 32]).__next__)
    >>> pace.started(), pace.finished(1), pace.seconds_for(10)
    (None, None, 300.0)
    >>> pace.started(), pace.finished(1), pace.seconds_for(9)
    (None, None, 18.0)
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._round = clock, 0
        self._marks = [(clock(), 0.0)]  # when, and the size done by then

    def started(self) -> None:
        self._round += len(self._marks) == 1

    def finished(self, size: float) -> None:
        self._marks.append((self._clock(), self._marks[-1][1] + size))

    def seconds_for(self, size: float) -> float | None:
        warm = len(self._marks) > 2 * self._round
        (start, before), (end, done) = self._marks[self._round * warm], self._marks[-1]
        return (end - start) * size / (done - before) if done > before else None
