"""All that is asked for one case. Each job is asked once, and several may run side by side."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from shardcase.case.case import Case
from shardcase.protocol import encode
from shardcase.protocol.answers import Reply
from shardcase.protocol.code_jobs import RankJob
from shardcase.protocol.jobs import CompileJob, Job
from shardcase.protocol.notes import Note, Reads, StageCount
from shardcase.run.errand import Errand


class Inquiry:
    """Use it in a `with` block. Leaving that ends the jobs whose answers were never waited for."""

    def __init__(
        self,
        case: Case,
        send: Callable[[Job, Errand, "Inquiry"], Reply],
        workers: int,
        ir_folder: str | None = None,
    ) -> None:
        self.case, self.workers = case, workers
        self.alone = False
        """Whether each job must have a fresh worker."""
        self.replies: dict[str, Reply] = {}
        """The replies that were asked for, by the text of their job."""
        self.files_read: dict[str, None] = {}
        self.is_cacheable = True
        """Whether the answer to each job follows from the job alone."""
        self._send, self._ir_folder = send, ir_folder
        self._lock = threading.Lock()
        self._threads: ThreadPoolExecutor | None = None
        self._started: dict[str, tuple[Future[Reply], Errand]] = {}
        self._closed = False

    def __enter__(self) -> "Inquiry":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        for _future, errand in self._started.values():
            errand.withdrawn = True

    def ask(self, job: Job) -> Reply:
        text = encode(job)
        with self._lock:
            started = self._started.get(text)
        if started and text not in self.replies:
            self.replies[text] = started[0].result()
        if text not in self.replies or (self.alone and not self.replies[text].alone):
            self.replies[text] = self._reply_to(job, self._errand(job))
        return self.replies[text]

    def start(self, job: Job) -> None:
        """Lets a worker begin with a job that `ask` will probably be called for."""
        text = encode(job)
        with self._lock:
            if self._closed or text in self._started or text in self.replies:
                return
            self._threads = self._threads or ThreadPoolExecutor(self.workers, "shardcase-rank")
            errand = self._errand(job)
            self._started[text] = self._threads.submit(self._reply_to, job, errand), errand

    def use_fresh_workers(self) -> None:
        """Forgets the replies of shared workers, so that those jobs can start again."""
        with self._lock:
            self.alone = True
            for text in [text for text, reply in self.replies.items() if not reply.alone]:
                del self.replies[text]
                self._started.pop(text, None)

    def _reply_to(self, job: Job, errand: Errand) -> Reply:
        if self._ir_folder and isinstance(job, RankJob | CompileJob):
            is_own = isinstance(job, RankJob) or job == CompileJob(
                self.case.program, self.case.ranks
            )
            job = replace(job, ir_folder=self._ir_folder) if is_own else job
        if not job.cacheable:
            self.is_cacheable = False
        return self._send(job, errand, self)

    def _errand(self, job: Job) -> Errand:
        is_one_device = getattr(job, "unsharded", None) is not None  # the reference for numerics
        leads = isinstance(job, RankJob) and job.rank == 0 and not is_one_device

        def hear(note: Note) -> None:
            if isinstance(note, Reads):
                self.files_read.update(dict.fromkeys(note.files))
            elif isinstance(note, StageCount) and isinstance(job, RankJob) and leads:
                from shardcase.verdict.code_answers import wanted_ranks

                for rank in wanted_ranks(self.case, note.count)[1:]:
                    self.start(replace(job, rank=rank))

        rank = f", rank {job.rank}" if isinstance(job, RankJob) else ""
        return Errand(self.case.id + rank, hear)
