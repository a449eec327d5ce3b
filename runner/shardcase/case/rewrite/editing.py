"""Changing single values in YAML text. Every other character stays as it is."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shardcase.case.rewrite.wrapping_lines import with_short_lines
from shardcase.case.yaml.decoding import Text
from shardcase.case.yaml.json_events import is_json
from shardcase.case.yaml.positions import YamlNode
from shardcase.case.yaml.writer import block, flow, list_item

_COMMENT = re.compile(r"(^|\s)#")


class NotEditable(Exception):
    """A value can't be changed in place. The text is the reason, to follow "was not updated:"."""


@dataclass(frozen=True)
class TextEdit:
    start: int
    end: int
    text: str


class Editor:
    """Works out edits, which `apply` then makes. A `key` argument is the key of `node`, if any."""

    def __init__(self, text: Text) -> None:
        self._text = text
        line_end = re.search("\r\n|\r|\n", text.content)
        self._newline = line_end[0] if line_end else "\n"
        self.is_json = is_json(text.content)

    def apply(self, edits: list[TextEdit]) -> str:
        """The edited text. Insertions at the same place keep their order."""
        pieces, position = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            pieces += [self._text.content[position : edit.start], edit.text]
            position = max(position, edit.end)
        return "".join([*pieces, self._text.content[position:]])

    def wrapped(self, content: str) -> str:
        """The edited text, with the lines broken that the edits have made too long."""
        if self.is_json:
            return content
        return with_short_lines(content, self._text.content, self._newline)

    def change(
        self, key: YamlNode | None, node: YamlNode, old: Any, new: Any
    ) -> Iterator[TextEdit]:
        if old == new:
            return
        if node.anchor:
            raise NotEditable(f"the anchor `&{node.anchor}` shares it with other places")
        in_place = not node.alias and not node.merged
        if in_place and node.kind == "map" and _are_counts(old) and _are_counts(new):
            yield from self._change_counts(key, node, old, new)
        elif in_place and node.kind == "list" and _same_shape(old, new):
            for child, before, after in zip(node.children.values(), old, new, strict=True):
                yield from self.change(None, child, before, after)
        elif "$" in self._written(node):
            raise NotEditable("it is worked out from vars")
        else:
            yield self.replace(key, node, new)

    def replace(self, key: YamlNode | None, node: YamlNode, value: Any) -> TextEdit:
        start, end = self._span(node)
        text = self._flow(value)
        if key is not None and (start == end or node.is_block):
            start, text = self._span(key)[1], f": {text}"
        if _COMMENT.search(self._text.content[start:end]):
            raise NotEditable("a comment inside it would be lost")
        return TextEdit(start, end, text)

    def add(
        self, parent: YamlNode | None, name: str, node: YamlNode, entries: Mapping[str, Any]
    ) -> list[TextEdit]:
        """Adds entries to `node`, a map or null, which stands under the key `name` in `parent`."""
        if node.alias:
            raise NotEditable("it is an alias, and shared with other places")
        if node.is_block:
            return [self._lines_after(node.end, block(entries, node.indent))]
        if node.children:
            parts = [self._flow({key: value})[1:-1] for key, value in entries.items()]
            return [self._after_last(node, parts)]
        assert parent is not None
        key = parent.keys[name]
        if parent.flow or node.anchor:
            return [self.replace(key, node, entries)]
        emptied = self.replace(key, node, None)
        lines = self._lines_after(node.end, block(entries, key.start[1] + 2))
        return [TextEdit(self._span(key)[1], emptied.end, ":"), lines]

    def append(self, node: YamlNode, items: list[Any]) -> TextEdit:
        """Adds items at the end of a list."""
        if node.alias or node.anchor or node.kind != "list":
            raise NotEditable("its list is shared with other places")
        if node.is_block:
            lines = [line for item in items for line in list_item(item, node.start[1])]
            return self._lines_after(node.end, lines)
        if node.children:
            return self._after_last(node, [self._flow(item) for item in items])
        end = self._span(node)[1] - 1
        return TextEdit(end, end, self._flow(items)[1:-1])

    def comment(self, line: int, text: str) -> TextEdit:
        end = self._end_of_line(line)
        return TextEdit(end, end, f"  {text}")

    def _flow(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False) if self.is_json else flow(value)

    def _after_last(self, node: YamlNode, parts: list[str]) -> TextEdit:
        """Adds parts to a list or map in brackets. In indented JSON, each gets its own line."""
        line, column = [*(node.keys or node.children).values()][-1].start
        margin = self._text.line(line)[:column]
        gap = self._newline + margin if self.is_json and not margin.strip() else " "
        end = self._text.offset(*node.last_value_end)
        return TextEdit(end, end, "".join(f",{gap}{part}" for part in parts))

    def _change_counts(
        self, key: YamlNode | None, node: YamlNode, old: dict[str, int], new: dict[str, int]
    ) -> Iterator[TextEdit]:
        if old.keys() != node.children.keys():
            raise NotEditable("it is worked out from vars")
        written = self._written(node)
        plain = not _COMMENT.search(written) and "$" not in written and "&" not in written
        if plain and (not new or not old or (node.flow and old.keys() - new.keys())):
            yield self.replace(key, node, {op: new[op] for op in (*old, *new) if op in new})
            return
        for op, child in node.children.items():
            line = child.end[0]
            alone = re.fullmatch(rf" *{op}: *[0-9]+ *", self._text.line(line))
            if op not in new and old[op] and alone and new and node.is_block:
                yield TextEdit(self._end_of_line(line - 1), self._end_of_line(line), "")
            else:  # a count of 0 says the same as no entry, and keeps its comment in place
                yield from self.change(node.keys[op], child, old[op], new.get(op, 0))
        if added := {op: count for op, count in new.items() if op not in old}:
            if not old:
                raise NotEditable("a comment inside it would be lost")
            yield from self.add(None, "", node, added)

    def _lines_after(self, end: tuple[int, int], lines: Iterable[str]) -> TextEdit:
        line, column = end  # a block scalar ends at the start of the next line
        position = self._end_of_line(line if column else line - 1)
        return TextEdit(position, position, "".join(self._newline + line for line in lines))

    def _end_of_line(self, line: int) -> int:
        return self._text.offset(line, 0) + len(self._text.line(line))

    def _span(self, node: YamlNode) -> tuple[int, int]:
        return self._text.offset(*node.start), self._text.offset(*node.end)

    def _written(self, node: YamlNode) -> str:
        return self._text.content[slice(*self._span(node))]


def _are_counts(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(count, int) for count in value.values())


def _same_shape(old: Any, new: Any) -> bool:
    return isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new)
