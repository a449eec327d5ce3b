"""The FLOPs of a step, and its work in the order that the step time is estimated from."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

from shardcase.graph import traffic
from shardcase.graph.back_end import tensor_bytes, type_on_device, why_unsized
from shardcase.graph.execution import LOOP, DeviceRun, Kernel, StreamWait
from shardcase.graph.flops import UnknownFlopsError, product_of
from shardcase.graph.nodes import Node, TensorType, tensor_types
from shardcase.graph.uneven_load import EXCHANGES
from shardcase.protocol.costs import COMPUTE, START, WAIT, Stretch, Transfer, Work
from shardcase.protocol.plan import WHY_UNCOUNTED, Collective

T = TypeVar("T")

# They read no more of an operand than they write, however large the table or tensor is.
_READ_A_PART = frozenset(
    {"Gather", "GatherD", "GatherNd", "Embedding", "EmbeddingLookup", "IndexSelect", "Index"}
    | {"StridedSlice", "Slice", "SliceExt", "Narrow", "SelectExt"}
)


class WorkCounter:
    """`flops` is None if they can't be counted. `work` then says why."""

    def __init__(
        self, run: DeviceRun, collectives: Mapping[Node, Collective], devices: int
    ) -> None:
        self._model, self._collectives = run.model, collectives
        self._reasons: dict[str, None] = {LOOP: None} if run.has_loops else {}
        self._even_load = False
        skipped = {index for branch in run.side_branches for index in branch}
        taken = Counter(event for index, event in enumerate(run.events) if index not in skipped)
        self.flops: int | None = None if run.has_loops else 0
        self._costs = {
            kernel: self._cost(kernel, times)
            for kernel, times in taken.items()
            if isinstance(kernel, Kernel)
        }
        self._transfers = {
            kernel: self._transfer(kernel.node)
            for kernel in self._costs
            if kernel.node in collectives
        }
        if self._reasons:
            self.work = Work(
                devices, why_unknown="; ".join(self._reasons), even_load=self._even_load
            )
        else:
            self.work = self._in_order(run, skipped, devices)

    def _in_order(self, run: DeviceRun, skipped: set[int], devices: int) -> Work:
        stretches: dict[tuple[int, ...], int] = {}
        transfers: dict[Transfer, int] = {}
        events: list[str] = []
        pending: list[Stretch] = []
        places: list[int] = []  # for each collective, how many were started before it
        started = 0

        def compute() -> None:
            if any(stretch := tuple(map(sum, zip(*pending, strict=True)))):
                events.append(f"{COMPUTE}{_number(stretch, stretches)}")
            pending.clear()

        for index, event in enumerate(run.events):
            if isinstance(event, Kernel) and event.node in self._collectives:
                places.append(started)
            if index in skipped:
                continue
            if isinstance(event, StreamWait):
                compute()
                events.append(f"{WAIT}{started - places[event.number]}")
                continue
            pending.append(self._costs[event])
            if event in self._transfers:
                compute()
                events.append(f"{START}{_number(self._transfers[event], transfers)}")
                started += 1
        compute()
        return Work(
            devices, tuple(stretches), tuple(transfers), " ".join(events), even_load=self._even_load
        )

    def _cost(self, kernel: Kernel, times: int) -> Stretch:
        node = kernel.node
        try:
            product = product_of(node, self._model)
        except UnknownFlopsError as error:
            self._reasons[str(error)] = self.flops = None
            return Stretch()
        if product is None:
            talks = node in self._collectives
            return Stretch() if talks else Stretch(other_bytes=self._moved(kernel), other_kernels=1)
        if self.flops is not None:
            self.flops += times * product.flops
        half, full = (product.unmasked, 0) if product.half else (0, product.unmasked)
        return Stretch(half, full, matrix_bytes=self._moved(kernel), matrix_kernels=1)

    def _moved(self, kernel: Kernel) -> int:
        """The bytes that a kernel reads and writes."""
        node = kernel.node
        written = sum(self._size(item.tensor, item.bytes) for item in kernel.results)
        operands = (tensor_types(type_on_device(name, self._model)) for name in node.inputs)
        read = [self._size(tensor, tensor_bytes(tensor)) for item in operands for tensor in item]
        if node.op in _READ_A_PART:
            read = [min(size, written) for size in read]
        return written + sum(read)

    def _size(self, tensor: TensorType, size: int | None) -> int:
        if size is None:
            self._reasons[why_unsized(tensor)] = None
        return size or 0

    def _transfer(self, node: Node) -> Transfer:
        collective = self._collectives[node]
        size, ranks = collective.bytes or 0, len(collective.ranks)
        if node.op == "Receive":
            size = self._operand_bytes(node)
        elif node.op in EXCHANGES and collective.uncounted == "computed_splits":
            size, self._even_load = self._operand_bytes(node) * (ranks - 1) // ranks, True
        elif collective.bytes is None:
            self._reasons[WHY_UNCOUNTED[collective.uncounted]] = None
        return Transfer(node.op, collective.ranks, size, node.backward)

    def _operand_bytes(self, node: Node) -> int:
        tensors = traffic.operands(node, self._model)
        return sum(self._size(tensor, tensor_bytes(tensor)) for tensor in tensors)


def _number(item: T, numbers: dict[T, int]) -> int:
    return numbers.setdefault(item, len(numbers))
