"""How a judge asks for answers: one job, or several side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from shardcase.protocol.answers import Answer, Reply
from shardcase.protocol.jobs import Job

_MOST_THREADS = 64


class Asker:
    """Call it with a job to get the answer. It keeps the replies, in the order of the jobs."""

    def __init__(self, ask: Callable[[Job], Reply]) -> None:
        self._ask = ask
        self.replies: list[Reply] = []

    def __call__(self, job: Job) -> Answer:
        self.replies.append(self._ask(job))
        return self.replies[-1].answer

    def side_by_side(self, jobs: Sequence[Job]) -> list[Answer]:
        """The answers, in the order of the jobs.

        The session runs as many at once as it has free workers, and memory for them.
        """
        if len(jobs) < 2:
            return list(map(self, jobs))
        threads = ThreadPoolExecutor(min(len(jobs), _MOST_THREADS), "shardcase-rank")
        try:
            replies = list(threads.map(self._ask, jobs))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        self.replies += replies
        return [reply.answer for reply in replies]
