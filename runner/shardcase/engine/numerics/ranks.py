"""All ranks of a program: what each is handed, and what it holds after the step."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shardcase.engine.numerics.kernels import CpuKernels, on_cpu, to_numpy
from shardcase.engine.numerics.reference import StartingWeight, change
from shardcase.engine.numerics.step import Step, input_gradients, named_outputs, parameter_gradients
from shardcase.engine.plan.observe import compile_subject
from shardcase.engine.plan.read_plan import CompiledRank
from shardcase.engine.subjects.layers.as_subject import BuiltNet, build_for_rank
from shardcase.engine.virtual import devices
from shardcase.evaluate.compare import Key, Piece
from shardcase.evaluate.interpreter import Observer, Rank
from shardcase.evaluate.lockstep import run_ranks
from shardcase.evaluate.pairing import paired
from shardcase.evaluate.slices import Slice, closest, distance, on_devices, tiles
from shardcase.evaluate.values import Array, Rounding, Unverified, Variable, fits
from shardcase.graph.nodes import TensorType, Type
from shardcase.program.dataset import dataset_splits, tensor_inputs
from shardcase.program.model import Program, Ref, Shape
from shardcase.program.paths import copy_path


@dataclass(frozen=True)
class Member:
    """A compiled rank, with the communication groups that its compile made."""

    number: int
    compiled: CompiledRank
    cluster: devices.Cluster
    net: BuiltNet

    def parameter_slice(self, name: str, whole: Shape) -> Slice:
        """This rank's slice of a parameter or an input, by its `parameter_layout_dict` entry."""
        if not (layout := self.compiled.layouts.get(name)) or not layout[1]:
            return Slice(whole)
        matrix, tensor_map, _, _, uniform, optimizer_group, _, sizes, *_ = layout
        if not uniform:
            raise Unverified(f"`{name}` is cut into slices of unequal size")
        axes = [() if axis < 0 else (len(matrix) - 1 - axis,) for axis in tensor_map]
        if len(axes) == len(whole):
            part = on_devices(whole, tuple(matrix), axes, self.number)
        else:  # several axes split one dimension, so the layout sees it as several
            splits = (math.prod(matrix[axis] for axis in entry) for entry in axes)
            view = tuple(size * count for size, count in zip(sizes, splits, strict=True))
            part = on_devices(view, tuple(matrix), axes, self.number)
            part = replace(part, shape=_merged(part.shape, view, whole))
        if optimizer_group:
            members = self.cluster.members(optimizer_group)
            part = part.rows(len(members), members.index(self.number))
        return part

    def held_slice(self, name: str, whole: Shape, held: Shape) -> Slice:
        """The slice of a parameter that has the shape `held` in this rank's graph."""
        part = Slice(whole) if held == whole else self.parameter_slice(name, whole)
        if part.shape != held:
            raise Unverified(f"the compiler does not tell which slice of `{name}` a rank holds")
        return part

    def output_slice(self, layer: str, whole: Shape) -> Slice | None:
        """Where the plan says that a layer's output lies; `unique.1` is the second of `unique`."""
        layers = self.compiled.plan.layers
        path, _, index = (layer, "", "0") if layer in layers else layer.rpartition(".")
        plan = layers.get(path)
        if not plan or not index.isdigit() or int(index) >= len(plan.outputs):
            return None
        axes = plan.outputs[int(index)].axes
        if plan.device_matrix is None or axes is None or len(axes) != len(whole):
            return None
        return on_devices(whole, plan.device_matrix, axes, self.number)


def member(program: Program, rank: int) -> Member:
    net = build_for_rank(program, rank)
    compiled = compile_subject(net)
    cluster = replace(devices.cluster, groups=dict(devices.cluster.groups))
    return Member(rank, compiled, cluster, net)


def _merged(part: Shape, view: Sequence[int], whole: Shape) -> Shape:
    """The shape of a slice of the view, with the dimensions of the whole."""
    pairs, shape = list(zip(part, view, strict=True)), []
    for total in whole:
        size = covered = 1
        while covered < total:
            mine, theirs = pairs.pop(0)
            size, covered = size * mine, covered * theirs
        shape.append(size)
    return tuple(shape)


