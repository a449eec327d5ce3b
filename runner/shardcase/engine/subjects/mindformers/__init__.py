"""A MindFormers config as a subject: its own Trainer runs as one rank, up to the step's compile."""

from functools import partial

from shardcase.engine.subjects.mindformers.trainer import train
from shardcase.engine.subjects.script.step import compile_rank
from shardcase.protocol.answers import Compiled
from shardcase.protocol.code_jobs import ConfigJob


def run(job: ConfigJob) -> Compiled:
    compiled = compile_rank(
        partial(train, job.code), job.rank, job.device_num, job.soc, ir_folder=job.ir_folder
    )
    return Compiled((compiled.plan,))
