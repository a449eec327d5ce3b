"""The layer that a refusal is about: its operands by name, and the strategy that was refused."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardcase.case.case import Case
from shardcase.problem import Keys
from shardcase.program.edits import with_layer, with_strategy
from shardcase.program.model import Layer, ListOf, Operation, Program, Ref, Strategy, Value
from shardcase.program.paths import layers_by_path
from shardcase.program.search_modes import search_mode
from shardcase.program.strategies import is_flat, written_strategy
from shardcase.protocol.answers import Refusal
from shardcase.protocol.plan import LayerPlan, Operand
from shardcase.words import listed, written

Entry = tuple[int, int]
"""An operand, and one of its dimensions."""

_OPERATOR = re.compile(r"Failure: ?operator (\w+)")
_STRATEGY = re.compile(r"[Tt]he strategy is (\([-\d(), ]*\))")


@dataclass(frozen=True)
class InCode:
    """What the user's own code says of an operator, which a case of that one layer does not."""

    names: tuple[str, ...]
    """The name of each operand, or an empty string."""
    stages: int


@dataclass(frozen=True)
class Site:
    program: Program
    path: str
    layer: Layer
    inner: str | None
    """The primitive inside an `nn` or `import` layer."""
    op: str
    operands: tuple[Operand, ...]
    strategy: Strategy | None
    """The written strategy, or else the one that MindSpore's reason quotes."""
    is_written: bool
    code: InCode | None = None

    @property
    def subject(self) -> str:
        return f"layer `{self.path}.{self.inner}`" if self.inner else f"layer `{self.path}`"

    @property
    def is_left_to_mindspore(self) -> bool:
        """Whether it is certain that neither the case nor a layer's own code set the strategy."""
        layer = self.layer
        if self.is_written or layer.kind not in ("op", "expr") or "in_strategy" in layer.prim_attrs:
            return False
        was_overridden = search_mode(self.program) is not None
        written_here = written_strategy(layer)
        return written_here is None or (was_overridden and is_flat(written_here))

    @property
    def devices(self) -> int:
        return self.program.device_num // self.program.stages

    @property
    def in_pipeline(self) -> bool:
        return (self.code or self.program).stages > 1

    def name(self, operand: int) -> str:
        names = self.code.names if self.code else _operand_names(self.layer, len(self.operands))
        name = names[operand] if operand < len(names) else self.operands[operand].parameter
        return f"`{name}`" if name else f"operand {operand}"

    def describe(self, operand: int, dtype: bool = False) -> str:
        tensor = self.operands[operand]
        shape = written([None if size < 0 else size for size in tensor.shape])
        return f"{self.name(operand)} {shape}" + (f" {tensor.dtype}" if dtype else "")

    def describe_all(self, dtype: bool = False) -> str:
        return listed([self.describe(index, dtype) for index in range(len(self.operands))])

    def entries(self) -> Iterator[tuple[Entry, int, int]]:
        """Each entry of the strategy that has a dimension, with its slices and the size."""
        pairs = zip(self.strategy or (), self.operands, strict=False)
        for operand, (splits, tensor) in enumerate(pairs):
            for dimension, (slices, size) in enumerate(zip(splits, tensor.shape, strict=False)):
                yield (operand, dimension), slices, size

    def strategy_keys(self, *entry: int) -> Keys:
        """Where in the layer its strategy, or this entry of it, is written."""
        if not self.is_written:
            return (self.layer.kind,)
        if self.inner:
            return ("strategy", self.inner, *entry)
        return ("strategy" if self.layer.layout is None else "layout", *entry)

    def changed(self, changes: Mapping[Entry, int]) -> Strategy:
        return tuple(
            tuple(changes.get((operand, index), slices) for index, slices in enumerate(splits))
            for operand, splits in enumerate(self.strategy or ())
        )

    def rewritten(self, strategy: Strategy) -> Layer | None:
        """The layer with that strategy, if it can be written in the way that this one is."""
        layer = self.layer
        if self.inner:
            return with_strategy(layer, strategy, self.inner)
        if layer.kind != "op":
            return None
        if layer.layout is None:
            return replace(layer, strategy=strategy)
        layout = _as_layout(layer, strategy)
        return None if layout is None else replace(layer, layout=layout)

    def program_with(self, layer: Layer) -> Program:
        return with_layer(self.program, self.layer, layer)


