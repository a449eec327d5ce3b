"""The two sides of the comparison: the unsharded step, and the ranks. Both get the same data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shardcase.engine.numerics.code.capturing import QUEUE
from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.numerics.kernels import on_cpu
from shardcase.engine.numerics.rank_group import RankGroup
from shardcase.engine.numerics.reference import StartingWeight, Tensors, change, run_alone
from shardcase.engine.numerics.step import named_tensors
from shardcase.evaluate.collective_maths import EXCHANGES, MEETINGS
from shardcase.evaluate.interpreter import Kernels, Observer, Rank
from shardcase.evaluate.slices import Slice, closest, distance, tiles
from shardcase.evaluate.tensor_comparison import Key, Piece, added_shares
from shardcase.evaluate.values import Array, Rounding, Unverified, Variable, leaves, read
from shardcase.graph.communication import communicates, group_of
from shardcase.graph.nodes import ACCUMULATED, Model, Node, Primitive, Shape

RESULT = "result"
"""The name of what the step returns. The items of a tuple are `result.0`, `result.1` and so on."""

_WRITTEN = "a collective that the code calls"
_GRADIENT = "the gradient that `accu_grads` would hold"


@dataclass(frozen=True)
class StepData:
    inputs: Sequence[Array]
    """The whole tensors."""
    weights: Mapping[str, StartingWeight]

    @property
    def trained_shapes(self) -> set[Shape]:
        return {weight.values.shape for weight in self.weights.values() if weight.trained}


@dataclass(frozen=True)
class UnshardedStep:
    """On one device, a collective that the code itself calls passes its operand on."""

    rank: FinalRank
    data: StepData
    kernels: Kernels
    accumulated: float | None = None
    """A value for `accu_grads`, in place of the gradients that the parallel compiler adds up."""

    @property
    def weights(self) -> Mapping[str, StartingWeight]:
        return self.data.weights

    def evaluated(self, rounding: Rounding, observe: Observer | None = None) -> Tensors:
        return self._run(rounding, observe, [])

    def collectives_that_matter(self, rounding: Rounding) -> list[Node]:
        """Those that could change a value. A sum of zeros, such as of overflow flags, can't."""
        found: list[Node] = []
        self._run(rounding, None, found)
        return found

    def _run(self, rounding: Rounding, observe: Observer | None, found: list[Node]) -> Tensors:
        own, inputs = self.rank, self.data.inputs
        gradients = _waits_for_gradients(own.model) if self.accumulated is None else set()

        def passing_on(node: Node) -> Node:
            if node.name in gradients:
                return replace(node, primitive=Primitive(_GRADIENT, "", {}))
            if not communicates(node, own.model):
                return node
            if node.op not in MEETINGS | EXCHANGES:
                reason = f"the code calls {node.op}, which shardcase can't evaluate"
                raise Unverified(reason, layer=own.scopes.path(node.scope))
            if node.op not in MEETINGS or node.type != own.model.type_of(node.inputs[0]):
                reason = f"the code itself calls {node.op}, which means nothing on one device"
                raise Unverified(reason, layer=own.scopes.path(node.scope))
            return replace(node, primitive=Primitive(_WRITTEN, "", {}))

        def kernels(node: Node, operands: Sequence[Any]) -> Any:
            if node.op == _GRADIENT:
                holder, gradient = operands[0], read(operands[1])
                if not isinstance(holder, Variable):
                    return gradient
                holder.value = gradient
                return holder
            if node.op != _WRITTEN:
                return _fed(self.kernels, inputs)(node, operands)
            value, written = read(operands[0]), own.model.nodes[node.name]
            alone = len(group_of(written, own.model, own.cluster.members)) == 1
            if not alone and any(map(np.any, leaves(value))):
                found.append(written)
            return value

        variables = {
            held.name: Variable(self._initial(held.name, held.shape), held.dtype)
            for held in own.model.parameters.values()
        }
        model, given = own.model.with_nodes(passing_on), inputs[: len(own.model.main.inputs)]
        rank = Rank(0, model, own.scopes, given, variables, lambda _: (0,), kernels, rounding)
        rank.observe = observe
        with on_cpu():
            result = run_alone(rank)
        tensors: dict[Key, Array] = {
            ("output", name): values for name, values in named_tensors(RESULT, result)
        }
        for name, weight in self.weights.items():
            after = variables[name].value if name in variables else weight.values
            tensors["change", name] = change(weight.values, after)
        return tensors

    def _initial(self, name: str, shape: Shape) -> Array:
        if name.startswith(ACCUMULATED):
            return np.full(shape, self.accumulated or 0, np.float32)
        if name not in self.weights or self.weights[name].values.shape != shape:
            raise Unverified(f"the parameter `{name}` is not the same on all ranks")
        return self.weights[name].values


