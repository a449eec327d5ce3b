"""Finds the place in the files where each value of a case was written."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from shardcase.case.expand.casefile import SHARED_KEYS, CaseFile
from shardcase.case.expand.variables import VERBATIM_KEYS, Scope, as_text
from shardcase.case.expand.variants import Variant
from shardcase.case.findings import Abandoned, Findings
from shardcase.case.grammar.case_keys import FILE_KEYS
from shardcase.case.grammar.validate import unshared_copy
from shardcase.case.known_paths import keys_of_path
from shardcase.case.typos.lookalikes import retyping_fix
from shardcase.case.yaml.positions import YamlNode
from shardcase.case.yaml.reader import is_format_key
from shardcase.case.yaml.writer import escaped
from shardcase.problem import Finding, Keys, Place, Problem
from shardcase.program.model import Program


class Location(NamedTuple):
    file: CaseFile
    key: YamlNode | None
    node: YamlNode
    depth: int
    """How many of the keys that were asked for lead here."""


@dataclass
class CaseSource:
    variant: Variant
    choice: tuple[int, ...]
    program: Program | None = None
    has_layer_vars: bool = False
    unused_keys: Collection[str] = ()
    """Top-level keys that matter only to other cases of the file."""
    code_files: Collection[str] = ()
    """The script, or the config and the files that it names."""
    places_elsewhere: dict[Keys, Place] = field(default_factory=dict)
    """The places of values that come from a config, and not from the case."""

    def text(self) -> str:
        """The YAML of the whole file."""
        return self.variant.file.text.written

    def layer_keys(self, path: str) -> Keys:
        """The keys of a layer: `blocks.3.up` gives `("cells", "block", "layers", "up")`.

        A path that goes on inside an `nn` or `import` layer gives that layer's keys. A parameter,
        constant or input gives its own keys. An unknown path gives `()`.
        """
        return keys_of_path(self.program, path) if self.program else ()

    def place(self, keys: Keys, *, key: bool = False) -> Place:
        """Where the value at `keys`, or its key, is written. It follows `cases` and `include`.

        If nothing was written there, this is the place of the nearest enclosing value.
        """
        if keys in self.places_elsewhere:
            return self.places_elsewhere[keys]
        found = self.locate(keys)
        # A block starts on the line below its key, and the key says more.
        at_key = (key and found.depth == len(keys)) or found.node.is_block
        return found.file.text.place(*(found.key if found.key and at_key else found.node).start)

    def locate(self, keys: Keys) -> Location:
        candidates = self._roots(keys)
        file, root = candidates[0]
        cases = file.root(self.variant.document).children.get("cases")
        name = cases.keys[self.variant.name] if cases and self.variant.name is not None else None
        location = Location(file, name, root, 0)
        for depth, step in enumerate(keys, 1):
            found = [(f, n, s) for f, n in candidates if (s := self._child(n, step)) is not None]
            if not found:
                break
            file, parent, written = found[0]
            location = Location(file, parent.keys.get(written), parent.children[written], depth)
            merges = location.node.kind == "map" and keys[:depth] != ("expect",)
            candidates = [(f, n.children[s]) for f, n, s in (found if merges else found[:1])]
        return location

    def problem(self, finding: Finding) -> Problem:
        """The finding, with the place where its keys lead."""
        if finding.layer:
            finding = replace(finding, keys=(*self.layer_keys(finding.layer), *finding.keys))
        place, fix = self.place(finding.keys, key=finding.at_key), finding.fix
        if not (place.text.isascii() and finding.message.isascii()):
            own_name: dict[str, Any] = {self.variant.name or "": {}}
            names = self.variant.data | {"cases": own_name}
            fix = retyping_fix(finding, self._written(finding), names)
        return Problem(finding.message, place, fix)

    def mistake(self, finding: Finding) -> Problem:
        """Like `problem`, for an error: it also checks whether wrong indentation is the cause."""
        from shardcase.case.typos.indentation import indentation_fix  # only invalid cases need it

        problem, variant = self.problem(finding), self.variant
        if problem.fix != finding.fix or "limit" in finding.message:
            return problem
        found = self.locate(finding.keys)
        starts: list[Keys] = [()] if variant.name is None else [("cases", variant.name), ()]
        for file, document in [(variant.file, variant.document), *variant.included.documents]:
            for start in starts:
                node: YamlNode | None = file.root(document)
                for step in (*start, *finding.keys[: found.depth]):
                    node = node and node.children.get(str(step))
                if node is found.node:  # so this is where it was written
                    keys = (*start, *finding.keys)
                    fix = indentation_fix(document.data, file.root(document), keys)
                    return replace(problem, fix=fix or problem.fix)
        return problem

    def scalar_at(self, keys: Keys) -> str:
        """The text of a single value in the file. Empty if no such value is written there."""
        return self._written(Finding("", keys=keys)) if self.locate(keys).depth == len(keys) else ""

    def _written(self, finding: Finding) -> str:
        """The text that a finding is about. For an empty value it is the key, which may hold it."""
        found = self.locate(finding.keys)
        text = found.file.text
        is_empty = found.node.start == found.node.end
        node = found.key if found.key and (finding.at_key or is_empty) else found.node
        if node.kind != "scalar" or found.depth < len(finding.keys) - 1:
            return ""
        return text.content[text.offset(*node.start) : text.offset(*node.end)]

    def expanded(self) -> dict[str, Any]:
        """The data of this one case, with its vars, matrix, overrides and includes put in.

        `dump` can write it out. Cells keep their `$vars` only if layers give them their own `vars`.
        """
        written, scope = self.variant.data, self._scope()
        used = {cell.name for cell in self.program.cells.values()} if self.program else set()
        cells = {name: cell for name, cell in written["cells"].items() if name in used}
        left_out = (*FILE_KEYS, *self.unused_keys)
        own = scope.substitute({k: v for k, v in written.items() if k not in left_out}, ())
        own = _all_escaped(_without_conditions(own), ())
        if not self.has_layer_vars:
            cells = _all_escaped(scope.substitute(cells, ("cells",)), ("cells",))
        shared = {"vars": scope.definitions if self.has_layer_vars else {}, "cells": cells}
        data: dict[str, Any] = {}
        for key, value in own.items():
            if key in ("layers", "calls"):
                data |= {name: unshared_copy(part) for name, part in shared.items() if part}
            data[key] = value
        return data

    def _scope(self) -> Scope:
        return self.variant.scope(self.choice, Findings())

    def _roots(self, keys: Keys) -> list[tuple[CaseFile, YamlNode]]:
        """The maps that this case was merged from, the one that wins first."""
        variant = self.variant
        root = variant.file.root(variant.document)
        roots = [(variant.file, root)]
        if variant.name is not None:
            roots.insert(0, (variant.file, root.children["cases"].children[variant.name]))
        if keys and keys[0] in SHARED_KEYS:
            roots += [(file, file.root(doc)) for file, doc in variant.included.documents[::-1]]
        return roots

    def _child(self, node: YamlNode, step: str | int) -> str | None:
        """The node's key for this step, as it was written: it may hold a var."""
        if str(step) in node.children:
            return str(step)
        for written in node.keys:
            if "$" in written:
                with suppress(Abandoned):  # the case has reported that
                    if as_text(self._scope().substitute(written, ())) == str(step):
                        return written
        return None


def _without_conditions(data: dict[str, Any]) -> dict[str, Any]:
    """Removes each `if`, together with what a false one belongs to."""
    for key in ("skip", "xfail"):
        if isinstance(mark := data.get(key), dict) and not mark.pop("if", True):
            del data[key]
    if isinstance(data.get("expect"), dict):
        expect = data["expect"] = dict(data["expect"])
        for block in expect.pop("when", None) or ():
            if block["if"] and expect.keys().isdisjoint(block):
                expect |= {key: value for key, value in block.items() if key != "if"}
            elif block["if"]:
                expect.setdefault("when", []).append(block)
    return data


def _all_escaped(data: Any, keys: Keys) -> Any:
    """The data with each key and text escaped, except the texts in which no var is read."""
    if isinstance(data, str):
        verbatim = keys[-1] in VERBATIM_KEYS and is_format_key(keys)
        return data if verbatim else escaped(data)
    if isinstance(data, dict):
        return {escaped(k): _all_escaped(v, (*keys, k)) for k, v in data.items()}
    return [_all_escaped(item, (*keys, 0)) for item in data] if isinstance(data, list) else data
