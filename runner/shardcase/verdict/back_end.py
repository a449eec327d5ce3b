"""Warnings about settings that act in MindSpore's back end, which a compile here never reaches."""

from collections.abc import Iterator

from shardcase.case.case import Case
from shardcase.problem import Keys, Problem
from shardcase.program.paths import layers_by_path

_FUSES = "MindSpore fuses collectives in its back end, and a case counts them before fusion"
_FUSES_WITH_OPERATORS = (
    "MindSpore fuses collectives with operators in its back end, and a case counts them before "
    "fusion"
)
_FIX = "remove it, or check its effect on a device"

# The front end reads some of these, but only to label the collectives for the back end.
_SETTINGS = {
    ("parallel", "comm_fusion"): _FUSES,
    ("parallel", "all_reduce_fusion_config"): _FUSES,
    ("parallel", "communi_parallel_mode"): "only MindSpore's back end reads it, to choose streams",
    ("speed_up", "enable_communication_fusion"): _FUSES,
    ("speed_up", "enable_task_opt"): _FUSES,
    ("speed_up", "computation_communication_fusion_level"): _FUSES_WITH_OPERATORS,
    ("speed_up", "compute_communicate_fusion_level"): _FUSES_WITH_OPERATORS,
}


def back_end_settings(case: Case) -> Iterator[Problem]:
    for (section, name), reason in _SETTINGS.items():
        if getattr(case.program, section).get(name):
            yield _warning(case, (section, name), f"`{name}`", reason)
    for keys, name in _parameters_with_fusion(case).items():
        yield _warning(case, (*keys, "comm_fusion"), f"the `comm_fusion` of `{name}`", _FUSES)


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


def _warning(case: Case, keys: Keys, setting: str, reason: str) -> Problem:
    message = f"{setting} has no effect on what this case checks: {reason}"
    return Problem(message, case.source.place(keys, key=True), _FIX)
