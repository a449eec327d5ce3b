"""A script has made an optimizer, but the graph that counts as its step does not train."""

from dataclasses import replace

import mindspore as ms

from shardcase.engine.plan.read_plan import CompiledRank
from shardcase.engine.subjects.script.made_objects import has_optimizer
from shardcase.graph.back_end import writes_in_place
from shardcase.problem import Finding


def without_false_peak(compiled: CompiledRank, calls_optimizer: bool) -> CompiledRank:
    """A graph without the update lacks the optimizer's state, so its peak is too low."""
    model, memory = compiled.model, compiled.plan.memory
    updates = calls_optimizer and any(writes_in_place(n, model) for n in model.nodes.values())
    if not memory or updates or not has_optimizer():
        return compiled
    why = "the script's optimizer runs outside the step's graph"
    memory = replace(memory, peak=None, by_load=(), why_unknown=why)
    return replace(compiled, plan=replace(compiled.plan, memory=memory))


def unchecked_training(compiled: CompiledRank) -> Finding | None:
    """Scripts often try the net on one batch, or evaluate it, before they train."""
    if any(node.backward for node in compiled.model.nodes.values()) or not has_optimizer():
        return None
    message = (
        "the script has an optimizer, but its first graph has no gradients,"
        " so its training step was not checked"
    )
    fix = "if it trains in a later graph, give the script `graph: 2`"
    if ms.get_context("mode") == ms.PYNATIVE_MODE:
        fix = f"set graph mode, or put the gradients under `jit`; {fix}"
    return Finding(message, keys=("script",), fix=fix)
