"""The collectives that the user's code calls outside a graph, while it runs as only one rank.

A barrier moves no data, and a broadcast changes no shape. A script in graph mode gets past both,
so that it reaches its step. Any other collective needs the other ranks. A data queue gives zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NoReturn

import mindspore as ms

from shardcase.engine.eager import cluster_calls, detection, routing
from shardcase.engine.plan.code_lines import CallSite, calling_line

_FINISHED = SimpleNamespace(wait=lambda: None)


@dataclass
class EagerCalls:
    stop: Callable[[str], NoReturn]
    """It is called with the name of a collective that needs the other ranks."""
    skipped: bool = False
    missed_broadcasts: list[CallSite | None] = field(default_factory=list)
    """Those in which this rank should have received other values than its own."""

    def watch(self) -> None:
        cluster_calls.install()
        detection.on_unanswered_collective(self.stop)
        routing.around_kernels.insert(0, self._skip)

    def _skip(self, call: routing.OperatorCall) -> Any:
        may_compile = ms.get_context("mode") == ms.GRAPH_MODE or under_parallel_mode()
        result: Any
        match call.name, call.operands:
            case "GetNext", _ if may_compile:  # `data_sink` reads the batch before the graph
                return tuple(map(ms.ops.zeros, call.primitive.shapes, call.primitive.types))
            case "Barrier", _:
                result = ms.Tensor([0], ms.float32)
            case "DistCommBarrier", _:
                result = None, _FINISHED
            case "Broadcast", (tensors,) if may_compile:
                self._note_broadcast(call.primitive.root_rank, call.primitive.group)
                result = tuple(tensors)
            case "DistCommBroadcast", (tensor, root, _, group, *_) if may_compile:
                self._note_broadcast(root, group)
                result = tensor, _FINISHED
            case _:
                return NotImplemented
        self.skipped = True
        return result

    def _note_broadcast(self, root: int, group: str) -> None:
        if ms.communication.get_rank(group) != root:
            self.missed_broadcasts.append(calling_line())


def under_parallel_mode() -> bool:
    return bool(ms.get_auto_parallel_context("parallel_mode") != "stand_alone")
