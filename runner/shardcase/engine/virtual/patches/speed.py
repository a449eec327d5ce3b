"""Work that MindSpore's Python side would repeat in every worker or compile, done once.

Nothing here touches a compiler pass, or changes what the parser returns. The parent is warmed
without a compile, which would start a thread that its forks then lack.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module, util
from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from shardcase.engine.process.dispatch import MODULES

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
    """Call it before MindSpore's import, which selects the pure-Python protobuf for good.

    That one reads a final graph some twenty times slower. Older releases need it, for their
    generated code.
    """
    spec = util.find_spec("mindspore")
    files = list(Path(spec.origin).parent.glob("train/*_pb2.py")) if spec and spec.origin else []
    if files and all(b"AddSerializedFile" in file.read_bytes() for file in files):
        with contextlib.suppress(ImportError):
            import_module("google.protobuf.internal.api_implementation")


def prepare() -> None:
    """Call it in the parent, once the devices are attached."""
    from shardcase.engine.subjects.layers import catalog

    for module in MODULES.values():
        with contextlib.suppress(Exception):  # the job that needs it will tell
            import_module(module)
    catalog.operators()
    catalog.nn_layers()
    parser = _parser_module()
    _remember_source_lines(parser)
    _remember_locations(parser.Parser)
    _remember_script_names(parser)
    # The parser calls this for nearly every name. Workers log warnings and errors only.
    import_module("mindspore.log").debug = lambda *_, **__: None  # type: ignore[attr-defined]
    for package, names in _OFTEN_PARSED.items():
        for name in names:
            function = attrgetter(name)(import_module(f"mindspore.{package}"))
            parser.Parser(function).parse()  # which keeps the syntax tree


def _parser_module() -> ModuleType:
    moved = sys.modules.get("mindspore.graph._parse.parser")  # in 2.9
    return moved or import_module("mindspore._extends.parse.parser")


def _remember_source_lines(parser: Any) -> None:
    """Finding a function's last line means tokenizing it, each time that it is parsed."""
    known: dict[tuple[str, object], tuple[list[str], int]] = {}

    def getsourcelines(target: Any) -> tuple[list[str], int]:
        if type(target) is not FunctionType or hasattr(target, "__wrapped__"):
            return inspect.getsourcelines(target)
        key = (target.__code__.co_filename, target.__code__)  # equal code may be in two files
        if key not in known:
            known[key] = inspect.getsourcelines(target)
        return known[key]

    parser.inspect = SimpleNamespace(**{**vars(inspect), "getsourcelines": getsourcelines})


def _remember_locations(parser_class: Any) -> None:
    """MindSpore keeps its syntax trees, so a node is the same object in the next compile."""
    locate: Callable[[Any, Any], list[Any]] = parser_class.get_location
    known: dict[tuple[object, str, int], list[Any]] = {}

    def get_location(parser: Any, node: Any) -> list[Any]:
        if not hasattr(node, "first_token"):
            return locate(parser, node)
        key = (node, parser.filename, parser.line_offset)
        if key not in known:
            known[key] = locate(parser, node)
        return known[key]

    parser_class.get_location = get_location


def _remember_script_names(parser: Any) -> None:
    """The names in a piece of Python that the graph leaves to the interpreter."""
    names_in = cache(parser.get_script_id_attrs)

    def get_script_id_attrs(script: str) -> set[str]:
        return set(names_in(script))

    # The compiler calls it through the package.
    sys.modules[parser.__package__].get_script_id_attrs = get_script_id_attrs  # type: ignore[attr-defined]
