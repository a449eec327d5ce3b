"""Reads MindIR, the protocol buffer in which MindSpore hands out a final graph.

Every compile reads one and looks at little of it, so values and types are decoded on demand.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from mindspore.ops.auto_generate import gen_ops_prim
from mindspore.ops.operations.manually_defined import ops_def
from mindspore.train import mind_ir_pb2

from shardcase.graph.nodes import (
    CALL,
    ElementType,
    Graph,
    Input,
    Model,
    Monad,
    Node,
    Opaque,
    Primitive,
    TensorType,
    Type,
    Weight,
)

_REFERENCE = "REF::"
_KINDS = {number: name for name, number in mind_ir_pb2.AttributeProto.AttributeType.items()}
_DTYPES = {
    number: {"FLOAT": "float32", "DOUBLE": "float64"}.get(name, name.lower())
    for name, number in mind_ir_pb2.TensorProto.DataType.items()
}
_CALL = Primitive(CALL, "", {})


def read_model(data: bytes) -> Model:
    """`data` is what `get_func_graph_proto(phase, "mind_ir", False)` returns."""
    proto = mind_ir_pb2.ModelProto.FromString(data)
    primitives = {
        _REFERENCE + item.name: Primitive(
            item.op_type,
            item.instance_name,
            _Values(partial(_by_name, item, "attribute")),
            operand_names(item.op_type),
        )
        for item in proto.primitives
    }
    constants: dict[str, Any] = {}
    return Model(
        main=_graph(proto.graph, primitives, constants),
        functions={item.name: _graph(item, primitives, constants) for item in proto.functions},
        parameters={
            item.name: Weight(item.ref_key, tuple(item.dims), _DTYPES[item.data_type])
            for item in proto.graph.parameter
        },
        constants=_Values(lambda: {name: node.attribute[0] for name, node in constants.items()}),
        constant_type=lambda name: _constant_type(constants[name].attribute[0]),
    )


def input_names(model: Model) -> list[str]:
    """What MindSpore calls the inputs elsewhere. MindIR puts the graph's name before each."""
    return [item.name.rpartition(":")[2] for item in model.main.inputs]


@cache
def operand_names(op: str) -> tuple[str, ...]:
    """In a graph, a generated operator takes the arguments of its call, then of its constructor."""
    methods = vars(getattr(gen_ops_prim, op, None) or getattr(ops_def, op, object))
    return tuple(
        name
        for method in ("__call__", "__init__")
        if inspect.isfunction(methods.get(method))
        for name in list(inspect.signature(methods[method]).parameters)[1:]
    )


class _Values(Mapping[str, Any]):
    """Attributes or constants, each decoded when it is first asked for."""

    def __init__(self, find: Callable[[], dict[str, Any]]) -> None:
        self._find = find
        self._decoded: dict[str, Any] = {}

    @cached_property
    def _protos(self) -> dict[str, Any]:
        return self._find()

    def __getitem__(self, name: str) -> Any:
        if name not in self._decoded:
            self._decoded[name] = _value(self._protos[name])
        return self._decoded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._protos

    def __iter__(self) -> Iterator[str]:
        return iter(self._protos)

    def __len__(self) -> int:
        return len(self._protos)


def _by_name(owner: Any, field: str) -> dict[str, Any]:
    return {attribute.name: attribute for attribute in getattr(owner, field)}


def _graph(proto: Any, primitives: Mapping[str, Primitive], constants: dict[str, Any]) -> Graph:
    nodes = []
    for node in proto.node:
        operator = node.op_type
        if operator == "Constant":
            constants[node.name] = node
            continue
        primitive = primitives.get(operator)
        nodes.append(
            Node(
                name=node.name,
                primitive=primitive or _CALL,
                inputs=tuple(node.input),
                scope=node.domain,
                primal_attrs=_Values(partial(_by_name, node, "primal_attr")),
                recomputed=any(item.name == "duplicated" for item in node.node_attr),
                read_type=partial(_node_type, node),
                callee=None if primitive else operator.removeprefix(_REFERENCE),
            )
        )
    inputs = tuple(Input(item.name, _input_type(item)) for item in proto.input)
    return Graph(proto.name, inputs, tuple(nodes), proto.output[0].name)


def _input_type(proto: Any) -> Type:
    return _tensor_type(proto.tensor[0]) if proto.tensor else _type(proto.attr_info)


def _node_type(proto: Any) -> Type:
    return _type(proto.attribute[0]) if proto.attribute else None


def _constant_type(proto: Any) -> Type:
    """A constant that names a type is a tensor without data."""
    is_tensor = _KINDS[proto.type] == "TENSORS" and proto.tensors[0].HasField("raw_data")
    return _tensor_type(proto.tensors[0]) if is_tensor else None


def _type(proto: Any) -> Type:
    kind = _KINDS[proto.type]
    if kind in ("TUPLE", "LIST"):
        return tuple(_type(item) for item in proto.values)
    return _tensor_type(proto.tensors[0]) if kind == "TENSORS" else None


def _tensor_type(proto: Any) -> TensorType:
    return TensorType(tuple(proto.dims), _DTYPES[proto.data_type])


def _value(proto: Any) -> Any:
    """A number or string is in a repeated field inside a sequence, and in a single one outside."""
    kind = _KINDS[proto.type]
    if "INT" in kind:
        return proto.ints[0] if proto.ints else proto.i
    if kind in _READERS:
        return _READERS[kind](proto)
    return Opaque(proto.SerializeToString())


def _tensor_or_type(proto: Any) -> Any:
    tensor = proto.tensors[0]
    dtype = _DTYPES[tensor.data_type]
    if not tensor.HasField("raw_data"):
        return ElementType(dtype)
    if dtype == "bfloat16":
        bits = np.frombuffer(tensor.raw_data, np.uint16).astype(np.uint32) << 16
        return bits.view(np.float32).reshape(tensor.dims)
    if dtype not in np.sctypeDict:
        return Opaque(tensor.raw_data)
    return np.frombuffer(tensor.raw_data, dtype).reshape(tensor.dims)


_READERS: dict[str, Callable[[Any], Any]] = {
    "BOOL": lambda proto: bool(proto.ints[0] if proto.ints else proto.i),
    "FLOAT": lambda proto: proto.floats[0] if proto.floats else proto.f,
    "DOUBLE": lambda proto: proto.doubles[0] if proto.doubles else proto.d,
    "STRING": lambda proto: (proto.strings[0] if proto.strings else proto.s).decode(
        errors="replace"
    ),
    "TUPLE": lambda proto: tuple(map(_value, proto.values)),
    "LIST": lambda proto: list(map(_value, proto.values)),
    "DICT": lambda proto: {item.name: _value(item.values[0]) for item in proto.values},
    "TENSORS": _tensor_or_type,
    "NONE": lambda _proto: None,
    "UMONAD": lambda _proto: Monad(),
    "IOMONAD": lambda _proto: Monad(),
}
