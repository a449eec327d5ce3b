"""Arithmetic and conditions over `$vars`. Python parses them; it never runs them."""

import ast
import operator
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

from shardcase.case import limits
from shardcase.case.findings import described
from shardcase.case.yaml.scalars import NumberTooLarge, is_boolean_word, resolve
from shardcase.program.operators import OPERATORS
from shardcase.words import quoted

NAME = r"[^\W\d]\w*"
VAR = re.compile(rf"\$(?:\$|({NAME})|\{{({NAME})\}})")

Lookup: TypeAlias = Callable[[str], Any]
Formula: TypeAlias = Callable[[Lookup], Any]

_QUOTED_OR_VAR = re.compile(rf"""'[^']*'|"[^"]*"|{VAR.pattern}""")
CONSTANT_WORDS = {"true": True, "false": False, "null": None}
_TOO_LARGE = "the result is beyond the limit of 64 bits"
WRITE_BOOLEAN = "write `true` or `false`, without quotes"


class FormulaError(Exception):
    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message, self.fix = message, fix


def _divide(left: Any, right: Any) -> Any:
    if not (isinstance(left, int) and isinstance(right, int)):
        return left / right
    if left % right:
        fix = "use `//` to round down, or leave this combination out with `where`"
        raise FormulaError(f"{left} / {right} is not a whole number", fix)
    return left // right


def _as_in_python(*signs: str) -> dict[type, Callable[[Any, Any], Any]]:
    return {OPERATORS[sign].node: OPERATORS[sign].function for sign in signs}


_OPERATORS = _as_in_python("+", "-", "*", "//", "%") | {ast.Div: _divide}
_COMPARISONS = _as_in_python("==", "!=", "<", "<=", ">", ">=") | {
    ast.In: lambda item, items: _contains(items, item),
    ast.NotIn: lambda item, items: not _contains(items, item),
}


