"""A whole script: what the case is, its Cells, its devices, its step, and what to print."""

import builtins
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shardcase.case.case import Case
from shardcase.convert.export import device_setup, script_body, snippets
from shardcase.convert.export.classes import Classes
from shardcase.convert.export.python import (
    WIDTH,
    ExportError,
    Identifiers,
    call,
    folded,
    keywords,
    source,
)
from shardcase.convert.export.tensors import is_dynamic
from shardcase.program.fields import changed_fields, step_keys
from shardcase.program.lowering import gathers_outputs
from shardcase.program.model import Call, Cell, Layer, Parameter, Program, Tensor
from shardcase.program.paths import all_cells, copy_path
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.lookup_job import Lookup
from shardcase.protocol.plan import LayerPlan, count_by_op
from shardcase.report.escape import defused, visible
from shardcase.verdict.result import Result

# The optional fields that a script can express. A case that uses any other field is refused, so
# that no script silently differs from its case.
_EXPORTED = {
    Program: "cells mode parallel soc training calls import_paths search dataset_sink speed_up "
    + " ".join(step_keys(Program)),
    Cell: "params consts shared lazy_inline name",
    Layer: "args attrs prim_attrs strategy out_strategy inner_strategies layout out_layout mesh "
    "stage recompute repeat to_float meshes parameter_plan parameter_layouts segment",
    Parameter: "name requires_grad parallel_optimizer comm_fusion",
    Tensor: "dtype init",
    Call: "grad sens",
}
_VARIABLES = {"Net", "Gradients", "net", "rank", "under_msrun", "devices", "optimizer", "inputs"}
_VARIABLES |= {"phase", "compiler", "model", "weight", "name", "strategy", "ranks", "attrs"}
_VARIABLES |= {"primitive", "file", "symbols", "show_numbers"}
_MOST_PROBLEMS, _LONGEST_PROBLEM = 3, 600

_SHOW = """\
phase, _ = _cell_graph_executor.compile(net, *inputs)
compiler = _cell_graph_executor._graph_executor
for name, strategy in compiler.get_strategy(phase).items():
    print("strategy", name, strategy)
model = ModelProto.FromString(compiler.get_func_graph_proto(phase, "mind_ir", False))
for weight in model.graph.parameter:
    print("slice", weight.name.rpartition(":")[2], list(weight.dims))
for primitive in model.primitives:
    attrs = {attr.name: attr for attr in primitive.attribute}
    if "group" in attrs and attrs["group"].s:
        ranks = attrs["group_rank_ids"].values if "group_rank_ids" in attrs else []
        print("collective", primitive.op_type, *[member.ints[0] for member in ranks])"""


@dataclass(frozen=True)
class Observed:
    """What a run of the case gave."""

    mindspore: str
    result: Result
    layers: Mapping[str, LayerPlan]
    rank: int
    """The rank that the script compiles if RANK_ID is not set."""


def script_of(case: Case, lookup: Lookup, observed: Observed, *, standalone: bool) -> str:
    program = case.program
    _check_fields(program)
    compiles = program.mode == "graph"
    numbers = _shows_numbers(program, observed)
    virtual = device_setup.virtual_devices() if standalone and compiles else ""
    taken = {*snippets.IN_CELLS, *_VARIABLES, *vars(builtins), *device_setup.defined_names(virtual)}
    names = Identifiers(taken)
    classes = Classes(program, lookup, names)
    if compiles:
        classes.add_main(unpacked=_gives_tuples(program, observed.layers))
        classes.texts += [script_body.gradient_class(program)] if program.step == "grad" else []
        start = [
            *device_setup.connection(program, observed.rank, standalone),
            *script_body.context(program, lookup),
        ]
        rest = ["net = Net()", *script_body.step(program, classes)]
        rest += [*script_body.inputs(program, names, from_whole=numbers), "", *_SHOW.split("\n")]
        if not (program.dataset_sink or any(map(is_dynamic, program.inputs.values()))):
            rest += ["if under_msrun:", '    print("result", net(*inputs))']
            rest += _numbers(case) if numbers else []
    else:
        start = ["ms.set_context(mode=ms.PYNATIVE_MODE)"]
        rest = script_body.calls(program, classes, names)
    own = ["\n".join(row for line in lines for row in folded(line)) for lines in classes.texts]
    rest = [*classes.instances, *rest]
    used = snippets.used_names("\n".join([*own, *rest]))
    seed = ["rng = np.random.default_rng(0)"] * ("rng" in used)
    main = "\n".join(row for line in (*start, "", *seed, *rest) for row in folded(line))
    helpers = [text for name, text in snippets.DEFINITIONS.items() if name in used]
    used = snippets.used_names("\n".join([*helpers, *own, main]))
    head = [_docstring(case, observed, standalone), "", *_imports(program, classes, used)]
    return "\n\n\n".join(filter(None, ["\n".join(head), *helpers, *own, virtual, main])) + "\n"


