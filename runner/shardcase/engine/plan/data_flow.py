"""Which layers feed which, read from the dump before sharding."""

from collections.abc import Mapping, Sequence

from shardcase.engine.plan.dump import DumpedNode


def sources_of(named: Mapping[str, Sequence[DumpedNode]]) -> dict[str, tuple[str, ...]]:
    """For each path, the nearest named operators whose tensors its first node takes.

    A plan describes only the first node of each name, so the way leads through all other nodes.
    """
    paths = {id(nodes[0]): path for path, nodes in named.items()}
    return {path: _nearest(nodes[0], paths) for path, nodes in named.items()}


def _nearest(start: DumpedNode, paths: Mapping[int, str]) -> tuple[str, ...]:
    found, seen = [], set()
    waiting = list(reversed(start.operand_nodes))
    while waiting:
        node = waiting.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if id(node) in paths:
            found.append(paths[id(node)])
        elif node.op == "Depend":  # its other operand only sets an order
            waiting += node.operand_nodes[:1]
        elif node.outputs:
            waiting += reversed(node.operand_nodes)
    return tuple(found)
