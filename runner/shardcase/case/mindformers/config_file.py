"""A config as MindFormers reads it, with the place where each of its values is written."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from shardcase.case.findings import Unreadable, described
from shardcase.case.yaml.decoding import Text, read_text
from shardcase.case.yaml.positions import YamlNode, outline
from shardcase.case.yaml.reader import read_documents
from shardcase.problem import Place, Problem

_BASES = "base_config"


@dataclass
class _File:
    text: Text
    data: dict[str, Any]

    @cached_property
    def nodes(self) -> dict[str, tuple[YamlNode | None, YamlNode]]:
        """The key and the value at each dotted path, in the order of the file."""
        return dict(_nodes_below(outline(self.text.content)[0], ""))


class ConfigFile:
    """A config and the files under its `base_config`. Raises Unreadable."""

    def __init__(self, file: str) -> None:
        self._files: list[_File] = []
        """A file comes before those that it overrides."""
        self.data = self._read(file, ())

    @property
    def files(self) -> list[str]:
        return [file.text.file for file in self._files]

    @property
    def paths(self) -> list[str]:
        """The dotted paths of all values that are written."""
        return [path for file in self._files for path in file.nodes]

    def place(self, path: str) -> Place:
        """Where the value is written, or else the nearest section around it."""
        while path:
            for file in self._files:
                if path in file.nodes:
                    key, node = file.nodes[path]
                    return file.text.place(*(key if key and node.is_block else node).start)
            path = path.rpartition(".")[0]
        return self._files[0].text.place(0, 0)

    def with_aliases(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings, and the same values for the aliases of each value that has an anchor.

        Configs write `data_parallel: &dp 2`, so that an edit also reaches `dataset_strategy`.
        """
        followers = {
            alias: value for path, value in settings.items() for alias in self._aliases_of(path)
        }
        return followers | dict(settings)

    def _aliases_of(self, path: str) -> list[str]:
        file = next((file for file in self._files if path in file.nodes), None)
        if file is None or not (anchor := file.nodes[path][1].anchor):
            return []
        text = file.text
        return [
            other
            for other, (_, node) in file.nodes.items()
            if node.alias
            and text.content[text.offset(*node.start) : text.offset(*node.end)] == f"*{anchor}"
        ]

    def _read(self, path: str, users: tuple[Path, ...]) -> dict[str, Any]:
        text = read_text(path)
        file = _File(text, _parse(text))
        self._files.append(file)
        bases = file.data.get(_BASES, [])
        users = (*users, Path(path).resolve())
        inherited: dict[str, Any] = {}
        for name in reversed(bases if isinstance(bases, list) else [bases]):
            base = Path(os.path.normpath(Path(path).parent / str(name)))
            if not os.path.isfile(base) or base.resolve() in users:  # noqa: PTH113 - never raises
                what = "includes this file" if os.path.isfile(base) else "does not exist"  # noqa: PTH113
                place = text.place(*file.nodes[_BASES][1].start)
                fix = "name another config, by its path from this one"
                raise Unreadable(Problem(f"the base config `{name}` {what}", place, fix))
            inherited = self._read(str(base), users) | inherited
        own = {key: value for key, value in file.data.items() if key != _BASES}
        return dict(_merged(inherited, own))


def _parse(text: Text) -> dict[str, Any]:
    if text.encoding != "utf-8":
        message = f"this config is saved as {text.encoding.upper()}; MindFormers reads only UTF-8"
        raise Unreadable(Problem(message, text.place(0, 0), "save it as UTF-8"))
    read_documents(text)  # it has the limits on size, and better words for a syntax error
    try:
        data = yaml.safe_load(text.content)  # as MindFormers does: `1e-6` is text, and `no` false
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = text.place(mark.line, mark.column) if mark else text.place(0, 0)
        words = [getattr(error, part, None) for part in ("context", "problem")]
        reason = " ".join(filter(None, words)) or error
        raise Unreadable(Problem(f"MindFormers can't read this YAML: {reason}", place)) from None
    if not isinstance(data, dict):
        message = f"a MindFormers config is a map of keys, and this is {described(data)}"
        raise Unreadable(Problem(message, text.place(0, 0)))
    return data


def _merged(base: Any, own: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    return base | {key: _merged(base.get(key), value) for key, value in own.items()}


def _nodes_below(
    node: YamlNode, prefix: str
) -> Iterator[tuple[str, tuple[YamlNode | None, YamlNode]]]:
    for name, child in node.children.items():
        yield prefix + name, (node.keys.get(name), child)
        if not child.alias:
            yield from _nodes_below(child, f"{prefix}{name}.")
