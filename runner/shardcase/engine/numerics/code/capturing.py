"""Runs a script or config as one rank, and keeps its step's graph and what the step was given.

For the unsharded step, the code runs just as it does for that rank. Only the compile differs: it
has no parallel mode, and inputs of the whole shape.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import mindspore as ms
from mindspore import nn

from shardcase.engine.errors import ProgramError
from shardcase.engine.numerics.kernels import failures_as_obstacles, to_numpy
from shardcase.engine.numerics.obstacles import as_numerics, check_graph
from shardcase.engine.numerics.transfer import packed_arrays, packed_rank
from shardcase.engine.plan.read_plan import CompiledRank
from shardcase.engine.plan.sharding import split_axes
from shardcase.engine.process.dispatch import MODULES
from shardcase.engine.subjects.layers import data
from shardcase.engine.subjects.script import step_watch
from shardcase.engine.subjects.script.made_objects import alive, has_optimizer
from shardcase.evaluate.values import Array, Unverified
from shardcase.graph.nodes import ACCUMULATED, Model, TensorType, tensor_types
from shardcase.program.model import AUTO_PARALLEL_MODES, Shape, Tensor
from shardcase.protocol.answers import Answer, Compiled
from shardcase.protocol.graph_jobs import (
    CodeStep,
    CompiledGraph,
    ConfigGraphJob,
    ScriptGraphJob,
    StepInput,
)

QUEUE = "GetNext"
_SCALINGS = {"gradients_mean": True, "loss_repeated_mean": False}
_SETTINGS = ("parallel_mode", "pipeline_stages", "dataset_strategy", "full_batch", *_SCALINGS)


def run(job: ScriptGraphJob | ConfigGraphJob) -> Answer:
    ms.set_seed(0)  # so that every run draws the same constants, weights and batches
    capture = _Capture(job.device_num, job.unsharded)
    step_watch.before_step.append(capture.before_compile)
    step_watch.after_step.append(capture.after_compile)
    plain_job = "ScriptJob" if isinstance(job, ScriptGraphJob) else "ConfigJob"
    try:
        answer: Answer = import_module(MODULES[plain_job]).run(job)
    except ProgramError:
        if job.unsharded is None or capture.found is None:
            raise
        answer = Compiled(())  # the mistake is that the step shards nothing, as we have asked
    if not isinstance(answer, Compiled):
        return answer
    with_graph = CompiledGraph(**vars(answer))
    if isinstance(capture.found, Unverified):
        return replace(with_graph, numerics=as_numerics(capture.found))
    return replace(with_graph, graph=capture.found)


class _Capture:
    def __init__(self, devices: int, whole_shapes: Sequence[Shape] | None) -> None:
        self._devices, self._whole_shapes = devices, whole_shapes
        self._settings: dict[str, Any] = {}
        self._graphs = 0
        self.found: CodeStep | Unverified | None = None

    def before_compile(self, arguments: Sequence[Any]) -> Sequence[Any]:
        self._graphs += 1
        self._settings = {name: ms.get_auto_parallel_context(name) for name in _SETTINGS}
        if self._whole_shapes is None:
            return arguments
        ms.reset_auto_parallel_context()
        for cell in alive(nn.Cell):
            # Only the parallel compiler fills `accu_grads`. With `opt_shard`, MindSpore's and
            # MindFormers' wrappers take the gradients themselves, which are the same sums.
            if hasattr(cell, "accu_grads") and hasattr(cell, "opt_shard"):
                cell.opt_shard = True
        shapes = iter(self._whole_shapes)
        return [
            _placeholder(item, next(shapes, item.shape)) if isinstance(item, ms.Tensor) else item
            for item in arguments
        ]

    def after_compile(self, compiled: CompiledRank) -> None:
        try:
            self.found = self._step(compiled)
        except Unverified as obstacle:
            self.found = obstacle

    def _step(self, compiled: CompiledRank) -> CodeStep:
        if why := compiled.subject.why_incomplete:
            raise Unverified(why, "put the whole step into one `jit` function")
        model, settings, sharded = compiled.model, self._settings, self._whole_shapes is None
        if self._graphs > 1:
            raise Unverified("the step consists of several graphs", "put all of it under one `jit`")
        check_graph(model, compiled.scopes, self._devices if sharded else 1)
        given = [item for item in compiled.subject.arguments if isinstance(item, ms.Tensor)]
        types = _input_types(model, len(given))
        weights = compiled.subject.parameters
        sizes = (vars(cell).get("micro_size") for cell in alive(nn.Cell))
        with failures_as_obstacles("reading the step's tensors"):
            arrays = (
                {str(index): to_numpy(tensor) for index, tensor in enumerate(given)}
                if sharded
                else _parameter_values(model, weights)
            )
        return CodeStep(
            packed_rank(compiled),
            tuple(self._inputs(types)) if sharded else tuple(map(_whole, types)),
            from_queue=not given,
            auto_parallel=settings["parallel_mode"] in AUTO_PARALLEL_MODES,
            micro_batches=max((size for size in sizes if isinstance(size, int)), default=1),
            scalings=tuple(name for name, value in _SCALINGS.items() if settings[name] == value),
            has_optimizer=has_optimizer(),
            arrays=packed_arrays(arrays),
            trained=tuple(name for name, weight in weights.items() if weight.requires_grad),
        )

    def _inputs(self, types: Sequence[TensorType]) -> list[StepInput]:
        """The whole inputs, of which the rank's graph takes slices of these types."""
        settings = self._settings
        strategy, devices = settings["dataset_strategy"], self._devices
        if settings["parallel_mode"] not in AUTO_PARALLEL_MODES:
            strategy = "data_parallel"
        elif isinstance(strategy, str):
            strategy = "full_batch" if settings["full_batch"] else "data_parallel"
            devices //= settings["pipeline_stages"]
        if strategy == "full_batch" or not types:  # a rank may be sent its inputs by another
            return list(map(_whole, types))
        if strategy == "data_parallel":
            return [_cut(item, (devices,), [(0,)]) for item in types]
        if len(strategy) != len(types):
            raise Unverified("`dataset_strategy` does not have one entry for each input")
        if hasattr(strategy[0], "to_dict"):
            return list(map(_cut_by_layout, types, strategy))
        matrix = tuple(max(strategy, key=math.prod))  # the compiler takes the finest as its matrix
        return [
            _cut(item, matrix, [_axes_of(matrix, *pair) for pair in enumerate(splits)])
            for item, splits in zip(types, strategy, strict=True)
        ]


