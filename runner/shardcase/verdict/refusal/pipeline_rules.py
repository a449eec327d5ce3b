"""Refusals in which MindSpore states a rule of its pipelines.

The layer in the traceback of such a refusal is usually not the cause.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from shardcase.case.case import Case
from shardcase.program.edits import with_lazy_net
from shardcase.program.model import refs
from shardcase.program.paths import layers_by_path
from shardcase.verdict.refusal.diagnosis import Diagnosis, Edit
from shardcase.verdict.refusal.setting_rules import STAGES
from shardcase.verdict.refusal.site import Site
from shardcase.words import listed

Rule = Callable[[Case, Site | None, re.Match[str]], Diagnosis]


def pipeline_diagnoses(case: Case, site: Site | None, text: str) -> Iterator[Diagnosis]:
    for pattern, rule in _RULES.items():
        if match := re.search(pattern, text):
            yield rule(case, site, match)


def _written_stages(case: Case) -> dict[str, int]:
    stages = {}
    for path, layer in layers_by_path(case.program).items():
        if isinstance(layer.stage, tuple):
            stages[path] = layer.stage[int(path.rpartition(".")[2])]
        elif layer.stage is not None:
            stages[path] = layer.stage
    return stages


def _unused_stages(case: Case, _: Site | None, match: re.Match[str]) -> Diagnosis:
    count, stages, found = case.program.stages, _written_stages(case), int(match[1])
    for path, stage in stages.items():
        if stage >= count:
            message = f"layer `{path}` is in stage {stage}, but the stages are 0 to {count - 1}"
            return Diagnosis(message, path, ("stage",))
    used = set(stages.values())
    if len(used) < found and not case.program.imports_code:
        used.add(0)  # a layer without `stage` that reads only inputs
    unused = [stage for stage in range(count) if stage not in used]
    if len(used) != found or not unused:  # imported code has stages, or a layer is never used
        message = f"`pipeline_stages` is {count}, but MindSpore finds layers for {found}"
        return Diagnosis(message, keys=STAGES)
    which = f"stage{'s' * (len(unused) > 1)} {listed(unused)}"
    message = f"`pipeline_stages` is {count}, but no layer is in {which}"
    fix = f"give a layer `stage: {unused[0]}`, or use fewer stages"
    return Diagnosis(message, keys=STAGES, fix=fix)


def _unused_segments(_: Case, __: Site | None, match: re.Match[str]) -> Diagnosis:
    count, used = int(match[1]), int(match[2])
    message = f"`pipeline_segments` is {count}, but the layers use {used}"
    fix = f"give layers each `segment` from 0 to {count - 1}, and no other"
    return Diagnosis(message, keys=("parallel", "pipeline_segments"), fix=fix)


def _stage_without_parameter(case: Case, _: Site | None, match: re.Match[str]) -> Diagnosis:
    stage = int(match[1])
    first = next((path for path, each in _written_stages(case).items() if each == stage), None)
    message = (
        f"MindSpore finds no trainable parameter that belongs to stage {stage}"
        + (f", the stage of layer `{first}`" if first else "")
        + ", and it needs one there"
    )
    keys = ("stage",) if first else STAGES
    fix = f"move a layer with a trainable parameter into stage {stage}, or use fewer stages"
    lazy_fix = f"write `lazy_inline: true` at the top level; or {fix}"
    return Diagnosis(message, first, keys, fix, edits=[Edit(with_lazy_net(case.program), lazy_fix)])


def _reshape_ends_stage(case: Case, site: Site | None, _: re.Match[str]) -> Diagnosis:
    rule, fix = "a stage may not end in a Reshape", "move the Reshape into the next stage"
    if site is None:
        return Diagnosis(rule, keys=STAGES, fix=fix)
    stages = _written_stages(case)
    paths = list(layers_by_path(case.program))
    later = (stages[path] for path in paths[paths.index(site.path) + 1 :] if path in stages)
    edits = [
        Edit(
            site.program_with(replace(site.layer, stage=stage)),
            f"give layer `{site.path}` `stage: {stage}`, so that it starts the next stage",
        )
        for stage in dict.fromkeys(later)
        if site.layer.repeat is None
    ]
    key = site.layer.kind if site.layer.stage is None else "stage"
    verb = "is" if site.layer.target == "Reshape" else "ends in"
    message = f"{rule}, but layer `{site.path}` {verb} one, and a later stage uses its output"
    return Diagnosis(message, site.path, (key,), fix, edits=edits)


def _too_few_micro_batches(case: Case, _: Site | None, __: re.Match[str]) -> Diagnosis:
    stages = case.program.stages
    message = f"a pipeline of {stages} stages needs at least {stages} micro-batches"
    edit = Edit(replace(case.program, micro_batches=stages), f"try `micro_batches: {stages}`")
    return Diagnosis(message, keys=("micro_batches",), edits=[edit])


def _stage_order(case: Case, _: Site | None, match: re.Match[str]) -> Diagnosis:
    later, earlier = int(match[1]), int(match[2])
    layers, stages = layers_by_path(case.program), _written_stages(case)
    fix = "data flows to later stages only, unless `pipeline_config` has `pipeline_interleave`"
    for path in (path for path, stage in stages.items() if stage == earlier):
        cell = path.rpartition(".")[0]
        for ref in refs(layers[path].args):
            if stages.get(f"{cell}.{ref.name}" if cell else ref.name) == later:
                message = f"layer `{path}`, in stage {earlier}, uses `{ref}` from stage {later}"
                return Diagnosis(message, path, ("stage",), fix)
    message = f"a layer in stage {earlier} uses one from stage {later}"
    return Diagnosis(message, keys=STAGES, fix=fix)


_RULES: dict[str, Rule] = {
    r"Stage num is \d+ (?:which )?is not equal to stage used: (\d+)": _unused_stages,
    r"Segment num is (\d+) is not equal to segment used: (\d+)": _unused_segments,
    r"Stage (\d+) should has at least 1 (?:trainable )?parameter": _stage_without_parameter,
    r"one parameter that needs to be trained, but stage: (\d+) has": _stage_without_parameter,
    r"PreNode's stage: ?(\d+) is larger than NextNode's stage: ?(\d+)": _stage_order,
    r"Reshape op can't be a border": _reshape_ends_stage,
    r"micro_batch must be greater than or equal to stage_num": _too_few_micro_batches,
}
