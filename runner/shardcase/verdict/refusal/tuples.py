"""A layer with several outputs was passed where one of them was meant."""

import re
from collections.abc import Iterator
from dataclasses import replace

from shardcase.case.case import Case
from shardcase.problem import Keys
from shardcase.program.edits import one_then_all, with_first_outputs, with_layer
from shardcase.program.model import Layer, Ref, refs
from shardcase.program.paths import cell_of, layers_by_path
from shardcase.program.strategies import is_tensor_list
from shardcase.protocol.answers import Refusal
from shardcase.verdict.refusal.diagnosis import Diagnosis, Edit
from shardcase.verdict.refusal.site import Site
from shardcase.words import listed_names, written

_GOT_A_TUPLE = re.compile(r"Tuple\[Tensor|AbstractTuple|'[Tt]uple' object")
# Python's operators try to make a tensor of a tuple, which fails in one of these ways.
_STACKED_A_TUPLE = re.compile(r"For '?Stack|Side effect is undetectable")


def tuple_diagnoses(case: Case, site: Site | None, reason: str) -> Iterator[Diagnosis]:
    """Finds the layer that got a tuple. For a method or an `expr`, MindSpore may not name it."""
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
    """Guesses that a tuple among the net's outputs is the cause. An unused layer can give one."""
    main = case.program.main
    several = {path for path, plan in refusal.layers.items() if len(plan.outputs) > 1}
    tuples = [ref for ref in main.outputs if ref.name in several and not ref.index]
    if tuples and len(main.outputs) > 1:
        outputs = tuple(Ref(ref.name, (0,)) if ref in tuples else ref for ref in main.outputs)
        edited = replace(case.program, main=replace(main, outputs=outputs))
        names = listed_names(tuples)
        message = f"MindSpore refuses the tuple from {names} as one of several outputs of the net"
        edit = Edit(edited, f"try `outputs: {written(outputs)}`")
        yield Diagnosis(message, keys=("outputs",), guess=True, edits=[edit])


def _in_layer(case: Case, path: str, layer: Layer, said: bool) -> Iterator[Diagnosis]:
    """Blames the layer's arguments. `said` is whether MindSpore says that it got a tuple."""
    program = case.program
    cell = cell_of(program, layer)
    # A tuple can also come in from the layer that uses a cell.
    sources = {*cell.layers, *(() if cell is program.main else cell.inputs)}
    results = [ref for ref in dict.fromkeys(refs(layer.args)) if ref.name in sources]
    lists_tensors = any(map(is_tensor_list, layer.args))
    sure = said and layer.kind == "op" and len(results) == 1 and not lists_tensors
    for chosen in one_then_all(results):
        names = listed_names(chosen)
        message = f"layer `{path}` needs one tensor, but gets a tuple of outputs from {names}"
        fix = f"write {listed_names(f'{ref}.0' for ref in chosen)} for the first output"
        args = tuple(with_first_outputs(argument, chosen) for argument in layer.args)
        edit = Edit(with_layer(program, layer, replace(layer, args=args)), fix)
        at = [index for index, argument in enumerate(layer.args) if argument == chosen[0]]
        keys: Keys = ("expr",) if layer.kind == "expr" else ("args", *at[:1])
        yield Diagnosis(message, path, keys, fix, guess=not sure, edits=[edit])
