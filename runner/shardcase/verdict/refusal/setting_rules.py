"""Refusals that are about the case as a whole: its devices, its dataset, its step."""

import re
from collections.abc import Callable, Iterator

from shardcase.case.case import Case
from shardcase.program.model import Tensor
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.words import listed_names, written

Rule = Callable[[Case, re.Match[str]], Diagnosis | None]
STAGES = ("parallel", "pipeline_stages")


def setting_diagnoses(case: Case, text: str) -> Iterator[Diagnosis]:
    for pattern, rule in _RULES.items():
        if (match := re.search(pattern, text)) and (diagnosis := rule(case, match)):
            yield diagnosis


def _micro_batches(case: Case, match: re.Match[str]) -> Diagnosis:
    size, count = int(match[1]), int(match[2])
    tensors = {name: t for name, t in case.program.inputs.items() if isinstance(t, Tensor)}
    name = next((name for name, t in tensors.items() if t.shape[:1] == (size,)), None)
    message = (
        f"{f'input `{name}`' if name else 'an input'} can't be cut into {count} micro-batches: "
        f"dimension 0 ({size}) is not divisible by {count}"
    )
    if case.program.interleave == count != case.program.micro_batches:
        return Diagnosis(message, keys=("interleave",))
    if case.program.micro_batches:
        return Diagnosis(message, keys=("micro_batches",))
    fix = "write `micro_batches`; by default each stage has one"
    return Diagnosis(message, keys=STAGES, fix=fix)


def _device_count(case: Case, _: re.Match[str]) -> Diagnosis:
    message = f"MindSpore can't use {case.program.device_num} devices"
    fix = "it takes 1, 2, 4 or a multiple of 8"
    return Diagnosis(message, keys=("parallel", "device_num"), fix=fix)


def _devices_per_stage(case: Case, _: re.Match[str]) -> Diagnosis | None:
    program = case.program
    message = f"{program.device_num} devices can't be shared among {program.stages} stages"
    return Diagnosis(message, keys=STAGES) if program.device_num % program.stages else None


def _dataset(case: Case, _: re.Match[str]) -> Diagnosis:
    parallel = case.program.parallel
    default = "full_batch" if parallel.get("full_batch") else "data_parallel"
    strategy = written(parallel.get("dataset_strategy", default))
    message = f"the inputs can't be split by the dataset strategy {strategy}"
    return Diagnosis(message, keys=("parallel", "dataset_strategy"))


def _several_outputs(case: Case, _: re.Match[str]) -> Diagnosis:
    message = "the gradient of a sharded net needs one loss, and this net has several outputs"
    fix = "name one under `outputs`, or add them up in a last layer"
    if len(outputs := case.program.main.outputs) == 1:
        fix = f"`{outputs[0]}` is a tuple; name one part of it, as in `outputs: [{outputs[0]}.0]`"
    return Diagnosis(message, keys=("step",), fix=fix)


def _setting(case: Case, match: re.Match[str]) -> Diagnosis | None:
    """Finds the setting under `parallel` that MindSpore's message names."""
    words = set(re.findall(r"\w+", match.string)) - {"parallel_mode"}
    if not (named := [key for key in case.program.parallel if key in words]):
        return None
    keys = listed_names(named)
    if len(named) > 1:
        return Diagnosis(f"MindSpore refuses a setting, and names {keys}", keys=("parallel",))
    return Diagnosis(f"MindSpore refuses {keys}", keys=("parallel", named[0]))


def _optimizer_setting(case: Case, match: re.Match[str]) -> Diagnosis | None:
    optimizer = case.program.optimizer
    if optimizer is None or match[1] not in (optimizer.name, "Optimizer"):
        return None
    text = match.string.replace("learning rate", "learning_rate")
    named = [key for key in optimizer.attrs if re.search(rf"\b{re.escape(key)}\b", text)]
    if len(named) != 1:
        return None
    return Diagnosis(f"{optimizer.name} refuses its `{named[0]}`", keys=("optimizer", named[0]))


_RULES: dict[str, Rule] = {
    r"input\((\d+)\) must be divided by micro size\((\d+)\)": _micro_batches,
    r"device_num' must be divisible by 8": _device_count,
    r"(?i)device.?num.* divi\w+ by .*stage|stage.?num.* divi": _devices_per_stage,
    r"operator _VirtualDataset": _dataset,
    r"loss cnode for multi output|not supported that the sens is a tuple": _several_outputs,
    r"set_auto_parallel_context|full_batch": _setting,
    r"dataset.strategy": _dataset,
    r"For '(\w+)'": _optimizer_setting,
}
