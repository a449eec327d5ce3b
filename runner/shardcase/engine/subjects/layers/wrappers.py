"""The net of a program, inside the wrappers that its step calls for."""

from dataclasses import dataclass, replace
from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.nn.wrap.cell_wrapper import _TrainGradAccuStepCell, _VirtualDatasetCell
from mindspore.nn.wrap.loss_scale import _TrainGradAccuWithLossScaleCell
from mindspore.train.dataset_helper import _DataWrapper

from shardcase.engine.errors import ProgramError, refusals
from shardcase.engine.subjects.layers import catalog, data
from shardcase.engine.subjects.layers.cells import Builder, Parts, inline_lazily
from shardcase.engine.subjects.layers.rank_setup import apply_settings, arguments
from shardcase.problem import Finding
from shardcase.program.model import LossScale, Optimizer, Program, Tensor, refs


@dataclass(frozen=True)
class BuiltNet:
    step: Any
    """The Cell to compile."""
    main: Any
    """The Cell of the program's `layers`."""
    parts: Parts


class Gradients(nn.Cell):
    def __init__(self, network: Any, by: str = "inputs", sens: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.by_parameters = by in ("params", "all")
        self.weights = ms.ParameterTuple(network.trainable_params() if self.by_parameters else ())
        self.grad = ops.GradOperation(by in ("inputs", "all"), self.by_parameters, sens)
        self._get_attr_from_cell(network)

    def construct(self, *inputs: Any) -> Any:
        if self.by_parameters:
            return self.grad(self.network, self.weights)(*inputs)
        return self.grad(self.network)(*inputs)


def build(program: Program, with_data: bool = False) -> BuiltNet:
    """Call it once the names are checked and the parallel context is set.

    Raises ProgramError or Refused. Only `with_data` do parameters take memory.
    """
    with refusals():
        apply_settings(program)
    builder = Builder(_without_sens(program), with_data)
    main = builder.main()
    with refusals():
        step = _step(main, program)
        if program.dataset_sink:
            step = _fed_from_a_queue(step, program)
        step.set_train(program.training)
    return BuiltNet(step, main, builder.parts)


def micro_batches(program: Program) -> int | None:
    """A pipeline trains only in micro-batches; by default there is one for each stage."""
    needed = program.stages > 1 and program.step != "forward"
    return program.micro_batches or (program.stages if needed else None)


def _without_sens(program: Program) -> Program:
    """The output's gradient is an input of the step, and none of the net."""
    if program.sens != "input":
        return program
    main = program.main
    used = [*main.outputs, *(ref for layer in main.layers.values() for ref in refs(layer.args))]
    if not main.inputs or any(ref.name == main.inputs[-1] for ref in used):
        message = "`sens: input` needs a last input that the net does not use"
        raise ProgramError(Finding(message, keys=("sens",), fix="add one, shaped like the output"))
    return replace(program, main=replace(main, inputs=main.inputs[:-1]))


def _fed_from_a_queue(step: Any, program: Program) -> Any:
    """What Model.train makes of a step in sink mode. The queue has the global shapes."""
    tensors = [item for item in program.inputs.values() if isinstance(item, Tensor)]
    if not tensors or len(tensors) < len(program.inputs):
        message = "`dataset_sink` needs inputs, and all of them tensors"
        raise ProgramError(Finding(message, keys=("dataset_sink",)))
    types = [data.dtype(tensor.dtype) for tensor in tensors]
    shapes = [[size if isinstance(size, int) else -1 for size in t.shape] for t in tensors]
    if any(-1 in shape for shape in shapes):
        step.set_inputs(*arguments(replace(program, dataset_sink=False)))
    # Taken first, since the wrapper writes into `shapes`.
    plain = [[size if size >= 0 else {"divisor": 1} for size in shape] for shape in shapes]
    sink = _DataWrapper(step, types, shapes, "queue").add_flags(sink_mode=True)
    if symbols := sink.get_next.attrs.get("symbols"):
        # An input without a divisor has None here, with which the final graph can't be exported.
        filled = [given or default for given, default in zip(symbols, plain, strict=True)]
        sink.get_next.add_prim_attr("symbols", filled)
    return sink


def _step(net: Any, program: Program) -> Any:
    has_lazy_cells = any(cell.lazy_inline for cell in program.cells.values())
    interleaved = program.parallel.get("pipeline_config", {}).get("pipeline_interleave")
    # MindSpore interleaves a pipeline, or reuses cells in it, only if the whole net is reused.
    if program.main.lazy_inline or (program.stages > 1 and (interleaved or has_lazy_cells)):
        inline_lazily(net, "main")
    if program.amp:
        net = ms.amp.auto_mixed_precision(net, program.amp.level, data.dtype(program.amp.dtype))
    if program.interleave:
        net = nn.MicroBatchInterleaved(net, program.interleave)
    if count := micro_batches(program):
        net = (nn.PipelineCell if program.stages > 1 else nn.GradAccumulationCell)(net, count)
    # Without this Cell, the compile of loss scaling with gradient accumulation never ends.
    if program.repeat_dim_direct or (program.loss_scale and count and program.stages == 1):
        net = _VirtualDatasetCell(net)
    if program.repeat_dim_direct:
        net._virtual_dataset.add_prim_attr("repeat_dim_direct", program.repeat_dim_direct)
    if program.step == "grad":
        return Gradients(net, program.grad, program.sens == "input")
    if program.step == "forward":
        return net
    written = program.optimizer or Optimizer(attrs={"learning_rate": 0.1, "momentum": 0.9})
    optimizer = catalog.optimizers()[written.name](
        net.trainable_params(), **data.literal(written.attrs)
    )
    if program.loss_scale:
        wrapper = _TrainGradAccuWithLossScaleCell if count else nn.TrainOneStepWithLossScaleCell
        return wrapper(net, optimizer, _loss_scale(program.loss_scale))
    return (_TrainGradAccuStepCell if count else nn.TrainOneStepCell)(net, optimizer, program.sens)


def _loss_scale(scale: LossScale) -> Any:
    if scale.dynamic:
        return nn.DynamicLossScaleUpdateCell(float(scale.value), scale.factor, scale.window)
    return nn.FixedLossScaleUpdateCell(float(scale.value))
