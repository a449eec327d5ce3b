"""Between tensors and numpy, where MindSpore's autodiff can't follow by itself."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.virtual.patches.eager_targets import (
    CUSTOM_FUNCTION,
    NO_GRAD,
    PYNATIVE_EXECUTOR,
    TYPE_TO_ID,
)
from shardcase.evaluate.rounding import as_typed
from shardcase.evaluate.values import Array, leaves, widened

HALF_TYPES = (ms.float16, ms.bfloat16)
FLOAT_TYPES = (*HALF_TYPES, ms.float32, ms.float64)
_NUMBER_TYPES = (ms.bool_, *ms.dtype.number_type, ms.bfloat16)
no_grad = NO_GRAD.get()
_executor = PYNATIVE_EXECUTOR.get()


class WrongOperand(ValueError):
    """A device would refuse this operand, or read memory that is not the tensor's."""


def values_of(tensor: Any) -> Array:
    """A copy of the values. Both half-precision types come as float32."""
    if tensor.dtype == ms.bfloat16:
        with no_grad():
            tensor = tensor.astype(ms.float32)
    values: Array = widened(np.array(tensor.asnumpy()))
    return values


def tensor_of(values: Any, dtype: Any) -> Any:
    return ms.Tensor(np.array(values, order="C"), dtype)


def unwritten(shape: Sequence[int], dtype: Any) -> Any:
    """New memory. A float type has NaN there, so that code which reads it too early fails."""
    return tensor_of(np.full(shape, np.nan if dtype in FLOAT_TYPES else 0, np.float32), dtype)


def overwrite(tensor: Any, values: Any) -> None:
    """Writes to the tensor's memory as a device's kernel does, which autodiff does not see."""
    if tensor.size:
        memory_of(tensor)[...] = as_stored(np.reshape(values, tensor.shape), tensor.dtype)


def memory_of(tensor: Any) -> Array:
    """The tensor's own memory, also for a view, whose `asnumpy` is a copy."""
    values: Array = tensor.asnumpy()  # this also gives memory to a tensor that has none yet
    kind = np.dtype(np.uint16) if tensor.dtype == ms.bfloat16 else values.dtype
    if not (address := _address_of_storage(tensor)):
        return values.view(kind)
    offset, steps = tensor.storage_offset(), tensor.stride() if tensor.ndim else ()
    last = offset + sum((size - 1) * step for size, step in zip(tensor.shape, steps, strict=True))
    memory = (ctypes.c_char * ((last + 1) * kind.itemsize)).from_address(address)
    strides = [step * kind.itemsize for step in steps]
    return np.ndarray(tensor.shape, kind, memory, offset * kind.itemsize, strides)


def share_memory(some: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether the tensors among these values have an element in common."""
    left, right = (
        [memory_of(x) for x in leaves(values) if isinstance(x, ms.Tensor) and x.size]
        for values in (some, others)
    )
    return any(np.shares_memory(one, other) for one in left for other in right)


def _address_of_storage(tensor: Any) -> int:
    try:
        return int(tensor.untyped_storage().data_ptr())
    except RuntimeError as error:  # MindSpore 2.7 has no storage object on the CPU
        return 0 if "has no device" in str(error) else int(tensor._data_ptr())


def as_stored(values: Any, dtype: Any) -> Any:
    """The values as `memory_of` shows them. numpy has no bfloat16, so those are their bits."""
    if dtype != ms.bfloat16:
        return values
    rounded = as_typed(np.array(values, np.float32, ndmin=1), "bfloat16")
    return (rounded.view(np.uint32) >> 16).reshape(np.shape(values))


def records_gradients() -> bool:
    return bool(_executor.requires_grad())


def has_gradient(tensor: Any) -> bool:
    return records_gradients() and tensor._requires_grad is not False


def type_name(dtype: Any) -> str:
    return str(dtype).lower()


def type_id(dtype: Any) -> int:
    """The number that an operator gets in place of a type."""
    return int(TYPE_TO_ID.get()("Cast", "dtype", dtype))


def given_type(operand: Any, default: Any = None) -> Any:
    """The type that an operand names, by itself or by its number."""
    return default if operand is None else _types_by_id().get(operand, operand)


@cache
def _types_by_id() -> dict[Any, Any]:
    return {type_id(dtype): dtype for dtype in _NUMBER_TYPES}


def with_gradient(
    forward: Callable[[], Any], backward: Callable[..., Sequence[Any]], *tensors: Any
) -> Any:
    """Calls `forward`. From the gradients of its results, `backward` gives those of `tensors`."""
    return _Differentiable.apply(forward, backward, *tensors)


def picked_from(x: Any, forward: Callable[[], Any], places: Array) -> Any:
    """For a `forward` that only picks elements of `x`. `places` has the flat index of each."""

    def backward(slope: Any) -> tuple[Any]:
        sums = np.bincount(places.ravel(), values_of(slope).ravel(), x.size)
        return (tensor_of(sums.reshape(x.shape), x.dtype),)

    return with_gradient(forward, backward, x)


class _Differentiable(CUSTOM_FUNCTION.get()):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, forward: Any, backward: Any, *_tensors: Any) -> Any:
        context.rule = backward
        return forward()

    @staticmethod
    def backward(context: Any, *slopes: Any) -> Any:
        if records_gradients():  # it would silently be zero
            raise NotImplementedError(
                "our collectives and replacements have no gradient of their gradient"
            )
        return None, None, *context.rule(*slopes)
