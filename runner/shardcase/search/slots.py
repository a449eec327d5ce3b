"""The places in a case where a strategy can be written, and programs with other ones there."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardcase.program.edits import with_cells, with_strategy
from shardcase.program.model import Cell, Layer, Program, Shape, Strategy
from shardcase.program.paths import LayerCopy, for_every_copy, layer_copies, lies_in, longest_prefix
from shardcase.program.strategies import flat_strategy, is_list_operand
from shardcase.protocol.plan import LayerPlan
from shardcase.search.candidates import ANY_SIZE, Space
from shardcase.words import did_you_mean, listed

_KINDS_WITH_PRIMITIVES = ("nn", "import")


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
    def name(self) -> str:
        return self.paths[0] if len(self.paths) == 1 else for_every_copy(self.paths[0])

    @property
    def strategy(self) -> Strategy | None:
        layer = self.written
        return layer.inner_strategies.get(self.inner) if self.inner else layer.strategy

    @property
    def may_have_a_layout(self) -> bool:
        """Whether it may be sharded in a way that no strategy says. A Cell's code may do that."""
        layer = self.written
        return layer.kind == "import" or bool(
            layer.layout or layer.out_layout or layer.out_strategy
        )

    def spelled(self, strategy: Strategy) -> Strategy:
        """The flat strategy, nested like the written one if the operator takes lists of tensors."""
        if self.strategy is None or len(flat_strategy(self.strategy)) != len(strategy):
            return strategy
        operands = iter(strategy)

        def like(entry: Any) -> Any:
            return tuple(map(like, entry)) if is_list_operand(entry) else next(operands)

        return tuple(map(like, self.strategy))

    def space(self, plans: Mapping[str, LayerPlan], form: Strategy | None, devices: int) -> Space:
        """The strategies that fit the shapes of all copies.

        `form` is a strategy that the compiler applied. It shows how many entries a strategy needs,
        which is not always one for each operand.
        """
        first, *others = [_shapes(plans[path], form) for path in self.paths if path in plans]
        alike = [shapes for shapes in others if [*map(len, shapes)] == [*map(len, first)]]
        operands = zip(first, *alike, strict=True)
        return Space(tuple(tuple(map(math.gcd, *copies)) for copies in operands), devices)


def find_slots(program: Program, known: Iterable[str] = ()) -> list[Slot]:
    """The slots in the order of evaluation.

    `known` holds the paths from a compile, which alone shows the primitives inside `nn` layers.
    """
    layers = {copy.path: copy for copy in _innermost_layers(program)}
    inside = {path: dict.fromkeys(copy.layer.inner_strategies) for path, copy in layers.items()}
    for path in known:
        head = longest_prefix(path, layers)
        # A function that the Cell calls goes by its operator's name, and has no attribute to shard.
        if head and head != path and not path.rpartition(".")[2][:1].isupper():
            inside[head][path[len(head) + 1 :]] = None
    found: dict[tuple[str | None, str, str | None], tuple[list[str], Layer]] = {}
    for path, layer, cell, name in layers.values():
        names = [*inside[path]] if layer.kind in _KINDS_WITH_PRIMITIVES else []
        for inner in [None] if layer.kind == "op" else names:
            paths, _ = found.setdefault((cell.name or None, name, inner), ([], layer))
            paths.append(f"{path}.{inner}" if inner else path)
    return [Slot(*key, tuple(paths), layer) for key, (paths, layer) in found.items()]


def chosen(slots: Sequence[Slot], patterns: Sequence[str]) -> list[Slot]:
    return [s for s in slots if not patterns or any(_is_named(p, s) for p in patterns)]


def check_patterns(
    program: Program, patterns: Sequence[str], slots: Sequence[Slot] | None = None
) -> None:
    """Raises an error for a pattern that names no slot. Before a compile, `slots` is None."""
    layers = [
        Slot(cell.name or None, name, None, (path,), layer)
        for path, layer, cell, name in _innermost_layers(program)
    ]
    usable = find_slots(program) if slots is None else slots
    opaque = [s for s in layers if slots is None and s.written.kind in _KINDS_WITH_PRIMITIVES]
    for pattern in patterns:
        if any(_is_named(pattern, slot) for slot in usable):
            continue
        heads = [pattern[: end + 1] for end, letter in enumerate(f"{pattern}.") if letter in ".*"]
        if any(_is_named(head.rstrip("."), slot) for slot in opaque for head in heads):
            continue
        names = [*dict.fromkeys(slot.name for slot in (*usable, *opaque))]
        others = f"these take one: {listed(names, most=12)}" if names else "no layer takes one"
        if kind := next((slot.written.kind for slot in layers if _is_named(pattern, slot)), None):
            why = "the compiler applies none to it"
            if kind in ("expr", "fn"):
                why = f"write the `{kind}` as an `op`"
            raise SweepError(f"layer `{pattern}` takes no strategy: {why}; {others}")
        close = did_you_mean(pattern, [*names, *(name.rpartition(".")[2] for name in names)])
        raise SweepError(f"the case has no layer `{pattern}`; {close or others}")


def with_strategies(program: Program, strategies: Mapping[Slot, Strategy | None]) -> Program:
    """The program with these strategies in place of the written strategies and layouts."""

    def edited(cell: Cell) -> Cell:
        layers = dict(cell.layers)
        for slot, strategy in strategies.items():
            if slot.cell == (cell.name or None) and slot.layer in layers:
                # A Cell's code may shard its primitive, and an empty strategy takes that back.
                unsharded = () if slot.written.kind == "import" else None
                spelled = unsharded if strategy is None else slot.spelled(strategy)
                layers[slot.layer] = with_strategy(layers[slot.layer], spelled, slot.inner)
        return replace(cell, layers=layers)

    return with_cells(program, edited)


def _innermost_layers(program: Program) -> Iterator[LayerCopy]:
    return (copy for copy in layer_copies(program) if copy.layer.kind != "cell")


def _is_named(pattern: str, slot: Slot) -> bool:
    """Whether the pattern names the slot, by a path or by the layer's name inside its cell."""
    own = f"{slot.layer}.{slot.inner}" if slot.inner else slot.layer
    in_cell = (own, f"{slot.cell}.{own}") if slot.cell else ()
    return any(lies_in(pattern, path) for path in (*slot.paths, *in_cell))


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
