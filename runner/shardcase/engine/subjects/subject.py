"""A subject, in the form that a plan can be read from: a step, and the names of its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from shardcase.graph.scopes import LayerCode

Frames: TypeAlias = Iterable[tuple[str, int]]
"""The files and lines of a traceback, from the outermost call inwards."""


@dataclass(frozen=True)
class NamedCell:
    """A layer of a subject."""

    cell: Any
    """The Cell whose scope the layer's nodes carry."""
    code: LayerCode
    tree: Any = None
    """For the kind `tree`: the Cell whose children and primitives are named by their attributes."""
    with_children: bool = True
    """False for a wrapper around other layers, whose children have paths of their own."""


@dataclass(frozen=True)
class Subject:
    """All keys are paths, which are the names that the plan uses."""

    step: Any
    """The Cell to compile."""
    arguments: Sequence[Any]
    inputs: Sequence[str]
    """The names of the tensors that the step takes."""
    layers: Mapping[str, NamedCell]
    """In the order in which they run."""
    parameters: Mapping[str, Any]
    aliases: Mapping[str, str] = field(default_factory=dict)
    """For each later use of a shared layer, the path of its first use."""
    lazy_layers: Mapping[str, str] = field(default_factory=dict)
    """The layers that call a `lazy_inline` Cell. Those with the same value share one graph."""
    layer_at: Callable[[Frames], str | None] = lambda _frames: None
    """Finds the layer that a traceback of MindSpore's points at."""
    folder: str | None = None
    """For the user's own code: its plan has Python lines, which are relative to this folder."""
    why_incomplete: str = ""
    """Why the compiled graph is only a part of the step, if it is."""
