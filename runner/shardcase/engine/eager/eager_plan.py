"""The plan of an eager rank: the collectives that it has called."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shardcase.engine.eager.messages import Finished, Offer
from shardcase.graph import traffic
from shardcase.graph.nodes import Graph, Input, Model, Node, Primitive, TensorType
from shardcase.protocol.plan import Collective, Plan, Uncounted
from shardcase.protocol.questions import AnsweredPlan, Answers, Questions

# By the kind of collective, MindSpore's name for the one rank that stands out in its group.
_RANK_ATTRIBUTES = {
    "Broadcast": "root_rank",
    **dict.fromkeys(("CollectiveGather", "Reduce", "Send"), "dest_rank"),
    **dict.fromkeys(("CollectiveScatter", "Receive"), "src_rank"),
}
_KNOWN_ATTRIBUTES = {"op", "group", *_RANK_ATTRIBUTES.values()}


def plan_of(rank: int, end: Finished, replaced: tuple[str, ...], asked: Questions | None) -> Plan:
    """An attribute that we don't keep stays unknown, so that no expectation of it can pass."""
    collectives = tuple(collective for collective, _ in end.calls)
    sent = [collective.bytes for collective in collectives]
    total = None if None in sent else sum(filter(None, sent))
    plan = Plan(rank, collectives=collectives, comm_bytes=total, eager=True, replaced=replaced)
    names = {name for _, name in asked.collective_attrs} if asked else set()
    if not names or not names <= _KNOWN_ATTRIBUTES:
        return plan
    answers = Answers(collective_attrs=tuple(attrs for _, attrs in end.calls))
    return AnsweredPlan(**vars(plan), answers=answers)


def attributes(offer: Offer, as_batch: bool) -> dict[str, Any]:
    found = {"group": offer.group} | ({"op": offer.attrs["op"]} if "op" in offer.attrs else {})
    if offer.op in _RANK_ATTRIBUTES and not as_batch:
        place = offer.attrs["root_rank"] if offer.peer is None else offer.members.index(offer.peer)
        found[_RANK_ATTRIBUTES[offer.op]] = place
    return found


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
