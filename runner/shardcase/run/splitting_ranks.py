"""Compiles the ranks of one job on several workers, when these would otherwise be idle."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from shardcase.protocol.answers import Compiled, Reply, Timeout
from shardcase.protocol.jobs import CompileJob
from shardcase.verdict.asking import joined


def reply_in_parts(job: CompileJob, parts: int, send: Callable[[CompileJob], Reply]) -> Reply:
    """The reply that the whole job would get."""
    jobs = [replace(job, ranks=job.ranks[start::parts]) for start in range(parts)]
    threads = ThreadPoolExecutor(parts, "shardcase-rank")
    try:
        replies = list(threads.map(send, jobs))
    finally:
        threads.shutdown(wait=False)  # after Ctrl-C, the session ends the workers
    answer = joined(reply.answer for reply in replies)
    if not isinstance(answer, Compiled | Timeout):
        # Which rank is blamed, and in which words, must not depend on how many workers were idle.
        return send(job)
    if isinstance(answer, Compiled):
        by_rank = {plan.rank: plan for plan in answer.plans}
        answer = replace(answer, plans=tuple(by_rank[rank] for rank in job.ranks))
    return replace(
        replies[0],
        answer=answer,
        seconds=sum(reply.seconds for reply in replies),
        alone=all(reply.alone for reply in replies),
    )
