"""A rank's plan, read from what the compiler left behind."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from shardcase.engine.asked import asked
from shardcase.engine.errors import NoFinalGraph
from shardcase.engine.plan.cell_tree import scopes_of
from shardcase.engine.plan.dump import has_dumps
from shardcase.engine.plan.mindir import read_model
from shardcase.engine.plan.sharding import sharded_layers
from shardcase.engine.subjects.subject import Subject
from shardcase.engine.virtual import devices
from shardcase.graph.collectives import collectives
from shardcase.graph.estimate import with_costs
from shardcase.graph.nodes import Model, Shape
from shardcase.graph.scopes import Scopes
from shardcase.graph.walk import Walk
from shardcase.program.paths import longest_prefix, prefixes
from shardcase.protocol.plan import COLLECTIVES, LayerPlan, Plan

T = TypeVar("T")


@dataclass(frozen=True)
class FinishedCompile:
    """What is known when the compiler returns, whoever has called it."""

    phase: str
    """MindSpore's key for the compiled graph."""
    dumps: Path
    layouts: Mapping[str, Any]
    """MindSpore's `parameter_layout_dict`, which also has the inputs."""
    auto_parallel: bool
    stages: int

    @property
    def pipeline(self) -> bool:
        return self.stages > 1


@dataclass(frozen=True)
class CompiledRank:
    subject: Subject
    """MindSpore forgets a phase when its Cell is freed, so this keeps the Cell."""
    plan: Plan
    model: Model
    scopes: Scopes
    phase: str
    layouts: Mapping[str, Any]


def read_compile(subject: Subject, finished: FinishedCompile) -> CompiledRank:
    """Call it before the process becomes another rank. Raises NoFinalGraph or BadDump."""
    scopes, model = scopes_of(subject), final_graph(finished.phase)
    strategies, layers = _sharding(finished, scopes)
    walk, cluster = Walk(model, scopes, subject.inputs), devices.cluster
    sent = tuple(collectives(walk, scopes, cluster.rank, cluster.members))
    sizes = [collective.bytes for collective in sent if collective.bytes is not None]
    slices = _slices(subject, model, finished.pipeline)
    plan = Plan(
        rank=cluster.rank,
        strategies=for_each_use(strategies, scopes, walk.copies),
        slices=_with_aliases(slices, scopes),
        collectives=tuple(item for item in sent if item.op in COLLECTIVES),
        comm_bytes=sum(sizes) if len(sizes) == len(sent) else None,
        param_bytes=sum(
            math.prod(shape) * subject.parameters[path].itemsize
            for path, shape in slices.items()
            if shape is not None
        ),
        layers=_with_own_parameters(for_each_use(layers, scopes, walk.copies), scopes),
        unknown_collectives=tuple(item for item in sent if item.op not in COLLECTIVES),
        unscoped_layers=scopes.may_have_bare_nodes(None, None) if walk.has_bare_nodes else (),
        stages=finished.stages,
    )
    by_node = {run.node: item for run, item in zip(walk.collectives, sent, strict=True)}
    plan = with_costs(plan, model, scopes, subject.inputs, by_node, cluster.size)
    compiled = CompiledRank(subject, plan, model, scopes, finished.phase, finished.layouts)
    if questions := asked():
        from shardcase.engine.answering import answered  # few cases need it

        return replace(compiled, plan=answered(compiled, sent, questions))
    return compiled


def final_graph(phase: str) -> Model:
    """Raises NoFinalGraph."""
    try:
        exported = devices.executor()._graph_executor.get_func_graph_proto(phase, "mind_ir", False)
    except RuntimeError as error:
        raise NoFinalGraph(str(error).split("\n")[0]) from error
    return read_model(exported)


def reported_strategies(phase: str) -> Mapping[str, Any]:
    """The strategy of each sharded operator, by the operator's full scope."""
    return dict(devices.executor()._graph_executor.get_strategy(phase))


def _sharding(
    finished: FinishedCompile, scopes: Scopes
) -> tuple[Mapping[str, Any], Mapping[str, LayerPlan]]:
    if not finished.auto_parallel and not has_dumps(finished.dumps):
        return {}, {}  # nothing was sharded, and so nothing was dumped
    known = finished.layouts
    layouts = {path: known[name] for name, path in scopes.parameters.items() if name in known}
    reported = reported_strategies(finished.phase)
    return sharded_layers(finished.dumps, scopes, reported, layouts, finished.pipeline)


def _slices(subject: Subject, model: Model, pipeline: bool) -> dict[str, Shape | None]:
    """The final graph has each parameter as the rank holds it, after every split."""
    weights = model.used_parameters if pipeline else model.parameters
    held = {weight.name: weight.shape for weight in weights.values()}
    return {
        path: held.get(parameter.name, None if pipeline else tuple(parameter.shape))
        for path, parameter in subject.parameters.items()
    }


def for_each_use(found: Mapping[str, T], scopes: Scopes, copies: Iterable[str]) -> dict[str, T]:
    """What was found in the one graph of a `lazy_inline` cell holds for each copy that runs."""
    lazy = scopes.lazy
    by_cell = defaultdict(list)
    for copy in copies:
        by_cell[lazy[copy]].append(copy)
    spread = {}
    for path, value in found.items():
        owner = longest_prefix(path, lazy)
        uses: Sequence[str | None] = by_cell[lazy[owner]] if owner else []
        for use in uses or [None]:
            spread[scopes.in_copy(path, use)] = value
    return _with_aliases(spread, scopes)


def _with_own_parameters(layers: Mapping[str, LayerPlan], scopes: Scopes) -> dict[str, LayerPlan]:
    """Gives each copy of a `lazy_inline` cell its own parameters. The dump has the first one's."""
    spread = dict(layers)
    for path, plan in layers.items():
        if copy := longest_prefix(path, scopes.lazy):
            inputs = tuple(
                replace(item, parameter=item.parameter and scopes.in_copy(item.parameter, copy))
                for item in plan.inputs
            )
            sources = tuple(scopes.in_copy(source, copy) for source in plan.sources)
            spread[path] = replace(plan, inputs=inputs, sources=sources)
    return spread


def _with_aliases(found: Mapping[str, T], scopes: Scopes) -> dict[str, T]:
    """What is inside a shared cell goes by the path of each of its uses."""
    uses = defaultdict(list)
    for alias, first in scopes.aliases.items():
        uses[first].append(alias)
    spread = dict(found)
    for path, value in found.items() if uses else ():
        for prefix in prefixes(path):
            spread.update({alias + path[len(prefix) :]: value for alias in uses.get(prefix, ())})
    return spread
