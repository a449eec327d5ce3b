"""Runs a script on eager ranks, and answers with their plans and the check of their numbers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from shardcase.engine.eager import kernels, routing, uncompiled
from shardcase.engine.eager.eager_plan import plan_of
from shardcase.engine.eager.eager_rank import become_rank
from shardcase.engine.eager.link import Link
from shardcase.engine.eager.messages import Failed, Finished
from shardcase.engine.eager.rank_failures import death_as_answer, error_as_answer, obstacle
from shardcase.engine.eager.rank_processes import MOST_RANKS, Died, RankFault, RankProcesses
from shardcase.engine.eager.returned import check, read_returned
from shardcase.engine.eager.specification import Specification
from shardcase.engine.errors import ProgramError
from shardcase.engine.plan.code_lines import short
from shardcase.engine.subjects.layers.names import check_names
from shardcase.engine.subjects.script.entry import run_script, view_of
from shardcase.engine.virtual.patches.targets import PatchGroup
from shardcase.evaluate.values import Unverified
from shardcase.problem import Finding
from shardcase.protocol.answers import Answer, Compiled
from shardcase.protocol.code_jobs import EagerJob, Raised
from shardcase.protocol.comparison import Numerics
from shardcase.protocol.eager_answers import NotRunnable, RankRaised, Stuck


def run(job: EagerJob) -> Answer:
    if job.device_num > MOST_RANKS:
        message = (
            f"a script in PyNative mode can run on at most {MOST_RANKS} ranks, not {job.device_num}"
        )
        fix = "check a copy of the case with fewer devices"
        raise ProgramError(Finding(message, keys=("parallel", "device_num"), fix=fix))
    if job.specification:
        check_names(job.specification)
    view_of(job.code.folder, job.code.file)  # the ranks share their files, as on one host
    with (patches := PatchGroup()):
        routing.install()  # once, and not in every rank
    ranks = RankProcesses(job.device_num, partial(_serve, job))
    with patches.taken_out():  # one device must share nothing with the ranks
        return _coordinate(job, ranks)


def _coordinate(job: EagerJob, ranks: RankProcesses) -> Answer:
    try:
        specification = Specification(job.specification) if job.specification else None
        outcome = ranks.run((specification.given(),) if specification else ())
    except Unverified as problem:
        return NotRunnable(f"the layers can't run on one device: {problem.reason}", problem.fix)
    finally:
        ranks.end()
    if isinstance(outcome, Stuck):
        return outcome
    if isinstance(outcome, RankFault):
        return _fault(outcome)
    if not (specification or ranks.communicated):
        message = "the script ended, and neither compiled a parallel graph nor called a collective"
        raise ProgramError(Finding(message, keys=("script",)))
    replaced = tuple(sorted({name for end in outcome for name in end.replaced}))
    plans = tuple(
        plan_of(rank, outcome[rank], replaced, job.questions) for rank in job.ranks or (0,)
    )
    warnings = _uncompiled_warnings({line for end in outcome for line in end.uncompiled})
    if not (specification and job.tolerance):
        return Compiled(plans, warnings)
    try:
        numerics = check(specification, [end.value for end in outcome], job.tolerance)
    except Unverified as problem:
        numerics = Numerics(False, obstacle=problem.reason, fix=problem.fix)
    stand_ins = tuple(sorted({*replaced, *specification.kernels.replaced}))
    return Compiled(plans, warnings, replace(numerics, stand_ins=stand_ins))


def _uncompiled_warnings(lines: set[str]) -> tuple[Finding, ...]:
    fix = "the result does not show whether MindSpore can compile them"
    warning = Finding(uncompiled.notice(lines), keys=("script",), fix=fix, at_key=True)
    return (warning,) if lines else ()


def _serve(job: EagerJob, rank: int, pipe: Connection) -> None:
    name_of = partial(short, folder=job.code.folder)
    link = become_rank(rank, job.device_num, job.soc, pipe, name_of)
    arguments = pipe.recv()
    try:
        value = _run_script(job, link, arguments)
        held = read_returned(value, rank) if job.specification and job.tolerance else None
    except BaseException as error:
        pipe.send(Failed(error_as_answer(error, rank)))
    else:
        found = obstacle(None)
        used = tuple(kernels.replaced), tuple(map(name_of, uncompiled.sites))
        pipe.send(Failed(found) if found else Finished(held, tuple(link.calls), *used))


def _run_script(job: EagerJob, link: Link, arguments: Sequence[Any]) -> Any:
    value = None
    try:
        value = run_script(job.code, *arguments)
    except SystemExit as end:
        if end.code:
            raise
    link.drain()
    return value


def _fault(fault: RankFault) -> Answer:
    if isinstance(fault.cause, Died):
        return death_as_answer(fault.cause, fault.rank)
    answer: Answer = fault.cause
    return RankRaised(answer, fault.others) if isinstance(answer, Raised) else answer
