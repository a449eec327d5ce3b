"""The collectives that return a new tensor: those of `comm_func`, and the primitives of `ops`.

Each has the gradient that MindSpore defines for it, which is itself a collective.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager import offers
from shardcase.engine.eager.arrays import (
    WrongOperand,
    given_type,
    overwrite,
    tensor_of,
    unwritten,
    values_of,
    with_gradient,
)
from shardcase.engine.eager.link import Handle, Link
from shardcase.engine.eager.messages import Offer
from shardcase.engine.eager.offers import offer
from shardcase.program.model import Shape

Started = tuple[Any, Handle]
"""The result, and what to wait for before it may be read."""


def _start(
    link: Link, made: Offer, shape: Shape, x: Any, gradient: Callable[[Any], Any]
) -> Started:
    """`gradient` gets that of the result as a tensor, and gives that of `x` as an array."""
    site = link.site()

    def backward(slope: Any) -> tuple[Any]:
        with link.gradient_of(site):
            return (tensor_of(np.reshape(gradient(slope), x.shape), x.dtype),)

    result = with_gradient(lambda: unwritten(shape, x.dtype), backward, x)
    return result, link.start(made, partial(_write, result), [result])


def _write(result: Any, values: Any) -> None:
    overwrite(result, values if np.size(values) and values is not None else np.zeros(result.shape))


def _waited(started: Started, is_async: bool = False) -> Started:
    if not is_async:
        started[1].wait()
    return started


def _flat(size: int) -> Shape:
    """MindSpore gives an empty result as one number without meaning."""
    return (size,) if size else ()


def _all_reduce(link: Link, x: Any, op: str, group: str, is_async: bool = True) -> Started:
    made = offer("AllReduce", x, group, op=op)

    def gradient(slope: Any) -> Any:
        if op == "prod":
            slope = tensor_of(values_of(slope) * values_of(result), x.dtype)
        total = link.run(offer("AllReduce", slope, group, op="avg" if op == "avg" else "sum"))
        if op == "prod":
            return total / made.values
        return total if op in ("sum", "avg") else total * (made.values == values_of(result))

    result, handle = _waited(_start(link, made, made.shape, x, gradient), is_async)
    return result, handle


def _all_gather(
    link: Link, x: Any, _size: int, group: str, is_async: bool = True, scale: float = 1
) -> Started:
    made = offer("AllGather", x, group)

    def gradient(slope: Any) -> Any:
        return link.run(offer("ReduceScatter", slope, group, op="sum")) * scale

    return _waited(_start(link, made, offers.gathered_shape(made), x, gradient), is_async)


def _reduce_scatter(
    link: Link, x: Any, _size: int, op: str, group: str, is_async: bool = True
) -> Started:
    made = offer("ReduceScatter", x, group, op=op)

    def gradient(slope: Any) -> Any:
        _only_for_sums(made)
        return link.run(offer("AllGather", slope, group))

    return _waited(_start(link, made, offers.scattered_shape(made), x, gradient), is_async)


def _only_for_sums(made: Offer) -> None:
    if made.attrs["op"] != "sum":
        raise WrongOperand(f"MindSpore has a gradient for {made.op} only if its reduction is a sum")


def _all_to_all(link: Link, x: Any, group: str, split_dim: int = 0, concat_dim: int = 0) -> Started:
    made = offers.all_to_all(x, group, split_dim, concat_dim)
    shape = list(offers.scattered_shape(made, split_dim))
    shape[concat_dim] *= len(made.members)

    def gradient(slope: Any) -> Any:
        return link.run(offers.all_to_all(slope, group, concat_dim, split_dim))

    return _start(link, made, tuple(shape), x, gradient)


def _all_to_all_flat(
    link: Link,
    x: Any,
    group: str,
    sends: Any,
    receives: Any,
    _size: int = 0,
    even: bool = False,
    is_async: bool = True,
) -> Started:
    if even:
        return _waited(_all_to_all(link, x, group), is_async)
    made = offers.all_to_all_uneven(x, sends, receives, group)

    def gradient(slope: Any) -> Any:
        returned = link.run(offers.all_to_all_uneven(slope, receives, sends, group))
        return np.pad(returned, (0, x.size - returned.size))

    return _waited(_start(link, made, _flat(sum(made.receives)), x, gradient), is_async)


def _receive(link: Link, _tag: int, source: int, shape: Any, group: str, dtype: Any) -> Started:
    result = unwritten(shape, given_type(dtype))
    made = offers.receive(shape, result.dtype, source, group)
    return result, link.start(made, partial(_write, result))


FUNCTION_RULES: dict[str, Callable[..., Started]] = {
    "InnerCommAllGather": _all_gather,
    "InnerCommAllReduce": _all_reduce,
    "InnerCommAllToAllV": _all_to_all_flat,
    "InnerCommIrecv": _receive,
    "InnerCommReduceScatter": _reduce_scatter,
}


def _all_gather_primitive(link: Link, op: Any, x: Any) -> Started:
    scale = 1 / op.rank_size if op.attrs.get("mean_flag") else 1
    return _all_gather(link, x, op.rank_size, op.group, scale=scale)


def _all_to_all_primitive(link: Link, op: Any, x: Any) -> Started:
    if op.split_count != op.rank_size:
        raise WrongOperand(
            f"`split_count` is {op.split_count}, and the group has {op.rank_size} ranks"
        )
    return _all_to_all(link, x, op.group, op.split_dim, op.concat_dim)


def _all_to_all_v(link: Link, op: Any, x: Any, *sizes: Any) -> Started:
    sends, receives = ([n * op.block_size for n in offers.numbers(given)] for given in sizes)
    return _all_to_all_flat(link, x, op.group, sends, receives)


def _all_to_all_vc(link: Link, op: Any, x: Any, matrix: Any) -> Started:
    sizes = offers.row_and_column(matrix, op.group)
    return _all_to_all_v(link, op, x, *(sizes[::-1] if op.transpose else sizes))


def _all_gather_v(link: Link, op: Any, x: Any, sizes: Any) -> Started:
    made = offers.gather_uneven(x, sizes, op.group)

    def gradient(slope: Any) -> Any:
        return link.run(offers.reduce_scatter_uneven(slope, sizes, "sum", op.group))

    return _start(link, made, _flat(sum(made.attrs["sizes"])), x, gradient)


def _reduce_scatter_v(link: Link, op: Any, x: Any, sizes: Any) -> Started:
    made = offers.reduce_scatter_uneven(x, sizes, op.op, op.group)
    own = made.attrs["sizes"][offers.place_in(op.group)]

    def gradient(slope: Any) -> Any:
        _only_for_sums(made)
        part = tensor_of(values_of(slope).ravel()[:own], x.dtype)
        return link.run(offers.gather_uneven(part, sizes, op.group))

    return _start(link, made, _flat(own), x, gradient)


def _to_root(link: Link, op: Any, x: Any) -> Started:
    """Reduce and CollectiveGather. The other ranks get one zero."""
    root, gathers = op.dest_rank, op.name == "CollectiveGather"
    settings = {} if gathers else {"op": op.op}
    made = offer(op.name, x, op.group, **settings, root_rank=root)
    place, shape = offers.place_in(op.group), offers.gathered_shape(made) if gathers else made.shape

    def gradient(slope: Any) -> Any:
        sent = slope if place == root else unwritten(shape, x.dtype)
        whole = link.run(offer("Broadcast", sent, op.group, root_rank=root))
        return np.split(whole, len(made.members))[place] if gathers else whole

    return _start(link, made, shape if place == root else (1,), x, gradient)


def _scatter(link: Link, op: Any, x: Any) -> Started:
    made = offer("CollectiveScatter", x, op.group, root_rank=op.src_rank)

    def gradient(slope: Any) -> Any:
        whole = link.run(offer("CollectiveGather", slope, op.group, root_rank=op.src_rank))
        return np.zeros(x.shape) if whole is None else whole

    return _start(link, made, offers.scattered_shape(made), x, gradient)


def _send_primitive(link: Link, op: Any, x: Any) -> Started:
    def gradient(_slope: Any) -> Any:
        return link.run(offers.receive(x.shape, x.dtype, op.dest_rank, op.group_back))

    return _start(link, offers.send(x, op.dest_rank, op.group), x.shape, x, gradient)


def _receive_primitive(link: Link, op: Any, x: Any = None) -> Started:
    """The gradient goes back only if the operator gets a tensor that needs a gradient."""
    if x is None:
        return _receive(link, op.sr_tag, op.src_rank, op.shape, op.group, op.dtype)

    def gradient(slope: Any) -> Any:
        link.run(offers.send(slope, op.src_rank, op.group_back))
        return np.zeros(x.shape)

    made = offers.receive(op.shape, op.dtype, op.src_rank, op.group)
    return _start(link, made, tuple(op.shape), x.astype(op.dtype), gradient)


def _broadcast(link: Link, op: Any, tensors: Sequence[Any]) -> tuple[Any, ...]:
    """MindSpore passes each rank's gradient on as it is."""
    if not isinstance(tensors, tuple | list):
        raise WrongOperand("Broadcast takes a tuple of tensors")
    made = [offer("Broadcast", x, op.group, root_rank=op.root_rank) for x in tensors]
    pairs = zip(made, tensors, strict=True)
    return tuple(_waited(_start(link, one, x.shape, x, values_of))[0] for one, x in pairs)


