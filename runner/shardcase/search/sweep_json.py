"""The result of a sweep as JSON."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from shardcase.search.ranking import SweepResult
from shardcase.search.trials import Ending, Trial

FORMAT = 1
_LARGEST_EXACT = 2**53


def sweep_as_json(result: SweepResult) -> str:
    names = [layer.slot.name for layer in result.layers]
    front = {trial.choice for trial in result.front}
    counts = {ending.value: len(result.ended(ending)) for ending in Ending}
    if result.numerics:
        counts["verified"], counts["wrong"] = len(result.verified), len(result.wrong)
        counts["unverified"] = sum(map(len, result.unverified))
    data = {
        "format": FORMAT,
        "mindspore": result.mindspore,
        "case": result.case.id,
        "ranks": result.case.ranks,
        "limits": result.limits,
        "budget": result.budget,
        "coverage": result.coverage,
        "interrupted": result.interrupted,
        "candidates": _exact(result.candidates),
        "counts": {"tried": len(result.trials), **counts},
        "layers": [
            {
                "name": layer.slot.name,
                "op": layer.op,
                "candidates": _exact(layer.candidates),
                "tried": layer.tried,
                "compiled": layer.compiled,
            }
            for layer in result.layers
        ],
        "ranking": [_trial(t, names) | {"pareto": t.choice in front} for t in result.ranking],
        "references": {name: _trial(t, names) for name, t in result.references.items()},
        "rejected": [
            {"reason": group[0].reason, "trials": [_trial(trial, names) for trial in group]}
            for group in result.rejected
        ],
        "wrong": [_trial(trial, names) for trial in result.wrong],
    }
    return json.dumps(data) + "\n"


def _exact(count: int) -> int | None:
    """The count, or None if it is too large for a JSON reader to hold exactly."""
    return count if count < _LARGEST_EXACT else None


def _trial(trial: Trial, names: Sequence[str]) -> dict[str, Any]:
    strategies = trial.applied if trial.compiles else trial.choice
    data: dict[str, Any] = {"status": trial.ending.value}
    data["strategies"] = dict(zip(names, strategies, strict=True))
    if cost := trial.cost:
        data |= {**cost.highest, "collectives": cost.collectives}
    if trial.reason:
        data |= {"reason": trial.reason, "layer": trial.blamed}
    if trial.numerics:
        data["numerics"] = dataclasses.asdict(trial.numerics)
    return data
