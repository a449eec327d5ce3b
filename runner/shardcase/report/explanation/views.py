"""An explanation: layer by layer what the compiler made, with equal copies folded into one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardcase.program.model import Shape
from shardcase.program.paths import for_every_copy, lies_in, prefixes
from shardcase.program.strategies import tensor_splits
from shardcase.protocol.plan import Operand
from shardcase.report import notation
from shardcase.report.explanation.collective_views import CollectiveView, collectives_by_layer
from shardcase.report.explanation.grid import Devices, Grid, grid_of
from shardcase.report.explanation.placement import Placement
from shardcase.report.notation import fold_paths, nested
from shardcase.words import counted


@dataclass(frozen=True)
class OperandView:
    name: str
    output: bool
    shape: str = ""
    dtype: str = ""
    split: str = ""
    slice: str = ""
    grid: Grid | None = None
    stored: str = ""
    """For a parameter that the parallel optimizer divides, the part that a rank stores."""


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
    line: str
    """The Python line that calls the operator, if that is known."""
    operands: tuple[OperandView, ...]
    collectives: tuple[CollectiveView, ...]


@dataclass(frozen=True)
class ParameterView:
    shape: str
    slice: str
    """What a rank stores."""
    gathered: str
    """What the parallel optimizer gathers before the parameter is used. Empty if nothing."""
    ranks: str
    """The compiled ranks that hold the parameter. It is empty if they all do."""


@dataclass(frozen=True)
class Explanation:
    layers: list[tuple[str, LayerView]]
    elsewhere: tuple[CollectiveView, ...]
    """The collectives that belong to no layer."""
    parameters: list[tuple[str, ParameterView]]


def explain(
    placement: Placement, patterns: Sequence[str] = (), *, compiled: bool = True
) -> Explanation:
    """Explains the layers that match `patterns`, or all of them.

    If the case was not `compiled`, its plans hold only shapes.
    """
    collectives = collectives_by_layer(placement)
    inner = placement.parts
    flat = placement.flat
    paths = [each for path in placement.own_layers for each in (path, *inner.get(path, ()))]
    if patterns:
        paths = [path for path in paths if is_chosen(path, patterns)]
    chosen = set(paths)
    parameters = _parameters(placement)
    stages = {path: _stages(path, placement) for path in paths}
    order = {pattern: n for n, pattern in enumerate(dict.fromkeys(map(for_every_copy, paths)))}
    pipeline = compiled and placement.net.stages > 1

    def sort_key(path: str) -> tuple[float, int]:
        """Sorts by stage. Within a stage, the copies of a repeated layer stay together."""
        stage = min(stages[path], default=math.inf) if pipeline else 0
        return stage, order[for_every_copy(path)]

    layers = fold_paths(
        (path, _layer(path, placement, collectives.get(path, ()), _stage(stages[path], pipeline)))
        for path in sorted(paths, key=sort_key)
    )
    return Explanation(
        layers=layers,
        elsewhere=() if patterns else collectives.get(None, ()),
        parameters=fold_paths(
            (path, view)
            for path, view in parameters
            if not patterns or flat.owner(path) in chosen or is_chosen(path, patterns)
        ),
    )


def is_chosen(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern names the path or a layer around it."""
    return any(lies_in(pattern, path) for pattern in patterns)


def _stages(path: str, placement: Placement) -> list[int]:
    stage = placement.stage_of(path)
    return placement.stages_in_code.get(path, [] if stage is None else [stage])


def _stage(stages: list[int], pipeline: bool) -> str:
    if not pipeline:
        return ""
    if not stages:
        return "not on the compiled ranks"
    return f"stage{'s' * (len(stages) > 1)} {notation.numbers(stages)}"


def setting(placement: Placement) -> str:
    net = placement.net
    if net.mode == "pynative":
        return "PyNative mode: the calls run on the CPU, and nothing is sharded"
    stages = f" in {net.stages} stages" if net.stages > 1 else ""
    devices = counted(net.devices, "device") + stages
    if any(plan.eager for plan in placement.plans):
        return f"{devices}, script {net.code} on eager ranks"
    if net.is_code:
        return f"{devices}, {'script' if net.subject == 'script' else 'MindFormers'} {net.code}"
    return f"{devices}, {net.parallel_mode}, {net.step} step"


