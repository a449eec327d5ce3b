"""Runs one rank's graph, and pauses wherever it needs another rank."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from shardcase.evaluate.bookkeeping import DESCRIBING, ROUTING
from shardcase.evaluate.collective_maths import EXCHANGES, MEETINGS, Meet, Steps
from shardcase.evaluate.replacements import REPLACEMENTS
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
from shardcase.graph.calls import GraphRunner
from shardcase.graph.communication import Groups, group_of
from shardcase.graph.nodes import Model, Monad, Node
from shardcase.graph.scopes import Scopes

Kernels: TypeAlias = Callable[[Node, Sequence[Any]], Any]
"""Computes an ordinary operator. It may write to the Variables among its operands."""
Observer: TypeAlias = Callable[[str, "Rank", Any], None]
"""Gets a layer's path, the rank, and a forward value that the rank's `node` has just computed."""


@dataclass(eq=False)
class Rank(GraphRunner):
    number: int
    model: Model
    scopes: Scopes
    inputs: Sequence[Any]
    variables: Mapping[str, Variable]
    """By MindSpore's name for the parameter."""
    groups: Groups
    kernels: Kernels
    rounding: Rounding = as_typed
    observe: Observer | None = None
    node: Node = field(init=False)
    """The node that the rank is running."""
    calls: list[Node] = field(init=False, default_factory=list)
    """The calls that led to that node."""

    def run(self) -> Steps:
        main = self.model.main
        inputs = [
            conformed(widened(value), item.type, self.rounding)
            for value, item in zip(self.inputs, main.inputs, strict=True)
        ]
        held = {name: self.variables[item.name] for name, item in self.model.parameters.items()}
        return read((yield from self.start(inputs, held)))

    def layer_at(self, node: Node) -> str | None:
        """The path of a node's layer. Copies of a `lazy_inline` cell differ only in their call."""
        path = self.scopes.path(node.scope)
        for call in self.calls if path else ():
            if (copy := self.scopes.path(call.scope)) in self.scopes.lazy_layers:
                path = self.scopes.in_copy(path or "", copy)
        return path

    def look_up(self, name: str, values: ChainMap[str, Any]) -> Any:
        return widened(self.model.constants[name]) if name in self.model.constants else values[name]

    def call(self, node: Node, callee: Any, operands: list[Any]) -> Steps:
        self.calls.append(node)
        value = yield from self.enter(callee, operands)
        self.calls.pop()
        return value

    def apply(self, node: Node, operands: list[Any]) -> Steps:
        self.node = node
        if node.op in ROUTING:
            return ROUTING[node.op](node, *operands)
        value = yield from self._result(node, operands)
        if self.observe and not node.backward and (layer := self.layer_at(node)):
            self.observe(layer, self, value)
        return value

    def _result(self, node: Node, operands: list[Any]) -> Steps:
        while operands and isinstance(operands[-1], Monad):
            operands.pop()
        if node.op in MEETINGS:
            value = yield Meet(group_of(node, self.model, self.groups), read(operands[0]))
        elif node.op in EXCHANGES:
            group = group_of(node, self.model, self.groups)
            value = yield from EXCHANGES[node.op](node, group, *read(operands))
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
            if node.op in REPLACEMENTS:
                raise RuntimeError(f"our {node.op} gives the shape {misfit}") from misfit
            raise Unverified(f"the CPU kernel of {node.op} gives the shape {misfit}") from None
