"""Runs jobs on local worker processes that report progress and never outlive their parent."""

import multiprocessing
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

import loky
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
