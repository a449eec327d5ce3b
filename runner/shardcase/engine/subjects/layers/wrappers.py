"""The net of a program, inside the wrappers that its step needs."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.train.dataset_helper import _DataWrapper

from shardcase.engine.errors import ProgramError
from shardcase.engine.subjects.layers import catalog, data
from shardcase.engine.subjects.layers.cells import inline_lazily
from shardcase.engine.subjects.layers.rank_setup import arguments
from shardcase.problem import Finding
from shardcase.program.dataset import queue_shapes, tensor_inputs
from shardcase.program.lowering import inlines_net_lazily
from shardcase.program.model import Cell, Program, refs
from shardcase.program.wrapping import Construction, WeightUpdate, gradient_keywords, wrappers


class Gradients(nn.Cell):
    def __init__(self, network: Any, by: str, sens: bool) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.grad = ops.GradOperation(**gradient_keywords(by, sens))
        self.by_parameters = self.grad.get_by_list
        self.weights = ms.ParameterTuple(network.trainable_params() if self.by_parameters else ())
        self._get_attr_from_cell(network)

    def construct(self, *inputs: Any) -> Any:
        if self.by_parameters:
            return self.grad(self.network, self.weights)(*inputs)
        return self.grad(self.network)(*inputs)


class Clipping(nn.Cell):
    """Clips the gradients and hands them to an optimizer. Every trainer takes it as one."""

    def __init__(self, optimizer: Any, clip_norm: float) -> None:
        super().__init__(auto_prefix=False)
        self.optimizer, self.clip_norm = optimizer, clip_norm
        self.parameters = optimizer.parameters

    def construct(self, gradients: Any) -> Any:
        return self.optimizer(ops.clip_by_global_norm(gradients, self.clip_norm))


def wrapped(net: Any, program: Program) -> Any:
    """The step: the Cell to compile."""
    if inlines_net_lazily(program):
        inline_lazily(net, "main")
    for wrapper in wrappers(program):
        net = _construct(wrapper, net)
    if program.step == "grad":
        net = Gradients(net, program.grad, program.sens == "input")
    if program.dataset_sink:
        net = _fed_from_a_queue(net, program)
    net.set_train(program.training)
    return net


def check_sens_input(main: Cell) -> None:
    """The output's gradient is an input of the step, so the net itself may not use it."""
    used = [*main.outputs, *(ref for layer in main.layers.values() for ref in refs(layer.args))]
    if not main.inputs or any(ref.name == main.inputs[-1] for ref in used):
        message = "`sens: input` needs a last input that the net does not use"
        raise ProgramError(Finding(message, keys=("sens",), fix="add one, shaped like the output"))


def _fed_from_a_queue(step: Any, program: Program) -> Any:
    """What Model.train makes of a step in sink mode. The queue has the global shapes."""
    tensors = tensor_inputs(program).values()
    if not tensors or len(tensors) < len(program.inputs):
        message = "`dataset_sink` needs inputs, and all of them tensors"
        raise ProgramError(Finding(message, keys=("dataset_sink",)))
    types = [data.dtype(tensor.dtype) for tensor in tensors]
    shapes = queue_shapes(program, dynamic=-1)
    if any(-1 in shape for shape in shapes):
        step.set_inputs(*arguments(replace(program, dataset_sink=False)))
    sink = _DataWrapper(step, types, shapes, "queue").add_flags(sink_mode=True)
    if symbols := sink.get_next.attrs.get("symbols"):
        # An input without a divisor has None here, with which the final graph can't be exported.
        plain = queue_shapes(program, dynamic={"divisor": 1})
        filled = [given or default for given, default in zip(symbols, plain, strict=True)]
        sink.get_next.add_prim_attr("symbols", filled)
    return sink


def _construct(construction: Construction, *net: Any) -> Any:
    """Makes the object. For a wrapper, `net` is the one Cell to wrap."""

    def argument(value: Any) -> Any:
        if isinstance(value, WeightUpdate):
            kind, attrs = catalog.optimizers()[value.optimizer.name], value.optimizer.attrs
            optimizer = kind(net[0].trainable_params(), **data.literal(attrs))
            return Clipping(optimizer, float(value.clip_norm)) if value.clip_norm else optimizer
        return _construct(value) if isinstance(value, Construction) else data.literal(value)

    made = attrgetter(construction.path)(ms)(*net, *map(argument, construction.args))
    for (primitive, name), value in construction.prim_attrs.items():
        getattr(made, primitive).add_prim_attr(name, value)
    return made
