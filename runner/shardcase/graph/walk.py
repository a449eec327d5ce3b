"""Finds each collective that runs in one step, where its operand comes from, and who uses it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shardcase.graph.calls import DryRun, Function, Run
from shardcase.graph.communication import communicates
from shardcase.graph.nodes import Graph, Model, Node
from shardcase.graph.scopes import Scopes, is_bare

_REMEMBERED = 8  # how many collectives a value remembers, so that long chains take linear time


@dataclass
class Execution:
    """One execution of a node that communicates."""

    node: Node
    layer: str | None
    copy: str | None
    """The `lazy_inline` layer in whose graph it runs."""
    source: str | None
    """Where its operand comes from."""
    graphs: tuple[Graph, ...]
    """The main graph, and then each graph that was called on the way to it."""
    user: str | None = None
    """The first layer that uses its result, or the parameter that the result updates."""
    after_bare_node: bool = False
    """Whether a node without a scope stands between `source` and it."""
    before_bare_node: bool = False
    """Whether a node without a scope stands between it and `user`."""


@dataclass(frozen=True)
class _Origin:
    """The layer, input or parameter that a value comes from."""

    path: str | None
    collectives: tuple[Execution, ...] = ()
    """The collectives that the value has passed since a layer last used it."""
    bare: bool = False
    """Whether a node without a scope has computed it from `path`."""


@dataclass(frozen=True)
class _FunctionInCopy(Function):
    copy: str | None = None
    """The `lazy_inline` layer that made it, such as the forward graph of a backward graph."""


class Walk(DryRun):
    def __init__(self, model: Model, scopes: Scopes, inputs: Sequence[str]) -> None:
        super().__init__(model)
        self.collectives: list[Execution] = []
        self.copies: dict[str, None] = {}
        """The `lazy_inline` layers that this rank calls."""
        self.has_bare_nodes = False
        """Whether an operator of the user's has no scope."""
        self._scopes = scopes
        self._copy: str | None = None
        self._differentiated = any(node.backward for node in model.nodes.values())
        weights = {
            name: _Origin(scopes.parameters.get(weight.name))
            for name, weight in model.parameters.items()
        }
        for _node in self.start([_Origin(name) for name in inputs], weights):
            pass

    def function(self, graph: Graph, outer: ChainMap[str, Any]) -> Function:
        return _FunctionInCopy(graph, outer, copy=self._copy)

    def call_one(self, node: Node, function: Function, operands: list[Any]) -> Run:
        assert isinstance(function, _FunctionInCopy)
        copy = self._layer(node)
        if copy not in self._scopes.lazy_layers:
            copy = self._copy_by_weights([*function.bound, *operands], function.copy)
        caller, self._copy = self._copy, copy or function.copy
        if self._copy:
            self.copies[self._copy] = None
        result = yield from super().call_one(node, function, operands)
        self._copy = caller
        return result

    def _copy_by_weights(self, args: Sequence[Any], around: str | None) -> str | None:
        """In a tree of Cells, no scope shows which copy of a `lazy_inline` Cell a call is for."""
        if not self._scopes.lazy_in_trees:
            return None
        copy = self._scopes.copy_holding(origin.path for origin in _origins(args))
        return copy if around is None or (copy or "").startswith(f"{around}.") else None

    def result(self, node: Node, operands: list[Any]) -> _Origin:
        layer, origins = self._layer(node), _origins(operands)
        source = origins[0].path if origins else None
        passed = tuple(
            item for origin in origins for item in origin.collectives if item.user is None
        )
        bare = bool(origins) and origins[0].bare
        if communicates(node, self.model):
            graphs = (self.model.main, *self._running)
            self.collectives.append(
                Execution(node, layer, self._copy, source, graphs, after_bare_node=bare)
            )
            moved = None if node.op == "Receive" else source
            return _Origin(moved, (*passed[-_REMEMBERED:], self.collectives[-1]), bare)
        updated = source if "optimizer-" in node.scope else None
        user = updated if updated in self._scopes.parameter_paths else layer
        if user is None or node.redistributes:
            if _has_lost_its_scope(node, self._differentiated):
                bare = self.has_bare_nodes = True
                for execution in passed:
                    execution.before_bare_node = True
            elif not node.instance_name:  # the step has taken the value over
                bare = False
            return _Origin(source, passed[-_REMEMBERED:], bare)
        user = self._scopes.primitive(user, node.instance_name)
        for execution in passed:
            execution.user = user
        return _Origin(user)

    def _layer(self, node: Node) -> str | None:
        path = self._scopes.path(node.scope, node.instance_name)
        return path and self._scopes.in_copy(path, self._copy)


def _has_lost_its_scope(node: Node, differentiated: bool) -> bool:
    """Whether it is a layer's node, but bare. A bare node that the compiler adds has a name."""
    if not is_bare(node.scope) or node.backward or node.instance_name or node.op.startswith("_"):
        return False
    # The step's own nodes, such as those of loss scaling, are bare and are not differentiated.
    return node.type is not None and (not differentiated or "unique_id" in node.primal_attrs)


def _origins(operands: Sequence[Any]) -> list[_Origin]:
    found = []
    for operand in operands:
        if isinstance(operand, tuple):
            found += _origins(operand)
        elif isinstance(operand, _Origin):
            found.append(operand)
    return found
