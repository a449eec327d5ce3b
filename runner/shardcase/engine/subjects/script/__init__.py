"""A script as a subject: it runs as one rank, up to the end of its step's compile."""

from functools import partial

from shardcase.engine.subjects.script.entry import run_script
from shardcase.engine.subjects.script.step import compile_rank
from shardcase.protocol.answers import Compiled
from shardcase.protocol.code_jobs import ScriptJob


def run(job: ScriptJob) -> Compiled:
    script = job.code
    compiled = compile_rank(
        partial(run_script, script),
        job.rank,
        job.device_num,
        job.soc,
        graph=script.graph,
        folder=script.folder,
        ir_folder=job.ir_folder,
    )
    return Compiled((compiled.plan,))
