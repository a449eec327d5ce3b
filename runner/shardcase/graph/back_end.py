"""What the back end makes of a node: whether it runs a kernel, and where the results are stored."""

import math
import re
from functools import cache

from shardcase.graph.communication import MARKERS
from shardcase.graph.nodes import (
    ITEM_BYTES,
    PLUMBING,
    Model,
    Monad,
    Node,
    TensorType,
    Type,
    tensor_types,
)
from shardcase.protocol.plan import WHY_UNCOUNTED

_WITHOUT_KERNEL = PLUMBING | MARKERS | {"Partial", "Switch", "SwitchLayer", "StopGradient"}

RESHAPES = frozenset({"Reshape", "ReshapeExt", "ExpandDims", "Squeeze", "Flatten", "FlattenGrad"})
"""They share the memory of a kernel's own result, and copy any other operand."""

_WRITES_IN_PLACE = re.compile(
    r"Assign\w*|Inplace\w+|(Sparse)?Apply\w+|Fused(Ada|Cast|Sparse|Weight)\w+|Adam|AdamW|SGD|Lamb"
    r"|AdamWeightDecay|Scatter\w+|IndexAdd|KVCacheScatterUpdate|ReshapeAndCache"
)
_BLOCK = 512  # the memory pool hands out multiples of this


def is_kernel(node: Node) -> bool:
    """A call counts as one."""
    return node.op not in _WITHOUT_KERNEL


def is_view(node: Node) -> bool:
    """Only these operators are views. Transpose, StridedSlice and Split copy."""
    return node.op.endswith("View")


def writes_in_place(node: Node, model: Model) -> bool:
    """Some operators have such a name and give a new tensor. They take no token for the order."""
    if not _may_write_in_place(node.op):
        return False
    last = node.inputs[-1]
    if last in model.constants:
        return isinstance(model.constants[last], Monad)
    return model.type_of(last) is None


@cache
def _may_write_in_place(op: str) -> bool:
    return bool(_WRITES_IN_PLACE.fullmatch(op))


def type_on_device(name: str, model: Model) -> Type:
    if model.constant_type and name in model.constants:
        return model.constant_type(name)
    return model.type_of(name)


def tensor_bytes(tensor: TensorType) -> int | None:
    """None if the shape is dynamic, or if we don't know the size of the type."""
    if tensor.dtype not in ITEM_BYTES or min(tensor.shape, default=0) < 0:
        return None
    return math.prod(tensor.shape) * ITEM_BYTES[tensor.dtype]


def result_bytes(node: Node, index: int, tensor: TensorType) -> int | None:
    size = tensor_bytes(tensor)
    if size and node.op == "Dropout" and index == 1:  # the back end keeps the mask as bits
        return -(-math.prod(tensor.shape) // 8)
    return size


def workspace_bytes(node: Node, model: Model) -> int:
    """What a kernel needs beside its operands and results, while it runs.

    The graph does not show it, and published peaks show it for one operator. On an Ascend 910, a
    BatchMatMul in float32 takes 16-bit copies of its operands, and a second result. We have no
    figure for the later chips, so we count it there too: a peak that is too low costs more.
    """
    if node.op != "BatchMatMul" or not isinstance(node.type, TensorType):
        return 0
    operands = [
        item for name in node.inputs[:2] for item in tensor_types(type_on_device(name, model))
    ]
    if any(tensor.dtype != "float32" for tensor in operands):
        return 0
    copies = sum(tensor_bytes(tensor) or 0 for tensor in operands) // 2
    return copies + (tensor_bytes(node.type) or 0)


def allocated(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def why_unsized(tensor: TensorType) -> str:
    """Why `tensor_bytes` is None."""
    if tensor.dtype in ITEM_BYTES:
        return WHY_UNCOUNTED["dynamic_shape"]
    return f"shardcase does not know the size of the type {tensor.dtype}"
