"""A rank's final graph as plain data. Names of nodes, inputs and constants are unique in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

CALL = "call"
"""The `op` of a node that calls a sub-graph."""

ITEM_BYTES = {
    **dict.fromkeys(("bool", "int8", "uint8"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    """-1 is a dynamic dimension, and (-2,) a dynamic number of them."""
    dtype: str


Type: TypeAlias = "TensorType | tuple[Type, ...] | None"
"""None is anything else: a number, a function, a token that orders side effects."""


@dataclass(frozen=True)
class ElementType:
    """A constant that names a type."""

    name: str


@dataclass(frozen=True)
class Monad:
    """The token that orders side effects. An operator that has one takes it last."""


@dataclass(frozen=True)
class Opaque:
    """A constant that only MindSpore's C++ understands, such as a functor."""

    kind: str
    data: bytes


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operator with its attributes. Many nodes may share one."""

    name: str
    instance_name: str
    attrs: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    primitive: Primitive
    inputs: tuple[str, ...]
    """Names of nodes, inputs, parameters, constants or sub-graphs, also of enclosing graphs."""
    scope: str
    """Such as `Gradients/Default/net-Net/MatMul-op3`."""
    primal_attrs: Mapping[str, Any]
    read_type: Callable[[], Type]
    callee: str | None = None
    """For a call: a sub-graph's name, or that of the node or input that gives the function."""
    recomputed: bool = False
    """Whether it is the copy of a forward node that the backward pass runs."""

    @property
    def op(self) -> str:
        return self.primitive.name

    @property
    def instance_name(self) -> str:
        return self.primitive.instance_name

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.primitive.attrs

    @property
    def backward(self) -> bool:
        return self.scope.startswith("Gradients/")

    @cached_property
    def type(self) -> Type:
        return self.read_type()


@dataclass(frozen=True)
class Input:
    name: str
    type: Type


@dataclass(frozen=True)
class Weight:
    """A parameter, as large as this rank holds it."""

    name: str
    """MindSpore's name for it."""
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    """In an order of execution."""
    output: str


@dataclass(frozen=True, eq=False)
class Model:
    main: Graph
    functions: Mapping[str, Graph]
    parameters: Mapping[str, Weight]
    """By the name that nodes use for it."""
    constants: Mapping[str, Any]
    """A tensor is a numpy array; one of bfloat16 is widened to float32."""

    @property
    def graphs(self) -> tuple[Graph, ...]:
        return (self.main, *self.functions.values())

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        """Those of all graphs, by name."""
        return {node.name: node for graph in self.graphs for node in graph.nodes}

    def with_nodes(self, change: Callable[[Node], Node]) -> Model:
        def changed(graph: Graph) -> Graph:
            return replace(graph, nodes=tuple(map(change, graph.nodes)))

        functions = {name: changed(graph) for name, graph in self.functions.items()}
        return replace(self, main=changed(self.main), functions=functions)

    def type_of(self, name: str) -> Type:
        """The type of whatever a node's input names."""
        if name in self.nodes:
            return self.nodes[name].type
        if name in self.parameters:
            return TensorType(self.parameters[name].shape, self.parameters[name].dtype)
        if name in self.constants:
            value = self.constants[name]
            return TensorType(value.shape, value.dtype.name) if hasattr(value, "shape") else None
        return self._input_types.get(name)

    def callees(self, name: str) -> tuple[Graph, ...]:
        """The sub-graphs that a function value may be: two behind a Switch, none if unknown."""
        if name in self.functions:
            return (self.functions[name],)
        node = self.nodes.get(name)
        if node is None or node.op not in _FUNCTION_OPERANDS:
            return ()
        operands = node.inputs[_FUNCTION_OPERANDS[node.op]]
        return tuple(graph for operand in operands for graph in self.callees(operand))

    def executions(self) -> Iterator[Node]:
        """Every node once for each call of its graph. Both sides of a branch, a loop once."""
        return self._executions(self.main, (self.main,))

    def _executions(self, graph: Graph, stack: tuple[Graph, ...]) -> Iterator[Node]:
        for node in graph.nodes:
            yield node
            for callee in self.callees(node.callee) if node.callee else ():
                if callee not in stack:
                    yield from self._executions(callee, (*stack, callee))

    @cached_property
    def _input_types(self) -> Mapping[str, Type]:
        return {item.name: item.type for graph in self.graphs for item in graph.inputs}


_FUNCTION_OPERANDS = {
    "Partial": slice(0, 1),
    "Depend": slice(0, 1),
    "Switch": slice(1, 3),
    "SwitchLayer": slice(1, 2),
    "MakeTuple": slice(None),
}
