"""From MindSpore's scopes and parameter names back to the user's paths."""

import re
from collections.abc import Container, Iterator
from typing import Any

from shardcase.engine.net.cells import Parts

_PASS_PREFIXES = re.compile(r"^(?:Gradients/|recompute_)+")


class Scopes:
    """Make it after the compile, which is what gives Cells their scopes."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._paths: dict[str, str | None] = {}
        self._inner: dict[str, Container[str]] = {}
        self._parameters = {built.name: path for path, built in parts.parameters.items()}
        for path, built in parts.layers.items():
            if built.layer.kind in ("nn", "import"):
                for name, cell in built.cell.inner.cells_and_names():
                    inner = f"{path}.{name}" if name else path
                    self._add(cell, inner)
                    self._inner[inner] = vars(cell).keys()
            self._add(built.cell, path)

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
        lazy = self.parts.inlined_lazily
        if copy in lazy:
            for prefix in prefixes(path):
                if lazy.get(prefix) == lazy[copy]:
                    return copy + path[len(prefix) :]
        return path

    def _add(self, cell: Any, path: str) -> None:
        if scope := cell.get_scope():
            self._paths[_PASS_PREFIXES.sub("", scope)] = path


def prefixes(path: str) -> Iterator[str]:
    """`a.b.c`, `a.b`, `a`."""
    while path:
        yield path
        path = path.rpartition(".")[0]
