"""Workers on this machine."""

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

import loky

from recsim_eval.studies.workers import worker_pool
from recsim_eval.sweep.jobs import DIED, Job, failure_from

K = TypeVar("K")


class LocalWorkers:
    """Each worker is a pool of its own, because a pool loses all its jobs when one worker dies."""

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
