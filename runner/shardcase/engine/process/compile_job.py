"""Compiles the ranks that a job asks for, and answers with their plans."""

from shardcase.engine.own_log import log_more
from shardcase.engine.plan.observe import observe
from shardcase.engine.subjects.layers.as_subject import build_for_rank
from shardcase.engine.subjects.layers.names import old_name_warnings
from shardcase.protocol.answers import Compiled
from shardcase.protocol.crash_owner import PassLogJob
from shardcase.protocol.jobs import CompileJob


def run(job: CompileJob) -> Compiled:
    if isinstance(job, PassLogJob):  # the log's last lines then name the pass that crashes
        log_more()
    plans = tuple(observe(build_for_rank(job.program, rank), job.ir_folder) for rank in job.ranks)
    return Compiled(plans, old_name_warnings(job.program))
