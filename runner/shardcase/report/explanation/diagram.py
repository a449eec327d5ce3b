"""A rank's part of a net as nodes and edges. A collective lies on the edge whose data it moves."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from shardcase.program.paths import for_every_copy
from shardcase.protocol.plan import Collective
from shardcase.report.explanation.causes import cause
from shardcase.report.explanation.collective_views import CollectiveView, collective_view
from shardcase.report.explanation.placement import Placement
from shardcase.report.notation import fold_paths, nested, size

OUTPUT = "(output)"
"""The id of the last node. No layer can have a name in brackets."""

# Code has a layer for every small operator, so its graph is cut down sooner than a written one.
_MOST_LAYERS_OF_CODE, _MOST_WRITTEN_LAYERS = 50, 120

_Link = tuple[str, str]


@dataclass
class Box:
    id: str
    kind: str
    """`input`, `param`, `const`, `layer`, `output`, or `stage` for another stage of a pipeline."""
    detail: str = ""
    strategy: str = ""
    copies: int = 0
    name: str = ""
    """The path of a single copy, and otherwise the id."""
    path: str = ""
    """The wildcard for all copies of the layer, by which the page finds the layer's card."""


@dataclass
class Label:
    """All collectives on one edge that have the same kind, direction and size."""

    op: str
    direction: str
    bytes: str
    times: int
    members: list[tuple[str, CollectiveView]]
    """Each with the layer or parameter that caused it."""


@dataclass
class Edge:
    start: str
    end: str
    labels: list[Label] = field(default_factory=list)


@dataclass
class Diagram:
    nodes: list[Box]
    edges: list[Edge]
    without_edge: int
    """How many collectives are not drawn, because they have no layer or it has no edge."""
    left_out: int = 0
    """How many layers are not drawn, because they have neither a parameter nor a collective."""


def diagram_of(placement: Placement) -> Diagram:
    """The copies of a repeated layer are one node, so an edge may lead back to an earlier one."""
    flow = _Flow(placement)
    # In code, a number in a path may also be the index in a SequentialCell of unlike Cells.
    unfolded = placement.net.is_code and len(flow.layers) <= _MOST_LAYERS_OF_CODE
    name: Callable[[str], str] = str if unfolded else for_every_copy
    edges = {
        (name(start), name(end)): Edge(name(start), name(end))
        for end, starts in flow.sources.items()
        for start in starts
    }
    found: dict[tuple[str, str, str, str, str], Counter[tuple[str, CollectiveView]]] = {}
    for plan in placement.plans:
        for each, times in Counter(plan.communication).items():
            if link := flow.link(each):
                sent = "" if each.op == "Receive" else size(each.bytes)
                view = collective_view(each, cause(each, plan.rank, placement), 1, [each.ranks])
                key = name(link[0]), name(link[1]), each.op, each.direction, sent
                found.setdefault(key, Counter())[each.layer or "", view] += times
    for (start, end, op, direction, sent), members in found.items():
        folded = fold_paths((path, replace(view, times=n)) for (path, view), n in members.items())
        edges[start, end].labels.append(Label(op, direction, sent, members.total(), folded))
    drawn = sum(members.total() for members in found.values())
    without_edge = sum(len(plan.communication) for plan in placement.plans) - drawn
    diagram = Diagram(_nodes(flow, placement, name), list(edges.values()), without_edge)
    layers = sum(node.kind == "layer" for node in diagram.nodes)
    most = _MOST_LAYERS_OF_CODE if placement.net.is_code else _MOST_WRITTEN_LAYERS
    return _thinned(diagram) if layers > most else diagram


