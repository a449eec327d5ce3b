"""Parts of a case that may be the cause when MindSpore names none.

Each is a guess. It is shown only if the case compiles once that part is changed.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields, replace

from shardcase.case.case import Case
from shardcase.problem import Keys
from shardcase.program.edits import one_then_all, with_cells, with_layer, with_layers, with_lazy_net
from shardcase.program.fields import default_of, step_keys
from shardcase.program.lowering import tied_parameters
from shardcase.program.model import Cell, Optimizer, Program
from shardcase.program.paths import all_cells, layers_by_path
from shardcase.program.strategies import is_flat, unsplit
from shardcase.verdict.refusal.diagnosis import Diagnosis, Edit
from shardcase.verdict.refusal.setting_rules import STAGES
from shardcase.verdict.refusal.site import Site
from shardcase.words import listed_names, written

_OTHER_OPTIMIZERS = ("AdamWeightDecay", "SGD")
# These say what the step is, so a case can't just drop them. `micro_batches` is tried last.
_ESSENTIAL_STEP_KEYS = ("step", "grad", "sens", "optimizer", "micro_batches")
_ESSENTIAL_SETTINGS = ("parallel_mode", "device_num", "pipeline_stages")


def suspects(case: Case, site: Site | None, reason: str) -> Iterator[Diagnosis]:
    """The guesses, the most likely first, because only a few trial compiles are made."""
    program = case.program
    yield from _optimizer_for_a_type(case, reason)
    yield from _lazy_cells(program)
    yield from _shared_parameters(program)
    yield from _split_layers(program, [site.path] if site else [])
    yield from _options(program)
    yield from _recomputed_layers(case)
    yield from _lazy_net(program)
    yield _suspect(program, *_optimizer_name(case), *_other_optimizers(program))
    yield from _split_layers(program, layers_by_path(program))


def _suspect(
    program: Program, what: str, keys: Keys, *edits: Edit, layer: str | None = None
) -> Diagnosis:
    where = "this pipeline" if program.stages > 1 else "this case"
    return Diagnosis(f"MindSpore refuses {what} in {where}", layer, keys, guess=True, edits=edits)


def _other_optimizers(program: Program) -> list[Edit]:
    return [
        Edit(replace(program, optimizer=Optimizer(name)), f"try `optimizer: {name}`")
        for name in _OTHER_OPTIMIZERS
        if program.step == "train" and name != (program.optimizer or Optimizer()).name
    ]


def _optimizer_name(case: Case) -> tuple[str, Keys]:
    name = (case.program.optimizer or Optimizer()).name
    if case.source.place(("optimizer",)) == case.source.place(()):  # it is not written
        return f"the default optimizer, {name},", ("step",)
    return f"the optimizer {name}", ("optimizer",)


def _optimizer_for_a_type(case: Case, reason: str) -> Iterator[Diagnosis]:
    if got := re.search(r"^TypeError.* but got:? (?:Ref\[)?Tensor[\[(](\w+)\W*$", reason):
        name, keys = _optimizer_name(case)
        message = f"{name} does not take the type {got[1].lower()}"
        yield Diagnosis(message, keys=keys, guess=True, edits=_other_optimizers(case.program))


def _lazy_cells(program: Program) -> Iterator[Diagnosis]:
    lazy = list(dict.fromkeys(cell.name for cell in program.cells.values() if cell.lazy_inline))
    for names in one_then_all(lazy):
        cells = {
            key: replace(cell, lazy_inline=False) if cell.name in names else cell
            for key, cell in program.cells.items()
        }
        without = replace(program, cells=cells)
        edits = [Edit(without, "the case compiles without it")]
        if not program.main.lazy_inline:
            fix = "remove it there, and write `lazy_inline: true` at the top level"
            edits.insert(0, Edit(with_lazy_net(without), fix))
        which = f"cell{'s' * (len(names) > 1)} {listed_names(names)}"
        keys = ("cells", names[0], "lazy_inline")
        yield _suspect(program, f"`lazy_inline` on {which}", keys, *edits)


def _lazy_net(program: Program) -> Iterator[Diagnosis]:
    if program.main.lazy_inline:
        edit = Edit(with_lazy_net(program, False), "the case compiles without it")
        yield _suspect(program, "`lazy_inline`", ("lazy_inline",), edit)
    elif program.stages > 1:
        edit = Edit(with_lazy_net(program), "write `lazy_inline: true` at the top level")
        message = "MindSpore refuses this pipeline without `lazy_inline`"
        yield Diagnosis(message, keys=STAGES, guess=True, edits=[edit])


def _shared_parameters(program: Program) -> Iterator[Diagnosis]:
    if program.stages == 1 or not program.parallel.get("enable_parallel_optimizer"):
        return
    shared = []
    for cell in all_cells(program):
        copies = ([layer] for layer in cell.layers.values() for _ in range(layer.repeat or 1))
        tied = tied_parameters(cell, copies)
        shared += [(cell.name, name) for name in cell.params if name in tied]
    for chosen in one_then_all(list(dict.fromkeys(shared))):
        names = listed_names(name for _, name in chosen)
        what = f"the parallel optimizer for {names}, which several layers share"
        cell_name, name = chosen[0]
        keys = (*(("cells", cell_name) if cell_name else ()), "params", name)
        edited = _without_parallel_optimizer(program, chosen)
        edit = Edit(edited, f"give {names} `parallel_optimizer: false`")
        yield _suspect(program, what + ",", keys, edit)


def _without_parallel_optimizer(program: Program, chosen: Collection[tuple[str, str]]) -> Program:
    def edited(cell: Cell) -> Cell:
        params = {
            name: replace(old, parallel_optimizer=False) if (cell.name, name) in chosen else old
            for name, old in cell.params.items()
        }
        return replace(cell, params=params)

    return with_cells(program, edited)


def _split_layers(program: Program, paths: Iterable[str]) -> Iterator[Diagnosis]:
    layers = layers_by_path(program)
    for path in paths:
        layer = layers[path]
        if layer.kind != "op" or not layer.strategy or not is_flat(layer.strategy):
            continue
        whole = unsplit(layer.strategy)
        edited = with_layer(program, layer, replace(layer, strategy=whole))
        edit = Edit(edited, f"the case compiles with {written(whole)}")
        what = f"the strategy {written(layer.strategy)} of layer `{path}`"
        yield _suspect(program, what, ("strategy",), edit, layer=path)


def _options(program: Program) -> Iterator[Diagnosis]:
    """One guess for each optional key of the case."""
    optional = {*step_keys(Program), "dataset_sink", "speed_up", "search"}
    without: dict[Keys, Program] = {
        (field.name,): replace(program, **{field.name: default_of(field)})
        for field in fields(Program)
        if field.name in optional and field.name not in _ESSENTIAL_STEP_KEYS
    }
    for key in program.parallel:
        if key not in _ESSENTIAL_SETTINGS:
            rest = {other: value for other, value in program.parallel.items() if other != key}
            without["parallel", key] = replace(program, parallel=rest)
    without["micro_batches",] = replace(program, micro_batches=None)
    for keys, edited in without.items():
        name = f"`{keys[-1]}`"
        yield _suspect(program, name, keys, Edit(edited, f"the case compiles without {name}"))


def _recomputed_layers(case: Case) -> Iterator[Diagnosis]:
    program = case.program
    if paths := [path for path, layer in layers_by_path(program).items() if layer.recompute]:
        places = {case.source.layer_keys(path) for path in paths}
        path, keys = (paths[0], ("recompute",)) if len(places) == 1 else (None, ())
        edited = with_layers(program, lambda layer: replace(layer, recompute=False))
        edit = Edit(edited, "the case compiles without it")
        yield _suspect(program, "`recompute`", keys, edit, layer=path)
