"""What flows through a graph, and how an evaluation can end early.

A tensor is a numpy array that nobody writes to, so ranks may share it. Both half-precision types
are held as float32: like an accelerator, we compute wide and round each result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shardcase.graph.nodes import TensorType, Type

Array: TypeAlias = NDArray[Any]
Rounding: TypeAlias = Callable[[Array, str], Array]
"""Takes a float32 array, and the name of the type that the graph gives it."""


@dataclass(eq=False)
class Variable:
    """A parameter. Writing to it replaces its array."""

    value: Array
    dtype: str


class Unverified(Exception):
    """The numbers can't be checked, and that is not the compiler's fault."""

    def __init__(self, reason: str, fix: str = "", layer: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.fix, self.layer = reason, fix, layer


class Misfit(Exception):
    """A value has a shape that the graph can't use."""


def read(value: Any) -> Any:
    """The value as it is now, with no parameter in it."""
    if isinstance(value, Variable):
        return value.value
    if isinstance(value, tuple | list):
        return tuple(map(read, value))
    return value


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def widened(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == np.float16:
        return value.astype(np.float32)
    return tuple(map(widened, value)) if isinstance(value, tuple | list) else value


def conformed(value: Any, type_: Type, rounding: Rounding) -> Any:
    """The value in the type that the compiler gave it. Raises Misfit if its shape differs."""
    if isinstance(type_, tuple) and isinstance(value, tuple) and len(type_) == len(value):
        return tuple(conformed(*pair, rounding) for pair in zip(value, type_, strict=True))
    if not isinstance(type_, TensorType) or not isinstance(value, np.ndarray | np.generic):
        return value
    if not fits(value.shape, type_.shape):
        raise Misfit(f"{list(value.shape)} in place of {list(type_.shape)}")
    if type_.dtype in ("float32", "float16", "bfloat16"):
        return rounding(np.asarray(value, np.float32), type_.dtype)
    return np.asarray(value, type_.dtype)


def fits(shape: tuple[int, ...], pattern: tuple[int, ...]) -> bool:
    if shape == pattern or -2 in pattern:
        return True
    return len(shape) == len(pattern) and all(
        wanted in (-1, size) for size, wanted in zip(shape, pattern, strict=True)
    )