class _Flow:
    """What feeds what among the rank's own layers. Another stage is a single node."""

    def __init__(self, placement: Placement) -> None:
        self._placement, flat = placement, placement.flat
        self.layers = placement.own_layers
        own = {*self.layers, *flat.tensors}
        self.sources: dict[str, list[str]] = {
            path: [use.source for use in flat.layers[path].uses if use.source in own]
            for path in self.layers
        }
        if outputs := [path for path in flat.outputs if path in own]:
            self.sources[OUTPUT] = outputs
        self._crossings: dict[Collective, _Link] = {}
        for plan in placement.plans:
            for each in plan.collectives:
                if each.role == "pipeline" and (node := self._node(each)) in own:
                    self._add_crossing(each, plan.rank, node or "")
        self._add_ends_of_partial_results()
        self._users = defaultdict(list)
        for end, starts in self.sources.items():
            for start in starts:
                self._users[start].append(end)

    def _node(self, collective: Collective) -> str | None:
        if collective.layer in self._placement.flat.tensors:
            return collective.layer
        return self._placement.flat.owner(self._placement.home(collective))

    def _add_ends_of_partial_results(self) -> None:
        """Code names no outputs, but a last layer's sum needs an edge after that layer."""
        used = {start for starts in self.sources.values() for start in starts}
        plans = self._placement.plans
        summed = {self._node(x) for y in plans for x in y.collectives if x.role == "partial_result"}
        if ends := [path for path in self.layers if path in summed and path not in used]:
            self.sources.setdefault(OUTPUT, []).extend(ends)

    def _add_crossing(self, collective: Collective, rank: int, node: str) -> None:
        stage = self._placement.stage_of_peer(collective, rank)
        leaves = (collective.op == "Send") == (collective.direction == "forward")
        start, end = (node, f"(to stage {stage})") if leaves else (f"(from stage {stage})", node)
        self._crossings[collective] = start, end
        if start not in self.sources.setdefault(end, []):
            self.sources[end].append(start)

    def link(self, collective: Collective) -> _Link | None:
        """The start and end of the edge on which to show the collective."""
        node = self._node(collective)
        if node is None or collective in self._crossings:
            return self._crossings.get(collective)
        flat = self._placement.flat
        incoming = [(start, node) for start in self.sources.get(node, ())]
        outgoing = [(node, end) for end in self._users.get(node, ())]
        if collective.role == "output":
            links = [link for link in outgoing if link[1] == OUTPUT] + outgoing
        elif collective.role == "redistribution":
            moved = self._placement.producer(collective)
            moved = moved if moved in flat.tensors else flat.owner(moved)
            links = [link for link in incoming if link[0] == moved]
            links += sorted(incoming, key=lambda link: link[0] in flat.tensors) + outgoing
        else:
            links = outgoing + incoming
        return links[0] if links else None


def _nodes(flow: _Flow, placement: Placement, name: Callable[[str], str]) -> list[Box]:
    nodes: dict[str, Box] = {}

    def add(path: str, kind: str, detail: str = "", strategy: str = "") -> None:
        first = nodes.setdefault(name(path), Box(name(path), kind, detail, strategy))
        first.copies += 1
        first.name, first.path = path if first.copies == 1 else first.id, for_every_copy(path)
        if strategy and first.strategy != strategy:
            first.strategy = "strategies differ" if first.strategy else strategy

    flat = placement.flat
    starts = dict.fromkeys(start for starts in flow.sources.values() for start in starts)
    ends = [end for end in flow.sources if end not in flat.layers and end not in flat.tensors]
    for path in starts:
        if path not in flat.layers and path not in flat.tensors:
            add(path, "stage")
    for path, tensor in flat.tensors.items():
        if path in starts or path in flow.sources:
            add(path, tensor.kind, "" if tensor.shape is None else nested(tensor.shape))
    for path in flow.layers:
        placed, written = placement.operators.get(path), flat.layers[path].written
        strategy = (placed and placed.strategy) or written.strategy
        applied = nested(strategy) if strategy else ""
        add(path, "layer", written.target, applied)
    for end in ends:
        add(end, "output" if end == OUTPUT else "stage")
    return list(nodes.values())


def _thinned(diagram: Diagram) -> Diagram:
    """Leaves out the layers that only pass data on. Their neighbours are joined directly."""
    plain = {node.id for node in diagram.nodes if node.kind == "layer"}
    incoming = defaultdict(list)
    for edge in diagram.edges:
        incoming[edge.end].append(edge.start)
    parameters = {node.id for node in diagram.nodes if node.kind == "param"}
    casts = (node.id for node in diagram.nodes if node.detail == "Cast")
    parameters |= {cast for cast in casts if parameters.intersection(incoming[cast])}
    for edge in diagram.edges:
        if edge.labels or edge.start in parameters:
            plain -= {edge.start, edge.end}
    edges = {(e.start, e.end): e for e in diagram.edges if not {e.start, e.end} & plain}
    for node in diagram.nodes:
        reached = [] if node.id in plain else list(incoming[node.id])
        for start in reached:  # it grows
            if start in plain:
                reached += [each for each in incoming[start] if each not in reached]
            else:
                edges.setdefault((start, node.id), Edge(start, node.id))
    nodes = [node for node in diagram.nodes if node.id not in plain]
    return Diagram(nodes, list(edges.values()), diagram.without_edge, len(plain))
