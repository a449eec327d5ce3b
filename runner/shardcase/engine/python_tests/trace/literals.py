"""MindSpore's and Python's values as the values of a program."""

import numbers
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.python_tests.trace.traced_nodes import Symbol, UntraceableError
from shardcase.program.model import DType, Dynamic, ListOf, Operation, Tensor, Value

_MOST_ELEMENTS_WRITTEN = 256


def literal(value: Any) -> Value:
    match value:
        case Symbol():
            return value.ref
        case None | bool() | str():
            return value
        case np.bool_():
            return bool(value)
        case numbers.Integral():
            return int(value)
        case numbers.Real():
            return float(value)
        case tuple():
            return tuple(map(literal, value))
        case list():
            return ListOf(tuple(map(literal, value)))
        case dict() if all(isinstance(key, str) for key in value):
            return {key: literal(item) for key, item in value.items()}
        case ms.dtype.Type():
            return DType(dtype_name(value))
    raise UntraceableError(f"passes a {type(value).__name__}, which a case can't write")


def subscript(value: Any) -> Value:
    if isinstance(value, slice):
        return Operation("slice", tuple(map(literal, (value.start, value.stop, value.step))))
    if isinstance(value, tuple):
        return tuple(map(subscript, value))
    return Operation("...") if value is ... else literal(value)


def dtype_name(dtype: Any) -> str:
    name = str(dtype).lower()
    if getattr(ms.dtype, "bool_" if name == "bool" else name, None) == dtype:
        return name
    if found := [key for key, item in vars(ms.dtype).items() if item is dtype]:
        return str(found[0])
    raise UntraceableError(f"uses the type {dtype}, which a case can't write")


def tensor_like(tensor: Any) -> Tensor:
    """A tensor's shape and type, which is all that a compile reads of an input or a parameter."""
    if tuple(tensor.shape) == (-2,):
        raise UntraceableError("has an input whose number of dimensions is dynamic")
    symbolic = getattr(tensor, "symbolic_shape", None) or tensor.shape
    shape = tuple(map(_dimension, tensor.shape, symbolic))
    return Tensor(shape, dtype_name(tensor.dtype))


def constant_like(tensor: Any) -> Tensor:
    """A constant with its values, which the compiler may use, unless they are many and differ."""
    shaped = tensor_like(tensor)
    if shaped.dtype == "bfloat16":
        array = np.asarray(ms._c_expression.TensorPy.asnumpy(tensor), np.float32)
    else:
        array = tensor.asnumpy()
    if array.size == 0 or array.dtype.kind not in "biuf":
        return shaped
    if array.dtype.kind == "b":
        array = array.astype(np.int8)
    if (array == array.flat[0]).all():
        return Tensor(shaped.shape, shaped.dtype, _shortest(array.flat[0]))
    if array.size <= _MOST_ELEMENTS_WRITTEN:
        return Tensor(shaped.shape, shaped.dtype, _shortest(array))
    return shaped


def _shortest(array: Any) -> Any:
    """The values with the fewest digits: 0.1 in float32 is written as 0.1."""
    if np.ndim(array):
        return tuple(map(_shortest, array))
    if array.dtype.kind != "f":
        return int(array)
    number = float(str(array))
    return int(number) if number.is_integer() and abs(number) < 1e9 else number


def _dimension(size: int | None, symbol: Any) -> int | Dynamic:
    if size is not None and size >= 0:
        return size
    return Dynamic(symbol.get("divisor", 1) if isinstance(symbol, dict) else 1)
