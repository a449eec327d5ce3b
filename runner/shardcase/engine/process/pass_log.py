"""Compiles with a detailed log, whose last lines then name the pass in which MindSpore crashed."""

import ctypes
import os
from pathlib import Path

import mindspore as ms

from shardcase.engine.process import compile_job
from shardcase.protocol.answers import Compiled
from shardcase.protocol.crash_owner import PassLogJob


def run(job: PassLogJob) -> Compiled:
    os.environ["MS_SUBMODULE_LOG_v"] = "{PIPELINE:1,OPTIMIZER:1,PARALLEL:1}"  # noqa: SIM112
    # MindSpore read the variable when it was loaded. This makes it read it again.
    ctypes.CDLL(str(Path(ms.__file__).parent / "lib" / "libmindspore_core.so")).common_log_init()
    return compile_job.run(job)
