"""The places in a case where a strategy can be written, and programs with other ones there."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardcase.program.model import Cell, Layer, Program, Shape, Strategy
from shardcase.program.paths import lies_in
from shardcase.protocol.plan import LayerPlan
from shardcase.search.candidates import ANY_SIZE, Space
from shardcase.words import did_you_mean, listed

_HAVE_INSIDES = ("nn", "import")
_COPY = re.compile(r"(?<=\.)[0-9]+(?=\.|$)")


class SweepError(Exception):
    """The sweep can't be made as it was asked for. The message says what to do."""


@dataclass(frozen=True)
class Slot:
    """One `strategy` in the case's text. It holds for every copy of its layer."""

    cell: str | None
    """The key under `cells`; None at the top level."""
    layer: str
    inner: str | None
    """The primitive inside an `nn` or `import` layer."""
    paths: tuple[str, ...]
    written: Layer

    def __hash__(self) -> int:
        return hash((self.cell, self.layer, self.inner))

    @property
    def patterns(self) -> list[str]:
        if len(self.paths) == 1:
            return [*self.paths]
        return [*dict.fromkeys(_COPY.sub("*", path) for path in self.paths)]

    @property
    def name(self) -> str:
        return self.patterns[0]

    @property
    def strategy(self) -> Strategy | None:
        layer = self.written
        return layer.inner_strategies.get(self.inner) if self.inner else layer.strategy

    def spelled(self, strategy: Strategy) -> Strategy:
        """Nested as the written one is, for an operator that takes lists of tensors."""
        if self.strategy is None or len(flat(self.strategy)) != len(strategy):
            return strategy
        operands = iter(strategy)

        def like(entry: Any) -> Any:
            return tuple(map(like, entry)) if _is_nested(entry) else next(operands)

        return tuple(map(like, self.strategy))

    def space(self, plans: Mapping[str, LayerPlan], form: Strategy | None, devices: int) -> Space:
        """`form` is a strategy that the compiler applied. It need not follow the operands."""
        first, *others = [_shapes(plans[path], form) for path in self.paths if path in plans]
        alike = [shapes for shapes in others if [*map(len, shapes)] == [*map(len, first)]]
        operands = zip(first, *alike, strict=True)
        return Space(tuple(tuple(map(math.gcd, *copies)) for copies in operands), devices)


def flat(strategy: Any) -> Strategy:
    return tuple(s for entry in strategy for s in (flat(entry) if _is_nested(entry) else [entry]))


def same_splits(one: Strategy, other: Strategy) -> bool:
    """The compiler adds and drops entries for scalars."""
    return [*filter(None, one)] == [*filter(None, other)]


def find_slots(program: Program, known: Iterable[str] = ()) -> list[Slot]:
    """In the order of evaluation. Only a compile tells the `known` paths inside `nn` layers."""
    layers = {leaf[0]: leaf[1:] for leaf in _leaves(program, program.main, None, "")}
    inside: dict[str, dict[str, None]] = {
        path: dict.fromkeys(layer.inner_strategies) for path, (_, _, layer) in layers.items()
    }
    for path in known:
        head = path
        while head and head not in layers:
            head = head.rpartition(".")[0]
        # A function that the Cell calls goes by its operator's name, and has no attribute to shard.
        if head and head != path and not path.rpartition(".")[2][:1].isupper():
            inside[head][path[len(head) + 1 :]] = None
    found: dict[tuple[Any, Any, str | None], tuple[list[str], Any]] = {}
    for path, (cell, name, layer) in layers.items():
        names = [*inside[path]] if layer.kind in _HAVE_INSIDES else []
        for inner in [None] if layer.kind == "op" else names:
            paths, _ = found.setdefault((cell, name, inner), ([], layer))
            paths.append(f"{path}.{inner}" if inner else path)
    return [Slot(*key, tuple(paths), layer) for key, (paths, layer) in found.items()]


def chosen(slots: Sequence[Slot], patterns: Sequence[str]) -> list[Slot]:
    return [s for s in slots if not patterns or any(_names(p, s) for p in patterns)]


