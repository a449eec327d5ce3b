"""From MindSpore's scopes and parameter names back to the user's paths."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from shardcase.graph.nodes import Node
from shardcase.program.paths import longest_prefix, prefixes
from shardcase.protocol.plan import ANY_PART

ROOT = ""
"""The path of the outermost Cell, in a subject that is one tree of Cells."""

ADDED_NODE_ID = "forward_comm_node_unique_id"
"""The attribute by which a collective that the compiler has added is known in every graph."""

_PASS_PREFIXES = re.compile(r"^(?:Gradients/|recompute_)+")
_BARE = re.compile(r"Default/(?:Grad_\w+/)?[^/]+")


@dataclass(frozen=True)
class LayerCode:
    """What a layer runs. This decides how the plan names the operators in it."""

    kind: Literal["operator", "expression", "function", "tree", "container"]
    """A `tree` is a Cell with children of its own. A `container` only holds other layers."""
    target: str
    """The name of the operator, function or class."""
    instance_name: str = ""
    """For an `operator`: the attribute that holds its primitive."""
    may_lose_scopes: bool = True
    """Whether it may call Tensor methods. See `is_bare`."""


class Scopes:
    """The names of a subject, as plain data. `engine.plan.cell_tree` fills it in."""

    def __init__(
        self,
        layers: Mapping[str, LayerCode],
        parameters: Mapping[str, str],
        aliases: Mapping[str, str],
        lazy_layers: Mapping[str, str],
    ) -> None:
        """`parameters` gives the path for each MindSpore name. The others are as in `Subject`."""
        self.layers, self.aliases, self.lazy_layers = layers, aliases, lazy_layers
        self.parameters, self.parameter_paths = parameters, set(parameters.values())
        self.attributes: dict[str, Container[str]] = {}
        """For each Cell in a tree, the names of its attributes."""
        self.later_uses: dict[str, list[str]] = defaultdict(list)
        """A Cell that is used in several places has one scope, which leads to the first of them."""
        self.other_callers: dict[str, list[str]] = defaultdict(list)
        """The nodes of a `no_inline` function carry the scope of its first caller."""
        self.lazy_in_trees: dict[str, str] = {}
        """The `lazy_inline` Cells inside trees. Those with the same value share one graph."""
        self.folder: str | None = None
        """For the user's own code: the folder to which its lines are relative."""
        self.layer_at: Callable[[Iterable[tuple[str, int]]], str | None] = lambda _frames: None
        """Finds the layer that a traceback points at."""
        self.causes: dict[str, tuple[str | None, str | None]] = {}
        """By its ADDED_NODE_ID: the layer and the line of the operator that needs a collective."""
        self._lines: dict[str | tuple[str, str], str | None] = {}
        self._paths: dict[str, str] = {}
        self._root_is_step = False

    def add(self, scope: str | None, path: str) -> None:
        if path == ROOT and scope in (None, "Default"):  # the step has no scope of its own
            self._root_is_step = True
        elif scope:
            self._paths[_PASS_PREFIXES.sub("", scope)] = path

    def add_line(self, owner: str | tuple[str, str], line: str) -> None:
        """`owner` is a path, or a scope and an instance name. With two lines, it has none."""
        if self._lines.setdefault(owner, line) != line:
            self._lines[owner] = None

    def cause(self, node: Node) -> tuple[str | None, str | None]:
        """For a collective that the compiler has added to the user's code: its layer and line."""
        added = node.primal_attrs.get(ADDED_NODE_ID) if self.causes else None
        return self.causes.get(added or "", (None, None))

    def line(self, node: Node, layer: str | None) -> str | None:
        """The Python line that caused a node of the final graph, or else that of its layer."""
        if not self._lines:
            return None
        name = node.instance_name
        found = self.cause(node)[1] or (
            name and self._lines.get((node.scope.rpartition("/")[0], name))
        )
        return found or (self._lines.get(self._in_first_copy(layer)) if layer else None)

    def _in_first_copy(self, path: str) -> str:
        """A dump has the names of only one copy of a `lazy_inline` cell."""
        copy = longest_prefix(path, self.lazy)
        others = (self.in_copy(path, other) for other in self.lazy) if copy else ()
        return next((other for other in (path, *others) if other in self._lines), path)

    @cached_property
    def lazy(self) -> Mapping[str, str]:
        """All `lazy_inline` cells. Those with the same value share one graph."""
        return {**self.lazy_in_trees, **self.lazy_layers}

    def path(self, scope: str, instance_name: str = "") -> str | None:
        """The path of the innermost layer around a node, or of the innermost Cell in a tree.

        If the root is itself the step, only the instance name shows that a node is the root's own.
        """
        may_be_roots = self._root_is_step and self.is_root_primitive(instance_name)
        if may_be_roots and self.path(scope) is None:
            return ROOT
        scope = _PASS_PREFIXES.sub("", scope)
        while scope and scope not in self._paths:
            scope = scope.rpartition("/")[0]
        return self._paths.get(scope)

    def primitive(self, path: str, instance_name: str) -> str:
        """In a tree, a primitive goes by the attribute that holds it."""
        held = instance_name in self.attributes.get(path, ())
        return child_path(path, instance_name) if held else path

    def is_root_primitive(self, name: str | None) -> bool:
        return name in self.attributes.get(ROOT, ())

    def in_copy(self, path: str, copy: str | None) -> str:
        """The same path in another copy of a `lazy_inline` cell. A graph has only one's names."""
        lazy = self.lazy
        if copy is not None and copy in lazy:
            for prefix in prefixes(path):
                if lazy.get(prefix) == lazy[copy]:
                    return copy + path[len(prefix) :]
        return path

    def copy_holding(self, paths: Iterable[str | None]) -> str | None:
        """The innermost `lazy_inline` Cell of a tree around the parameters among these paths."""
        weights = [path for path in paths if path and path in self.parameter_paths]
        in_copies = [path for path in weights if longest_prefix(path, self.lazy_in_trees)]
        return longest_prefix(common_layer(in_copies) or "", self.lazy_in_trees)

    def possible_layers(self, path: str | None, copies: Collection[str]) -> tuple[str, ...]:
        """All layers whose nodes look like those of `path`. Empty if no other layer's do.

        `copies` are the `lazy_inline` cells whose calls are known.
        """
        if path is None or path in self.parameter_paths:  # a shared one is the same by any name
            return ()
        found = [path]
        for known in found:  # it grows, since a shared cell may lie in another
            found += [other for other in self._with_same_scope(known, copies) if other not in found]
        return tuple(sorted(found)) if len(found) > 1 else ()

    def may_have_bare_nodes(self, first: str | None, last: str | None) -> tuple[str, ...]:
        """The layers that may own a node without a scope, which runs between these two paths."""
        paths = [path for path, code in self.layers.items() if code.kind != "container"]
        if not self.aliases:  # a shared layer has no single place in the order
            places = {path: index for index, path in enumerate(paths)}
            start, end = (
                next((places[prefix] for prefix in prefixes(path or "") if prefix in places), None)
                for path in (None if first in self.parameter_paths else first, last)
            )
            paths = paths[start : None if end is None else end + 1]
        found = []
        for path in paths:
            layer = self.layers[path]
            if layer.may_lose_scopes:
                uses = self.possible_layers(path, ()) or (path,)
                found += [use + ANY_PART * (layer.kind == "tree") for use in uses]
        return tuple(dict.fromkeys(found))

    def _with_same_scope(self, path: str, copies: Collection[str]) -> set[str]:
        holder = path.rpartition(".")[0]
        is_primitive = path not in self.attributes and holder in self.attributes
        same = set(self.other_callers.get(holder if is_primitive else path, ()))
        for prefix in prefixes(path):
            others = list(self.later_uses.get(prefix, ()))
            if prefix in self.lazy_in_trees and prefix not in copies:
                others += [copy for copy, key in self.lazy.items() if key == self.lazy[prefix]]
            same.update(other + path[len(prefix) :] for other in others)
        return same


def is_bare(scope: str) -> bool:
    """Whether a node's scope names no Cell.

    MindSpore loses the scope in Tensor methods that it has written in Python, such as
    `x.sum(axis=0)`, and nothing that Python can read shows who called them.
    """
    return bool(_BARE.fullmatch(_PASS_PREFIXES.sub("", scope)))


def child_path(path: str, name: str) -> str:
    return name if path == ROOT else f"{path}.{name}"


def is_inside(path: str, outer: str) -> bool:
    return outer == ROOT or path.startswith(f"{outer}.")


def common_layer(paths: Sequence[str]) -> str | None:
    """The longest path that all of these are, or lie in."""
    around = prefixes(paths[0].removesuffix(ANY_PART) if paths else "")
    return next((p for p in around if all(f"{path}.".startswith(f"{p}.") for path in paths)), None)
