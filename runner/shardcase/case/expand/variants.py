"""Many cases from one file: its documents, `cases` and `matrix`."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shardcase.case import limits
from shardcase.case.expand.arithmetic import NAME
from shardcase.case.expand.casefile import SHARED_KEYS, CaseFile, Included, Includes
from shardcase.case.expand.variables import Scope, as_text
from shardcase.case.expand.work import size
from shardcase.case.findings import UNKNOWN, Abandoned, Findings, Unreadable, described
from shardcase.case.grammar.case_keys import FILE_KEYS, FORMAT, CaseModel
from shardcase.case.grammar.validate import keys_of
from shardcase.case.yaml.reader import Document
from shardcase.problem import Keys, Problem

KIND_KEYS: tuple[Keys, ...] = (("mode",), ("step",), ("parallel", "pipeline_stages"))
"""They decide which other keys matter to a case."""

_LIBRARY_KEYS = {"format", "description", "include", *SHARED_KEYS}


@dataclass
class Variant:
    """A document with one entry of `cases` merged in. Its matrix is still to be multiplied out."""

    file: CaseFile
    document: Document
    id: str
    name: str | None = None
    """Its key under `cases`."""
    kinds_differ: bool = False
    """Whether the cases of its document may differ in the `KIND_KEYS`."""
    size: int = 0
    """The steps of reading it once more, for one of several cases."""
    data: dict[str, Any] = field(default_factory=dict)
    included: Included = field(default_factory=Included)
    axes: dict[str, list[Any]] = field(default_factory=dict)
    where: list[Any] = field(default_factory=list)
    admitted: list[tuple[int, ...]] | None = None
    """The combinations that meet `where`, if there is one."""
    findings: Findings = field(default_factory=Findings)
    """What is wrong with every case of its matrix."""
    hopeless: bool = False
    """So wrong that checking the rest would only add noise."""

    @property
    def overrides(self) -> dict[str, Any]:
        found = None if self.name is None else self.document.data["cases"][self.name]
        return found if isinstance(found, dict) else {}

    @property
    def is_library(self) -> bool:
        return self.name is None and _is_library(self.document.data)

    @property
    def most_cases(self) -> int:
        return math.prod(map(len, self.axes.values()))

    @cached_property
    def idle_whens(self) -> list[int]:
        """The entries of its own `expect.when` that hold for no case of its matrix."""
        expect = self.data.get("expect") if self.name is None else self.overrides.get("expect")
        blocks = expect.get("when") if isinstance(expect, dict) else None
        if not self.axes or not isinstance(blocks, list):
            return []
        idle = {i: block.get("if") for i, block in enumerate(blocks) if isinstance(block, dict)}
        with suppress(Abandoned):  # the case where that happens reports it
            for choice in self.file.work.paced(self.choices(), self.case_count, "cases"):
                scope = self.scope(choice, findings := Findings())
                idle = {i: c for i, c in idle.items() if scope.holds(c, ()) is False}
                self.file.work.spend(findings.steps)
                if not idle:
                    break
            return list(idle)
        return []

    def scope(self, choice: tuple[int, ...], findings: Findings) -> Scope:
        chosen = list(zip(self.axes, choice, strict=False))
        values = {name: self.axes[name][index] for name, index in chosen}
        origins: dict[str, Keys] = {name: ("matrix", name, index) for name, index in chosen}
        return Scope(self.data["vars"] | values, findings, origins)

    def case_count(self) -> int:
        return self.most_cases if self.admitted is None else len(self.admitted)

    def choices(self) -> Iterator[tuple[int, ...]]:
        """For each case, an index into each axis."""
        if self.admitted is not None:
            return iter(self.admitted)
        return itertools.product(*(range(len(axis)) for axis in self.axes.values()))

    def admits(self, scope: Scope) -> bool:
        """Conditions are tried in order, so one may guard the arithmetic of the next."""
        for index, condition in enumerate(self.where):
            if (holds := scope.holds(condition, ("matrix", "where", index))) is not True:
                return holds is UNKNOWN
        return True

    def case_id(self, choice: tuple[int, ...]) -> str:
        if not choice:
            return self.id
        labels = []
        for (name, axis), index in zip(self.axes.items(), choice, strict=True):
            label = as_text(axis[index])
            if "$" in label:
                label = self._resolved_label(name, choice) or label
            labels.append(f"{name}={label}")
        self.file.work.spend(sum(map(len, labels)) // 10)
        return f"{self.id}[{_printable(','.join(labels))}]"

    def _resolved_label(self, name: str, choice: tuple[int, ...]) -> str:
        findings = Findings()
        with suppress(Abandoned):
            value = self.scope(choice, findings).value(name)
        self.file.work.spend(findings.steps)
        return "" if findings.errors else as_text(value)


def variants(file: CaseFile, includes: Includes) -> Iterable[Variant]:
    """Counts before any case is built, so that a file beyond a limit is refused whole."""
    file.case_count = sum(len(_case_names(document.data)) for document in file.documents)
    _check_count(file, file.case_count, limits.CASES, "cases")
    if not any(_has_matrix(document.data) for document in file.documents):
        return _variants(file, includes)
    found = []
    combinations = cases = 0
    for variant in file.work.paced(_variants(file, includes), lambda: file.case_count, "cases"):
        found.append(variant)
        combinations += variant.most_cases
        cases += 0 if variant.where else variant.most_cases
        _check_count(file, cases, limits.CASES, "cases")
        _check_count(file, combinations, limits.COMBINATIONS, "combinations before `where`")
    filtered = [variant for variant in found if variant.where and not variant.hopeless]
    count = sum(variant.most_cases for variant in filtered)
    for is_admitted in file.work.paced(_apply_where(filtered), lambda: count, "combinations"):
        cases += is_admitted
        _check_count(file, cases, limits.CASES, "cases")
    file.case_count = sum(variant.case_count() for variant in found)
    return found


def _check_count(file: CaseFile, count: int, limit: int, noun: str) -> None:
    if count > limit:
        message = f"the file holds more than the limit of {limit:,} {noun}"
        raise Unreadable(Problem(message, file.text.place(0, 0), "split it over several files"))


def _has_matrix(data: Any) -> bool:
    cases = data.get("cases") if isinstance(data, dict) else None
    parts = [data, *(cases.values() if isinstance(cases, dict) else ())]
    return any(isinstance(part, dict) and "matrix" in part for part in parts)


def _apply_where(filtered: list[Variant]) -> Iterator[bool]:
    """Says of each combination whether it is a case. One whose `where` is in error is kept."""
    for variant in filtered:
        admitted = []
        for choice in variant.choices():
            findings = Findings()
            try:
                is_admitted = variant.admits(variant.scope(choice, findings))
            except Abandoned:
                is_admitted = True
            variant.file.work.spend(findings.steps + len(choice) // 4)
            if is_admitted:
                admitted.append(choice)
            yield is_admitted
        variant.admitted = admitted or None
        if not admitted:
            message = "no combination of the matrix meets `where`, so there is no case"
            variant.findings.error(
                ("matrix", "where"), message, "loosen a condition, or add values"
            )
            variant.hopeless, variant.axes = True, {}


def _variants(file: CaseFile, includes: Includes) -> Iterator[Variant]:
    holding_cases = [doc for doc in file.documents if not _is_library(doc.data)]
    numbers = {id(document): number for number, document in enumerate(holding_cases, 1)}
    taken: set[str] = set()
    for document in file.documents:
        number = numbers.get(id(document), 0)
        kinds_differ = _kinds_differ(document.data)
        shared_size = _shared_size(document.data)
        for name in _case_names(document.data):
            label = (
                name if name is not None else str(number) if len(numbers) > 1 and number else None
            )
            while label in taken:
                label = f"{number}.{label}"
            variant = Variant(file, document, file.text.file, name, kinds_differ)
            variant.size = shared_size + size(variant.overrides)
            if label is not None:
                taken.add(label)
                variant.id += f"::{_printable(label)}"
            try:
                _prepare(variant, includes)
            except Abandoned:
                variant.hopeless, variant.axes = True, {}
            file.work.spend(variant.size + variant.findings.steps)
            yield variant


def _shared_size(data: Any) -> int:
    if not isinstance(data, dict) or data.keys().isdisjoint(("cases", "matrix")):
        return 0  # it is read only once
    return size({key: value for key, value in data.items() if key not in ("cases", "matrix")})


def _is_library(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    return data.keys() <= _LIBRARY_KEYS and not data.keys() <= {"format", "description"}


def _kinds_differ(data: Any) -> bool:
    def written(part: Any) -> Iterator[Any]:
        for keys in KIND_KEYS:
            value = part
            for key in keys:
                value = value.get(key, UNKNOWN) if isinstance(value, dict) else value
            if value is not UNKNOWN:
                yield value

    if not isinstance(data, dict):
        return False
    cases = data["cases"].values() if isinstance(data.get("cases"), dict) else ()
    overridden = any(list(written(case)) for case in cases if case)
    return overridden or any(isinstance(value, str) and "$" in value for value in written(data))


def _case_names(data: Any) -> list[str] | list[None]:
    cases = data.get("cases") if isinstance(data, dict) else None
    return list(cases) if cases and isinstance(cases, dict) else [None]


def _printable(text: str) -> str:
    """An id is one line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _prepare(variant: Variant, includes: Includes) -> None:
    data, findings = variant.document.data, variant.findings
    if variant.document.broken:
        raise Abandoned
    if not isinstance(data, dict):
        fix = "a case has keys such as `inputs:` and `layers:`; `shardcase init` writes one"
        raise findings.abandon((), f"a case file must be a map, not {described(data)}", fix)
    overrides = variant.overrides
    wanted = overrides.get("format", data.get("format"))
    if isinstance(wanted, int | float) and wanted > FORMAT:
        message = f"this file has format {wanted}, and this shardcase reads only format {FORMAT}"
        raise findings.abandon(("format",), message, "upgrade shardcase")
    _check_cases(variant)
    base = {key: value for key, value in data.items() if key != "cases"}
    if (written := overrides.get("include", base.get("include"))) is not None:
        own = [part.get("vars") for part in (base, overrides)]
        known = {
            name: value for part in own if isinstance(part, dict) for name, value in part.items()
        }
        written = Scope(known, findings).substitute(written, ("include",))
        if findings.errors:
            raise Abandoned
        variant.included = includes.resolve(written, variant.file, findings)
        for key, shared in variant.included.shared.items():
            if isinstance(mine := base.get(key) or {}, dict):
                base[key] = shared | mine
    variant.data = _merge(base, {k: v for k, v in overrides.items() if k != "cases"}, (), findings)
    for key in (*SHARED_KEYS, "matrix"):
        variant.data[key] = _named_entries(variant.data.get(key), key, findings)
    _read_matrix(variant)


