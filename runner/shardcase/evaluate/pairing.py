"""Which Send a Receive takes.

A device never sees `sr_tag`: a Receive takes its peer's next Send in the same group. But where no
edge of the graph orders two Sends, or two Receives, the back end does, and the order in which the
graph lists them means nothing. Only there do the tags count, as the order that the compiler means.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from shardcase.evaluate.collective_maths import PAIR
from shardcase.graph.calls import executions
from shardcase.graph.communication import PEER_ATTRIBUTES, Groups, group_of
from shardcase.graph.nodes import Model, Node

_Channel = tuple[str, int, int]
"""The group, the sender and the receiver."""
_Label = tuple[bool, int]


@dataclass(frozen=True)
class Pairing:
    models: Sequence[Model]
    order_is_open: bool
    """Whether some pair is right only if the back end chooses the order that the tags mean."""


def paired(models: Sequence[Model], groups: Sequence[Groups]) -> Pairing:
    """Takes each rank's graph, and the ranks of its communication groups."""
    ends: dict[_Channel, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for rank, model in enumerate(models):
        for node in (node for node in executions(model) if node.op in PEER_ATTRIBUTES):
            group = node.attrs["group"]
            members = group_of(node, model, groups[rank])
            if 0 <= (index := node.attrs[PEER_ATTRIBUTES[node.op]]) < len(members):
                way = (rank, members[index]) if node.op == "Send" else (members[index], rank)
                ends[(group, *way)][node.op].append(node)
    marks: dict[Node, _Label] = {}
    for (_, sender, receiver), nodes in ends.items():
        sends, receives = _labelled(nodes["Send"]), _labelled(nodes["Receive"])
        labels_repeat = len(sends) < len(nodes["Send"]) or len(receives) < len(nodes["Receive"])
        if sends.keys() != receives.keys() or labels_repeat:
            continue
        position = {label: index for index, label in enumerate(receives)}
        crossed = [(a, b) for a, b in combinations(sends, 2) if position[a] > position[b]]
        if crossed and not any(
            _waits_for(models[sender], sends[b], sends[a])
            and _waits_for(models[receiver], receives[a], receives[b])
            for a, b in crossed
        ):
            marks |= {node: label for end in (sends, receives) for label, node in end.items()}
    if not marks:
        return Pairing(models, order_is_open=False)
    marked = [model.with_nodes(partial(_marked, marks)) for model in models]
    return Pairing(marked, order_is_open=True)


def _labelled(nodes: Sequence[Node]) -> dict[_Label, Node]:
    """Tags count from the lowest, since the compiler's count goes on between our compiles."""
    lowest = {
        backward: min((n.attrs["sr_tag"] for n in nodes if n.backward == backward), default=0)
        for backward in (False, True)
    }
    return {(node.backward, node.attrs["sr_tag"] - lowest[node.backward]): node for node in nodes}


def _waits_for(model: Model, later: Node, earlier: Node) -> bool:
    """Nodes of different sub-graphs count as ordered."""
    if not any(later in graph.nodes and earlier in graph.nodes for graph in model.graphs):
        return True
    seen, pending = set(), [later]
    while pending:
        for name in pending.pop().inputs:
            if name not in seen and name in model.nodes:
                seen.add(name)
                pending.append(model.nodes[name])
    return earlier.name in seen


def _marked(marks: dict[Node, _Label], node: Node) -> Node:
    if node not in marks:
        return node
    return replace(node, primitive=replace(node.primitive, attrs={**node.attrs, PAIR: marks[node]}))
