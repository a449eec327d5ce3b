"""Runs one rank's graph, and pauses wherever it needs another rank."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from shardcase.evaluate.bookkeeping import DESCRIBING, ROUTING
from shardcase.evaluate.collective_maths import EXCHANGES, MEETINGS, Group, Steps, communicate
from shardcase.evaluate.replacements import STAND_INS
from shardcase.evaluate.rounding import as_typed
from shardcase.evaluate.values import (
    Misfit,
    Rounding,
    Unverified,
    Variable,
    conformed,
    leaves,
    read,
    widened,
)
from shardcase.graph.nodes import Graph, Model, Monad, Node


class Kernels(Protocol):
    def __call__(self, node: Node, operands: Sequence[Any]) -> Any:
        """Computes an ordinary operator. It may write to the Variables among its operands."""


@dataclass(frozen=True)
class Function:
    graph: Graph
    scope: ChainMap[str, Any]
    """A sub-graph may use the values of the graphs around it."""
    bound: tuple[Any, ...] = ()


@dataclass(eq=False)
class Rank:
    number: int
    model: Model
    inputs: Sequence[Any]
    variables: Mapping[str, Variable]
    """By MindSpore's name for the parameter."""
    groups: Callable[[str], Sequence[int]]
    """The ranks of a communication group."""
    kernels: Kernels
    rounding: Rounding = as_typed
    observe: Callable[[Rank, Any], None] | None = None
    """Gets each value that the rank computes, while it still stands at the node."""
    node: Node = field(init=False)
    """Where it stands."""
    calls: list[Node] = field(init=False, default_factory=list)
    """The calls that led there."""

    def run(self) -> Steps:
        main = self.model.main
        inputs = [
            conformed(widened(value), item.type, self.rounding)
            for value, item in zip(self.inputs, main.inputs, strict=True)
        ]
        scope = {name: self.variables[item.name] for name, item in self.model.parameters.items()}
        return read((yield from self._call(Function(main, ChainMap(scope)), inputs)))

    def _call(self, function: Function, arguments: Sequence[Any]) -> Steps:
        graph = function.graph
        names = [item.name for item in graph.inputs]
        values = dict(zip(names, (*function.bound, *arguments), strict=False))
        scope = function.scope.new_child(values)
        for node in graph.nodes:
            self.node = node
            operands = [
                values[name] if name in values else self._find(name, scope) for name in node.inputs
            ]
            if node.callee:
                self.calls.append(node)
                value = yield from self._call(self._find(node.callee, scope), operands)
                self.calls.pop()
            elif node.op in ROUTING:
                value = ROUTING[node.op](node, *operands)
            else:
                value = yield from self._apply(node, operands)
                if self.observe:
                    self.observe(self, value)
            values[node.name] = value
            for name in self._last_uses.get(node.name, ()):
                del values[name]
        return self._find(graph.output, scope)

    def _find(self, name: str, scope: ChainMap[str, Any]) -> Any:
        if name in self.model.constants:
            return widened(self.model.constants[name])
        if name in self.model.functions:
            return Function(self.model.functions[name], scope)
        return scope[name]

    def _apply(self, node: Node, operands: list[Any]) -> Steps:
        while operands and isinstance(operands[-1], Monad):
            operands.pop()
        if node.op in MEETINGS or node.op in EXCHANGES:
            value = yield from communicate(node, self._group(node), read(operands))
        elif node.op in DESCRIBING:
            value = DESCRIBING[node.op](node, *read(operands))
        else:
            return self._compute(node, operands)
        return conformed(value, node.type, self.rounding)

    def _compute(self, node: Node, operands: Sequence[Any]) -> Any:
        value = self.kernels(node, operands)
        for operand in leaves(operands):
            if isinstance(operand, Variable) and operand.dtype in ("float16", "bfloat16"):
                operand.value = self.rounding(operand.value, operand.dtype)
        try:
            return conformed(value, node.type, self.rounding)
        except Misfit as misfit:
            if node.op in STAND_INS:
                raise RuntimeError(f"our {node.op} gives the shape {misfit}") from misfit
            raise Unverified(f"the CPU kernel of {node.op} gives the shape {misfit}") from None

    def _group(self, node: Node) -> Group:
        return tuple(node.attrs.get("group_rank_ids") or self.groups(node.attrs["group"]))

    @cached_property
    def _last_uses(self) -> Mapping[str, list[str]]:
        """For a node, the values that nothing needs after it."""
        last: dict[str, str] = {}
        kept = set()
        for graph in self.model.graphs:
            own = {node.name for node in graph.nodes}
            kept.add(graph.output)
            for node in graph.nodes:
                for name in (*node.inputs, node.callee or ""):
                    if name in own:
                        last[name] = node.name
                    else:
                        kept.add(name)
        dying: dict[str, list[str]] = {}
        for name, user in last.items():
            if name not in kept:
                dying.setdefault(user, []).append(name)
        return dying
