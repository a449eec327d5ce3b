"""The collectives of a final graph: their ranks, bytes and causes. docs/plans.md has the rules."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from shardcase.engine.devices import cluster
from shardcase.engine.scopes import Scopes
from shardcase.engine.walk import Execution
from shardcase.evaluate.graph import ITEM_BYTES, Model, Node, TensorType, Type
from shardcase.protocol.plan import Collective

# What one of n ranks sends on a ring, for an operand of s bytes.
_SENT: dict[str, Callable[[int, int], int]] = {
    "AllGather": lambda n, s: (n - 1) * s,
    "AllGatherV": lambda n, s: (n - 1) * s,
    "AllReduce": lambda n, s: 2 * (n - 1) * s // n,
    "AlltoAll": lambda n, s: (n - 1) * s // n,
    "Broadcast": lambda n, s: s if n > 1 else 0,
    "NeighborExchange": lambda n, s: s,
    "ReduceScatter": lambda n, s: (n - 1) * s // n,
    "Send": lambda n, s: s,
}
_PEERS = {"Send": "dest_rank", "Receive": "src_rank"}


def collectives(
    executions: Sequence[Execution], model: Model, scopes: Scopes
) -> Iterator[Collective]:
    forward: dict[Any, tuple[str, str | None, str | None]] = {}
    for execution in executions:
        node = execution.node
        cause = _cause(execution, scopes)
        twin = execution.copy, node.primal_attrs.get("forward_comm_node_unique_id")
        if twin[1] and node.backward:  # its own operands are gradients, which name no cause
            cause = forward.get(twin, cause)
        elif twin[1]:
            forward[twin] = cause
        role, layer, source = cause
        operands = _operands(node, model)
        ranks = _ranks(node)
        yield Collective(
            op=node.op,
            ranks=ranks,
            bytes=_bytes(node, operands, len(ranks)),
            direction="backward" if _backward(node) else "forward",
            layer=layer,
            role=role,
            shape=operands[0].shape if operands else (),
            dtype=operands[0].dtype if operands else "",
            source=source,
        )


def _backward(node: Node) -> bool:
    """A recomputed forward collective runs in the backward pass; so do gradient reducers."""
    return node.backward or node.recomputed or "grad_reducer-" in node.scope


def _cause(execution: Execution, scopes: Scopes) -> tuple[str, str | None, str | None]:
    """Its role, the layer or parameter that caused it, and whose value it moves."""
    node, layer = execution.node, execution.layer
    name = node.instance_name
    moved = None if node.backward else execution.source
    owner = scopes.parameter(node.primal_attrs.get("mirror_user_id", ""))
    owner = owner and scopes.in_copy(owner, execution.copy)
    if "parallel_optimizer" in name:
        return "parallel_optimizer", owner or moved or layer, None
    # The nodes that replace an operator inherit its weight's name, so that name proves nothing.
    if "mirror" in name.lower() or "/Grad__Mirror" in node.scope:
        return "gradient", owner or layer, None
    if "grad_reducer-" in node.scope:
        return "gradient", execution.user, None
    written = scopes.parts.layers.get(layer or "")
    if written and written.layer.kind == "op" and _same_kind(written.layer.target, node):
        return "written", layer, None
    if node.op in _PEERS and layer is None:
        return "pipeline", execution.source if node.op == "Send" else execution.user, None
    if "redistribution" in name:
        if layer is None and execution.user is None:
            return "output", execution.source, moved
        inside = layer is None or (execution.user or "").startswith(f"{layer}.")
        return "redistribution", execution.user if inside else layer, moved
    if layer is None:
        return "other", None, None
    return ("partial_result" if "forward_op" in name else "operator"), layer, None


def _same_kind(operator: str, node: Node) -> bool:
    """Whether the layer is itself a collective, and this node it or its gradient."""
    ours = node.instance_name in ("op", "gradop") or f"/Grad_{operator}/" in node.scope
    return ours and (operator in _SENT or operator.startswith(("Neighbor", "Receive")))


def _ranks(node: Node) -> tuple[int, ...]:
    attrs = node.attrs
    if node.op.startswith("NeighborExchange"):
        neighbours = {*attrs["send_rank_ids"], *attrs["recv_rank_ids"]} - {-1}
        return tuple(sorted({cluster.rank, *neighbours}))
    group = tuple(attrs.get("group_rank_ids") or cluster.members(attrs.get("group")))
    if node.op in _PEERS:
        index = attrs[_PEERS[node.op]]
        peer = group[index] if index < len(group) else index
        return tuple(sorted((cluster.rank, peer)))
    return group


def _bytes(node: Node, operands: Sequence[TensorType], ranks: int) -> int | None:
    if node.op == "Receive":
        return 0
    if node.op.startswith("NeighborExchangeV2"):
        return _halo_bytes(node, _tensors(node.type)[0] if "Grad" in node.op else operands[0])
    unknown = not operands or any(size < 0 for tensor in operands for size in tensor.shape)
    if unknown or node.op not in _SENT:
        return None
    return _SENT[node.op](ranks, sum(math.prod(t.shape) * ITEM_BYTES[t.dtype] for t in operands))


def _halo_bytes(node: Node, core: TensorType) -> int | None:
    """Neighbours are listed clockwise from the top; -1 is none."""
    if min(core.shape) < 0:
        return None
    *leading, height, width = core.shape
    top, bottom, left, right = node.attrs["send_lens"]
    rows = (top, top, height, bottom, bottom, bottom, height, top)
    columns = (width, right, right, right, width, left, left, left)
    sides = zip(node.attrs["send_rank_ids"], rows, columns, strict=True)
    elements: int = sum(high * wide for peer, high, wide in sides if peer != -1)
    return math.prod(leading) * elements * ITEM_BYTES[core.dtype]


def _operands(node: Node, model: Model) -> list[TensorType]:
    if node.op == "Receive" or not node.inputs:
        return _tensors(node.type)
    return _tensors(model.type_of(node.inputs[0]))


def _tensors(type_: Type) -> list[TensorType]:
    if isinstance(type_, tuple):
        return [tensor for item in type_ for tensor in _tensors(item)]
    return [type_] if type_ else []
