"""Finds the first layer whose values differ from one device's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.numerics.rank_group import RankGroup
from shardcase.engine.numerics.ranks import Ranks
from shardcase.engine.numerics.reference import Reference
from shardcase.evaluate.interpreter import Rank
from shardcase.evaluate.slices import closest, tiles
from shardcase.evaluate.tensor_comparison import Piece, TargetTensor, compare_pieces, gap
from shardcase.evaluate.values import Array, Rounding, leaves
from shardcase.graph.nodes import Node
from shardcase.program.model import refs
from shardcase.protocol.comparison import Mismatch, Tolerance

Computed = list[tuple[Node, Array]]


def first_divergence(
    one_device: Reference,
    ranks: RankGroup[Any],
    own: int,
    rounding: Rounding,
    tolerance: Tolerance,
    precision: str,
) -> Mismatch | None:
    """`own` is the number of ranks that each run the whole net on a batch of their own, or 1."""
    whole: dict[str, Computed] = {}
    parts: dict[str, dict[int, Computed]] = defaultdict(lambda: defaultdict(list))

    def keep_whole(layer: str, rank: Rank, value: Any) -> None:
        if (tensor := _main_tensor(value)) is not None:
            whole[layer] = [*whole.pop(layer, ()), (rank.node, tensor)]

    def keep_part(layer: str, rank: Rank, value: Any) -> None:
        if (tensor := _main_tensor(value)) is not None:
            parts[layer][rank.number].append((rank.node, tensor))

    one_device.evaluated(rounding, keep_whole)
    ranks.run(rounding, keep_part)
    for layer, computed in whole.items():
        last = computed[-1][0]
        turns = [values for node, values in computed if node is last]
        for index, turn in enumerate(turns):
            holders = [index * own // len(turns)] if own > 1 else list(parts[layer])
            held = [(ranks.members[number], parts[layer][number]) for number in holders]
            if mismatch := _mismatch(
                TargetTensor(("value", layer), turn, tolerance, precision), held
            ):
                return mismatch
    return None


def _mismatch(target: TargetTensor, held: Sequence[tuple[FinalRank, Computed]]) -> Mismatch | None:
    right: list[Piece] = []
    for member, computed in held:
        pieces = list(_pieces(member, computed, target))
        findings = [compare_pieces(target, [piece]) for piece in pieces]
        wrong = [finding for finding in findings if isinstance(finding, Mismatch)]
        if wrong and len(wrong) == len(findings):
            return wrong[-1]
        right += [p for p, found in zip(pieces, findings, strict=True) if found not in wrong]
    # Each rank may hold a right slice, and yet not the one that is missing.
    return gap(target, right) if right else None


def _main_tensor(value: Any) -> Array | None:
    """The largest of an operator's outputs. The others may be statistics, or scratch space."""
    tensors = [leaf for leaf in leaves(value) if isinstance(leaf, np.ndarray)]
    return max(tensors, key=np.size, default=None)


def _pieces(member: FinalRank, computed: Computed, target: TargetTensor) -> Iterator[Piece]:
    """The layer's last value that could be a slice; there is one for each micro-batch."""
    whole = target.values
    fitting = [
        (node.op, values)
        for node, values in computed
        if tiles(values.shape, whole.shape) and not node.redistributes
    ]
    planned = member.output_slice(target.key[1], whole.shape)
    for operator, values in fitting:
        if (operator, values.shape) == (fitting[-1][0], fitting[-1][1].shape):
            part = planned if planned and planned.shape == values.shape else closest(values, whole)
            yield Piece((member.number,), values, part)


def last_user(ranks: Ranks, mismatches: Sequence[Mismatch]) -> str | None:
    """The last layer that reads a tensor whose gradient is wrong."""
    wrong = {mismatch.name for mismatch in mismatches}
    wrong |= {name.partition(".")[2] for name in wrong}  # an optimizer's state
    users = []
    for path, layer in ranks.members[0].net.written.items():
        prefix = path.rpartition(".")[0]
        if layer.repeat:
            prefix = prefix.rpartition(".")[0]
        read = {f"{prefix}.{ref.name}".lstrip(".") for ref in refs(layer.args)}
        owns = layer.kind != "cell" and any(name.startswith(f"{path}.") for name in wrong)
        if read & wrong or owns:
            users.append(path)
    return users[-1] if users else None
