"""The operators behind `mint.distributed`, which write into tensors that the caller gives.

MindSpore defines no gradient for them. Each method takes its operator's operands. Up to MindSpore
2.8 they have no `async_op`, and the caller always waits.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardcase.engine.eager import offers
from shardcase.engine.eager.arrays import WrongOperand, overwrite, tensor_of, type_name, values_of
from shardcase.engine.eager.cluster_calls import ClusterError, own_group
from shardcase.engine.eager.link import Handle, Link
from shardcase.engine.eager.messages import Offer
from shardcase.engine.eager.offers import offer
from shardcase.evaluate.collective_maths import Uneven
from shardcase.program.model import Shape

_SEND = 0
"""In a batch, MindSpore's number for a send."""


def _into(link: Link, made: Offer, targets: Sequence[Any], is_async: bool) -> tuple[Any, Handle]:
    """Starts the collective. Its result fills the targets, one after the other."""
    for target in targets:
        if type_name(target.dtype) != made.dtype:
            wrong = type_name(target.dtype)
            raise WrongOperand(f"{made.op} gives {made.dtype}, and its output tensor is {wrong}")
    handle = link.start(made, _writer(targets), targets)
    if not is_async:
        handle.wait()
    return targets[0] if targets else None, handle


def _writer(targets: Sequence[Any]) -> Callable[[Any], None]:
    def write(result: Any) -> None:
        if result is not None and targets:
            parts = Uneven(np.ravel(result), [target.size for target in targets]).parts()
            for target, part in zip(targets, parts, strict=True):
                overwrite(target, part)

    return write


def _shaped(made: Offer, target: Any, shape: Shape) -> list[Any]:
    if tuple(target.shape) != shape:
        raise WrongOperand(
            f"{made.op} gives {list(shape)}, and its output tensor is {list(target.shape)}"
        )
    return [target]


def _sized(made: Offer, target: Any, size: int) -> list[Any]:
    if target.size != size and size:
        raise WrongOperand(f"{made.op} gives {size} elements, and its output has {target.size}")
    return [target] if size else []


def _joined(tensors: Sequence[Any]) -> Any:
    """One after the other along the first dimension, or flat if their shapes differ."""
    arrays = [np.atleast_1d(values_of(tensor)) for tensor in tensors]
    if len({values.shape for values in arrays}) > 1:
        arrays = [values.ravel() for values in arrays]
    return tensor_of(np.concatenate(arrays), tensors[0].dtype)


