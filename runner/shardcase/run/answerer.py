"""Gets jobs answered: by the cache, by this machine's workers, or by a Dask cluster."""

import logging
import time
from dataclasses import replace
from pathlib import Path

from shardcase.case.case import Case, InvalidCase
from shardcase.engine.process.installation import Installation
from shardcase.protocol import encode
from shardcase.protocol.answers import Compiled, Reply
from shardcase.protocol.code_jobs import CodeJob, ConfigJob
from shardcase.protocol.crash_owner import PassLogJob
from shardcase.protocol.jobs import CompileJob, Job
from shardcase.run.cache import Cache
from shardcase.run.errand import Errand
from shardcase.run.inquiry import Inquiry
from shardcase.run.options import Options
from shardcase.run.pool import Pool
from shardcase.run.worker_handle import Request
from shardcase.verdict.judging import Rules, judge
from shardcase.verdict.result import Outcome, Result

_NOT_ON_THE_CLUSTER = (
    "Scripts, MindFormers configs and `import` layers run on this machine, where their files are,"
    " and not on the Dask cluster."
)


class Answerer:
    """Thread-safe."""

    def __init__(self, options: Options, installation: Installation, workers: int) -> None:
        self.options = options
        self._rules = Rules(installation.mindspore, options.numerics, options.strict)
        self._cache = Cache(Path(options.cache), installation) if options.cache else None
        self._pool = Pool(installation.executable, workers)
        self._errands: dict[Errand, None] = {}
        self._cluster = None
        self._unsaid = iter([_NOT_ON_THE_CLUSTER])  # only one thread can take it
        self.jobs = workers
        if options.scheduler:
            from shardcase.run.dask_cluster import DaskCluster

            self._cluster = DaskCluster(options.scheduler, installation)
            self.jobs = options.jobs or self._cluster.capacity

    def warm_up(self) -> None:
        if not self._cluster:
            self._pool.start()

    def judge(self, case: Case | InvalidCase) -> tuple[Result, Result | None]:
        """The result, and the result of any repeat. That is None if a repeat needs a worker."""
        if isinstance(case, InvalidCase):
            return judge(case, self.ask, self._rules), None
        with self.inquiry(case) as inquiry:
            result = judge(case, inquiry.ask, self._rules, inquiry)
            replies = inquiry.replies.values()
            if result.outcome is not Outcome.PASSED and not all(reply.alone for reply in replies):
                inquiry.use_fresh_workers()
                result = judge(case, inquiry.ask, self._rules, inquiry)
        cached = bool(replies) and all(reply.cached for reply in replies)
        result = replace(result, cached=cached, files_read=tuple(inquiry.files_read))
        is_kept = self._cache and all(map(self._cache.may_keep, replies)) and inquiry.is_cacheable
        # An `error` pattern can be invalid because its search took too long.
        if not is_kept or result.outcome is Outcome.INVALID:
            return result, None
        return result, replace(result, cached=bool(replies))

    def ask(
        self, job: Job, timeout: float | None = None, alone: bool = False, memory: int | None = None
    ) -> Reply:
        seconds, memory_limit = self.options.limits(for_code=isinstance(job, CodeJob))
        request = self._request(job, timeout or seconds, memory or memory_limit, alone)
        return self._ask(job, request, Errand(), "", alone)

    def inquiry(self, case: Case, ir_folder: str | None = None) -> Inquiry:
        return Inquiry(case, self._ask_for, self.jobs, ir_folder)

    def errands(self) -> list[Errand]:
        return list(self._errands)

    def stop(self) -> None:
        self._pool.stop()
        if self._cluster:
            self._cluster.stop()

    def close(self) -> None:
        self._pool.close()
        if self._cluster:
            self._cluster.close()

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
        if self._cluster and job.runs_user_code and (notice := next(self._unsaid, None)):
            logging.getLogger(__name__).warning(notice)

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
