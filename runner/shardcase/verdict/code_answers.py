"""Which jobs a script or a MindFormers config needs, and their answers as one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from shardcase.case.case import Case
from shardcase.program.user_code import Script
from shardcase.protocol.answers import Answer, Compiled, Invalid
from shardcase.protocol.code_jobs import (
    CommunicatesEagerly,
    ConfigJob,
    EagerJob,
    RankJob,
    ScriptJob,
)
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.verdict.asking import Asker, joined
from shardcase.verdict.evaluating import graph_job


def code_answer(case: Case, ask: Asker, tolerance: Tolerance | None) -> Answer:
    """The plans of the case's ranks, or the answer of the first rank that has none."""
    if case.program.main.layers:
        return _eager_answer(case, ask, tolerance)
    answer = _compile(case, ask, graph_job if tolerance else rank_job)
    if isinstance(answer, CommunicatesEagerly):
        eager = _eager_answer(case, ask, tolerance)
        is_silent = isinstance(eager, Invalid)
        return Invalid((answer.if_silent,)) if answer.if_silent and is_silent else eager
    return answer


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


def _compile(case: Case, ask: Asker, job_for: Callable[[Case, int], RankJob]) -> Answer:
    def answer_of(ranks: Sequence[int]) -> Answer:
        return joined(ask.as_needed([job_for(case, rank) for rank in ranks]))

    known = wanted_ranks(case, stages=1)
    answer = answer_of(known)
    if not isinstance(answer, Compiled):
        return answer
    more = [rank for rank in wanted_ranks(case, answer.plans[0].stages) if rank not in known]
    return joined([answer, answer_of(more)])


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
