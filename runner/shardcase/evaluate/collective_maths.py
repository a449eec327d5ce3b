"""What each collective means, in numpy.

In a meeting every rank of a group brings a tensor, and the rule gives each its result. In an
exchange a rank posts tensors to single ranks, and waits for those that are posted to it.
"""

from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from shardcase.evaluate.values import Array, Misfit
from shardcase.graph.nodes import Node, TensorType

Attrs: TypeAlias = Mapping[str, Any]
Group: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Meet:
    group: Group
    offer: Any


@dataclass(frozen=True)
class Post:
    """A send. It never blocks: the graph's order does not say when a device's send ends."""

    to: int
    tag: Hashable
    offer: Array


@dataclass(frozen=True)
class Collect:
    source: int
    tag: Hashable
    shape: tuple[int, ...]
    """What the rank has made room for; -1 is any size."""
    dtype: str


Request: TypeAlias = Meet | Post | Collect
Steps: TypeAlias = Generator[Request, Any, Any]

_REDUCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "sum": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "prod": np.multiply,
}


def _reduced(attrs: Attrs, offers: Sequence[Array]) -> Array:
    if attrs["op"] == "avg":
        return np.asarray(reduce(np.add, offers) / len(offers), offers[0].dtype)
    return np.asarray(reduce(_REDUCTIONS[attrs["op"]], offers))


def _split(values: Array, count: int, axis: int) -> list[Array]:
    if not values.ndim or values.shape[axis] % count:
        raise Misfit(f"{list(values.shape)} to cut into {count} along dimension {axis}")
    return np.split(values, count, axis)


def _all_reduce(attrs: Attrs, offers: Sequence[Array]) -> Sequence[Array]:
    return [_reduced(attrs, offers)] * len(offers)


def _all_gather(_attrs: Attrs, offers: Sequence[Array]) -> Sequence[Array]:
    return [np.concatenate([np.atleast_1d(offer) for offer in offers])] * len(offers)


def _reduce_scatter(attrs: Attrs, offers: Sequence[Array]) -> Sequence[Array]:
    return _split(_reduced(attrs, offers), len(offers), 0)


def _all_to_all(attrs: Attrs, offers: Sequence[Array]) -> Sequence[Array]:
    parts = [_split(offer, len(offers), attrs["split_dim"]) for offer in offers]
    return [np.concatenate(mine, attrs["concat_dim"]) for mine in zip(*parts, strict=True)]


def _broadcast(attrs: Attrs, offers: Sequence[Any]) -> Sequence[Any]:
    return [offers[attrs["root_rank"]]] * len(offers)


MEETINGS: dict[str, Callable[[Attrs, Sequence[Any]], Sequence[Any]]] = {
    "AllReduce": _all_reduce,
    "AllGather": _all_gather,
    "ReduceScatter": _reduce_scatter,
    "AlltoAll": _all_to_all,
    "Broadcast": _broadcast,
}
AGREED_ATTRS = ("op", "split_dim", "concat_dim", "root_rank")
"""The attributes that must be equal on all ranks of a meeting."""


@dataclass(frozen=True)
class Uneven:
    """A flat tensor, and how many of its elements go to each member."""

    values: Array
    counts: Sequence[int]

    def parts(self) -> list[Array]:
        return np.split(self.values, np.cumsum(self.counts))[:-1]


def _only_on_root(attrs: Attrs, results: Sequence[Array]) -> Sequence[Array | None]:
    return [result if at == attrs["root_rank"] else None for at, result in enumerate(results)]


def _all_to_all_v(_attrs: Attrs, offers: Sequence[Any]) -> Sequence[Any]:
    """Each offer is an `Uneven`."""
    parts = [offer.parts() for offer in offers]
    return [np.concatenate(mine) for mine in zip(*parts, strict=True)]


_AnyMeeting = Callable[[Attrs, Sequence[Any]], Sequence[Any]]
_EAGER_MEETINGS: dict[str, _AnyMeeting] = {
    "AllGatherV": lambda attrs, offers: _all_gather(attrs, [np.ravel(it) for it in offers]),
    "AlltoAllV": _all_to_all_v,
    "Barrier": lambda _attrs, offers: [None] * len(offers),
    "CollectiveGather": lambda attrs, offers: _only_on_root(attrs, _all_gather(attrs, offers)),
    "CollectiveScatter": lambda attrs, offers: _split(offers[attrs["root_rank"]], len(offers), 0),
    "Reduce": lambda attrs, offers: _only_on_root(attrs, _all_reduce(attrs, offers)),
    "ReduceScatterV": lambda attrs, offers: Uneven(
        _reduced(attrs, offers).ravel(), attrs["sizes"]
    ).parts(),
}
ALL_MEETINGS: dict[str, _AnyMeeting] = {**MEETINGS, **_EAGER_MEETINGS}
"""With those that only eager ranks run. A rank that gets nothing has the result None."""


