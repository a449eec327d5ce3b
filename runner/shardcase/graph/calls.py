"""The one way to go through a step of a final graph: node by node, and into each call.

A node in a sub-graph runs once for each call. Calls often go through values: the forward graph of
a `lazy_inline` cell returns its backward graph. So even a count of nodes has to track values.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from shardcase.graph.nodes import PACKING, UNPACKING, Graph, Model, Node

Run: TypeAlias = Generator[Any, Any, Any]
"""It returns a value. On the way it may pause, for example to wait for another rank."""

_PASS_THROUGH = frozenset({"Depend", "Load", "StopGradient", "Identity", "TensorMove"})


@dataclass(frozen=True)
class Function:
    graph: Graph
    outer: ChainMap[str, Any]
    """The values of the graphs around it, which a sub-graph may use."""
    bound: tuple[Any, ...] = ()
    """The first arguments, which a Partial has given it."""


class GraphRunner(ABC):
    """Follows calls and keeps values. A subclass decides what a value is."""

    model: Model

    @abstractmethod
    def apply(self, node: Node, operands: list[Any]) -> Run:
        """Gives the value of a node that is not a call."""

    @abstractmethod
    def call(self, node: Node, callee: Any, operands: list[Any]) -> Run:
        """Gives the value of a call, by passing the function to `enter`."""

    @abstractmethod
    def look_up(self, name: str, values: ChainMap[str, Any]) -> Any:
        """Gives the value of a name that is not that of a sub-graph."""

    def function(self, graph: Graph, outer: ChainMap[str, Any]) -> Function:
        return Function(graph, outer)

    def start(self, inputs: Sequence[Any], parameters: Mapping[str, Any]) -> Run:
        return self.enter(self.function(self.model.main, ChainMap(dict(parameters))), inputs)

    def enter(self, function: Function, arguments: Sequence[Any]) -> Run:
        graph, last_uses = function.graph, self.model.last_uses
        names = (item.name for item in graph.inputs)
        own = dict(zip(names, (*function.bound, *arguments), strict=False))
        values = function.outer.new_child(own)

        def value(name: str) -> Any:
            if name in own:
                return own[name]
            if name in self.model.functions:
                return self.function(self.model.functions[name], values)
            return self.look_up(name, values)

        for node in graph.nodes:
            operands = [value(name) for name in node.inputs]
            if node.callee:
                own[node.name] = yield from self.call(node, value(node.callee), operands)
            else:
                own[node.name] = yield from self.apply(node, operands)
            for name in last_uses.get(node.name, ()):
                del own[name]
        return value(graph.output)


class DryRun(GraphRunner):
    """Yields each node that runs, and computes nothing. Both branches count, and a loop once.

    A value is a Function, a list of the values that a branch may choose, a tuple of values, or
    whatever `result` gives.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._running: list[Graph] = []
        self._loops: dict[str, set[str]] = {}
        """By the name of each graph that starts a loop, the graphs of the loop's body."""

    def result(self, node: Node, operands: list[Any]) -> Any:
        """What a subclass wants to track about the result of an operator."""
        return None

    def look_up(self, name: str, values: ChainMap[str, Any]) -> Any:
        return values.get(name)

    def call(self, node: Node, callee: Any, operands: list[Any]) -> Run:
        yield node
        results = []
        for function in functions_in(callee):
            results.append((yield from self.call_one(node, function, operands)))
        return next((result for result in results if result is not None), None)

    def call_one(self, node: Node, function: Function, operands: list[Any]) -> Run:
        if function.graph in self._running:
            body = self._running[self._running.index(function.graph) + 1 :]
            self._loops.setdefault(function.graph.name, set()).update(each.name for each in body)
            return None
        self._running.append(function.graph)
        result = yield from self.enter(function, operands)
        self._running.pop()
        return result

    @property
    def has_loops(self) -> bool:
        """After the run: whether the step has a loop."""
        return bool(self._loops)

    def is_in_loop(self, graphs: Sequence[Graph]) -> bool:
        """After the run: whether a node that was reached through these graphs is in a loop.

        The graph that starts a loop also calls what follows the loop.
        """
        names = [graph.name for graph in graphs]
        in_body = any(not body.isdisjoint(names) for body in self._loops.values())
        return in_body or names[-1] in self._loops

    def apply(self, node: Node, operands: list[Any]) -> Run:
        yield node
        first = operands[0] if operands else None
        match node.op:
            case op if op in PACKING:
                return tuple(operands)
            case op if op in UNPACKING and isinstance(first, tuple):
                index = self.model.constants.get(node.inputs[1])
                return first[index] if isinstance(index, int) and index < len(first) else None
            case "Partial" if functions := functions_in(first):
                return [replace(f, bound=(*f.bound, *operands[1:])) for f in functions]
            case "Switch":
                return operands[1:]
            case "SwitchLayer":
                return list(operands[1] or ())
            case "UpdateState":
                return None
            case op if op in _PASS_THROUGH or op.endswith("GetItem"):
                return first
        return self.result(node, operands)


def executions(model: Model) -> Iterator[Node]:
    """Every node of one step, once for each call of its graph."""
    return DryRun(model).start((), {})


def functions_in(value: Any) -> list[Function]:
    """The functions that a value of a DryRun may be."""
    if isinstance(value, list):
        return [function for choice in value for function in functions_in(choice)]
    return [value] if isinstance(value, Function) else []
