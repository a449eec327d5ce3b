"""Traces a whole step to a program. The wrappers around the net become the keys of the step."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import mindspore as ms
from mindspore import nn, ops
from mindspore.nn.wrap import cell_wrapper, loss_scale
from mindspore.parallel.auto_parallel import AutoParallel
from mindspore.parallel.nn import parallel_cell_wrapper
from mindspore.train.dataset_helper import _DataWrapper

from shardcase.engine.python_tests.trace import captured, context_fields, literals
from shardcase.engine.python_tests.trace.inference import type_of_value
from shardcase.engine.python_tests.trace.recorder import ReopenError
from shardcase.engine.python_tests.trace.traced_cells import Outline
from shardcase.engine.python_tests.trace.traced_layers import snake_case
from shardcase.engine.python_tests.trace.traced_nodes import (
    Symbol,
    TracedType,
    UntraceableError,
    leaves,
    symbols,
)
from shardcase.engine.python_tests.trace.tracer import Tracer
from shardcase.engine.subjects.layers import catalog, data
from shardcase.program.dataset import dataset_splits
from shardcase.program.model import (
    Cell,
    Dynamic,
    Layer,
    LossScale,
    Optimizer,
    Parameter,
    Plain,
    Program,
    Tensor,
)
from shardcase.protocol.tracing import CaughtCompile

_TRAINERS = (nn.TrainOneStepCell, cell_wrapper._TrainGradAccuStepCell)
_SCALED_TRAINERS = (nn.TrainOneStepWithLossScaleCell, loss_scale._TrainGradAccuWithLossScaleCell)
_MICRO_BATCHES = (
    nn.PipelineCell,
    nn.GradAccumulationCell,
    ms.parallel.nn.Pipeline,
    parallel_cell_wrapper.PipelineCell,
    ms.parallel.nn.GradAccumulation,
)
_INTERLEAVED = (nn.MicroBatchInterleaved, ms.parallel.nn.MicroBatchInterleaved)


def trace(net: Any, args: tuple[Any, ...]) -> CaughtCompile:
    """Traces one compile, or raises UntraceableError. It changes context and net, so use a fork."""
    rank, settings = context_fields.read(net)
    opened: set[int] = set()
    while True:
        try:
            return replace(_StepTracer(opened, settings).run(net, args), rank=rank)
        except ReopenError:
            continue


@dataclass(frozen=True)
class _Differentiated:
    operation: Any
    function: Any
    weights: Any = None


class _Gradients:
    """A placeholder for the gradients that a differentiated function returns."""


class _Trained(Exception):
    """Ends the trace at the optimizer's call. After that, a training step only returns its loss."""


