"""Why a collective is there, in words. Its role, layer and source come from the final graph."""

from collections.abc import Callable

from shardcase.protocol.plan import Collective
from shardcase.protocol.program import Shape
from shardcase.report.explanation.placement import Placement
from shardcase.report.notation import nested, without_copies


def cause(collective: Collective, rank: int, placement: Placement) -> str:
    rule = _RULES.get(collective.role, _other) if collective.layer else _other
    return rule(collective, rank, placement)


def _name(path: str | None, seen_from: str | None = None) -> str:
    """As its neighbours call it, so that the copies of a block get the same sentence."""
    parts, here = (path or "").split("."), (seen_from or path or "").split(".")
    while len(parts) > 1 and parts[0] == here[0] and len(here) > 1 and parts[1:2] != []:
        if len(parts) == 2 and parts[1].isdecimal():
            return f"`{without_copies('.'.join(parts))}`"
        parts, here = parts[1:], here[1:]
    if parts[1:] and parts[0].isdecimal() and here[0].isdecimal():
        return f"`{'.'.join(parts[1:])}` of the copy before"
    return f"`{'.'.join(parts)}`"


def _lying(split: Shape) -> str:
    return f"split {nested(split)}" if any(count > 1 for count in split) else "whole"


def _redistribution(collective: Collective, rank: int, placement: Placement) -> str:
    path, source = collective.layer or "", collective.source
    uses = [
        (index, use)
        for index, use in enumerate(placement.operands(path))
        if use and source in (use.source, None)
    ]
    wanted = {placement.input_split(path, index) for index, _ in uses}
    wants = wanted.pop() if len(wanted) == 1 else None
    has: Shape | None = None
    tensor = placement.flat.tensors.get(source or "")
    name = _name(source, path)
    if source is None:
        left = "an operand arrives in one layout"
    elif tensor and tensor.kind == "input":
        left = f"input {name} arrives as `dataset_strategy` splits it"
    elif tensor:
        left = f"{name} is stored as its first layer wants it"
    elif (has := placement.output_split(source, uses[0][1].output if uses else 0)) is not None:
        left = f"{name} leaves its output {_lying(has)}"
    else:
        left = f"{name} leaves its output in one layout"
    if wants is None:
        right = "another layout" if has is not None or tensor else "another"
    else:
        right = "the same split, but on other ranks" if wants == has else nested(wants)
    return _and_back(collective, f"{left}; {_name(path)} wants {right}")


def _and_back(collective: Collective, forward: str) -> str:
    return forward if collective.direction == "forward" else f"the way back of: {forward}"


def _output(collective: Collective, rank: int, placement: Placement) -> str:
    split = placement.output_split(collective.layer or "")
    left = f"{_name(collective.layer)} leaves its output {_lying(split) if split else 'split'}"
    wanted = "whole" if collective.op == "AllGather" else "in another layout"
    return _and_back(collective, f"{left}; the net returns it {wanted}")


def _partial_result(collective: Collective, rank: int, placement: Placement) -> str:
    return _and_back(
        collective,
        f"{_name(collective.layer)} splits a dimension that it reduces,"
        " so each of these ranks has only a partial result",
    )


def _gradient(collective: Collective, rank: int, placement: Placement) -> str:
    name = _name(collective.layer)
    if collective.layer in placement.flat.layers:
        name = f"an operand of {name}"
    return f"these ranks hold the same slice of {name}, so they add up its gradient"


def _parallel_optimizer(collective: Collective, rank: int, placement: Placement) -> str:
    then = (
        "the layer needs all parts" if collective.op == "AllGather" else "each needs its gradient"
    )
    return (
        f"the parallel optimizer keeps a part of {_name(collective.layer)}"
        f" on each of these ranks; {then}"
    )


def _pipeline(collective: Collective, rank: int, placement: Placement) -> str:
    stage = placement.stage(next((peer for peer in collective.ranks if peer != rank), rank))
    name, forward = _name(collective.layer), collective.direction == "forward"
    if collective.op == "Send":
        sent = f"the value of {name}" if forward else f"a gradient from {name}"
        return f"{sent} goes to stage {stage}"
    return f"{name} gets {'an operand' if forward else 'a gradient'} from stage {stage}"


def _operator(collective: Collective, rank: int, placement: Placement) -> str:
    need = "its neighbours' border rows and columns" if "Neighbor" in collective.op else "it"
    return _and_back(collective, f"the sharded form of {_name(collective.layer)} needs {need}")


def _written(collective: Collective, rank: int, placement: Placement) -> str:
    return _and_back(collective, f"the case writes it, as the layer {_name(collective.layer)}")


def _other(collective: Collective, rank: int, placement: Placement) -> str:
    if collective.layer:
        return f"the compiler adds it for {_name(collective.layer)}"
    return "MindSpore adds it to the step, outside the layers"


_RULES: dict[str, Callable[[Collective, int, Placement], str]] = {
    "redistribution": _redistribution,
    "output": _output,
    "partial_result": _partial_result,
    "gradient": _gradient,
    "parallel_optimizer": _parallel_optimizer,
    "pipeline": _pipeline,
    "operator": _operator,
    "written": _written,
}
