"""Makes operators write in place as they do on a device.

On the CPU, `add_` and its like only return a new tensor, and what is copied into a view is lost.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import (
    as_stored,
    memory_of,
    overwrite,
    records_gradients,
    tensor_of,
    values_of,
)
from shardcase.engine.eager.routing import OperatorCall, run_natively

VIEWS = re.compile(
    r"\w*View|view\w*|reshape|flatten|(un)?squeeze|ExpandDims|t|transpose\w*|permute|chunk|unbind"
    r"|split\w*",
    re.IGNORECASE,
)
PARTS = re.compile(
    r"__getitem__|narrow|expand_as|broadcast_to|BroadcastTo\w*|NarrowView|\w*Slice\w*"
)
IN_PLACE = re.compile(r"Inplace\w+|\w*[a-z]_|__i(add|sub|mul|truediv|floordiv|mod)__|__setitem__")
_NO_WRITE = ("requires_grad_", "set_", "InplaceStopGradient")
_OPERATORS = {
    "__iadd__": "add",
    "__isub__": "sub",
    "__imul__": "mul",
    "__itruediv__": "div",
    "__ifloordiv__": "floor_divide",
    "__imod__": "remainder",
}
_STALE_VIEW = (
    "the CPU gets the gradient wrong when a view and its tensor are changed in place, and {} "
    "has such an operand"
)


def write_in_place(call: OperatorCall) -> Any:
    if not IN_PLACE.fullmatch(call.name) or call.name in _NO_WRITE or not call.operands:
        return NotImplemented
    target, *others = call.operands
    differentiated = records_gradients() and any(
        tensor._requires_grad is not False for tensor in call.tensors()
    )
    if twin := _OPERATORS.get(call.name) or _method_without_writing(call.name):
        before = target * 1 if differentiated else target  # the gradient may need the old values
        result = getattr(before, twin)(*others, **call.keywords).astype(target.dtype)
        if differentiated and call.name in _OPERATORS and _sharing(target):
            return result  # Python gives it the target's name, and the gradient stays right
        return target.copy_(result)
    if differentiated:
        if (sharing := _sharing(target)) and sharing.is_view:
            raise NotImplementedError(_STALE_VIEW.format(call.name))
        if sharing:
            sharing.writes[0] += 1
        return NotImplemented
    if call.name == "__setitem__":
        index, value = map(_plain, others)
        memory_of(target)[index] = as_stored(value, target.dtype)
    elif call.name in ("copy_", "InplaceCopy"):
        source = others[0] if others else call.keywords["src"]
        overwrite(target, np.broadcast_to(values_of(source), target.shape))
    else:
        scratch = tensor_of(values_of(target), ms.float32 if _is_narrow(target) else target.dtype)
        result = run_natively(replace(call, operands=(scratch, *others)))
        overwrite(target, values_of(result))
    return target


def _is_narrow(tensor: Any) -> bool:
    return bool(tensor.dtype == ms.bfloat16)


def _method_without_writing(name: str) -> str | None:
    twin = name.removesuffix("_")
    return twin if twin != name and twin != "copy" and hasattr(ms.Tensor, twin) else None


def _plain(index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(map(_plain, index))
    return values_of(index) if isinstance(index, ms.Tensor) else index


@dataclass(frozen=True)
class _Sharing:
    """A tensor has it once it shares its memory while gradients are recorded."""

    writes: list[int]
    """Holds the number of writes to that memory. All its tensors have the same list."""
    is_view: bool = False
    writes_before: int = 0


def _sharing(tensor: Any) -> _Sharing | None:
    return getattr(tensor, "_shardcase_sharing", None)


def follow_views(call: OperatorCall, result: Any) -> None:
    """Refuses a view whose tensor was changed in place, since it would silently get no gradient."""
    if not records_gradients():
        return
    for tensor in call.tensors():
        if (used := _sharing(tensor)) and used.is_view and used.writes_before != used.writes[0]:
            raise NotImplementedError(_STALE_VIEW.format(call.name))
    source = call.operands[0] if call.operands else None
    if isinstance(source, ms.Tensor) and (VIEWS.fullmatch(call.name) or PARTS.fullmatch(call.name)):
        sharing = source._shardcase_sharing = _sharing(source) or _Sharing([0])
        for view in result if isinstance(result, tuple | list) else (result,):
            if isinstance(view, ms.Tensor) and view is not source:
                view._shardcase_sharing = _Sharing(sharing.writes, True, sharing.writes[0])