def parse_python(source: str) -> ast.expr | None:
    """The tree of a Python expression. None if it is not valid, too long or nested too deeply."""
    if len(source) > 4 * limits.EXPR_LENGTH:  # placeholders may be longer than the names
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(" ".join(source.splitlines()).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    level: list[ast.AST] = [tree]
    for _ in range(limits.EXPR_NESTING + 2):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    return None


@lru_cache(maxsize=4096)
def formula(text: str, condition: bool = False) -> Formula | None:
    """A function that works out the text. None if it is not arithmetic (or not a `condition`)."""
    names: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        if not (name := found[1] or found[2]):
            return found[0]
        names[key := f"_{len(names)}_"] = name
        return f" {key} "

    tree = parse_python(_QUOTED_OR_VAR.sub(placeholder, text))
    try:
        return _Translator(names, condition).translate(tree) if tree else None
    except NotImplementedError:
        return None


class _Translator:
    def __init__(self, names: dict[str, str], condition: bool) -> None:
        self._names = names
        self._condition = condition

    def translate(self, node: ast.expr) -> Formula:
        match node:
            case ast.Name(key) if key in self._names:
                name = self._names[key]
                return lambda lookup: lookup(name)
            case ast.Constant(value) if self._condition or type(value) in (int, float):
                return lambda _: value
            case ast.UnaryOp(ast.USub(), operand):
                return self._calculation(operator.mul, ast.Constant(-1), operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._calculation(_OPERATORS[type(op)], left, right)
            case ast.Subscript(items, index):
                whole, position = self.translate(items), self.translate(index)
                return lambda lookup: _item(whole(lookup), position(lookup))
        if not self._condition:
            raise NotImplementedError
        return self._logic(node)

    def _calculation(self, apply: Callable[[Any, Any], Any], *nodes: ast.expr) -> Formula:
        left, right = map(self.translate, nodes)

        def calculate(lookup: Lookup) -> Any:
            try:
                result = apply(_number(left(lookup)), _number(right(lookup)))
            except ZeroDivisionError:
                raise FormulaError("it divides by zero") from None
            except OverflowError:
                raise FormulaError(_TOO_LARGE) from None
            if isinstance(result, int) and abs(result) > limits.INTEGER:
                raise FormulaError(_TOO_LARGE)
            return result

        return calculate

    def _logic(self, node: ast.expr) -> Formula:
        match node:
            case ast.List(items) | ast.Tuple(items):
                parts = [self._compared_value(item) for item in items]
                return lambda lookup: [part(lookup) for part in parts]
            case ast.Dict(keys, values) if None not in keys:
                pairs = [
                    (self._compared_value(k), self._compared_value(v))
                    for k, v in zip(keys, values, strict=True)
                    if k
                ]
                return lambda lookup: {str(key(lookup)): value(lookup) for key, value in pairs}
            case ast.UnaryOp(ast.Not(), operand):
                negated = self.translate(operand)
                return lambda lookup: not _truth(negated(lookup))
            case ast.BoolOp(op, values):
                parts = [self.translate(value) for value in values]
                combine = all if isinstance(op, ast.And) else any
                return lambda lookup: combine(_truth(part(lookup)) for part in parts)
            case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                parts = [self._compared_value(part) for part in (left, *others)]
                tests = [_COMPARISONS[type(op)] for op in ops]
                return lambda lookup: _compare(tests, [part(lookup) for part in parts])
        raise NotImplementedError

    def _compared_value(self, node: ast.expr) -> Formula:
        """A bare word is text, as elsewhere in YAML: `$step == train`."""
        if isinstance(node, ast.Name) and node.id not in self._names:
            word = CONSTANT_WORDS.get(node.id, node.id)
            return lambda _: word
        return self.translate(node)


def _number(value: Any) -> Any:
    if type(value) not in (int, float):
        raise FormulaError(f"arithmetic needs numbers, not {described(value)}")
    return value


def _truth(value: Any) -> bool:
    if is_boolean_word(value):
        raise FormulaError(f"`{value}` is text, not true or false", WRITE_BOOLEAN)
    return bool(value)


def _check_comparable(left: Any, right: Any) -> None:
    """Refuses to compare a word such as `no` with `false`: they would never be equal."""
    for word, other in ((left, right), (right, left)):
        if isinstance(other, bool) and is_boolean_word(word):
            _truth(word)


def _key(entries: dict[str, Any], wanted: Any) -> str | None:
    """The keys of a map are text, so the number 2 finds the key that is written `2`."""
    if isinstance(wanted, str | int) and str(wanted) in entries:
        return str(wanted)
    for key in entries if not isinstance(wanted, str) else ():
        with suppress(NumberTooLarge):
            value = resolve(key)
            if value == wanted and isinstance(value, bool) == isinstance(wanted, bool):
                return key
    return None


def _contains(items: Any, item: Any) -> bool:
    if isinstance(items, dict):
        return _key(items, item) is not None
    if isinstance(items, list) and (isinstance(item, bool) or is_boolean_word(item)):
        for other in items if item not in items else ():
            _check_comparable(item, other)
    return item in items


def _item(items: Any, index: Any) -> Any:
    if isinstance(items, dict):
        if (key := _key(items, index)) is None:
            raise FormulaError(f"the map has no key `{index}`", f"its keys are {quoted(items)}")
        return items[key]
    if isinstance(items, list) and type(index) is int and -len(items) <= index < len(items):
        return items[index]
    raise FormulaError(f"{described(items)} has no item {index}")


def _compare(tests: list[Callable[[Any, Any], Any]], values: list[Any]) -> bool:
    for test, left, right in zip(tests, values, values[1:], strict=False):
        if type(left) is not type(right):
            _check_comparable(left, right)
        try:
            if not test(left, right):
                return False
        except TypeError:
            message = f"{described(left)} can't be compared with {described(right)}"
            raise FormulaError(message) from None
    return True