def find_site(case: Case, refusal: Refusal, reason: str) -> Site | None:
    layer = layers_by_path(case.program).get(refusal.layer or "")
    if refusal.layer is None or layer is None:
        return None
    path, quoted = refusal.layer, quoted_strategy(reason)
    named = _OPERATOR.search(refusal.exception)
    op = named[1] if named else layer.target
    inner, plan = None, refusal.layers.get(path)
    if layer.kind in ("nn", "import"):
        inner, inner_plan = _inner_primitive(layer, path, op, quoted, refusal.layers)
        plan = inner_plan or plan
    elif plan is None:
        plan = refusal.layers.get(f"{path}.{op}")
    strategy = layer.inner_strategies.get(inner) if inner else written_strategy(layer)
    if not is_flat(strategy or ()):
        strategy = None
    searched = search_mode(case.program) is not None
    is_written = strategy is not None and not (searched and quoted not in (None, strategy))
    return Site(
        program=case.program,
        path=path,
        layer=layer,
        inner=inner,
        op=op,
        operands=plan.inputs if plan else (),
        strategy=strategy if is_written else quoted,
        is_written=is_written,
    )


def contracted_dimensions(left: int, right: int, attrs: Mapping[str, Value]) -> tuple[int, int]:
    """The dimensions that a MatMul sums over, given how many each of its operands has."""
    return (
        left - (2 if attrs.get("transpose_a") else 1),
        right - (1 if attrs.get("transpose_b") else 2),
    )


def _inner_primitive(
    layer: Layer, path: str, op: str, quoted: Strategy | None, plans: Mapping[str, LayerPlan]
) -> tuple[str | None, LayerPlan | None]:
    """The refused primitive inside a layer, if its operator and strategy fit exactly one."""
    found = {
        name.removeprefix(f"{path}."): plan
        for name, plan in plans.items()
        if name.startswith(f"{path}.") and plan.op == op
    }
    if len(found) > 1:
        sharded = layer.inner_strategies
        found = {n: p for n, p in found.items() if n in sharded and quoted in (None, sharded[n])}
    return next(iter(found.items())) if len(found) == 1 else (None, None)


def quoted_strategy(reason: str) -> Strategy | None:
    found = _STRATEGY.search(reason)
    try:
        strategy = ast.literal_eval(re.sub(r"(?<=[\d)])\)", ",)", found[1])) if found else None
    except (SyntaxError, ValueError):
        return None
    return strategy if all(isinstance(splits, tuple) for splits in strategy or ()) else None


def _operand_names(layer: Layer, count: int) -> Sequence[str]:
    """The names of `count` tensor operands, or none if unsure: a number may become a tensor."""
    if layer.kind in ("nn", "import"):
        return []
    if layer.kind == "expr" and _has_inner_operation(layer.args[0]):
        return []  # an operand may be an intermediate result, which has no name
    leaves = list(_leaves(layer.args))
    names = [str(leaf) for leaf in leaves if isinstance(leaf, Ref)]
    if len(names) >= count:
        return names if layer.kind == "op" or len(names) == count else []
    return [str(leaf) for leaf in leaves] if len(leaves) == count else []


def _has_inner_operation(value: Value) -> bool:
    if not isinstance(value, Operation):
        return False
    operands = value.operands[:1] if value.operator == "index" else value.operands
    return any(isinstance(operand, Operation) for operand in operands)


def _leaves(value: Value) -> Iterator[Value]:
    match value:
        case (tuple() as items) | ListOf(items) | Operation(_, items):
            for item in items:
                yield from _leaves(item)
        case _:
            yield value


def _as_layout(layer: Layer, strategy: Strategy) -> Any:
    """The layer's layout, changed to give this strategy, or None if the mesh has no such axes."""
    old, layout = written_strategy(layer) or (), layer.layout or ()
    if [len(splits) for splits in old] != [len(splits) for splits in strategy]:
        return None
    by_size = {size: name for name, size in layer.mesh.items()} | {
        slices: axes
        for splits, operand in zip(old, layout, strict=True)
        for slices, axes in zip(splits, operand, strict=True)
    }
    by_size[1] = None
    if any(slices not in by_size for splits in strategy for slices in splits):
        return None
    return tuple(
        tuple(axes if was == new else by_size[new] for axes, was, new in zip(*rows, strict=True))
        for rows in zip(layout, old, strategy, strict=True)
    )
