"""Which jobs a script or a MindFormers config needs, and their answers as one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from shardcase.case.case import Case
from shardcase.program.user_code import Script
from shardcase.protocol.answers import Answer, Compiled
from shardcase.protocol.code_jobs import (
    CommunicatesEagerly,
    ConfigJob,
    EagerJob,
    EvaluateCodeJob,
    RankJob,
    ScriptJob,
)
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.verdict.asking import Asker


def code_answer(case: Case, ask: Asker, tolerance: Tolerance | None) -> Answer:
    """The plans of the case's ranks, or the answer of the first rank that has none."""
    if case.program.main.layers:
        return _eager_answer(case, ask, tolerance)
    answer = _compile(case, ask)
    if isinstance(answer, CommunicatesEagerly):
        return _eager_answer(case, ask, tolerance)
    return answer


def evaluation_job(case: Case, compiled: Compiled, tolerance: Tolerance) -> EvaluateCodeJob:
    assert case.code
    ranks = tuple(plan.rank for plan in compiled.plans)
    return EvaluateCodeJob(case.code, case.program.device_num, case.program.soc, ranks, tolerance)


def rank_job(case: Case, rank: int) -> RankJob:
    assert case.code
    if isinstance(case.code, Script):
        return ScriptJob(case.code, case.program.device_num, case.program.soc, rank)
    return ConfigJob(case.code, case.program.device_num, case.program.soc, rank)


def wanted_ranks(case: Case, stages: int) -> tuple[int, ...]:
    """The ranks to compile, once the number of stages is known."""
    devices = case.program.device_num
    first_of_each_stage = range(0, devices, max(1, devices // stages))[:stages]
    expected = (block.rank for block in case.expect.plans if block.rank is not None)
    return tuple(sorted({*(case.ranks or first_of_each_stage), *expected}))


def _compile(case: Case, ask: Asker) -> Answer:
    def answers_of(ranks: Sequence[int]) -> dict[int, Answer]:
        jobs = [rank_job(case, rank) for rank in ranks]
        return dict(zip(ranks, ask.side_by_side(jobs), strict=True))

    answers = answers_of(wanted_ranks(case, stages=1))
    if isinstance(first := answers.get(0), Compiled):
        ranks = wanted_ranks(case, first.plans[0].stages)
        answers |= answers_of([rank for rank in ranks if rank not in answers])
    return joined(answers[rank] for rank in sorted(answers))


def joined(answers: Iterable[Answer]) -> Answer:
    """The answers of several compiles as one. The first that has no plans stands for all."""
    whole = Compiled(())
    for answer in answers:
        if not isinstance(answer, Compiled):
            return answer
        whole = replace(
            whole,
            plans=whole.plans + answer.plans,
            warnings=tuple(dict.fromkeys(whole.warnings + answer.warnings)),
            doubts=tuple(dict.fromkeys(whole.doubts + answer.doubts)),
        )
    return whole


def _eager_answer(case: Case, ask: Asker, tolerance: Tolerance | None) -> Answer:
    assert isinstance(case.code, Script)
    program, ranks = case.program, wanted_ranks(case, stages=1)
    specification = program if program.main.layers else None
    job = EagerJob(case.code, program.device_num, program.soc, ranks, specification, tolerance)
    answer = ask(job)
    if tolerance and isinstance(answer, Compiled) and answer.numerics is None:
        obstacle = "the script runs in PyNative mode, and nothing says what it must compute"
        fix = "add `layers` that say so, and give the script a `function`"
        return replace(answer, numerics=Numerics(False, obstacle=obstacle, fix=fix))
    return answer
