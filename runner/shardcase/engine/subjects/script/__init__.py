"""A script as a subject: it runs as one rank, up to the end of its step's compile."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from shardcase.engine.errors import ProgramError
from shardcase.engine.subjects.script.entry import run_script
from shardcase.engine.subjects.script.step_watch import compile_rank
from shardcase.problem import Finding
from shardcase.protocol.answers import Compiled
from shardcase.protocol.code_jobs import ScriptJob
from shardcase.protocol.plan import Plan


def run(job: ScriptJob) -> Compiled:
    script = job.code
    warnings: list[Finding] = []
    compiled = compile_rank(
        partial(run_script, script),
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
    return Compiled((compiled.plan,), tuple(dict.fromkeys(warnings)))


def _shards_something(plan: Plan, parameters: Mapping[str, Any]) -> bool:
    splits = (n for strategy in plan.strategies.values() for operand in strategy for n in operand)
    sliced = (shape != tuple(parameters[name].shape) for name, shape in plan.slices.items())
    return bool(plan.communication) or any(n != 1 for n in splits) or any(sliced)


def _nothing_sharded(graph: int) -> Finding:
    which = "first graph" if graph == 1 else f"graph {graph}"
    message = f"the script's {which} under a parallel mode shards nothing, and has no collective"
    fix = f"if the step is a later graph, give the script `graph: {graph + 1}`"
    return Finding(message, keys=("script",), fix=fix)
