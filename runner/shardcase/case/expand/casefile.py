"""A parsed file, and the cells and vars that `include` brings in from others."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from shardcase.case import limits
from shardcase.case.expand.arithmetic import VAR
from shardcase.case.expand.work_counter import WorkCounter
from shardcase.case.file_names import closest_file, display_path
from shardcase.case.findings import Findings, Unreadable, described
from shardcase.case.typos.lookalikes import is_mistyped, retype
from shardcase.case.yaml.decoding import Text, read_text
from shardcase.case.yaml.positions import YamlNode, outline
from shardcase.case.yaml.reader import Document, read_documents
from shardcase.files import is_file
from shardcase.problem import Keys, Problem

SHARED_KEYS = ("cells", "vars")
_KEYS_OF_A_SUBJECT = frozenset(["layers", "calls", "script", "mindformers", "cases", "cells"])
_STEPS_OF_A_PATH = 20
_SIGN_OF_VARS = re.compile(r'\$|if:|"if"|\\u0024')


class CaseFile:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.documents = read_documents(text)
        self.has_vars = bool(_SIGN_OF_VARS.search(text.content))
        self.work = WorkCounter(text)
        self.case_count = 0
        """How many cases the file holds. `variants` sets it."""
        self.included_bytes: dict[str, int] = {}
        self.included_paths: dict[str, str] = {}
        """The real path of each file that it includes, directly or not, by the file's name."""
        self.included_texts: dict[str, str] = {}
        self._outlines: dict[str, list[YamlNode]] = {}

    @property
    def is_config(self) -> bool:
        """Whether it is a MindFormers config, and no case file."""
        data = self.documents[0].data if self.documents else None
        if not isinstance(data, dict) or not _KEYS_OF_A_SUBJECT.isdisjoint(data):
            return False
        from shardcase.case.mindformers import is_config

        return is_config(data)

    @cached_property
    def used_vars(self) -> set[str]:
        return {plain or braced for plain, braced in VAR.findall(self.text.content)}

    def root(self, document: Document) -> YamlNode:
        if document.part not in self._outlines:
            self._outlines[document.part] = outline(document.part)
        return self._outlines[document.part][document.index]


@dataclass
class Included:
    shared: dict[str, dict[str, Any]] = field(default_factory=lambda: {k: {} for k in SHARED_KEYS})
    documents: list[tuple[CaseFile, Document]] = field(default_factory=list)
    """If two documents define the same name, the later one wins."""
    problems: list[Problem] = field(default_factory=list)
    """The problems inside the included files."""
    real_paths: set[str] = field(default_factory=set)


class Includes:
    """Reads each included file once."""

    def __init__(self) -> None:
        self.paths: set[Path] = set()
        """Every file that an `include` names, also if it is missing."""
        self._files: dict[str, CaseFile | Unreadable] = {}

    def resolve(self, written: Any, file: CaseFile, findings: Findings) -> Included:
        included = Included()
        chain = [os.path.realpath(file.text.file)]
        for keys, message, fix in self._add(written, file, chain, included, file):
            findings.error(keys, message, fix)
        if findings.errors or included.problems:
            for key in SHARED_KEYS:
                findings.mark_unsure((key,))
        return included

    def _add(
        self, written: Any, file: CaseFile, chain: list[str], included: Included, root: CaseFile
    ) -> list[tuple[Keys, str, str]]:
        """Returns the mistakes in this `include`."""
        mistakes = []
        for index, entry in enumerate(written if isinstance(written, list) else [written]):
            keys: Keys = ("include", index)
            root.work.spend(_STEPS_OF_A_PATH)
            if not isinstance(entry, str) or not entry or "\0" in entry:
                message = f"`include` names files, not {described(entry)}"
                mistakes.append((keys, message, "for example `include: [blocks.yaml]`"))
                continue
            path = Path(file.text.file).parent / entry.replace("\\", "/")
            real = os.path.realpath(path)
            self.paths.add(Path(real))
            root.included_paths[str(path)] = real
            if real in chain:
                mistakes.append((keys, f"includes form a cycle at `{entry}`", "remove this one"))
            elif len(chain) > limits.INCLUDE_NESTING:
                message = f"includes are nested deeper than the limit of {limits.INCLUDE_NESTING}"
                mistakes.append((keys, message, ""))
            elif not is_file(real):
                close = closest_file(path)
                fix = f"did you mean `{close}`?" if close else "the path is relative to this file"
                mistakes.append((keys, f"there is no file `{entry}` to include", fix))
            elif real not in included.real_paths:
                included.real_paths.add(real)
                _count_bytes(real, root)
                self._add_file(display_path(path), [*chain, real], included, root)
        return mistakes

    def _add_file(self, name: str, chain: list[str], included: Included, root: CaseFile) -> None:
        if name not in self._files:
            try:
                self._files[name] = CaseFile(read_text(name))
            except Unreadable as error:
                self._files[name] = error
        if isinstance(file := self._files[name], Unreadable):
            included.problems += file.problems
            return
        root.included_texts[name] = file.text.content
        for document in file.documents:
            data = document.data if isinstance(document.data, dict) else {}
            mistakes = self._add(data.get("include") or [], file, chain, included, root)
            root.work.spend(1 + len(document.flaws))
            if not document.broken and not any(key in data for key in ("include", *SHARED_KEYS)):
                mistakes.append(((), "this included file has no `cells` and no `vars`", "add them"))
            for key in SHARED_KEYS:
                if isinstance(entries := data.get(key) or {}, dict):
                    included.shared[key] |= entries
                    root.work.spend(len(entries) // 4)
                else:
                    message = f"`{key}` must be a map, not {described(entries)}"
                    mistakes.append(((key,), message, ""))
            included.documents.append((file, document))
            included.problems += [problem for _, problem in document.flaws]
            for keys, message, fix in mistakes:
                node = file.root(document)
                for step in keys:
                    node = node.children.get(str(step), node)
                fix = retype(message) if is_mistyped(message) else fix
                included.problems.append(Problem(message, file.text.place(*node.start), fix))


def _count_bytes(path: str, root: CaseFile) -> None:
    if path in root.included_bytes:
        return
    with suppress(OSError):  # reading it reports that
        root.included_bytes[path] = min(Path(path).stat().st_size, limits.FILE_BYTES)
    root.work.spend(len(root.included_bytes) // 50)
    if sum(root.included_bytes.values()) > limits.INCLUDED_BYTES:
        limit = f"the limit of {limits.INCLUDED_BYTES // 2**20} MB"
        message = f"the files that this one includes are together larger than {limit}"
        raise Unreadable(Problem(message, root.text.place(0, 0), "include only what it uses"))
