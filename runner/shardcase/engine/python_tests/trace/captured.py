"""What MindSpore does not keep: the arguments of each Cell, and the context as it was set."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore.parallel import _cost_model_context, algo_parameter_config

from shardcase.engine.python_tests.trace.hooks import closure
from shardcase.engine.virtual.patches import targets

_ARGUMENTS = "_shardcase_arguments"

_settings: dict[str, Any] = {}
_shapes: dict[int, tuple[Any, Any]] = {}
_speed_ups: dict[str, Any] = {}
_search_defaults: dict[str, Any] = {}


def start() -> None:
    """Call before the test file is imported."""
    _record_constructors()
    _record_context()
    _record_speed_ups()
    _search_defaults.update(_search_settings())


def parallel_settings() -> dict[str, Any]:
    """The keywords of `set_auto_parallel_context` since its last reset, in the order of setting."""
    return dict(_settings)


def search_settings() -> dict[str, Any]:
    """The keywords of `set_algo_parameters` and `set_cost_model_context` that are not default."""
    now = _search_settings()
    return {name: value for name, value in now.items() if value != _search_defaults[name]}


def speed_ups() -> dict[str, Any]:
    """The switches that any `parallel_speed_up.json` has turned on so far, in any test."""
    # MindSpore's own tests set this one on the context, without a file.
    name = "dataset_broadcast_opt_level"
    level = ms.context._context().get_param(getattr(ms.context.ms_ctx_param, name))
    return {name: value for name, value in (_speed_ups | {name: level}).items() if value}


def note_shapes(net: Any) -> None:
    """Call before each compile, because a compile leaves only a slice of each parameter."""
    for parameter in net.get_parameters():
        _shapes.setdefault(id(parameter), (parameter, parameter.shape))


def whole_shape(tensor: Any) -> tuple[int, ...]:
    return tuple(_shapes.get(id(tensor), (tensor, tensor.shape))[1])


def arguments_of(cell: Any) -> dict[str, Any] | None:
    """The Cell's constructor arguments that differ from their defaults, or None if unknown."""
    if _ARGUMENTS not in vars(cell):
        return None
    args, kwargs = vars(cell)[_ARGUMENTS]
    try:
        bound = constructor_of(type(cell)).bind(cell, *args, **kwargs)
    except TypeError:
        return None
    found: dict[str, Any] = {}
    for name, value in list(bound.arguments.items())[1:]:
        parameter = bound.signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            return None
        if parameter.kind is parameter.VAR_KEYWORD:
            found.update(value)
        elif not same(value, parameter.default):
            found[name] = value
    return found


def constructor_of(kind: type) -> inspect.Signature:
    function = inspect.unwrap(kind.__init__)  # type: ignore[misc]
    while inspect.isfunction(function) and "fn" in function.__code__.co_freevars:
        function = inspect.unwrap(closure(function)["fn"])  # a decorator without `functools.wraps`
    return inspect.signature(function)


def same(left: Any, right: Any) -> bool:
    """Equality that never compares tensors, which would run a kernel."""
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, tuple | list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    return not hasattr(left, "shape") and bool(left == right)


def _record_constructors() -> None:
    new = targets.NEW_CELL.get()

    def recording_new(kind: type, /, *args: Any, **kwargs: Any) -> Any:
        cell = new(kind, *args, **kwargs)
        vars(cell)[_ARGUMENTS] = args, kwargs
        return cell

    targets.NEW_CELL.replace(staticmethod(recording_new))


def _record_context() -> None:
    table = targets.PARALLEL_SETTER_TABLE
    for name, setter in table.get().items():
        table.function_at(name, arguments=1).replace(_recorded(name, setter))
    reset = targets.PARALLEL_RESET.get()

    def recording_reset(self: Any) -> None:
        reset(self)
        _settings.clear()

    targets.PARALLEL_RESET.replace(recording_reset)


def _record_speed_ups() -> None:
    load = targets.LOAD_SPEED_UPS.get()

    def recording_load(self: Any, path: str | None) -> None:
        load(self, path)
        if path:
            _speed_ups.update(json.loads(Path(path).read_bytes()))

    targets.LOAD_SPEED_UPS.replace(recording_load)


def _recorded(name: str, setter: Callable[[Any], None]) -> Callable[[Any], None]:
    def record(value: Any) -> None:
        setter(value)
        earlier = _settings.pop(name, None)
        merges = isinstance(earlier, dict) and isinstance(value, dict)
        _settings[name] = {**earlier, **value} if merges else value

    return record


def _search_settings() -> dict[str, Any]:
    getters = {
        **algo_parameter_config.get_algo_parameters_config_func_map,
        **_cost_model_context.get_cost_model_context_func_map,
        "rp_matmul_mem_coef": _cost_model_context._get_rp_matmul_mem_coef,
    }
    return {name: getter() for name, getter in getters.items()}
