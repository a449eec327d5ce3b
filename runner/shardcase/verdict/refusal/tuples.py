"""A layer with several outputs was passed where one of them was meant."""

import re
from collections.abc import Iterator
from dataclasses import replace

from shardcase.case.case import Case
from shardcase.problem import Keys
from shardcase.program.edits import one_then_all, with_first_outputs
from shardcase.program.model import Layer, ListOf, Ref, refs
from shardcase.program.paths import cell_of, layers_by_path
from shardcase.protocol.answers import Refusal
from shardcase.verdict.refusal.diagnosis import Diagnosis, Edit
from shardcase.verdict.refusal.site import Site
from shardcase.verdict.search_modes import with_layer
from shardcase.words import listed, written

_GOT_A_TUPLE = re.compile(r"Tuple\[Tensor|AbstractTuple|'[Tt]uple' object")
_STACKED_A_TUPLE = re.compile(r"For '?Stack")  # how Python's operators make a tensor of a tuple


def tuple_diagnoses(case: Case, site: Site | None, reason: str) -> Iterator[Diagnosis]:
    """For a method or an `expr`, MindSpore's traceback may lead to no layer."""
    said = _GOT_A_TUPLE.search(reason)
    if site and said:
        yield from _in_layer(case, site.path, site.layer, said=True)
        return
    method = re.search(r"has no attribute '(\w+)'", reason) if said else None
    for path, layer in layers_by_path(case.program).items():
        calls_it = method and layer.target == f"Tensor.{method[1]}"
        stacks = layer.kind == "expr" and _STACKED_A_TUPLE.search(reason)
        if (calls_it or stacks) and (site is None or site.path == path):
            yield from _in_layer(case, path, layer, said=False)


def nested_outputs(case: Case, refusal: Refusal) -> Iterator[Diagnosis]:
    """A layer that nothing uses is an output of the net, with all of its own outputs."""
    main = case.program.main
    several = {path for path, plan in refusal.layers.items() if len(plan.outputs) > 1}
    tuples = [ref for ref in main.outputs if ref.name in several and not ref.index]
    if tuples and len(main.outputs) > 1:
        outputs = tuple(Ref(ref.name, (0,)) if ref in tuples else ref for ref in main.outputs)
        edited = replace(case.program, main=replace(main, outputs=outputs))
        names = listed([f"`{ref}`" for ref in tuples])
        message = f"MindSpore refuses the tuple from {names} as one of several outputs of the net"
        edit = Edit(edited, f"try `outputs: {written(outputs)}`")
        yield Diagnosis(message, ("outputs",), guess=True, edits=[edit])


def _in_layer(case: Case, path: str, layer: Layer, said: bool) -> Iterator[Diagnosis]:
    """`said`: MindSpore says that this layer got a tuple."""
    program = case.program
    cell = cell_of(program, layer)
    # A tuple can also come in from the layer that uses a cell.
    sources = {*cell.layers, *(() if cell is program.main else cell.inputs)}
    results = [ref for ref in dict.fromkeys(refs(layer.args)) if ref.name in sources]
    lists_tensors = any(isinstance(a, tuple | ListOf) and any(refs(a)) for a in layer.args)
    sure = said and layer.kind == "op" and len(results) == 1 and not lists_tensors
    for chosen in one_then_all(results):
        names = listed([f"`{ref}`" for ref in chosen])
        message = f"layer `{path}` needs one tensor, but gets a tuple of outputs from {names}"
        fix = f"write {listed([f'`{ref}.0`' for ref in chosen])} for the first output"
        args = tuple(with_first_outputs(argument, chosen) for argument in layer.args)
        edit = Edit(with_layer(program, layer, args=args), fix)
        at = [index for index, argument in enumerate(layer.args) if argument == chosen[0]]
        keys: Keys = ("expr",) if layer.kind == "expr" else ("args", *at[:1])
        yield Diagnosis(
            message, (*case.source.layer_keys(path), *keys), fix, guess=not sure, edits=[edit]
        )
