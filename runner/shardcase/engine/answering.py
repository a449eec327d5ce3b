"""Answers a job's questions about one compiled rank."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import mindspore as ms
from mindspore.ops._utils.arg_dtype_cast import DtypeToEnum, StringToEnum

from shardcase.engine.asked import Asked
from shardcase.engine.plan.mindir import input_names, operand_names
from shardcase.engine.plan.sharding import split_axes
from shardcase.engine.virtual import devices
from shardcase.graph.nodes import CALL, PLUMBING
from shardcase.graph.operations import NO_VALUE, GraphOperation, operations
from shardcase.graph.pattern_search import PatternSearch, Vocabulary
from shardcase.graph.sharded_graph import sharded_operations
from shardcase.program.paths import matches
from shardcase.protocol.patterns import NodeSearch
from shardcase.protocol.plan import COLLECTIVES, Collective
from shardcase.protocol.questions import AnsweredPlan, Answers, Matches, TensorLayout

if TYPE_CHECKING:
    from shardcase.engine.plan.read_plan import CompiledRank

# The compiler has these operators, but Python has no class for them.
_WITHOUT_A_CLASS = (CALL, "J", "Partial", "Return", "Switch", "SwitchLayer", *PLUMBING)


def answered(
    compiled: "CompiledRank", communication: Sequence[Collective], asked: Asked
) -> AnsweredPlan:
    """`communication` has the known and the unknown collectives, in the graph's order."""
    questions, graphs = asked.questions, _Graphs(compiled, communication)
    logged = tuple(asked.log.matches())  # first, because reading a graph logs too
    wanted = questions.collective_attrs
    unknown = ((op, graphs.final.unknown_attribute(op, name)) for op, name in wanted)
    answers = Answers(
        (*((search, graphs.matches(search)) for search in questions.nodes), *logged),
        graphs.collective_attrs([name for _, name in wanted]) if wanted else (),
        tuple((op, name) for op, name in unknown if name),
        {
            path: _layout(*compiled.layouts[name][:2])
            for name, path in graphs.paths.items()
            if name in compiled.layouts and any(matches(p, path) for p in questions.layouts)
        },
    )
    return AnsweredPlan(**vars(compiled.plan), answers=answers)


def _layout(matrix: Sequence[int], tensor_map: Sequence[Any]) -> TensorLayout:
    return TensorLayout(tuple(matrix), split_axes(tensor_map, tuple(matrix)))


class _Graphs:
    """The graphs of one rank. Each is read when the first question needs it."""

    def __init__(self, compiled: "CompiledRank", communication: Sequence[Collective]) -> None:
        self._compiled, self._communication = compiled, communication
        inputs = dict(zip(input_names(compiled.model), compiled.subject.inputs, strict=False))
        self.paths = {**inputs, **compiled.scopes.parameters}
        """The path of each input and parameter, by MindSpore's name for it."""

    def matches(self, search: NodeSearch) -> Matches:
        graph = self.final if search.graph == "final" else self.sharded
        if isinstance(graph, str):
            return Matches(0, None, graph)
        return graph.matches(search.pattern)

    def collective_attrs(self, names: Sequence[str]) -> tuple[dict[str, Any], ...]:
        return tuple(
            {name: value for name in names if (value := item.attribute(name)) is not NO_VALUE}
            for item in self._operations
            if item.op in COLLECTIVES
        )

    @cached_property
    def final(self) -> PatternSearch:
        plan, scopes = self._compiled.plan, self._compiled.scopes
        paths = (*scopes.layers, *scopes.attributes, *self.paths.values(), *plan.layers)
        return PatternSearch(self._operations, (*paths, *plan.slices), _VOCABULARY)

    @cached_property
    def sharded(self) -> PatternSearch | str:
        """The search, or why there is none."""
        try:
            executor = devices.executor()._graph_executor
            info = executor.get_parallel_graph_info(self._compiled.phase)
        except RuntimeError:
            return "MindSpore has no sharded graph outside the auto-parallel modes"
        except IndexError:  # it fails to find the name of one of its own sub-graphs
            return "MindSpore fails to describe this sharded graph; use the final graph"
        found = list(sharded_operations(info, self.paths).values())
        return PatternSearch(found, self.paths.values(), _VOCABULARY)

    @cached_property
    def _operations(self) -> list[GraphOperation]:
        compiled = self._compiled
        inputs, layers = compiled.subject.inputs, compiled.plan.layers
        return operations(compiled.model, compiled.scopes, inputs, layers, self._communication)


def _primitives() -> dict[str, type]:
    """Every class of operator that is loaded, also those that the user has written."""
    classes = [ms.ops.Primitive]
    for known in classes:  # it grows
        classes += known.__subclasses__()
    return {known.__name__: known for known in classes}


@cache
def _arguments(op: str) -> tuple[str, ...]:
    known = _primitives().get(op)
    written = list(inspect.signature(vars(known).get("__init__", id)).parameters) if known else []
    return (*operand_names(op), *written[1:])


@cache
def _number_of(op: str, name: str, text: str) -> int | None:
    with suppress(RuntimeError, TypeError, ValueError):
        dtype = getattr(ms.dtype, {"bool": "bool_"}.get(text, text), None)
        if isinstance(dtype, ms.dtype.Type):
            return int(DtypeToEnum()(op, name, dtype))
        return int(StringToEnum()(op, name, text))
    return None


_VOCABULARY = Vocabulary(
    lambda: {*_primitives(), *COLLECTIVES, *_WITHOUT_A_CLASS}, _arguments, _number_of
)
