"""One step as the device runs it: its kernels in order, and how long each buffer lives."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count, repeat
from typing import Any, Literal

from shardcase.graph import back_end
from shardcase.graph.calls import DryRun, Function, Run, functions_in
from shardcase.graph.communication import MARKERS
from shardcase.graph.device_order import in_device_order
from shardcase.graph.nodes import Model, Node, TensorType, Type, tensor_types
from shardcase.protocol.costs import MemoryPart

LOOP = "the step has a loop, whose rounds are only known when it runs"
_COPIES = back_end.RESHAPES | {"AllGather", "Cast", "Concat", "Split", "TensorMove", "Transpose"}


@dataclass(frozen=True, eq=False)
class Allocation:
    """What a buffer holds. All executions of a node share one for each result."""

    tensor: TensorType
    bytes: int | None
    op: str
    origin: Node | str | None
    """The node that computes it, or the name of the parameter or input."""


@dataclass(slots=True, eq=False)
class Buffer:
    allocation: Allocation
    part: MemoryPart
    first: int = 0
    last: int = 0
    """The places, among the step's kernels, of the first and the last one that need it."""
    is_weight: bool = False
    """Whether it is a parameter or a constant, or a copy of one in another type or layout."""
    stays: bool = False
    """Whether it is there before and after the step."""


@dataclass(frozen=True, slots=True)
class _Borrowed:
    """A view of a buffer, or the result of an operator that has written into it."""

    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Kernel:
    """What all executions of a node have in common."""

    node: Node
    storage: Literal["new", "reshape", "view", "in_place", "none"]
    results: tuple[Allocation, ...]
    part: MemoryPart | None
    """The part of the memory that its results belong to. None if the operands decide."""
    workspace: Allocation | None = None


@dataclass(frozen=True, slots=True)
class StreamWait:
    """The device waits for a collective, which runs on a stream of its own."""

    number: int
    """The collective's place among those of the step."""


