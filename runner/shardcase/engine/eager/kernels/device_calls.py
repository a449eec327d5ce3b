"""Answers the calls that name a device. Every tensor stays in the memory of the CPU."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager import routing
from shardcase.engine.eager.arrays import given_type, tensor_of, unwritten
from shardcase.engine.virtual.patches.eager_targets import MOVE_TENSOR

_DEVICES = ("Ascend", "GPU", "CPU", "npu", "cpu")


def install() -> None:
    routing.around_kernels.extend([_move, _single_number])
    MOVE_TENSOR.replace(lambda tensor, to, blocking=True: tensor)
    _answer_empty(lambda shape, dtype: tensor_of(np.zeros(shape, np.float32), dtype))


def leave_empty_tensors_unwritten() -> None:
    """Zeros would hide code that uses such a tensor before it has written it."""
    _answer_empty(unwritten)


def _move(call: routing.OperatorCall) -> Any:
    if call.name not in ("to", "ToDevice"):
        return NotImplemented
    tensor, *given = call.operands
    names = ("device", "dtype", "non_blocking", "copy")
    settings = dict(zip(names, given, strict=False)) | dict(call.keywords)
    device = settings.get("device")
    if not isinstance(device, str) or device.partition(":")[0] not in _DEVICES:
        return NotImplemented
    dtype = given_type(settings.get("dtype"), tensor.dtype)
    moved = tensor if dtype == tensor.dtype else tensor.astype(dtype)
    if moved is tensor and settings.get("copy"):
        return routing.route(replace(call, name="Clone", operands=(tensor,), keywords={}))
    return moved


def _single_number(call: routing.OperatorCall) -> Any:
    """Unlike those of a device, these two kernels refuse a shape without dimensions."""
    if call.name not in ("Ones", "Zeros") or not isinstance(call.operands[0], tuple | list):
        return NotImplemented
    shape, *others = call.operands
    if shape:
        return NotImplemented
    return routing.run_natively(replace(call, operands=((1,), *others))).reshape(())


def _answer_empty(allocate: Callable[[Any, Any], Any]) -> None:
    def empty(*size: Any, dtype: Any = None, device: Any = None, pin_memory: bool = False) -> Any:
        if size and isinstance(size[0], tuple | list):  # the operator takes the type by position
            size, dtype = tuple(size[0]), size[1] if len(size) > 1 else dtype
        return allocate(size, given_type(dtype, ms.float32))

    def new_empty(x: Any, size: Any, dtype: Any = None, device: Any = None) -> Any:
        return empty(size, dtype=given_type(dtype, x.dtype))

    def empty_like(
        input: Any, dtype: Any = None, device: Any = None, pin_memory: bool = False
    ) -> Any:
        return new_empty(input, input.shape, dtype)

    functions: dict[str, Callable[..., Any]] = {
        "Empty": empty,
        "EmptyLike": empty_like,
        "NewEmpty": new_empty,
    }
    for operator, function in functions.items():
        routing.rules[operator] = routing.rules[function.__name__] = routing.Rule(function)
