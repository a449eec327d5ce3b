"""Runs the operators that code calls outside a compile, as in a Cell's constructor, on the CPU.

The virtual devices have no kernels. So MindSpore's C++ side has the CPU as its target, except
during a compile, while Python code is always told the target that it has asked for.
A process that has run a kernel must not run one in a fork, and must not serve another case.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

from mindspore._c_expression import MSContext, ms_ctx_param

from shardcase.engine.virtual.patches import script_targets, targets

_TARGET = ms_ctx_param.device_target


@dataclass
class _State:
    told: str | None = None
    """The target that Python code sees. None while operators do not run on the CPU."""
    on_devices: bool = False


_state = _State()


@contextmanager
def operators_on_cpu() -> Iterator[None]:
    """Inside it, operators run on the CPU, and compiles still go to the virtual devices."""
    if _state.told:
        yield
        return
    start()
    try:
        yield
    finally:
        told, _state.told = _state.told, None
        _aim_at(told or "CPU")


def start() -> None:
    """Like `operators_on_cpu`, for the rest of the process."""
    _install()
    _state.told = _state.told or MSContext.get_instance().get_param(_TARGET)
    _aim_at("CPU")


@contextmanager
def told(target: str) -> Iterator[None]:
    """Shows Python code another target for a while. With `CPU`, graphs compile for the CPU too."""
    before, _state.told = _state.told, target
    try:
        yield
    finally:
        _state.told = before


@contextmanager
def on_devices() -> Iterator[None]:
    """Gives the C++ side the target that Python code sees. Every compile runs inside it."""
    if _state.told is None or _state.on_devices:
        yield
        return
    _state.on_devices = True
    _aim_at(_state.told)
    try:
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
    for target in targets.NATIVE_COMPILES:
        target.wrap(_on_devices)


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
