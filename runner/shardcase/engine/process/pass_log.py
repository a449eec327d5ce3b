"""Compiles with a detailed log, whose last lines then name the pass in which MindSpore crashed."""

import os

from shardcase.engine.process import compile_job
from shardcase.engine.virtual import native
from shardcase.protocol.answers import Compiled
from shardcase.protocol.crash_owner import PassLogJob


def run(job: PassLogJob) -> Compiled:
    os.environ["MS_SUBMODULE_LOG_v"] = "{PIPELINE:1,OPTIMIZER:1,PARALLEL:1}"  # noqa: SIM112
    native.reload_log_settings()
    return compile_job.run(job)
