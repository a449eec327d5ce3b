"""Finds a number that the ranks compare with a limit, and that one device does not have.

While a gradient's norm is below the limit, clipping changes nothing, and a wrong norm would pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardcase.evaluate.interpreter import Kernels
from shardcase.evaluate.values import Array, read
from shardcase.graph.nodes import Node

_CHOOSING = frozenset(
    {"Greater", "GreaterEqual", "Less", "LessEqual", "Maximum", "Minimum", "Select", "ReLU"}
    | {"ClampScalar", "ClampTensor", "ClipByValue", "GreaterEqualScalar"}
)
_MOST_ELEMENTS = 256
"""No larger tensor has slices of one element, since there are no more ranks than this."""


@dataclass(frozen=True)
class UnknownNumber:
    node: Node
    value: float
    others: Sequence[float]
    """The numbers that one device has at the same kind of operator, and the ranks do not."""


class Choices:
    """Kernels that note the small float operands of the operators that choose between values."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._seen: list[tuple[Node, Array]] = []

    def __call__(self, node: Node, operands: Sequence[Any]) -> Any:
        if node.op == "ClipByNorm":  # it works out the norm itself
            self._seen.append((node, np.ravel(np.linalg.norm(read(operands[0]).ravel()))))
        elif node.op in _CHOOSING and not node.backward:
            tensors = [item for item in read(operands) if isinstance(item, np.ndarray)]
            if all(item.size <= _MOST_ELEMENTS for item in tensors):
                self._seen += [(node, item.ravel()) for item in tensors if item.dtype.kind == "f"]
        return self._kernels(node, operands)

    def unknown_to(self, one_device: "Choices", rtol: float) -> UnknownNumber | None:
        """The first single number that these kernels have seen, and one device's have not."""
        for node, values in self._seen:
            if values.size == 1 and not one_device._has_seen(values[0], rtol):
                theirs = (x for at, x in one_device._seen if at.op == node.op and x.size == 1)
                others = [float(x[0]) for x in theirs if not self._has_seen(x[0], rtol)]
                return UnknownNumber(node, float(values[0]), others)
        return None

    def _has_seen(self, value: float, rtol: float) -> bool:
        return any(np.isclose(x, value, rtol, 0, equal_nan=True).any() for _, x in self._seen)