class Ranks:
    def __init__(
        self,
        step: Step,
        members: Sequence[Member],
        weights: Mapping[str, StartingWeight],
        kernels: CpuKernels,
    ) -> None:
        self.members = members
        self.pairing = paired(
            [member.compiled.model for member in members],
            [member.cluster.members for member in members],
        )
        self._step, self._program = step, step.program
        self._weights, self._kernels = weights, kernels
        self._stage_size = max(self._program.device_num // self._program.stages, 1)

    def run(
        self, rounding: Rounding, observe: Observer | None = None
    ) -> tuple[list[Any], list[Rank]]:
        """What each rank returns, and the ranks after the step. Raises Stalled or Unverified."""
        with on_cpu():
            ranks = [self._rank(member, rounding, observe) for member in self.members]
            return run_ranks(ranks), ranks

    def pieces(self, rounding: Rounding, expected: Mapping[Key, Array]) -> dict[Key, list[Piece]]:
        """Runs the step, and gives the pieces that the ranks then hold of each tensor."""
        results, ranks = self.run(rounding)
        is_grad = self._program.step == "grad"
        found = self._gradients(results) if is_grad else self._outputs(results, expected)
        pieces: dict[Key, list[Piece]] = defaultdict(list)
        for key, piece in (*found, *self._changes(ranks)):
            pieces[key].append(piece)
        for weight in self._weights.values():
            if not pieces["change", weight.path]:  # no graph uses it, so it stays as it is
                same = change(weight.values, weight.values)
                pieces["change", weight.path].append(Piece((0,), same, Slice(same.shape)))
        return pieces

    def _rank(self, member: Member, rounding: Rounding, observe: Observer | None) -> Rank:
        compiled = member.compiled
        inputs = [
            self._input_slice(member, name).of(values) for name, values in self._step.inputs.items()
        ]
        variables = {
            held.name: Variable(self._initial(member, held.name, held.shape), held.dtype)
            for held in compiled.model.parameters.values()
        }
        return Rank(
            member.number,
            self.pairing.models[member.number],
            compiled.scopes,
            inputs,
            variables,
            member.cluster.members,
            self._kernels,
            rounding,
            observe,
        )

    def _input_slice(self, member: Member, name: str) -> Slice:
        whole = self._step.inputs[name].shape
        if self._step.own_batches > 1:
            part = Slice(whole).rows(self._step.own_batches, member.number)
            return part if tensor_inputs(self._program)[name].shape else replace(part, shape=())
        splits = dataset_splits(self._program)[name]
        given = member.compiled.model.main.inputs[list(self._step.inputs).index(name)]
        known_as = given.name.rpartition(":")[2]
        if self._program.sens == "input" and name == self._program.main.inputs[-1]:
            return self._sens_slice(member, known_as, whole, given.type)
        if math.prod(splits) == 1:
            return Slice(whole)
        if known_as not in member.compiled.layouts:  # this stage makes no use of it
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

    def _initial(self, member: Member, name: str, shape: Shape) -> Array:
        if weight := self._weights.get(name):
            return member.held_slice(name, weight.values.shape, shape).of(weight.values)
        # The step's wrappers have their own: a loss scale, or gradients that start at zero.
        if name.startswith("accu_grads."):
            return np.zeros(shape, np.float32)
        for parameter in member.net.step.get_parameters():
            if parameter.name == name:
                return np.broadcast_to(to_numpy(parameter.init_data()), shape)
        raise Unverified(f"the graph has a parameter `{name}`, and the net has no value for it")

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
        """In the auto-parallel modes, the ranks that get one slice each hold a share of it."""
        shares: dict[tuple[Key, Slice, Shape, int], list[tuple[int, Array]]] = defaultdict(list)
        for member, result in zip(self.members, results, strict=True):
            for key, values in input_gradients(self._program, result):
                alone = 0 if self._program.auto_parallel else member.number
                part = self._input_slice(member, key[1])
                shares[key, part, values.shape, alone].append((member.number, values))
            for name, values in parameter_gradients(self._program, member.net, result):
                weight = self._weights[name]
                part = member.parameter_slice(name, weight.values.shape)
                yield ("gradient", weight.path), Piece((member.number,), values, part)
        for (key, part, *_), found in shares.items():
            ranks, values_ = zip(*found, strict=True)
            yield key, Piece(ranks, np.asarray(np.sum(values_, axis=0)), part)

    def _changes(self, ranks: Sequence[Rank]) -> Iterator[tuple[Key, Piece]]:
        for member, rank in zip(self.members, ranks, strict=True):
            model = member.compiled.model
            for held in model.used_parameters.values():
                weight = self._weights.get(held.name)
                if weight is None or not weight.compared or weight.owner in model.stale_parameters:
                    continue
                part = member.held_slice(held.name, weight.values.shape, held.shape)
                before, after = part.of(weight.values), rank.variables[held.name].value
                values = change(before, after) if before.shape == after.shape else after
                yield ("change", weight.path), Piece((member.number,), values, part)


def loss_replicas(program: Program, member: Member) -> int:
    """On how many ranks of a stage each element of the output is computed."""
    ref, cell, prefix = program.main.outputs[0], program.main, ""
    while layer := cell.layers.get(ref.name):
        path = copy_path(prefix + ref.name, layer.repeat, -1)
        plan = member.compiled.plan.layers.get(path)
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
    for compiled in (member.compiled for member in members):
        for name, path in compiled.scopes.parameters.items():
            if compiled.plan.slices.get(path) is not None:
                matrix, tensor_map, *_ = compiled.layouts.get(name) or ((), ())
                slices = math.prod(matrix[-1 - axis] for axis in tensor_map if axis >= 0)
                replicas[name] = program.device_num // program.stages // slices
    return replicas