def _shows_numbers(program: Program, observed: Observed) -> bool:
    numerics = observed.result.numerics
    sharded = program.parallel.get("parallel_mode", "stand_alone") != "stand_alone"
    static = not any(map(is_dynamic, program.inputs.values()))
    return bool(numerics and numerics.wrong and sharded and static)


def _numbers(case: Case) -> list[str]:
    tolerance = vars(case.expect.numerics or Tolerance())
    settings = {"devices": case.program.device_num, "soc": case.program.soc}
    settings |= {name: value for name, value in tolerance.items() if value is not None}
    return [
        'elif find_spec("shardcase"):',
        "    # Runs this file as each rank and unsharded, and evaluates the graphs on the CPU.",
        "    from shardcase.convert.export import show_numbers",
        "",
        f"    {call('show_numbers', '__file__', *keywords(settings))}",
    ]


def _check_fields(program: Program) -> None:
    cells = all_cells(program)
    parts: list[Any] = [program, *cells, *program.calls, *program.inputs.values()]
    for cell in cells:
        parts += [*cell.layers.values(), *cell.params.values(), *cell.consts.values()]
    for part in (part for part in parts if type(part) in _EXPORTED):
        for name in changed_fields(part):
            if name not in _EXPORTED[type(part)].split():
                raise ExportError(f"a script can't say `{name}`; remove it from the case")


def _gives_tuples(program: Program, layers: Mapping[str, LayerPlan]) -> bool:
    """Whether an output that gets gathered may be all the outputs of one operator."""
    if not gathers_outputs(program):
        return False

    def whole(cell: Cell, prefix: str) -> bool:
        for ref in cell.outputs:
            layer = cell.layers.get(ref.name)
            if layer is None or (ref.index and layer.kind != "cell"):
                continue
            path = copy_path(prefix + ref.name, layer.repeat, -1)
            inside = (p for name, p in layers.items() if f"{name}.".startswith(f"{path}."))
            if layer.kind == "cell" and whole(program.cells[layer.target], f"{path}."):
                return True
            if layer.kind != "cell" and any(plan.gives_tuple for plan in inside):
                return True
        return False

    return not layers or whole(program.main, "")


def _imports(program: Program, classes: Classes, used: set[str]) -> Iterator[str]:
    users = {entry for entry in classes.imports if not entry[0].startswith("mindspore.")}
    yield from snippets.imports(used | ({"sys"} if users else set()), classes.imports - users)
    if users:
        yield from ("", f"sys.path[:0] = {source([*program.import_paths])}")
    for module, name, alias in sorted(users):
        yield f"from {module} import {name}" + (f" as {alias}" if alias != name else "")


def _docstring(case: Case, observed: Observed, standalone: bool) -> str:
    paragraphs = [f"{case.id}, exported by shardcase.", case.description]
    paragraphs += [f"Known to fail: {case.xfail.reason}"] if case.xfail else []
    paragraphs += _findings(observed.result, observed.mindspore)
    text = "\n\n".join(
        textwrap.fill(visible(" ".join(paragraph.split())), WIDTH - 4, break_long_words=False)
        for paragraph in paragraphs
        if paragraph
    )
    text = defused(text).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    if case.program.mode == "graph":
        count = case.program.device_num
        needs = (
            "" if standalone else "\nWithout Ascend it needs shardcase, for its virtual devices."
        )
        if _shows_numbers(case.program, observed):
            needs += "\nWith shardcase, it also prints the wrong numbers, computed on the CPU."
        text += f"""

    [RANK_ID=N] python FILE    compiles one rank, and prints what the compiler made
    msrun --worker_num={count} --local_worker_num={min(count, 8)} FILE    on Ascend, also runs it
{needs}""".rstrip()
    return f'"""{text}\n"""'


def _findings(result: Result, mindspore: str) -> Iterator[str]:
    where = f"With MindSpore {mindspore}"
    problems = [*dict.fromkeys([*result.problems, *filter(None, [result.refusal])])]
    for problem in problems[:_MOST_PROBLEMS]:
        said = [line for line in problem.details if line.startswith("MindSpore:")][:1]
        yield f"{where}: {'. '.join([problem.message, *said])}"[:_LONGEST_PROBLEM]
    if result.plans and not problems:
        plan = result.plans[0]
        sent = ", ".join(f"{count} {op}" for op, count in count_by_op(plan.communication).items())
        yield f"{where} it compiles; a step of rank {plan.rank} has {sent or 'no collective'}."
