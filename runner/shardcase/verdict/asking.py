"""How a judge asks for answers: one job, or several side by side."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from shardcase.protocol.answers import Answer, Compiled, Reply
from shardcase.protocol.jobs import Job
from shardcase.protocol.questions import Questions


class HeadStart(Protocol):
    """Lets jobs begin before their answers are asked for."""

    workers: int

    def start(self, job: Job) -> None: ...


class Asker:
    """Call it with a job to get the answer. It keeps the replies, in the order of the jobs."""

    def __init__(
        self,
        ask: Callable[[Job], Reply],
        head_start: HeadStart | None = None,
        questions: Questions | None = None,
    ) -> None:
        """It puts the `questions` into every job."""
        self._ask, self._head_start, self._questions = ask, head_start, questions
        self.workers = head_start.workers if head_start else 1
        """The most jobs that may run at once."""
        self.replies: list[Reply] = []

    def __call__(self, job: Job) -> Answer:
        reply = self._ask(self._whole(job))
        if not any(reply is known for known in self.replies):  # its time must count only once
            self.replies.append(reply)
        return reply.answer

    def side_by_side(self, jobs: Sequence[Job]) -> list[Answer]:
        """The answers, in the order of the jobs."""
        return list(self.as_needed(jobs))

    def as_needed(self, jobs: Sequence[Job]) -> Iterator[Answer]:
        """Starts all jobs, and waits for each answer only when it is taken.

        As many run at once as there are free workers, and memory for them. Those whose answers
        are never taken end with the case.
        """
        if self._head_start and len(jobs) > 1:
            for job in jobs:
                self._head_start.start(self._whole(job))
        return map(self, jobs)

    def _whole(self, job: Job) -> Job:
        return replace(job, questions=self._questions) if self._questions else job


def joined(answers: Iterable[Answer]) -> Answer:
    """The answers for several ranks as one. The first that has no plans stands for all."""
    whole = Compiled(())
    for answer in answers:
        if not isinstance(answer, Compiled):
            return answer
        whole = replace(
            whole,
            plans=tuple(sorted(whole.plans + answer.plans, key=lambda plan: plan.rank)),
            warnings=tuple(dict.fromkeys(whole.warnings + answer.warnings)),
            doubts=tuple(dict.fromkeys(whole.doubts + answer.doubts)),
        )
    return whole
