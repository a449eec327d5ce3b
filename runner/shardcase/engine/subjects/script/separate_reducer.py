"""A data-parallel loop without `jit` compiles its gradients and their reducer as two graphs.

The first has no collective, and the second nothing else, so only both together are a step.
"""

from dataclasses import replace
from typing import Any

import mindspore as ms
from mindspore import nn

from shardcase.engine.plan.code_lines import calling_line, short
from shardcase.engine.plan.read_plan import CompiledRank
from shardcase.engine.subjects.script.made_objects import alive
from shardcase.protocol.costs import Work

_WHY = "the script compiles its gradients, their reducer and its optimizer as separate graphs"


def awaits_reducer(compiled: CompiledRank) -> bool:
    data_parallel = ms.get_auto_parallel_context("parallel_mode") == "data_parallel"
    is_silent = not compiled.plan.communication
    return data_parallel and is_silent and bool(alive(nn.DistributedGradReducer))


def is_reducer(thing: Any) -> bool:
    return issubclass(type(thing), nn.DistributedGradReducer)


def with_reducer(gradients: CompiledRank, reducer: CompiledRank, folder: str) -> CompiledRank:
    """Call it while the script is in its call of the reducer. Estimates need one graph."""
    own, added, site = gradients.plan, reducer.plan, calling_line()
    line = short(site, folder) if site else None
    plan = replace(
        own,
        collectives=tuple(replace(item, line=line) for item in added.collectives),
        comm_bytes=added.comm_bytes,
        unknown_collectives=added.unknown_collectives,
        memory=own.memory and replace(own.memory, peak=None, why_unknown=_WHY),
        work=own.work and Work(own.work.devices, why_unknown=_WHY),
    )
    return replace(gradients, plan=plan, subject=replace(gradients.subject, why_incomplete=_WHY))
