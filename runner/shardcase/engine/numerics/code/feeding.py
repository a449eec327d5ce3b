"""Which slice of each input a rank gets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.plan.mindir import input_names
from shardcase.evaluate.slices import Cut, Slice, on_devices
from shardcase.evaluate.values import Unverified
from shardcase.protocol.graph_jobs import CodeStep, StepInput

Feeding: TypeAlias = tuple[tuple[Slice, ...], ...]
"""For each rank, its slice of each input."""


def step_inputs(steps: Sequence[CodeStep]) -> tuple[StepInput, ...]:
    """A rank that is sent its inputs by another has none of its own."""
    found = {step.inputs for step in steps if step.inputs}
    if len(found) > 1:
        raise Unverified("the ranks feed inputs of different shapes", "give them equal batches")
    return next(iter(found), ())


def feedings(steps: Sequence[CodeStep], members: Sequence[FinalRank]) -> list[Feeding]:
    """The ways in which the ranks' batches may make up the whole one.

    The compiler does not tell whether ranks with the same rows of a data queue are neighbours, or
    whether a micro-batch has rows of every rank. The step is right if it is right for one way.
    """
    inputs, micro_batches = step_inputs(steps), steps[0].micro_batches
    stage_size = len(members) // members[0].plan.stages
    found = [
        tuple(
            tuple(
                _as_compiled(member, index, item)
                or _by_strategy(item, rank, stage_size, neighbours)
                for index, item in enumerate(inputs)
            )
            for rank, member in enumerate(members)
        )
        for neighbours in (True, False)
    ]
    for feeding in found[:] if micro_batches > 1 else ():
        found.append(
            tuple(tuple(_by_micro_batch(part, micro_batches) for part in own) for own in feeding)
        )
    return list(dict.fromkeys(found))


def _as_compiled(member: FinalRank, index: int, item: StepInput) -> Slice | None:
    """The slice by the compiler's own layout. It has none for a queue, or for an unused input."""
    names = input_names(member.model)
    name = names[index] if names else ""
    if name not in member.layouts or not any(item.axes):
        return None
    part = member.parameter_slice(name, item.shape)
    if part.shape != on_devices(item.shape, item.matrix, item.axes, 0).shape:
        raise Unverified(f"the compiler does not tell which slice of input {index} each rank gets")
    return part


def _by_strategy(item: StepInput, rank: int, stage_size: int, neighbours: bool) -> Slice:
    replicas = max(stage_size // math.prod(item.matrix), 1) if neighbours else 1
    return on_devices(item.shape, (*item.matrix, replicas), item.axes, rank)


def _by_micro_batch(part: Slice, count: int) -> Slice:
    """The same slice of each micro-batch, in place of one slice of the whole batch."""
    if len(part.cuts) != 1 or part.cuts[0].shape[0] % count:
        return part
    cut = part.cuts[0]
    view = (count, cut.view[0] // count, *cut.view[1:])
    return replace(part, cuts=(Cut(view, (1, *cut.parts), (0, *cut.index)),))
