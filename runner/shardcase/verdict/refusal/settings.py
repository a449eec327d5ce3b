"""Refusals that are about the case as a whole: its devices, its pipeline, its dataset."""

import re
from collections.abc import Callable

from shardcase.case.case import Case
from shardcase.protocol.program import Tensor, refs
from shardcase.verdict.paths import layers_by_path
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.verdict.words import listed, written

Rule = Callable[[Case, re.Match[str]], Diagnosis | None]
_STAGES = ("parallel", "pipeline_stages")


def setting_diagnosis(case: Case, text: str) -> Diagnosis | None:
    for pattern, rule in _RULES.items():
        if (match := re.search(pattern, text)) and (diagnosis := rule(case, match)):
            return diagnosis
    return None


def _written_stages(case: Case) -> dict[str, int]:
    stages = {}
    for path, layer in layers_by_path(case.program).items():
        if isinstance(layer.stage, tuple):
            stages[path] = layer.stage[int(path.rpartition(".")[2])]
        elif layer.stage is not None:
            stages[path] = layer.stage
    return stages


def _unused_stages(case: Case, _: re.Match[str]) -> Diagnosis | None:
    count, stages = case.program.stages, _written_stages(case)
    for path, stage in stages.items():
        if stage >= count:
            message = f"layer `{path}` is in stage {stage}, but the stages are 0 to {count - 1}"
            return Diagnosis(message, (*case.source.layer_keys(path), "stage"))
    # A first layer without `stage` is in stage 0.
    first = next(iter(layers_by_path(case.program)), "")
    used = {*stages.values(), *([] if first in stages else [0])}
    if not (unused := [stage for stage in range(count) if stage not in used]):
        return None
    which = f"stage{'s' * (len(unused) > 1)} {listed(unused)}"
    message = f"`pipeline_stages` is {count}, but no layer is in {which}"
    return Diagnosis(message, _STAGES, f"give a layer `stage: {unused[0]}`, or use fewer stages")


def _unused_segments(_: Case, match: re.Match[str]) -> Diagnosis:
    count, used = int(match[1]), int(match[2])
    message = f"`pipeline_segments` is {count}, but the layers use {used}"
    fix = f"give layers each `segment` from 0 to {count - 1}, and no other"
    return Diagnosis(message, ("parallel", "pipeline_segments"), fix)


def _stage_without_parameter(case: Case, match: re.Match[str]) -> Diagnosis:
    message = f"no layer in stage {match[1]} uses a parameter, and a stage that trains needs one"
    return _unused_stages(case, match) or Diagnosis(message, _STAGES)


def _stage_order(case: Case, match: re.Match[str]) -> Diagnosis:
    later, earlier = int(match[1]), int(match[2])
    layers, stages = layers_by_path(case.program), _written_stages(case)
    fix = "data flows to later stages only, unless `pipeline_config` has `pipeline_interleave`"
    for path in (path for path, stage in stages.items() if stage == earlier):
        cell = path.rpartition(".")[0]
        for ref in refs(layers[path].args):
            if stages.get(f"{cell}.{ref.name}" if cell else ref.name) == later:
                message = f"layer `{path}`, in stage {earlier}, uses `{ref}` from stage {later}"
                return Diagnosis(message, (*case.source.layer_keys(path), "stage"), fix)
    return Diagnosis(f"a layer in stage {earlier} uses one from stage {later}", _STAGES, fix)


def _micro_batches(case: Case, match: re.Match[str]) -> Diagnosis:
    size, count = int(match[1]), int(match[2])
    tensors = {name: t for name, t in case.program.inputs.items() if isinstance(t, Tensor)}
    name = next((name for name, t in tensors.items() if t.shape[:1] == (size,)), None)
    message = (
        f"{f'input `{name}`' if name else 'an input'} can't be cut into {count} micro-batches: "
        f"dimension 0 ({size}) is not divisible by {count}"
    )
    if case.program.micro_batches:
        return Diagnosis(message, ("micro_batches",))
    return Diagnosis(message, _STAGES, "write `micro_batches`; by default each stage has one")


def _device_count(case: Case, _: re.Match[str]) -> Diagnosis:
    message = f"MindSpore can't use {case.program.device_num} devices"
    return Diagnosis(message, ("parallel", "device_num"), "it takes 1, 2, 4 or a multiple of 8")


def _devices_per_stage(case: Case, _: re.Match[str]) -> Diagnosis:
    program = case.program
    message = f"{program.device_num} devices can't be shared among {program.stages} stages"
    return Diagnosis(message, _STAGES)


def _dataset(case: Case, _: re.Match[str]) -> Diagnosis:
    strategy = written(case.program.parallel.get("dataset_strategy", "data_parallel"))
    message = f"the inputs can't be split by the dataset strategy {strategy}"
    return Diagnosis(message, ("parallel", "dataset_strategy"))


def _several_outputs(case: Case, _: re.Match[str]) -> Diagnosis:
    message = "the gradient of a sharded net needs one loss, and this net has several outputs"
    return Diagnosis(message, ("step",), "name one under `outputs`, or add them up in a last layer")


def _setting(case: Case, match: re.Match[str]) -> Diagnosis | None:
    """MindSpore's Python side names the keyword."""
    named = [key for key in case.program.parallel if key in match.string and key != "parallel_mode"]
    return Diagnosis(f"MindSpore refuses `{named[0]}`", ("parallel", named[0])) if named else None


_RULES: dict[str, Rule] = {
    r"Stage num is \d+ is not equal to stage used": _unused_stages,
    r"Segment num is (\d+) is not equal to segment used: (\d+)": _unused_segments,
    r"Stage (\d+) should has at least 1 parameter": _stage_without_parameter,
    r"PreNode's stage: ?(\d+) is larger than NextNode's stage: ?(\d+)": _stage_order,
    r"input\((\d+)\) must be divided by micro size\((\d+)\)": _micro_batches,
    r"device_num' must be divisible by 8": _device_count,
    r"(?i)device.?num.* divi\w+ by .*stage|stage.?num.* divi": _devices_per_stage,
    r"operator _VirtualDataset|dataset.strategy": _dataset,
    r"loss cnode for multi output": _several_outputs,
    r"set_auto_parallel_context|full_batch": _setting,
}
