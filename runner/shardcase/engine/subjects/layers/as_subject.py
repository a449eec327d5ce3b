"""The net of a case's `layers`, as a subject."""

from dataclasses import replace
from functools import partial

from mindspore.nn.utils import no_init_parameters

from shardcase.engine.errors import Refused, refusals
from shardcase.engine.subjects.layers import BuiltNet, arguments, build, context_keywords
from shardcase.engine.subjects.layers.cells import OPERATOR, BuiltLayer, Parts
from shardcase.engine.subjects.layers.names import check_names
from shardcase.engine.subjects.subject import Frames, NamedCell, Subject
from shardcase.engine.virtual import devices
from shardcase.graph.scopes import LayerCode
from shardcase.program.model import Operation, Program, Tensor, Value


def build_for_rank(program: Program, rank: int) -> tuple[Subject, BuiltNet]:
    """Makes this process that rank, and builds the net. Raises Refused or ProgramError."""
    check_names(program)  # first, so that a mistake in the case never counts as a refusal
    with refusals(rank):
        devices.become(rank, context_keywords(program), program.soc)
    given = arguments(program)
    try:
        with no_init_parameters():
            net = build(program)
    except Refused as refused:
        raise Refused(replace(refused.refusal, rank=rank)) from refused
    return as_subject(program, net, given), net


def as_subject(program: Program, net: BuiltNet, given: list[object]) -> Subject:
    """`given` are the step's arguments."""
    return Subject(
        step=net.step,
        arguments=given,
        inputs=[name for name, item in program.inputs.items() if isinstance(item, Tensor)],
        layers={path: _named_cell(built) for path, built in net.parts.layers.items()},
        parameters=net.parts.parameters,
        aliases=net.parts.aliases,
        lazy_layers=net.parts.inlined_lazily,
        layer_at=partial(_layer_at, net.parts),
    )


def _named_cell(built: BuiltLayer) -> NamedCell:
    layer, cell = built.layer, built.cell
    match layer.kind:
        case "op":
            code = LayerCode("operator", layer.target, OPERATOR, may_lose_scopes=False)
        case "expr":
            code = LayerCode("expression", layer.target, may_lose_scopes=_has_index(layer.args))
        case "fn":
            code = LayerCode("function", layer.target)
        case "cell":
            code = LayerCode("container", layer.target, may_lose_scopes=False)
        case _:
            return NamedCell(cell, LayerCode("tree", layer.target), tree=cell.inner)
    return NamedCell(cell, code)


def _has_index(value: Value) -> bool:
    if isinstance(value, Operation):
        return value.operator == "index" or _has_index(value.operands)
    return isinstance(value, tuple) and any(map(_has_index, value))


def _layer_at(parts: Parts, frames: Frames) -> str | None:
    """Follows a traceback through the generated files, which have one line for each layer."""
    layer, cell, called = None, "", True
    for file, line in frames:
        source = parts.sources.get(cell)
        if source is None:
            break
        if file != source.file:
            called = True
        elif called and line in source.layers:
            layer, called = source.layers[line], False
            cell = parts.aliases.get(layer, layer)
    return layer
