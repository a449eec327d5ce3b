"""Patches that only save time: they do once what MindSpore would repeat in every compile.

Nothing here touches a compiler pass, or changes what the parser returns. The parent must not
compile: that would start a thread, and its forks would not have it.
"""

import contextlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from importlib import import_module, util
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

from shardcase.engine.process.dispatch import MODULES
from shardcase.engine.virtual.patches import targets
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.protocol.control import NO_SPEED_PATCHES

# What nearly every gradient or training step parses, below `mindspore`.
_OFTEN_PARSED = {
    "nn": (
        "Momentum.construct",
        "Optimizer.decay_weight",
        "Optimizer.get_lr",
        "Optimizer.gradients_centralization",
        "Optimizer.scale_grad",
        "TrainOneStepCell._no_sens_impl",
        "TrainOneStepCell.construct",
    ),
    "ops": ("fill", "scalar_to_tensor", "zeros_like"),
}


def prefer_native_protobuf() -> None:
    """Call it before MindSpore's import, which selects the pure-Python protobuf permanently.

    The pure-Python one reads a final graph about twenty times slower. Older releases need it for
    their generated code.
    """
    if _switched_off():
        return
    spec = util.find_spec("mindspore")
    files = list(Path(spec.origin).parent.glob("train/*_pb2.py")) if spec and spec.origin else []
    if files and all(b"AddSerializedFile" in file.read_bytes() for file in files):
        with contextlib.suppress(ImportError):
            import_module("google.protobuf.internal.api_implementation")


def prepare() -> None:
    """Call it in the parent, once the devices are attached."""
    from shardcase.engine.subjects.layers import catalog

    for module in MODULES.values():
        with contextlib.suppress(Exception):  # the job that needs the module reports the error
            import_module(module)
    catalog.operators()
    catalog.nn_layers()
    if _switched_off():
        return
    for patch in _PATCHES:
        with contextlib.suppress(UnsupportedError):  # without it, a compile is only slower
            patch()


def _switched_off() -> bool:
    return os.environ.get(NO_SPEED_PATCHES, "") not in ("", "0")


def _remember_source_lines() -> None:
    """Finding a function's last line means tokenizing it, each time that it is parsed."""
    known: dict[tuple[str, object], tuple[list[str], int]] = {}

    def getsourcelines(target: Any) -> tuple[list[str], int]:
        if type(target) is not FunctionType or hasattr(target, "__wrapped__"):
            return inspect.getsourcelines(target)
        key = (target.__code__.co_filename, target.__code__)  # equal code may be in two files
        if key not in known:
            known[key] = inspect.getsourcelines(target)
        return known[key]

    replacement = SimpleNamespace(**{**vars(inspect), "getsourcelines": getsourcelines})
    targets.PARSER_INSPECT.replace(replacement)


def _remember_locations() -> None:
    """MindSpore keeps its syntax trees, so a node is the same object in the next compile."""
    locate: Callable[[Any, Any], list[Any]] = targets.NODE_LOCATION.get()
    known: dict[tuple[object, str, int], list[Any]] = {}

    def get_location(parser: Any, node: Any) -> list[Any]:
        if not hasattr(node, "first_token"):
            return locate(parser, node)
        key = (node, parser.filename, parser.line_offset)
        if key not in known:
            known[key] = locate(parser, node)
        return known[key]

    targets.NODE_LOCATION.replace(get_location)


def _remember_script_names() -> None:
    """The compiler asks for the names in each piece of Python that it leaves to the interpreter."""
    names_in = cache(targets.SCRIPT_NAMES.get())
    targets.SCRIPT_NAMES.replace(lambda script: set(names_in(script)))


def _skip_debug_log() -> None:
    """The parser logs nearly every name, and workers show only warnings and errors."""
    targets.DEBUG_LOG.replace(lambda *_, **__: None)


def _parse_ahead() -> None:
    """MindSpore keeps the syntax trees, so every worker inherits them."""
    parser = targets.PARSER.get()
    for package, names in _OFTEN_PARSED.items():
        for name in names:
            parser(targets.Target(f"{package}:{name}").get()).parse()


_PATCHES = (
    _remember_source_lines,
    _remember_locations,
    _remember_script_names,
    _skip_debug_log,
    _parse_ahead,
)
