"""Compares the ranks with one device, for any subject, and tells a fault from rounding."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from shardcase.engine.numerics.divergence import first_divergence
from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.numerics.rank_group import RankGroup
from shardcase.engine.numerics.reference import Reference, StartingWeight, Tensors, rounding_noise
from shardcase.evaluate.lockstep import Stalled
from shardcase.evaluate.rounding import as_float32, as_typed
from shardcase.evaluate.tensor_comparison import Key, Piece, TargetTensor, compare
from shardcase.evaluate.values import Array, Rounding
from shardcase.graph.nodes import tensor_types
from shardcase.protocol.comparison import Comparison, Mismatch, Numerics, Tolerance
from shardcase.words import quoted

EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}

Compared: TypeAlias = Sequence[Comparison | Mismatch]
EvaluatorCheck: TypeAlias = Callable[[Tensors, Tensors, Tensors, Tensors, Sequence[Mismatch]], None]
"""Gets the expected tensors, our evaluator's with and without 16-bit rounding, their noise, and the
mismatches. It raises Unverified if our evaluator is at fault."""


class Comparer:
    """A subclass sets `_one_device` and `_ranks`, and decides what the findings prove."""

    _one_device: Reference
    _ranks: RankGroup[Any]

    def __init__(self, members: Sequence[FinalRank], tolerance: Tolerance) -> None:
        self._tolerance, self._precision = tolerance, _narrowest_type(members)
        self._notes: list[str] = []
        self._compared: Sequence[TargetTensor] = ()
        self._rounding: Rounding = as_typed
        """The rounding of the last comparison."""

    def _is_compared(self, weight: StartingWeight) -> bool:
        return True

    def _compare(self, expected: Tensors, check: EvaluatorCheck | None = None) -> Compared:
        """A mismatch that rounding explains is none. Raises Stalled or Unverified.

        Give `check` if `expected` does not come from our evaluator.
        """
        self._rounding = as_typed
        pieces = self._pieces(as_typed, expected)
        findings = self._findings(self._targets(expected, self._precision), pieces)
        if not (mismatches := mismatches_in(findings)):
            return findings
        ours = self._one_device.evaluated(as_typed) if check else expected
        half = self._precision != "float32"
        exact = self._one_device.evaluated(as_float32) if half else ours
        noise = rounding_noise(self._one_device, exact)
        if check:
            check(expected, ours, exact, noise, mismatches)
        overflows = half and any(mismatch.largest_error == "inf" for mismatch in mismatches)
        if self._tolerance != Tolerance() or overflows:
            return findings
        if half:
            self._rounding, expected, pieces = as_float32, exact, self._pieces(as_float32, exact)
            self._notes.append(f"compared again in float32, without rounding to {self._precision}")
        findings = self._findings(self._targets(expected, "float32", noise), pieces)
        if not mismatches_in(findings):
            doubted = [mismatch.name for mismatch in mismatches]
            self._notes.append(f"rounding alone explains the difference in {quoted(doubted)}")
        return findings

    def _findings(
        self, targets: Sequence[TargetTensor], pieces: Mapping[Key, Sequence[Piece]]
    ) -> Compared:
        self._compared = targets
        return [compare(target, pieces[target.key]) for target in targets]

    def _pieces(self, rounding: Rounding, expected: Tensors) -> Mapping[Key, Sequence[Piece]]:
        try:
            return self._ranks.pieces(rounding, expected)
        except Stalled as stalled:
            if stalled.stall.cause == "misfit":
                self._one_device.evaluated(rounding)  # raises Unverified if the fault is ours
            raise

    def _targets(
        self, tensors: Tensors, precision: str, noise: Tensors | None = None
    ) -> list[TargetTensor]:
        weights = {("change", w.path): w for w in self._one_device.weights.values()}
        targets = []
        for key, values in tensors.items():
            allowance: Array | float = noise[key] if noise else 0.0
            if weight := weights.get(key):
                if not self._is_compared(weight):
                    continue
                if weight.dtype in EPSILON:  # a change is rounded along with the value
                    epsilon = EPSILON[weight.dtype]
                    if precision == "float32":
                        epsilon = min(epsilon, EPSILON[precision])
                    allowance = allowance + epsilon * np.abs(weight.values.astype(np.float64))
            targets.append(TargetTensor(key, values, self._tolerance, precision, allowance))
        return targets

    def _divergence(self, own_batches: int = 1) -> Mismatch | None:
        """The first layer whose values differ, with the rounding of the last comparison."""
        precision = self._precision if self._rounding is as_typed else "float32"
        return first_divergence(
            self._one_device, self._ranks, own_batches, self._rounding, self._tolerance, precision
        )

    def _verified(self, findings: Compared, own: Sequence[TargetTensor]) -> Numerics:
        """Notes what `own`, the tensors that the step is there to compute, can't show."""
        if self._ranks.pairing.order_is_open:
            self._notes.append(
                "the graphs leave the order of some Sends or Receives to the back end; a device "
                "gets these numbers only if they run in the order of their tags"
            )
        if alike := [t.key[1] for t in own if t.above_noise and t.uniform_dimensions]:
            self._notes.append(
                f"the same along a dimension, so slices could change places there: {quoted(alike)}"
            )
        if blank := [target.key[1] for target in own if not target.above_noise]:
            self._notes.append(f"zero or lost in rounding on one device, too: {quoted(blank)}")
        if odd := [t.key[1] for t in self._compared if not np.isfinite(t.values).all()]:
            self._notes.append(f"NaN or infinity on one device, too, in {quoted(odd)}")
        return Numerics(True, comparisons_in(findings), notes=tuple(self._notes))


def mismatches_in(findings: Compared) -> tuple[Mismatch, ...]:
    return tuple(finding for finding in findings if isinstance(finding, Mismatch))


def comparisons_in(findings: Compared) -> tuple[Comparison, ...]:
    """The tensors that agreed, without the parameters that the step should not change."""
    agreed = (finding for finding in findings if isinstance(finding, Comparison))
    return tuple(item for item in agreed if item.quantity != "change" or item.largest_value)


def _narrowest_type(members: Sequence[FinalRank]) -> str:
    nodes = (node for member in members for node in member.model.nodes.values())
    found = {type_.dtype for node in nodes for type_ in tensor_types(node.type)}
    return next((name for name in ("bfloat16", "float16") if name in found), "float32")