class _StepTracer(Tracer):
    def __init__(self, opened: set[int], settings: dict[str, Any]) -> None:
        super().__init__(opened)
        self._settings = dict(settings)
        self._inputs: list[Symbol] = []
        self._outputs: Any = None
        self._weights: list[Any] | None = None

    def run(self, net: Any, args: tuple[Any, ...]) -> CaughtCompile:
        self._settings["training"] = any(cell.training for _, cell in net.cells_and_names())
        whole = self._with_whole_batch(args)
        if isinstance(net, _DataWrapper):
            self._settings["dataset_sink"] = True
            net, whole = net.network, _queue_tensors(net)
        try:
            result = self.call(net, *map(self._input, whole))
        except _Trained:
            result = _Gradients()
        if "step" not in self._settings:
            self._outputs = result
        elif not isinstance(result, _Gradients):
            raise UntraceableError("computes with gradients")
        self._hold_weights()
        order = [id(parameter) for parameter in net.get_parameters()]
        outline = Outline(self.nodes, self.root, self.scopes, self._checked_outputs(), order)
        program = Program(outline.inputs, outline.main, outline.cells, **self._settings)
        return CaughtCompile(None, program, net=self._net_name(), paths=outline.paths)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, ops.GradOperation):
            return _Differentiated(function, *args, **kwargs)
        if isinstance(function, _Differentiated):
            return self._differentiate(function, args)
        if any(isinstance(arg, _Gradients) for arg in args):
            if isinstance(function, nn.Optimizer):
                self._train(function)
            if isinstance(function, nn.Identity | nn.DistributedGradReducer):
                return args[0]
            if getattr(function, "__name__", "") != "identity":
                raise UntraceableError("computes with gradients")
        return super().call(function, *args, **kwargs)

    def call_cell(self, cell: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kind = type(cell)
        if kind in _TRAINERS or kind in _SCALED_TRAINERS:
            self._outputs = self._whole_net(cell.network, args, kind.__name__)
            if kind in _SCALED_TRAINERS:
                self._settings["loss_scale"] = _loss_scale(cell)
            elif cell.sense_flag:
                self._settings["sens"] = _as_numbers(cell.sens)
            self._train(cell.optimizer)
        if kind in _MICRO_BATCHES:
            self._cut_batch("micro_batches", cell.micro_size)
            return self._whole_net(cell.network, args, kind.__name__)
        if kind in _INTERLEAVED and self._is_outermost(args):
            self._cut_batch("interleave", cell.interleave_num)
            return self.call(cell.network, *args)
        if kind is AutoParallel:
            return self.call(cell.network, *args, **kwargs)
        if kind is cell_wrapper._VirtualDatasetCell:  # the compiler adds a plain one itself
            if direction := cell._virtual_dataset.attrs.get("repeat_dim_direct"):
                self._settings["repeat_dim_direct"] = direction
            return self.call(cell._backbone, *args)
        return super().call_cell(cell, args, kwargs)

    def _cut_batch(self, setting: str, count: int) -> None:
        if setting not in self._settings:  # a hand-written training step calls the net twice
            self._settings[setting] = count
            for symbol in self._inputs:
                symbol.node.type = _micro_batch(symbol.node.type, count)

    def _is_outermost(self, args: tuple[Any, ...]) -> bool:
        return self.scope is self.root and symbols(args) == self._inputs

    def _with_whole_batch(self, args: tuple[Any, ...]) -> list[Any]:
        """A case writes the whole batch, where a test passes one device's slice of it."""
        tensors = {
            str(position): literals.tensor_like(arg)
            for position, arg in enumerate(args)
            if isinstance(arg, ms.Tensor) and not isinstance(arg, ms.Parameter)
        }
        program = Program({**tensors}, Cell((), {}, ()), parallel=self._settings["parallel"])
        whole = list(args)
        for name, splits in dataset_splits(program).items():
            shape = tuple(map(_times, tensors[name].shape, splits))
            whole[int(name)] = replace(tensors[name], shape=shape)
        return whole

    def _input(self, arg: Any) -> Any:
        if isinstance(arg, ms.Parameter):  # the compiler takes it for a weight
            return arg
        if isinstance(arg, Tensor):
            shape = tuple(-1 if isinstance(size, Dynamic) else size for size in arg.shape)
            dtype = data.dtype(arg.dtype)
            self._inputs.append(self.add("input", "", arg, type=TracedType(shape, dtype)))
            return self._inputs[-1]
        if isinstance(arg, ms.Layout):  # the compiler treats it as a constant
            return arg
        if any(isinstance(leaf, ms.Tensor) for leaf in leaves(arg)):
            raise UntraceableError("has an input that is a sequence of tensors")
        written = Plain(literals.literal(arg))
        self._inputs.append(self.add("input", "", written, original=arg, type=type_of_value(arg)))
        return self._inputs[-1]

    def _whole_net(self, net: Any, args: tuple[Any, ...], wrapper: str) -> Any:
        if [symbol for symbol in symbols(args) if symbol.node.role != "param"] != self._inputs:
            raise UntraceableError(f"has its {wrapper} around only a part of the net")
        return self.call(net, *args)

    def _differentiate(self, wanted: _Differentiated, args: tuple[Any, ...]) -> _Gradients:
        if "step" in self._settings:
            raise UntraceableError("differentiates more than once")
        operation = wanted.operation
        if operation.sens_param:
            *rest, sens = args
            args = tuple(rest)
            self._settings["sens"] = self._sens(sens)
        self._settings["step"] = "grad"
        if operation.get_by_list:
            self._weights = list(wanted.weights)
            self._settings["grad"] = "all" if operation.get_all else "params"
        elif not operation.get_all:
            self._settings["grad"] = "first"
        self.forget_layers()  # a training step has called the net already, for its loss
        self._outputs = self._whole_net(wanted.function, args, "gradient")
        return _Gradients()

    def _sens(self, sens: Any) -> float | str:
        if self._inputs and sens == self._inputs[-1]:
            self.named("sens", self._inputs.pop())
            return "input"
        filled = [v for v in sens.node.operands if type(v) is float] if symbols(sens) else []
        if len(filled) != 1:
            raise UntraceableError("computes the gradient of its output")
        return filled[0]

    def _train(self, optimizer: Any) -> None:
        kind, arguments = type(optimizer), captured.arguments_of(optimizer)
        if catalog.optimizers().get(kind.__name__) is not kind or arguments is None:
            raise UntraceableError(f"trains with `{kind.__name__}`, no optimizer of mindspore.nn")
        if "params" not in arguments:
            raise UntraceableError(f"trains with `{kind.__name__}`, which wraps another optimizer")
        del arguments["params"]
        attrs = {name: literals.literal(_as_numbers(value)) for name, value in arguments.items()}
        self._settings.pop("grad", None)
        self._settings.update(step="train", optimizer=Optimizer(kind.__name__, attrs))
        self._weights = list(optimizer.parameters)
        raise _Trained

    def _hold_weights(self) -> None:
        """A case differentiates all its trainable parameters, also those that nothing uses."""
        if self._weights is None:
            return
        for weight in self._weights:
            if not self.holds(weight):
                self.symbolic(weight)
        chosen = set(map(id, self._weights))
        for node in self.nodes:
            if isinstance(node.written, Parameter):
                node.written = replace(node.written, requires_grad=id(node.original) in chosen)

    def _checked_outputs(self) -> list[Symbol]:
        outputs = list(leaves(self.symbolic(self._outputs)))
        if not outputs or not all(isinstance(output, Symbol) for output in outputs):
            raise UntraceableError("returns a value that is known when compiling")
        return outputs

    def _net_name(self) -> str:
        """The name of the innermost Cell that holds most of the layers, not counting the loss."""
        layers = [n for n in self.nodes if isinstance(n.written, Layer) and "loss" not in n.name]
        sizes = Counter(scope for node in layers for scope in node.scope.lineage())
        cells = [s.cell for s in self.scopes if 2 * sizes[s] > len(layers) and s.cell is not None]
        return snake_case(type(cells[-1]).__name__) if cells else "net"


def _queue_tensors(sink: Any) -> list[Tensor]:
    types, shapes = sink.info
    written = sink.network.get_inputs() or [None] * len(types)
    return [
        Tensor(
            tuple(
                size
                if isinstance(size, int) and size >= 0
                else literals.tensor_like(given).shape[dimension]
                for dimension, size in enumerate(shape)
            ),
            literals.dtype_name(dtype),
        )
        for dtype, shape, given in zip(types, shapes, written, strict=True)
    ]


def _times(size: int | Dynamic, parts: int) -> int | Dynamic:
    if isinstance(size, Dynamic):
        return Dynamic(size.divisor * parts) if size.divisor > 1 else size
    return size * parts


def _micro_batch(whole: Any, count: int) -> Any:
    if not isinstance(whole, TracedType) or not whole.shape or whole.shape[0] < 0:
        return whole
    return TracedType((whole.shape[0] // count, *whole.shape[1:]), whole.dtype)


def _as_numbers(value: Any) -> Any:
    """A scalar Tensor as a number, and a schedule as a tuple. Other values stay as they are."""
    if not isinstance(value, ms.Tensor) or value.ndim > 1:
        return value
    return tuple(value.asnumpy().tolist()) if value.ndim else literals.constant_like(value).init


def _loss_scale(trainer: Any) -> LossScale:
    manager = trainer.loss_scaling_manager
    if manager is None:
        return LossScale(float(trainer.scale_sense.asnumpy().flat[0]))
    arguments = captured.arguments_of(manager) or {}
    given = {name: _as_numbers(value) for name, value in arguments.items()}
    scale = given["loss_scale_value"]
    if isinstance(manager, nn.DynamicLossScaleUpdateCell):
        return LossScale(scale, True, given["scale_factor"], given["scale_window"])
    return LossScale(scale)
