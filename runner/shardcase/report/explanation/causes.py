"""Why a collective is there, in words. Its role, layer and source come from the final graph."""

from shardcase.program.model import Shape
from shardcase.program.paths import for_every_copy
from shardcase.protocol.plan import ANY_PART, Collective
from shardcase.report.explanation.placement import Placement
from shardcase.report.notation import nested
from shardcase.words import listed

_IN_BACKWARD_PASS = "the backward pass runs it for this code"


def cause(collective: Collective, rank: int, placement: Placement) -> str:
    if collective.possible_layers:
        names = listed([_possible(path) for path in collective.possible_layers], last="or")
        return f"it is for {names}; the graph does not tell which"
    if collective.uncounted == "unknown_operator":
        return "it communicates, but shardcase does not know which collectives a device runs for it"
    if collective.role == "written" and placement.net.is_code:
        return "the code calls it" if collective.direction == "forward" else _IN_BACKWARD_PASS
    if not collective.layer and placement.net.is_code:
        return "the graph does not show which Cell it is for"
    if not collective.layer:
        return "MindSpore adds it to the step, outside the layers"
    path, backward = collective.layer, collective.direction == "backward"
    name, gradient_of = _name(path), "the gradient of " if backward else ""
    match collective.role:
        case "redistribution":
            return _redistribution(collective, path, placement)
        case "output" if backward:
            return f"the backward counterpart of gathering {name} as the net's output"
        case "output":
            wanted = "whole" if collective.op == "AllGather" else "in another layout"
            left_as = _split_in_words(split) if (split := placement.output_split(path)) else "split"
            return f"{name} leaves its output {left_as}; the net returns it {wanted}"
        case "partial_result" if backward:
            return f"the backward counterpart of joining the partial results of {name}"
        case "partial_result":
            return f"{name} splits a dimension that it reduces, so each rank has a partial result"
        case "gradient":
            return _gradient(path, placement)
        case "parallel_optimizer":
            return _parallel_optimizer(collective.op, _parameter(path, placement))
        case "pipeline":
            return _pipeline(collective, rank, placement)
        case "operator" if "Neighbor" in collective.op:
            return f"{name} reaches across the borders of its slice, into its neighbours'"
        case "operator":
            return f"under this strategy, {gradient_of}{name} needs data from these ranks"
        case "written":
            return f"it is {gradient_of}the layer {name} itself, as the case writes it"
    return f"the compiler adds it for {name}"


def _possible(path: str) -> str:
    layer = path.removesuffix(ANY_PART)
    return f"`{layer}`" if layer == path else f"a Cell of `{layer}`"


def _name(path: str | None, seen_from: str | None = None) -> str:
    """The path relative to `seen_from`, so that the copies of a block get the same sentence."""
    parts, here = (path or "").split("."), (seen_from or path or "").split(".")
    if parts[1:] and parts[-1].isdecimal():  # a copy of a layer that is repeated itself
        return f"`{for_every_copy('.'.join(parts[-2:]))}`"
    while parts[1:] and here[1:] and parts[0] == here[0]:
        parts, here = parts[1:], here[1:]
    if parts[1:] and parts[0].isdecimal() and here[0].isdecimal():
        return f"`{'.'.join(parts[1:])}` of the copy before"
    return f"`{'.'.join(parts)}`"


def _split_in_words(split: Shape) -> str:
    return f"split {nested(split)}" if any(count > 1 for count in split) else "whole"


def _redistribution(collective: Collective, path: str, placement: Placement) -> str:
    path = placement.flat.operators_meant.get((path, collective.line), path)
    source = placement.producer(collective) or _only_producer(path, placement)
    name = _name(source, path) if source else "an operand"
    if collective.direction == "backward":
        return f"the backward counterpart of moving {name} to {_name(path)}"
    operands = placement.operands_from(path, source) if source else []
    wanted = {placement.input_split(path, index) for index, _ in operands}
    wants = wanted.pop() if len(wanted) == 1 else None
    has = placement.output_split(source, operands[0][1] if operands else 0) if source else None
    tensor = placement.flat.tensors.get(source or "")
    if tensor and tensor.kind == "input":
        left = f"input {name} arrives as `dataset_strategy` splits it"
    elif tensor:
        left = f"{name} is stored as another layer wants it"
    elif has is not None:
        left = f"{name} leaves its output {_split_in_words(has)}"
    else:
        left = f"{name} {'leaves its output' if source else 'arrives'} in a layout of its own"
    if wants is None:
        right = "another layout"
    else:
        right = "the same split, but on other ranks" if wants == has else nested(wants)
    return f"{left}; {_name(path)} wants {right}"


def _only_producer(path: str, placement: Placement) -> str | None:
    """The one layer that feeds this one. A stage's graph does not name layers of other stages."""
    layer = placement.flat.layers.get(path)
    sources = {use.source for use in layer.uses} if layer else set()
    producers = [source for source in sources if source in placement.flat.layers]
    return producers[0] if len(producers) == 1 else None


def _parameter(path: str, placement: Placement) -> str:
    """A parameter's name. Inside an `nn` or `import` layer, that is its path in the layer."""
    owner = None if path in placement.flat.tensors else placement.flat.owner(path)
    return _name(path, f"{owner}." if owner and owner != path else None)


def _gradient(path: str, placement: Placement) -> str:
    name = _parameter(path, placement)
    if path in placement.flat.layers:
        name = f"an operand of {name}"
    return f"these ranks hold the same slice of {name}, so they add up its gradient"


def _parallel_optimizer(op: str, parameter: str) -> str:
    then = "the layer needs all parts" if op == "AllGather" else "each needs its gradient"
    return f"the parallel optimizer keeps a part of {parameter} on each of these ranks; {then}"


def _pipeline(collective: Collective, rank: int, placement: Placement) -> str:
    stage = placement.stage_of_peer(collective, rank)
    name, forward = _name(collective.layer), collective.direction == "forward"
    if collective.op == "Send":
        sent = f"the value of {name}" if forward else f"a gradient from {name}"
        return f"{sent} goes to stage {stage}"
    return f"{name} gets {'an operand' if forward else 'a gradient'} from stage {stage}"
