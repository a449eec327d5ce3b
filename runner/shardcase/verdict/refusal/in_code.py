"""A refusal of a script or a config, explained at its line of Python.

We can't change the user's code to try a fix. So the refused operator is written as a case of one
layer, and fixes are tried on that, but only if MindSpore refuses it in the same words.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.program.model import Cell, Dynamic, Layer, Program, Ref, Tensor, refs
from shardcase.program.strategies import is_flat
from shardcase.protocol.answers import Answer, Refusal
from shardcase.protocol.jobs import CompileJob, Job
from shardcase.protocol.plan import LayerPlan
from shardcase.protocol.reasons import reasons
from shardcase.verdict.raised import python_place
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.verdict.refusal.operand_rules import operand_diagnosis
from shardcase.verdict.refusal.site import InCode, Site, quoted_strategy
from shardcase.verdict.refusal.strategy_causes import is_about_a_strategy, strategy_diagnosis
from shardcase.verdict.refusal.strategy_rules import stated_diagnoses
from shardcase.verdict.refusal.trial_compiles import TrialCompiles
from shardcase.words import listed_names

_ONLY_LAYER = "operator"
_MICRO_BATCHES = re.compile(r"input\((\d+)\) must be divided by micro size\((\d+)\)")


def explain_in_code(
    case: Case, refusal: Refusal, answer_to: Callable[[Job], Answer] | None
) -> Problem:
    said = reasons(refusal)
    diagnosis = _diagnose(case, refusal, " ".join(said), answer_to)
    on_rank = f" (rank {refusal.rank})" if refusal.rank != min(case.ranks, default=0) else ""
    lines = re.findall(r"^at (.*\.py:\d+)$", refusal.exception, re.MULTILINE)
    place = (python_place(lines[-1]) if lines else None) or case.source.place(())
    details = tuple(f"MindSpore: {line}" for line in said)
    return Problem(diagnosis.message + on_rank, place, diagnosis.fix, details)


def _diagnose(
    case: Case, refusal: Refusal, reason: str, answer_to: Callable[[Job], Answer] | None
) -> Diagnosis:
    if batch := _MICRO_BATCHES.search(reason):
        return Diagnosis(
            f"an input can't be cut into {batch[2]} micro-batches: "
            f"dimension 0 ({batch[1]}) is not divisible by {batch[2]}"
        )
    if "init_data must be set Tensor.init" in reason:
        return Diagnosis(
            "MindSpore can't fill a parameter, since its initializer is used up",
            fix="make the optimizer and all else that copies parameters under `no_init_parameters`",
        )
    sites = list(_sites(case, refusal, reason))
    if sites and not refusal.layers[sites[0].path].outputs:
        return operand_diagnosis(sites[0], reason)
    if not sites or not is_about_a_strategy(refusal):
        return Diagnosis("MindSpore refuses the step")
    site, *others = [site for site in sites if any(stated_diagnoses(site, reason))] or sites
    if different := [other.path for other in others if other.program != site.program]:
        paths = listed_names([site.path, *different[:2]])
        return Diagnosis(
            f"MindSpore can't shard {site.op} in one of several layers, such as {paths}"
        )
    if answer_to and not _is_refused_alike(site.program, reason, answer_to):
        answer_to = None
    alone = replace(case, program=site.program, ranks=(0,))
    return strategy_diagnosis(site, reason, TrialCompiles(alone, 0, answer_to))


def _sites(case: Case, refusal: Refusal, reason: str) -> Iterator[Site]:
    quoted = quoted_strategy(reason)
    with_it = {path: it for path, it in refusal.written.items() if it.strategy == quoted}
    for path, layer in (with_it if quoted and with_it else refusal.written).items():
        plan, strategy = refusal.layers[path], quoted or layer.strategy
        program = _alone(layer, plan, case.program.device_num // refusal.stages, case.program.soc)
        yield Site(
            program=program,
            path=path,
            layer=program.main.layers[_ONLY_LAYER],
            inner=None,
            op=plan.op,
            operands=plan.inputs,
            strategy=strategy if is_flat(strategy or ()) else None,
            is_written=strategy is not None and strategy == layer.strategy,
            code=InCode(tuple(ref.name for ref in refs(layer.args)), refusal.stages),
        )


def _alone(layer: Layer, plan: LayerPlan, devices: int, soc: str) -> Program:
    """A case of this one operator, on the devices of one stage."""
    inputs = {
        f"x{index}": Tensor(tuple(Dynamic() if size < 0 else size for size in it.shape), it.dtype)
        for index, it in enumerate(plan.inputs)
    }
    args = (*map(Ref, inputs), *(arg for arg in layer.args if not isinstance(arg, Ref)))
    main = Cell(tuple(inputs), {_ONLY_LAYER: replace(layer, args=args)}, (Ref(_ONLY_LAYER),))
    parallel = {"parallel_mode": "semi_auto_parallel", "device_num": devices, "full_batch": True}
    return Program(main=main, inputs=dict(inputs), parallel=parallel, soc=soc)


def _is_refused_alike(program: Program, reason: str, answer_to: Callable[[Job], Answer]) -> bool:
    answer = answer_to(CompileJob(program, (0,)))
    return isinstance(answer, Refusal) and " ".join(reasons(answer)) == reason
