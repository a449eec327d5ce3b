"""The winner of a sweep as a case of its own, which expects what was measured."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shardcase.case import Case, dump, load_text
from shardcase.case.rewrite.recording import expectations_of
from shardcase.case.yaml.writer import escaped
from shardcase.program.model import Program
from shardcase.program.search_modes import SEARCH_KEYS
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import CompileJob
from shardcase.protocol.metrics import measured_budgets
from shardcase.protocol.plan import Plan
from shardcase.run import Session
from shardcase.search.ranking import SweepResult
from shardcase.search.slots import with_strategies
from shardcase.search.trials import Trial
from shardcase.verdict.result import Result

_LAYOUT_KEYS = ("out_strategy", "layout", "out_layout", "mesh")


def winner_case(
    session: Session, written: Case, result: SweepResult, trial: Trial, file: Path
) -> tuple[str, Result]:
    """The text of the winner's case file, and the result of running that case."""
    case = result.case
    pairs = zip((layer.slot for layer in result.layers), trial.choice, strict=True)
    program = with_strategies(case.program, {slot: s for slot, s in pairs if s is not None})
    data = written.source.expanded()
    for key in ("skip", "xfail", "expect", "description"):
        data.pop(key, None)
    _write_strategies(data, written.program, program)
    if program.parallel != written.program.parallel:
        kept = {key: value for key, value in data["parallel"].items() if key not in SEARCH_KEYS}
        data["parallel"] = kept | {"parallel_mode": "semi_auto_parallel"}
        data.pop("search", None)
    answer = session.ask(CompileJob(program, case.ranks), case.timeout).answer
    if isinstance(answer, Compiled):
        data["expect"] = _expectations(result, trial, answer.plans)
        if len(case.ranks) > 1 and "global_rank" in data["parallel"]:
            data["parallel"] = data["parallel"] | {"global_rank": case.ranks}
    text = dump({"description": f"The winner of a sweep of {written.id}.", **data})
    saved, *_ = load_text(text, str(file), allow_import=program.imports_code)
    return text, session.judge(saved)


def _write_strategies(data: dict[str, Any], old: Program, new: Program) -> None:
    cells = [(data, old.main, new.main)]
    cells += [(data["cells"][escaped(c.name)], c, new.cells[key]) for key, c in old.cells.items()]
    for part, before, after in cells:
        for name, layer in after.layers.items():
            if layer != before.layers[name] and escaped(name) in part["layers"]:
                entry = part["layers"][escaped(name)]
                entry = {key: value for key, value in entry.items() if key not in _LAYOUT_KEYS}
                entry["strategy"] = layer.inner_strategies or layer.strategy
                part["layers"] = part["layers"] | {escaped(name): entry}


def _expectations(result: SweepResult, trial: Trial, plans: Sequence[Plan]) -> dict[str, Any]:
    """The winner's `expect`. It keeps the case's budgets, and adds measured ones for the rest."""
    case = result.case
    expect = expectations_of(case, plans)
    expect |= measured_budgets(plans)
    for block in case.expect.plans:
        if block.rank is not None and block.budgets:
            expect.setdefault("ranks", {}).setdefault(str(block.rank), {}).update(block.budgets)
    expect |= result.limits
    if tolerance := case.expect.numerics:
        expect["numerics"] = {k: v for k, v in vars(tolerance).items() if v is not None} or True
    elif trial.numerics and trial.numerics.verified:
        expect["numerics"] = True
    return expect
