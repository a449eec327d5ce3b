"""An explanation: layer by layer what the compiler made, with equal copies folded into one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardcase.program.model import Shape
from shardcase.program.paths import for_every_copy
from shardcase.program.strategies import tensor_splits
from shardcase.protocol.metrics import COMM_BYTES, METRICS, Metric
from shardcase.protocol.plan import WHY_UNCOUNTED, Collective, Operand, Plan, count_by_op
from shardcase.report import notation
from shardcase.report.explanation.causes import cause
from shardcase.report.explanation.grid import Devices, Grid, grid_of
from shardcase.report.explanation.placement import Placement
from shardcase.report.notation import fold_paths, nested, size

_MOST_GROUPS = 4


@dataclass(frozen=True)
class OperandView:
    name: str
    output: bool
    shape: str = ""
    dtype: str = ""
    split: str = ""
    slice: str = ""
    grid: Grid | None = None


@dataclass(frozen=True)
class CollectiveView:
    op: str
    direction: str
    ranks: str
    amount: str
    """What one rank sends or receives, each of the `times` that it runs in a step."""
    times: int
    cause: str


@dataclass(frozen=True)
class LayerView:
    op: str
    stage: str
    """The pipeline stage, in words. It is empty if the case has no pipeline."""
    written: str
    applied: str
    overridden: bool
    """Whether the compiler applied another strategy than the written one."""
    repeated: str
    operands: tuple[OperandView, ...]
    collectives: tuple[CollectiveView, ...]


@dataclass(frozen=True)
class ParameterView:
    shape: str
    slice: str
    ranks: str
    """The compiled ranks that hold the parameter. It is empty if they all do."""


@dataclass(frozen=True)
class Totals:
    ranks: str
    lines: tuple[tuple[str, str], ...]
    """The label and the text of each line in a terminal."""
    cells: tuple[tuple[str, str], ...]
    """The same facts for the table of the page: the heading and the text of each cell."""


@dataclass(frozen=True)
class Explanation:
    setting: str
    layers: list[tuple[str, LayerView]]
    elsewhere: tuple[CollectiveView, ...]
    """The collectives that belong to no layer."""
    parameters: list[tuple[str, ParameterView]]
    totals: list[Totals]


def explain(
    placement: Placement, patterns: Sequence[str] = (), *, compiled: bool = True
) -> Explanation:
    """Explains the layers that match `patterns`, or all of them.

    If the case was not `compiled`, its plans hold only shapes, and there are no totals.
    """
    collectives = _collectives(placement)
    inner = placement.parts
    flat = placement.flat
    chosen = {path for pattern in patterns for path in flat.matching(pattern)} or flat.layers
    shown = (path for path in flat.layers if path in chosen)
    paths = [each for path in shown for each in (path, *inner.get(path, ()))]
    parameters = _parameters(placement)
    stages = {path: placement.stage_of(path) for path in paths}
    order = {pattern: n for n, pattern in enumerate(dict.fromkeys(map(for_every_copy, paths)))}
    pipeline = compiled and placement.net.stages > 1

    def sort_key(path: str) -> tuple[float, int]:
        """Sorts by stage. Within a stage, the copies of a repeated layer stay together."""
        stage = stages[path] if pipeline else 0
        return math.inf if stage is None else stage, order[for_every_copy(path)]

    layers = fold_paths(
        (path, _layer(path, placement, collectives.get(path, ()), _stage(stages[path], pipeline)))
        for path in sorted(paths, key=sort_key)
    )
    return Explanation(
        setting=_setting(placement),
        layers=layers,
        elsewhere=() if patterns else collectives.get(None, ()),
        parameters=fold_paths(x for x in parameters if not patterns or flat.owner(x[0]) in chosen),
        totals=_totals(placement.plans) if compiled else [],
    )


def _stage(stage: int | None, pipeline: bool) -> str:
    if not pipeline:
        return ""
    return "not on the compiled ranks" if stage is None else f"stage {stage}"


def _setting(placement: Placement) -> str:
    net = placement.net
    if net.mode == "pynative":
        return "PyNative mode: the calls run on the CPU, and nothing is sharded"
    stages = f" in {net.stages} stages" if net.stages > 1 else ""
    devices = f"{net.devices:,} device{'s' * (net.devices != 1)}{stages}"
    return f"{devices}, {net.parallel_mode}, {net.step} step"


def _layer(
    path: str, placement: Placement, collectives: tuple[CollectiveView, ...], stage: str
) -> LayerView:
    placed, layer = placement.operators.get(path), placement.flat.layers.get(path)
    has_parts = path in placement.parts
    layout, imported = None, False
    if layer:
        op, strategy, layout = layer.written.target, layer.written.strategy, layer.written.layout
        op = f"nn.{op}" if layer.written.kind == "nn" else op
    else:
        owner = placement.flat.owner(path) or ""
        strategy = placement.flat.layers[owner].written.inner_strategies.get(path[len(owner) + 1 :])
        imported = placement.flat.layers[owner].written.kind == "import"
        op = placed.plan.op if placed and placed.plan else ""
    applied = placed.strategy if placed else None
    devices = placed.devices if placed else None
    written = nested(strategy) if strategy is not None else ""
    if imported and applied is not None and not written:
        written = "none in the case"
    if layout is not None:
        written = f"layout {nested(layout)}"
    elif layer and layer.written.inner_strategies and not has_parts:
        inner = layer.written.inner_strategies.items()
        written = ", ".join(f"{name}: {nested(each)}" for name, each in inner)
    return LayerView(
        op=op,
        stage=stage,
        written=written,
        applied="" if applied is None else nested(applied),
        overridden=strategy is not None
        and applied is not None
        and tensor_splits(strategy) != tensor_splits(applied),
        repeated=_repeated(devices) if devices and devices.repeats > 1 else "",
        operands=() if has_parts else tuple(_operands(path, placement)),
        collectives=collectives,
    )


def _repeated(devices: Devices) -> str:
    total = math.prod(devices.matrix)
    same = notation.ranks([devices.first + n for n in devices.along(devices.idle_axes)])
    return (
        f"the split fills {total // devices.repeats:,} of {total:,} ranks, so each part is"
        f" computed {devices.repeats:,} times: {same} do the same work"
    )


def _operands(path: str, placement: Placement) -> Iterator[OperandView]:
    placed = placement.operators.get(path)
    plan, devices = (placed.plan, placed.devices) if placed else (None, None)
    for index, use in enumerate(placement.operands(path)):
        name = use.name if use else f"#{index}"
        tensor = placement.flat.tensors.get(use.source) if use else None
        if plan:
            operand = plan.inputs[index]
        elif tensor and tensor.shape is not None:
            operand = Operand(tensor.shape, tensor.dtype)
        else:
            yield OperandView(name, output=False)
            continue
        yield _operand(name, False, operand, placement.input_split(path, index), devices)
    outputs = plan.outputs if plan else ()
    for index, operand in enumerate(outputs):
        name = f"#{index}" if len(outputs) > 1 else ""
        yield _operand(name, True, operand, placement.output_split(path, index), devices)


def _operand(
    name: str, output: bool, operand: Operand, split: Shape | None, devices: Devices | None
) -> OperandView:
    view = OperandView(name, output, nested(operand.shape), operand.dtype)
    if not split or len(split) != len(operand.shape) or min(split) < 1:
        return view
    sizes = tuple(n if n < 0 else n // count for n, count in zip(operand.shape, split, strict=True))
    grid = grid_of(operand, devices) if devices else None
    return replace(view, split=nested(split), slice=nested(sizes), grid=grid)


def _collectives(placement: Placement) -> dict[str | None, tuple[CollectiveView, ...]]:
    """The collectives of each layer. One that several groups of ranks run alike is shown once."""
    groups: dict[tuple[Collective, str, int, int], dict[tuple[int, ...], None]] = {}
    for plan in placement.plans:
        seen: Counter[Collective] = Counter()
        for collective, times in Counter(plan.communication).items():
            kind = replace(collective, ranks=())
            seen[kind] += 1
            key = kind, cause(collective, plan.rank, placement), times, seen[kind]
            groups.setdefault(key, {})[collective.ranks] = None
    views = defaultdict(list)
    for (kind, why, times, _), members in groups.items():
        first, *others = members
        ranks = [notation.ranks(first), *map(notation.numbers, others[: _MOST_GROUPS - 1])]
        if len(members) > _MOST_GROUPS:
            ranks.append(f"{len(members) - _MOST_GROUPS} more groups")
        amount = f"sends {size(kind.bytes, exact=True)}"
        if kind.uncounted:
            amount = f"sends ? bytes ({WHY_UNCOUNTED[kind.uncounted]})"
        if kind.op == "Receive":
            amount = f"gets {nested(kind.shape)} {kind.dtype}"
        view = CollectiveView(kind.op, kind.direction, " | ".join(ranks), amount, times, why)
        views[placement.home(kind.layer)].append(view)
    return {
        path: tuple(sorted(found, key=lambda view: view.direction == "backward"))
        for path, found in views.items()
    }


def _parameters(placement: Placement) -> Iterator[tuple[str, ParameterView]]:
    holders: dict[tuple[str, Shape], list[int]] = {}
    for plan in placement.plans:
        for path, shape in plan.slices.items():
            if shape is not None:
                holders.setdefault((path, shape), []).append(plan.rank)
    for (path, shape), ranks in holders.items():
        tensor = placement.flat.tensors.get(path)
        which = notation.ranks(ranks) if len(ranks) < len(placement.plans) else ""
        yield path, ParameterView(nested(tensor.shape) if tensor else "", nested(shape), which)


def _totals(plans: tuple[Plan, ...]) -> list[Totals]:
    """Ranks that have equal totals share one entry."""
    ranks: dict[Totals, list[int]] = {}
    for plan in plans:
        ranks.setdefault(_totals_of(plan), []).append(plan.rank)
    return [replace(totals, ranks=notation.ranks(which)) for totals, which in ranks.items()]


def _totals_of(plan: Plan) -> Totals:
    lines, cells = [], []
    for metric in METRICS:
        found, (label, text) = metric.measure(plan), metric.total
        amount = _amount(metric, found.value, exact=True)
        parts = {name: _amount(metric, value) for name, value in found.parts.items()}
        made_of = ", ".join(f"{part} {name}" for name, part in parts.items())
        lines.append((label, text.format(amount) + (made_of and f": {made_of}")))
        cells += [(metric.page_column, amount), *((k.capitalize(), v) for k, v in parts.items())]
        if metric is COMM_BYTES:  # the collectives stand beside the bytes that they send
            kinds = ", ".join(f"{n:,} {op}" for op, n in count_by_op(plan.communication).items())
            lines.append(("runs", kinds or "no collective"))
            cells.append(("Collectives", kinds or "none"))
    return Totals("", tuple(lines), tuple(cells))


def _amount(metric: Metric, value: int | None, *, exact: bool = False) -> str:
    if metric.unit == "bytes":
        return size(value, exact=exact)
    return f"{'?' if value is None else f'{value:,}'} {metric.unit}"
