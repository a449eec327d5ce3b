"""A script as a subject: it runs as one rank, up to the end of its step's compile."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from shardcase.engine.errors import ProgramError
from shardcase.engine.subjects.script.entry import run_script
from shardcase.engine.subjects.script.missing_update import unchecked_training
from shardcase.engine.subjects.script.step_watch import Arguments, before_step, compile_rank
from shardcase.engine.virtual.patches import targets
from shardcase.problem import Finding
from shardcase.program.user_code import Script
from shardcase.protocol.answers import Compiled
from shardcase.protocol.code_jobs import ScriptJob
from shardcase.protocol.plan import Plan

_NO_INIT = Finding(
    "the script does not call `init()` before its step, and real devices need that to communicate",
    keys=("script",),
    fix="call `mindspore.communication.init()` first; the plan is the one that it then gets",
)


def run(job: ScriptJob) -> Compiled:
    script = job.code
    warnings: list[Finding] = []
    before_step.append(partial(_make_up_for_init, warnings))
    compiled = compile_rank(
        partial(_run_before_init, script),
        job.rank,
        job.device_num,
        job.soc,
        graph=script.graph,
        folder=script.folder,
        ir_folder=job.ir_folder,
        may_be_eager=True,
        warnings=warnings,
    )
    if not _shards_something(compiled.plan, compiled.subject.parameters):
        raise ProgramError(_nothing_sharded(script.graph))
    if script.graph == 1 and (unchecked := unchecked_training(compiled)):
        warnings.append(unchecked)
    return Compiled((compiled.plan,), tuple(dict.fromkeys(warnings)))


def _run_before_init(script: Script) -> None:
    """As under `msrun`, communication has not started until the script starts it."""
    targets.COMMUNICATION_STARTED.replace(False)
    run_script(script)


def _make_up_for_init(warnings: list[Finding], arguments: Arguments) -> Arguments:
    """Without it, MindSpore takes every group for all devices, and refuses with odd shapes."""
    if not targets.COMMUNICATION_STARTED.get():
        targets.COMMUNICATION_STARTED.replace(True)
        warnings.append(_NO_INIT)
    return arguments


def _shards_something(plan: Plan, parameters: Mapping[str, Any]) -> bool:
    splits = (n for strategy in plan.strategies.values() for operand in strategy for n in operand)
    sliced = (shape != tuple(parameters[name].shape) for name, shape in plan.slices.items())
    return bool(plan.communication) or any(n != 1 for n in splits) or any(sliced)


def _nothing_sharded(graph: int) -> Finding:
    which = "first graph" if graph == 1 else f"graph {graph}"
    message = f"the script's {which} under a parallel mode shards nothing, and has no collective"
    fix = f"if the step is a later graph, give the script `graph: {graph + 1}`"
    return Finding(message, keys=("script",), fix=fix)
