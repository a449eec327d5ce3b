"""What a case asked for and the compiler silently did not do."""

from collections.abc import Iterator, Sequence

from shardcase.case.case import Case
from shardcase.problem import Keys, Problem
from shardcase.program.model import Layer, Program, Strategy
from shardcase.program.paths import layers_by_path
from shardcase.program.search_modes import search_mode
from shardcase.program.strategies import same_splits, written_strategy
from shardcase.protocol.plan import Plan
from shardcase.words import written

_FUSES = "MindSpore fuses collectives in its back end, and a case counts them before fusion"
_FUSES_WITH_OPERATORS = (
    "MindSpore fuses collectives with operators in its back end, and a case counts them before "
    "fusion"
)

# The front end reads some of these, but only to label the collectives for the back end.
_BACK_END_SETTINGS = {
    ("parallel", "comm_fusion"): _FUSES,
    ("parallel", "all_reduce_fusion_config"): _FUSES,
    ("parallel", "communi_parallel_mode"): "only MindSpore's back end reads it, to choose streams",
    ("speed_up", "enable_communication_fusion"): _FUSES,
    ("speed_up", "enable_task_opt"): _FUSES,
    ("speed_up", "computation_communication_fusion_level"): _FUSES_WITH_OPERATORS,
    ("speed_up", "compute_communicate_fusion_level"): _FUSES_WITH_OPERATORS,
}


def warnings(case: Case, plans: Sequence[Plan]) -> list[Problem]:
    return [
        *_strategies_not_applied(case, plans),
        *_parallel_optimizer_without_effect(case, plans),
        *_back_end_settings(case),
    ]


def _strategies_not_applied(case: Case, plans: Sequence[Plan]) -> Iterator[Problem]:
    program = case.program
    applied = {path: strategy for plan in plans for path, strategy in plan.strategies.items()}
    seen: set[Keys] = set()  # a line of a repeated cell gets one warning
    for layer_path, layer in layers_by_path(program).items():
        for path, inner_keys, strategy in _written_strategies(layer_path, layer):
            found = applied.get(path)
            if found is None and not _all_stages_compiled(program, plans):
                continue
            if found is not None and same_splits(found, strategy):
                continue
            keys = (*case.source.layer_keys(layer_path), *inner_keys)
            if keys not in seen:
                seen.add(keys)
                message, fix = _not_applied(program, path, strategy, found)
                yield Problem(message, case.source.place(keys), fix)


def _written_strategies(path: str, layer: Layer) -> Iterator[tuple[str, Keys, Strategy]]:
    if layer.kind == "op" and (strategy := written_strategy(layer)) is not None:
        yield path, ("strategy" if layer.layout is None else "layout",), strategy
    for name, strategy in layer.inner_strategies.items():
        yield f"{path}.{name}", ("strategy", name), strategy


def _all_stages_compiled(program: Program, plans: Sequence[Plan]) -> bool:
    stages = {plan.rank * program.stages // program.device_num for plan in plans}
    return len(stages) >= program.stages


def _not_applied(
    program: Program, path: str, strategy: Strategy, found: Strategy | None
) -> tuple[str, str]:
    start = f"the strategy {written(strategy)} of `{path}` was not applied"
    if not program.auto_parallel:
        mode = program.parallel.get("parallel_mode", "stand_alone")
        return f"{start}: {mode} ignores strategies", "write `parallel_mode: semi_auto_parallel`"
    if found is None:
        return f"{start}: the compiler gave the layer none", ""
    overrides = search_mode(program) == "recursive_programming"
    fix = "`search_mode: sharding_propagation` keeps written strategies" if overrides else ""
    return f"{start}: the compiler chose {written(found)}", fix


def _parallel_optimizer_without_effect(case: Case, plans: Sequence[Plan]) -> Iterator[Problem]:
    program = case.program
    if not (program.parallel.get("enable_parallel_optimizer") and program.auto_parallel):
        return
    roles = {collective.role for plan in plans for collective in plan.collectives}
    if "parallel_optimizer" not in roles and _all_stages_compiled(program, plans):
        config = program.parallel.get("parallel_optimizer_config", {})
        small = config.get("parallel_optimizer_threshold") != 0
        yield Problem(
            "`enable_parallel_optimizer` had no effect: it split no parameter",
            case.source.place(("parallel", "enable_parallel_optimizer"), key=True),
            "small ones need `parallel_optimizer_config: {parallel_optimizer_threshold: 0}`"
            if small
            else "it splits a parameter's first dimension among the ranks that hold the same slice",
        )


def _back_end_settings(case: Case) -> Iterator[Problem]:
    """These settings act in MindSpore's back end, which a compile here never reaches."""
    for (section, name), reason in _BACK_END_SETTINGS.items():
        if getattr(case.program, section).get(name):
            yield _no_effect(case, (section, name), f"`{name}`", reason)
    for path, layer in layers_by_path(case.program).items():
        if layer.prim_attrs.get("fusion"):
            keys = (*case.source.layer_keys(path), "prim_attrs", "fusion")
            yield _no_effect(case, keys, "`fusion`", _FUSES)
    for keys, name in _parameters_with_fusion(case).items():
        yield _no_effect(case, (*keys, "comm_fusion"), f"the `comm_fusion` of `{name}`", _FUSES)


def _parameters_with_fusion(case: Case) -> dict[Keys, str]:
    """The names of parameters with `comm_fusion`, by their keys, so that copies count once."""
    program = case.program
    cells = {"": program.main} | {
        f"{path}.": program.cells[layer.target]
        for path, layer in layers_by_path(program).items()
        if layer.kind == "cell"
    }
    return {
        case.source.layer_keys(prefix + name): name
        for prefix, cell in cells.items()
        for name, parameter in cell.params.items()
        if parameter.comm_fusion is not None
    }


def _no_effect(case: Case, keys: Keys, setting: str, reason: str) -> Problem:
    message = f"{setting} has no effect on what this case checks: {reason}"
    fix = "remove it, or check its effect on a device"
    return Problem(message, case.source.place(keys, key=True), fix)
