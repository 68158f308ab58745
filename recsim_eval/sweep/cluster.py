"""Workers on a Dask cluster. Importing this needs the `dask` extra."""

import logging
import pickle
import secrets
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import distributed
from distributed.comm.addressing import get_address_host_port
from loky.backend.reduction import dumps

from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.sweep.checkpoints import versions
from recsim_eval.sweep.inputs import UserFiles
from recsim_eval.sweep.jobs import DIED, Failure, Job, failure_from
from recsim_eval.sweep.parcel import Parcel, anchored

K = TypeVar("K")

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 20
NO_WORKER_SECONDS = 600

# A study changes what is global to its process: warning filters, BLAS threads, the import path.
_ONE_AT_A_TIME = threading.Lock()


class _Delivery(distributed.WorkerPlugin):
    """Dask hands this to every worker, those that join later too."""

    def __init__(self, parcel: Parcel, name: str) -> None:
        self.parcel, self.name, self.version = parcel, name, version("recsim-eval")

    def setup(self, worker: Any) -> None:
        self.scratch = Path(worker.local_directory, self.name)
        self.unpacked = self.parcel.unpack(self.scratch)

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)


def _work(delivery_name: str, job: bytes) -> Any:
    """The job stays bytes until now, since it may name classes that only the parcel holds."""
    worker = distributed.get_worker()
    delivery: Any = worker.plugins[delivery_name]
    if (own := version("recsim-eval")) != delivery.version:
        return Failure(f"{worker.address} has recsim-eval {own}, not {delivery.version}.")
    with _ONE_AT_A_TIME:
        delivery.unpacked.activate()
        return delivery.unpacked.relocated(pickle.loads(job))()


class ClusterWorkers:
    def __init__(self, client: Any, address: str, delivery_name: str) -> None:
        self._client, self._address, self._delivery_name = client, address, delivery_name
        self._last_seen, self._told = time.monotonic(), False

    def run(self, jobs: Iterable[tuple[K, Job]]) -> Iterator[tuple[K, Any]]:
        waiting, news = iter(jobs), threading.Event()
        running: dict[Any, K] = {}
        while True:
            # Twice as many as can run keeps workers busy, and leaves little to lose or cancel.
            for key, job in islice(waiting, max(0, 2 * self._count_workers() - len(running))):
                content = bytes(dumps(anchored(job)))
                future = self._client.submit(_work, self._delivery_name, content, pure=False)
                future.add_done_callback(lambda _: news.set())
                running[future] = key
            if not running:
                return
            news.wait(timeout=1)
            news.clear()
            for future in [future for future in running if future.done()]:
                # A result that went down with its worker is being made again.
                with suppress(TimeoutError):
                    outcome = self._outcome(future)
                    yield running.pop(future), outcome

    def _outcome(self, future: Any) -> Any:
        try:
            return future.result(timeout=5)
        except distributed.KilledWorker:
            return DIED
        except TimeoutError:
            raise
        except Exception as error:
            if future.status != "error":
                raise self._lost() from None
            return failure_from(error)

    def _count_workers(self) -> int:
        """At least one, while there is hope that a worker will come back."""
        try:
            count = len(self._client.nthreads())
        except Exception:
            raise self._lost() from None
        if count:
            self._last_seen, self._told = time.monotonic(), False
        elif (waited := time.monotonic() - self._last_seen) > NO_WORKER_SECONDS:
            raise ConnectionError(f"The Dask scheduler at {self._address} has lost its workers.")
        elif waited > FIRST_WORKER_SECONDS and not self._told:
            self._told = True
            minutes = NO_WORKER_SECONDS // 60
            warn("no_workers", f"No worker is left. Waiting {minutes} minutes for one.")
        return max(count, 1)

    def _lost(self) -> ConnectionError:
        return ConnectionError(f"The Dask scheduler at {self._address} stopped answering.")


@contextmanager
def cluster_workers(address: str, inputs: UserFiles) -> Iterator[ClusterWorkers]:
    delivery = _Delivery(Parcel.of(inputs), f"recsim-eval-{secrets.token_hex(8)}")
    with _quiet_logs(), _connect(address) as client:
        _check_workers(client, address)
        client.register_plugin(delivery)
        try:
            yield ClusterWorkers(client, address, delivery.name)
        finally:
            if client.status == "running":
                with suppress(Exception):
                    client.unregister_worker_plugin(delivery.name)


@contextmanager
def _quiet_logs() -> Iterator[None]:
    """Dask logs a traceback for each failure that is reported here in a sentence."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _connect(address: str) -> Any:
    # A client that is given a malformed address takes a long time to close.
    try:
        if get_address_host_port(address)[1] not in range(1, 2**16):
            raise ValueError("no such port")
    except (ValueError, NotImplementedError):
        raise InputError(
            f'"{address}" is not a scheduler\'s address, such as tcp://127.0.0.1:8786.'
        ) from None
    connect: Any = distributed.Client
    try:
        return connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints, such as tcp://127.0.0.1:8786."
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Dask cannot connect to {address}: {error}") from None


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The Dask scheduler at {address} has no workers. Start some with "
            f"`dask worker {address} --nworkers auto --nthreads 1`."
        ) from None
    wanted = version("recsim-eval")
    found = client.run(version, "recsim-eval", on_error="return")
    try:
        found[address] = client.run_on_scheduler(version, "recsim-eval")
    except ImportError as error:
        found[address] = error
    for where, theirs in found.items():
        if isinstance(theirs, ImportError) or (isinstance(theirs, str) and theirs != wanted):
            has = f"recsim-eval {theirs}" if isinstance(theirs, str) else "no recsim-eval"
            raise InputError(
                f"{where} has {has}. Install recsim-eval[dask]=={wanted} for the scheduler and "
                "every worker."
            )
    for message in _doubts(client):
        warn("other_versions", message)


def _doubts(client: Any) -> Iterator[str]:
    if max(client.nthreads().values(), default=1) > 1:
        yield (
            "A worker runs one study at a time, however many threads it has. To use every core, "
            "start workers with --nthreads 1 and --nworkers set to the number of cores."
        )
    own = versions()
    for where, theirs in client.run(versions, on_error="ignore").items():
        if differing := [f"{name} {theirs[name]}" for name in own if theirs[name] != own[name]]:
            yield (
                f"{where} has {', '.join(differing)}, unlike this machine, so its numbers may "
                "differ from those of a local run."
            )
            return
