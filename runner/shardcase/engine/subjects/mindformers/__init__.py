"""A MindFormers config as a subject: its own Trainer runs as one rank, up to the step's compile."""

import traceback
from functools import partial
from pathlib import Path

from shardcase.engine.errors import Answered
from shardcase.engine.subjects.mindformers.trainer import train
from shardcase.engine.subjects.script.step_watch import compile_rank
from shardcase.protocol.answers import Compiled
from shardcase.protocol.code_jobs import ConfigJob


def run(job: ConfigJob) -> Compiled:
    code = partial(train, job.code)
    try:
        compiled = compile_rank(
            code, job.rank, job.device_num, job.soc, folder=job.code.folder, ir_folder=job.ir_folder
        )
    except Answered as answered:
        if answered.__cause__ and _is_ours(answered.__cause__):
            raise answered.__cause__ from None  # it must never count as MindFormers' refusal
        raise
    return Compiled((compiled.plan,))


def _is_ours(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return bool(frames) and Path(frames[-1].filename).parent == Path(__file__).parent
