"""A sweep's findings as JSON."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from shardcase.search.ranking import SweepResult
from shardcase.search.trials import Ending, Trial

FORMAT = 1
_LARGEST_EXACT = 2**53


def findings_json(findings: SweepResult) -> str:
    names = [layer.slot.name for layer in findings.layers]
    front = {trial.choice for trial in findings.front}
    counts = {ending.value: len(findings.ended(ending)) for ending in Ending}
    if findings.numerics:
        counts["verified"], counts["wrong"] = len(findings.verified), len(findings.wrong)
        counts["unverified"] = sum(map(len, findings.unverified))
    data = {
        "format": FORMAT,
        "mindspore": findings.mindspore,
        "case": findings.case.id,
        "ranks": findings.case.ranks,
        "limits": findings.limits,
        "budget": findings.budget,
        "coverage": findings.coverage,
        "interrupted": findings.interrupted,
        "candidates": _exact(findings.candidates),
        "counts": {"tried": len(findings.trials), **counts},
        "layers": [
            {
                "name": layer.slot.name,
                "op": layer.op,
                "candidates": _exact(layer.candidates),
                "tried": layer.tried,
                "compiled": layer.compiled,
            }
            for layer in findings.layers
        ],
        "ranking": [_trial(t, names) | {"pareto": t.choice in front} for t in findings.ranking],
        "references": {name: _trial(t, names) for name, t in findings.references.items()},
        "rejected": [
            {"reason": group[0].reason, "trials": [_trial(trial, names) for trial in group]}
            for group in findings.rejected
        ],
        "wrong": [_trial(trial, names) for trial in findings.wrong],
    }
    return json.dumps(data) + "\n"


def _exact(count: int) -> int | None:
    return count if count < _LARGEST_EXACT else None


def _trial(trial: Trial, names: Sequence[str]) -> dict[str, Any]:
    strategies = trial.applied if trial.compiles else trial.choice
    data = {"status": trial.ending.value, "strategies": dict(zip(names, strategies, strict=True))}
    optional: dict[str, Any] = {}
    if cost := trial.cost:
        optional |= {**cost.highest, "collectives": cost.collectives}
    if trial.reason:
        optional |= {"reason": trial.reason, "layer": trial.blamed}
    if trial.numerics:
        optional["numerics"] = dataclasses.asdict(trial.numerics)
    return data | optional
