"""From MindSpore's scopes and parameter names back to the user's paths."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from typing import Any

from shardcase.engine.subjects.layers.cells import Parts
from shardcase.engine.virtual.patches.callers import no_inline_callers
from shardcase.program.model import Layer, Operation, Value
from shardcase.protocol.plan import ANY_PART

_PASS_PREFIXES = re.compile(r"^(?:Gradients/|recompute_)+")
_BARE = re.compile(r"Default/(?:Grad_\w+/)?[^/]+")


class Scopes:
    """Make it after the compile, which is what gives Cells their scopes."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._paths: dict[str, str | None] = {}
        self._inner: dict[str, Container[str]] = {}
        self._parameters = {built.name: path for path, built in parts.parameters.items()}
        self._cells: dict[int, str] = {}
        self._later_uses: dict[str, list[str]] = defaultdict(list)
        """A Cell that stands in several places has one scope, which leads to the first of them."""
        self.imported_lazy: dict[str, str] = {}
        """The `lazy_inline` Cells inside `nn` and `import` layers, to their keys."""
        for path, built in parts.layers.items():
            if built.layer.kind in ("nn", "import"):
                self._add_tree(built.cell.inner, path)
            self._add(built.cell, path)
        for later, first in parts.aliases.items():
            self._later_uses[first].append(later)
        self.lazy = {**self.imported_lazy, **parts.inlined_lazily}
        """All `lazy_inline` cells, to their keys. One graph serves all of a key."""
        self._other_callers: dict[str, list[str]] = defaultdict(list)
        """The nodes of a `no_inline` function carry the scope of its first caller."""
        for callers in no_inline_callers.values():
            owner, *others = map(self.path, callers)
            self._other_callers[owner or ""] += filter(None, others)

    def path(self, scope: str) -> str | None:
        """Of the innermost layer around a scope, or of a Cell in an `nn` or `import` layer."""
        scope = _PASS_PREFIXES.sub("", scope)
        while scope and scope not in self._paths:
            scope = scope.rpartition("/")[0]
        return self._paths.get(scope)

    def primitive(self, path: str, instance_name: str) -> str:
        """In an `nn` or `import` layer, a primitive goes by the attribute that holds it."""
        return f"{path}.{instance_name}" if instance_name in self._inner.get(path, ()) else path

    def parameter(self, name: str) -> str | None:
        return self._parameters.get(name)

    def in_copy(self, path: str, copy: str | None) -> str:
        """All copies of a `lazy_inline` cell carry the scopes and names of one of them."""
        lazy = self.lazy
        if copy in lazy:
            for prefix in prefixes(path):
                if lazy.get(prefix) == lazy[copy]:
                    return copy + path[len(prefix) :]
        return path

    def copy_holding(self, paths: Iterable[str | None]) -> str | None:
        """The innermost imported `lazy_inline` Cell around the parameters among these paths."""
        weights = [
            path
            for path in paths
            if path in self.parts.parameters and path and self._imported_copy(path)
        ]
        return self._imported_copy(common_layer(weights) or "")

    def possible_layers(self, path: str | None, copies: Collection[str]) -> tuple[str, ...]:
        """The layers whose nodes can't be told from those of `path`. Empty if there are none.

        `copies` are the `lazy_inline` cells whose calls could be told apart.
        """
        if path is None or path in self.parts.parameters:  # a shared one is the same by any name
            return ()
        found = [path]
        for known in found:  # it grows, since a shared cell may lie in another
            found += [other for other in self._twins(known, copies) if other not in found]
        return tuple(sorted(found)) if len(found) > 1 else ()

    def may_have_bare_nodes(self, first: str | None, last: str | None) -> tuple[str, ...]:
        """The layers that may own a node without a scope, which runs between these two paths."""
        paths = [path for path, built in self.parts.layers.items() if built.layer.kind != "cell"]
        if not self.parts.aliases:  # else a path does not tell when it runs
            places = {path: index for index, path in enumerate(paths)}
            start, end = (
                next((places[prefix] for prefix in prefixes(path or "") if prefix in places), None)
                for path in (None if first in self.parts.parameters else first, last)
            )
            paths = paths[start : None if end is None else end + 1]
        found = []
        for path in paths:
            layer = self.parts.layers[path].layer
            if _may_call_methods(layer):
                uses = self.possible_layers(path, ()) or (path,)
                found += [use + ANY_PART * (layer.kind in ("nn", "import")) for use in uses]
        return tuple(dict.fromkeys(found))

    def _twins(self, path: str, copies: Collection[str]) -> set[str]:
        holder = path.rpartition(".")[0]
        is_primitive = path not in self._inner and holder in self._inner
        twins = set(self._other_callers.get(holder if is_primitive else path, ()))
        for prefix in prefixes(path):
            others = list(self._later_uses.get(prefix, ()))
            if prefix in self.imported_lazy and prefix not in copies:
                others += [copy for copy, key in self.lazy.items() if key == self.lazy[prefix]]
            twins.update(other + path[len(prefix) :] for other in others)
        return twins

    def _imported_copy(self, path: str) -> str | None:
        return next((prefix for prefix in prefixes(path) if prefix in self.imported_lazy), None)

    def _add_tree(self, cell: Any, path: str) -> None:
        """Not by `cells_and_names`, which hides the second place of a Cell."""
        first = self._cells.setdefault(id(cell), path)
        if first != path:
            if not path.startswith(f"{first}."):  # else it is a child's link back to its parent
                self._later_uses[first].append(path)
            return
        self._add(cell, path)
        self._inner[path] = vars(cell).keys()
        if "lazy_inline" in (key := str(getattr(cell, "cell_init_args", ""))):
            self.imported_lazy[path] = f"{type(cell)}{key}"
        for name, child in cell._cells.items():
            if child is not None:
                self._add_tree(child, f"{path}.{name}")

    def _add(self, cell: Any, path: str) -> None:
        if scope := cell.get_scope():
            self._paths[_PASS_PREFIXES.sub("", scope)] = path


def is_bare(scope: str) -> bool:
    """Whether it names no Cell.

    MindSpore loses the scope in Tensor methods that it has written in Python, such as
    `x.sum(axis=0)`, and nothing that it tells Python shows who called them.
    """
    return bool(_BARE.fullmatch(_PASS_PREFIXES.sub("", scope)))


def _may_call_methods(layer: Layer) -> bool:
    return _has_index(layer.args) if layer.kind == "expr" else layer.kind != "op"


def _has_index(value: Value) -> bool:
    if isinstance(value, Operation):
        return value.operator == "index" or _has_index(value.operands)
    return isinstance(value, tuple) and any(map(_has_index, value))


def common_layer(paths: Sequence[str]) -> str | None:
    """The longest path that all of these are, or lie in."""
    around = prefixes(paths[0].removesuffix(ANY_PART) if paths else "")
    return next((p for p in around if all(f"{path}.".startswith(f"{p}.") for path in paths)), None)


def prefixes(path: str) -> Iterator[str]:
    """`a.b.c`, `a.b`, `a`."""
    while path:
        yield path
        path = path.rpartition(".")[0]
