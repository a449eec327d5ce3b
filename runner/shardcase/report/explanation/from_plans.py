"""The net of a script or a config. No YAML describes it, so it is put together from its plans."""

from collections.abc import Iterator, Mapping, Sequence

from shardcase.program.paths import prefixes
from shardcase.protocol.plan import LayerPlan, Plan
from shardcase.report.explanation.flat import FlatLayer, FlatNet, UsedValue
from shardcase.report.net import NetLayer, NetTensor


def net_from_plans(plans: Sequence[Plan]) -> FlatNet:
    """Each operator is a layer. So is a Cell whose collective fits none of its operators."""
    operators: dict[str, LayerPlan] = {}
    flat = FlatNet()
    for plan in plans:
        operators |= {path: each for path, each in plan.layers.items() if path not in operators}
        flat.tensors |= dict.fromkeys(plan.slices, NetTensor("param"))
    for path in _in_order_of_evaluation(operators):
        operator = operators[path]
        taken = [source for source in operator.sources if source in flat.layers]
        for operand in operator.inputs:
            if operand.parameter:
                flat.tensors[operand.parameter] = NetTensor("param", operand.shape, operand.dtype)
                taken.append(operand.parameter)
        _add(flat, path, NetLayer("op", operator.op), taken)

    in_cells: dict[str, list[str]] = {}
    for path in flat.layers:
        for cell in prefixes(path.rpartition(".")[0]):
            in_cells.setdefault(cell, []).append(path)
    last_inside = {cell: paths[-1] for cell, paths in in_cells.items()}
    collectives = [each for plan in plans for each in plan.communication]
    for path, line in dict.fromkeys((each.layer, each.line) for each in collectives if each.layer):
        if path in operators or path in flat.first_users:
            continue
        inside = in_cells.get(path, [])
        meant = [each for each in inside if line and operators[each].line == line] or inside
        if len(meant) == 1:
            flat.operators_meant[path, line] = meant[0]
            continue
        # No operator takes such a parameter as it is, so it is shown with the Cell that holds it.
        cell, held = (path.rpartition(".")[0], [path]) if path in flat.tensors else (path, [])
        if cell in flat.layers:
            layer = flat.layers[cell]
            _add(flat, cell, layer.written, [*(use.source for use in layer.uses), *held])
        elif cell:
            inside = [last_inside[cell]] if cell in last_inside else []
            _add(flat, cell, NetLayer("cell", "Cell"), [*inside, *held])
    # A Cell comes right after its last operator. The sort keeps operators before such Cells.
    places = {path: n for n, path in enumerate(flat.layers)}
    places |= {x: places[last_inside[x]] for x in places if x in last_inside and x not in operators}
    flat.layers = {path: flat.layers[path] for path in sorted(places, key=places.__getitem__)}
    gathered = (
        flat.operators_meant.get((each.layer, each.line), each.layer)
        for each in collectives
        if each.role == "output"
    )
    flat.outputs = tuple(path for path in dict.fromkeys(gathered) if path and path in flat.layers)
    return flat


def _add(flat: FlatNet, path: str, layer: NetLayer, taken: Sequence[str]) -> None:
    flat.layers[path] = FlatLayer(layer, tuple((UsedValue(each, each),) for each in taken))
    for source in taken:
        flat.first_users.setdefault(source, path)


def _in_order_of_evaluation(operators: Mapping[str, LayerPlan]) -> Iterator[str]:
    """Each operator after its sources, and otherwise in the plan's order."""
    entered: set[str] = set()
    for start in operators:
        waiting = [(start, False)]
        while waiting:
            path, ready = waiting.pop()
            if ready:
                yield path
            elif path in operators and path not in entered:
                entered.add(path)
                waiting.append((path, True))
                waiting += [(source, False) for source in reversed(operators[path].sources)]
