"""The FLOPs of matrix products, convolutions and attention. A multiply-add is 2."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import prod
from typing import Any

from shardcase.graph.back_end import type_on_device
from shardcase.graph.nodes import ITEM_BYTES, Model, Node, Shape, tensor_types
from shardcase.protocol.plan import WHY_UNCOUNTED

# The names of operators that multiply matrices. Without a rule, such a node is not counted as 0.
_MULTIPLIES = re.compile(
    r"(?i:matmul)|Conv(?!ert)|Attention(?!Mask|Update)|Einsum|Gmm|FFN|LSTM|GRU|RNN|^Mla"
)


class UnknownFlopsError(Exception):
    """The text says why."""


@dataclass(frozen=True)
class Product:
    flops: int
    unmasked: int
    """Without the blocks that a causal mask lets the kernel skip."""
    half: bool
    """Whether the operands have 16 bits or fewer."""


def product_of(node: Node, model: Model) -> Product | None:
    """None if the node multiplies no matrices. Raises UnknownFlopsError."""
    if node.op not in _RULES:
        if _multiplies(node.op):
            raise UnknownFlopsError(f"shardcase does not know the FLOPs of {node.op}")
        return None
    call = _Operands(node, model)
    flops = _RULES[node.op](call)
    first = tensor_types(type_on_device(node.inputs[0], model))
    half = bool(first) and ITEM_BYTES.get(first[0].dtype, 1) <= 2
    return Product(flops, flops // 2 if _is_causal(call) else flops, half)


@cache
def _multiplies(op: str) -> bool:
    return bool(_MULTIPLIES.search(op))


@dataclass(frozen=True)
class _Operands:
    node: Node
    model: Model

    def __getitem__(self, index: int) -> Shape:
        return self.shapes(index)[0]

    def shapes(self, index: int | None) -> list[Shape]:
        """Those of the tensors in one operand, or with None in the result."""
        type_ = self.node.type if index is None else self.model.type_of(self.node.inputs[index])
        shapes = [tensor.shape for tensor in tensor_types(type_)]
        if not shapes or any(size < 0 for shape in shapes for size in shape):
            raise UnknownFlopsError(WHY_UNCOUNTED["dynamic_shape"])
        return shapes

    @property
    def result(self) -> Shape:
        return self.shapes(None)[0]

    def setting(self, name: str) -> Any:
        """An operand that is a constant, or an attribute. None if it is neither."""
        names = self.node.primitive.operand_names[: len(self.node.inputs)]
        if name in names:
            return self.model.constants.get(self.node.inputs[names.index(name)])
        return self.node.attrs.get(name)


def _product(call: _Operands, left: int = 0) -> int:
    return 2 * prod(call.result) * call[left][-1]


def _product_with_transposes(call: _Operands) -> int:
    """The left matrix has the rows of the result and the summed dimension, in either order."""
    rows = call.result[-2]
    return rows and 2 * prod(call.result) * prod(call[0][-2:]) // rows


def _rows_times_columns(call: _Operands, left: int = 0) -> int:
    """Each element on the left meets each column, however the rows are grouped or summed."""
    pairs = zip(call.shapes(left), call.shapes(None), strict=False)
    return sum(2 * prod(operand) * result[-1] for operand, result in pairs)


def _feed_forward(call: _Operands) -> int:
    return 2 * prod(call[0][:-1]) * (prod(call[1][-2:]) + prod(call[2][-2:]))


def _convolution(outputs: Shape, weight: Shape) -> int:
    return 2 * prod(outputs) * prod(weight[1:])


def _any_convolution(call: _Operands) -> int:
    return _convolution(call[0] if call.setting("transposed") else call.result, call[1])


def _convolution_gradients(call: _Operands) -> int:
    wanted = sum(map(bool, (call.setting("output_mask") or (1, 1))[:2]))
    return wanted * _convolution(call[1 if call.setting("transposed") else 0], call[2])


# Where the length of the sequence stands in the key's shape, by MindSpore's number for the layout:
# BSH, BNSD, SBH, BSND, NSD, SH and BNSD_BSND.
_SEQUENCE_AXIS = {0: 1, 1: 2, 2: 0, 3: 1, 6: 1, 7: 0, 8: 2}


def _attention(call: _Operands, with_keys: int = 1, with_values: int = 1) -> int:
    """So many products of the size of query times key, and of scores times value."""
    query, key, value = call[0], call[1], call[2]
    axis = _SEQUENCE_AXIS.get(call.setting("input_layout"))
    work = prod(query[1:]) * _packed_pairs(call) if axis is None else prod(query) * key[axis]
    return key[-1] and 2 * work * (with_keys * key[-1] + with_values * value[-1]) // key[-1]


def _packed_pairs(call: _Operands) -> int:
    """The pairs of a query and a key, if the sequences lie end to end along the first axis."""
    lengths = []
    for name in ("actual_seq_qlen", "actual_seq_kvlen"):
        if not isinstance(ends := call.setting(name), tuple | list):
            raise UnknownFlopsError(
                f"the lengths of the sequences in {call.node.op} are only known when the step runs"
            )
        lengths.append([end - start for start, end in pairwise((0, *ends))])
    return sum(queries * keys for queries, keys in zip(*lengths, strict=False))


def _is_causal(call: _Operands) -> bool:
    mode = call.setting("sparse_mode")
    return mode in (2, 3) or (mode in (0, 4) and call.setting("next_tokens") == 0)


_RULES: dict[str, Callable[[_Operands], int]] = {
    name: rule
    for names, rule in {
        "MatMul BatchMatMul QuantBatchMatmul WeightQuantBatchMatmul InplaceMatmulAdd": (
            _product_with_transposes
        ),
        "MatMulExt BatchMatMulExt Mm Mv Dot Vdot Dense QuantMatmul": _product,
        "Addmm Addmv Baddbmm InplaceAddmm": lambda c: _product(c, left=1),
        "Addbmm": lambda c: _rows_times_columns(c, left=1),
        "GroupedMatmul GroupedMatmulV2 GroupedMatmulV4 InplaceGroupedMatmulAdd": (
            _rows_times_columns
        ),
        "MatmulReduceScatter MatmulAllReduceAddRmsNorm": _rows_times_columns,
        "AllGatherMatmul": lambda c: 2 * c.result[0] * prod(c[1]),
        "FFNExt": _feed_forward,
        "Conv2D Conv3D Conv1DExt Conv2DExt Conv3DExt Convolution ConvolutionStr": _any_convolution,
        "Conv1DPadding Conv2DPadding Conv3DPadding": _any_convolution,
        "Conv2DBackpropInput Conv2DTranspose Conv3DTranspose ConvTranspose2D": (
            lambda c: _convolution(c[0], c[1])
        ),
        "Conv3DBackpropInput": lambda c: _convolution(c[1], c[0]),
        "Conv2DBackpropFilter": lambda c: _convolution(c[0], c.result),
        "Conv3DBackpropFilter": lambda c: _convolution(c[1], c.result),
        "ConvolutionGrad ConvolutionStrGrad": _convolution_gradients,
        "FlashAttentionScore PromptFlashAttention SpeedFusionAttention": _attention,
        # The gradient computes the scores again.
        "FlashAttentionScoreGrad SpeedFusionAttentionGrad": lambda c: _attention(c, 3, 2),
    }.items()
    for name in names.split()
}
