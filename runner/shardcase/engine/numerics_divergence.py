"""Finds the first layer whose values differ from one device's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from shardcase.engine.numerics_ranks import Member, Ranks
from shardcase.engine.numerics_reference import OneDevice
from shardcase.evaluate.compare import Key, Piece, Target, compare_pieces
from shardcase.evaluate.graph import Node
from shardcase.evaluate.interpreter import Rank
from shardcase.evaluate.slices import closest, tiles
from shardcase.evaluate.values import Array, Rounding, leaves
from shardcase.protocol.numerics import Mismatch


def first_divergence(
    one_device: OneDevice,
    ranks: Ranks,
    rounding: Rounding,
    target: Callable[[Key, Array], Target],
) -> Mismatch | None:
    """A layer holds partial results and moved operands too; one of its values must be right."""
    whole: dict[str, list[tuple[Node, Array]]] = {}
    parts: dict[str, dict[int, list[tuple[Node, Array]]]] = defaultdict(lambda: defaultdict(list))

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
        turns = [target(("value", layer), values) for node, values in computed if node is last]
        for number, candidates in parts[layer].items():
            findings = list(_findings(ranks.members[number], layer, candidates, turns))
            if findings and all(findings):
                return findings[-1]
    return None


def _main_tensor(value: Any) -> Array | None:
    """Of several outputs the largest: the others may be statistics, or scratch space."""
    tensors = [leaf for leaf in leaves(value) if isinstance(leaf, np.ndarray)]
    return max(tensors, key=np.size, default=None)


def _findings(
    member: Member, layer: str, candidates: Sequence[tuple[Node, Array]], turns: Sequence[Target]
) -> Iterator[Mismatch | None]:
    for node, values in candidates:
        if node.instance_name.startswith(("redistribution", "parallel_optimizer")):
            continue
        for turn in turns:
            part = member.output_slice(layer, turn.values.shape)
            if part is None or part.shape != values.shape:
                if not tiles(values.shape, turn.values.shape):
                    continue
                part = closest(values, turn.values)
            found = compare_pieces(turn, [Piece((member.number,), values, part)])
            yield found if isinstance(found, Mismatch) else None
