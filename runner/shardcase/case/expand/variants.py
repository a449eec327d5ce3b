"""A variant, which is one entry of `cases`, and the cases that its `matrix` makes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shardcase.case.expand.casefile import SHARED_KEYS, CaseFile, Included
from shardcase.case.expand.variables import Scope, as_text
from shardcase.case.findings import UNKNOWN, Abandoned, Findings
from shardcase.case.yaml.reader import Document
from shardcase.problem import Keys

CODE_KEYS = ("script", "mindformers")
"""The keys whose subject is the user's own code."""
KIND_KEYS: tuple[Keys, ...] = (
    ("mode",),
    ("step",),
    ("parallel", "pipeline_stages"),
    *((key,) for key in CODE_KEYS),
)
"""The keys that decide which other keys have an effect on a case."""

_LIBRARY_KEYS = {"format", "description", "include", *SHARED_KEYS}


@dataclass
class Variant:
    """A document with one entry of `cases` merged in. Its matrix may make many cases of it."""

    file: CaseFile
    document: Document
    id: str
    name: str | None = None
    """The name of the entry under `cases`, if there is one."""
    kinds_differ: bool = False
    """Whether the cases of its document may differ in the `KIND_KEYS`."""
    size: int = 0
    """The steps of work that reading its data takes again for each case."""
    data: dict[str, Any] = field(default_factory=dict)
    included: Included = field(default_factory=Included)
    axes: dict[str, list[Any]] = field(default_factory=dict)
    where: list[Any] = field(default_factory=list)
    admitted: list[tuple[int, ...]] | None = None
    """The combinations that meet `where`. None if the matrix has no `where`."""
    findings: Findings = field(default_factory=Findings)
    """What is wrong with every case of its matrix."""
    abandoned: bool = False
    """Whether checking has stopped, because more errors would only follow from the first."""

    @property
    def overrides(self) -> dict[str, Any]:
        found = None if self.name is None else self.document.data["cases"][self.name]
        return found if isinstance(found, dict) else {}

    @property
    def files(self) -> list[CaseFile]:
        """Its own file, then those that it includes."""
        return [self.file, *(file for file, _ in self.included.documents)]

    @property
    def is_library(self) -> bool:
        return self.name is None and is_library(self.document.data)

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.axes.values()))

    @cached_property
    def unmet_whens(self) -> list[int]:
        """The entries of its own `expect.when` that hold for no case of its matrix."""
        expect = self.data.get("expect") if self.name is None else self.overrides.get("expect")
        blocks = expect.get("when") if isinstance(expect, dict) else None
        if not self.axes or not isinstance(blocks, list):
            return []
        unmet = {i: block.get("if") for i, block in enumerate(blocks) if isinstance(block, dict)}
        with suppress(Abandoned):  # the case where that happens reports it
            for choice in self.file.work.limited(self.choices(), self.case_count, "cases"):
                scope = self.scope(choice, findings := Findings())
                unmet = {i: c for i, c in unmet.items() if scope.holds(c, ()) is False}
                self.file.work.spend(findings.steps)
                if not unmet:
                    break
            return list(unmet)
        return []

    def own(self, key: str) -> dict[str, Any]:
        """The entries of `cells` or `vars`, without those that were included."""
        parts = (self.document.data.get(key), self.overrides.get(key))
        return {k: v for part in parts if isinstance(part, dict) for k, v in part.items()}

    def scope(self, choice: tuple[int, ...], findings: Findings) -> Scope:
        chosen = list(zip(self.axes, choice, strict=False))
        values = {name: self.axes[name][index] for name, index in chosen}
        origins: dict[str, Keys] = {name: ("matrix", name, index) for name, index in chosen}
        return Scope(self.data["vars"] | values, findings, origins)

    def case_count(self) -> int:
        return self.combinations if self.admitted is None else len(self.admitted)

    def choices(self) -> Iterator[tuple[int, ...]]:
        """For each case, an index into each axis."""
        if self.admitted is not None:
            return iter(self.admitted)
        return itertools.product(*(range(len(axis)) for axis in self.axes.values()))

    def admits(self, scope: Scope) -> bool:
        """Whether `where` holds. Conditions are tried in order, so one may protect the next."""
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
        return f"{self.id}[{printable(','.join(labels))}]"

    def _resolved_label(self, name: str, choice: tuple[int, ...]) -> str:
        findings = Findings()
        with suppress(Abandoned):
            value = self.scope(choice, findings).value(name)
        self.file.work.spend(findings.steps)
        return "" if findings.errors else as_text(value)


def is_library(data: Any) -> bool:
    """Whether a document holds no case, but only cells and vars for others to include."""
    if not isinstance(data, dict):
        return False
    return data.keys() <= _LIBRARY_KEYS and not data.keys() <= {"format", "description"}


def printable(text: str) -> str:
    """Escapes line breaks and other control characters, since an id is one line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
