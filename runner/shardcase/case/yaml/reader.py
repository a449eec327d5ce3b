"""YAML text to plain data. Keys are always text. Positions are left to `outline`."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import yaml

from shardcase.case import limits
from shardcase.case.findings import Unreadable
from shardcase.case.typos.lookalikes import ODD_SPACES, retype
from shardcase.case.yaml.decoding import Text
from shardcase.case.yaml.scalars import NumberTooLarge, python_tuple, resolve
from shardcase.case.yaml.syntax import NOT_AN_INDENT, TOO_DEEP, events, hint, syntax_problems
from shardcase.problem import Keys, Problem
from shardcase.words import closest

_DOCUMENT_START = re.compile(r"(?<=[\r\n])---(?=\s|$)")
_MOST_PARTS = 100
_MOST_ENTRIES: dict[str | int, int] = {"layers": limits.LAYERS, "cases": limits.CASES}
_TUPLE_KEYS = frozenset(["strategy", "out_strategy", "dataset_strategy", "strategies", "slices"])
_TEXT_KEYS = frozenset(
    ["description", "error", "expr", "text", "reason", "mindspore", "skip", "xfail", "if"]
)
_NAMED_BY_USER = frozenset(
    ["inputs", "params", "consts", "layers", "cells", "cases", "vars", "matrix", "mesh"]
).union(["slices", "strategies", "strategy", "layouts", "search", "parameter_plan"])
_ATTRIBUTES = frozenset(["attrs", "prim_attrs"])
_PASSED_ON = frozenset(["set", "env", "speed_up"])
"""What lies below these keys, at any depth, is data for MindFormers, the script or MindSpore."""
_HARMLESS_TAGS = frozenset(
    f"tag:yaml.org,2002:{name}"
    for name in ("str", "int", "float", "bool", "null", "seq", "map", "python/tuple")
)


def is_merge(key: Any) -> bool:
    """Whether the event of a key is a `<<` without quotes."""
    return key.value == "<<" and not key.style


def is_format_key(keys: Keys) -> bool:
    """Whether the last key is a key of the format, and not a name that the user chose."""
    named = False
    for depth, key in enumerate(keys[:-1]):
        if not named and key in _PASSED_ON:
            return False
        if not named and key in _ATTRIBUTES:  # their values are data too, but for `{text: 1}`
            return keys[-1] == "text" and len(keys) > depth + 2
        named = not named and key in _NAMED_BY_USER
    return not named


@dataclass
class Document:
    part: str
    """The YAML that it was parsed from, in which it stands on the same lines as in the file."""
    index: int
    """Its position among the documents of `part`."""
    data: Any = None
    flaws: list[tuple[Keys, Problem]] = field(default_factory=list)
    """Mistakes that did not stop the reading, such as a duplicate key."""
    broken: bool = False
    """Whether it is not valid YAML. Its `flaws` say why."""


def read_documents(text: Text) -> list[Document]:
    """The documents of a text, without the empty ones."""
    try:
        return _DocumentReader(text, text.content).documents()
    except yaml.YAMLError as error:
        starts = [found.start() for found in _DOCUMENT_START.finditer(text.content, 1)]
        if len(starts) > _MOST_PARTS or len(documents := _read_separately(text, starts)) < 2:
            raise Unreadable(*syntax_problems(error, text, text.content)) from None
        return documents


def _read_separately(text: Text, starts: list[int]) -> list[Document]:
    """Parses each document separately, since a parser stops at the first syntax error."""
    documents = []
    for start, end in pairwise([0, *starts, len(text.content)] if starts else []):
        part = "\n" * (text.place_of_offset(start).line - 1) + text.content[start:end]
        try:
            documents += _DocumentReader(text, part).documents()
        except yaml.YAMLError as error:
            problems = syntax_problems(error, text, part)
            flaws: list[tuple[Keys, Problem]] = [((), problem) for problem in problems]
            documents.append(Document(part, 0, flaws=flaws, broken=True))
    return documents


class _DocumentReader:
    def __init__(self, text: Text, part: str) -> None:
        self._text = text
        self._events = events(part)
        self._document = Document(part, -1)
        self._keys: list[str | int] = []
        self._values = 0
        self._deepest = 0
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """The value, how many values it holds, and how deep they lie."""

    def documents(self) -> list[Document]:
        found = []
        for event in self._events:
            if type(event) is yaml.DocumentStartEvent:
                self._document = Document(self._document.part, self._document.index + 1)
                self._document.data = self._value(next(self._events), in_flow=False)
                found.append(self._document)
        return [document for document in found if document.data is not None]

    def _value(self, event: Any, in_flow: bool) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag is not None and event.tag not in _HARMLESS_TAGS:
            self._flaw(event, f"the tag `{event.tag}` is not supported", "write a plain value")
        if event.anchor is not None:
            return self._anchored(event, in_flow)
        self._values += 1
        if kind is yaml.ScalarEvent:
            return self._scalar(event, in_flow)
        if len(self._keys) >= self._deepest:
            self._note_depth(len(self._keys) + 1, event)
        if kind is yaml.SequenceStartEvent:
            return self._sequence(bool(event.flow_style))
        return self._mapping(bool(event.flow_style))

    def _scalar(self, event: Any, in_flow: bool) -> Any:
        written: str = event.value
        keys = self._keys
        try:
            if event.tag.endswith(":str") if event.tag else event.style:
                # Quotes are what keeps a tuple whole inside {...}.
                is_tuple = written[:1] == "(" and not _TUPLE_KEYS.isdisjoint(keys[-2:])
                return (is_tuple and python_tuple(written)) or written
            if keys and keys[-1] in _TEXT_KEYS and is_format_key(tuple(keys)):
                is_word = written.lower() in ("", "~", "null", "none", "true", "false")
                return resolve(written) if is_word else written
            if written[:1] != "(":
                return resolve(written)
            if in_flow and written.count("(") > written.count(")"):
                return self._split_tuple(event)
            items = python_tuple(written)
            return written if items is None else items
        except NumberTooLarge:
            self._flaw(event, "this integer is beyond the limit of 64 bits", "use a smaller one")
            return 1

    def _split_tuple(self, first: Any) -> Any:
        """Inside {...} and [...] each comma ends a value, so a tuple arrives in pieces."""
        written = first.value
        unclosed = written.count("(") - written.count(")")
        while unclosed > 0:
            event = next(self._events)
            if type(event) is not yaml.ScalarEvent:
                fix = "close it, or write a list with [...]"
                raise self._unreadable(first, "this `(` is never closed", fix)
            if event.value:
                written += ", " + event.value
                unclosed += event.value.count("(") - event.value.count(")")
        if isinstance(self._keys[-1], str):
            next(self._events)  # the last piece was read as a key, and this is its empty value
        brackets = written.replace("(", "[").replace(")", "]")[:200]
        self._flaw(
            first,
            "YAML has torn this Python tuple apart at its commas, as it does inside {...} or [...]",
            f"use square brackets: `{brackets}`",
        )
        return python_tuple(written) or written

    def _sequence(self, flow: bool) -> list[Any]:
        items: list[Any] = []
        keys = self._keys
        keys.append(0)
        for event in self._events:
            kind = type(event)
            if kind is yaml.SequenceEndEvent:
                break
            # Most of a file is short numbers and names, so they take a quicker way.
            is_plain = kind is yaml.ScalarEvent and event.implicit[0] and event.anchor is None
            if is_plain and len(event.value) < 19 and event.value.isalnum():
                items.append(resolve(event.value))
                self._values += 1
            else:
                keys[-1] = len(items)
                items.append(self._value(event, flow))
        keys.pop()
        return items

    def _mapping(self, flow: bool) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        written: dict[str, Any] = {}
        keys = self._keys
        most = _MOST_ENTRIES.get(keys[-1]) if keys else None
        keys.append("")
        for event in self._events:
            if type(event) is yaml.MappingEndEvent:
                break
            if most and len(written) >= most:  # stop early: reading all would take seconds
                message = f"there are more than the limit of {most:,} {keys[-2]} here"
                raise self._unreadable(event, message, "split them over several files")
            keys[-1] = key = self._key(event)
            value = self._value(next(self._events), flow)
            if key == "<<" and is_merge(event):
                self._merge(entries, value, event)
            elif key in written:
                message = f"duplicate key `{key}`: it is already on line {written[key].line + 1}"
                fix = "remove or rename one of them"
                if not flow and isinstance(value, dict):
                    fix += ", or indent this one if it belongs to the block above"
                self._flaw(event, message, fix)
            else:
                entries[key] = value
                written[key] = event.start_mark
        keys.pop()
        return entries

    def _key(self, event: Any) -> str:
        if type(event) is yaml.ScalarEvent:
            if event.anchor is not None:
                self._anchors[event.anchor] = (event.value, 1, 0)
            key: str = event.value
            if key and key[0] in ODD_SPACES and not event.style:
                raise self._unreadable(event, NOT_AN_INDENT, retype(key[0]))
            return key
        fix = hint(self._text.line(event.start_mark.line)) or "write `name: value`"
        raise self._unreadable(event, "a key must be a plain name", fix)

    def _merge(self, entries: dict[str, Any], merged: Any, event: Any) -> None:
        for other in merged if isinstance(merged, list) else [merged]:
            if isinstance(other, dict):
                for key, value in other.items():
                    entries.setdefault(key, value)
            else:
                self._flaw(event, "`<<` merges maps only", "write `<<: *name`, naming a map")

    def _anchored(self, event: Any, in_flow: bool) -> Any:
        anchor, event.anchor = event.anchor, None
        self._anchors.pop(anchor, None)
        values, deepest, depth = self._values, self._deepest, len(self._keys)
        self._deepest = depth
        value = self._value(event, in_flow)
        self._anchors[anchor] = (value, self._values - values, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            close = closest(event.anchor, self._anchors)
            fix = f"did you mean `*{close}`?" if close else f"define `&{event.anchor}` above it"
            message = f"the alias `*{event.anchor}` names no anchor that ends before it"
            raise self._unreadable(event, message, fix)
        value, values, depth = self._anchors[event.anchor]
        self._values += values
        if self._values > limits.VALUES:
            message = f"aliases expand this file beyond the limit of {limits.VALUES:,} values"
            raise self._unreadable(event, message, "use `repeat` or `matrix` in place of copies")
        self._note_depth(len(self._keys) + depth, event)
        return value

    def _note_depth(self, depth: int, event: Any) -> None:
        if depth > limits.NESTING:
            raise self._unreadable(event, TOO_DEEP, "flatten it")
        self._deepest = max(self._deepest, depth)

    def _flaw(self, event: Any, message: str, fix: str) -> None:
        if len(self._document.flaws) < limits.PROBLEMS:
            self._document.flaws.append((tuple(self._keys), self._problem(event, message, fix)))

    def _unreadable(self, event: Any, message: str, fix: str) -> Unreadable:
        earlier = [problem for _, problem in self._document.flaws]
        return Unreadable(*earlier, self._problem(event, message, fix))

    def _problem(self, event: Any, message: str, fix: str) -> Problem:
        mark = event.start_mark
        return Problem(message, self._text.place(mark.line, mark.column), fix)