def _layer(
    path: str, placement: Placement, collectives: tuple[CollectiveView, ...], stage: str
) -> LayerView:
    placed, layer = placement.operators.get(path), placement.flat.layers.get(path)
    has_parts = path in placement.parts
    plan = placed.plan if placed else None
    layout, imported = None, placement.net.is_code
    if layer:
        op, strategy, layout = layer.written.target, layer.written.strategy, layer.written.layout
        op = f"nn.{op}" if layer.written.kind == "nn" else op
    else:
        owner = placement.flat.owner(path) or ""
        strategy = placement.flat.layers[owner].written.inner_strategies.get(path[len(owner) + 1 :])
        imported = placement.flat.layers[owner].written.kind == "import"
        op = placement.op_of(path)
    applied = placed.strategy if placed else None
    devices = placed.devices if placed else None
    known = plan is not None and plan.written is not None
    if strategy is None and imported and plan:
        strategy = plan.written or None
    written = nested(strategy) if strategy is not None else ""
    if imported and applied is not None and not written and not known:
        written = "none in the case"
    if layout is not None:
        written = f"layout {nested(layout)}"
    elif layer and layer.written.inner_strategies and not has_parts:
        inner = layer.written.inner_strategies.items()
        written = ", ".join(f"{name}: {nested(each)}" for name, each in inner)
    # Such as an optimizer's operators, which get each rank's slices as they are.
    is_unplaced = placement.net.is_code and plan and not plan.device_matrix
    unsharded = "none reported, so the shapes below are the whole ones" if is_unplaced else ""
    return LayerView(
        op=op,
        stage=stage,
        written=written,
        applied=unsharded if applied is None else nested(applied),
        overridden=strategy is not None
        and applied is not None
        and tensor_splits(strategy) != tensor_splits(applied),
        repeated=_repeated(devices) if devices and devices.repeats > 1 else "",
        line=placement.line_of(path),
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
        if use and (placement.net.is_code or path not in placement.flat.layers):
            name = _inside_same_cell(name, path)
        tensor = placement.flat.tensors.get(use.source) if use else None
        if plan:
            operand = plan.inputs[index]
        elif tensor and tensor.shape is not None:
            operand = Operand(tensor.shape, tensor.dtype)
        else:
            yield OperandView(name, output=False)
            continue
        view = _operand(name, False, operand, placement.input_split(path, index), devices)
        parameter = operand.parameter or ""
        if parameter in placement.optimizer_parts and parameter in placement.stored:
            view = replace(view, stored=nested(placement.stored[parameter]))
        yield view
    outputs = plan.outputs if plan else ()
    for index, operand in enumerate(outputs):
        name = f"#{index}" if len(outputs) > 1 else ""
        yield _operand(name, True, operand, placement.output_split(path, index), devices)


def _inside_same_cell(parameter: str, operator: str) -> str:
    """The parameter's path from the innermost Cell around both, so that copies look alike."""
    cell = next((cell for cell in prefixes(operator) if parameter.startswith(f"{cell}.")), None)
    return parameter.removeprefix(f"{cell}.") if cell else parameter


def _slice(operand: Operand, split: Shape | None) -> Shape | None:
    if not split or len(split) != len(operand.shape) or min(split) < 1:
        return None
    return tuple(n if n < 0 else n // count for n, count in zip(operand.shape, split, strict=True))


def _operand(
    name: str, output: bool, operand: Operand, split: Shape | None, devices: Devices | None
) -> OperandView:
    view = OperandView(name, output, nested(operand.shape), operand.dtype)
    if (sizes := _slice(operand, split)) is None:
        return view
    grid = grid_of(operand, devices) if devices else None
    return replace(view, split=nested(split), slice=nested(sizes), grid=grid)


def _parameters(placement: Placement) -> Iterator[tuple[str, ParameterView]]:
    holders: dict[tuple[str, Shape], list[int]] = {}
    for plan in placement.plans:
        for path, shape in plan.slices.items():
            if shape is not None:
                holders.setdefault((path, shape), []).append(plan.rank)
    uses: dict[str, tuple[Shape, Shape | None]] = {}
    for path, placed in placement.operators.items():
        for index, operand in enumerate(placed.plan.inputs if placed.plan else ()):
            if operand.parameter and operand.parameter not in uses:
                used = _slice(operand, placement.input_split(path, index))
                uses[operand.parameter] = operand.shape, used
    for (path, stored), ranks in holders.items():
        tensor = placement.flat.tensors.get(path)
        whole, used = uses.get(path, (tensor.shape if tensor else None, None))
        gathered = ""
        if parts := placement.optimizer_parts.get(path):
            gathered = f"{nested(used) if used else 'its slice'} from {parts:,} ranks"
        which = notation.ranks(ranks) if len(ranks) < len(placement.plans) else ""
        whole_text = "" if whole is None else nested(whole)
        yield path, ParameterView(whole_text, nested(stored), gathered, which)
