"""Turns the claims of a test's checks into expectations, where they hold for its case."""

from collections.abc import Iterable
from typing import Any

from shardcase.case.expected_layouts import layouts_in, same_layout, written_layout
from shardcase.case.yaml.writer import escaped
from shardcase.convert.importer.spelling import Data
from shardcase.program.strategies import same_splits
from shardcase.protocol.patterns import NodeSearch, written_pattern
from shardcase.protocol.plan import Plan
from shardcase.protocol.questions import AnsweredPlan, Questions
from shardcase.protocol.tracing import Claim, NodeClaim, StrategyClaim, TensorClaim


def questions_for(claims: Iterable[Claim]) -> Questions | None:
    distinct = dict.fromkeys(claims)
    questions = Questions(
        nodes=tuple(_search(claim) for claim in distinct if isinstance(claim, NodeClaim)),
        layouts=tuple(c.path for c in distinct if isinstance(c, TensorClaim) and c.layout),
    )
    return None if questions == Questions() else questions


def carry(claim: Claim, plan: Plan, expect: Data) -> bool:
    """Whether `expect` checks the claim, after this has added what is needed."""
    match claim:
        case StrategyClaim(op, strategy):
            paths = (path for path, layer in plan.layers.items() if layer.op == op)
            return any(same_splits(plan.strategies.get(path, ()), strategy) for path in paths)
        case TensorClaim(path, shape) if shape is not None and plan.slices.get(path) == shape:
            return True
        case TensorClaim(path, _, layout) if layout:
            found = layouts_in(plan).get(path)
            if found and same_layout(found, layout):
                expect.setdefault("layouts", {})[escaped(path)] = written_layout(found)
                return True
        case NodeClaim(pattern) if isinstance(plan, AnsweredPlan):
            matches = dict(plan.answers.matches)[_search(claim)]
            if matches.sure and matches.sure == matches.most:
                count = {"count": matches.sure} if matches.sure > 1 else {}
                entry = {**_as_text(written_pattern(pattern)), **count, "graph": "sharded"}
                if entry not in expect.setdefault("operators", []):
                    expect["operators"].append(entry)
                return True
    return False


def _search(claim: NodeClaim) -> NodeSearch:
    return NodeSearch(claim.pattern, "sharded")


def _as_text(data: Any) -> Any:
    """The data with each text written so that loading reads no var in it."""
    if isinstance(data, dict):
        return {key: _as_text(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_as_text(item) for item in data]
    return escaped(data) if isinstance(data, str) else data
