"""A copy of a function in which calls, operators, attributes and indexing go through hooks.

Operator overloading is not enough: `self.weight * 2` and `ops.ones(...)` involve no object of
ours, and would run a kernel.
"""

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from shardcase.engine.python_tests.trace.traced_nodes import UntraceableError
from shardcase.program.operators import SIGN_OF_NODE

HOOKS = "__shardcase__"


def hooked(function: FunctionType, hooks: object) -> Callable[..., Any]:
    if HOOKS in function.__globals__:  # defined inside a function that was rewritten
        return function
    namespace = {**function.__globals__, **closure(function), HOOKS: hooks}
    copy = FunctionType(_rewritten(function.__code__), namespace)
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return copy


def closure(function: Any) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    return found


@cache
def _rewritten(code: CodeType) -> CodeType:
    definition = _definition(code)
    first = code.co_varnames[0] if code.co_argcount else ""
    definition = _Rewriter(first).visit(definition)
    statement = ast.Expr(definition) if isinstance(definition, ast.Lambda) else definition
    module = ast.fix_missing_locations(ast.Module([statement], []))
    constants = compile(module, code.co_filename, "exec").co_consts
    return [constant for constant in constants if isinstance(constant, CodeType)][-1]


def _definition(code: CodeType) -> ast.AST:
    try:
        lines, first = inspect.getsourcelines(code)
        indented = lines[0][0].isspace()
        # Unlike `textwrap.dedent`, this works with strings and comments that start further left.
        text = ("if True:\n" if indented else "") + "".join(lines)
        tree = ast.increment_lineno(ast.parse(text), first - 1 - indented)
    except (OSError, SyntaxError):
        raise UntraceableError(f"calls `{code.co_name}`, whose source can't be read") from None
    kind = ast.Lambda if code.co_name == "<lambda>" else ast.FunctionDef
    return next(node for node in ast.walk(tree) if isinstance(node, kind))


def _hook(name: str, *args: ast.expr | str | int, at: ast.AST) -> ast.Call:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    operands = [arg if isinstance(arg, ast.expr) else ast.Constant(arg) for arg in args]
    return ast.copy_location(ast.Call(function, operands, []), at)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, first_argument: str) -> None:
        self._self = first_argument

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.AugAssign):  # `a += b` is rewritten as `a = a + b` is
            read = ast.parse(ast.unparse(node.target), mode="eval").body
            value = ast.copy_location(ast.BinOp(read, node.op, node.value), node)
            node = ast.copy_location(ast.Assign([node.target], value), node)
        self.generic_visit(node)
        match node:
            case ast.Call():
                if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args:
                    node.args = [ast.Name(name, ast.Load()) for name in ("__class__", self._self)]
                call = _hook("call", node.func, *node.args, at=node)
                call.keywords = node.keywords
                return call
            case ast.Attribute(ctx=ast.Load()):
                return _hook("attribute", node.value, node.attr, at=node)
            case ast.Subscript(ctx=ast.Load()):
                return _hook("index", node.value, node.slice, at=node)
            case ast.Subscript():
                node.value = _hook("writable", node.value, at=node)
            case ast.Slice(lower, upper, step):
                bounds = [bound or ast.Constant(None) for bound in (lower, upper, step)]
                return _hook("slice", *bounds, at=node)
            case ast.BinOp(left, op, right):
                return _hook("operate", SIGN_OF_NODE[type(op)], left, right, at=node)
            case ast.UnaryOp(prefix, operand) if type(prefix) in SIGN_OF_NODE:
                return _hook("operate", SIGN_OF_NODE[type(prefix)], operand, at=node)
            case ast.Compare(left, [comparison], [right]) if type(comparison) in SIGN_OF_NODE:
                return _hook("operate", SIGN_OF_NODE[type(comparison)], left, right, at=node)
            case ast.Compare(ops=[ast.Is() | ast.IsNot(), *_]):
                node.left = _hook("known", node.left, at=node)
            case ast.Assign([ast.Name(name)]):
                node.value = _hook("named", name, node.value, at=node)
            case ast.Assign([ast.Tuple(items) | ast.List(items)]):
                starred = any(isinstance(item, ast.Starred) for item in items)
                node.value = _hook("items", node.value, 0 if starred else len(items), at=node)
            case ast.Starred(ctx=ast.Load()):
                node.value = _hook("items", node.value, at=node)
            case ast.For():
                node.iter = _hook("items", node.iter, at=node)
            case ast.comprehension():
                node.iter = _hook("items", node.iter, at=node.iter)
        return node
