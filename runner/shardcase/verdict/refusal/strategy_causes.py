"""Chooses among the possible causes of a refusal the one that is sure, and adds its fix."""

import re
from collections.abc import Iterable
from dataclasses import replace

from shardcase.protocol.answers import Refusal
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.verdict.refusal.site import Site
from shardcase.verdict.refusal.strategy_rules import refused_strategy, strategy_diagnoses
from shardcase.verdict.refusal.suggestion import suggestion
from shardcase.verdict.refusal.trial_compiles import TrialCompiles
from shardcase.words import written


def is_about_a_strategy(refusal: Refusal) -> bool:
    return bool(re.search(r"Failure: ?operator|goes for nothing|/ops_info/", refusal.exception))


def strategy_diagnosis(site: Site, reason: str, trials: TrialCompiles) -> Diagnosis:
    found = first_confirmed(strategy_diagnoses(site, reason, trials), site, trials)
    if found is None:
        found = refused_strategy(site)
        found = replace(found, fix=suggestion(site, found.candidates, trials) or found.fix)
    return replace(found, message=found.message + _origin(site))


def _origin(site: Site) -> str:
    """Where a strategy that is not in the case file comes from."""
    if site.strategy is None or site.is_written:
        return ""
    strategy = written(site.strategy)
    if site.is_left_to_mindspore:
        return f" (MindSpore chose the strategy {strategy} itself)"
    has_own_code = site.layer.kind in ("nn", "import", "fn")
    if has_own_code and (site.inner or not site.layer.inner_strategies):
        return f" (the strategy {strategy} is set by the layer's own code, or is a default)"
    return f" (the strategy is {strategy})"


def first_confirmed(
    diagnoses: Iterable[Diagnosis], site: Site | None, trials: TrialCompiles
) -> Diagnosis | None:
    """The first diagnosis that is no guess, or that has a fix with which the case compiles."""
    for diagnosis in diagnoses:
        fix = suggestion(site, diagnosis.candidates, trials) if site else ""
        fix = fix or next((e.fix for e in diagnosis.edits if trials.compiles(e.program)), "")
        if fix or not diagnosis.guess:
            return replace(diagnosis, fix=fix or diagnosis.fix)
    return None
