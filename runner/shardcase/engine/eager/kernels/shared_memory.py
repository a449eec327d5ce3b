"""Follows which tensors share their memory while gradients are recorded.

The CPU gets gradients wrong when a view or its tensor is changed in place. We refuse such code.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import memory_of, records_gradients
from shardcase.engine.eager.routing import OperatorCall
from shardcase.evaluate.values import Array

VIEWS = re.compile(
    r"\w*View|view\w*|reshape|flatten|(un)?squeeze|ExpandDims|t|transpose\w*|permute|chunk|unbind"
    r"|split\w*|FlattenExt|Unstack",
    re.IGNORECASE,
)
PARTS = re.compile(
    r"__getitem__|narrow|expand_as|broadcast_to|BroadcastTo\w*|NarrowView|\w*Slice\w*"
)
AUGMENTED = {
    "__iadd__": "add",
    "__isub__": "sub",
    "__imul__": "mul",
    "__itruediv__": "div",
    "__ifloordiv__": "floor_divide",
    "__imod__": "remainder",
}
"""For `+=` and its like, the method that computes the new values."""


@dataclass
class _Memory:
    writes: int = 0
    outdated: list[Array] = field(default_factory=list)
    """The parts that a device would have changed, where `+=` has made a new tensor instead."""


@dataclass(frozen=True)
class _Sharing:
    memory: _Memory
    is_view: bool = False
    writes_before: int = 0


def _sharing(tensor: Any) -> _Sharing | None:
    return getattr(tensor, "_shardcase_sharing", None)


def is_shared(tensor: Any) -> bool:
    return _sharing(tensor) is not None


def follow_views(call: OperatorCall, result: Any) -> None:
    """Sees every call. It refuses a tensor with old values, or whose gradient would be lost."""
    if not records_gradients():
        return
    for tensor in call.tensors():
        if (used := _sharing(tensor)) and _is_stale(tensor, used):
            _refuse(call)
    source = call.operands[0] if call.operands else None
    if not isinstance(source, ms.Tensor):
        return
    if VIEWS.fullmatch(call.name) or PARTS.fullmatch(call.name):
        sharing = source._shardcase_sharing = _sharing(source) or _Sharing(_Memory())
        for view in result if isinstance(result, tuple | list) else (result,):
            if isinstance(view, ms.Tensor) and view is not source:
                view._shardcase_sharing = _Sharing(sharing.memory, True, sharing.memory.writes)
    elif call.name in AUGMENTED and result is not source and (shared := _sharing(source)):
        result._shardcase_replaces = memory_of(source)
        shared.memory.outdated.append(result._shardcase_replaces)


def note_write(call: OperatorCall) -> None:
    """Call it before a write that has a gradient."""
    target, value = call.operands[0], call.operands[-1]
    if not (sharing := _sharing(target)):
        return
    if sharing.is_view:
        _refuse(call)
    memory = sharing.memory
    if call.name != "__setitem__":  # which ends in a `copy_`
        memory.writes += 1
    elif (part := getattr(value, "_shardcase_replaces", None)) is not None:  # in `x[i] += y`
        memory.outdated = [other for other in memory.outdated if other is not part]


def _is_stale(tensor: Any, sharing: _Sharing) -> bool:
    if sharing.is_view and sharing.writes_before != sharing.memory.writes:
        return True
    return any(np.shares_memory(memory_of(tensor), part) for part in sharing.memory.outdated)


def _refuse(call: OperatorCall) -> NoReturn:
    raise NotImplementedError(
        "the CPU gets the gradient wrong when a view and its tensor are changed in place, and "
        f"{call.name} has such an operand"
    )
