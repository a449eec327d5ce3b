"""Knows the operators that communicate, so that none of them reaches MindSpore's own back end."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from shardcase.engine.eager import routing
from shardcase.protocol.plan import COLLECTIVES

_NAMES = re.compile(
    "|".join(
        (*COLLECTIVES, r"(Inner|Dist)Comm\w+|_AllSwap|all_gather_matmul|matmul_reduce_scatter")
    )
    + r"|MoeDistribute\w+|\w*MatmulAllReduce\w*"
)
_callbacks: list[Callable[[str], NoReturn]] = []


def on_collective(callback: Callable[[], NoReturn]) -> None:
    """Calls `callback` in place of each collective that is called outside a graph."""
    on_unanswered_collective(lambda _name: callback())


def on_unanswered_collective(callback: Callable[[str], NoReturn]) -> None:
    """Calls `callback` with the name of each collective that no rule answers. The last one wins."""
    routing.route_primitives()
    if not _callbacks:
        routing.around_kernels.insert(0, _notice)
    _callbacks.append(callback)


def _notice(call: routing.OperatorCall) -> Any:
    __tracebackhide__ = True
    return _callbacks[-1](call.name) if _NAMES.fullmatch(call.name) else NotImplemented
