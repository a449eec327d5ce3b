"""Python's operators, by their names in an `Operation`, and how an expression is written."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from shardcase.program.model import ListOf, Operation


class PythonOperator(NamedTuple):
    node: type[ast.AST]
    function: Callable[..., Any]
    precedence: int
    """An operator with a higher number binds more tightly."""


_COMPARISON, _PREFIX, _POWER, _ATOM = 1, 8, 9, 10

OPERATORS = {
    "<": PythonOperator(ast.Lt, operator.lt, _COMPARISON),
    "<=": PythonOperator(ast.LtE, operator.le, _COMPARISON),
    ">": PythonOperator(ast.Gt, operator.gt, _COMPARISON),
    ">=": PythonOperator(ast.GtE, operator.ge, _COMPARISON),
    "==": PythonOperator(ast.Eq, operator.eq, _COMPARISON),
    "!=": PythonOperator(ast.NotEq, operator.ne, _COMPARISON),
    "|": PythonOperator(ast.BitOr, operator.or_, 2),
    "^": PythonOperator(ast.BitXor, operator.xor, 3),
    "&": PythonOperator(ast.BitAnd, operator.and_, 4),
    "<<": PythonOperator(ast.LShift, operator.lshift, 5),
    ">>": PythonOperator(ast.RShift, operator.rshift, 5),
    "+": PythonOperator(ast.Add, operator.add, 6),
    "-": PythonOperator(ast.Sub, operator.sub, 6),
    "*": PythonOperator(ast.Mult, operator.mul, 7),
    "/": PythonOperator(ast.Div, operator.truediv, 7),
    "//": PythonOperator(ast.FloorDiv, operator.floordiv, 7),
    "%": PythonOperator(ast.Mod, operator.mod, 7),
    "@": PythonOperator(ast.MatMult, operator.matmul, 7),
    "neg": PythonOperator(ast.USub, operator.neg, _PREFIX),
    "invert": PythonOperator(ast.Invert, operator.invert, _PREFIX),
    "**": PythonOperator(ast.Pow, operator.pow, _POWER),
}
SIGN_OF_NODE = {entry.node: sign for sign, entry in OPERATORS.items()}
PREFIXES = {"neg": "-", "invert": "~"}


def expression_text(value: Any, leaf_text: Callable[[Any], str]) -> str:
    """The value in Python's syntax. `leaf_text` writes the names and constants in it."""

    def text(item: Any, at_least: int = 0) -> str:
        found = expression_text(item, leaf_text)
        if isinstance(item, Operation) and item.operator in OPERATORS:
            precedence = OPERATORS[item.operator].precedence
        else:
            precedence = _PREFIX if found.startswith("-") else _ATOM
        return found if precedence >= at_least else f"({found})"

    def items_text(items: tuple[Any, ...]) -> str:
        return ", ".join(map(text, items)) + "," * (len(items) == 1)

    match value:
        case Operation("...", ()):
            return "..."
        case Operation("slice", bounds):
            return ":".join("" if b is None else text(b) for b in bounds).removesuffix(":")
        case Operation("index", (indexed, index)):
            inside = items_text(index) if isinstance(index, tuple) and index else text(index)
            return f"{text(indexed, _ATOM)}[{inside}]"
        case Operation(sign, (operand,)) if sign in PREFIXES:
            return PREFIXES[sign] + text(operand, _PREFIX)
        case Operation("**", (left, right)):
            return f"{text(left, _ATOM)} ** {text(right, _PREFIX)}"
        case Operation(sign, (left, right)) if sign in OPERATORS:
            level = OPERATORS[sign].precedence
            first = text(left, level + (level == _COMPARISON))  # or the comparisons would chain
            return f"{first} {sign} {text(right, level + 1)}"
        case tuple():
            return f"({items_text(value)})"
        case ListOf(items) | (list() as items):
            return f"[{', '.join(map(text, items))}]"
    return leaf_text(value)
