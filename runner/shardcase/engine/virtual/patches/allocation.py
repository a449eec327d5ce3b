"""MindSpore ends a compile by filling each parameter's slice. A plan needs only their shapes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mindspore.parallel import _utils

# The compiler calls these by name once the graph is final, in the auto-parallel modes.
_FILLERS = ("_slice_parameter", "_init_optimizer_state")


@contextmanager
def parameters_left_empty(net: Any) -> Iterator[None]:
    net.init_parameters_data = lambda auto_parallel_mode=False: {}  # in the other modes
    originals = {name: getattr(_utils, name) for name in _FILLERS if hasattr(_utils, name)}
    vars(_utils).update(dict.fromkeys(originals, lambda *_: None))
    try:
        yield
    finally:
        vars(_utils).update(originals)
        del net.init_parameters_data
