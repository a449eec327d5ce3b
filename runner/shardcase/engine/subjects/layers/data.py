"""The values and shapes of a program's tensors."""

import math
import zlib
from typing import Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from shardcase.engine.errors import ProgramError
from shardcase.problem import Finding
from shardcase.program.dataset import Role, default_init
from shardcase.program.model import DType, Dynamic, ListOf, Random, Shape, Tensor, Value
from shardcase.words import did_you_mean


def dtype(name: str) -> Any:
    found = getattr(ms.dtype, "bool_" if name == "bool" else name, None)
    if not isinstance(found, ms.dtype.Type):
        fix = did_you_mean(name, dir(ms.dtype))
        raise ProgramError(Finding(f"MindSpore {ms.__version__} has no type `{name}`", fix=fix))
    return found


def literal(value: Value) -> Any:
    """The Python value of an attribute, or of an input that is not a tensor."""
    match value:
        case tuple():
            return tuple(literal(item) for item in value)
        case ListOf(items):
            return [literal(item) for item in items]
        case dict():
            return {key: literal(item) for key, item in value.items()}
        case DType(name):
            return dtype(name)
    return value


def static_shape(tensor: Tensor) -> Shape:
    """A dynamic dimension becomes the least multiple of 8 that its divisor allows."""
    return tuple(math.lcm(n.divisor, 8) if isinstance(n, Dynamic) else n for n in tensor.shape)


def seed(path: str) -> int:
    return zlib.crc32(path.encode(errors="replace"))


def array(tensor: Tensor, path: str, role: Role, shape: Shape | None = None) -> NDArray[Any]:
    """The tensor's values. The path is the only seed, so other tensors do not change them.

    numpy has no bfloat16; those values come as float32.
    """
    shape = static_shape(tensor) if shape is None else shape
    kind = _numpy_type(tensor.dtype)
    init = default_init(tensor.dtype, shape, role) if tensor.init is None else tensor.init
    if not isinstance(init, Random):
        return np.broadcast_to(np.asarray(init), shape).astype(kind)
    generator = np.random.default_rng(seed(path))
    match init.distribution, init.arguments:
        case "normal", (sigma,):
            values: Any = generator.normal(0, sigma, shape)
        case "uniform", (low, high):
            values = generator.uniform(low, high, shape)
        case _, (low, high):
            values = generator.integers(int(low), int(high), shape)
    return np.asarray(values).astype(kind)


def filled(tensor: Tensor, path: str, role: Role) -> Any:
    return ms.Tensor(array(tensor, path, role), dtype(tensor.dtype))


def placeholder(tensor: Tensor, shape: tuple[int | Dynamic, ...]) -> Any:
    """An input to compile for. The compiler reads its shape and type, never its values."""
    sizes = [size for size in shape if isinstance(size, int)]
    if len(sizes) < len(shape):
        return ms.Tensor(shape=[_symbol(size) for size in shape], dtype=dtype(tensor.dtype))
    zeros = np.zeros(sizes, _numpy_type(tensor.dtype))  # takes no memory until it is used
    if tensor.dtype == "bfloat16" or zeros.ndim == 0:
        return ms.Tensor(zeros, dtype(tensor.dtype))
    return ms.Tensor.from_numpy(zeros)


def _symbol(size: int | Dynamic) -> Any:
    if isinstance(size, int):
        return size
    return ms.Symbol(divisor=size.divisor) if size.divisor > 1 else None


def _numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype("float32" if name == "bfloat16" else name)
