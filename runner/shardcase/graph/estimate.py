"""What a step costs a rank, from its final graph: memory, FLOPs and the work in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shardcase.graph.execution import DeviceRun
from shardcase.graph.memory import held_buffers, peak_memory
from shardcase.graph.nodes import Model, Node
from shardcase.graph.scopes import Scopes
from shardcase.graph.uneven_load import at_even_load
from shardcase.graph.work import WorkCounter
from shardcase.protocol.costs import Memory, Work
from shardcase.protocol.plan import Collective, Plan


def with_costs(
    plan: Plan,
    model: Model,
    scopes: Scopes,
    inputs: Sequence[str],
    collectives: Mapping[Node, Collective],
    devices: int,
) -> Plan:
    """`collectives` has one execution of each node that communicates."""
    try:
        even = at_even_load(model, collectives)
        run = DeviceRun(even.model, even.collectives, held_buffers(model, scopes, inputs))
        counter = WorkCounter(run, even.collectives, devices)
        memory, high_points = peak_memory(run, scopes, even.growth)
        work = replace(counter.work, high_points=high_points)
        return replace(plan, memory=memory, flops=counter.flops, work=work)
    except Exception as error:  # most verdicts need no estimate; the others become `unverified`
        why = f"shardcase's estimate ended with an error ({type(error).__name__}: {error})"
        return replace(
            plan, memory=Memory(why_unknown=why, failed=True), work=Work(devices, why_unknown=why)
        )
