"""`--update`: measured plans written into `expect`, in place."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from keyword import iskeyword
from pathlib import Path
from typing import Any

from shardcase.case.case import Case, InvalidCase
from shardcase.case.expand.arithmetic import CONSTANT_WORDS
from shardcase.case.expand.variants import Variant
from shardcase.case.findings import Findings, Unreadable
from shardcase.case.loading import load_text
from shardcase.case.rewrite.budgets import MARK, budgets_of, is_measured, own_blocks
from shardcase.case.rewrite.editing import Editor, NotEditable, TextEdit
from shardcase.case.rewrite.measured import Reading, readings
from shardcase.case.rewrite.recording import expectations_of, take_common
from shardcase.case.yaml.decoding import read_text
from shardcase.case.yaml.positions import YamlNode
from shardcase.case.yaml.writer import escaped, flow
from shardcase.files import rewrite
from shardcase.problem import Keys, Place, Problem
from shardcase.protocol.plan import Plan


@dataclass(frozen=True)
class Update:
    changed: tuple[str, ...] = ()
    """The ids of the cases whose `expect` was rewritten."""
    skipped: tuple[Problem, ...] = ()
    """What was left alone, and why."""
    write_failed: bool = False
    """A file could not be written, as on a full disk. `skipped` says which."""


def update_expectations(measured: Iterable[tuple[Case, Sequence[Plan]]]) -> Update:
    """Corrects the values that don't hold, and records the plan of a case that expects none.

    `error`, the user's budgets and `xfail` cases state what the user wants, so they never change.
    """
    by_file: dict[str, list[tuple[Case, Sequence[Plan]]]] = defaultdict(list)
    for case, plans in measured:
        by_file[case.file].append((case, plans))
    updates = [_FileUpdate(cases).run() for cases in by_file.values()]
    return Update(
        tuple(case_id for update in updates for case_id in update.changed),
        tuple(dict.fromkeys(problem for update in updates for problem in update.skipped)),
        any(update.write_failed for update in updates),
    )


def _as_written(case: Case) -> Case:
    """The case without the expectations that it takes from a config."""
    return replace(case, expect=replace(case.expect, plans=tuple(own_blocks(case))))


@dataclass
class _WrittenValue:
    """A value in the text, and the cases that expect it. A matrix or `cases` may share one."""

    key: YamlNode | None
    node: YamlNode
    unwritten: Keys
    """The keys below `node` that lead to the value, if it is not written out."""
    uses: list[tuple[Case, Reading]] = field(default_factory=list)


class _FileUpdate:
    def __init__(self, measured: list[tuple[Case, Sequence[Plan]]]) -> None:
        self._measured = measured
        self._text = measured[0][0].source.variant.file.text
        self._editor = Editor(self._text)
        self._plans: dict[str, Sequence[Plan]] = {}
        self._edits: list[TextEdit] = []
        self._changed: set[str] = set()
        self._skipped: dict[str, list[Problem]] = defaultdict(list)

    def run(self) -> Update:
        for case, plans in self._measured:
            if case.expect.errors or case.program.mode == "pynative" or (case.skip and not plans):
                continue
            if not plans:
                self._skip_case(case, (), "it has no plan", "to expect a refusal, write `error`")
            elif not case.xfail:
                self._plans[case.id] = plans
            elif any(r.measured != r.written for r in readings(case, plans)):
                self._skip_case(case, ("xfail",), "it is marked `xfail`", "remove the mark first")
        before = self._load(self._text.content) if self._plans else []
        cases = [case for case in before if isinstance(case, Case)]
        self._correct_values(cases)
        self._record_new_plans(cases)
        skipped = tuple(problem for problems in self._skipped.values() for problem in problems)
        write_failed = False
        try:
            obstacle = self._write(before) if self._edits else ""
        except (OSError, Unreadable) as error:
            obstacle, write_failed = str(getattr(error, "strerror", None) or error), True
        if obstacle:
            problem = Problem(f"the file was not updated: {obstacle}", Place(self._text.file, 1, 1))
            return Update((), (*skipped, problem), write_failed)
        return Update(tuple(case.id for case in cases if case.id in self._changed), skipped)

    def _correct_values(self, cases: list[Case]) -> None:
        values: dict[tuple[int, Keys], _WrittenValue] = {}
        for case in cases:
            for reading in readings(case, self._plans.get(case.id, ())):
                if reading.obstacle:
                    self._skip_value(case, reading, reading.obstacle)
                found = case.source.locate(reading.keys)
                unwritten = reading.keys[found.depth :]
                value = _WrittenValue(found.key, found.node, unwritten)
                values.setdefault((id(found.node), unwritten), value).uses.append((case, reading))
        not_editable: dict[str, tuple[Case, list[tuple[Reading, str]]]] = {}
        for value in values.values():
            stale = [(case, r) for case, r in value.uses if r.measured != r.written]
            try:
                self._edits += self._edits_of(value, *stale[0]) if stale else []
                self._changed.update(case.id for case, _ in stale)
            except NotEditable as error:
                for case, reading in stale:
                    not_editable.setdefault(case.id, (case, []))[1].append((reading, str(error)))
        for case, reasons in not_editable.values():
            if not self._give_own_expect(case):
                for reading, reason in reasons:
                    self._skip_value(case, reading, reason)

    def _edits_of(self, value: _WrittenValue, case: Case, reading: Reading) -> list[TextEdit]:
        lacks_count = value.unwritten == ("count",) and value.node.kind == "map"
        if value.unwritten and not lacks_count:
            raise NotEditable("it is worked out from vars")
        change = (reading.written, reading.measured)
        others = [other for other, r in value.uses if (r.written, r.measured) != change]
        if others and len({flow(r.written) for _, r in value.uses}) > 1:
            raise NotEditable("it is worked out from vars")
        if others:
            state = "needs another" if others[0].id in self._plans else "was not measured"
            where = "`when`" if case.source.choice else "`expect`"
            raise NotEditable(
                f"{others[0].id} shares the value and {state}; give each its own {where}"
            )
        if lacks_count:
            return self._editor.add(None, "", value.node, {"count": reading.measured})
        return list(self._editor.change(value.key, value.node, reading.written, reading.measured))

    def _give_own_expect(self, case: Case) -> bool:
        """An entry of `cases` that shares its `expect` gets a copy with its own values."""
        source = case.source
        if source.choice or source.variant.name is None or _owns_expect(source.variant):
            return False
        if any(block.keys[1:2] == ("when",) for block in case.expect.plans):
            return False
        expect = source.expanded()["expect"]
        for reading in readings(case, self._plans[case.id]):
            parent = expect
            *outer, last = (escaped(str(k)) for k in reading.keys[1:])
            for key in outer:
                parent = parent[int(key) if isinstance(parent, list) else key]
            if reading.measured != reading.written:
                parent[last] = reading.measured
        try:
            self._edits += self._set_expect(source.variant, expect)
        except NotEditable:
            return False
        self._changed.add(case.id)
        return True

    def _record_new_plans(self, cases: list[Case]) -> None:
        by_matrix: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            by_matrix[case.source.variant.id].append(case)
        for group in by_matrix.values():
            blank = [case for case in group if case.id in self._plans and not own_blocks(case)]
            if not blank:
                continue
            variant = blank[0].source.variant
            blocks = [
                expectations_of(case, self._plans[case.id], budgets=True, written_strategies=False)
                for case in blank
            ]
            is_whole = len(blank) == sum(1 for _ in variant.choices())
            try:
                if not _owns_expect(variant) and any(case.id in self._changed for case in group):
                    raise NotEditable(
                        "the `expect` that it inherits has just changed; update again"
                    )
                entries = take_common(blocks) if is_whole else {}
                own = [{"if": _condition(c), **b} for c, b in zip(blank, blocks, strict=True) if b]
                self._edits += self._extend_expect(variant, entries, own)
                self._changed.update(case.id for case in blank)
            except NotEditable as error:
                self._skip_case(blank[0], ("expect",), str(error))

    def _extend_expect(
        self, variant: Variant, entries: dict[str, Any], when: list[Any]
    ) -> list[TextEdit]:
        written = variant.data.get("expect") or {}
        if not isinstance(written, dict) or isinstance(written.get("when"), str):
            raise NotEditable("its `expect` is worked out from vars")
        if not _owns_expect(variant):
            when = [*(written.get("when") or ()), *when]
            return self._set_expect(variant, written | entries | ({"when": when} if when else {}))
        _, _, owner = _case_map(variant)
        expect, edits = owner.children["expect"], []
        if when and "when" in expect.children:
            edits.append(self._editor.append(expect.children["when"], when))
        elif when:
            entries["when"] = when
        return edits + (self._editor.add(owner, "expect", expect, entries) if entries else [])

    def _set_expect(self, variant: Variant, expect: dict[str, Any]) -> list[TextEdit]:
        parent, name, owner = _case_map(variant)
        if "expect" in owner.children and "expect" not in owner.merged and not owner.alias:
            return [self._editor.replace(owner.keys["expect"], owner.children["expect"], expect)]
        return self._editor.add(parent, name, owner, {"expect": expect})

    def _write(self, before: list[Case | InvalidCase]) -> str:
        """Writes the file if the edits have only the intended effect. If not, returns why."""
        content = self._editor.wrapped(self._editor.apply(self._edits))
        if not self._editor.is_json:  # JSON has no comments
            content = self._with_marks(content, before)
        after = self._load(content)
        if [case.id for case in after] != [case.id for case in before]:
            return "it would no longer hold the same cases"
        for old, new in zip(before, after, strict=True):
            if isinstance(old, Case) and not self._as_intended(old, new):
                return (
                    f"{old.id} would change in another way than was measured, as through an anchor"
                )
        if read_text(self._text.file) != self._text:
            return "it has changed since it was read"
        if not os.access(self._text.file, os.W_OK):
            raise PermissionError("it is read-only")
        rewrite(Path(self._text.file), self._text.encode(content))
        return ""

    def _with_marks(self, content: str, before: list[Case | InvalidCase]) -> str:
        """Marks the budgets that were just written, except on a line with a user's budget."""
        ours: set[int] = set()
        users: set[int] = set()
        for old, new in zip(before, self._load(content), strict=False):
            if isinstance(old, Case) and isinstance(new, Case):
                measured = all(is_measured(old, keys) for keys in budgets_of(old))
                (ours if measured else users).update(
                    new.source.place(keys).line - 1
                    for keys in budgets_of(new)
                    if not is_measured(new, keys)
                )
        editor = Editor(replace(self._text, content=content))
        return editor.apply([editor.comment(line, MARK) for line in ours - users])

    def _as_intended(self, old: Case, new: Case | InvalidCase) -> bool:
        if not isinstance(new, Case):
            return False
        if old.id in self._changed:
            found = readings(new, self._plans[old.id])
            stale = [r for r in found if r.obstacle or r.measured != r.written]
            if len(stale) > len(self._skipped[old.id]) or not own_blocks(new):
                return False
            new = replace(new, expect=replace(new.expect, plans=old.expect.plans))
        # Compared as text, because NaN differs from itself. Warnings hold lines, which may move.
        return repr(replace(new, warnings=())) == repr(replace(old, warnings=()))

    def _load(self, content: str) -> list[Case | InvalidCase]:
        cases = load_text(self._text.encode(content), self._text.file, allow_import=True)
        return [_as_written(case) if isinstance(case, Case) else case for case in cases]

    def _skip_value(self, case: Case, reading: Reading, reason: str) -> None:
        name = f"`{reading.keys[-1]}` of {case.id}"
        fix = "" if reading.obstacle else f"measured: {flow(reading.measured)}"
        problem = Problem(f"{name} was not updated: {reason}", case.source.place(reading.keys), fix)
        self._skipped[case.id].append(problem)

    def _skip_case(self, case: Case, keys: Keys, reason: str, fix: str = "") -> None:
        problem = Problem(f"{case.id} was not updated: {reason}", case.source.place(keys), fix)
        self._skipped[case.id].append(problem)


def _case_map(variant: Variant) -> tuple[YamlNode | None, str, YamlNode]:
    """Where the case's own `expect` belongs: a map's parent, its key there, and the map."""
    root = variant.file.root(variant.document)
    if variant.name is None:
        return None, "", root
    return root.children["cases"], variant.name, root.children["cases"].children[variant.name]


def _owns_expect(variant: Variant) -> bool:
    owner = _case_map(variant)[2]
    expect = owner.children.get("expect")
    return not (expect is None or expect.alias or owner.alias or "expect" in owner.merged)


def _condition(case: Case) -> str:
    """The text of an `if` that holds for this case, and for no other case of its matrix."""
    variant, choice = case.source.variant, case.source.choice
    scope = variant.scope(choice, Findings())
    names = [name for name, axis in variant.axes.items() if len(axis) > 1]
    return " and ".join(f"${name} == {_literal(scope.value(name))}" for name in names)


def _literal(value: Any) -> str:
    """The value as a condition writes it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        is_word = value.isascii() and value.isidentifier() and not iskeyword(value)
        return value if is_word and value not in CONSTANT_WORDS else repr(value)
    return flow(value)
