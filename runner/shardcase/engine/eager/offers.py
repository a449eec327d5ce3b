"""Makes a rank's offer for each kind of collective, with the checks that a device makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import mindspore as ms

from shardcase.engine.eager.arrays import WrongOperand, type_name, values_of
from shardcase.engine.eager.cluster_calls import ClusterError, own_group
from shardcase.engine.eager.messages import Offer
from shardcase.engine.virtual.devices import cluster
from shardcase.program.model import Shape

_REDUCTIONS = ("sum", "max", "min", "prod", "avg")


def offer(kind: str, tensor: Any, group: str, /, **attrs: Any) -> Offer:
    members = own_group(group)
    if not isinstance(tensor, ms.Tensor):
        raise WrongOperand(f"{kind} takes a Tensor, not a {type(tensor).__name__}")
    if attrs.get("op", "sum") not in _REDUCTIONS:
        raise WrongOperand(f"{kind} has no reduction {attrs['op']!r}")
    if "root_rank" in attrs:
        _member(members, attrs["root_rank"])
    dtype, shape = type_name(tensor.dtype), tuple(tensor.shape)
    return Offer(kind, group, members, dtype, shape, values_of(tensor), attrs)


def place_in(group: str) -> int:
    return own_group(group).index(cluster.rank)


def barrier(group: str) -> Offer:
    return Offer("Barrier", group, own_group(group))


def send(tensor: Any, to: int, group: str) -> Offer:
    """`to` counts within the group, and so does `source` in `receive`."""
    made = offer("Send", tensor, group)
    return replace(made, peer=_member(made.members, to))


def receive(shape: Sequence[int], dtype: Any, source: int, group: str) -> Offer:
    members = own_group(group)
    peer = _member(members, source)
    return Offer("Receive", group, members, type_name(dtype), tuple(shape), peer=peer)


def gathered_shape(made: Offer) -> Shape:
    first, *others = made.shape or (1,)
    return first * len(made.members), *others


def scattered_shape(made: Offer, dimension: int = 0) -> Shape:
    count, shape = len(made.members), list(made.shape)
    if not shape or shape[dimension] % count:
        raise WrongOperand(
            f"{made.op} can't cut dimension {dimension} of {shape} into {count} equal parts"
        )
    shape[dimension] //= count
    return tuple(shape)


def gather_uneven(tensor: Any, sizes: Any, group: str) -> Offer:
    """The sizes count elements, here and in the next two functions."""
    made = offer("AllGatherV", tensor, group, sizes=counts(sizes, group))
    _check_total(made, made.attrs["sizes"][place_in(group)], tensor.size)
    return made


def reduce_scatter_uneven(tensor: Any, sizes: Any, op: str, group: str) -> Offer:
    made = offer("ReduceScatterV", tensor, group, op=op, sizes=counts(sizes, group))
    _check_total(made, sum(made.attrs["sizes"]), tensor.size)
    return made


def all_to_all_uneven(tensor: Any, sends: Any, receives: Any, group: str) -> Offer:
    made = offer("AlltoAllV", tensor, group)
    made = replace(made, sends=counts(sends, group), receives=counts(receives, group))
    if sum(made.sends) > tensor.size:  # a device ignores elements that are left over
        _check_total(made, sum(made.sends), tensor.size)
    return replace(made, values=values_of(tensor).ravel())


def all_to_all(tensor: Any, group: str, split_dim: int = 0, concat_dim: int = 0) -> Offer:
    made = offer("AlltoAll", tensor, group, split_dim=split_dim, concat_dim=concat_dim)
    scattered_shape(made, split_dim)
    return made


def row_and_column(matrix: Any, group: str) -> tuple[Sequence[int], Sequence[int]]:
    """What this rank sends and receives, where row i of the matrix is what member i sends."""
    count, place = len(own_group(group)), place_in(group)
    flat = numbers(matrix)
    if len(flat) != count**2:
        raise WrongOperand(f"a group of {count} needs {count**2} counts, not {len(flat)}")
    return flat[place * count : (place + 1) * count], flat[place::count]


def numbers(given: Any) -> tuple[int, ...]:
    return tuple(map(int, values_of(given).ravel() if isinstance(given, ms.Tensor) else given))


def counts(given: Any, group: str) -> tuple[int, ...]:
    found, count = numbers(given), len(own_group(group))
    if len(found) != count or min(found) < 0:
        raise WrongOperand(f"a group of {count} needs {count} sizes from 0 up, not {list(found)}")
    return found


def _check_total(made: Offer, needed: int, size: int) -> None:
    if needed != size:
        raise WrongOperand(
            f"the sizes of {made.op} need {needed} elements, and its tensor has {size}"
        )


def _member(members: Sequence[int], place: int) -> int:
    if not 0 <= place < len(members):
        raise ClusterError(f"the group {list(members)} has no member {place}")
    return members[place]
