"""MindSpore ends a compile by filling each parameter's slice. A plan needs only their shapes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from shardcase.engine.virtual.patches.targets import PARAMETER_FILLERS


@contextmanager
def slices_left_empty() -> Iterator[None]:
    """In the auto-parallel modes, the compiler calls these by name once the graph is final."""
    with ExitStack() as patches:
        for filler in PARAMETER_FILLERS:
            patches.enter_context(filler.replaced(partial(_fill_only_to_fail, filler.get())))
        yield


def _fill_only_to_fail(fill: Callable[..., None], parameter: Any, *more: Any) -> None:
    """MindSpore can't fill a parameter whose initializer a copy has used up, and must say so."""
    if parameter.has_init and parameter.init_mode is not None and not parameter.init_mode.has_init:
        fill(parameter, *more)


@contextmanager
def parameters_left_empty(net: Any) -> Iterator[None]:
    net.init_parameters_data = lambda auto_parallel_mode=False: {}  # in the other modes
    try:
        with slices_left_empty():
            yield
    finally:
        del net.init_parameters_data
