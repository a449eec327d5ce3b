"""Two things in the graphs of a pipeline that are not what they seem."""

from collections import defaultdict
from dataclasses import replace

from shardcase.evaluate.graph import Model, Node

_PEERS = {"Send": "dest_rank", "Receive": "src_rank"}
_ORDERING = ("UpdateState", "MakeTuple")


def with_first_tags(model: Model) -> Model:
    """The compiler's count of tags goes on from one compile to the next.

    A real rank has a process to itself, and so starts at 0 for each peer.
    """

    def channel(node: Node) -> tuple[object, ...]:
        return node.op, node.attrs["group"], node.attrs[_PEERS[node.op]], node.backward

    tags = defaultdict(list)
    for node in model.nodes.values():
        if node.op in _PEERS:
            tags[channel(node)].append(node.attrs["sr_tag"])

    def renumbered(node: Node) -> Node:
        if node.op not in _PEERS:
            return node
        attrs = {**node.attrs, "sr_tag": node.attrs["sr_tag"] - min(tags[channel(node)])}
        return replace(node, primitive=replace(node.primitive, attrs=attrs))

    return model.with_nodes(renumbered)


def stale_parameters(model: Model) -> set[str]:
    """A stage that is sent a parameter has a copy of it too, which only its optimizer reads.

    By MindSpore's names.
    """
    names = {key: weight.name for key, weight in model.parameters.items()}
    received, read = set(), set()
    for node in model.nodes.values():
        operands = node.inputs[:1] if node.op in ("Load", "Depend") else node.inputs
        for name in (names[operand] for operand in operands if operand in names):
            if node.op in ("Load", "Depend"):
                names[node.name] = name
            elif node.op == "Receive":
                received.add(name)
            elif node.op not in _ORDERING and "optimizer-" not in node.scope:
                read.add(name)
    return received - read
