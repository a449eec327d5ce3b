"""Compiles a subject with MindSpore's real parallel compiler, for the rank that this process is.

A subject that calls the compiler itself does so inside `recording`. It then hands the finished
compile to `read_compile`, or the refusal to `located`.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore._c_expression import MSContext, ms_ctx_param
from mindspore.parallel._utils import _is_in_auto_parallel_mode

from shardcase.engine.errors import Refused, refusals
from shardcase.engine.plan.blame import located
from shardcase.engine.plan.read_plan import CompiledRank, FinishedCompile, read_compile
from shardcase.engine.subjects.subject import Subject
from shardcase.engine.virtual import devices
from shardcase.engine.virtual.patches.allocation import parameters_left_empty
from shardcase.engine.virtual.patches.callers import parse_functions_for_each_caller
from shardcase.protocol.plan import Plan


def observe(subject: Subject, ir_folder: str | None = None) -> Plan:
    """Call `devices.become` before the subject is built. Raises Refused."""
    return compile_subject(subject, ir_folder).plan


def compile_subject(subject: Subject, ir_folder: str | None = None) -> CompiledRank:
    """Like `observe`, but it also gives the final graph and what else the plan was read from."""
    stages = ms.get_auto_parallel_context("pipeline_stages")
    with recording(ir_folder) as dumps:
        try:
            phase = compile_step(subject.step, subject.arguments)
        except Refused as refused:
            raise Refused(located(refused.refusal, subject, dumps)) from refused
        layouts = dict(subject.step.parameter_layout_dict)
        finished = FinishedCompile(phase, dumps, layouts, _is_in_auto_parallel_mode(), stages)
        return read_compile(subject, finished)


def compile_step(step: Any, arguments: Sequence[Any]) -> str:
    """Returns the phase: MindSpore's key for the graph, while `step` lives. Raises Refused."""
    with parameters_left_empty(step), refusals(devices.cluster.rank):
        phase: str = devices.executor().compile(step, *arguments)[0]
    return phase


@contextmanager
def recording(ir_folder: str | None = None) -> Iterator[Path]:
    """Makes a compile leave behind what a plan needs, and yields the folder of its dumps.

    A plan needs two dumps. With `ir_folder`, MindSpore writes all of them, and they are kept there.
    """
    parse_functions_for_each_caller()
    folder = Path(tempfile.mkdtemp(prefix="dumps-")).absolute()
    settings = {
        "MS_DEV_SAVE_GRAPHS": "2" if ir_folder else "1",
        "MS_DEV_SAVE_GRAPHS_PATH": str(folder),
        "MS_DEV_DUMP_IR_PASSES": "" if ir_folder else "step_parallel,step_auto",
        "MS_DEV_DUMP_IR_PARALLEL_DETAIL": "1",
    }
    os.environ.update(settings)
    # MindSpore reads the first variable only once, and a kernel may have made it do so already.
    context, level = MSContext.get_instance(), ms_ctx_param.save_graphs
    level_before = context.get_param(level)
    context.set_param(level, int(settings["MS_DEV_SAVE_GRAPHS"]))
    try:
        yield folder
    finally:
        context.set_param(level, level_before)
        for name in settings:
            del os.environ[name]
        if ir_folder:  # copyfile drops the read-only mode, so that a second run can overwrite
            kept = Path(ir_folder, f"rank_{devices.cluster.rank}")
            shutil.copytree(folder, kept, copy_function=shutil.copyfile, dirs_exist_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
