"""Compares the ranks of a script or a MindFormers config with the same step unsharded.

The code may mean something on several devices that it does not mean on one. So a difference fails
the case only if nothing of that kind is found, and agreement passes it only if it proves something.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shardcase.engine.numerics.code.feeding import Feeding, feedings, step_inputs
from shardcase.engine.numerics.code.sides import RESULT, CodeRanks, StepData, UnshardedStep
from shardcase.engine.numerics.code.step_data import (
    own_inputs,
    scaled,
    starting_weights,
    telling_inputs,
)
from shardcase.engine.numerics.code.thresholds import Choices, UnknownNumber
from shardcase.engine.numerics.comparer import Compared, Comparer, comparisons_in, mismatches_in
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.obstacles import as_numerics
from shardcase.engine.numerics.reference import StartingWeight, Tensors
from shardcase.engine.numerics.transfer import unpacked_rank
from shardcase.evaluate.lockstep import Stalled
from shardcase.evaluate.rounding import as_float32, as_typed
from shardcase.evaluate.tensor_comparison import DEFAULT_RTOL, TargetTensor
from shardcase.evaluate.values import Unverified
from shardcase.protocol.comparison import Mismatch, Numerics
from shardcase.protocol.graph_jobs import EvaluateCodeJob, Evaluated

_LARGER_DATA = (4, 16, 64)
_THRESHOLD_RTOL = 10 * DEFAULT_RTOL["float32"]


def run(job: EvaluateCodeJob) -> Evaluated:
    kernels = CpuKernels()
    check = _CodeCheck(job, kernels)
    try:
        numerics = check.run()
    except Unverified as obstacle:
        numerics = as_numerics(obstacle)
    except Stalled as stalled:
        numerics = Numerics(False, stall=stalled.stall)
    numerics = replace(numerics, stand_ins=tuple(sorted(kernels.replaced)))
    return Evaluated(numerics, check.own_collectives)


class _CodeCheck(Comparer):
    _one_device: UnshardedStep

    def __init__(self, job: EvaluateCodeJob, kernels: CpuKernels) -> None:
        self._members = [unpacked_rank(step.graph) for step in job.ranks]
        super().__init__(self._members, job.tolerance)
        self._job, self._kernels = job, kernels
        self._own_batches = not job.ranks[0].auto_parallel
        self._unsharded = [unpacked_rank(step.graph) for step in job.unsharded]
        self._trains = self._unsharded[0].has_gradients
        self._feeding: Feeding
        self._not_finite: list[str] = []
        self.own_collectives = False

    def run(self) -> Numerics:
        """Raises Unverified or Stalled."""
        self._check_that_the_sides_match()
        for expected in self._trials():
            self._notes = []
            if mismatches_in(findings := self._compare(expected)):
                return self._wrong(findings)
        numerics = self._agreed(findings)
        if number := self._unknown_number():
            return self._with_larger_data(number)
        return numerics

    def _check_that_the_sides_match(self) -> None:
        shapes = [item.shape for item in step_inputs(self._job.ranks)]
        if any([item.shape for item in step.inputs] != shapes for step in self._job.unsharded):
            raise Unverified("the unsharded step does not take the whole batch")
        if len(self._members) == 1:
            reason = "there is one device, so the graph could only be compared with itself"
            raise Unverified(reason, "use more devices, or remove `numerics`")

    def _trials(self) -> Iterator[Tensors]:
        """Sets both sides up for each set of data in turn, and gives the tensors of one device.

        The code's own batch comes first, since it may have ties or zeros that ours would not have.
        """
        steps, rank = self._job.ranks, self._unsharded[0]
        ways = feedings(steps, self._members)
        weights = starting_weights(self._job.unsharded[0], rank)
        unfed = UnshardedStep(rank, StepData((), weights), self._kernels)
        own = [] if steps[0].from_queue else [own_inputs(steps, ways[0])[0]]
        obstacles, ran = [], False
        for choices in (own, telling_inputs(steps, ways[0], unfed)):
            for inputs in choices:
                data = StepData(inputs, weights)
                try:
                    expected = self._finite_results(replace(unfed, data=data))
                except Unverified as obstacle:
                    obstacles.append(obstacle)
                    continue
                self._use_best_feeding(data, ways, expected)
                ran = True
                yield expected
                break
        if not ran:
            self._feeding = ways[0]
            self._use(data)
            with suppress(Unverified):
                self._ranks.run(as_typed)  # this can still show that the ranks wait forever
            raise obstacles[0]

    def _finite_results(self, unsharded: UnshardedStep) -> Tensors:
        """A statistic may be NaN and do no harm. MindFormers divides one by a count of 0."""
        tensors = unsharded.evaluated(as_typed)
        keys = [key for key, values in tensors.items() if not np.isfinite(values).all()]
        for kind, name in keys:
            if kind == "output" or unsharded.weights[name].trained:
                reason = f"on one device, `{name}` gets NaN or infinity, which proves nothing"
                raise Unverified(reason, "give it data and weights for which it does not")
        self._not_finite = [name for _, name in keys]
        return tensors

    def _use_best_feeding(self, data: StepData, ways: Sequence[Feeding], expected: Tensors) -> None:
        def wrong_elements(feeding: Feeding) -> int:
            self._feeding = feeding
            self._use(data)
            targets = self._targets(expected, self._precision)
            findings = self._findings(targets, self._pieces(as_typed, expected))
            return sum(max(mismatch.wrong, 1) for mismatch in mismatches_in(findings))

        self._feeding = min(ways, key=wrong_elements) if len(ways) > 1 else ways[0]
        self._use(data)

    def _use(self, data: StepData) -> None:
        self._one_device = UnshardedStep(self._unsharded[0], data, self._kernels)
        self._ranks = CodeRanks(self._members, data, self._feeding, self._kernels)

    def _is_compared(self, weight: StartingWeight) -> bool:
        """With a batch of its own, each rank keeps the statistics of that batch."""
        return weight.trained or not self._own_batches

    def _targets(
        self, tensors: Tensors, precision: str, noise: Tensors | None = None
    ) -> list[TargetTensor]:
        """With a batch of its own, each rank also has a loss of its own."""
        targets = super()._targets(tensors, precision, noise)
        targets = [target for target in targets if target.key[1] not in self._not_finite]
        own = self._own_batches and self._trains
        return [t for t in targets if not (own and t.key[0] == "output" and t.values.size == 1)]

    def _agreed(self, findings: Compared) -> Numerics:
        evidence = self._evidence()
        if not any(t.varied or (t.above_noise and not self._trains) for t in evidence):
            if not self._trains:
                raise Unverified("every result is zero on one device, which proves nothing")
            raise Unverified(
                "the step neither returns gradients that vary, nor changes a weight by them, so "
                "wrong gradients would pass",
                "see that it updates the weights, and that its loss scale does not overflow",
            )
        if self._job.ranks[0].has_optimizer and all(t.key[0] == "output" for t in evidence):
            raise Unverified(
                "the step's results agree, but the script's optimizer changes no weight in that "
                "graph, so its clipping and its update were not checked",
                "put the whole training step under one `jit`, or choose a later `graph`",
            )
        if self._own_batches and self._trains:
            self._notes.append("each rank has a loss of its own, so the loss was not compared")
        for name in self._not_finite:
            self._notes.append(f"`{name}` gets NaN or infinity on one device, and was not compared")
        states = {name for name, weight in self._one_device.weights.items() if weight.owner != name}
        return self._verified(findings, [t for t in evidence if t.key[1] not in states])

    def _evidence(self) -> list[TargetTensor]:
        """The tensors that the step is there to compute. A gradient has the shape of its tensor."""
        if not self._trains:
            return [target for target in self._compared if target.key[0] == "output"]
        data = self._one_device.data
        trained = {name for name, weight in data.weights.items() if weight.trained}
        if any(t.key[1] in trained and t.above_noise for t in self._compared):
            return [t for t in self._compared if t.key[0] == "change" and t.key[1] in trained]
        shapes = data.trained_shapes | {x.shape for x in data.inputs if x.dtype.kind == "f"}
        return [t for t in self._compared if t.key[0] == "output" and t.values.shape in shapes]

    def _unknown_number(self) -> UnknownNumber | None:
        if self._own_batches and not self._trains:
            return None
        ours, theirs = Choices(self._kernels), Choices(self._kernels)
        replace(self._one_device, kernels=theirs).evaluated(as_float32)
        CodeRanks(self._members, self._one_device.data, self._feeding, ours).run(as_float32)
        return ours.unknown_to(theirs, _THRESHOLD_RTOL)

    def _with_larger_data(self, number: UnknownNumber) -> Numerics:
        """All agrees, but only since no limit was reached. Larger gradients may reach it."""
        data = self._one_device.data
        for factor in _LARGER_DATA:
            self._use(scaled(data, factor))
            self._notes = [f"it shows once the inputs and weights are {factor} times as large"]
            try:
                expected = self._finite_results(self._one_device)
            except Unverified:
                break
            if mismatches_in(findings := self._compare(expected)):
                return self._wrong(findings)
        self.own_collectives = bool(self._one_device.collectives_that_matter(as_typed))
        raise Unverified(
            f"{_describe(number)}; the results agree only while that limit is not reached",
            "see that this number is worked out from the whole tensors, or lower the limit",
        )

    def _wrong(self, findings: Compared) -> Numerics:
        mismatches = mismatches_in(findings)
        numerics = Numerics(False, comparisons_in(findings), mismatches)
        if doubt := next(self._doubts(mismatches), None):
            return replace(as_numerics(doubt), doubted=mismatches)
        if mismatches[0].quantity == "output":
            numerics = replace(numerics, divergence=self._divergence())
        if not numerics.divergence and (number := self._unknown_number()):
            self._notes.insert(0, _describe(number))
        return replace(numerics, notes=tuple(self._notes))

    def _doubts(self, mismatches: Sequence[Mismatch]) -> Iterator[Unverified]:
        """The reasons for which the ranks may be right, though they differ from one device."""
        one_device, step = self._one_device, self._job.ranks[0]
        if written := one_device.collectives_that_matter(as_typed):
            self.own_collectives = True
            reason = f"the code itself calls {written[0].op}, which means nothing on one device"
            yield Unverified(reason, layer=one_device.rank.scopes.path(written[0].scope))
        if self._own_batches:
            yield Unverified(
                "each rank has a batch of its own. That equals one device's whole batch only if "
                "the gradients are averaged or added as the loss is, and no layer mixes samples"
            )
        if self._trains and step.auto_parallel and step.scalings:
            reason = f"`{step.scalings[0]}` scales the gradients differently from one device"
            yield Unverified(reason, "check the step with the default for that setting")
        for node in one_device.rank.model.nodes.values():
            if node.attrs.get("skip_redistribution"):
                yield Unverified(
                    f"{node.op} has `skip_redistribution`, so it takes each rank's slice for the "
                    "whole, and equal weights need not mean the same"
                )
        if self._differs(replace(one_device, accumulated=1.0)):
            yield Unverified("the step reads `accu_grads`, which only the parallel compiler fills")
        if self._may_be_own_results(mismatches):
            yield Unverified(
                "only results differ that may be each rank's own, or its share of a sum",
                "return only the loss from the step",
            )
        for other in self._unsharded[1:]:
            if self._differs(replace(one_device, rank=other)):
                yield Unverified(
                    f"even unsharded, the step of rank {other.number} differs from that of rank 0: "
                    "it has a constant that depends on the rank, or on chance",
                    "seed the constant, or make it a Parameter or an input",
                )

    def _differs(self, other: UnshardedStep) -> bool:
        ours, theirs = self._one_device.evaluated(as_typed), other.evaluated(as_typed)
        return ours.keys() != theirs.keys() or not all(
            np.array_equal(values, theirs[key], equal_nan=True) for key, values in ours.items()
        )

    def _may_be_own_results(self, mismatches: Sequence[Mismatch]) -> bool:
        """A training step promises its loss and its updates, and the gradients of its weights."""
        if not self._trains or any(item.quantity != "output" for item in mismatches):
            return False
        values = {t.key[1]: t.values for t in self._compared if t.key[0] == "output"}
        first = next(iter(values), RESULT)
        if mismatches[0].name == first and values[first].size == 1:
            return False
        data = self._one_device.data
        # Where an input and a weight have one shape, nothing tells whose gradient a result is.
        unclear = {item.shape for item in data.inputs} & data.trained_shapes
        return (
            self._members[0].plan.stages > 1
            or any(target.key[0] == "change" for target in self._evidence())
            or all(values[item.name].shape in unclear for item in mismatches)
        )


def _describe(number: UnknownNumber) -> str:
    other = f"{number.others[0]:.6g}" if number.others else "no such number"
    return (
        f"where {number.node.op} compares a number with a limit, as clipping does with a norm, a "
        f"rank has {number.value:.6g}, and one device has {other}"
    )
