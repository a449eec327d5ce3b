"""When a case is judged again on fresh workers, its jobs still run side by side."""

import threading

from shardcase.case import load_text
from shardcase.protocol.answers import Compiled, Reply
from shardcase.protocol.jobs import CompileJob
from shardcase.run.inquiry import Inquiry


def test_only_the_jobs_of_shared_workers_start_again_and_they_start_together():
    (case,) = load_text("inputs: {x: [2]}\nlayers: {y: {op: Neg, args: [x]}}")
    jobs = [CompileJob(case.program, (rank,)) for rank in range(3)]
    repeated, both_run = [], threading.Barrier(2, timeout=10)

    def send(job, _errand, inquiry):
        if inquiry.alone:
            repeated.append(job.ranks)
            both_run.wait()
        return Reply(Compiled(()), alone=inquiry.alone or job.ranks == (0,))

    def ask_side_by_side(inquiry):
        for job in jobs:
            inquiry.start(job)
        return [inquiry.ask(job).alone for job in jobs]

    with Inquiry(case, send, workers=2) as inquiry:
        assert ask_side_by_side(inquiry) == [True, False, False]
        inquiry.use_fresh_workers()
        assert ask_side_by_side(inquiry) == [True, True, True]
    assert sorted(repeated) == [(1,), (2,)]
