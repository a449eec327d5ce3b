"""The most memory in use at each kind of kernel, under names that don't depend on a net's depth."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from shardcase.graph.execution import DeviceRun, Kernel, in_optimizer
from shardcase.graph.nodes import Node
from shardcase.graph.scopes import Scopes
from shardcase.program.paths import for_every_copy
from shardcase.protocol.costs import HighPoints

_NUMBER = re.compile(r"\d+")


def high_points(
    run: DeviceRun, scopes: Scopes, even: Sequence[int], worst: Sequence[int]
) -> HighPoints:
    """`even` and `worst` have the bytes in use at each kernel, under the two loads."""

    @cache
    def layer_of(scope: str) -> str:
        """All that is inside any copy of a layer counts as one."""
        return "".join(for_every_copy(scopes.path(scope) or "").partition("*")[:2])

    places: dict[Kernel, list[int]] = defaultdict(list)
    for place, kernel in enumerate(event for event in run.events if isinstance(event, Kernel)):
        places[kernel].append(place)
    kinds: dict[tuple[str, object], list[int]] = defaultdict(list)
    for kernel, found in places.items():
        node = kernel.node
        section = f"{_phase(node)} {layer_of(node.scope.rpartition('/')[0])}"
        kinds[section, (_NUMBER.sub("", node.scope), node.type)] += found
    points: HighPoints = {}
    for (section, kind), found in kinds.items():
        highest = max(map(even.__getitem__, found)), max(map(worst.__getitem__, found))
        points.setdefault(section, {})[f"{zlib.crc32(repr(kind).encode()):x}"] = highest
    return points


def _phase(node: Node) -> str:
    if in_optimizer(node):
        return "update"
    return "backward" if node.backward or node.runs_again else "forward"
