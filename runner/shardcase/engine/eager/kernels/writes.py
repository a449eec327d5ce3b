"""Makes operators write in place as they do on a device.

On the CPU, `add_` and its like only return a new tensor, and what is copied into a view is lost.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import (
    WrongOperand,
    as_stored,
    has_gradient,
    memory_of,
    overwrite,
    tensor_of,
    values_of,
)
from shardcase.engine.eager.kernels.shared_memory import AUGMENTED, is_shared, note_write
from shardcase.engine.eager.routing import OperatorCall, run_natively

IN_PLACE = re.compile(r"Inplace\w+|\w*[a-z]_|__i(add|sub|mul|truediv|floordiv|mod)__|__setitem__")
_NO_WRITE = ("requires_grad_", "set_", "InplaceStopGradient")


def write_in_place(call: OperatorCall) -> Any:
    if not IN_PLACE.fullmatch(call.name) or call.name in _NO_WRITE or not call.operands:
        return NotImplemented
    target, *others = call.operands
    differentiated = any(map(has_gradient, call.tensors()))
    if twin := AUGMENTED.get(call.name) or _method_without_writing(call.name):
        before = target * 1 if differentiated else target  # the gradient may need the old values
        result = getattr(before, twin)(*others, **call.keywords).astype(target.dtype)
        if differentiated and call.name in AUGMENTED and is_shared(target):
            return result  # Python gives it the target's name, and the gradient stays right
        return target.copy_(result)
    if differentiated:
        note_write(call)
        return _set_item_with_gradient(call) if call.name == "__setitem__" else NotImplemented
    if call.name == "__setitem__":
        index, value = map(_plain, others)
        with _fitting_shapes(call):
            memory_of(target)[index] = as_stored(value, target.dtype)
    elif call.name in ("copy_", "InplaceCopy"):
        source = others[0] if others else call.keywords["src"]
        with _fitting_shapes(call):
            overwrite(target, np.broadcast_to(values_of(source), target.shape))
    else:
        scratch = tensor_of(values_of(target), ms.float32 if _is_narrow(target) else target.dtype)
        result = run_natively(replace(call, operands=(scratch, *others)))
        overwrite(target, values_of(result))
    return target


def _set_item_with_gradient(call: OperatorCall) -> Any:
    """MindSpore's own would give the tensor new memory, and leave its views with the old one."""
    target, index, value = call.operands
    dtype = ms.float32 if _is_narrow(target) else target.dtype
    scratch = (target * 1).astype(dtype)
    value = value.astype(dtype) if isinstance(value, ms.Tensor) else value
    run_natively(replace(call, operands=(scratch, index, value)))
    return target.copy_(scratch.astype(target.dtype))


@contextmanager
def _fitting_shapes(call: OperatorCall) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise WrongOperand(f"the values do not fit the target of `{call.name}`: {error}") from None


def _is_narrow(tensor: Any) -> bool:
    return bool(tensor.dtype == ms.bfloat16)


def _method_without_writing(name: str) -> str | None:
    twin = name.removesuffix("_")
    return twin if twin != name and twin != "copy" and hasattr(ms.Tensor, twin) else None


def _plain(index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(map(_plain, index))
    return values_of(index) if isinstance(index, ms.Tensor) else index
