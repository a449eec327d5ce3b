"""The bytes that one rank sends in one collective. docs/plans.md has the rules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shardcase.graph.nodes import ITEM_BYTES, PACKING, Model, Node, TensorType, tensor_types
from shardcase.protocol.plan import Uncounted


class UncountableError(Exception):
    def __init__(self, cause: Uncounted) -> None:
        super().__init__(cause)
        self.cause = cause


def bytes_sent(node: Node, model: Model, group: Sequence[int], rank: int) -> int:
    """Raises UncountableError."""
    if node.op not in RULES:
        raise UncountableError("unknown_operator")
    return RULES[node.op](_Call(node, model, group, rank))


def operands(node: Node, model: Model) -> list[TensorType]:
    """What the rank contributes, or for a Receive, what it gets."""
    if node.op == "Receive" or not node.inputs:
        return tensor_types(node.type)
    return tensor_types(model.type_of(node.inputs[0]))


@dataclass(frozen=True)
class _Call:
    node: Node
    model: Model
    group: Sequence[int]
    rank: int

    @property
    def n(self) -> int:
        return len(self.group)

    @property
    def place(self) -> int:
        """The rank's number within the group."""
        if self.rank not in self.group:
            raise UncountableError("not_in_group")
        return self.group.index(self.rank)

    @property
    def operand(self) -> int:
        return _size(operands(self.node, self.model))

    @property
    def result(self) -> int:
        return _size(tensor_types(self.node.type)[:1])

    def is_root(self, attribute: str) -> bool:
        return bool(self.place == self.node.attrs[attribute])

    def splits(self, count: int) -> list[int]:
        """The bytes for each rank. The second operand gives them as numbers of elements."""
        numbers = _constant_numbers(self.node.inputs[1], self.model)
        if len(numbers) != count or min(numbers) < 0:
            raise UncountableError("wrong_splits")
        unit = _item_bytes(operands(self.node, self.model)[0])
        return [number * unit * self.node.attrs.get("block_size", 1) for number in numbers]

    def to_others(self, parts: Sequence[int]) -> int:
        return sum(parts) - parts[self.place]


def _all_gather_v(call: _Call) -> int:
    try:
        own = call.operand
    except UncountableError:
        own = call.splits(call.n)[call.place]
    return (call.n - 1) * own


def _all_to_all_vc(call: _Call) -> int:
    """Row i of the matrix is what rank i sends. The gradient reads it by columns."""
    n, place, matrix = call.n, call.place, call.splits(call.n**2)
    transposed = call.node.attrs.get("transpose")
    return call.to_others(matrix[place::n] if transposed else matrix[place * n : (place + 1) * n])


def _batch_send(call: _Call) -> int:
    sends = list(call.node.attrs["op_types"]).count("isend")
    return _size(operands(call.node, call.model)[:sends]) if sends else 0


def _halo(node: Node, core: TensorType) -> int:
    """Neighbours are listed clockwise from the top; -1 means no neighbour."""
    if min(core.shape) < 0:
        raise UncountableError("dynamic_shape")
    *leading, height, width = core.shape
    top, bottom, left, right = node.attrs["send_lens"]
    rows = (top, top, height, bottom, bottom, bottom, height, top)
    columns = (width, right, right, right, width, left, left, left)
    sides = zip(node.attrs["send_rank_ids"], rows, columns, strict=True)
    elements: int = sum(high * wide for peer, high, wide in sides if peer != -1)
    return math.prod(leading) * elements * _item_bytes(core)


RULES: dict[str, Callable[[_Call], int]] = {
    "AllGather": lambda c: (c.n - 1) * c.operand,
    "AllGatherMatmul": lambda c: (c.n - 1) * c.operand,
    "AllGatherV": _all_gather_v,
    "AllReduce": lambda c: 2 * (c.n - 1) * c.operand // c.n,
    "AlltoAll": lambda c: (c.n - 1) * c.operand // c.n,
    "AlltoAllV": lambda c: c.to_others(c.splits(c.n)),
    "AlltoAllVC": _all_to_all_vc,
    "Barrier": lambda c: 0,
    "BatchISendIRecv": _batch_send,
    "Broadcast": lambda c: c.operand if c.n > 1 else 0,
    "CollectiveGather": lambda c: 0 if c.is_root("dest_rank") else c.operand,
    "CollectiveScatter": lambda c: (c.n - 1) * c.operand // c.n if c.is_root("src_rank") else 0,
    "MatmulAllReduceAddRmsNorm": lambda c: 2 * (c.n - 1) * c.result // c.n,
    "MatmulReduceScatter": lambda c: (c.n - 1) * c.result,
    "NeighborExchange": lambda c: c.operand if c.node.attrs["send_rank_ids"] else 0,
    "NeighborExchangeV2": lambda c: _halo(c.node, operands(c.node, c.model)[0]),
    "NeighborExchangeV2Grad": lambda c: _halo(c.node, tensor_types(c.node.type)[0]),
    "Receive": lambda c: 0,
    "Reduce": lambda c: 0 if c.is_root("dest_rank") else c.operand,
    "ReduceScatter": lambda c: (c.n - 1) * c.operand // c.n,
    "ReduceScatterV": lambda c: c.to_others(c.splits(c.n)),
    "Send": lambda c: c.operand,
}


def _constant_numbers(name: str, model: Model) -> list[int]:
    if name in model.constants:
        numbers = np.ravel(model.constants[name])
        if numbers.dtype.kind in "iu":
            return [int(number) for number in numbers]
    elif node := model.nodes.get(name):
        if node.op in PACKING:
            return [number for item in node.inputs for number in _constant_numbers(item, model)]
        if node.op in ("Depend", "Reshape", "TupleToTensor", "TensorToTuple"):
            return _constant_numbers(node.inputs[0], model)
    raise UncountableError("computed_splits")


def _size(tensors: Sequence[TensorType]) -> int:
    if not tensors:
        raise UncountableError("unknown_type")
    if any(size < 0 for tensor in tensors for size in tensor.shape):
        raise UncountableError("dynamic_shape")
    return sum(math.prod(tensor.shape) * _item_bytes(tensor) for tensor in tensors)


def _item_bytes(tensor: TensorType) -> int:
    if tensor.dtype not in ITEM_BYTES:
        raise UncountableError("unknown_type")
    return ITEM_BYTES[tensor.dtype]
