"""A net as nodes and edges, with each collective on the edge along which it moves data."""

from collections import defaultdict
from dataclasses import dataclass, field

from shardcase.program.paths import for_every_copy
from shardcase.protocol.plan import Collective
from shardcase.report.explanation.causes import cause
from shardcase.report.explanation.placement import Placement
from shardcase.report.notation import nested, numbers, ranks, size

OUTPUT = "(output)"
"""The id of the last node. No layer can have this name."""


@dataclass
class Box:
    id: str
    kind: str
    """`input`, `param`, `const`, `layer` or `output`."""
    detail: str = ""
    strategy: str = ""
    stages: str = ""
    copies: int = 0


@dataclass
class Label:
    op: str
    direction: str
    bytes: str
    why: str = field(default="", compare=False)
    """The ranks and the cause of the first collective that has this label."""


@dataclass
class Edge:
    start: str
    end: str
    labels: list[Label] = field(default_factory=list)


def graph_of(placement: Placement) -> tuple[list[Box], list[Edge]]:
    """The copies of a repeated layer are one node, so an edge may lead back to an earlier one."""
    edges: dict[tuple[str, str], Edge] = {}
    flat = placement.flat
    sources: dict[str, list[str]] = {OUTPUT: list(flat.outputs)}
    sources |= {path: [use.source for use in layer.uses] for path, layer in flat.layers.items()}
    users = defaultdict(list)
    for path, starts in sources.items():
        for start in starts:
            users[start].append(path)
            ends = for_every_copy(start), for_every_copy(path)
            edges.setdefault(ends, Edge(*ends))
    for plan in placement.plans:
        for collective in dict.fromkeys(plan.communication):
            if not (link := _link(collective, plan.rank, placement, sources, users)):
                continue
            edge = edges[for_every_copy(link[0]), for_every_copy(link[1])]
            sent = "" if collective.op == "Receive" else size(collective.bytes)
            label = Label(collective.op, collective.direction, sent)
            if label not in edge.labels:
                label.why = f"{ranks(collective.ranks)}: {cause(collective, plan.rank, placement)}"
                edge.labels.append(label)
    return _nodes(placement), list(edges.values())


def _link(
    collective: Collective,
    rank: int,
    placement: Placement,
    sources: dict[str, list[str]],
    users: dict[str, list[str]],
) -> tuple[str, str] | None:
    """The start and end of the edge on which to show the collective."""
    path = collective.layer or ""
    node = path if path in placement.flat.tensors else placement.flat.owner(path)
    if node is None:
        return None
    incoming = [(start, node) for start in sources.get(node, ())]
    outgoing = [(node, end) for end in users.get(node, ())]
    if collective.role == "output":
        links = [link for link in outgoing if link[1] == OUTPUT] + outgoing
    elif collective.role == "redistribution":
        moved = collective.source
        moved = moved if moved in placement.flat.tensors else placement.flat.owner(moved)
        links = [link for link in incoming if link[0] == moved] + incoming + outgoing
    elif collective.role == "pipeline":
        here = placement.stage(rank)
        downstream = (collective.op == "Send") == (collective.direction == "forward")
        near = outgoing if downstream else incoming
        links = [x for x in near if placement.stage_of(x[downstream]) not in (here, None)]
        links += near + outgoing + incoming
    else:
        links = outgoing + incoming
    return links[0] if links else None


def _nodes(placement: Placement) -> list[Box]:
    nodes: dict[str, Box] = {}
    stages: dict[str, set[int]] = defaultdict(set)

    def add(node: Box) -> None:
        first = nodes.setdefault(node.id, node)
        first.copies += 1
        if node.strategy and first.strategy != node.strategy:
            first.strategy = "strategies differ" if first.strategy else node.strategy

    for path, tensor in placement.flat.tensors.items():
        shape = "" if tensor.shape is None else nested(tensor.shape)
        add(Box(for_every_copy(path), tensor.kind, shape))
    for path, layer in placement.flat.layers.items():
        placed = placement.operators.get(path)
        strategy = (placed and placed.strategy) or layer.written.strategy
        applied = nested(strategy) if strategy else ""
        add(Box(for_every_copy(path), "layer", layer.written.target, applied))
        if placement.net.stages > 1 and (stage := placement.stage_of(path)) is not None:
            stages[for_every_copy(path)].add(stage)
    for id, found in stages.items():
        nodes[id].stages = f"stage{'s' * (len(found) > 1)} {numbers(sorted(found))}"
    add(Box(OUTPUT, "output"))
    return list(nodes.values())
