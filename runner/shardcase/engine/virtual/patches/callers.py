"""Makes the nodes of a function carry the scope of the Cell that calls it.

MindSpore parses a Python function once, gives the nodes the scope in which it first met the
function, and keeps the graph under the key that `get_object_key` returns. Every later caller
inlines those nodes with that scope. Here the caller's scope is part of the key, so each Cell gets
a graph of its own. After inlining, the nodes are the same as before, but for their scopes.
"""

import ctypes
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_void_p
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

import mindspore as ms

from shardcase.engine.virtual.native import _symbol

# These check and convert arguments for nearly every operator, and compute nothing that is sharded.
# To parse them for each layer would double the time of a compile.
_ARGUMENT_HELPERS = re.compile(
    r"mindspore\..*(\b(arg_handler|arg_dtype_cast|_checkparam|_constexpr_utils)\.\w+"
    r"|\bstandard_method\.(bool_|ms_len|list_append))"
)

no_inline_callers: dict[str, dict[str, None]] = defaultdict(dict)
"""The scopes that call each `no_inline` function, the first caller first.

Such a function is compiled as one graph for all of them, so it must not be parsed again.
"""


def parse_functions_for_each_caller() -> None:
    """Call it before each compile."""
    no_inline_callers.clear()
    _extend_keys()


@cache
def _extend_keys() -> None:
    # The compiler calls the function through this package, which moved in 2.9.
    parser: Any = sys.modules.get("mindspore.graph._parse") or import_module(
        "mindspore._extends.parse"
    )
    plain_keys, current_scope = parser.get_object_key, _scope_reader()

    def get_object_key(target: Any) -> tuple[str, str]:
        own_key, key_of_copies = plain_keys(target)
        if key_of_copies or _has_own_scope(target) or _is_argument_helper(target):
            return own_key, key_of_copies
        if getattr(target, "no_inline", False):
            no_inline_callers[own_key][current_scope()] = None
            return own_key, key_of_copies
        return f"{own_key}_in_{current_scope()}", key_of_copies

    parser.get_object_key = get_object_key


def _has_own_scope(target: Any) -> bool:
    """A Cell of the net's tree has one, and so have its methods."""
    owner = getattr(target, "__self__", target)
    return isinstance(owner, ms.nn.Cell) and owner.get_scope() is not None


def _is_argument_helper(target: Any) -> bool:
    return isinstance(target, FunctionType) and bool(
        _ARGUMENT_HELPERS.fullmatch(f"{target.__module__}.{target.__name__}")
    )


class _ScopePointer(ctypes.Structure):
    """A std::shared_ptr<Scope>. A Scope starts with its name, which is one pointer.

    C++ returns it through memory. The padding makes ctypes expect that too.
    """

    _fields_ = (("scope", POINTER(c_char_p)), ("counts", c_void_p), ("padding", c_void_p))


def _scope_reader() -> Callable[[], str]:
    core = Path(ms.__file__).parent / "lib" / "libmindspore_core.so"
    manager = _symbol(core, "_ZN9mindspore12ScopeManager11GetInstanceEv")
    manager.restype = c_void_p
    current = _symbol(core, "_ZN9mindspore12ScopeManager15GetCurrentScopeEv")
    current.restype, current.argtypes = _ScopePointer, [c_void_p]
    return lambda: str(current(manager()).scope[0].decode(errors="replace"))
