"""Decides whether the ranks of a net of layers agree with one device, and who is at fault."""

from collections.abc import Sequence
from dataclasses import replace

from shardcase.engine.numerics.batches import batch_effect
from shardcase.engine.numerics.comparer import (
    EPSILON,
    Compared,
    Comparer,
    comparisons_in,
    mismatches_in,
)
from shardcase.engine.numerics.divergence import last_user
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.ranks import Member, Ranks, loss_replicas, parameter_replicas
from shardcase.engine.numerics.reference import OneDevice, StartingWeight, Tensors, finite
from shardcase.engine.numerics.step import Step, dynamic_sizes, input_values, own_batches
from shardcase.evaluate.lockstep import Stalled
from shardcase.evaluate.rounding import as_typed
from shardcase.evaluate.slices import Slice, distance
from shardcase.evaluate.tensor_comparison import Piece, TargetTensor, compare
from shardcase.evaluate.values import Unverified
from shardcase.program.model import Program, Tensor
from shardcase.program.paths import all_cells
from shardcase.protocol.comparison import Mismatch, Numerics, Tolerance


class Check(Comparer):
    def __init__(
        self, program: Program, members: Sequence[Member], tolerance: Tolerance, kernels: CpuKernels
    ) -> None:
        super().__init__(members, tolerance)
        self.weak_evidence = False
        """Whether all agreed, but some tensor is zero or the same along a dimension."""
        self._program, self._members, self._kernels = program, members, kernels
        self._one_device: OneDevice
        self._ranks: Ranks
        self.step: Step
        """The step that was compared. Only `run` sets it."""

    def run(self) -> Numerics:
        """Raises Unverified."""
        try:
            self._refuse_written_collectives()
            expected, independent = self._reference()
            findings = self._compare(expected, self._rule_out_evaluator if independent else None)
            if mismatches_in(findings):
                return self._wrong(findings)
        except Stalled as stalled:
            return Numerics(False, stall=stalled.stall)
        return self._agreed(findings)

    def _refuse_written_collectives(self) -> None:
        """One device can't run a written collective. The ranks still run, to find a deadlock."""
        plans = (member.plan for member in self._members)
        found = next((c for plan in plans for c in plan.collectives if c.role == "written"), None)
        if found:
            self._prepare(dynamic_sizes(self._program)[0])
            self._ranks.run(as_typed)
            reason = f"the case itself calls {found.op}, which means nothing on one device"
            raise Unverified(reason, layer=found.layer)

    def _prepare(self, dynamic_size: int) -> None:
        step = Step(self._program, input_values(self._program, dynamic_size), *self._scalings())
        self.step, self._one_device = step, OneDevice(step, self._kernels)
        self._ranks = Ranks(step, self._members, self._one_device.weights, self._kernels)

    def _scalings(self) -> tuple[float, dict[str, int]]:
        program, divisors = self._program, dict[str, int]()
        factor = 1 if program.sens in (None, "input") else float(program.sens or 0)
        self._notes = []
        if program.step == "forward":
            return factor, divisors
        if program.auto_parallel and not program.parallel.get("loss_repeated_mean", True):
            count = loss_replicas(program, self._members[-1])
            factor *= count
            self._notes.append(f"`loss_repeated_mean: false` multiplies each gradient by {count}")
        reduces = program.auto_parallel or own_batches(program) > 1
        by_parameters = program.step == "train" or program.grad in ("params", "all")
        if reduces and by_parameters and program.parallel.get("gradients_mean"):
            divisors = parameter_replicas(program, self._members)
            self._notes.append("`gradients_mean` divides each gradient by its parameter's replicas")
        return factor, divisors

    def _reference(self) -> tuple[Tensors, bool]:
        """One device's tensors, and whether they are independent of our evaluator."""
        obstacles = []
        unsharded = self._ranks_run_the_unsharded_graph()
        for size in dynamic_sizes(self._program):
            self._prepare(size)
            try:
                # With nothing sharded, a replacement would only be compared with itself.
                tensors, independent = self._one_device.run(replacing=not unsharded)
            except Unverified as obstacle:
                obstacles.append(obstacle)
                continue
            if unsharded and not independent:
                raise Unverified(
                    "nothing is sharded and PyNative can't run this net on a CPU, so the graph "
                    "could only be compared with itself",
                    "shard the net, or remove `numerics`",
                )
            if not independent:
                self._notes.append(
                    "PyNative can't run this net on a CPU, so one device is its unsharded graph in "
                    "our evaluator"
                )
            return tensors, independent
        raise obstacles[0]

    def _ranks_run_the_unsharded_graph(self) -> bool:
        program = self._program
        return not (
            (program.auto_parallel and program.device_num > 1)
            or program.micro_batches
            or program.loss_scale
            or any(member.plan.collectives for member in self._members)
        )

    def _is_compared(self, weight: StartingWeight) -> bool:
        """With a batch of its own, each rank keeps the statistics of that batch."""
        return weight.trained or self.step.own_batches == 1

    def _wrong(self, findings: Compared) -> Numerics:
        mismatches = mismatches_in(findings)
        divergence = self._divergence(self.step.own_batches)
        backward = self._program.step != "forward" and mismatches[0].quantity != "loss"
        return Numerics(
            False,
            comparisons_in(findings),
            mismatches,
            divergence,
            layer=last_user(self._ranks, mismatches) if backward and not divergence else None,
            notes=tuple(self._notes),
        )

    def _rule_out_evaluator(
        self,
        expected: Tensors,
        ours: Tensors,
        exact: Tensors,
        noise: Tensors,
        mismatches: Sequence[Mismatch],
    ) -> None:
        doubted = {(mismatch.quantity, mismatch.name) for mismatch in mismatches}
        allowance = {
            key: noise[key] + 4 * finite(distance(ours[key], exact[key])).max() for key in ours
        }
        for target in self._targets(expected, self._precision, allowance):
            if target.key in doubted:
                values = ours[target.key]
                piece = Piece((0,), values, Slice(target.values.shape))
                found = compare(replace(target, tolerance=Tolerance()), [piece])
                if isinstance(found, Mismatch):
                    raise Unverified(
                        f"even without sharding, our evaluator has {found.actual} for "
                        f"`{found.name}` where PyNative has {found.expected}; the fault is not "
                        "the parallel compiler's"
                    )

    def _agreed(self, findings: Compared) -> Numerics:
        evidence = self._evidence()
        paths = self._members[0].net.parameters
        own = [target for target in evidence if target.key[0] != "change" or target.key[1] in paths]
        all_alike = not any(map(self._shows_wrong_slices, evidence))
        self.weak_evidence = all_alike or any(map(self._proves_little, own))
        if not any(target.above_noise for target in evidence):
            raise Unverified(*_NO_EVIDENCE[self._program.step])
        if all_alike:
            raise Unverified(*_ALL_ALIKE[self._program.step])
        return self._verified(findings, own)

    def _shows_wrong_slices(self, target: TargetTensor) -> bool:
        """Whether mixed-up slices would show. A single number is judged by the data behind it."""
        if target.values.size > 1 or not target.above_noise:
            return target.varied
        paths = self._members[0].net.parameters
        given = [w.values for w in self._one_device.weights.values() if w.path in paths]
        given = [values for values in (*given, *self.step.inputs.values()) if values.size > 1]
        cells = all_cells(self._program)
        constants = [c for cell in cells for c in cell.consts.values() if isinstance(c, Tensor)]
        return (
            not given
            or any((values != values.flat[0]).any() for values in given)
            or any(not isinstance(constant.init, int | float) for constant in constants)
        )

    def _proves_little(self, target: TargetTensor) -> bool:
        """A gradient that should be zero, as after a softmax, often comes out as tiny noise."""
        tiny = target.magnitudes.max(initial=0) < 16 * EPSILON["float32"]
        return tiny or not target.above_noise or bool(target.uniform_dimensions)

    def _evidence(self) -> list[TargetTensor]:
        """The tensors that the step is there to compute."""
        if self._program.step == "train":
            trained = {("change", w.path) for w in self._one_device.weights.values() if w.trained}
            return [target for target in self._compared if target.key in trained]
        if self._program.step == "grad":
            return [target for target in self._compared if target.key[0] == "gradient"]
        return [
            target for target in self._compared if target.key[0] == "output" or target.above_noise
        ]

    def with_batch_effect(self, numerics: Numerics) -> Numerics:
        """Adds whether micro-batches change the result. Call it after `run`."""
        if self.step.parts == 1:
            return numerics
        weights = self._one_device.weights
        try:
            effect = batch_effect(self.step, weights, self._precision, self._kernels)
        except Unverified as obstacle:
            note = f"the micro-batches were not compared with the whole batch: {obstacle.reason}"
            return replace(numerics, notes=(*numerics.notes, note))
        if effect and effect.factor and not self._trains_on_a_loss():
            note = f"the micro-batches give {effect.factor:g} times the whole batch's result"
            return replace(numerics, notes=(*numerics.notes, note))
        return replace(numerics, batch_effect=effect)

    def _trains_on_a_loss(self) -> bool:
        """Without a loss, the case never chose a sum or a mean, so a factor is no surprise."""
        losses = [target.values for target in self._compared if target.key[0] == "loss"]
        return bool(losses) and all(loss.size == self.step.own_batches for loss in losses)


_DATA = "give the inputs and parameters an `init` for which it is not"
_NO_EVIDENCE = {
    "forward": ("every output is zero, NaN or empty on one device, which proves nothing", _DATA),
    "grad": ("every gradient is zero or NaN on one device, which proves nothing", _DATA),
    "train": (
        "no parameter changes by more than rounding on one device, which proves nothing",
        "raise the learning rate, or see that the loss depends on the parameters",
    ),
}


_UNSEEN = "so ranks that mixed up their slices would pass"
_VARY = "give the inputs and parameters an `init` whose values differ"
_LOSS = f"put a nonlinear layer, such as Sin, before the last sum or at the end, and {_VARY}"
_ALL_ALIKE = {
    "forward": (f"each output has one value everywhere, or comes from such data, {_UNSEEN}", _VARY),
    "grad": (f"each gradient has one value everywhere, or comes from such data, {_UNSEEN}", _LOSS),
    "train": (f"each change has one value everywhere, or comes from such data, {_UNSEEN}", _LOSS),
}
