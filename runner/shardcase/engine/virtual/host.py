"""Runs the operators that code calls outside a compile, as in a Cell's constructor, on the CPU.

The virtual devices have no kernels. So MindSpore's C++ side has the CPU as its target, except
during a compile, while Python code is always told the target that it has asked for.
A process that has run a kernel must not run one in a fork, and must not serve another case.
"""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from types import SimpleNamespace
from typing import Any

from mindspore import nn
from mindspore._c_expression import MSContext, ms_ctx_param

from shardcase.engine.errors import limit_of_the_devices
from shardcase.engine.virtual.patches import script_targets, targets
from shardcase.engine.virtual.patches.morphs import give_morphs_scopes

_TARGET = ms_ctx_param.device_target
_USE_GRAPHS = "MS_JIT"


@dataclass
class _State:
    told: str | None = None
    """The target that Python code sees. None while operators do not run on the CPU."""
    on_devices: bool = False
    ran_an_operator: bool = False


_state = _State()
_replacements = targets.PatchGroup()
"""Those for missing CPU kernels. The compiler must not see them: it would compile their code."""


def start() -> None:
    """From here on, operators run on the CPU, and compiles go to the virtual devices."""
    _install()
    _state.told = _state.told or MSContext.get_instance().get_param(_TARGET)
    _aim_at("CPU")


def may_fork() -> bool:
    """False once an operator has run: in a fork, a kernel would wait for threads that are gone."""
    return not _state.ran_an_operator


@contextmanager
def on_devices() -> Iterator[None]:
    """Gives the C++ side the target that Python code sees. Every compile runs inside it."""
    if _state.told is None or _state.on_devices:
        yield
        return
    _state.on_devices = True
    _aim_at(_state.told)
    try:
        with _replacements.taken_out():
            yield
    finally:
        _state.on_devices = False
        _aim_at("CPU")


def _aim_at(target: str) -> None:
    context = MSContext.get_instance()
    context.set_device_target_inner(target)
    # In another thread, a missing kernel would abort the process, and not raise an exception.
    context.set_param(ms_ctx_param.pynative_synchronize, target == "CPU")
    if target != "CPU":
        context.set_backend_policy("ge")


@cache
def _install() -> None:
    from shardcase.engine.eager import kernels, routing  # most cases do not need them

    get, set_ = script_targets.GET_SETTING.get(), script_targets.SET_SETTING.get()

    def get_param(context: Any, name: Any) -> Any:
        return _state.told if _state.told and name == _TARGET else get(context, name)

    def set_param(context: Any, name: Any, value: Any) -> None:
        if _state.told and name == _TARGET:
            _state.told = value
        elif not (_state.told and name == ms_ctx_param.pynative_synchronize):
            set_(context, name, value)

    script_targets.GET_SETTING.replace(get_param)
    script_targets.SET_SETTING.replace(set_param)
    _answer_set_device()
    give_morphs_scopes()
    with _replacements:
        kernels.install()
    routing.watchers.append(lambda *_: setattr(_state, "ran_an_operator", True))
    for target in targets.NATIVE_COMPILES:
        target.wrap(_on_devices)
    script_targets.RUN_GRAPH.wrap(_eager_in_constructors(lambda cell: cell))
    script_targets.RUN_JIT.wrap(_eager_in_constructors(lambda executor: executor.fn))
    script_targets.NEW_PRIMITIVE.wrap(_constants_on_cpu)
    script_targets.EVALUATE_PYTHON.wrap(_again_on_cpu)


@contextmanager
def without_graphs() -> Iterator[None]:
    """Cells and `jit` functions run operator by operator, and so on the CPU."""
    before = os.environ.get(_USE_GRAPHS, "1")
    os.environ[_USE_GRAPHS] = "0"
    try:
        yield
    finally:
        os.environ[_USE_GRAPHS] = before


def _eager_in_constructors(code_of: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A constructor needs the results of the Cells that it calls, and a compile gives none."""

    def wrap(run: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(run)
        def run_graph(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if _state.told and not _state.on_devices and _in_constructor():
                with without_graphs():
                    return code_of(args[0])(*args[1:], **kwargs)
            return run(*args, **kwargs)

        return run_graph

    return wrap


def _in_constructor() -> bool:
    return any(
        isinstance(frame.f_locals.get(frame.f_code.co_varnames[0]), nn.Cell)
        for frame, _ in traceback.walk_stack(sys._getframe())
        if frame.f_code.co_name == "__init__" and frame.f_code.co_argcount
    )


def _constants_on_cpu(make_primitive: Callable[..., None]) -> Callable[..., None]:
    """The compiler calls a `constexpr` function while it compiles, and that may run operators."""

    @wraps(make_primitive)
    def make(primitive: Any, *args: Any, **kwargs: Any) -> None:
        make_primitive(primitive, *args, **kwargs)
        if _state.told and type(primitive).__name__ == "ProxyOp":
            primitive.__infer__ = _again_on_cpu(primitive.__infer__)

    return make


def _again_on_cpu(compute: Callable[..., Any]) -> Callable[..., Any]:
    """Few constants need a kernel, so the target is changed only for those."""

    @wraps(compute)
    def compute_constant(*args: Any) -> Any:
        try:
            return compute(*args)
        except Exception as error:
            if not (_state.told and _state.on_devices and limit_of_the_devices(error)):
                raise
        _aim_at("CPU")
        try:
            return compute(*args)
        finally:
            _aim_at(_state.told)

    return compute_constant


def _on_devices(compile_: Callable[..., Any]) -> Callable[..., Any]:
    def compile_on_devices(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with on_devices():
            return compile_(*args, **kwargs)

    return compile_on_devices


def _answer_set_device() -> None:
    """`mindspore.set_device` would fix the C++ side's target for good."""
    native = script_targets.SET_DEVICE_SETTINGS.get()

    def choose(target: str, *_: Any) -> None:
        if _state.told:
            _state.told = target
        else:
            _aim_at(target)

    class Settings:
        set_device = staticmethod(choose)

        def get_device_target(self) -> Any:
            return _state.told or native.get_instance().get_device_target()

        def __getattr__(self, name: str) -> Any:
            return getattr(native.get_instance(), name)

    context = SimpleNamespace(set_device_target_inner=choose)
    script_targets.SET_DEVICE_CONTEXT.replace(SimpleNamespace(get_instance=lambda: context))
    script_targets.SET_DEVICE_SETTINGS.replace(SimpleNamespace(get_instance=Settings))