def _elements(rows: Sequence[int], whole: Any, group: str) -> list[int]:
    """The elements for each member, from its rows. With no rows given, all get the same."""
    count = len(own_group(group))
    return [row * math.prod(whole.shape[1:]) for row in rows or [whole.shape[0] // count] * count]


def _all_reduce(link: Link, x: Any, op: str, group: str, is_async: bool = True) -> Any:
    return _into(link, offer("AllReduce", x, group, op=op), [x], is_async)


def _reduce(link: Link, x: Any, op: str, root: int, group: str, is_async: bool = True) -> Any:
    """Unlike the others, this operator gets the root's rank in the world."""
    if root not in (members := own_group(group)):
        raise ClusterError(f"rank {root} is not in the group {list(members)}")
    made = offer("Reduce", x, group, op=op, root_rank=members.index(root))
    return _into(link, made, [x], is_async)


def _broadcast(link: Link, x: Any, root: int, _own: int, group: str, is_async: bool = True) -> Any:
    return _into(link, offer("Broadcast", x, group, root_rank=root), [x], is_async)


def _barrier(link: Link, group: str, is_async: bool = True) -> Any:
    return _into(link, offers.barrier(group), [], is_async)


def _all_gather_tensor(
    link: Link, out: Any, x: Any, _size: int, group: str, is_async: bool = True
) -> Any:
    made = offer("AllGather", x, group)
    targets = _shaped(made, out, offers.gathered_shape(made)) if x.ndim else None
    return _into(link, made, targets or _sized(made, out, len(made.members)), is_async)


def _all_gather_uneven(
    link: Link, out: Any, x: Any, rows: Any, _size: int, group: str, is_async: bool = True
) -> Any:
    made = offers.gather_uneven(x, _elements(rows, out, group), group)
    return _into(link, made, _sized(made, out, sum(made.attrs["sizes"])), is_async)


def _all_gather_list(
    link: Link, outs: Any, x: Any, _size: int, group: str, is_async: bool = True
) -> Any:
    sizes = [out.size for out in outs]
    even = len(set(sizes)) == 1
    made = offer("AllGather", x, group) if even else offers.gather_uneven(x, sizes, group)
    return _into(link, made, outs, is_async)


def _reduce_scatter_tensor(
    link: Link, out: Any, x: Any, _size: int, op: str, group: str, is_async: bool = True
) -> Any:
    made = offer("ReduceScatter", x, group, op=op)
    return _into(link, made, _shaped(made, out, offers.scattered_shape(made)), is_async)


def _reduce_scatter_uneven(
    link: Link, out: Any, x: Any, rows: Any, _size: int, op: str, group: str, is_async: bool = True
) -> Any:
    made = offers.reduce_scatter_uneven(x, _elements(rows, x, group), op, group)
    own = made.attrs["sizes"][offers.place_in(group)]
    return _into(link, made, _sized(made, out, own), is_async)


def _reduce_scatter_list(
    link: Link, out: Any, xs: Any, _size: int, op: str, group: str, is_async: bool = True
) -> Any:
    if len({x.shape for x in xs}) == 1:
        made = offer("ReduceScatter", _joined(xs), group, op=op)
    else:
        made = offers.reduce_scatter_uneven(_joined(xs), [x.size for x in xs], op, group)
    return _into(link, made, [out], is_async)


def _gather_tensor(
    link: Link, out: Any, x: Any, _size: int, root: int, own: int, group: str, is_async: bool = True
) -> Any:
    made = offer("CollectiveGather", x, group, root_rank=root)
    targets = _shaped(made, out, offers.gathered_shape(made)) if own == root else []
    return _into(link, made, targets, is_async)


def _gather_list(
    link: Link,
    x: Any,
    outs: Any,
    _size: int,
    root: int,
    own: int,
    group: str,
    is_async: bool = True,
) -> Any:
    made = offer("CollectiveGather", x, group, root_rank=root)
    return _into(link, made, outs if own == root else [], is_async)


def _scatter_tensor(
    link: Link, out: Any, x: Any, _size: int, root: int, own: int, group: str, is_async: bool = True
) -> Any:
    made = offer("CollectiveScatter", x if own == root else out, group, root_rank=root)
    if own != root:
        made = replace(made, shape=offers.gathered_shape(made), values=None)
    elif out.ndim:
        _shaped(made, out, offers.scattered_shape(made))
    return _into(link, made, [out], is_async)


def _scatter_list(link: Link, out: Any, xs: Any, size: int, root: int, own: int, *rest: Any) -> Any:
    return _scatter_tensor(link, out, _joined(xs) if own == root else None, size, root, own, *rest)


def _all_to_all_list(
    link: Link,
    outs: Any,
    x: Any,
    group: str,
    sends: Any,
    receives: Any,
    _size: int,
    is_async: bool = True,
) -> Any:
    return _into(link, offers.all_to_all_uneven(x, sends, receives, group), outs, is_async)


def _all_to_all_single(
    link: Link,
    out: Any,
    x: Any,
    group: str,
    sends: Any,
    receives: Any,
    _size: int,
    even: bool,
    is_async: bool = True,
) -> Any:
    made = (
        offers.all_to_all(x, group) if even else offers.all_to_all_uneven(x, sends, receives, group)
    )
    return _into(link, made, _sized(made, out, x.size if even else sum(made.receives)), is_async)


def _all_to_all_matrix(
    link: Link,
    out: Any,
    x: Any,
    group: str,
    matrix: Any,
    size: int,
    _own: int,
    is_async: bool = True,
) -> Any:
    sends, receives = offers.row_and_column(matrix, group)
    return _all_to_all_single(link, out, x, group, sends, receives, size, False, is_async)


def _send(link: Link, x: Any, to: int, group: str, _tag: int) -> Any:
    return x, link.start(offers.send(x, to, group))


def _receive(link: Link, out: Any, _tag: int, source: int, group: str) -> Any:
    return _into(link, offers.receive(out.shape, out.dtype, source, group), [out], True)


def _batch(link: Link, tensors: Any, group: str, kinds: Any, peers: Any) -> Any:
    made = [
        offers.send(x, peer, group)
        if kind == _SEND
        else offers.receive(x.shape, x.dtype, peer, group)
        for x, kind, peer in zip(tensors, kinds, peers, strict=True)
    ]
    return tensors[-1], link.start_batch(made, [_writer([x]) for x in tensors])


RULES: dict[str, Callable[..., Any]] = {
    "DistCommAllGather": _all_gather_list,
    "DistCommAllGatherIntoTensor": _all_gather_tensor,
    "DistCommAllGatherIntoTensorUneven": _all_gather_uneven,
    "DistCommAllReduce": _all_reduce,
    "DistCommAllToAllV": _all_to_all_list,
    "DistCommAllToAllVC": _all_to_all_matrix,
    "DistCommAllToAllVSingle": _all_to_all_single,
    "DistCommBarrier": _barrier,
    "DistCommBatchIsendIrecv": _batch,
    "DistCommBroadcast": _broadcast,
    "DistCommGather": _gather_list,
    "DistCommGatherIntoTensor": _gather_tensor,
    "DistCommIrecv": _receive,
    "DistCommIsend": _send,
    "DistCommReduce": _reduce,
    "DistCommReduceScatter": _reduce_scatter_list,
    "DistCommReduceScatterTensor": _reduce_scatter_tensor,
    "DistCommReduceScatterTensorUneven": _reduce_scatter_uneven,
    "DistCommScatter": _scatter_list,
    "DistCommScatterTensor": _scatter_tensor,
    "InnerCommIsend": _send,
}
