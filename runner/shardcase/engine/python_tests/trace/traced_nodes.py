"""What a trace records: nodes in the order they were made, and the Cell call that made each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from shardcase.program.model import Layer, Parameter, Plain, Ref, Tensor


class UntraceableError(Exception):
    """A case can't describe what the test does. The message is shown after the word "it"."""


@dataclass(frozen=True)
class TracedType:
    shape: tuple[int, ...]
    """-1 is a dynamic dimension."""
    dtype: Any


@dataclass(frozen=True)
class Known:
    """A value that is not a tensor, and is known when compiling."""

    value: Any


class Unknown:
    """A value that is not a tensor, and is known only when running, such as a dynamic dimension."""


Type = TracedType | Known | Unknown | tuple["Type", ...]


@dataclass(eq=False)
class CellCall:
    """One call of a Cell."""

    cell: Any = None
    name: str = ""
    parent: CellCall | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """The fields of a `cell` layer that this Cell needs, such as `stage`."""
    lazy_inline: bool = False
    args: dict[Symbol, str] = field(default_factory=dict)
    """The tensors that it is called with, and their names in `construct`."""
    results: list[Symbol] = field(default_factory=list)

    def lineage(self) -> list[CellCall]:
        """The calls that lead to this one, from the outermost, and then this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]


@dataclass(eq=False)
class TracedNode:
    key: str
    role: Literal["input", "param", "const", "layer"]
    name: str
    """Empty for a part of an expression that the user gave no name."""
    written: Layer | Tensor | Plain | Parameter
    """In a layer, Refs hold the keys of nodes."""
    scope: CellCall
    original: Any = None
    """The user's object: the tensor, the parameter, the primitive or the Cell."""
    form: str = ""
    """The Python code that computes it, with `{}` for each operand."""
    operands: tuple[Any, ...] = ()
    type: Type | None = None
    number: Any = None
    """Its value, if that is one number that is computed only from constants."""


@dataclass(frozen=True)
class Symbol:
    """Stands for the value of a node, or for an item of it."""

    node: TracedNode
    index: tuple[int, ...] = ()

    @property
    def ref(self) -> Ref:
        return Ref(self.node.key, self.index)

    def item(self, position: int) -> Symbol:
        return Symbol(self.node, (*self.index, position))

    def __bool__(self) -> bool:
        if self.node.number is not None:
            return bool(self.node.number)
        raise UntraceableError("branches on a value that is known only when running")


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, dict):
        yield from leaves(tuple(value.values()))
    elif isinstance(value, slice):
        yield from leaves((value.start, value.stop, value.step))
    else:
        yield value


def symbols(value: Any) -> list[Symbol]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Symbol)]
