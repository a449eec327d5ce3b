"""The order in which MindSpore's back end runs the kernels of each graph.

It decides the peak: depth first, a large model seems to need a seventh less memory. The rules are
those of the back end's `exec_order_builder.cc`. The back end chains the calls of `lazy_inline`
graphs, so that they never overlap. That is why each graph can be put in order by itself.
"""

from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache

from shardcase.graph.back_end import is_kernel
from shardcase.graph.nodes import Graph, Model, Node

_START, _END = "<start>", "<end>"


@dataclass(frozen=True)
class DeviceOrder:
    model: Model
    """The same nodes, in the device's order."""
    waits: dict[Node, list[Node]]
    """For a kernel or call, the collectives that the device waits for before it starts it."""


def in_device_order(model: Model, collectives: Collection[Node]) -> DeviceOrder:
    @cache
    def free_names(name: str) -> tuple[str, ...]:
        """What a sub-graph, or one that it mentions, takes from the graphs around it."""
        found, graphs = {name: None}, [model.functions[name]]
        for graph in graphs:  # it grows
            own = {item.name for item in graph.inputs} | {node.name for node in graph.nodes}
            used = (item for node in graph.nodes for item in (node.callee, *node.inputs))
            for item in (*used, graph.output):
                if item and item not in own and item not in found:
                    found[item] = None
                    if item in model.functions:
                        graphs.append(model.functions[item])
        return tuple(item for item in found if item in model.nodes)

    waits: dict[Node, list[Node]] = {}

    def ordered(graph: Graph) -> Graph:
        nodes = {node.name: node for node in graph.nodes}
        # The inputs of a called graph all arrive at once, when the call before it has ended.
        inputs = set() if graph is model.main else {item.name for item in graph.inputs}
        needs: dict[str, list[str]] = {name: [_START] for name in inputs}
        for name, operands in _operands(graph):
            needs[name] = []
            for operand in operands:
                if operand in needs:
                    needs[name].append(operand)
                elif operand in model.functions:
                    needs[name] += [item for item in free_names(operand) if item in needs]
        kernels = {name for name, node in nodes.items() if is_kernel(node)} | {_START}
        talking = {name for name, node in nodes.items() if node in collectives}
        queue = _Queue({_START: [], **needs}, kernels, talking)
        wanted = [name for name in queue.order() if name in nodes and name in kernels]
        wanted = [name for name in wanted if not _casts_an_input(nodes[name], nodes)]
        return replace(graph, nodes=_with_all_nodes(wanted, nodes, needs, talking, waits))

    functions = {name: ordered(graph) for name, graph in model.functions.items()}
    return DeviceOrder(replace(model, main=ordered(model.main), functions=functions), waits)


def _operands(graph: Graph) -> Iterator[tuple[str, tuple[str, ...]]]:
    for node in graph.nodes:
        yield node.name, (node.callee, *node.inputs) if node.callee else node.inputs
    yield _END, (graph.output,)


def _casts_an_input(node: Node, nodes: dict[str, Node]) -> bool:
    """The back end delays such a Cast, which is mostly that of a parameter, until it is needed."""
    if node.op != "Cast":
        return False
    source = nodes.get(node.inputs[0])
    while source and source.op in ("Load", "Depend"):
        source = nodes.get(source.inputs[0])
    return source is None


def _with_all_nodes(
    kernels: list[str],
    nodes: dict[str, Node],
    needs: dict[str, list[str]],
    collectives: set[str],
    waits: dict[Node, list[Node]],
) -> tuple[Node, ...]:
    """Puts each node that is left just before the first kernel that needs it, and fills `waits`."""
    placed: dict[str, Node] = {}
    running = set(collectives)
    for kernel in (*kernels, *nodes):
        stack, awaited = [kernel], []
        while stack:
            name = stack[-1]
            if name in placed or name not in nodes:
                stack.pop()
            elif missing := [item for item in needs[name] if item in nodes and item not in placed]:
                stack += reversed(missing)
            else:
                placed[name] = nodes[stack.pop()]
                awaited += [nodes[item] for item in dict.fromkeys(needs[name]) if item in running]
                running.difference_update(needs[name])
                if awaited and is_kernel(nodes[name]):
                    waits[nodes[name]], awaited = awaited, []
    return tuple(placed.values())


class _Queue:
    """Breadth first, but a chain runs on, and the users of a collective come as late as they can.

    `needs` lists each name after all that it needs.
    """

    def __init__(self, needs: dict[str, list[str]], kernels: set[str], talking: set[str]) -> None:
        self._kernels, self._collectives = kernels, talking
        self._needs: dict[str, list[str]] = {}
        for name, operands in needs.items():  # what no kernel leads to takes no part
            kept = [operand for operand in operands if operand in self._needs]
            if kept or name in kernels or name == _END:
                self._needs[name] = kept
        self._users: dict[str, list[str]] = {_END: []}
        reached = [_END]
        for name in reached:  # it grows
            for operand in self._needs[name]:
                if operand not in self._users:
                    reached.append(operand)
                self._users.setdefault(operand, []).append(name)
        self._missing = {name: len(self._needs[name]) for name in reached}

    def order(self) -> Iterator[str]:
        sources = self._hold_back_sources()
        normal: deque[str] = deque()
        urgent: deque[str] = deque()
        in_flight: deque[str] = deque()
        while sources or in_flight:
            if in_flight:
                self._release(in_flight.popleft(), urgent, collectives_first=False)
            else:
                normal.append(sources.pop())
            while queue := urgent or normal:
                yield (name := queue.popleft())
                if name in self._collectives:
                    in_flight.append(name)
                else:
                    self._release(name, queue, collectives_first=True)

    def _hold_back_sources(self) -> list[str]:
        """Makes a kernel that needs no other wait for one that runs shortly before its user.

        Returns those that are left to start with.
        """
        unvisited = {name: len(users) for name, users in self._users.items()}
        sources: list[str] = []
        kernels: deque[str] = deque()
        others = deque([_END])
        while queue := others or kernels:
            name = queue.popleft()
            for operand in reversed(self._needs[name]):
                unvisited[operand] -= 1
                if unvisited[operand]:
                    continue
                if operand not in self._kernels:
                    others.append(operand)
                    continue
                kernels.append(operand)
                if sources:
                    self._missing[sources[-1]] += 1
                    self._users[operand].append(sources.pop())
            if not self._needs[name]:
                sources.append(name)
        return sources

    def _release(self, name: str, queue: deque[str], *, collectives_first: bool) -> None:
        users, later = self._users[name], []
        for user in users:
            self._missing[user] -= 1
            if self._missing[user]:
                continue
            if user not in self._kernels or len(users) == 1:
                queue.appendleft(user)
            elif (user in self._collectives) == collectives_first:
                queue.append(user)
            else:
                later.append(user)
        queue.extend(later)
