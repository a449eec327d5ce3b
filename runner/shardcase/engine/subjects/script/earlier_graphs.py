"""What a script gets from a graph that comes before its step. The virtual devices can't run it.

A graph that needs no weights and no other device runs on the CPU, operator by operator, because
its result may be a constant of the step. Any other graph gives zeros of the right shapes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

import mindspore as ms
from mindspore.parallel._utils import _is_in_auto_parallel_mode

from shardcase.engine.plan.read_plan import final_graph
from shardcase.engine.subjects.script.eager_calls import under_parallel_mode
from shardcase.engine.virtual import host
from shardcase.engine.virtual.patches import script_targets, targets
from shardcase.graph.communication import communicates
from shardcase.graph.nodes import Type

_ALWAYS_JIT = ("mindspore.nn.optim", "mindspore.nn.wrap.grad_reducer")


@dataclass(frozen=True)
class _EarlierGraph:
    output: Type
    communicates: bool
    reads_data: bool
    """Whether it reads weights or a data sink."""


_graphs: dict[str, _EarlierGraph] = {}
_last_compile: dict[str, Any] = {}


@cache
def give_results() -> None:
    """Call it before the script starts."""
    targets.COMPILE_CELL.wrap(_noting(lambda result: result[0]))
    targets.COMPILE_JIT.wrap(_noting(lambda phase: phase))
    script_targets.RUN_GRAPH.wrap(_with_result(lambda cell: cell))
    script_targets.RUN_JIT.wrap(_with_result(lambda executor: executor.fn))


def _noting(phase_in: Callable[[Any], str]) -> Callable[[Any], Any]:
    def wrap(compile_: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(compile_)
        def compile_and_note(*args: Any, **kwargs: Any) -> Any:
            sharded = _is_in_auto_parallel_mode()
            result = compile_(*args, **kwargs)
            _last_compile.update(phase=phase_in(result), sharded=sharded)
            return result

        return compile_and_note

    return wrap


def _with_result(code_of: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def wrap(run: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(run)
        def run_graph(*args: Any, **kwargs: Any) -> Any:
            _last_compile.clear()
            if not _is_part_of_an_eager_step(code := code_of(args[0])):
                result = run(*args, **kwargs)
                if result is not None or not _last_compile:
                    return result
                graph = _described(_last_compile["phase"])
                if _last_compile["sharded"] or graph.communicates or graph.reads_data:
                    return _zeros(graph.output)
            with _pynative(), host.without_graphs():
                return code(*args[1:], **kwargs)

        return run_graph

    return wrap


@contextmanager
def _pynative() -> Iterator[None]:
    """In graph mode, MindSpore's `grad` would make a graph again."""
    mode = ms.get_context("mode")
    ms.set_context(mode=ms.PYNATIVE_MODE)
    try:
        yield
    finally:
        ms.set_context(mode=mode)


def communicated() -> bool:
    """Whether a graph that was given zeros has a collective."""
    return any(graph.communicates for graph in _graphs.values())


def _is_part_of_an_eager_step(code: Any) -> bool:
    """In PyNative mode, `jit` only saves time unless the compiler is to shard the function."""
    module = str(code.__module__)
    if ms.get_context("mode") != ms.PYNATIVE_MODE or module.startswith("mindspore.parallel"):
        return False
    if not under_parallel_mode():
        return True
    return module.startswith(_ALWAYS_JIT) and not _is_in_auto_parallel_mode()


def _described(phase: str) -> _EarlierGraph:
    if phase not in _graphs:
        model = final_graph(phase)
        nodes = model.nodes.values()
        _graphs[phase] = _EarlierGraph(
            output=model.type_of(model.main.output),
            communicates=any(communicates(node, model) for node in nodes),
            reads_data=bool(model.parameters) or any(node.op == "GetNext" for node in nodes),
        )
    return _graphs[phase]


def _zeros(kind: Type) -> Any:
    if kind is None:
        return None
    if isinstance(kind, tuple):
        return tuple(map(_zeros, kind))
    shape = tuple(1 if size < 0 else size for size in kind.shape)
    return ms.ops.zeros(shape, getattr(ms, "bool_" if kind.dtype == "bool" else kind.dtype))