class DeviceRun(DryRun):
    """A value is a Buffer, a _Borrowed one, or one of the values of a DryRun."""

    def __init__(
        self, model: Model, collectives: Collection[Node], held: dict[str, Buffer]
    ) -> None:
        """`held` has the buffers of the inputs and parameters, by their names in the graph."""
        order = in_device_order(model, collectives)
        super().__init__(order.model)
        self.buffers = list(held.values())
        self.events: list[Kernel | StreamWait] = []
        self.side_branches: list[range] = []
        """The events of the branches that are not the longest of their `if`."""
        self.length = 0
        """How many kernels have run."""
        self._waits, self._collectives = order.waits, collectives
        self._kernels: dict[Node, Kernel] = {}
        self._constants: dict[str, Buffer | None] = {}
        self._numbers = count()
        self._in_flight: dict[Node, tuple[int, list[Buffer]]] = {}
        inputs = [held.get(item.name) for item in model.main.inputs]
        for _node in self._whole_step(inputs, held):
            pass

    def _whole_step(self, inputs: Sequence[Buffer | None], held: dict[str, Buffer]) -> Run:
        result = yield from self.start(inputs, held)
        for buffer in _buffers([result]):
            buffer.last = self.length

    def enter(self, function: Function, arguments: Sequence[Any]) -> Run:
        outer, self._in_flight = self._in_flight, {}
        result = yield from super().enter(function, arguments)
        self._wait_for(list(self._in_flight))
        self._in_flight = outer
        return result

    def look_up(self, name: str, values: ChainMap[str, Any]) -> Any:
        if name not in self._constants:
            if name not in self.model.constants:
                return values.get(name)
            self._constants[name] = self._constant(name)
        return self._constants[name]

    def _constant(self, name: str) -> Buffer | None:
        tensor = back_end.type_on_device(name, self.model)
        if not isinstance(tensor, TensorType):
            return None
        allocation = Allocation(tensor, back_end.tensor_bytes(tensor), "Constant", None)
        self.buffers.append(Buffer(allocation, "other", is_weight=True, stays=True))
        return self.buffers[-1]

    def call(self, node: Node, callee: Any, operands: list[Any]) -> Run:
        """Runs the branches of an `if` one after the other, and goes on with the longest."""
        self._wait_for(self._waits.get(node, ()))
        branches = []
        for function in functions_in(callee):
            start = len(self.events)
            result = yield from self.call_one(node, function, operands)
            branches.append((range(start, len(self.events)), result))
        branches.sort(key=lambda branch: -len(branch[0]))
        self.side_branches += [events for events, _ in branches[1:]]
        return next((result for _, result in branches if result is not None), None)

    def apply(self, node: Node, operands: list[Any]) -> Run:
        if not back_end.is_kernel(node):
            if node.op in MARKERS:
                return operands[0]
            return (yield from super().apply(node, operands))
        if node in self._waits:
            self._wait_for(self._waits[node])
        kernel = self._kernels.get(node) or self._kernels.setdefault(node, self._kernel(node))
        read = _buffers(operands)
        for buffer in read:
            buffer.last = self.length
        first = operands[0] if operands else None
        if kernel.storage == "reshape" and isinstance(first, Buffer) and not first.stays:
            return first
        if kernel.storage == "view":
            return _shaped(node.type, repeat(_Borrowed(read[0]) if read else None))
        self.events.append(kernel)
        if kernel.storage == "in_place":
            results: list[Any] = [_written(result.tensor, read) for result in kernel.results]
            made = []
        else:
            results = made = self._allocate(kernel, read)
        if node in self._collectives:
            self._in_flight[node] = next(self._numbers), read + made
        self.length += 1
        return _shaped(node.type, iter(results))

    def _allocate(self, kernel: Kernel, read: list[Buffer]) -> list[Buffer]:
        part, now = kernel.part, self.length
        if part is None:  # what scales, clips or sends a gradient gives a gradient
            part = "gradients" if any(item.part == "gradients" for item in read) else "activations"
        is_weight = kernel.node.op in _COPIES and all(item.is_weight for item in read)
        if is_weight and part == "activations":
            part = "other"
        made = [Buffer(result, part, now, now, is_weight) for result in kernel.results]
        self.buffers += made
        if kernel.workspace:
            self.buffers.append(Buffer(kernel.workspace, "other", now, now))
        return made

    def _wait_for(self, collectives: Iterable[Node]) -> None:
        """Only now does the pool know that the other stream has finished with the buffers."""
        for node in collectives:
            number, buffers = self._in_flight.pop(node)
            self.events.append(StreamWait(number))
            for buffer in buffers:
                buffer.last = max(buffer.last, self.length - 1)

    def _kernel(self, node: Node) -> Kernel:
        results = tuple(
            Allocation(tensor, back_end.result_bytes(node, index, tensor), node.op, node)
            for index, tensor in enumerate(tensor_types(node.type))
        )
        part: MemoryPart | None = None
        if node.runs_again:
            part = "activations"
        elif node.backward:
            part = "gradients"
        elif in_optimizer(node) or node.op == "GetNext":
            part = "other"
        if node.op == "Send":
            return Kernel(node, "none", (), part)
        if node.op in back_end.RESHAPES:
            return Kernel(node, "reshape", results, part)
        if back_end.is_view(node):
            return Kernel(node, "view", results, part)
        if back_end.writes_in_place(node, self.model):
            return Kernel(node, "in_place", results, part)
        if size := back_end.workspace_bytes(node, self.model):
            workspace = Allocation(TensorType((size,), "uint8"), size, "Workspace", node)
            return Kernel(node, "new", results, part, workspace)
        return Kernel(node, "new", results, part)


def in_optimizer(node: Node) -> bool:
    return "optimizer-" in node.scope


def _buffers(values: Iterable[Any]) -> list[Buffer]:
    found = []
    for value in values:
        if isinstance(value, Buffer):
            found.append(value)
        elif isinstance(value, tuple):
            found += _buffers(value)
        elif isinstance(value, _Borrowed):
            found.append(value.buffer)
    return found


def _written(result: TensorType, operands: list[Buffer]) -> _Borrowed | None:
    """The operand that a result stands for: the first of its type, or else the first of all."""
    alike = (buffer for buffer in operands if buffer.allocation.tensor == result)
    return _Borrowed(next(alike, operands[0])) if operands else None


def _shaped(type_: Type, values: Any) -> Any:
    """The values, one for each tensor, nested as the type is."""
    if isinstance(type_, tuple):
        return tuple(_shaped(item, values) for item in type_)
    return next(values, None) if type_ else None
