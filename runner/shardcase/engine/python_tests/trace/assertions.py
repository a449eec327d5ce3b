"""The checks that a test executes, in its own file and in its helpers."""

import ast
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import FrameType
from typing import Any

from shardcase.engine.python_tests.trace.claims import (
    CompiledNet,
    NoClaimError,
    ValidatorChecks,
    shape_claim,
)
from shardcase.protocol.tracing import Assertion

_CHECKING_CALL = re.compile(r"_*(assert|check|validate|verify|compare)\w*|fail")
_CHECKING_BLOCKS = ("raises", "warns", "assertRaises", "assertRaisesRegex")
_CALLS_WITHOUT_EFFECT = ("parameters_dict", "trainable_params", "list", "tuple")
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    # An environment may also use the packages of another, as with --system-site-packages.
    *(folder for folder in sys.path if Path(folder).name in ("site-packages", "dist-packages")),
    str(Path(__file__).parents[3]),
    "<",
)


class AssertionWatcher:
    def __init__(self, test_file: str) -> None:
        self._test_file = test_file
        self._found: dict[tuple[Any, ...], Assertion] = {}
        self.compiles: list[CompiledNet] = []

    @property
    def assertions(self) -> tuple[Assertion, ...]:
        return tuple(self._found.values())

    @contextmanager
    def watching(self, on: bool = True) -> Iterator[None]:
        before = sys.gettrace()
        sys.settrace(self._on_call if on else None)
        try:
            yield
        finally:
            sys.settrace(before)

    def note_refusal(self) -> None:
        """Marks the innermost `pytest.raises` around the caller as one that expects a refusal."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            file = frame.f_code.co_filename
            blocks = [
                (key, found)
                for key, found in self._found.items()
                if found.file == file
                and isinstance(block := _checks(file)[found.line], ast.With)
                and block.lineno < frame.f_lineno <= (block.end_lineno or 0)
                and "aises" in found.text
            ]
            if blocks:
                key, found = blocks[-1]
                self._found[key] = replace(found, raises=True)
                return

    def _is_users(self, file: str) -> bool:
        return file == self._test_file or not file.startswith(_LIBRARIES)

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        file = frame.f_code.co_filename
        if frame.f_code.co_name.startswith("check_") and self._is_users(file):
            self._on_check(frame)
        if not self._is_users(file) or not _checks(file):
            return None
        # A check that calls a helper is listed once, as the test wrote it.
        callers = (caller for caller, _ in traceback.walk_stack(frame.f_back))
        return None if any(map(self._is_checking, callers)) else self._on_line

    def _on_check(self, frame: FrameType) -> None:
        """Notes the call of a validator's check in place of the `assert` around it."""
        code, caller = frame.f_code, frame.f_back
        validator, *arguments = [
            frame.f_locals[n] for n in code.co_varnames[: code.co_argcount]
        ] or [None]
        if not (caller and hasattr(validator, "_graph_info_dict")):
            return
        file = caller.f_code.co_filename
        check = _checks(file).get(caller.f_lineno)
        if not isinstance(check, ast.Assert) or caller.f_trace is None:
            return
        self._found.pop((file, check.lineno, ()), None)
        found = Assertion(file, check.lineno, _text(check), validator_check=code.co_name)
        try:
            if not all(_called(part).startswith("check_") for part in _conditions(check.test)):
                raise NoClaimError("it asserts something else than that the check passes")
            found = self._with_validator_claims(found, validator, arguments)
        except NoClaimError as error:
            found = replace(found, obstacle=str(error))
        self._found[file, check.lineno, found.compile, repr(arguments)] = found

    def _with_validator_claims(self, found: Assertion, validator: Any, arguments: Any) -> Assertion:
        layouts = getattr(validator, "_parameter_layout_dict", None)
        compiled = next((each for each in reversed(self.compiles) if each.owns(layouts)), None)
        if compiled is None or not hasattr(ValidatorChecks, found.validator_check):
            raise NoClaimError("")
        claims_of = getattr(ValidatorChecks(validator, compiled), found.validator_check)
        try:
            return replace(found, claims=tuple(claims_of(*arguments)), compile=compiled.index)
        except (LookupError, TypeError, AttributeError):  # the check fails, or is another's
            raise NoClaimError("") from None

    def _with_shape_claims(self, found: Assertion, test: ast.expr, variables: Any) -> Assertion:
        value_of = partial(_value, variables=variables)
        try:
            read = [shape_claim(part, value_of, self.compiles) for part in _conditions(test)]
        except NoClaimError as error:
            return replace(found, obstacle=str(error))
        known = [item for item in read if item]
        indices = {compiled.index for compiled, _ in known}
        if len(known) < len(read) or len(indices) > 1:
            return found
        return replace(found, claims=tuple(claim for _, claim in known), compile=indices.pop())

    def _is_checking(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        check = _checks(file).get(frame.f_lineno) if self._is_users(file) else None
        return isinstance(check, ast.Assert)

    def _on_line(self, frame: FrameType, event: str, _argument: Any) -> Any:
        file = frame.f_code.co_filename
        check = _checks(file).get(frame.f_lineno)
        if event == "line" and check and check.lineno == frame.f_lineno:
            variables = {**frame.f_globals, **frame.f_locals}
            found = Assertion(file, check.lineno, _text(check), pattern=_pattern(check, variables))
            if isinstance(check, ast.Assert):
                found = self._with_shape_claims(found, check.test, variables)
            # A statement of several lines starts again after its call, which is noted by then.
            if not any(
                x.validator_check for k, x in self._found.items() if k[:2] == (file, found.line)
            ):
                self._found.setdefault((file, found.line, found.claims), found)
        return self._on_line


@cache
def _checks(file: str) -> dict[int, ast.stmt]:
    """The checking statements of a file, by line. A `with` or an `if` has only its first line."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return {}
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and _is_check(node):
            last = node.lineno if isinstance(node, ast.With | ast.If) else node.end_lineno or 0
            found.update(dict.fromkeys(range(node.lineno, last + 1), node))
    return found


def _is_check(node: ast.stmt) -> bool:
    match node:
        case ast.Assert():
            return True
        case ast.With(items):
            return any(_called(item.context_expr) in _CHECKING_BLOCKS for item in items)
        case ast.Expr(call):
            return bool(_CHECKING_CALL.fullmatch(_called(call))) or _called(call) == "raises"
        case ast.If(body=[ast.Raise(ast.expr() as error)]):
            return _called(error) == "AssertionError"
    return False


def _called(node: ast.expr) -> str:
    match node:
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name)):
            return name
    return ""


def _pattern(check: ast.stmt, variables: dict[str, Any]) -> str | None:
    for node in ast.walk(check.items[0]) if isinstance(check, ast.With) else ():
        if isinstance(node, ast.keyword) and node.arg == "match":
            pattern = _value(node.value, variables)
            return pattern if isinstance(pattern, str) else ""
    return None


def _text(check: ast.stmt) -> str:
    return ast.unparse(check).splitlines()[0].removesuffix(":")


def _conditions(test: ast.expr) -> list[ast.expr]:
    """The parts of `a and b`, which must all hold."""
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


def _value(node: ast.expr, variables: dict[str, Any]) -> Any:
    """The expression's value, or None if to evaluate it again could affect the test."""
    calls = [part for part in ast.walk(node) if isinstance(part, ast.Call | ast.NamedExpr)]
    if any(_called(call) not in _CALLS_WITHOUT_EFFECT for call in calls):
        return None
    try:
        return eval(compile(ast.Expression(node), "<assertion>", "eval"), variables)
    except Exception:
        return None
