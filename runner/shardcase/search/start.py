"""What a sweep must know before it can list candidates: its layers, and their operands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shardcase.case.case import Case, Expectations
from shardcase.program.model import Program, Strategy
from shardcase.program.paths import for_every_copy, lies_in
from shardcase.program.search_modes import SEARCH_KEYS
from shardcase.program.strategies import flat_strategy, same_splits
from shardcase.protocol.answers import Answer, Compiled, Invalid, Refusal
from shardcase.protocol.jobs import CompileJob
from shardcase.protocol.plan import LayerPlan, Operand
from shardcase.run import Session
from shardcase.search.candidates import Space
from shardcase.search.slots import (
    Slot,
    SweepError,
    check_patterns,
    chosen,
    find_slots,
    with_strategies,
)
from shardcase.verdict.judging import Rules, judge
from shardcase.verdict.result import Result
from shardcase.words import listed


class CannotStart(Exception):
    """The case does not compile, with or without the strategies of its swept layers."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.id)
        self.result = result


@dataclass(frozen=True)
class Start:
    case: Case
    """The case in `semi_auto_parallel` mode, which keeps strategies, with a rank of each stage."""
    slots: tuple[Slot, ...]
    ops: tuple[str, ...]
    spaces: tuple[Space, ...]
    strategies: tuple[Strategy | None, ...]
    """What the compiler applies to the written case or, if that fails, to the unsharded layers."""
    as_written: Answer
    notes: tuple[str, ...]


def check_case(case: Case, patterns: Sequence[str]) -> None:
    """Raises an error if the case can't be swept, as far as that is known without a compile."""
    program = case.program
    if program.mode == "pynative":
        raise SweepError("a `pynative` case compiles nothing, so it has no strategies to sweep")
    if not program.auto_parallel:
        mode = program.parallel.get("parallel_mode", "stand_alone")
        fix = "write `parallel: {parallel_mode: semi_auto_parallel, device_num: 8}`"
        raise SweepError(f"`{mode}` mode ignores strategies; {fix}")
    if program.device_num <= program.stages:
        where = "each stage has" if program.stages > 1 else "the case has"
        raise SweepError(f"{where} one device, so nothing can be split; raise `device_num`")
    check_patterns(program, patterns)


def find_start(session: Session, case: Case, patterns: Sequence[str]) -> Start:
    case = replace(case, ranks=_ranks_of_all_stages(case), skip=None, xfail=None)
    program = case.program

    def compiled(program: Program) -> Answer:
        return session.ask(CompileJob(program, case.ranks), case.timeout).answer

    answer = as_written = compiled(program)
    layers = _layers(answer)
    if not isinstance(answer, Compiled):
        bare = dict.fromkeys(chosen(find_slots(program, layers), patterns))
        answer = compiled(with_strategies(in_mode(program, None), bare))
        layers |= _layers(answer)
    if not layers or isinstance(answer, Invalid):
        raise CannotStart(verdict_on(session, case))
    plans = answer.plans if isinstance(answer, Compiled) else ()
    applied = {path: strategy for plan in plans for path, strategy in plan.strategies.items()}
    usable = [slot for slot in find_slots(program, layers) if slot.paths[0] in layers]
    usable = [slot for slot in usable if any(item.shape for item in _tensors(layers, slot))]
    if plans:
        usable = [slot for slot in usable if any(applied.get(slot.paths[0], ()))]
    elif not all(chosen(usable, [pattern]) for pattern in patterns):
        raise CannotStart(verdict_on(session, case))  # refused before that layer's stage
    unreachable = _unreachable(usable, applied)
    for pattern in patterns:
        named = [path for path in unreachable if lies_in(pattern, path)]
        if named and not chosen(usable, [pattern]):
            raise SweepError(f"layer `{pattern}` takes no strategy. {_why_out_of_reach(named)}")
    check_patterns(program, patterns, usable)
    out_of_reach = _why_out_of_reach(
        [path for path in unreachable if not patterns or any(lies_in(p, path) for p in patterns)]
    )
    slots = chosen(usable, patterns)
    if not slots:
        raise SweepError(f"no layer of the case takes a strategy. {out_of_reach}".strip())
    notes = [out_of_reach] if out_of_reach else []
    if program.parallel["parallel_mode"] == "auto_parallel":
        others = {slot: applied.get(slot.paths[0]) for slot in usable if slot not in slots}
        kept = {slot: strategy for slot, strategy in others.items() if strategy}
        case = replace(case, program=with_strategies(in_mode(program, None), kept))
        notes.append(
            "Candidates are compiled in `semi_auto_parallel` mode, where written strategies hold."
            + (" The other layers keep what MindSpore gave them." if kept else "")
        )
    forms = tuple(_form(slot, applied) for slot in slots)
    devices = program.device_num // program.stages
    return Start(
        case,
        tuple(slots),
        tuple(layers[slot.paths[0]].op for slot in slots),
        tuple(slot.space(layers, form, devices) for slot, form in zip(slots, forms, strict=True)),
        forms,
        as_written,
        tuple(notes),
    )


def in_mode(program: Program, search_mode: str | None) -> Program:
    """The program with this search for strategies, or in `semi_auto_parallel` mode for None."""
    parallel = {key: value for key, value in program.parallel.items() if key not in SEARCH_KEYS}
    if search_mode is None:
        unsearched = parallel | {"parallel_mode": "semi_auto_parallel"}
        return replace(program, parallel=unsearched, search={})
    searched = parallel | {"parallel_mode": "auto_parallel", "search_mode": search_mode}
    return replace(program, parallel=searched)


def verdict_on(session: Session, case: Case) -> Result:
    """Whether the case compiles, and if not, why."""
    plain = replace(case, expect=Expectations())
    return judge(plain, lambda job: session.ask(job, case.timeout), Rules(session.mindspore))


def _ranks_of_all_stages(case: Case) -> tuple[int, ...]:
    size = case.program.device_num // case.program.stages
    seen = {rank // size for rank in case.ranks}
    missing = (stage * size for stage in range(case.program.stages) if stage not in seen)
    return tuple(sorted({*case.ranks, *missing}))


def _layers(answer: Answer) -> dict[str, LayerPlan]:
    if isinstance(answer, Compiled):
        return {path: layer for plan in answer.plans for path, layer in plan.layers.items()}
    return dict(answer.layers) if isinstance(answer, Refusal) else {}


def _tensors(layers: Mapping[str, LayerPlan], slot: Slot) -> tuple[Operand, ...]:
    return layers[slot.paths[0]].inputs + layers[slot.paths[0]].outputs


def _unreachable(slots: Sequence[Slot], applied: Mapping[str, Strategy]) -> list[str]:
    """The operators that the compiler shards, and that a case can't give a strategy."""
    reached = {path for slot in slots for path in slot.paths}
    return [path for path, strategy in applied.items() if any(strategy) and path not in reached]


def _why_out_of_reach(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    names = [f"`{name}`" for name in dict.fromkeys(map(for_every_copy, paths))]
    return (
        f"The sweep can't reach {listed(names, most=12)}: an operator that is called as a "
        "function, a method or a sign has no place for a strategy. Write it as an `op` layer, or "
        "in a Cell as an attribute, such as `self.mul = ops.Mul()`."
    )


def _form(slot: Slot, applied: Mapping[str, Strategy]) -> Strategy | None:
    """The strategy that the compiler applied, as the case writes it if the two split alike."""
    found, written = applied.get(slot.paths[0]), slot.strategy and flat_strategy(slot.strategy)
    return written if found and written and same_splits(found, written) else found
