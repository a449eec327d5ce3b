"""A refusal, explained in the user's names. The compiler alone decides; our rules only explain.

A cause is named only if MindSpore states it, or if the case compiles once that one thing changes.
"""

import re
from collections.abc import Callable
from itertools import chain

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.program.one_device import on_one_device
from shardcase.program.paths import layers_by_path
from shardcase.protocol.answers import Answer, Refusal
from shardcase.protocol.jobs import Job
from shardcase.protocol.reasons import reasons
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.verdict.refusal.in_code import explain_in_code
from shardcase.verdict.refusal.operand_rules import operand_diagnosis
from shardcase.verdict.refusal.pipeline_rules import pipeline_diagnoses
from shardcase.verdict.refusal.setting_rules import setting_diagnoses
from shardcase.verdict.refusal.site import Site, find_site
from shardcase.verdict.refusal.strategy_causes import (
    first_confirmed,
    is_about_a_strategy,
    strategy_diagnosis,
)
from shardcase.verdict.refusal.suspects import suspects
from shardcase.verdict.refusal.trial_compiles import TrialCompiles
from shardcase.verdict.refusal.tuples import nested_outputs, tuple_diagnoses

_UNKNOWN = "MindSpore refuses the case, and shardcase can't tell which part is the cause"


def explain_refusal(
    case: Case, refusal: Refusal, answer_to: Callable[[Job], Answer] | None = None
) -> Problem:
    """With `answer_to`, it also compiles changed cases, and suggests the changes that help."""
    if case.code and not case.program.main.layers:
        return explain_in_code(case, refusal, answer_to)
    said = reasons(refusal)
    reason = " ".join(said)
    site = find_site(case, refusal, reason)
    diagnosis = _diagnose(case, refusal, site, reason, TrialCompiles(case, refusal.rank, answer_to))
    on_rank = f" (rank {refusal.rank})" if refusal.rank != min(case.ranks, default=0) else ""
    own_code = re.findall(r"^at (.*\.py:\d+)$", refusal.exception, re.MULTILINE)
    keys_of = case.source.layer_keys
    if site and not (diagnosis.layer and keys_of(diagnosis.layer) == keys_of(site.path)):
        own_code = []  # the traceback does not lead to the cause
    details = (*(f"in {line}" for line in own_code), *(f"MindSpore: {line}" for line in said))
    place = case.source.problem(diagnosis).place
    return Problem(diagnosis.message + on_rank, place, diagnosis.fix, details)


def _diagnose(
    case: Case, refusal: Refusal, site: Site | None, reason: str, trials: TrialCompiles
) -> Diagnosis:
    text = f"{reason}\n{refusal.exception}"
    stated = (*pipeline_diagnoses(case, site, text), *setting_diagnoses(case, text))
    if diagnosis := first_confirmed(stated, site, trials):
        return diagnosis
    if site and _is_about_strategy(refusal, site):
        return strategy_diagnosis(site, reason, trials)
    if diagnosis := first_confirmed(tuple_diagnoses(case, site, reason), site, trials):
        return diagnosis
    if site and _is_about_operands(case, refusal, trials):
        return operand_diagnosis(site, reason)
    guesses = chain(nested_outputs(case, refusal), suspects(case, site, reason))
    if diagnosis := first_confirmed(guesses, site, trials):
        return diagnosis
    if site and re.search(rf"(?<![A-Za-z]){re.escape(site.op)}(?![a-z])", reason):
        return Diagnosis(f"{_UNKNOWN}; MindSpore stopped at {site.subject}", site.path)
    return Diagnosis(_UNKNOWN)


def _is_about_strategy(refusal: Refusal, site: Site) -> bool:
    """Whether the layer's own operator refused its strategy, and not one that MindSpore added."""
    if site.layer.kind == "cell" or not is_about_a_strategy(refusal):
        return False
    own = refusal.layers.get(site.path)
    return site.layer.kind != "op" or own is None or site.op in (own.op, site.layer.target)


def _is_about_operands(case: Case, refusal: Refusal, trials: TrialCompiles) -> bool:
    """Whether shapes or types were refused before sharding. Later, the layer is not to blame."""
    sharding_began = any(plan.outputs for plan in refusal.layers.values())
    if sharding_began or re.search(r"frontend/parallel/|pipeline_split", refusal.exception):
        return False
    if len(layers_by_path(case.program)) > 1 or not case.program.auto_parallel:
        return True
    return not trials.compiles(on_one_device(case.program))  # no other layer's plan shows it
