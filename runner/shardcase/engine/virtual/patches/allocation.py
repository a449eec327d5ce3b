"""MindSpore ends a compile by filling each parameter's slice. A plan needs only their shapes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from shardcase.engine.virtual.patches.targets import PARAMETER_FILLERS


@contextmanager
def slices_left_empty() -> Iterator[None]:
    """In the auto-parallel modes, the compiler calls these by name once the graph is final."""
    with ExitStack() as patches:
        for filler in PARAMETER_FILLERS:
            patches.enter_context(filler.replaced(lambda *_: None))
        yield


@contextmanager
def parameters_left_empty(net: Any) -> Iterator[None]:
    net.init_parameters_data = lambda auto_parallel_mode=False: {}  # in the other modes
    try:
        with slices_left_empty():
            yield
    finally:
        del net.init_parameters_data
