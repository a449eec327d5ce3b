"""The peak of a rank's memory in one step, and what it is made of."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np

from shardcase.graph.back_end import allocated, is_kernel, tensor_bytes, why_unsized
from shardcase.graph.execution import LOOP, Allocation, Buffer, DeviceRun, in_optimizer
from shardcase.graph.high_points import high_points
from shardcase.graph.nodes import ACCUMULATED, Model, Node, TensorType, tensor_types
from shardcase.graph.scopes import Scopes
from shardcase.program.paths import for_every_copy, longest_prefix
from shardcase.protocol.costs import (
    MEMORY_PARTS,
    UNEVEN_LOAD,
    HighPoints,
    LiveTensors,
    Memory,
    MemoryPart,
)

_LARGEST = 8
_CURVE_POINTS = 60


def held_buffers(model: Model, scopes: Scopes, inputs: Sequence[str]) -> dict[str, Buffer]:
    """The inputs and parameters, by their names in the graph. They stay for the whole step."""
    held = {}
    for index, item in enumerate(model.main.inputs):
        name = inputs[index] if index < len(inputs) else None
        for place, tensor in enumerate(tensor_types(item.type)):
            allocation = Allocation(tensor, tensor_bytes(tensor), "Input", name)
            held[item.name + "+" * place] = Buffer(allocation, "other", stays=True)
    parts = _parts_of_parameters(model, scopes)
    for key, weight in model.used_parameters.items():
        tensor = TensorType(weight.shape, weight.dtype)
        path = scopes.parameters.get(weight.name)
        path = path or scopes.parameters.get(weight.name.partition(".")[2], weight.name)
        allocation = Allocation(tensor, tensor_bytes(tensor), "Parameter", path)
        held[key] = Buffer(allocation, parts[key], is_weight=True, stays=True)
    return held


def _parts_of_parameters(model: Model, scopes: Scopes) -> dict[str, MemoryPart]:
    """An optimizer names its state after the parameter, as in `adam_m.w`."""
    names = {weight.name for weight in model.parameters.values()}
    keys = {key: key for key in model.parameters}
    outside_optimizer: set[str] = set()
    for node in model.nodes.values():
        if node.op in ("Load", "Depend") and node.inputs[0] in keys:
            keys[node.name] = keys[node.inputs[0]]
        elif (is_kernel(node) or node.op == "Partial") and not in_optimizer(node):
            outside_optimizer.update(keys[name] for name in node.inputs if name in keys)
    parts: dict[str, MemoryPart] = {}
    for key, weight in model.parameters.items():
        is_copy, is_named = weight.name.partition(".")[2] in names, weight.name in scopes.parameters
        if weight.name.startswith(ACCUMULATED):
            parts[key] = "gradients"
        elif key in outside_optimizer:
            parts[key] = "optimizer" if is_copy and not is_named else "parameters"
        else:
            parts[key] = "optimizer" if is_copy or not is_named else "parameters"
    return parts


def peak_memory(
    run: DeviceRun, scopes: Scopes, growth: Mapping[str, int]
) -> tuple[Memory, HighPoints]:
    """`growth` is that of an EvenLoad."""
    changes = {part: [0] * (run.length + 2) for part in MEMORY_PARTS}
    unsized: dict[Allocation, None] = {}
    for buffer in run.buffers:
        if buffer.stays:
            buffer.last = run.length
        if buffer.allocation.bytes is None:
            unsized[buffer.allocation] = None
        else:
            size = allocated(buffer.allocation.bytes)
            changes[buffer.part][buffer.first] += size
            changes[buffer.part][buffer.last + 1] -= size
    moments = list(zip(*(accumulate(changes[part][:-1]) for part in MEMORY_PARTS), strict=True))
    totals = list(map(sum, moments))
    peak = totals.index(max(totals))
    why_unknown = "; ".join(dict.fromkeys(_reasons(run, list(unsized))))
    loads = _totals_by_load(run, totals, {} if why_unknown else growth)
    worst = loads[max(loads)]
    by_load: tuple[tuple[int, int], ...] = ()
    if max(worst) > totals[peak]:  # or else the peak is where the load does not matter
        by_load = tuple((load, max(in_use)) for load, in_use in loads.items())
        why_unknown = UNEVEN_LOAD
    alive = [buffer for buffer in run.buffers if buffer.first <= peak <= buffer.last]
    width = -(-len(totals) // _CURVE_POINTS)
    highest = (
        max(range(start, min(start + width, len(totals))), key=totals.__getitem__)
        for start in range(0, len(totals), width)
    )
    parameters, optimizer, gradients, activations, other = moments[peak]
    memory = Memory(
        None if why_unknown else totals[peak],
        parameters,
        optimizer,
        gradients,
        activations,
        other,
        largest=_largest(alive, scopes),
        curve=tuple(moments[index] for index in highest),
        why_unknown=why_unknown,
        by_load=by_load,
    )
    return memory, high_points(run, scopes, totals, worst)


def _totals_by_load(
    run: DeviceRun, totals: list[int], growth: Mapping[str, int]
) -> dict[int, list[int]]:
    """The bytes in use at each kernel, for some multiples of the even load, up to the worst."""
    changes: dict[int, list[int]] = defaultdict(lambda: [0] * (len(totals) + 1))
    for buffer in run.buffers if growth else ():
        origin = buffer.allocation.origin
        if isinstance(origin, Node) and (most := growth.get(origin.name, 1)) > 1:
            size = allocated(buffer.allocation.bytes or 0)
            changes[most][buffer.first] += size
            changes[most][buffer.last + 1] -= size
    if not changes:
        return {1: totals}
    growing = {most: np.cumsum(steps[:-1]) for most, steps in changes.items()}
    even, worst = np.array(totals), max(growing)
    return {
        load: (even + sum((min(load, n) - 1) * part for n, part in growing.items())).tolist()
        for load in sorted({*growing, *(2**power for power in range(worst.bit_length()))})
    }


def _reasons(run: DeviceRun, unsized: list[Allocation]) -> Iterator[str]:
    if run.has_loops:
        yield LOOP
    for allocation in unsized:
        yield why_unsized(allocation.tensor)


def _largest(alive: list[Buffer], scopes: Scopes) -> tuple[LiveTensors, ...]:
    """The same tensor of all copies of a layer, and of all micro-batches, is one entry."""
    counts = Counter((buffer.allocation, buffer.part) for buffer in alive)
    groups: dict[tuple[MemoryPart, str, str, TensorType], Counter[str]] = defaultdict(Counter)
    sizes: Counter[tuple[MemoryPart, str, str, TensorType]] = Counter()
    for (allocation, part), count in counts.items():
        layer = _layer(allocation.origin, scopes)
        key = part, for_every_copy(layer), allocation.op, allocation.tensor
        groups[key][layer] += count
        sizes[key] += count * allocated(allocation.bytes or 0)
    found = []
    for key, size in sizes.most_common(_LARGEST):
        (part, pattern, op, tensor), layers = key, groups[key]
        layer = pattern if len(layers) > 1 else next(iter(layers))
        if size:
            found.append(
                LiveTensors(
                    size, layers.total(), part, layer or None, op, tensor.shape, tensor.dtype
                )
            )
    return tuple(found)


def _layer(origin: Node | str | None, scopes: Scopes) -> str:
    if not isinstance(origin, Node):
        return origin or ""
    path = scopes.path(origin.scope, origin.instance_name)
    if path is None:
        return ""
    path = scopes.primitive(path, origin.instance_name)
    # The copies of a `lazy_inline` cell share one graph, which has the names of the first.
    shared = scopes.lazy.get(longest_prefix(path, scopes.lazy) or "")
    paths = [scopes.in_copy(path, copy) for copy, key in scopes.lazy.items() if key == shared]
    if len(paths) < 2:
        return path
    return " or ".join(dict.fromkeys(map(for_every_copy, paths)))
