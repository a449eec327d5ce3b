"""The nodes of a trace so far, and what the user calls each object."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from shardcase.engine.python_tests.trace import literals, traced_layers
from shardcase.engine.python_tests.trace.captured import whole_shape
from shardcase.engine.python_tests.trace.inference import type_of_value
from shardcase.engine.python_tests.trace.traced_nodes import (
    CellCall,
    Symbol,
    TracedNode,
    TracedType,
)
from shardcase.program.model import Layer, Parameter, Value


class ReopenError(Exception):
    """An `nn` layer turned out to share its parameters, so its `construct` must be traced."""


class Recorder:
    def __init__(self, opened: set[int]) -> None:
        self.nodes: list[TracedNode] = []
        self.root = self.scope = CellCall()
        self.scopes: list[CellCall] = []
        self._opened = opened
        self._held: dict[int, Symbol] = {}
        self._names: dict[int, tuple[Any, str]] = {}
        self._inside_nn: dict[int, Any] = {}

    def symbolic(self, value: Any) -> Any:
        """The value, with each tensor in it replaced by a symbol."""
        if isinstance(value, tuple | list):
            return (tuple if isinstance(value, tuple) else list)(map(self.symbolic, value))
        if not isinstance(value, ms.Tensor):
            return value
        if id(value) in self._inside_nn:
            self._opened.add(id(self._inside_nn[id(value)]))
            raise ReopenError
        if id(value) not in self._held:
            self._held[id(value)] = self._hold(value)
        return self._held[id(value)]

    def add(self, role: Any, name: str, written: Any, **fields: Any) -> Symbol:
        node = TracedNode(str(len(self.nodes)), role, name, written, self.scope, **fields)
        self.nodes.append(node)
        return Symbol(node)

    def forget_since(self, count: int) -> None:
        del self.nodes[count:]
        self._held = {key: s for key, s in self._held.items() if int(s.node.key) < count}

    def forget_layers(self) -> None:
        layers = (int(node.key) for node in self.nodes if node.role == "layer")
        self.forget_since(next(layers, len(self.nodes)))
        self.scopes = self.scope.lineage()[1:]
        self._inside_nn.clear()

    def holds(self, parameter: Any) -> bool:
        return id(parameter) in self._held or id(parameter) in self._inside_nn

    @contextmanager
    def _inside(self, scope: CellCall) -> Iterator[None]:
        self.scopes.append(scope)
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def _close(self, cell: Any) -> None:
        """Reserves an `nn` layer's parameters for this one call, or raises ReopenError."""
        for parameter in cell.get_parameters():
            if self.holds(parameter):
                self._opened.update((id(cell), id(self._inside_nn.get(id(parameter)))))
                raise ReopenError
            self._inside_nn[id(parameter)] = cell

    def _hold(self, tensor: Any) -> Symbol:
        known = {"original": tensor, "type": type_of_value(tensor)}
        if not isinstance(tensor, ms.Parameter):
            constant = literals.constant_like(tensor)
            known["number"] = constant.init if tensor.size == 1 else None
            return self.add("const", self._name_of(tensor, "constant"), constant, **known)
        written = Parameter(
            replace(literals.tensor_like(tensor), shape=whole_shape(tensor)),
            requires_grad=tensor.requires_grad,
            parallel_optimizer=tensor.parallel_optimizer,
            comm_fusion=None if tensor.comm_fusion == 1 else tensor.comm_fusion,
        )
        known["type"] = TracedType(whole_shape(tensor), tensor.dtype)
        return self.add("param", self._name_of(tensor, tensor.name), written, **known)

    def _name_of(self, value: Any, default: str) -> str:
        known = self._names.get(id(value))
        return known[1] if known else traced_layers.snake_case(default)

    def _name_items(self, items: Any, name: str) -> None:
        for position, item in enumerate(items):
            if isinstance(item, ms.Tensor | ops.Primitive | nn.Cell):
                self._names.setdefault(id(item), (item, f"{name.strip('_')}_{position}"))

    def _expression(self, tree: Value, form: str, operands: tuple[Any, ...]) -> Symbol:
        return self.add("layer", "", Layer("expr", "", (tree,)), form=form, operands=operands)

    def _layer(self, layer: Layer, name: str, callee: Any, args: Any, kwargs: Any) -> Symbol:
        args = self.symbolic(args)
        layer = replace(layer, args=tuple(map(literals.literal, args)))
        places = ["{}"] * len(args) + [f"{key}={{}}" for key in kwargs]
        form, operands = f"{{}}({', '.join(places)})", (callee, *args, *kwargs.values())
        return self.add("layer", name, layer, original=callee, form=form, operands=operands)
