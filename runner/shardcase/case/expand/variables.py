"""Putting the values of `$vars` into a case's data."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from shardcase.case import limits
from shardcase.case.expand.arithmetic import VAR, WRITE_BOOLEAN, FormulaError, formula
from shardcase.case.findings import UNKNOWN, Findings, described
from shardcase.case.yaml.reader import is_format_key
from shardcase.case.yaml.scalars import is_boolean_word
from shardcase.problem import Keys
from shardcase.words import quoted

VERBATIM_KEYS = ("description", "error")
_WORD_WITHOUT_DOLLAR = re.compile(r"""'[^']*'|"[^"]*"|\$\{?\w+|(\w+)""")


class _Unavailable(Exception):
    """A var has no value, for a reason that has been reported."""


class Scope:
    """The vars at one place of a case. Each is worked out when it is first used."""

    def __init__(
        self,
        definitions: dict[str, Any],
        findings: Findings,
        origins: dict[str, Keys] | None = None,
        given: dict[str, Any] | None = None,
    ) -> None:
        self.definitions = definitions
        self.given = given or {}
        """Finished values, from the `vars` of `cell` layers."""
        self.used: set[str] = set()
        self.lenient = False
        """Whether unknown vars and cells are allowed, as in a cell that no layer uses."""
        self._findings = findings
        self._origins = origins or {}
        self._values = dict(self.given)
        self._pending: list[str] = []
        self._inserted = 0
        self._needs_results = True
        findings.steps += 1 + (len(definitions) + len(self.given)) // 50

    def within(self, given: dict[str, Any]) -> Scope:
        inner = Scope(self.definitions, self._findings, self._origins, self.given | given)
        inner.lenient = self.lenient
        return inner

    def substitute(self, data: Any, keys: Keys) -> Any:
        kind = type(data)
        if kind is str:
            return self._text(data, keys) if "$" in data else data
        if kind is list:
            self._findings.steps += len(data)
            return [
                item if type(item) is int else self.substitute(item, (*keys, index))
                for index, item in enumerate(data)
            ]
        return self._map(data, keys) if kind is dict else data

    def holds(self, condition: Any, keys: Keys) -> Any:
        """Whether the condition is true. UNKNOWN if it has a mistake."""
        if isinstance(condition, bool):
            return condition
        fix = "write a comparison such as `$dp * $mp == 8`"
        if is_boolean_word(condition):
            return self._fail(keys, f"`{condition}` is text, not a condition", WRITE_BOOLEAN)
        calculate = formula(condition, True) if isinstance(condition, str) else None
        if calculate is None:
            return self._fail(keys, f"{described(condition)} is not a condition", fix)
        if "$" not in condition:
            words = _WORD_WITHOUT_DOLLAR.findall(condition)
            fix = next((f"write `${word}`" for word in words if word in self.definitions), fix)
            return self._fail(keys, f"the condition `{condition}` uses no `$var`", fix)
        self._findings.spend(1 + len(condition) // 8, keys)
        try:
            result = calculate(lambda name: self._lookup(name, keys))
        except _Unavailable:
            return UNKNOWN
        except FormulaError as error:
            return self._fail(keys, f"`{condition}` can't be decided: {error.message}", error.fix)
        if not isinstance(result, bool):
            fix = WRITE_BOOLEAN if is_boolean_word(result) else fix
            return self._fail(keys, f"`{condition}` is {described(result)}, not true or false", fix)
        return result

    def check_unused(self, names: Iterable[str], lenient: bool) -> None:
        """Checks unused vars for cycles and unknown names. Their arithmetic is allowed to fail."""
        self.lenient, self._needs_results = lenient, False
        for name in names:
            if name in self.definitions and name not in self.used:
                self.value(name)

    def value(self, name: str) -> Any:
        try:
            return self._lookup(name, ())
        except _Unavailable:
            return UNKNOWN

    def _map(self, data: dict[str, Any], keys: Keys) -> dict[str, Any]:
        if "if" in data and keys[:2] in (("expect", "when"), ("skip",), ("xfail",)):
            return self._conditional(data, keys)
        self._findings.steps += len(data)
        result = {}
        for key, value in data.items():
            inner = (*keys, key)
            if type(value) is not int and (key not in VERBATIM_KEYS or not is_format_key(inner)):
                value = self.substitute(value, inner)
            if "$" in key:
                if (name := self._text(key, inner)) is UNKNOWN:
                    continue
                if (key := as_text(name)) in data or key in result:
                    self._fail(inner, f"duplicate key `{key}`, once vars are put in", "remove one")
            result[key] = value
        return result

    def _conditional(self, data: dict[str, Any], keys: Keys) -> dict[str, Any]:
        """Decides a map's `if`. A false `when` loses its values with vars, since those may fail."""
        holds = self.holds(data["if"], (*keys, "if"))
        rest = {key: value for key, value in data.items() if key != "if"}
        if holds is not True and keys[0] == "expect":
            return {"if": False} | {k: v for k, v in rest.items() if "$" not in repr(v)}
        return {"if": holds is True} | self._map(rest, keys)

    def _text(self, text: str, keys: Keys) -> Any:
        self._findings.spend(1 + len(text) // 4, keys)
        try:
            whole = VAR.fullmatch(text)
            if whole and whole.lastindex:
                return self._insert(whole[whole.lastindex], keys)
            in_expr = keys[-1:] == ("expr",)
            calculate = None if in_expr else formula(text)
            if calculate and not self._joins_text(text, keys):
                return calculate(lambda name: self._insert(name, keys))
            return self._interpolate(text, keys, in_expr)
        except _Unavailable:
            return UNKNOWN
        except FormulaError as error:
            if not self._needs_results:
                return UNKNOWN
            return self._fail(keys, f"`{text}` can't be worked out: {error.message}", error.fix)

    def _joins_text(self, text: str, keys: Keys) -> bool:
        """Whether all its vars are text, as in `$folder/$name`, which looks like a division."""
        names = [plain or braced for plain, braced in VAR.findall(text)]
        return all(isinstance(self._lookup(name, keys), str) for name in names)

    def _interpolate(self, text: str, keys: Keys, in_expr: bool) -> str:
        length = len(text)

        def replacement(found: re.Match[str]) -> str:
            nonlocal length
            if not found.lastindex:
                return "$"
            value = as_text(self._lookup(found[found.lastindex], keys))
            if (length := length + len(value)) > limits.TEXT_LENGTH:
                message = f"vars make this text longer than the limit of {limits.TEXT_LENGTH:,}"
                raise self._findings.abandon(keys, message)
            self._findings.spend(len(value) // 20, keys)
            return f"({value})" if in_expr and value.startswith("-") else value

        return VAR.sub(replacement, text)

    def _insert(self, name: str, keys: Keys) -> Any:
        value = self._lookup(name, keys)
        level, depth = [value], len(keys)
        while level := [
            item
            for items in level
            if isinstance(items, list | dict)
            for item in (items.values() if isinstance(items, dict) else items)
        ]:
            self._inserted += len(level)
            depth += 1
            if self._inserted > limits.VALUES or depth > limits.NESTING:
                limit = f"{limits.VALUES:,} values or {limits.NESTING} levels of nesting"
                raise self._findings.abandon(keys, f"`${name}` expands beyond the limit of {limit}")
            self._findings.spend(len(level), keys)
        return value

    def _lookup(self, name: str, keys: Keys) -> Any:
        self.used.add(name)
        if name not in self._values:
            self._values[name] = self._evaluate(name, keys)
        if (value := self._values[name]) is UNKNOWN:
            raise _Unavailable
        return value

    def _evaluate(self, name: str, keys: Keys) -> Any:
        if name not in self.definitions:
            if not self.lenient and not self._findings.is_unsure(("vars",)):
                known = [f"${other}" for other in self.definitions | self.given]
                fix = "define it under `vars` or `matrix`; `$$` is a plain `$`"
                fix = self._findings.suggest(f"${name}", known, fix)
                self._fail(keys, f"unknown var `${name}`", fix)
            raise _Unavailable
        if name in self._pending:
            cycle = self._pending[self._pending.index(name) :]
            self._fail(keys, f"vars form a cycle: {quoted(cycle)}", "give one of them a value")
            raise _Unavailable
        if len(self._pending) >= limits.VAR_CHAIN:
            message = f"vars use each other in a chain longer than the limit of {limits.VAR_CHAIN}"
            raise self._findings.abandon(keys, message)
        self._pending.append(name)
        value = self.substitute(self.definitions[name], self._origins.get(name, ("vars", name)))
        self._pending.pop()
        return value

    def _fail(self, keys: Keys, message: str, fix: str) -> Any:
        self._findings.error(keys, message, fix)
        return UNKNOWN


def as_text(value: Any) -> str:
    """A value as it is written in a case id, or inside other text."""
    match value:
        case str():
            return value
        case list():
            return f"[{','.join(map(as_text, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{as_text(item)}" for key, item in value.items()) + "}"
    return "?" if value is UNKNOWN else json.dumps(value)
