"""Spreads replicates over processes, and the tasks of one replicate over threads.

Processes report progress and never outlive their parent. Threads share the log and the models, so
nothing is copied, and give the results that one thread would. Kernels and numpy let go of the
interpreter's lock.
"""

import multiprocessing
import os
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

import loky
from pydantic import BaseModel
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from recsim_eval.core.allocator import tune_allocator

T = TypeVar("T")
Tick = Callable[[], None]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_ticks: Any = None


def usable_cores() -> int:
    return int(loky.cpu_count())


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS sums in another order on another number of threads, which would change the tables."""
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded for the limit to reach it)

    with threadpool_limits(1):
        yield


@contextmanager
def worker_pool(workers: int, ticks: Any = None) -> Iterator[Any]:
    """An executor whose workers are killed on the way out, whatever they are doing."""
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(), ticks), env=_ONE_THREAD
    )
    try:
        yield pool
    finally:
        pool.shutdown(wait=True, kill_workers=True)


def run_jobs(jobs: Sequence[Callable[[Tick], T]], workers: int, tick: Tick) -> list[T]:
    """Each job's result, in order. The first failure stops them all."""
    if min(workers, len(jobs)) == 1:
        return [job(tick) for job in jobs]
    ticks = loky.backend.get_context().Queue()
    with worker_pool(min(workers, len(jobs)), ticks) as pool:
        futures: list[Future[T]] = [pool.submit(job, _send_tick) for job in jobs]
        # Not `wait`: it locks every future, and Ctrl-C at that moment would hang the shutdown.
        done, left = queue.SimpleQueue[Future[T]](), len(futures)
        for future in futures:
            future.add_done_callback(done.put)
        while left:
            try:
                finished = done.get(timeout=0.1)
            except queue.Empty:
                pass
            else:
                _raise_failure(finished)
                left -= 1
            while _take(ticks):
                tick()
        return [future.result() for future in futures]


def _raise_failure(future: Future[Any]) -> None:
    if isinstance(error := future.exception(), loky.BrokenProcessPool):
        raise ChildProcessError(
            "A worker process died, most likely for lack of memory. Try fewer --workers."
        ) from error
    future.result()


def _take(ticks: Any) -> bool:
    try:
        return bool(ticks.get_nowait())
    except queue.Empty:
        return False


def _send_tick() -> None:
    _ticks.put(True)


def allow_child_processes() -> None:
    """Let a model start processes in a worker as it would in a script, as a PyTorch loader does.

    A Dask worker is a daemon, which may have no children. A loky worker would hand them loky's own
    start method, which the standard library's processes cannot use.
    """
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)


def _start_worker(parent: int, ticks: Any) -> None:
    global _ticks
    _ticks = ticks
    tune_allocator()
    allow_child_processes()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    # implicit's silent progress bar would make a system semaphore, which a killed worker leaks.
    tqdm.set_lock(threading.RLock())

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=leave_with_parent, daemon=True).start()


class _Running(threading.local):
    warnings: list[tuple[Any, ...]] | None = None  # of the task that this thread is running


_running = _Running()


class _Task(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self._unclaimed = [work]
        self.outcome = Future[T]()
        self.warnings: list[tuple[Any, ...]] = []

    def attempt(self) -> None:
        """Run it here, unless a thread has already begun to."""
        try:
            work = self._unclaimed.pop()
        except IndexError:
            return
        outer, _running.warnings = _running.warnings, self.warnings
        try:
            self.outcome.set_result(work())
        except Exception as error:
            self.outcome.set_exception(error)
        finally:
            _running.warnings = outer


class ThreadPool:
    """With no helpers, a task simply runs when its result is first asked for."""

    def __init__(self, helpers: int = 0) -> None:
        self._helpers = helpers
        self._waiting = SimpleQueue[_Task[Any] | None]()
        self._urgent: list[_Task[Any]] = []

    def unless_own_code(self, *specs: BaseModel) -> "ThreadPool":
        """Users' code may count on its order of calls and its thread, so it gets no helpers."""
        return ThreadPool() if names_own_code([spec.model_dump() for spec in specs]) else self

    def submit(self, work: Callable[[], T], *, urgent: bool = False) -> Callable[[], T]:
        """Returns a function that gives the result. Errors and warnings come out only there.

        An urgent task is begun before those that are waiting.
        """
        task = _Task(work)
        if self._helpers:
            if urgent:
                self._urgent.append(task)
            self._waiting.put(task)

        def result() -> T:
            task.attempt()
            while not task.outcome.done() and _running.warnings is None and (other := self._next()):
                other.attempt()
            task.outcome.exception()  # waits
            for warning in task.warnings:
                warnings.showwarning(*warning)
            return task.outcome.result()

        return result

    def _next(self) -> _Task[Any] | None:
        with suppress(Empty):
            return self._waiting.get_nowait()
        return None

    def _help(self) -> None:
        while task := self._waiting.get():
            with suppress(IndexError):
                self._urgent.pop().attempt()
            task.attempt()
            del task  # or its result would stay in memory until the next one came

    @classmethod
    @contextmanager
    def of(cls, threads: int) -> Iterator["ThreadPool"]:
        """That many threads, the caller's included."""
        pool, usual = cls(threads - 1), warnings.showwarning

        def hold_back(*warning: Any) -> None:
            if _running.warnings is None:
                usual(*warning)
            else:
                _running.warnings.append(warning)

        helpers = [threading.Thread(target=pool._help, daemon=True) for _ in range(threads - 1)]
        warnings.showwarning = hold_back  # type: ignore[assignment]
        try:
            for helper in helpers:
                helper.start()
            yield pool
        finally:
            # After a failure or Ctrl-C nobody waits: a helper ends with the task that it is on.
            pool._urgent.clear()
            while pool._next():
                pass
            for _ in helpers:
                pool._waiting.put(None)
            warnings.showwarning = usual


def names_own_code(settings: object) -> bool:
    if isinstance(settings, dict):
        return "target" in settings or names_own_code(list(settings.values()))
    return isinstance(settings, list | tuple) and any(map(names_own_code, settings))
