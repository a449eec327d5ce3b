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

from shardcase.graph.nodes import Node

_Attribute = mind_ir_pb2.AttributeProto


def shape_calc(node: Node, operands: Sequence[Any]) -> Any:
    shapes_only = node.attrs["only_depend_shape"]
    described = tuple(map(_described, operands, shapes_only))
    several = isinstance(node.type, tuple) and any(isinstance(item, tuple) for item in node.type)
    count = len(node.type) if several and isinstance(node.type, tuple) else None
    return _calculated(node.attrs["functor"].data, tuple(shapes_only), described, count)


def _described(value: Any, shape_only: bool) -> Any:
    if isinstance(value, np.ndarray):
        return ("tensor", value.shape) if shape_only else ("numbers", tuple(value.ravel().tolist()))
    if not isinstance(value, tuple):
        return "number", value
    if any(isinstance(item, np.ndarray) for item in value):
        return "tuple", tuple(_described(item, shape_only) for item in value)
    return "numbers", value


@lru_cache(maxsize=1024)
def _calculated(
    functor: bytes, shapes_only: tuple[bool, ...], operands: tuple[Any, ...], count: int | None
) -> Any:
    """Returns one shape, or a tuple of `count` shapes."""
    graph = _Graph()
    result = graph.apply("ShapeCalc", *(graph.operand(*item) for item in operands))
    attributes = graph.model.primitives[-1].attribute
    attributes.add().ParseFromString(functor)
    flags = attributes.add(name="only_depend_shape", type=_Attribute.TUPLE)
    for flag in shapes_only:
        flags.values.add(type=_Attribute.BOOL, ints=[int(flag)])
    shapes = [result]
    if count is not None:
        indices = [graph.operand("number", index) for index in range(count)]
        shapes = [graph.apply("TupleGetItem", result, index) for index in indices]
    # A graph can't return an empty tuple, so each shape gets a number in front.
    padded = [graph.apply("SequenceAdd", graph.operand("numbers", (0,)), item) for item in shapes]
    found = tuple(
        tuple(map(int, shape[1:])) for shape in graph.run(graph.apply("MakeTuple", *padded))
    )
    return found[0] if count is None else found


class _Graph:
    def __init__(self) -> None:
        self.model = mind_ir_pb2.ModelProto(
            ir_version="1.1",
            producer_name="MindSpore",
            model_version=ms.__version__,
            little_endian=True,
            mind_ir_version=3,
        )
        self.model.graph.name = "shapes"
        self._inputs: list[Any] = []

    def apply(self, operator: str, *inputs: str) -> str:
        primitive = f"{operator}:{len(self.model.primitives)}"
        self.model.primitives.add(name=primitive, op_type=operator)
        return str(self._node(f"REF::{primitive}", inputs).name)

    def operand(self, kind: str, content: Any) -> str:
        if kind == "tuple":
            return self.apply("MakeTuple", *(self.operand(*item) for item in content))
        if kind == "tensor":
            given = self.model.graph.input.add(name=f"input{len(self._inputs)}")
            given.tensor.add(dims=content, data_type=mind_ir_pb2.TensorProto.FLOAT)
            self._inputs.append(ms.Tensor(np.zeros(content, np.float32)))
            return str(given.name)
        node = self._node("Constant", ())
        if kind == "numbers":
            items = node.attribute.add(name="value", type=_Attribute.TUPLE).values
            for number in content:
                items.add(type=_Attribute.INT64, ints=[int(number)])
        elif content is None:
            node.attribute.add(name="value", type=_Attribute.NONE)
        else:
            node.attribute.add(name="value", type=_Attribute.INT64, i=int(content))
        return str(node.name)

    def run(self, output: str) -> Any:
        self.model.graph.output.add(name=output)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "shapes.mindir")
            path.write_bytes(self.model.SerializeToString())
            cell = nn.GraphCell(ms.load(str(path)))
        ms.set_context(mode=ms.GRAPH_MODE)
        try:
            return cell(*self._inputs)
        finally:
            ms.set_context(mode=ms.PYNATIVE_MODE)

    def _node(self, operator: str, inputs: Sequence[str]) -> Any:
        name = f"node{len(self.model.graph.node)}"
        return self.model.graph.node.add(name=name, output=[name], input=inputs, op_type=operator)
