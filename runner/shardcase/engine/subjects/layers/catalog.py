"""MindSpore's classes by name. We ask MindSpore what exists, and keep no list of our own."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterable, Mapping
from functools import cache, reduce
from types import ModuleType
from typing import Any

from mindspore import Tensor, mint, nn, ops

from shardcase.engine.subjects.layers import safety
from shardcase.engine.subjects.layers.virtual_loss import VirtualLoss

OLD_NAMES = {"GatherV2": "Gather", "TensorAdd": "Add", "ReLUV2": "ReLU"}

_FUNCTION_MODULES = {"ops": ops, "mint": mint, "mint.nn.functional": mint.nn.functional}
# Where the functions that only compute are defined. Others make operators, dump or communicate.
_COMPUTING = (
    "mindspore.mint",
    "mindspore.ops.auto_generate.",
    "mindspore.ops.composite.math_ops",
    "mindspore.ops.function.",
    "mindspore.ops.functional_overload",
)
_NOT_COMPUTING = ("comm_func", "debug_func", "distributed", "grad_func", "vmap_func")
# The methods that compute, and have no function of their name.
_METHODS = frozenset(
    {"astype", "bfloat16", "bool", "contiguous", "double", "expand", "expand_as", "float", "half"}
    | {"int", "long", "repeat", "reshape_as", "to", "type_as", "view", "view_as"}
)


def operator(name: str) -> Any:
    name = OLD_NAMES.get(name, name)
    return _public_operators().get(name) or operators().get(name)


@cache
def operators() -> Mapping[str, Any]:
    package = ops.operations
    inner = [
        importlib.import_module(f"{package.__name__}.{module.name}")
        for module in pkgutil.iter_modules(package.__path__)
        if module.name.endswith("_ops") or module.ispkg
    ]
    inner.sort(key=lambda module: not module.__name__.endswith("._inner_ops"))
    return {**_subclasses(ops.Primitive, inner), **_public_operators()}


@cache
def _public_operators() -> Mapping[str, Any]:
    return {**_subclasses(ops.Primitive, [ops, ops.auto_generate]), "VirtualLoss": VirtualLoss}


@cache
def optimizers() -> Mapping[str, Any]:
    return _subclasses(nn.Optimizer, [nn])


@cache
def nn_layers() -> Mapping[str, Any]:
    cells = _subclasses(nn.Cell, [nn])
    return {name: cell for name, cell in cells.items() if name not in optimizers()}


@cache
def functions() -> Mapping[str, Any]:
    """The functions that `fn` may name, such as `ops.softmax` or `Tensor.astype`."""
    found = {
        f"{prefix}.{name}": value
        for prefix, module in _FUNCTION_MODULES.items()
        for name, value in vars(module).items()
        if not name.startswith("_") and _only_computes(value)
    }
    methods = {name.rpartition(".")[2] for name in found} | _METHODS
    return found | {
        f"Tensor.{name}": method
        for name in sorted(methods)
        if callable(method := getattr(Tensor, name, None))
    }


def _only_computes(value: Any) -> bool:
    if isinstance(value, ops.Primitive):  # such as `ops.stop_gradient` in some releases
        has_effect = any("side_effect" in key for key in value.attrs)
        return not (has_effect or safety.is_unsafe_primitive(value))
    module = value.__module__ if inspect.isfunction(value) else ""
    return (
        module.startswith(_COMPUTING)
        and not any(part in module for part in _NOT_COMPUTING)
        and not safety.is_unsafe(value)
    )


def imported(target: str, folders: Iterable[str]) -> Any:
    """Imports a target such as `models.llama:Block`. The user's code runs, and may raise."""
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    importlib.invalidate_caches()
    module, _, name = target.partition(":")
    return reduce(getattr, name.split("."), importlib.import_module(module))


def _subclasses(base: type, modules: Iterable[ModuleType]) -> dict[str, Any]:
    """The subclasses by name. If two modules have the same name, the earlier module wins."""
    found: dict[str, Any] = {}
    for module in modules:
        for name, value in vars(module).items():
            abstract = value is base or name.startswith("Primitive")
            if isinstance(value, type) and issubclass(value, base) and not abstract:
                found.setdefault(name, value)
    return found
