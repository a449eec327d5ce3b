"""Runs `jit` functions operator by operator, and refuses the code that needs a real graph.

A graph on the CPU would have neither our collectives nor our replacements.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

import mindspore as ms

from shardcase.engine.eager import graph_gradients, routing
from shardcase.engine.plan.code_lines import CallSite, calling_line
from shardcase.engine.virtual import host
from shardcase.engine.virtual.patches import eager_targets, script_targets
from shardcase.program.model import AUTO_PARALLEL_MODES
from shardcase.words import listed

_HOOK, _NO_HOOKS = "__parameter_forward_hook__", "__no_parameter_forward_hook__"
_running: list[Any] = []
"""The `jit` functions that have not returned yet."""
sites: set[CallSite] = set()
"""The lines at which this process has called a `jit` function of the user's."""


class NeedsGraphs(BaseException):
    """It is no Exception, so that an `except` of the user's lets it pass."""


def install() -> None:
    script_targets.RUN_JIT.replace(_run_function)
    eager_targets.CALL_CELL.wrap(_calling_cells)
    routing.around_kernels.insert(0, _as_in_a_graph)


def is_auto_parallel() -> bool:
    return ms.parallel._utils._get_parallel_mode() in AUTO_PARALLEL_MODES


def notice(lines: Collection[str]) -> str:
    """Cases and pytest show it."""
    return (
        f"`jit` functions were not compiled, but ran operator by operator: {listed(sorted(lines))}"
    )


def _run_function(executor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As in a graph, a subclass of Tensor counts as a plain tensor."""
    __tracebackhide__ = True
    if not _is_mindspores_own(executor.fn) and (site := calling_line()):
        sites.add(site)
    _running.append(executor)
    try:
        plain_tensors = eager_targets.FALLBACK_GUARD.get() or nullcontext
        with host.without_graphs(), plain_tensors(), _parameter_hooks(executor.obj):
            return executor.fn(*args, **kwargs)
    finally:
        _running.pop()


def _as_in_a_graph(call: routing.OperatorCall) -> Any:
    return graph_gradients.insert(call) if _running else NotImplemented


def _is_mindspores_own(function: Any) -> bool:
    """Such as an optimizer's step. What `grad` returns is not: it runs the user's function."""
    module = function.__module__ or ""
    return module.startswith("mindspore.") and not module.startswith("mindspore.ops.composite.base")


def _calling_cells(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def call_cell(cell: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        in_graph_mode = ms.context._get_mode() == ms.GRAPH_MODE
        if in_graph_mode or is_auto_parallel() or type(cell).__name__ == "AutoParallel":
            raise NeedsGraphs
        if _running and not kwargs and graph_gradients.has_own_gradient(cell, args):
            return graph_gradients.call_with_bprop(partial(call, cell, *args), cell.bprop, args)
        with _parameter_hooks(cell) if _running else nullcontext():
            return call(cell, *args, **kwargs)

    return call_cell


@contextmanager
def _parameter_hooks(net: Any) -> Iterator[None]:
    """Only the compiler applies `register_parameter_forward_hook`, so we do it in its place."""
    with ExitStack() as patches:
        if isinstance(net, ms.nn.Cell) and not getattr(net, _NO_HOOKS, True):
            for _, cell in net.cells_and_names():
                hooked = {
                    name: hook(parameter)
                    for name, parameter in cell._params.items()
                    if getattr(cell, name) is parameter  # or else an outer Cell has applied it
                    if (hook := getattr(parameter, _HOOK, None) or getattr(net, _HOOK, None))
                }
                patches.enter_context(_shadowed(cell, hooked))
        yield


@contextmanager
def _shadowed(cell: Any, attributes: dict[str, Any]) -> Iterator[None]:
    own = vars(cell)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(before)
