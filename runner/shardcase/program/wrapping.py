"""The wrappers that turn a net into a step, as data. A worker calls them; `export` prints them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shardcase.program.model import DEFAULT_OPTIMIZER, DType, LossScale, Optimizer, Program


@dataclass(frozen=True)
class WeightUpdate:
    """What a trainer gets as its optimizer."""

    optimizer: Optimizer
    clip_norm: float | None
    """If set, `ops.clip_by_global_norm` runs first: after accumulation, reduction and unscaling."""


@dataclass(frozen=True)
class Construction:
    """A call of one of MindSpore's classes or functions. As a wrapper, it gets the net first."""

    path: str
    """Its name below `mindspore`, such as `nn.PipelineCell`."""
    args: tuple[Any, ...] = ()
    """Each is a `Value`, a `WeightUpdate`, or another `Construction`."""
    prim_attrs: dict[tuple[str, str], Any] = field(default_factory=dict)
    """Attributes to add to the result's primitives, by the names of primitive and attribute."""


def wrappers(program: Program) -> Iterator[Construction]:
    """The wrappers from the inside out. `step: grad` adds one more: see `gradient_keywords`."""
    count = micro_batches(program)
    if amp := program.amp:
        yield Construction("amp.auto_mixed_precision", (amp.level, DType(amp.dtype)))
    if program.interleave:
        yield Construction("nn.MicroBatchInterleaved", (program.interleave,))
    if count:
        path = "nn.PipelineCell" if program.stages > 1 else "nn.GradAccumulationCell"
        yield Construction(path, (count,))
    direction = program.repeat_dim_direct
    # Without this Cell, the compile of loss scaling with gradient accumulation never ends.
    if direction or (program.loss_scale and count and program.stages == 1):
        attrs = {("_virtual_dataset", "repeat_dim_direct"): direction} if direction else {}
        yield Construction("nn.wrap.cell_wrapper._VirtualDatasetCell", prim_attrs=attrs)
    if program.step == "train":
        yield _trainer(program, accumulates=bool(count))


def micro_batches(program: Program) -> int | None:
    """A pipeline trains only in micro-batches; by default there is one for each stage."""
    needed = program.stages > 1 and program.step != "forward"
    return program.micro_batches or (program.stages if needed else None)


def gradient_keywords(by: str, has_sens: bool) -> dict[str, bool]:
    """The keywords of `ops.GradOperation` that are true for this value of `grad`."""
    keywords = {
        "get_all": by in ("inputs", "all"),
        "get_by_list": by in ("params", "all"),
        "sens_param": has_sens,
    }
    return {name: True for name, is_set in keywords.items() if is_set}


def _trainer(program: Program, accumulates: bool) -> Construction:
    optimizer = WeightUpdate(program.optimizer or DEFAULT_OPTIMIZER, program.clip_norm)
    if program.loss_scale:
        path = "nn.TrainOneStepWithLossScaleCell"
        if accumulates:
            path = "nn.wrap.loss_scale._TrainGradAccuWithLossScaleCell"
        return Construction(path, (optimizer, _scale_update(program.loss_scale)))
    path = "nn.wrap.cell_wrapper._TrainGradAccuStepCell" if accumulates else "nn.TrainOneStepCell"
    return Construction(path, (optimizer,) if program.sens is None else (optimizer, program.sens))


def _scale_update(scale: LossScale) -> Construction:
    if scale.dynamic:
        args = (float(scale.value), scale.factor, scale.window)
        return Construction("nn.DynamicLossScaleUpdateCell", args)
    return Construction("nn.FixedLossScaleUpdateCell", (float(scale.value),))
