"""The net of a case's `layers`, as a subject."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mindspore.nn.utils import no_init_parameters

from shardcase.engine.errors import Refused, refusals
from shardcase.engine.subjects.layers.cells import OPERATOR, Builder
from shardcase.engine.subjects.layers.names import check_names
from shardcase.engine.subjects.layers.rank_setup import apply_settings, arguments, context_keywords
from shardcase.engine.subjects.layers.wrappers import check_sens_input, wrapped
from shardcase.engine.subjects.subject import Frames, NamedCell, Subject
from shardcase.engine.virtual import devices, host
from shardcase.graph.scopes import LayerCode
from shardcase.program.dataset import tensor_inputs
from shardcase.program.model import Layer, Operation, Program, Value


@dataclass(frozen=True, kw_only=True)
class BuiltNet(Subject):
    written: Mapping[str, Layer]
    """What each layer was built from."""
    written_parameters: Collection[str]
    """The parameters under `params`, and not those inside `nn` or `import` layers."""


def build_for_rank(program: Program, rank: int) -> BuiltNet:
    """Makes this process that rank, and builds the net. Raises Refused or ProgramError."""
    if program.imports_code:  # such a program has a worker to itself
        host.start()
    check_names(program)  # first, so that a mistake in the case never counts as a refusal
    with refusals(rank):
        devices.become(rank, context_keywords(program), program.soc)
    try:
        with no_init_parameters():
            return build(program)
    except Refused as refused:
        raise Refused(replace(refused.refusal, rank=rank)) from refused


def build(program: Program, with_data: bool = False) -> BuiltNet:
    """Builds the step. Call it after the names are checked and the parallel context is set.

    Raises ProgramError or Refused. Parameters take memory only if `with_data` is true.
    """
    given = arguments(program)
    with refusals():
        apply_settings(program)
    if program.sens == "input":
        check_sens_input(program.main)
    builder = Builder(program, with_data)
    main = builder.main()
    with refusals():
        step = wrapped(main, program)
    return BuiltNet(
        step=step,
        arguments=given,
        inputs=list(tensor_inputs(program)),
        layers={path: _named(builder.written[path], cell) for path, cell in builder.cells.items()},
        parameters=builder.parameters,
        aliases=builder.aliases,
        lazy_layers=builder.lazy_layers,
        layer_at=partial(_layer_at, builder),
        written=builder.written,
        written_parameters=builder.written_parameters,
    )


def _named(layer: Layer, cell: Any) -> NamedCell:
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


def _layer_at(builder: Builder, frames: Frames) -> str | None:
    """Follows a traceback through the generated files, which have one line for each layer."""
    layer, cell, called = None, "", True
    for file, line in frames:
        source = builder.sources.get(cell)
        if source is None:
            break
        if file != source.file:
            called = True
        elif called and line in source.layers:
            layer, called = source.layers[line], False
            cell = builder.aliases.get(layer, layer)
    return layer
