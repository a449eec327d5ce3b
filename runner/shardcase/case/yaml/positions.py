"""The position of each value in a file. Most runs need none, so a second pass finds them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from shardcase.case.yaml.reader import is_merge
from shardcase.case.yaml.syntax import events


@dataclass(slots=True)
class YamlNode:
    kind: Literal["scalar", "list", "map"]
    start: tuple[int, int]
    end: tuple[int, int]
    """Line and column, from 0. A block collection ends where its last value does."""
    flow: bool = False
    anchor: str | None = None
    alias: bool = False
    """Whether it is an alias of an anchored value, whose `children` and `keys` it shares."""
    children: dict[str, YamlNode] = field(default_factory=dict)
    """For a list, the keys are the indices, as text."""
    keys: dict[str, YamlNode] = field(default_factory=dict)
    merged: tuple[str, ...] = ()
    """The children that came through `<<`."""
    indent: int = 0
    """The column of a map's keys."""
    last_value_end: tuple[int, int] = (0, 0)

    @property
    def is_block(self) -> bool:
        return self.kind != "scalar" and not self.flow and not self.alias


def outline(content: str) -> list[YamlNode]:
    """The root of each document of a text that `read_documents` has accepted."""
    stream = events(content)
    anchors: dict[str, YamlNode] = {}
    return [
        _node(next(stream), stream, anchors)
        for event in stream
        if type(event) is yaml.DocumentStartEvent
    ]


def _node(event: Any, stream: Iterator[Any], anchors: dict[str, YamlNode]) -> YamlNode:
    node = YamlNode("scalar", _position(event.start_mark), _position(event.end_mark))
    if type(event) is yaml.AliasEvent:
        target = anchors[str(event.anchor)]
        node.kind, node.children, node.keys = target.kind, target.children, target.keys
        node.alias = True
        return node
    if type(event) is not yaml.ScalarEvent:
        node.kind = "list" if type(event) is yaml.SequenceStartEvent else "map"
        node.flow = bool(event.flow_style)
        _fill(node, stream, anchors)
    if event.anchor is not None:
        node.anchor = event.anchor
        anchors[event.anchor] = node
    return node


def _fill(node: YamlNode, stream: Iterator[Any], anchors: dict[str, YamlNode]) -> None:
    merges: list[YamlNode] = []
    for event in stream:
        if isinstance(event, yaml.CollectionEndEvent):
            if node.flow:
                node.end = _position(event.end_mark)
            break
        child = _node(event, stream, anchors)
        if node.kind == "list":
            node.children[str(len(node.children))] = child
        else:
            key, child = child, _node(next(stream), stream, anchors)
            node.indent = key.start[1]
            if is_merge(event):
                merges += child.children.values() if child.kind == "list" else [child]
            elif event.value not in node.children:
                node.children[event.value], node.keys[event.value] = child, key
        node.end = node.last_value_end = child.end
    for other in merges:
        taken = [name for name in other.keys if name not in node.children]
        node.merged += tuple(taken)
        for name in taken:
            node.children[name], node.keys[name] = other.children[name], other.keys[name]


def _position(mark: Any) -> tuple[int, int]:
    return mark.line, mark.column
