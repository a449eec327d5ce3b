"""A rank's plan, read from what the compiler left behind."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from shardcase.engine.plan.collectives import collectives
from shardcase.engine.plan.scopes import Scopes, prefixes
from shardcase.engine.plan.walk import Walk
from shardcase.graph.nodes import Model
from shardcase.program.model import Program, Shape, Strategy, Tensor
from shardcase.protocol.plan import COLLECTIVES, LayerPlan, Plan

T = TypeVar("T")


def read_plan(
    program: Program,
    rank: int,
    model: Model,
    scopes: Scopes,
    strategies: Mapping[str, Strategy],
    layers: Mapping[str, LayerPlan],
) -> Plan:
    tensors = [name for name, item in program.inputs.items() if isinstance(item, Tensor)]
    walk = Walk(model, scopes, tensors)
    sent = tuple(collectives(walk, model, scopes))
    sizes = [collective.bytes for collective in sent if collective.bytes is not None]
    slices = _slices(program, model, scopes)
    parameters = scopes.parts.parameters
    return Plan(
        rank=rank,
        strategies=for_each_use(strategies, scopes, walk.copies),
        slices=_with_aliases(slices, scopes),
        collectives=tuple(item for item in sent if item.op in COLLECTIVES),
        comm_bytes=sum(sizes) if len(sizes) == len(sent) else None,
        param_bytes=sum(
            math.prod(shape) * parameters[path].itemsize
            for path, shape in slices.items()
            if shape is not None
        ),
        layers=_with_own_parameters(for_each_use(layers, scopes, walk.copies), scopes),
        unknown_collectives=tuple(item for item in sent if item.op not in COLLECTIVES),
        unscoped_layers=scopes.may_have_bare_nodes(None, None) if walk.has_bare_nodes else (),
    )


def _slices(program: Program, model: Model, scopes: Scopes) -> dict[str, Shape | None]:
    """The final graph has each parameter as the rank holds it, after every split."""
    weights = model.parameters
    if program.stages > 1:  # another stage's parameters may linger, unused
        used = {name for node in model.nodes.values() for name in node.inputs}
        weights = {name: weight for name, weight in weights.items() if name in used}
    held = {weight.name: weight.shape for weight in weights.values()}
    return {
        path: held.get(parameter.name, None if program.stages > 1 else tuple(parameter.shape))
        for path, parameter in scopes.parts.parameters.items()
    }


def for_each_use(found: Mapping[str, T], scopes: Scopes, copies: Iterable[str]) -> dict[str, T]:
    """What was found in the one graph of a `lazy_inline` cell holds for each copy that runs."""
    lazy = scopes.lazy
    by_cell = defaultdict(list)
    for copy in copies:
        by_cell[lazy[copy]].append(copy)
    spread = {}
    for path, value in found.items():
        owner = next((prefix for prefix in prefixes(path) if prefix in lazy), None)
        uses: Sequence[str | None] = by_cell[lazy[owner]] if owner else []
        for use in uses or [None]:
            spread[scopes.in_copy(path, use)] = value
    return _with_aliases(spread, scopes)


def _with_own_parameters(layers: Mapping[str, LayerPlan], scopes: Scopes) -> dict[str, LayerPlan]:
    """A copy of a `lazy_inline` cell was read with the parameters of the first."""

    def own(path: str, plan: LayerPlan) -> LayerPlan:
        copy = next((name for name in prefixes(path) if name in scopes.lazy), None)
        inputs = tuple(
            replace(
                operand, parameter=operand.parameter and scopes.in_copy(operand.parameter, copy)
            )
            for operand in plan.inputs
        )
        return replace(plan, inputs=inputs)

    if not scopes.lazy:
        return dict(layers)
    return {path: own(path, plan) for path, plan in layers.items()}


def _with_aliases(found: Mapping[str, T], scopes: Scopes) -> dict[str, T]:
    """What is inside a shared cell goes by the path of each of its uses."""
    uses = defaultdict(list)
    for alias, first in scopes.parts.aliases.items():
        uses[first].append(alias)
    spread = dict(found)
    for path, value in found.items() if uses else ():
        for prefix in prefixes(path):
            spread.update({alias + path[len(prefix) :]: value for alias in uses.get(prefix, ())})
    return spread
