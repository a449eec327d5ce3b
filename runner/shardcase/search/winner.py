"""The winner of a sweep as a case of its own, which expects what was measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shardcase.case import Case, dump, load_text
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import CompileJob
from shardcase.protocol.plan import Plan
from shardcase.protocol.program import Program
from shardcase.report.notation import without_copies
from shardcase.run import Session
from shardcase.search.findings import LIMITS, Findings
from shardcase.search.slots import with_strategies
from shardcase.search.start import SEARCH_KEYS
from shardcase.search.trials import Trial
from shardcase.verdict.paths import matches
from shardcase.verdict.result import Result

_LAYOUT_KEYS = ("out_strategy", "layout", "out_layout", "mesh")


def winner_case(
    session: Session, written: Case, findings: Findings, trial: Trial, file: Path
) -> tuple[str, Result]:
    """The text for `file`, and how it fares as a case."""
    case = findings.case
    pairs = zip((layer.slot for layer in findings.layers), trial.choice, strict=True)
    program = with_strategies(case.program, {slot: s for slot, s in pairs if s is not None})
    data = written.source.expanded()
    for key in ("skip", "xfail", "expect"):
        data.pop(key, None)
    data.pop("description", None)
    _write_strategies(data, written.program, program)
    if program.parallel != written.program.parallel:
        kept = {key: value for key, value in data["parallel"].items() if key not in SEARCH_KEYS}
        data["parallel"] = kept | {"parallel_mode": "semi_auto_parallel"}
        data.pop("search", None)
    answer = session.ask(CompileJob(program, case.ranks), case.timeout).answer
    if isinstance(answer, Compiled):
        data["expect"] = _expectations(findings, answer.plans)
        if len(case.ranks) > 1 and "global_rank" in data["parallel"]:
            data["parallel"] = data["parallel"] | {"global_rank": case.ranks}
        if (trial.numerics and trial.numerics.verified) or case.expect.numerics:
            given = vars(case.expect.numerics).items() if case.expect.numerics else ()
            data["expect"]["numerics"] = {k: v for k, v in given if v is not None} or True
    text = dump({"description": f"The winner of a sweep of {written.id}.", **data})
    saved, *_ = load_text(text, str(file), allow_import=program.imports_code)
    return text, session.judge(saved)


def _write_strategies(data: dict[str, Any], old: Program, new: Program) -> None:
    cells = [(data, old.main, new.main)]
    cells += [(data["cells"][_key(c.name)], c, new.cells[key]) for key, c in old.cells.items()]
    for part, before, after in cells:
        for name, layer in after.layers.items():
            if layer != before.layers[name] and _key(name) in part["layers"]:
                entry = part["layers"][_key(name)]
                entry = {key: value for key, value in entry.items() if key not in _LAYOUT_KEYS}
                entry["strategy"] = layer.inner_strategies or layer.strategy
                part["layers"] = part["layers"] | {_key(name): entry}


def _expectations(findings: Findings, plans: Sequence[Plan]) -> dict[str, Any]:
    """What all ranks share stands at the top. A budget that the case had stays as it was."""
    swept = {path for layer in findings.layers for path in layer.slot.paths}
    applied = {path: strategy for plan in plans for path, strategy in plan.strategies.items()}
    blocks = {
        plan.rank: {
            "slices": _folded(plan.slices, plan.slices),
            "collectives": dict(sorted(Counter(item.op for item in plan.collectives).items())),
            "max_comm_bytes": plan.comm_bytes,
            "max_param_bytes": plan.param_bytes if plan.slices else None,
        }
        for plan in plans
    }
    for block in blocks.values():
        block |= findings.limits
        for key in ("slices", *LIMITS):
            if block[key] in (None, {}):
                del block[key]
    first, *others = blocks.values()
    shared = {
        key: value for key, value in first.items() if all(b.get(key) == value for b in others)
    }
    own = {rank: {k: v for k, v in b.items() if k not in shared} for rank, b in blocks.items()}
    own = {rank: block for rank, block in own.items() if block}
    strategies = _folded({path: s for path, s in applied.items() if path in swept}, applied)
    return {"strategies": strategies, **shared, **({"ranks": own} if own else {})}


def _folded(values: Mapping[str, Any], everything: Mapping[str, Any]) -> dict[str, Any]:
    """Copies get one wildcard, if all that it matches is alike."""
    alike: dict[str, bool] = {}
    folded = {}
    for path, value in values.items():
        pattern = without_copies(path)
        if pattern != path and pattern not in alike:
            alike[pattern] = all(v == value for p, v in everything.items() if matches(p, pattern))
        folded[_key(pattern if alike.get(pattern) else path)] = value
    return folded


def _key(name: str) -> str:
    return name.replace("$", "$$")
