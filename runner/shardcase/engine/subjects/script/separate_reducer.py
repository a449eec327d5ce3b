"""A data-parallel loop without `jit` compiles its gradients and their reducer as two graphs.

The first has no collective, and the second nothing else, so only both together are a step.
"""

import gc
from dataclasses import replace
from typing import Any

import mindspore as ms
from mindspore import nn

from shardcase.engine.plan.code_lines import calling_line, short
from shardcase.engine.plan.read_plan import CompiledRank
from shardcase.graph.back_end import writes_in_place
from shardcase.protocol.costs import Work

_WHY = "the script compiles its gradients, their reducer and its optimizer as separate graphs"


def awaits_reducer(compiled: CompiledRank) -> bool:
    data_parallel = ms.get_auto_parallel_context("parallel_mode") == "data_parallel"
    return (
        data_parallel and not compiled.plan.communication and any(map(is_reducer, gc.get_objects()))
    )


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


def without_false_peak(compiled: CompiledRank) -> CompiledRank:
    """A graph that only computes gradients lacks the optimizer's state, so its peak is too low."""
    model, memory = compiled.model, compiled.plan.memory
    nodes = model.nodes.values()
    if not (memory and any(node.backward for node in nodes)):
        return compiled
    if any(writes_in_place(node, model) for node in nodes):
        return compiled
    kinds = {type(thing) for thing in gc.get_objects()}
    if not any(base.__name__ == "Optimizer" for kind in kinds for base in type.mro(kind)):
        return compiled
    why = "the script's optimizer runs outside the step's graph"
    memory = replace(memory, peak=None, by_load=(), why_unknown=why)
    return replace(compiled, plan=replace(compiled.plan, memory=memory))