def _check_cases(variant: Variant) -> None:
    data, findings = variant.document.data, variant.findings
    fix = "for example `cases: {wide: {params: {w: [32, 128]}}}`"
    if variant.name is None:
        if "cases" in data:
            found = described(data["cases"]) if data["cases"] else "empty"
            raise findings.abandon(
                ("cases",), f"`cases` must map names to overrides, but is {found}", fix
            )
    elif not isinstance(overrides := data["cases"][variant.name], dict | None):
        message = f"case `{variant.name}` must be a map of overrides, not {described(overrides)}"
        raise findings.abandon((), message, fix)
    elif "cases" in variant.overrides:
        findings.error(("cases",), "`cases` can't be nested", "use `matrix` here", at_key=True)


def _merge(
    base: dict[str, Any], overrides: dict[str, Any], keys: Keys, findings: Findings
) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        inner = (*keys, key)
        if value is None and key in base:
            del merged[key]
        elif value is None:
            _removes_nothing(inner, base, findings)
        elif isinstance(value, dict) and isinstance(base.get(key), dict) and inner != ("expect",):
            merged[key] = _merge(base[key], value, inner, findings)
        else:
            merged[key] = value
    return merged


def _removes_nothing(keys: Keys, base: dict[str, Any], findings: Findings) -> None:
    if len(keys) == 1 and keys[0] in (*keys_of(CaseModel), *FILE_KEYS):
        return
    message = f"`{keys[-1]}: null` has no effect: the file has no such key to remove"
    findings.warn(keys, message, findings.suggest(str(keys[-1]), base, "remove it"))


