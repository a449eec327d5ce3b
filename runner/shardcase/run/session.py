"""A session: one MindSpore, its workers and its cache, for as many cases as the caller has."""

import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from shardcase.case.case import Case, InvalidCase
from shardcase.engine.virtual.support import UnsupportedError, is_untried
from shardcase.problem import Problem
from shardcase.run.machine import cores
from shardcase.run.options import Options
from shardcase.run.remembered import Remembered
from shardcase.run.store import Store
from shardcase.run.worker_python import find_installation
from shardcase.verdict.result import Outcome, Result

if TYPE_CHECKING:
    from shardcase.protocol.answers import Reply
    from shardcase.protocol.jobs import Job
    from shardcase.run.answerer import Answerer
    from shardcase.run.errand import Errand
    from shardcase.run.inquiry import Inquiry

Item = TypeVar("Item")
Value = TypeVar("Value")

# How many results may wait behind a slow one. It bounds memory, whatever the number of cases.
_AHEAD = 256


class Session:
    """Use it in a `with` block. Its methods may be called from several threads.

    Raises UnsupportedError where MindSpore can't be used: at once if that can be seen from
    outside, and otherwise with the first case that needs a worker.
    """

    def __init__(self, options: Options | None = None) -> None:
        self.options = options = options or Options()
        self.installation = find_installation(options.python)
        self.mindspore = self.installation.mindspore
        self._store = Store(Path(options.cache), self.installation) if options.cache else None
        self.jobs = options.jobs or cores()
        self._stopped = self._closed = False
        self._lock = threading.Lock()
        self._made: Answerer | None = None
        if options.scheduler:
            self.jobs = self._answerer.jobs
        if is_untried(self.mindspore):
            self._prove_release()

    def __enter__(self) -> "Session":
        # Where a worker is sure to be needed, MindSpore loads while the cases are being read.
        if self._store is None or self._store.empty:
            self.warm_up()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def warm_up(self) -> None:
        """Start loading MindSpore now, in the background, and not when it is first needed."""
        self._answerer.warm_up()

    def run(
        self, cases: Iterable[Case | InvalidCase], memory: Remembered | None = None
    ) -> Generator[Result, None, None]:
        """A result for each case, in the order of the cases, each as soon as it is known."""
        if self._closed:
            raise RuntimeError("the session is closed: use it inside its `with` block")
        return self.map(lambda case: self._judge(case, memory), cases)

    def judge(self, case: Case | InvalidCase) -> Result:
        """Run one case. It ends with a result even if shardcase itself goes wrong."""
        return self._judge(case)

    def ask(
        self,
        job: "Job",
        timeout: float | None = None,
        alone: bool = False,
        memory: int | None = None,
    ) -> "Reply":
        """Have one job answered: by the cache, or by a worker, a fresh one if `alone`."""
        return self._answerer.ask(job, timeout, alone, memory)

    def inquiry(self, case: Case, ir_folder: str | None = None) -> "Inquiry":
        """For `judge(case, inquiry.ask, rules, inquiry)`. MindSpore's dumps go to `ir_folder`."""
        return self._answerer.inquiry(case, ir_folder)

    def errands(self) -> list["Errand"]:
        """The jobs that workers have now, or that wait for one."""
        return self._made.errands() if self._made else []

    def remembered(self) -> Remembered | None:
        """For one run of unedited cases. Give its `recall` to `case.load`, and itself to `run`."""
        return (
            Remembered(self._store, self.options) if self._store and not self.options.log else None
        )

    def map(
        self, function: Callable[[Item], Value], items: Iterable[Item]
    ) -> Generator[Value, None, None]:
        """Call a function that asks this session, `jobs` at a time, and yield in order.

        After Ctrl-C or `stop`, it yields what had finished, and then raises KeyboardInterrupt.
        It does the same before an UnsupportedError, such as for a lost Dask scheduler.
        """
        pending: deque[Future[Value]] = deque()
        threads = ThreadPoolExecutor(self.jobs, thread_name_prefix="shardcase")
        try:
            for item in items:
                if self._stopped:
                    raise KeyboardInterrupt
                pending.append(threads.submit(function, item))
                while pending and (pending[0].done() or len(pending) > _AHEAD + self.jobs):
                    yield _pop_when_done(pending)
            while pending:
                yield _pop_when_done(pending)
            if self._stopped:
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            self.stop()
            threads.shutdown(cancel_futures=True)
            yield from _finished(pending)
            raise
        except UnsupportedError:
            threads.shutdown(wait=False, cancel_futures=True)
            yield from _finished(pending)
            raise
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    @property
    def stopped(self) -> bool:
        return self._stopped

    def stop(self) -> None:
        """Abandon the running cases, and all later ones. A signal handler may call this."""
        self._stopped = True
        if self._made:
            self._made.stop()

    def close(self) -> None:
        """End every process of the session, and remove their files."""
        self._closed = True
        self.stop()
        if self._made:
            self._made.close()

    def _prove_release(self) -> None:
        from shardcase.run.proof import prove_untried_release

        try:
            prove_untried_release(self.mindspore, self.judge)
        except BaseException:
            self.close()
            raise

    @property
    def _answerer(self) -> "Answerer":
        """Made when it is first needed, since remembered results need none of its many modules."""
        with self._lock:
            if self._made is None:
                from shardcase.run.answerer import Answerer

                self._made = Answerer(self.options, self.installation, self.jobs)
                if self._stopped:
                    self._made.stop()
            return self._made

    def _judge(self, case: Case | InvalidCase, memory: Remembered | None = None) -> Result:
        try:
            if memory and (result := memory.result_of(case)):
                return result
            result, repeated = self._answerer.judge(case)
            if memory and repeated:
                memory.keep(repeated)
            return result
        except UnsupportedError:
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            problem = Problem(
                f"internal error in shardcase: {type(error).__name__}: {error}",
                fix="please report it, with this case",
                details=(f"in {frame.name}, {Path(frame.filename).name}:{frame.lineno}",),
            )
            return Result(case, Outcome.CRASHED, (problem,))


def _finished(pending: Iterable[Future[Value]]) -> list[Value]:
    return [f.result() for f in pending if f.done() and not f.cancelled() and not f.exception()]


def _pop_when_done(pending: deque[Future[Value]]) -> Value:
    value = pending[0].result()
    pending.popleft()
    return value
