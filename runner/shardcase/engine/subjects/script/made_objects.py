"""Finds what the user's code has made. No tree of Cells holds all that a `jit` function uses."""

import gc
from typing import Any

from mindspore import nn


def alive(kind: type) -> list[Any]:
    """All objects of a class. Unlike `isinstance`, this runs no code of a proxy object."""
    return [item for item in gc.get_objects() if issubclass(type(item), kind)]


def is_optimizer(cell: Any) -> bool:
    """The optimizers of `nn` and of `mint` have different base classes of the same name."""
    return any(base.__name__ == "Optimizer" for base in type(cell).__mro__)


def has_optimizer() -> bool:
    return any(map(is_optimizer, alive(nn.Cell)))
