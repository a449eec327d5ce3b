"""A session: one MindSpore, its workers and its cache, for as many cases as the caller has."""

import time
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
from shardcase.protocol.code_jobs import CodeJob, ConfigJob
from shardcase.protocol.crash_owner import PassLogJob
from shardcase.protocol.jobs import CompileJob, Job
from shardcase.run.cache import Cache
from shardcase.run.errand import Errand
from shardcase.run.inquiry import Inquiry
from shardcase.run.machine import cores
from shardcase.run.options import Options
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
        self._errands: dict[Errand, None] = {}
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
        seconds, memory_limit = self.options.limits(for_code=isinstance(job, CodeJob))
        request = self._request(job, timeout or seconds, memory_limit, alone)
        return self._ask(job, request, Errand(), "", alone)

    def inquiry(self, case: Case, ir_folder: str | None = None) -> Inquiry:
        """For `judge(case, inquiry.ask, rules, inquiry)`. MindSpore's dumps go to `ir_folder`."""
        return Inquiry(case, self._ask_for, self.jobs, ir_folder)

    def errands(self) -> list[Errand]:
        """The jobs that workers have now, or that wait for one."""
        return list(self._errands)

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
        if isinstance(case, InvalidCase):
            return judge(case, self.ask, self._rules)
        with self.inquiry(case) as inquiry:
            result = judge(case, inquiry.ask, self._rules, inquiry)
            replies = inquiry.replies.values()
            if result.outcome is not Outcome.PASSED and not all(reply.alone for reply in replies):
                inquiry.alone = True
                result = judge(case, inquiry.ask, self._rules, inquiry)
        cached = bool(replies) and all(reply.cached for reply in replies)
        return replace(result, cached=cached, files_read=tuple(inquiry.files_read))

    def _ask_for(self, job: Job, errand: Errand, inquiry: Inquiry) -> Reply:
        case = inquiry.case
        timeout, memory_limit = self.options.limits(for_code=case.code is not None)
        timeout = case.timeout or timeout
        if isinstance(job, PassLogJob):
            # It repeats a compile that crashed. If it runs far longer, it will not crash again.
            timeout = min(timeout, 10 + 10 * max(r.seconds for r in inquiry.replies.values()))
        # A config takes minutes, so an edit of what the case expects must not compile it again.
        purpose = "" if case.code else repr((case.id, case.expect, case.xfail, self._rules))
        request = self._request(job, timeout, memory_limit, inquiry.alone)
        return self._ask(job, request, errand, purpose, inquiry.alone)

    def _request(self, job: Job, timeout: float, memory_limit: int, alone: bool) -> Request:
        shared = job.shares_process and not alone
        return Request(encode(job), shared, timeout, memory_limit, self.options.log)

    def _ask(self, job: Job, request: Request, errand: Errand, purpose: str, alone: bool) -> Reply:
        # A script is never cached: it may read data in native code, the clock or random numbers.
        reads_files = isinstance(job, ConfigJob) and job.ir_folder is None
        if not (self._cache and (job.cacheable or reads_files)):
            return self._send(job, request, errand)
        key = self._cache.key(purpose, request.job, f"{request.timeout:g} {request.memory_limit}")
        if reads_files:
            return self._ask_with_reads(self._cache, key, job, request, errand)
        reply = None if request.log else self._cache.get(key)
        if reply is None or (alone and not reply.alone):
            reply = self._send(job, request, errand)
            self._cache.put(key, reply)
        return reply

    def _ask_with_reads(
        self, cache: Cache, key: str, job: Job, request: Request, errand: Errand
    ) -> Reply:
        if not request.log and (entry := cache.get_with_reads(key)):
            reply, reads = entry
            errand.hear(reads)
            return reply
        started = time.time_ns()
        reply = self._send(job, request, errand)
        if errand.reads:
            cache.put_with_reads(key, reply, errand.reads, started)
        return reply

    def _send(self, job: Job, request: Request, errand: Errand) -> Reply:
        on_cluster = self._cluster if job.cacheable else None  # other jobs need our files

        def send(request: Request) -> Reply:
            reply = on_cluster.ask(request) if on_cluster else self._pool.ask(request, errand)
            # Even the wording of a refusal depends on what the process has compiled before.
            if not reply.alone and not isinstance(reply.answer, Compiled):
                return send(replace(request, shared=False))
            return reply

        self._errands[errand] = None
        try:
            if type(job) is CompileJob and not (on_cluster or job.ir_folder or request.log):
                parts = min(len(job.ranks), self._pool.idle_workers)
                if parts > 1:
                    from shardcase.run.splitting_ranks import reply_in_parts

                    return reply_in_parts(
                        job, parts, lambda j: send(replace(request, job=encode(j)))
                    )
            return send(request)
        finally:
            del self._errands[errand]


def _finished(pending: Iterable[Future[Value]]) -> list[Value]:
    return [f.result() for f in pending if f.done() and not f.cancelled() and not f.exception()]


def _pop_when_done(pending: deque[Future[Value]]) -> Value:
    value = pending[0].result()
    pending.popleft()
    return value
