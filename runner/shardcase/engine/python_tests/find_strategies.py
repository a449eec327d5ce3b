"""Whether a user's Cell or function holds a strategy that needs more than one device.

The compiler can't be asked: for one device it drops the strategies, or it stops at the first.
"""

import gc
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.parallel.auto_parallel import AutoParallel
from mindspore.parallel.shard import Layout, Shard, shard

from shardcase.engine.virtual.patches import targets

_ATTRIBUTES = ("in_strategy", "out_strategy", "in_layout", "out_layout")
_LIBRARIES = {"mindspore", "numpy", "pytest", "_pytest", "shardcase", *sys.stdlib_module_names}

_dropped: list[tuple[Any, str]] = []
"""The Cells and functions that `shard` left alone because it saw one device, and descriptions."""


def first_split(net: Any) -> str | None:
    """Describes a strategy that the net's code can reach and that needs several devices."""
    waiting, seen = [net], {id(net): net}
    for holder in waiting:
        if split := _split_in(holder):
            return split
        for part in _parts(holder):
            if id(part) not in seen:
                seen[id(part)] = part
                waiting.append(part)
    return None


def note_dropped_shard() -> None:
    """Call when the answer to `get_group_size` is one device.

    `shard` of a Cell or a function then returns at once, and leaves no trace. It is looked for on
    the stack, because it has many public names, and the compiler would parse a wrapper.
    """
    subjects = {nn.Cell.shard.__code__: "self", shard.__code__: "fn"}
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code in subjects and (text := _described(frame.f_locals["in_strategy"])):
            subject = frame.f_locals[subjects[frame.f_code]]
            name = getattr(subject, "__name__", type(subject).__name__)
            _dropped.append((subject, f"`{name}` has {text}"))


@contextmanager
def noting_splits() -> Iterator[list[str]]:
    """Collects descriptions of the strategies for several devices that are set inside the block."""
    splits: list[str] = []
    add = targets.ADD_ATTRIBUTE.get()

    def add_and_note(operator: Any, name: str, value: Any) -> Any:
        result = add(operator, name, value)
        if name in _ATTRIBUTES and (split := _split_in(operator)):
            splits.append(split)
        return result

    with targets.ADD_ATTRIBUTE.replaced(add_and_note):
        yield splits


def _split_in(holder: Any) -> str | None:
    kind = type(holder)  # isinstance would run the code of proxies and mocks
    for subject, description in _dropped:
        if subject is holder:
            return description
    if holder is shard:
        return "it calls `mindspore.parallel.shard`"
    if issubclass(kind, ops.Primitive):
        owner, values = f"`{holder.name}`", [holder.attrs.get(name) for name in _ATTRIBUTES]
    elif issubclass(kind, Shard):
        owner, values = "a sharded Cell or function", [holder.in_strategy, holder.out_strategy]
    elif issubclass(kind, ms.Parameter):
        owner, values = f"`{holder.name}`", [tuple(holder.param_info.param_strategy)]
    elif issubclass(kind, AutoParallel):
        owner, values = "its dataset", [holder._dataset_strategy_config]
    elif issubclass(kind, Layout):
        owner, values = "it", [holder]
    else:
        return None
    return next((f"{owner} has {text}" for text in map(_described, values) if text), None)


def _described(strategy: Any) -> str | None:
    """The strategy in words, or None if one device is enough for it."""
    if isinstance(strategy, Layout):
        strategy = {"device_matrix": strategy._device_shape}
    if isinstance(strategy, dict):
        mesh = strategy.get("device_matrix")
        return f"a layout on the mesh {mesh}" if _splits(mesh) else None
    if _splits(strategy):
        return f"the strategy {strategy}"
    operands = strategy if isinstance(strategy, tuple | list) else ()
    return next(filter(None, map(_described, operands)), None)


def _splits(strategy: Any) -> bool:
    if isinstance(strategy, tuple | list):
        return any(map(_splits, strategy))
    return isinstance(strategy, int) and strategy > 1


def _parts(holder: Any) -> Iterable[Any]:
    kind = type(holder)
    if issubclass(kind, ModuleType):
        return ()
    if issubclass(kind, type):
        # What a constructor makes is found in the object.
        members = (value for name, value in vars(holder).items() if name != "__init__")
        return () if _in_library(holder.__module__) else (*members, *holder.__bases__)
    if kind is FunctionType:
        held = (holder.__closure__, holder.__defaults__, holder.__kwdefaults__, vars(holder))
        own = not _in_library(holder.__globals__.get("__name__"))
        return (*held, *(_globals_used(holder) if own else ()))
    if inspect.isframe(holder) or kind.__module__.partition(".")[0] in ("_pytest", "logging"):
        return ()  # these lead to everything in the process
    return (kind, *gc.get_referents(holder))


def _globals_used(function: FunctionType) -> Iterator[Any]:
    """The global values that a function names, also through modules, as in `blocks.matmul`."""
    names, spaces = set(_names(function.__code__)), [function.__globals__]
    for space in spaces:
        for value in (space[name] for name in sorted(names & space.keys())):
            yield value
            if type(value) is ModuleType and all(vars(value) is not known for known in spaces):
                spaces.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _in_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