def check_patterns(
    program: Program, patterns: Sequence[str], slots: Sequence[Slot] | None = None
) -> None:
    """Without `slots`, it checks what can be known before a compile."""
    leaves = _leaves(program, program.main, None, "")
    layers = [Slot(cell, name, None, (path,), layer) for path, cell, name, layer in leaves]
    usable = find_slots(program) if slots is None else slots
    opaque = [slot for slot in layers if slots is None and slot.written.kind in _HAVE_INSIDES]
    for pattern in patterns:
        if any(_names(pattern, slot) for slot in usable):
            continue
        heads = [pattern[: end + 1] for end, letter in enumerate(f"{pattern}.") if letter in ".*"]
        if any(_names(head.rstrip("."), slot) for slot in opaque for head in heads):
            continue
        names = [*dict.fromkeys(slot.name for slot in (*usable, *opaque))]
        others = f"these take one: {listed(names, most=12)}" if names else "no layer takes one"
        if kind := next((slot.written.kind for slot in layers if _names(pattern, slot)), None):
            why = "the compiler applies none to it"
            if kind in ("expr", "fn"):
                why = f"write the `{kind}` as an `op`"
            raise SweepError(f"layer `{pattern}` takes no strategy: {why}; {others}")
        raise SweepError(f"the case has no layer `{pattern}`; {_advice(pattern, names) or others}")


def with_strategies(program: Program, strategies: Mapping[Slot, Strategy | None]) -> Program:
    """A strategy takes the place of a layer's layouts too. None leaves the layer with neither."""
    by_cell: dict[str | None, list[tuple[Slot, Strategy | None]]] = {}
    for slot, strategy in strategies.items():
        by_cell.setdefault(slot.cell, []).append((slot, strategy))

    def edited(cell: Cell, key: str | None) -> Cell:
        layers = dict(cell.layers)
        for slot, strategy in by_cell.get(key, ()):
            if slot.layer in layers:
                layers[slot.layer] = _rewritten(layers[slot.layer], slot, strategy)
        return replace(cell, layers=layers)

    cells = {key: edited(cell, cell.name) for key, cell in program.cells.items()}
    return replace(program, main=edited(program.main, None), cells=cells)


def _rewritten(layer: Layer, slot: Slot, strategy: Strategy | None) -> Layer:
    strategy = None if strategy is None else slot.spelled(strategy)
    if slot.inner:
        inner = {**layer.inner_strategies, slot.inner: strategy}
        return replace(layer, inner_strategies={n: s for n, s in inner.items() if s is not None})
    bare = replace(layer, out_strategy=None, layout=None, out_layout=None, mesh={}, meshes=())
    return replace(bare, strategy=strategy)


def _leaves(
    program: Program, cell: Cell, key: str | None, prefix: str
) -> Iterator[tuple[str, str | None, str, Layer]]:
    for name, layer in cell.layers.items():
        for copy in [f"{name}.{i}" for i in range(layer.repeat)] if layer.repeat else [name]:
            if layer.kind == "cell":
                inner = program.cells[layer.target]
                yield from _leaves(program, inner, inner.name, f"{prefix}{copy}.")
            else:
                yield prefix + copy, key, name, layer


def _names(pattern: str, slot: Slot) -> bool:
    """By a path, or as the layer is called inside its cell."""
    own = f"{slot.layer}.{slot.inner}" if slot.inner else slot.layer
    in_cell = (own, f"{slot.cell}.{own}") if slot.cell else ()
    return any(lies_in(pattern, path) for path in (*slot.paths, *in_cell))


def _advice(pattern: str, names: Sequence[str]) -> str:
    return did_you_mean(pattern, [*names, *(name.rpartition(".")[2] for name in names)])


def _is_nested(entry: Any) -> bool:
    return any(isinstance(item, tuple) for item in entry)


def _shapes(plan: LayerPlan, form: Strategy | None) -> tuple[Shape, ...]:
    shapes = [tuple(max(size, ANY_SIZE) for size in item.shape) for item in plan.inputs]
    if form is None:
        return tuple(shapes)
    outputs = [tuple(max(size, ANY_SIZE) for size in item.shape) for item in plan.outputs]
    unused = [shape for shape in shapes if shape]
    fitted: list[Shape] = []
    for splits in form:
        own = [unused.pop(0)] if splits and unused else []
        fitting = (shape for shape in (*own, *outputs) if len(shape) == len(splits))
        fitted.append(next(fitting, (ANY_SIZE,) * len(splits)))
    return tuple(fitted)