def _named_entries(written: Any, key: str, findings: Findings) -> dict[str, Any]:
    if written is None:
        return {}
    if not isinstance(written, dict):
        message = f"`{key}` must be a map of names, not {described(written)}"
        raise findings.abandon((key,), message, "write `name: value` for each")
    findings.spend(len(written) // 4, (key,))
    for name in written if key != "cells" else ():
        if not re.fullmatch(NAME, name):
            fix = f"write `{name[1:]}`" if name[:1] == "$" else "use letters, digits and `_`"
            findings.error((key, name), f"`{name}` can't be the name of a var", fix, at_key=True)
    return written


def _read_matrix(variant: Variant) -> None:
    findings = variant.findings
    matrix = dict(variant.data["matrix"])
    where = matrix.pop("where", None)
    variant.where = where if isinstance(where, list) else [] if where is None else [where]
    scope = Scope(variant.data["vars"], findings)
    for name, written in matrix.items():
        keys = ("matrix", name)
        axis = scope.substitute(written, keys) if isinstance(written, str) else written
        if not isinstance(axis, list) or not axis:
            found = "an empty one" if axis == [] else described(axis)
            if axis is not UNKNOWN:
                fix = f"for example `{name}: [1, 2, 4]`"
                findings.error(keys, f"`{name}` must be a list of values, not {found}", fix)
            variant.hopeless = True
            continue
        labels: set[str] = set()
        for index, value in enumerate(axis):
            if (label := as_text(value)) in labels:
                findings.error(
                    (*keys, index), f"duplicate value `{label}` of `{name}`", "remove one"
                )
                variant.hopeless = True
            labels.add(label)
            findings.spend(1 + len(label) // 4, keys)
        variant.axes[name] = axis
    if variant.hopeless:
        raise Abandoned
    limit, what = (
        (limits.COMBINATIONS, "combinations") if variant.where else (limits.CASES, "cases")
    )
    if variant.most_cases > limit:
        message = f"this matrix makes more than the limit of {limit:,} {what}"
        raise findings.abandon(("matrix",), message, "shorten its lists, or split it over files")
