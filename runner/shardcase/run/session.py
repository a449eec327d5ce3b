"""A session: one MindSpore, its workers and its cache, for as many cases as the caller has."""

import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from shardcase.case.case import Case, InvalidCase
from shardcase.engine.virtual.support import UnsupportedError, is_untried
from shardcase.problem import Problem
from shardcase.protocol import encode
from shardcase.protocol.answers import Compiled, Reply
from shardcase.protocol.crash_owner import PassLogJob
from shardcase.protocol.jobs import Job
from shardcase.run.cache import Cache
from shardcase.run.options import Options, cores
from shardcase.run.pool import Pool, Stopped
from shardcase.run.worker_handle import Request
from shardcase.run.worker_python import find_installation
from shardcase.verdict import Rules, judge
from shardcase.verdict.result import Outcome, Result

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
        self._rules = Rules(self.mindspore, numerics=options.numerics, strict=options.strict)
        self._cache = Cache(Path(options.cache), self.installation) if options.cache else None
        self.jobs = options.jobs or cores()
        self._pool = Pool(self.installation.executable, self.jobs)
        self._stopped = self._closed = False
        self._cluster = None
        if options.scheduler:
            from shardcase.run.dask_cluster import DaskCluster

            self._cluster = DaskCluster(options.scheduler, self.installation)
            self.jobs = options.jobs or self._cluster.capacity
        if is_untried(self.mindspore):
            self._prove_release()

    def __enter__(self) -> "Session":
        # Where a worker is sure to be needed, MindSpore loads while the cases are being read.
        if self._cache is None or self._cache.empty:
            self.warm_up()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def warm_up(self) -> None:
        """Start loading MindSpore now, in the background, and not when it is first needed."""
        if not self._cluster:
            self._pool.start()

    def run(self, cases: Iterable[Case | InvalidCase]) -> Generator[Result, None, None]:
        """A result for each case, in the order of the cases, each as soon as it is known."""
        if self._closed:
            raise RuntimeError("the session is closed: use it inside its `with` block")
        return self.map(self.judge, cases)

    def judge(self, case: Case | InvalidCase) -> Result:
        """Run one case. It ends with a result even if shardcase itself goes wrong."""
        try:
            return self._judge(case)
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

    def ask(self, job: Job, timeout: float | None = None, alone: bool = False) -> Reply:
        """Have one job answered: by the cache, or by a worker, a fresh one if `alone`."""
        return self._ask(job, timeout, alone, purpose="")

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
                    raise Stopped
                pending.append(threads.submit(function, item))
                while pending and (pending[0].done() or len(pending) > _AHEAD + self.jobs):
                    yield _pop_when_done(pending)
            while pending:
                yield _pop_when_done(pending)
            if self._stopped:
                raise Stopped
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

    def stop(self) -> None:
        """Abandon the running cases, and all later ones. A signal handler may call this."""
        self._stopped = True
        self._pool.stop()
        if self._cluster:
            self._cluster.stop()

    def close(self) -> None:
        """End every process of the session, and remove their files."""
        self._closed = True
        self.stop()
        self._pool.close()
        if self._cluster:
            self._cluster.close()

    def _prove_release(self) -> None:
        from shardcase.run.proof import prove_untried_release

        try:
            prove_untried_release(self.mindspore, self.judge)
        except BaseException:
            self.close()
            raise

    def _judge(self, case: Case | InvalidCase) -> Result:
        replies: dict[str, Reply] = {}
        alone = False

        def time_for(job: Job) -> float:
            assert isinstance(case, Case)
            timeout = case.timeout or self.options.timeout
            if not isinstance(job, PassLogJob):
                return timeout
            # It repeats a compile that crashed. If it runs far longer, it will not crash again.
            return min(timeout, 10 + 10 * max(reply.seconds for reply in replies.values()))

        def ask(job: Job) -> Reply:
            assert isinstance(case, Case)
            text = encode(job)
            if text not in replies or (alone and not replies[text].alone):
                purpose = repr((case.id, case.expect, case.xfail, self._rules))
                replies[text] = self._ask(job, time_for(job), alone, purpose)
            return replies[text]

        result = judge(case, ask, self._rules)
        if result.outcome is not Outcome.PASSED and not all(r.alone for r in replies.values()):
            alone = True
            result = judge(case, ask, self._rules)
        return replace(result, cached=bool(replies) and all(r.cached for r in replies.values()))

    def _ask(self, job: Job, timeout: float | None, alone: bool, purpose: str) -> Reply:
        options = self.options
        request = Request(
            job=encode(job),
            shared=job.shares_process and not alone,
            timeout=timeout or options.timeout,
            memory_limit=options.memory_limit,
            log=options.log,
        )
        if not (self._cache and job.cacheable):
            return self._send(request, portable=job.cacheable)
        key = self._cache.key(purpose, request.job, f"{request.timeout:g} {request.memory_limit}")
        reply = None if options.log else self._cache.get(key)
        if reply is None or (alone and not reply.alone):
            reply = self._send(request, portable=True)
            self._cache.put(key, reply)
        return reply

    def _send(self, request: Request, portable: bool) -> Reply:
        workers = self._cluster if self._cluster and portable else self._pool
        reply = workers.ask(request)
        # Even the wording of a refusal depends on what the process has compiled before.
        if not reply.alone and not isinstance(reply.answer, Compiled):
            return workers.ask(replace(request, shared=False))
        return reply


def _finished(pending: Iterable[Future[Value]]) -> list[Value]:
    return [f.result() for f in pending if f.done() and not f.cancelled() and not f.exception()]


def _pop_when_done(pending: deque[Future[Value]]) -> Value:
    value = pending[0].result()
    pending.popleft()
    return value
