"""Spreading jobs over a Dask cluster. Each Dask worker keeps a pool like the local one.

Jobs and replies travel as text, so the machines need no shared disk. The compiler runs in another
process than the Dask worker, so a crash is an ordinary reply, and Dask does not retry it.
"""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeoutError
from dataclasses import dataclass
from functools import cache
from typing import Any

from shardcase import __version__
from shardcase.engine.process.installation import Installation
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.protocol import decode, encode
from shardcase.protocol.answers import Crash, Reply
from shardcase.run.errand import Stopped
from shardcase.run.pool import Pool
from shardcase.run.worker_handle import Request
from shardcase.run.worker_python import find_installation, hash_of_our_code

_RELEASE_SECONDS = 10
_POLL_SECONDS = 0.25
_ATTEMPTS = 3
_WORKERLESS_SECONDS = 600  # a batch system may take minutes to start the first worker
_IDLE_SECONDS = 60
_TASKS_PER_THREAD = 2  # one task runs while the next is being sent
_LEAST_TASKS = 32  # an adaptive cluster adds workers only while tasks are waiting

_log = logging.getLogger(__name__)


class DaskCluster:
    """Sends jobs from the user's process to the cluster. Thread-safe."""

    def __init__(self, address: str, installation: Installation) -> None:
        try:
            import distributed
        except ImportError:
            raise UnsupportedError(
                "--scheduler needs Dask. Install shardcase with its `dask` extra, "
                "or run: pip install distributed"
            ) from None
        self._dask: Any = distributed
        self._address = address
        self._run = _Run(os.urandom(8).hex(), _versions(installation))
        self._stopped = False
        self._told_of_waiting = threading.Lock()  # never released, so the warning is shown once
        try:
            self._client = self._dask.Client(address, set_as_default=False, name="shardcase")
        except (OSError, ValueError, TypeError) as error:
            raise UnsupportedError(
                f"can't reach a Dask scheduler at {address}: {error}. Give the address that "
                "`dask scheduler` printed, such as tcp://127.0.0.1:8786."
            ) from None
        # With Dask's own futures, a wait that times out would cancel the other results' downloads.
        self._executor = self._client.get_executor(pure=False)
        try:
            self.capacity = max(_TASKS_PER_THREAD * self._check_workers(), _LEAST_TASKS)
        except BaseException as error:
            self._client.close()
            if isinstance(error, OSError):
                raise self._failure(error) from None
            raise

    def ask(self, request: Request) -> Reply:
        trouble: BaseException | None = None
        for _ in range(_ATTEMPTS):
            try:
                task = self._executor.submit(_answer, self._run, encode(request))
                reply: Reply = decode(self._result_of(task))
                return reply
            except self._dask.KilledWorker:
                return Reply(Crash("was lost with its Dask worker, several times in a row"))
            except UnsupportedError:
                raise
            except Exception as error:  # an error of Dask's, such as a reply lost with its worker
                trouble = error
            if self._stopped:
                raise Stopped
        raise self._failure(trouble)

    def stop(self) -> None:
        self._stopped = True

    def close(self) -> None:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        if self._client.status == "running":
            with contextlib.suppress(Exception):  # or else the worker cleans up when it is unused
                self._client.run(
                    _release, self._run, on_error="ignore", callback_timeout=_RELEASE_SECONDS
                )
        self._client.close()

    def _failure(self, trouble: BaseException | None) -> UnsupportedError:
        return UnsupportedError(
            f"the Dask cluster at {self._address} failed: {type(trouble).__name__}: {trouble}. "
            "The scheduler and its workers must be running, with shardcase installed."
        )

    def _check_workers(self) -> int:
        """Checks the workers' versions, and counts their threads. Each task checks again."""
        for worker, found in self._client.run(_check, self._run, on_error="return").items():
            # An OSError only means that the worker has left.
            if isinstance(found, BaseException) and not isinstance(found, OSError):
                raise UnsupportedError(f"the Dask worker {worker} is refused: {found}")
        return int(sum(self._client.nthreads().values()))

    def _result_of(self, task: Future[str]) -> str:
        polls = 0
        while not self._stopped:
            with contextlib.suppress(FutureTimeoutError):
                task.exception(_POLL_SECONDS)  # waits without raising the task's own time-outs
                break
            polls += 1
            if polls % 20 == 0:
                self._wait_for_a_worker()
        if not task.done():
            raise Stopped
        return task.result()

    def _wait_for_a_worker(self) -> None:
        deadline = time.monotonic() + _WORKERLESS_SECONDS
        while not self._stopped and not self._client.nthreads():
            if self._told_of_waiting.acquire(blocking=False):
                _log.warning(
                    "Waiting for a worker to join the Dask scheduler at %s.", self._address
                )
            if time.monotonic() > deadline:
                raise UnsupportedError(
                    f"the Dask scheduler at {self._address} has had no worker for "
                    f"{_WORKERLESS_SECONDS} s. Start one: dask worker {self._address}"
                )
            time.sleep(_POLL_SECONDS)


@dataclass(frozen=True)
class _Run:
    name: str
    versions: str


def _versions(installation: Installation) -> str:
    code = hash_of_our_code()[:8]
    return f"MindSpore {installation.mindspore} and shardcase {__version__} ({code})"


# The rest runs in the Dask workers.

_installation = cache(find_installation)
_lock = threading.Lock()
_leases: dict[str, "_Lease"] = {}


def _check(run: _Run) -> None:
    here = _versions(_installation())
    if here != run.versions:
        raise UnsupportedError(
            f"it has {here}, and this run has {run.versions}. Install the same on every machine."
        )


def _answer(run: _Run, request: str) -> str:
    from distributed import get_worker

    worker = get_worker()
    try:
        _check(run)
        with _pool_of(run, worker.state.nthreads) as pool:
            return encode(pool.ask(decode(request)))
    except UnsupportedError as error:
        raise UnsupportedError(f"the Dask worker {worker.address} is refused: {error}") from None
    except Stopped:  # on a BaseException, Dask would shut the worker down
        return encode(Reply(Crash("was stopped with its run")))


@dataclass
class _Lease:
    pool: Pool
    users: int = 0
    expiry: threading.Timer | None = None


@contextlib.contextmanager
def _pool_of(run: _Run, size: int) -> Iterator[Pool]:
    """The run's pool. It closes when unused, since the user's process may have been killed."""
    with _lock:
        if run.name not in _leases:
            _leases[run.name] = _Lease(Pool(_installation().executable, size))
        lease = _leases[run.name]
        lease.users += 1
    try:
        yield lease.pool
    finally:
        with _lock:
            lease.users -= 1
            if lease.expiry:
                lease.expiry.cancel()
            lease.expiry = threading.Timer(_IDLE_SECONDS, _release, (run, False))
            lease.expiry.daemon = True
            lease.expiry.start()


def _release(run: _Run, even_if_busy: bool = True) -> None:
    with _lock:
        lease = _leases.get(run.name)
        if lease is None or (lease.users and not even_if_busy):
            return
        del _leases[run.name]
    lease.pool.close()
