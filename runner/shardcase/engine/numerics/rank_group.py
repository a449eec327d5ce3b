"""All ranks of a step, of any subject: it runs them, and collects what they hold afterwards."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.numerics.kernels import on_cpu
from shardcase.engine.numerics.reference import StartingWeight, change
from shardcase.evaluate.interpreter import Kernels, Observer, Rank
from shardcase.evaluate.lockstep import run_ranks
from shardcase.evaluate.pairing import paired
from shardcase.evaluate.slices import Slice
from shardcase.evaluate.tensor_comparison import Key, Piece
from shardcase.evaluate.values import Array, Rounding, Unverified, Variable
from shardcase.graph.nodes import ACCUMULATED
from shardcase.program.model import Shape

M = TypeVar("M", bound=FinalRank)


class RankGroup(ABC, Generic[M]):
    def __init__(self, members: Sequence[M], weights: Mapping[str, StartingWeight]) -> None:
        self.members, self._weights = members, weights
        self.pairing = paired(
            [member.model for member in members], [member.cluster.members for member in members]
        )

    @abstractmethod
    def _given(self, member: M) -> tuple[Sequence[Array], Kernels]:
        """The rank's inputs, and what computes its operators."""

    @abstractmethod
    def _returned(
        self, results: Sequence[Any], expected: Mapping[Key, Array]
    ) -> Iterable[tuple[Key, Piece]]:
        """The pieces in what the ranks' graphs have returned."""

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
        pieces: dict[Key, list[Piece]] = defaultdict(list)
        for key, piece in (*self._returned(results, expected), *self._changes(ranks)):
            pieces[key].append(piece)
        for weight in self._weights.values():
            if not pieces["change", weight.path]:  # no graph uses it, so it stays as it is
                same = change(weight.values, weight.values)
                pieces["change", weight.path].append(Piece((0,), same, Slice(same.shape)))
        return pieces

    def _rank(self, member: M, rounding: Rounding, observe: Observer | None) -> Rank:
        inputs, kernels = self._given(member)
        variables = {
            held.name: Variable(self._initial(member, held.name, held.shape), held.dtype)
            for held in member.model.parameters.values()
        }
        return Rank(
            member.number,
            self.pairing.models[member.number],
            member.scopes,
            inputs,
            variables,
            member.cluster.members,
            kernels,
            rounding,
            observe,
        )

    def _initial(self, member: M, name: str, shape: Shape) -> Array:
        if name.startswith(ACCUMULATED):
            return np.zeros(shape, np.float32)
        if weight := self._weights.get(name):
            return member.held_slice(name, weight.values.shape, shape).of(weight.values)
        return self._unknown_parameter(member, name, shape)

    def _unknown_parameter(self, member: M, name: str, shape: Shape) -> Array:
        """The values of a parameter that one device does not have."""
        raise Unverified(f"the graph has a parameter `{name}`, and the net has no value for it")

    def _changes(self, ranks: Sequence[Rank]) -> Iterator[tuple[Key, Piece]]:
        for member, rank in zip(self.members, ranks, strict=True):
            model = member.model
            for held in model.used_parameters.values():
                weight = self._weights.get(held.name)
                if weight is None or not weight.compared or weight.owner in model.stale_parameters:
                    continue
                part = member.held_slice(held.name, weight.values.shape, held.shape)
                before, after = part.of(weight.values), rank.variables[held.name].value
                values = change(before, after) if before.shape == after.shape else after
                yield ("change", weight.path), Piece((member.number,), values, part)
