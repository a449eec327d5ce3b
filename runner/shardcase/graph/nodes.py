"""A rank's final graph as plain data. Names of nodes, inputs and constants are unique in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

CALL = "call"
"""The `op` of a node that calls a sub-graph."""

PACKING = frozenset({"MakeTuple", "MakeList", "make_list"})
UNPACKING = frozenset({"TupleGetItem", "RealTupleGetItem", "ListGetItem", "list_getitem"})
PLUMBING = PACKING | UNPACKING | {"Depend", "Load", "UpdateState"}
"""The operators that only pack values, pass them on or put them in order."""

ACCUMULATED = "accu_grads."
"""The start of the names of the parameters in which the compiler adds up gradients."""

Shape: TypeAlias = tuple[int, ...]

ITEM_BYTES = {
    **dict.fromkeys(("bool", "int8", "uint8"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    """-1 is a dynamic dimension, and (-2,) a dynamic number of dimensions."""
    dtype: str


Type: TypeAlias = "TensorType | tuple[Type, ...] | None"
"""None is the type of a number, of a function, and of a token that orders side effects."""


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

    data: bytes


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operator with its attributes. Many nodes may share one."""

    name: str
    instance_name: str
    attrs: Mapping[str, Any]
    operand_names: tuple[str, ...] = ()
    """Empty for an operator whose operands MindSpore does not name."""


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

    @property
    def runs_again(self) -> bool:
        """Whether it is recomputed, by itself or as a part of a Cell."""
        return self.recomputed or self.scope.startswith("recompute_")

    @property
    def redistributes(self) -> bool:
        """Whether the compiler added it to bring a value or a parameter into another layout."""
        return self.instance_name.startswith(("redistribution_op", "parallel_optimizer"))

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
    shape: Shape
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
    constant_type: Callable[[str], Type] | None = None
    """Gives the type that a constant has on the device, without decoding it."""

    @property
    def graphs(self) -> tuple[Graph, ...]:
        return (self.main, *self.functions.values())

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        """The nodes of all graphs, by name."""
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

    @cached_property
    def used_parameters(self) -> Mapping[str, Weight]:
        """Without the parameters that no node reads, such as those of another pipeline stage."""
        used = {name for node in self.nodes.values() for name in node.inputs}
        return {name: weight for name, weight in self.parameters.items() if name in used}

    @cached_property
    def stale_parameters(self) -> set[str]:
        """MindSpore's names for the parameters that a pipeline's stage is sent by another stage.

        The stage has a copy of each too, which only its optimizer reads.
        """
        names = {key: weight.name for key, weight in self.parameters.items()}
        received, read = set(), set()
        for node in self.nodes.values():
            operands = node.inputs[:1] if node.op in ("Load", "Depend") else node.inputs
            for name in (names[operand] for operand in operands if operand in names):
                if node.op in ("Load", "Depend"):
                    names[node.name] = name
                elif node.op == "Receive":
                    received.add(name)
                elif node.op not in ("UpdateState", "MakeTuple") and "optimizer-" not in node.scope:
                    read.add(name)
        return received - read

    @cached_property
    def last_uses(self) -> Mapping[str, list[str]]:
        """For a node, the results of its graph that nothing needs after it."""
        last: dict[str, str] = {}
        kept = set()
        for graph in self.graphs:
            own = {node.name for node in graph.nodes}
            kept.add(graph.output)
            for node in graph.nodes:
                for name in (*node.inputs, node.callee or ""):
                    if name in own:
                        last[name] = node.name
                    else:
                        kept.add(name)
        by_user: dict[str, list[str]] = {}
        for name, user in last.items():
            if name not in kept:
                by_user.setdefault(user, []).append(name)
        return by_user

    @cached_property
    def _input_types(self) -> Mapping[str, Type]:
        return {item.name: item.type for graph in self.graphs for item in graph.inputs}


def tensor_types(type_: Type) -> list[TensorType]:
    """The tensors in a type, also those inside tuples."""
    if isinstance(type_, tuple):
        return [tensor for item in type_ for tensor in tensor_types(item)]
    return [type_] if type_ else []
