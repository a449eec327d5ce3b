"""All ranks of a program: what each is handed, and what it holds after the step."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.numerics.kernels import CpuKernels, to_numpy
from shardcase.engine.numerics.rank_group import RankGroup
from shardcase.engine.numerics.reference import StartingWeight
from shardcase.engine.numerics.step import Step, input_gradients, named_outputs, parameter_gradients
from shardcase.engine.plan.mindir import input_names
from shardcase.engine.plan.observe import compile_subject
from shardcase.engine.subjects.layers.as_subject import BuiltNet, build_for_rank
from shardcase.engine.virtual import devices
from shardcase.evaluate.interpreter import Kernels
from shardcase.evaluate.slices import Slice, closest, distance, on_devices, tiles
from shardcase.evaluate.tensor_comparison import Key, Piece, added_shares
from shardcase.evaluate.values import Array, Unverified, fits
from shardcase.graph.nodes import TensorType, Type
from shardcase.program.dataset import dataset_splits, tensor_inputs
from shardcase.program.model import Program, Ref, Shape
from shardcase.program.paths import copy_path


@dataclass(frozen=True)
class Member(FinalRank):
    """A compiled rank of a net of layers."""

    net: BuiltNet


def member(program: Program, rank: int) -> Member:
    net = build_for_rank(program, rank)
    compiled = compile_subject(net)
    cluster = replace(devices.cluster, groups=dict(devices.cluster.groups))
    return Member(compiled.plan, compiled.model, compiled.scopes, compiled.layouts, cluster, net)


class Ranks(RankGroup[Member]):
    def __init__(
        self,
        step: Step,
        members: Sequence[Member],
        weights: Mapping[str, StartingWeight],
        kernels: CpuKernels,
    ) -> None:
        super().__init__(members, weights)
        self._step, self._program, self._kernels = step, step.program, kernels
        self._stage_size = max(self._program.device_num // self._program.stages, 1)

    def _given(self, member: Member) -> tuple[Sequence[Array], Kernels]:
        inputs = self._step.inputs.items()
        return [self._input_slice(member, name).of(whole) for name, whole in inputs], self._kernels

    def _returned(
        self, results: Sequence[Any], expected: Mapping[Key, Array]
    ) -> Iterator[tuple[Key, Piece]]:
        is_grad = self._program.step == "grad"
        return self._gradients(results) if is_grad else self._outputs(results, expected)

    def _input_slice(self, member: Member, name: str) -> Slice:
        whole = self._step.inputs[name].shape
        if self._step.own_batches > 1:
            part = Slice(whole).rows(self._step.own_batches, member.number)
            return part if tensor_inputs(self._program)[name].shape else replace(part, shape=())
        splits = dataset_splits(self._program)[name]
        index = list(self._step.inputs).index(name)
        given, known_as = member.model.main.inputs[index], input_names(member.model)[index]
        if self._program.sens == "input" and name == self._program.main.inputs[-1]:
            return self._sens_slice(member, known_as, whole, given.type)
        if math.prod(splits) == 1:
            return Slice(whole)
        if known_as not in member.layouts:  # this stage makes no use of it
            return on_devices(whole, splits, [(axis,) for axis in range(len(whole))], member.number)
        part = member.parameter_slice(known_as, whole)
        if part.shape != tuple(size // count for size, count in zip(whole, splits, strict=True)):
            raise Unverified(f"the compiler does not tell which slice of `{name}` each rank gets")
        return part

    def _sens_slice(self, member: Member, known_as: str, whole: Shape, type_: Type) -> Slice:
        """The compiler cuts the output's gradient as the output, and not as the dataset."""
        output = str(self._program.main.outputs[0])
        parts = member.parameter_slice(known_as, whole), member.output_slice(output, whole)
        for part in parts:
            if part and isinstance(type_, TensorType) and fits(part.shape, type_.shape):
                return part
        name = self._program.main.inputs[-1]
        reason = f"the compiler does not tell which slice of `{name}` each rank gets"
        raise Unverified(reason, "let one `op` layer make the output, or remove `sens`")

    def _unknown_parameter(self, member: Member, name: str, shape: Shape) -> Array:
        """The step's wrappers have parameters of their own, such as a loss scale."""
        for parameter in member.net.step.get_parameters():
            if parameter.name == name:
                return np.broadcast_to(to_numpy(parameter.init_data()), shape)
        return super()._unknown_parameter(member, name, shape)

    def _outputs(
        self, results: Sequence[Any], expected: Mapping[Key, Array]
    ) -> Iterator[tuple[Key, Piece]]:
        taken: dict[Key, set[Slice | None]] = defaultdict(set)
        broadcast = self._program.parallel.get("pipeline_result_broadcast")
        first = 0 if broadcast and not self._program.training else -self._stage_size
        for member, returned in list(zip(self.members, results, strict=True))[first:]:
            # A step with a loss scale also returns the scale, and whether it overflowed.
            result, overflow, *_ = returned if self._program.loss_scale else (returned, 0)
            if np.any(overflow):
                reason = "the scaled gradients overflow, so the step changes no parameter"
                raise Unverified(reason, "lower `loss_scale`")
            for key, values in named_outputs(self._program, result):
                if key not in expected:
                    continue
                if self._step.own_batches > 1:
                    values = np.atleast_1d(values)
                part = self._place(member, key[1], values, expected[key], taken[key])
                taken[key].add(part)
                yield key, Piece((member.number,), values, part)

    def _place(
        self, member: Member, output: str, values: Array, whole: Array, taken: set[Slice | None]
    ) -> Slice | None:
        """In evaluation mode an output lies as the batch does. Training promises no layout."""
        if not tiles(values.shape, whole.shape):
            return None
        program, own = self._program, self._step.own_batches > 1
        count = self._step.own_batches if own else self._stage_size
        cut = any(math.prod(splits) > 1 for splits in dataset_splits(program).values())
        laid_out = cut and not program.training and output in map(str, program.main.outputs)
        if own or laid_out:
            rows = Slice(whole.shape).rows(count, member.number % count) if whole.ndim else None
            if rows and rows.shape == values.shape and len(whole) % count == 0:
                return rows
        best, planned = closest(values, whole, taken), member.output_slice(output, whole.shape)
        if planned is None or planned.shape != values.shape:
            return best
        # If no block is right, the mismatch is reported for the one that was meant.
        errors = [distance(values, part.of(whole)).sum() for part in (best, planned)]
        return best if 100 * errors[0] < errors[1] else planned

    def _gradients(self, results: Sequence[Any]) -> Iterator[tuple[Key, Piece]]:
        shares: dict[Key, list[Piece]] = defaultdict(list)
        for member, result in zip(self.members, results, strict=True):
            for key, values in input_gradients(self._program, result):
                part = self._input_slice(member, key[1])
                shares[key].append(Piece((member.number,), values, part))
            for name, values in parameter_gradients(self._program, member.net, result):
                weight = self._weights[name]
                part = member.parameter_slice(name, weight.values.shape)
                yield ("gradient", weight.path), Piece((member.number,), values, part)
        for key, found in shares.items():
            for piece in added_shares(found) if self._program.auto_parallel else found:
                yield key, piece


