"""One step of a final graph, followed through its calls without computing anything.

A node in a sub-graph runs once for each call. Calls often go through values: the forward graph of
a `lazy_inline` cell returns its backward graph. So each value is tracked as a function, a tuple,
or the path of the layer, input or parameter that it comes from.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardcase.engine.plan.communication import communicates
from shardcase.engine.plan.scopes import Scopes, is_bare
from shardcase.graph.nodes import Graph, Model, Node

_HANDS_ON = frozenset({"Depend", "Load", "StopGradient", "Identity", "TensorMove"})
_REMEMBERED = 8  # of the collectives behind a value, so that long chains stay linear
_PLUMBING = ("redistribution_op", "parallel_optimizer")


@dataclass
class Execution:
    """Of a node that communicates."""

    node: Node
    layer: str | None
    copy: str | None
    """The `lazy_inline` layer in whose graph it runs."""
    source: str | None
    """Where its operand comes from."""
    user: str | None = None
    """The first layer that uses its result, or the parameter that the result updates."""
    after_bare_node: bool = False
    """Whether a node without a scope stands between `source` and it."""
    before_bare_node: bool = False
    """Whether a node without a scope stands between it and `user`."""


@dataclass(frozen=True)
class _Origin:
    path: str | None
    collectives: tuple[Execution, ...] = ()
    """Those that the value has passed since a layer last used it."""
    bare: bool = False
    """Whether a node without a scope has computed it from `path`."""


@dataclass(frozen=True)
class _Function:
    graph: Graph
    scope: MutableMapping[str, Any]
    copy: str | None
    bound: tuple[Any, ...] = ()


class Walk:
    def __init__(self, model: Model, scopes: Scopes, inputs: Sequence[str]) -> None:
        self.collectives: list[Execution] = []
        self.copies: dict[str, None] = {}
        """The `lazy_inline` layers that this rank calls."""
        self.has_bare_nodes = False
        """Whether an operator of the user's has no scope."""
        self._model, self._scopes = model, scopes
        self._differentiated = any(node.backward for node in model.nodes.values())
        self._stack: list[Graph] = []
        weights = {
            name: _Origin(scopes.parameter(weight.name))
            for name, weight in model.parameters.items()
        }
        self._run(model.main, [_Origin(name) for name in inputs], weights, None)

    def _run(
        self, graph: Graph, args: Sequence[Any], outer: MutableMapping[str, Any], copy: str | None
    ) -> Any:
        if any(graph is running for running in self._stack):  # a loop: its body counts once
            return None
        self._stack.append(graph)
        values = ChainMap(dict(zip((i.name for i in graph.inputs), args, strict=False)), outer)

        def value(name: str) -> Any:
            if name in self._model.functions:
                return _Function(self._model.functions[name], values, copy)
            return values.get(name)

        for node in graph.nodes:
            operands = [value(name) for name in node.inputs]
            if node.callee:
                values[node.name] = self._call(node, value(node.callee), operands, copy)
            else:
                values[node.name] = self._apply(node, operands, copy)
        self._stack.pop()
        return value(graph.output)

    def _call(self, node: Node, callee: Any, operands: list[Any], copy: str | None) -> Any:
        layer = self._layer(node, copy)
        if layer not in self._scopes.parts.inlined_lazily:
            layer = None
        results = []
        for function in callee if isinstance(callee, list) else [callee]:  # a list: both branches
            if not isinstance(function, _Function):
                continue
            args = [*function.bound, *operands]
            site = layer or self._copy_by_weights(args, function.copy) or function.copy
            if site:
                self.copies[site] = None
            results.append(self._run(function.graph, args, function.scope, site))
        return next((result for result in results if result is not None), None)

    def _copy_by_weights(self, args: Sequence[Any], around: str | None) -> str | None:
        """In imported code no scope tells which copy of a `lazy_inline` Cell a call is for."""
        if not self._scopes.imported_lazy:
            return None
        copy = self._scopes.copy_holding(origin.path for origin in _origins(args))
        return copy if around is None or (copy or "").startswith(f"{around}.") else None

    def _apply(self, node: Node, operands: list[Any], copy: str | None) -> Any:
        first = operands[0] if operands else None
        match node.op:
            case "MakeTuple" | "make_list" | "MakeList":
                return tuple(operands)
            case "TupleGetItem" | "list_getitem" | "ListGetItem" if isinstance(first, tuple):
                index = self._model.constants.get(node.inputs[1])
                return first[index] if isinstance(index, int) and index < len(first) else None
            case "Partial" if isinstance(first, _Function):
                return replace(first, bound=(*first.bound, *operands[1:]))
            case "Switch":
                return operands[1:]
            case "SwitchLayer":
                return list(operands[1] or ())
            case "UpdateState":
                return None
            case op if op in _HANDS_ON or op.endswith("GetItem"):
                return first
        layer, origins = self._layer(node, copy), _origins(operands)
        source = origins[0].path if origins else None
        passed = tuple(item for origin in origins for item in origin.collectives if not item.user)
        bare = bool(origins) and origins[0].bare
        if communicates(node, self._model):
            self.collectives.append(Execution(node, layer, copy, source, after_bare_node=bare))
            moved = None if node.op == "Receive" else source
            return _Origin(moved, (*passed[-_REMEMBERED:], self.collectives[-1]), bare)
        updated = source if "optimizer-" in node.scope else None
        user = updated if updated in self._scopes.parts.parameters else layer
        if user is None or node.instance_name.startswith(_PLUMBING):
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

    def _layer(self, node: Node, copy: str | None) -> str | None:
        path = self._scopes.path(node.scope)
        return path and self._scopes.in_copy(path, copy)


def _has_lost_its_scope(node: Node, differentiated: bool) -> bool:
    """Of a layer's node. What the parallel compiler adds may be bare too, but it has a name."""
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