PAIR = "shardcase_pair"
"""An attribute of ours, for the Sends and Receives whose order the graph leaves open."""


def _send(node: Node, group: Group, values: Array, *_others: Any) -> Steps:
    yield Post(_member(group, node.attrs["dest_rank"]), _channel(node), values)
    # The result only orders what follows; the compiler gives it one shape or another.
    shape = node.type.shape if isinstance(node.type, TensorType) else ()
    return values if shape == values.shape or min(shape, default=0) < 0 else np.zeros(shape)


def _receive(node: Node, group: Group, *_others: Any) -> Steps:
    assert isinstance(node.type, TensorType)
    source = _member(group, node.attrs["src_rank"])
    return (yield Collect(source, _channel(node), node.type.shape, node.type.dtype))


def _channel(node: Node) -> Hashable:
    """A device never sees `sr_tag`: a Receive takes its peer's next Send in the same group."""
    return node.attrs["group"], node.attrs.get(PAIR)


def _member(group: Group, index: int) -> int:
    if not 0 <= index < len(group):
        raise Misfit(f"member {index} of a group of {len(group)}")
    return group[index]


def _neighbor_exchange(node: Node, _group: Group, tensors: Any = ()) -> Steps:
    for rank, values in zip(node.attrs["send_rank_ids"], tensors, strict=False):
        yield Post(rank, node.op, values)
    types = node.type if isinstance(node.type, tuple) else ()
    received = []
    for rank, type_ in zip(node.attrs["recv_rank_ids"], types, strict=False):
        assert isinstance(type_, TensorType)
        received.append((yield Collect(rank, node.op, type_.shape, type_.dtype)))
    return tuple(received)


# Rank ids go clockwise from the top; lengths are top, bottom, left, right. -1 is no neighbour.
_DIRECTIONS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
_SIDES = (0, 4, 6, 2)
Region: TypeAlias = tuple[slice, ...]


def _halo_widths(ranks: Sequence[int], lengths: Sequence[int]) -> list[int]:
    return [size if ranks[side] != -1 else 0 for side, size in zip(_SIDES, lengths, strict=True)]


def _region(
    shape: Sequence[int], direction: tuple[int, int], widths: Sequence[int], halo: bool
) -> Region:
    """The strip or corner of an NCHW tensor that faces `direction`. A `halo` leaves corners out."""

    def span(step: int, size: int, before: int, after: int) -> slice:
        if step:
            return slice(0, before) if step < 0 else slice(size - after, size)
        return slice(before, size - after) if halo else slice(None)

    rows = span(direction[0], shape[2], *widths[:2])
    return slice(None), slice(None), rows, span(direction[1], shape[3], *widths[2:])


def _trade(
    node: Node, source: Array, sent: Sequence[Region], target: Array, received: Sequence[Region]
) -> Steps:
    """Adds what each neighbour sends to its region of `target`."""
    assert isinstance(node.type, TensorType)
    for direction, rank, region in zip(_DIRECTIONS, node.attrs["send_rank_ids"], sent, strict=True):
        if rank != -1:
            yield Post(rank, (node.op, direction), source[region])
    for (down, right), rank, region in zip(
        _DIRECTIONS, node.attrs["recv_rank_ids"], received, strict=True
    ):
        if rank != -1:
            tag = node.op, (-down, -right)
            target[region] += yield Collect(rank, tag, target[region].shape, node.type.dtype)
    return target


def _halo_exchange(node: Node, _group: Group, values: Array) -> Steps:
    """Surrounds a tensor with the edges of its neighbours'."""
    widths = _halo_widths(node.attrs["recv_rank_ids"], node.attrs["recv_lens"])
    padded = np.pad(values, ((0, 0), (0, 0), widths[:2], widths[2:]))
    edges = [_region(values.shape, way, node.attrs["send_lens"], False) for way in _DIRECTIONS]
    halos = [_region(padded.shape, way, widths, True) for way in _DIRECTIONS]
    return _trade(node, values, edges, padded, halos)


def _halo_exchange_grad(node: Node, _group: Group, slope: Array) -> Steps:
    """Returns each halo's gradient to the neighbour that it came from."""
    widths = _halo_widths(node.attrs["send_rank_ids"], node.attrs["send_lens"])
    inner = slope[_region(slope.shape, (0, 0), widths, True)].copy()
    halos = [_region(slope.shape, way, widths, True) for way in _DIRECTIONS]
    edges = [_region(inner.shape, way, node.attrs["recv_lens"], False) for way in _DIRECTIONS]
    return _trade(node, slope, halos, inner, edges)


EXCHANGES: dict[str, Callable[..., Steps]] = {
    "Send": _send,
    "Receive": _receive,
    "NeighborExchange": _neighbor_exchange,
    "NeighborExchangeV2": _halo_exchange,
    "NeighborExchangeV2Grad": _halo_exchange_grad,
}