def _waits_for_gradients(model: Model) -> set[str]:
    """The nodes `depend(accu_grad, grad)`, by which a reducer waits until the sum is complete.

    On one device that gradient is the sum. If it is another tensor, the two sides will differ.
    """
    found: dict[str, str] = {}
    for node in model.nodes.values():
        if node.op == "Depend" and len(set(map(model.type_of, node.inputs))) == 1:
            load = model.nodes.get(node.inputs[0])
            held = model.parameters.get((load if load and load.op == "Load" else node).inputs[0])
            if held and held.name.startswith(ACCUMULATED):
                found.setdefault(held.name, node.name)
    return set(found.values())


class CodeRanks(RankGroup[FinalRank]):
    def __init__(
        self,
        members: Sequence[FinalRank],
        data: StepData,
        feeding: Sequence[Sequence[Slice]],
        kernels: Kernels,
    ) -> None:
        """`feeding` has, for each rank, its slice of each input."""
        super().__init__(members, data.weights)
        self._data, self._feeding, self._kernels = data, feeding, kernels

    def _given(self, member: FinalRank) -> tuple[Sequence[Array], Kernels]:
        pairs = zip(self._feeding[member.number], self._data.inputs, strict=True)
        inputs = [part.of(whole) for part, whole in pairs]
        return inputs[: len(member.model.main.inputs)], _fed(self._kernels, inputs)

    def _returned(
        self, results: Sequence[Any], expected: Mapping[Key, Array]
    ) -> Iterator[tuple[Key, Piece]]:
        """Only a pipeline's last stage has the results. A step promises no layout for them."""
        held: dict[Key, dict[int, Array]] = defaultdict(dict)
        last_stage = len(results) // self.members[0].plan.stages
        for number, result in list(enumerate(results))[-last_stage:]:
            for name, values in named_tensors(RESULT, result):
                held["output", name][number] = values
        for key, by_rank in held.items():
            if (whole := expected.get(key)) is not None:
                readings = [_as_slices(by_rank, whole), *self._as_input_gradient(by_rank, whole)]
                for piece in min(readings, key=partial(_largest_error, whole)):
                    yield key, piece

    def _changes(self, ranks: Sequence[Rank]) -> Iterator[tuple[Key, Piece]]:
        """A parameter that records a result, such as the loss, changes only in the last stage."""
        found = list(super()._changes(ranks))
        last_stage = len(ranks) - len(ranks) // self.members[0].plan.stages
        recorded = {
            key
            for key, piece in found
            if piece.ranks[0] >= last_stage and _is_statistic(self._data.weights[key[1]])
        }
        for key, piece in found:
            if key not in recorded or piece.ranks[0] >= last_stage or piece.values.any():
                yield key, piece

    def _as_input_gradient(self, held: Mapping[int, Array], whole: Array) -> Iterator[list[Piece]]:
        """For each input whose gradient the result may be, the pieces that it then consists of."""
        if not self.members[-1].has_gradients or whole.shape in self._data.trained_shapes:
            return
        for index, given in enumerate(self._data.inputs):
            if given.shape == whole.shape and given.dtype.kind == "f":
                shares = (Piece((n,), x, self._feeding[n][index]) for n, x in held.items())
                yield added_shares(shares)


def _is_statistic(weight: StartingWeight) -> bool:
    """A counter of steps is none: every stage must advance it."""
    return not weight.trained and "float" in weight.dtype


def _as_slices(held: Mapping[int, Array], whole: Array) -> list[Piece]:
    pieces: list[Piece] = []
    for number, values in held.items():
        taken = {piece.slice for piece in pieces}
        part = closest(values, whole, taken) if tiles(values.shape, whole.shape) else None
        pieces.append(Piece((number,), values, part))
    return pieces


def _largest_error(whole: Array, pieces: Sequence[Piece]) -> float:
    return max(
        float(distance(piece.values, piece.slice.of(whole)).max(initial=0))
        if piece.slice and piece.slice.shape == piece.values.shape
        else np.inf
        for piece in pieces
    )


def _fed(kernels: Kernels, inputs: Sequence[Array]) -> Kernels:
    """The kernels, with a data queue that gives these inputs."""
    return lambda node, operands: tuple(inputs) if node.op == QUEUE else kernels(node, operands)
