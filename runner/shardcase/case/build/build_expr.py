"""An `expr` to a tree of operations. Python parses it; only what is listed here is allowed."""

import ast
import re
from collections.abc import Callable, Container

from shardcase.case import limits
from shardcase.case.build.build_values import Resolve
from shardcase.case.expand.arithmetic import CONSTANT_WORDS, NAME, parse_python
from shardcase.case.findings import Findings
from shardcase.problem import Keys
from shardcase.program.model import ListOf, Operation, Value
from shardcase.program.operators import SIGN_OF_NODE

_TOKEN = re.compile(rf"0[xob]\w+|\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?|({NAME}(?:\.\d+)*)")
_CONSTANTS = CONSTANT_WORDS | {"True": True, "False": False, "None": None}
_OPERATORS = {node: sign for node, sign in SIGN_OF_NODE.items() if sign not in ("<<", ">>")}
_FORBIDDEN: dict[type, str] = {
    ast.Call: "call a function",
    ast.Attribute: "read an attribute",
    ast.Compare: "chain comparisons",
    ast.Constant: "hold this constant",
}
_ALLOWED = "an `expr` has names, numbers, `+ - * / // % ** @ & | ^ ~`, comparisons and indexing"


class _Forbidden(Exception):
    pass


def parse_expr(
    text: str, keys: Keys, findings: Findings, known: Container[str], name: Resolve
) -> Value:
    # Names are taken out first: Python would refuse `unique.1` and `lambda`, and normalise others.
    words: list[str] = []

    def placeholder(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        words.append(found[1])
        return f"_{len(words) - 1}"

    def word(index: int) -> Value:
        is_constant = words[index] in _CONSTANTS and words[index] not in known
        return _CONSTANTS[words[index]] if is_constant else name(words[index], keys)

    if len(text) > limits.EXPR_LENGTH:
        message = f"this `expr` is longer than the limit of {limits.EXPR_LENGTH:,} characters"
        findings.error(keys, message, "split it into several layers")
        return None
    findings.spend(len(text) // 2, keys)
    tree = None if "#" in text else parse_python(_TOKEN.sub(placeholder, text))
    if tree is None:
        deep = len(re.findall(r"[-+*/(\[@%]", text)) > limits.EXPR_NESTING
        limit = f", or is nested deeper than the limit of {limits.EXPR_NESTING}" if deep else ""
        findings.error(keys, f"`{text[:80]}` is not a valid `expr`{limit}", _ALLOWED)
        return None
    try:
        return _value(tree, word)
    except _Forbidden as error:
        findings.error(keys, f"an `expr` can't {error}", f"{_ALLOWED}; for more use an `op` layer")
        return None


def _value(node: ast.expr | None, word: Callable[[int], Value]) -> Value:
    def values(*nodes: ast.expr | None) -> tuple[Value, ...]:
        return tuple([_value(inner, word) for inner in nodes])

    match node:
        case None:
            return None
        case ast.Name(placeholder) if re.fullmatch(r"_[0-9]+", placeholder):
            return word(int(placeholder[1:]))
        case ast.Constant(int() | float() as number) if (
            isinstance(number, float) or number <= limits.INTEGER
        ):
            return number
        case ast.Constant(constant) if constant is Ellipsis:
            return Operation("...")
        case ast.UnaryOp(ast.Invert(), operand):
            return Operation("invert", values(operand))
        case ast.UnaryOp(ast.UAdd(), operand):
            return _value(operand, word)
        case ast.UnaryOp(ast.USub(), operand):
            value = _value(operand, word)
            return -value if isinstance(value, int | float) else Operation("neg", (value,))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            return Operation(_OPERATORS[type(op)], values(left, right))
        case ast.Subscript(indexed, index):
            return Operation("index", values(indexed, index))
        case ast.Slice(start, stop, step):
            return Operation("slice", values(start, stop, step))
        case ast.Tuple(items):
            return values(*items)
        case ast.List(items):
            return ListOf(values(*items))
    raise _Forbidden(_FORBIDDEN.get(type(node), "use this operator"))
