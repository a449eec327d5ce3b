"""A collective that a rank has called, as its plan shows it."""

from collections.abc import Sequence
from dataclasses import replace

from shardcase.engine.eager.messages import Offer
from shardcase.graph import traffic
from shardcase.graph.nodes import Graph, Input, Model, Node, Primitive, TensorType
from shardcase.protocol.plan import Collective, Uncounted


def as_collective(
    offers: Sequence[Offer], as_batch: bool, rank: int, backward: bool, line: str | None
) -> Collective:
    """Only a batch of Sends and Receives has several offers."""
    first = next((offer for offer in offers if offer.op == "Send"), offers[0])
    sent: int | None
    uncounted: Uncounted | None = None
    try:
        sent = sum(_bytes_sent(offer, rank) for offer in offers)
    except traffic.UncountableError as error:
        sent, uncounted = None, error.cause
    collective = Collective(
        op=first.op,
        ranks=first.members if first.peer is None else tuple(sorted((rank, first.peer))),
        bytes=sent,
        direction="backward" if backward else "forward",
        layer=None,
        role="written",
        shape=first.shape,
        dtype=first.dtype,
        uncounted=uncounted,
        line=line,
    )
    if as_batch:
        return replace(collective, op="BatchISendIRecv", ranks=first.members)
    return collective


def _bytes_sent(offer: Offer, rank: int) -> int:
    """The rules for bytes read a graph, so this makes a graph of the one collective."""
    operand = TensorType(offer.shape, offer.dtype)
    root = offer.attrs.get("root_rank")
    primitive = Primitive(offer.op, "", {"src_rank": root, "dest_rank": root})
    node = Node("result", primitive, ("operand", "sizes"), "", {}, lambda: operand)
    graph = Graph("", (Input("operand", operand),), (node,), node.name)
    model = Model(graph, {}, {}, {"sizes": offer.sends or offer.attrs.get("sizes", ())})
    return traffic.bytes_sent(node, model, offer.members, rank)
