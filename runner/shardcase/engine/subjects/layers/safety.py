"""What a case file may not use, because it can run code or touch files.

The rules go by what an operator says about itself, so they also hold for one that we have never
seen. The class and the written values are judged before any constructor runs, since a constructor
may already load a library. The primitive is judged again once it is built.
"""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from shardcase.engine.errors import ProgramError
from shardcase.problem import Finding, Keys
from shardcase.program.model import ListOf, Operation

# MindSpore keeps the operators that call the user's code, or write for the user, in these modules.
_MODULES = ("custom_ops", "debug_func", "debug_ops")
# These only write to the worker's log. A case has no key that sends their text to a file.
_ONLY_PRINT = ("Assert", "Print")
# Whole words: in the name of an operator, and in that of an attribute or operand.
_WORDS = frozenset({"custom", "dump", "file", "graph", "hook", "library", "script"})
_NAME_WORDS = _WORDS | {"call", "export", "import", "py", "restore", "save", "summary"}
_KEY_WORDS = _WORDS | {"dir", "filename", "fn", "func", "function", "path"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Any other path stays in the worker's private folder.
_OUTSIDE_PATH = re.compile(r"^/|(^|/)\.\.(/|$)")

_FIX = "use it in a Cell of your own, with `import`"


def is_unsafe(factory: Any) -> bool:
    """Judges a function, or the class of an operator, layer or optimizer, without calling it."""
    if factory.__name__ in _ONLY_PRINT:
        return False
    return any(
        is_unsafe_name(part.__name__) or part.__module__.rpartition(".")[2] in _MODULES
        for part in getattr(factory, "__mro__", [factory])
    ) or any(map(_unsafe_key, _required_parameters(factory)))


def is_unsafe_primitive(primitive: Any) -> bool:
    """Judges a built primitive, whose name and attributes may differ from those of its class."""
    if primitive.name in _ONLY_PRINT:
        return False
    operands = primitive.attrs.get("input_names", ())
    return (
        is_unsafe_name(primitive.name)
        or bool(primitive.attrs.get("side_effect_io"))
        or any(map(_unsafe_key, (*primitive.attrs, *operands)))
    )


def check_built(primitive: Any, target: str, layer: str, key: str) -> None:
    """Raises ProgramError if the primitive is unsafe. The case wrote `target` under `key`."""
    if is_unsafe_primitive(primitive):
        raise ProgramError(forbidden(target, (key,), layer))


def forbidden(name: str, keys: Keys, layer: str | None = None) -> Finding:
    message = f"`{name}` is of a kind that can run code or use files, which a case file may not do"
    return Finding(message, layer, keys, _FIX)


def unsafe_attributes(attributes: Mapping[str, Any], keys: Keys) -> Iterator[Finding]:
    for name, value in attributes.items():
        if value is not None and _unsafe_key(name):
            message = f"`{name}` can name code or a file, which a case file may not do"
            yield Finding(message, keys=(*keys, name), fix=f"remove it, or {_FIX}")
        else:
            yield from outside_paths(value, (*keys, name))


def outside_paths(value: Any, keys: Keys) -> Iterator[Finding]:
    match value:
        case str() if _OUTSIDE_PATH.search(value):
            message = f"`{value}` looks like a path, and a case file may not give MindSpore one"
            yield Finding(message, keys=keys, fix=f"remove it, or {_FIX}")
        case dict():
            yield from outside_paths(tuple(value.values()), keys)
        case (tuple() as items) | ListOf(items) | Operation(_, items):
            for item in items:
                yield from outside_paths(item, keys)


def is_unsafe_name(name: str) -> bool:
    return bool(_words(name) & _NAME_WORDS)


def _unsafe_key(key: object) -> bool:
    return bool(_words(str(key)) & _KEY_WORDS)


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def _required_parameters(factory: Any) -> Iterator[str]:
    """The names of the required parameters of the constructor and of a call."""
    for function in (factory, factory.__call__):
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            continue
        yield from (item.name for item in parameters if item.default is item.empty)
