"""ShapeCalc: the shape arithmetic in the gradients of dynamic shapes.

Its functor is C++ that Python can't make. MindSpore can load one, so each runs as a tiny MindIR.
"""

import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.train import mind_ir_pb2

from shardcase.evaluate.graph import Node

_Attribute = mind_ir_pb2.AttributeProto


def shape_calc(node: Node, operands: Sequence[Any]) -> Any:
    shapes_only = node.attrs["only_depend_shape"]
    described = tuple(map(_described, operands, shapes_only))
    return _calculated(node.attrs["functor"].data, tuple(shapes_only), described)


def _described(value: Any, shape_only: bool) -> Any:
    if isinstance(value, np.ndarray):
        return ("tensor", value.shape) if shape_only else ("numbers", tuple(value.ravel().tolist()))
    if not isinstance(value, tuple):
        return "number", value
    if any(isinstance(item, np.ndarray) for item in value):
        return "tuple", tuple(_described(item, shape_only) for item in value)
    return "numbers", value


@lru_cache(maxsize=1024)
def _calculated(functor: bytes, shapes_only: tuple[bool, ...], operands: tuple[Any, ...]) -> Any:
    model = mind_ir_pb2.ModelProto(
        ir_version="1.1", producer_name="MindSpore", little_endian=True, mind_ir_version=3
    )
    model.model_version = ms.__version__
    model.graph.name = "shapes"
    shapes: list[tuple[int, ...]] = []

    def apply(operator: str, inputs: Sequence[str]) -> Any:
        name = f"node{len(model.graph.node)}"
        primitive = model.primitives.add(name=f"{operator}:{name}", op_type=operator)
        model.graph.node.add(
            name=name, output=[name], input=inputs, op_type=f"REF::{primitive.name}"
        )
        return name, primitive

    def operand(kind: str, content: Any) -> str:
        if kind == "tuple":
            return str(apply("MakeTuple", [operand(*item) for item in content])[0])
        if kind == "tensor":
            name = f"input{len(shapes)}"
            shapes.append(content)
            model.graph.input.add(name=name).tensor.add(
                dims=content, data_type=mind_ir_pb2.TensorProto.FLOAT
            )
            return name
        name = f"node{len(model.graph.node)}"
        value = model.graph.node.add(name=name, output=[name], op_type="Constant").attribute.add()
        value.name = "value"
        if kind == "number":
            _set_number(value, content)
        else:
            value.type = _Attribute.TUPLE
            for number in content:
                value.values.add(type=_Attribute.INT64, ints=[number])
        return name

    result, primitive = apply("ShapeCalc", [operand(*item) for item in operands])
    primitive.attribute.add().ParseFromString(functor)
    flags = primitive.attribute.add(name="only_depend_shape", type=_Attribute.TUPLE)
    for flag in shapes_only:
        flags.values.add(type=_Attribute.BOOL, ints=[int(flag)])
    model.graph.output.add(name=result)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shapes.mindir")
        path.write_bytes(model.SerializeToString())
        graph = nn.GraphCell(ms.load(str(path)))
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        return _numbers(graph(*(ms.Tensor(np.zeros(shape, np.float32)) for shape in shapes)))
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


def _set_number(attribute: Any, number: int | None) -> None:
    if number is None:
        attribute.type = _Attribute.NONE
    else:
        attribute.type, attribute.i = _Attribute.INT64, number


def _numbers(value: Any) -> Any:
    if isinstance(value, ms.Tensor):
        value = value.asnumpy().tolist()
    return tuple(map(_numbers, value)) if isinstance(value, tuple | list) else value