def _placeholder(like: Any, shape: Shape) -> Any:
    return data.placeholder(Tensor(shape, str(like.dtype).lower()), shape)


def _input_types(model: Model, given: int) -> list[TensorType]:
    queues = [node for node in model.nodes.values() if node.op == QUEUE]
    types = [item.type for item in model.main.inputs]
    tensors = [item for item in types if isinstance(item, TensorType)]
    if not len(types) == len(tensors) == given or len(queues) > (not given):
        fix = "pass each tensor as an argument of its own, by position"
        raise Unverified("the step takes inputs that are not plain tensors", fix)
    tensors = tensor_types(queues[0].type) if queues else tensors
    if any(size < 0 for item in tensors for size in item.shape):
        raise Unverified("an input has a dynamic shape", "check the step with fixed shapes")
    return tensors


def _whole(type_: TensorType) -> StepInput:
    return _cut(type_, (), [])


def _cut(part: TensorType, matrix: Shape, leading: Sequence[tuple[int, ...]]) -> StepInput:
    axes = (*leading, *[()] * len(part.shape))[: len(part.shape)]
    counts = (math.prod(matrix[axis] for axis in entry) for entry in axes)
    shape = tuple(size * count for size, count in zip(part.shape, counts, strict=True))
    return StepInput(shape, part.dtype, matrix, axes)


def _cut_by_layout(part: TensorType, layout: Any) -> StepInput:
    written = layout.to_dict()
    matrix = tuple(written["device_matrix"])
    return _cut(part, matrix, split_axes(written["tensor_map"], matrix))


def _axes_of(matrix: Shape, dimension: int, count: int) -> tuple[int, ...]:
    if count == 1:
        return ()
    if count not in matrix:
        raise Unverified("the entries of `dataset_strategy` do not fit one device matrix")
    return (dimension if matrix[dimension : dimension + 1] == (count,) else matrix.index(count),)


def _parameter_values(model: Model, weights: Mapping[str, Any]) -> dict[str, Array]:
    """The values of the graph's parameters, which include the state of optimizers and wrappers."""
    parameters = (*alive(ms.Parameter), *weights.values())
    known = {(item.name, tuple(item.shape)): item for item in parameters}
    values = {}
    for held in model.parameters.values():
        if held.name.startswith(ACCUMULATED):
            continue
        if (parameter := known.get((held.name, held.shape))) is None:
            raise Unverified(f"the values of the parameter `{held.name}` were not found")
        values[held.name] = to_numpy(parameter.init_data() if parameter.has_init else parameter)
    return values
