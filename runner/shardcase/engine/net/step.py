"""The net of a program, inside the wrappers that its step calls for."""

from dataclasses import dataclass
from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.nn.wrap.cell_wrapper import _TrainGradAccuStepCell
from mindspore.nn.wrap.loss_scale import _TrainGradAccuWithLossScaleCell

from shardcase.engine import data
from shardcase.engine.errors import refusals
from shardcase.engine.net import catalog
from shardcase.engine.net.cells import Builder, Parts, inline_lazily
from shardcase.protocol.program import LossScale, Optimizer, Program


@dataclass(frozen=True)
class BuiltNet:
    step: Any
    """The Cell to compile."""
    main: Any
    """The Cell of the program's `layers`."""
    parts: Parts


class Gradients(nn.Cell):
    def __init__(self, network: Any) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.grad = ops.GradOperation(get_all=True)
        self._get_attr_from_cell(network)

    def construct(self, *inputs: Any) -> Any:
        return self.grad(self.network)(*inputs)


def build(program: Program, with_data: bool = False) -> BuiltNet:
    """Call it once the names are checked and the parallel context is set.

    Raises ProgramError or Refused. Only `with_data` do parameters take memory.
    """
    builder = Builder(program, with_data)
    main = builder.main()
    with refusals():
        step = _step(main, program)
        step.set_train(program.training)
    return BuiltNet(step, main, builder.parts)


def micro_batches(program: Program) -> int | None:
    """A pipeline trains only in micro-batches; by default there is one for each stage."""
    needed = program.stages > 1 and program.step != "forward"
    return program.micro_batches or (program.stages if needed else None)


def _step(net: Any, program: Program) -> Any:
    has_lazy_cells = any(cell.lazy_inline for cell in program.cells.values())
    interleaved = program.parallel.get("pipeline_config", {}).get("pipeline_interleave")
    # MindSpore interleaves a pipeline, or reuses cells in it, only if the whole net is reused.
    if program.main.lazy_inline or (program.stages > 1 and (interleaved or has_lazy_cells)):
        inline_lazily(net, "main")
    if program.amp:
        net = ms.amp.auto_mixed_precision(net, program.amp.level, data.dtype(program.amp.dtype))
    if count := micro_batches(program):
        net = (nn.PipelineCell if program.stages > 1 else nn.GradAccumulationCell)(net, count)
    if program.step == "grad":
        return Gradients(net)
    if program.step == "forward":
        return net
    written = program.optimizer or Optimizer(attrs={"learning_rate": 0.1, "momentum": 0.9})
    optimizer = catalog.optimizers()[written.name](
        net.trainable_params(), **data.literal(written.attrs)
    )
    if program.loss_scale:
        wrapper = _TrainGradAccuWithLossScaleCell if count else nn.TrainOneStepWithLossScaleCell
        return wrapper(net, optimizer, _loss_scale(program.loss_scale))
    return (_TrainGradAccuStepCell if count else nn.TrainOneStepCell)(net, optimizer)


def _loss_scale(scale: LossScale) -> Any:
    if scale.dynamic:
        return nn.DynamicLossScaleUpdateCell(float(scale.value), scale.factor, scale.window)
    return nn.FixedLossScaleUpdateCell(float(scale.value))
