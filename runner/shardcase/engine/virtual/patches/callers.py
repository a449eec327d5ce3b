"""Makes the nodes of a function carry the scope of the Cell that calls it.

MindSpore parses a Python function once, gives the nodes the scope in which it first met the
function, and keeps the graph under the key that `get_object_key` returns. Every later caller
inlines those nodes with that scope. Here the caller's scope is part of the key, so each Cell gets
a graph of its own. After inlining, the nodes are the same as without this patch, except for their
scopes.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import mindspore as ms

from shardcase.engine.virtual.native import scope_reader
from shardcase.engine.virtual.patches.targets import OBJECT_KEY

# These check and convert arguments for nearly every operator, and compute nothing that is sharded.
# To parse them for each layer would double the time of a compile.
_ARGUMENT_HELPERS = re.compile(
    r"mindspore\..*(\b(arg_handler|arg_dtype_cast|_checkparam|_constexpr_utils)\.\w+"
    r"|\bstandard_method\.(bool_|ms_len|list_append))"
)
# Such as _MirrorOperator. Its gradient makes its collectives itself, and calls functions only for
# local arithmetic. To parse those for each parameter would slow the compile of a training step.
_GRADIENT_OF_INSERTED_OPERATOR = "/Grad__"

no_inline_callers: dict[str, dict[str, None]] = defaultdict(dict)
"""The scopes that call each `no_inline` function, the first caller first.

Such a function is compiled as one graph for all of them, so it must not be parsed again.
"""

on_parse: list[Callable[[Any], None]] = []
"""Each is called with every function or Cell that the compiler is about to parse."""


def parse_functions_for_each_caller() -> None:
    """Call it before each compile."""
    no_inline_callers.clear()
    _extend_keys()


@cache
def _extend_keys() -> None:
    plain_keys, current_scope = OBJECT_KEY.get(), scope_reader()

    def get_object_key(target: Any) -> tuple[str, str]:
        for listener in on_parse:
            listener(target)
        own_key, key_of_copies = plain_keys(target)
        if key_of_copies or _has_own_scope(target) or _is_argument_helper(target):
            return own_key, key_of_copies
        scope = current_scope()
        if getattr(target, "no_inline", False):
            no_inline_callers[own_key][scope] = None
        elif _GRADIENT_OF_INSERTED_OPERATOR not in scope:
            own_key += f"_in_{scope}"
        return own_key, key_of_copies

    OBJECT_KEY.replace(get_object_key)


def _has_own_scope(target: Any) -> bool:
    """A Cell in the net's tree has a scope of its own, and so have its methods."""
    owner = getattr(target, "__self__", target)
    return isinstance(owner, ms.nn.Cell) and owner.get_scope() is not None


def _is_argument_helper(target: Any) -> bool:
    return isinstance(target, FunctionType) and bool(
        _ARGUMENT_HELPERS.fullmatch(f"{target.__module__}.{target.__name__}")
    )