def loss_replicas(program: Program, member: Member) -> int:
    """On how many ranks of a stage each element of the output is computed."""
    ref, cell, prefix = program.main.outputs[0], program.main, ""
    while layer := cell.layers.get(ref.name):
        path = copy_path(prefix + ref.name, layer.repeat, -1)
        plan = member.plan.layers.get(path)
        if layer.kind != "cell":
            whole = plan.outputs[ref.index[0] if ref.index else 0].shape if plan else ()
            part = member.output_slice(str(Ref(path, ref.index)), whole)
            break
        cell, prefix = program.cells[layer.target], f"{path}."
        ref = cell.outputs[ref.index[0] if ref.index else 0]
    if layer is None or part is None or len(program.main.outputs) > 1:
        raise Unverified(
            "`loss_repeated_mean: false` scales the gradients by the number of the loss's "
            "replicas, which the compiler does not tell for this layer",
            "let one `op` layer make the loss",
        )
    slices = math.prod(math.prod(cut.parts) for cut in part.cuts)
    return program.device_num // program.stages // slices


def parameter_replicas(program: Program, members: Sequence[Member]) -> dict[str, int]:
    """On how many ranks of a stage each element lies, before the parallel optimizer's split."""
    replicas: dict[str, int] = {}
    for compiled in members:
        for name, path in compiled.scopes.parameters.items():
            if compiled.plan.slices.get(path) is not None:
                matrix, tensor_map, *_ = compiled.layouts.get(name) or ((), ())
                slices = math.prod(matrix[-1 - axis] for axis in tensor_map if axis >= 0)
                replicas[name] = program.device_num // program.stages // slices
    return replicas
