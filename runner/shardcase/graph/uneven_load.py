"""Sizes for the dynamic dimensions that come from collectives, such as the tokens of an expert.

What an AlltoAllV brings depends on the data. But the ranks of a group receive together what they
send together. So with an even load a rank gets as much as it sends, and at worst all of it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from shardcase.graph.back_end import RESHAPES, type_on_device
from shardcase.graph.calls import DryRun, Function, Run
from shardcase.graph.nodes import Graph, Model, Node, Shape, TensorType, Type, tensor_types
from shardcase.protocol.plan import Collective

EXCHANGES = frozenset({"AlltoAllV", "AlltoAllVC"})
_SELECTS = frozenset({"NonZero", "MaskedSelect"})
_SIZED_BY_LAST_OPERAND = re.compile(r"IndexSelect|Gather\w*|UnsortedSegment\w+")
# Any other operator gives its result the dynamic dimension that its operands have.
_CHANGES_A_SIZE = re.compile(
    r"Concat|Tile|Repeat|Pad|Slice|Split|Chunk|Narrow|[Rr]ange|Unique|NonZero|MaskedSelect|TopK"
    r"|Resize|Upsample|Conv|Pool|^Scalar(?!To)|^Size$|^Segment"
)


@dataclass(frozen=True)
class _Size:
    """The one dynamic dimension of a tensor, or of a shape that was taken from a tensor."""

    even: int
    growth: int
    """How many times larger it is at worst."""
    shape: Shape | None = None
    """The whole shape, for a tensor whose type has several dynamic dimensions."""


@dataclass(eq=False)
class _Static:
    """Any other result. Two operands are the same value if they are the same object."""

    gathered_from: int = 0
    """The number of ranks whose elements it holds, if an AllGather has brought them."""


@dataclass(frozen=True)
class EvenLoad:
    model: Model
    """With the sizes of an even load, as far as they follow from the collectives."""
    collectives: Mapping[Node, Collective]
    growth: Mapping[str, int] = field(default_factory=dict)
    """By the name of each node that got a size, how many times larger it is at worst."""


def at_even_load(model: Model, collectives: Mapping[Node, Collective]) -> EvenLoad:
    if not any(node.op in EXCHANGES and _is_dynamic(node.type) for node in collectives):
        return EvenLoad(model, collectives)
    sizing = _Sizing(model, collectives)

    def sized(node: Node) -> Node:
        if (type_ := sizing.types.get(node.name)) is None:
            return node
        return replace(node, read_type=lambda: type_)

    def with_inputs(graph: Graph) -> Graph:
        inputs = (replace(i, type=sizing.types.get(i.name, i.type)) for i in graph.inputs)
        return replace(graph, inputs=tuple(inputs))

    functions = {name: with_inputs(graph) for name, graph in model.functions.items()}
    model = replace(model, functions=functions).with_nodes(sized)
    moved = {model.nodes[node.name]: item for node, item in collectives.items()}
    return EvenLoad(model, moved, sizing.growth)


class _Sizing(DryRun):
    """A node gets the sizes of its first execution: the copies of a graph have the same shapes."""

    def __init__(self, model: Model, collectives: Mapping[Node, Collective]) -> None:
        super().__init__(model)
        self.types: dict[str, Type] = {}
        self.growth: dict[str, int] = {}
        self._collectives = collectives
        self._results: dict[Graph, Any] = {}
        self._sent_with: dict[tuple[_Static, ...], int] = {}
        """For the split sizes of each exchange, the growth of what was sent."""
        for _node in self.start((), {}):
            pass

    def enter(self, function: Function, arguments: Sequence[Any]) -> Run:
        graph = function.graph
        if graph not in self._results:
            for item, value in zip(graph.inputs, (*function.bound, *arguments), strict=False):
                self._note(item.name, item.type, value)
            self._results[graph] = yield from super().enter(function, arguments)
        return self._results[graph]

    def call(self, node: Node, callee: Any, operands: list[Any]) -> Run:
        value = yield from super().call(node, callee, operands)
        return self._note(node.name, node.type, value)

    def apply(self, node: Node, operands: list[Any]) -> Run:
        value = yield from super().apply(node, operands)
        return self._note(node.name, node.type, value)

    def _note(self, name: str, type_: Type, value: Any) -> Any:
        if (sizes := _sizes([value])) and _is_dynamic(type_):
            self.types[name] = _filled(type_, value)
            self.growth[name] = max(size.growth for size in sizes)
        return value

    def result(self, node: Node, operands: list[Any]) -> _Size | _Static | None:
        """None for a dynamic result that we can't size."""
        results, sizes = tensor_types(node.type), _sizes(operands)
        if results and not _is_dynamic(node.type):
            return _Static(self._gathered_from(node, operands))
        tensors = [tensor for name in node.inputs for tensor in self._tensors(name)]
        if any(map(_is_dynamic, tensors)):
            return None
        if results and (node.op in RESHAPES or node.op in EXCHANGES or node.op in _SELECTS):
            return self._by_elements(node, operands, results[0], prod(tensors[0].shape))
        if node in self._collectives or _CHANGES_A_SIZE.search(node.op):
            return None
        if not sizes:
            return None if results else _Static()
        if _SIZED_BY_LAST_OPERAND.fullmatch(node.op):
            return sizes[-1]
        if node.op.startswith("Inplace"):
            return sizes[0]
        if node.op == "ReduceSum" and node.inputs[1] not in self.model.constants:
            # The gradient of a broadcast. Its axes are computed, and mostly there are none.
            return replace(sizes[0], shape=tensors[0].shape)
        agree = all(size.even == sizes[0].even for size in sizes)
        return max(sizes, key=lambda size: size.growth) if agree else None

    def _by_elements(
        self, node: Node, operands: list[Any], result: TensorType, elements: int
    ) -> _Size | None:
        growth = operands[0].growth if isinstance(operands[0], _Size) else 1
        if node.op in _SELECTS:
            # Of what the whole group has sent, a rank selects its own share.
            mask = operands[0 if node.op == "NonZero" else 1]
            ranks = mask.gathered_from if isinstance(mask, _Static) else 0
            return _Size(elements // ranks, ranks) if ranks else None
        if node.op in RESHAPES and (wanted := _sizes(operands[1:])):  # another tensor's shape
            return wanted[0]
        if node.op in EXCHANGES:
            growth = self._growth_after(node, operands, growth)
        fixed = prod(size for size in result.shape if size >= 0)
        return _Size(elements // fixed, growth) if fixed else None

    def _growth_after(self, node: Node, operands: list[Any], growth: int) -> int:
        """An exchange with the split sizes swapped brings back what the first one has sent."""
        splits = tuple(item for item in operands[1:3] if isinstance(item, _Static))
        if len(splits) == 2:
            if splits[::-1] in self._sent_with:
                return self._sent_with[splits[::-1]]
            self._sent_with.setdefault(splits, growth)
        return growth * len(self._collectives[node].ranks)

    def _gathered_from(self, node: Node, operands: list[Any]) -> int:
        if node.op == "AllGather":
            return len(self._collectives[node].ranks)
        if not operands or not isinstance(operands[0], _Static) or not operands[0].gathered_from:
            return 0
        tensors = (*self._tensors(node.inputs[0]), *tensor_types(node.type))
        same_elements = len({prod(tensor.shape) for tensor in tensors}) == 1
        return operands[0].gathered_from if same_elements else 0

    def _tensors(self, name: str) -> list[TensorType]:
        return tensor_types(self.types.get(name) or type_on_device(name, self.model))


def _is_dynamic(type_: Type) -> bool:
    return any(size < 0 for tensor in tensor_types(type_) for size in tensor.shape)


def _sizes(values: Sequence[Any]) -> list[_Size]:
    found = []
    for value in values:
        if isinstance(value, tuple):
            found += _sizes(value)
        elif isinstance(value, _Size):
            found.append(value)
    return found


def _filled(type_: Type, value: Any) -> Type:
    if isinstance(type_, tuple):
        values = value if isinstance(value, tuple) else (value,) * len(type_)
        return tuple(map(_filled, type_, values)) if len(values) == len(type_) else type_
    if type_ and isinstance(value, _Size) and type_.shape.count(-1) == 1:
        return replace(type_, shape=tuple(value.even if n == -1 else n for n in type_.shape))
    if type_ and isinstance(value, _Size) and value.shape and _is_dynamic(type_):
        return replace(type_, shape=value.shape)
    return type_