def _barrier(link: Link, op: Any) -> Any:
    link.run(offers.barrier(op.group))
    return tensor_of([0], ms.float32)


def _batch(link: Link, op: Any, tensors: Sequence[Any] = ()) -> tuple[Any, ...]:
    """In the place of a send, the result has a number without meaning."""
    sent, rooms = iter(tensors), zip(op.receive_shapes, op.receive_dtypes, strict=True)
    made, results = [], []
    for kind, peer in zip(op.op_types, op.remote_ranks, strict=True):
        if kind == "isend":
            made.append(offers.send(x := next(sent), peer, op.group))
            results.append(unwritten((), x.dtype))
        else:
            results.append(room := unwritten(*next(rooms)))
            made.append(offers.receive(room.shape, room.dtype, peer, op.group))
    link.start_batch(made, [partial(_write, result) for result in results]).wait()
    return tuple(results)


def _blocking(start: Callable[..., Started]) -> Callable[..., Any]:
    return lambda *operands: _waited(start(*operands))[0]


PRIMITIVE_RULES: dict[str, Callable[..., Any]] = {
    "AllGather": _blocking(_all_gather_primitive),
    "AllGatherV": _blocking(_all_gather_v),
    "AllReduce": _blocking(lambda link, op, x: _all_reduce(link, x, op.op, op.group)),
    "AlltoAll": _blocking(_all_to_all_primitive),
    "AlltoAllV": _blocking(_all_to_all_v),
    "AlltoAllVC": _blocking(_all_to_all_vc),
    "Barrier": _barrier,
    "BatchISendIRecv": _batch,
    "Broadcast": _broadcast,
    "CollectiveGather": _blocking(_to_root),
    "CollectiveScatter": _blocking(_scatter),
    "Receive": _blocking(_receive_primitive),
    "Reduce": _blocking(_to_root),
    "ReduceScatter": _blocking(lambda link, op, x: _reduce_scatter(link, x, 0, op.op, op.group)),
    "ReduceScatterV": _blocking(_reduce_scatter_v),
    "Send": _blocking(_send_primitive),
}
