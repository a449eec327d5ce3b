"""Which jobs a numerics check needs. Its ranks compile side by side, and one job evaluates them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

from shardcase.case.case import Case
from shardcase.program.paths import layer_copies
from shardcase.program.user_code import Script
from shardcase.protocol.answers import Answer, Compiled, Crash, Invalid, Refusal, Timeout
from shardcase.protocol.code_jobs import Raised
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.graph_jobs import (
    CodeStep,
    CompiledGraph,
    ConfigGraphJob,
    EvaluateCodeJob,
    Evaluated,
    EvaluateGraphsJob,
    GraphJob,
    NeedsRanks,
    RankGraph,
    ScriptGraphJob,
)
from shardcase.protocol.jobs import EvaluateJob
from shardcase.verdict.asking import Asker, joined

_CodeGraphJob: TypeAlias = ScriptGraphJob | ConfigGraphJob

_FEWEST_LAYERS_FOR_A_JOB = 10
"""A smaller net compiles in less time than it takes to hand each rank to a worker."""


def evaluated_net(case: Case, ask: Asker, tolerance: Tolerance) -> Answer:
    """The plans of the case's ranks with the result of the check, or why there are none."""
    program = case.program
    layers = len(list(islice(layer_copies(program), _FEWEST_LAYERS_FOR_A_JOB)))
    if min(ask.workers, program.device_num) == 1 or layers < _FEWEST_LAYERS_FOR_A_JOB:
        return ask(EvaluateJob(program, case.ranks, tolerance))
    ranks = dict.fromkeys([*case.ranks, *range(program.device_num)])
    pending = ask.as_needed([GraphJob(program, (rank,)) for rank in ranks])
    answers = _up_to_a_failure(islice(pending, len(case.ranks)))
    if not isinstance(wanted := joined(answers), Compiled):
        return wanted
    if obstacle := _obstacle_in(answers):
        return replace(wanted, numerics=obstacle)
    answers += _up_to_a_failure(pending)
    if not isinstance(everyone := joined(answers), Compiled):
        return everyone
    if obstacle := _obstacle_in(answers):
        return replace(wanted, numerics=obstacle)
    answer = _evaluated(EvaluateGraphsJob(program, (), tolerance, _rank_graphs(answers)), ask)
    if not isinstance(answer, Compiled):
        return answer
    return replace(answer, plans=wanted.plans, warnings=wanted.warnings, doubts=everyone.doubts)


def _evaluated(job: EvaluateGraphsJob, ask: Asker) -> Answer:
    """Also compiles the variants of the program that the check turns out to need."""
    while isinstance(answer := ask(job), NeedsRanks):
        ranks = range(answer.program.device_num)
        answers = _up_to_a_failure(ask.as_needed([GraphJob(answer.program, (r,)) for r in ranks]))
        if not isinstance(answers[-1], Compiled | Refusal):
            return answers[-1]
        graphs = _rank_graphs(answers)
        job = replace(job, further=(*job.further, graphs if len(graphs) == len(ranks) else ()))
    return answer


def _rank_graphs(answers: Iterable[Answer]) -> tuple[RankGraph, ...]:
    graphs = (graph for graph in map(_graph_in, answers) if isinstance(graph, RankGraph))
    return tuple(sorted(graphs, key=lambda graph: graph.plan.rank))


def graph_job(case: Case, rank: int) -> _CodeGraphJob:
    """Compiles a rank of a script or config, for its plan and for the check."""
    assert case.code
    if isinstance(case.code, Script):
        return ScriptGraphJob(case.code, case.program.device_num, case.program.soc, rank)
    return ConfigGraphJob(case.code, case.program.device_num, case.program.soc, rank)


def code_numerics(
    case: Case, wanted: Compiled, ask: Asker, tolerance: Tolerance
) -> Numerics | Answer:
    """Takes the plans that `graph_job` gave. An answer is that of a job that went wrong."""
    try:
        return _CodeEvaluation(case, ask, tolerance).numerics([p.rank for p in wanted.plans])
    except _Ended as end:
        return end.outcome


class _Ended(Exception):
    def __init__(self, outcome: Numerics | Answer) -> None:
        self.outcome = outcome


class _CodeEvaluation:
    def __init__(self, case: Case, ask: Asker, tolerance: Tolerance) -> None:
        self._case, self._ask, self._tolerance = case, ask, tolerance
        self._jobs = [graph_job(case, rank) for rank in range(case.program.device_num)]

    def numerics(self, compiled: Sequence[int]) -> Numerics:
        """Takes the ranks that are compiled already. They show if the step can be evaluated."""
        known = _steps(self._ask(self._jobs[rank]) for rank in compiled)
        shapes = max((tuple(item.shape for item in step.inputs) for step in known), key=len)
        unsharded = [replace(job, unsharded=shapes) for job in self._jobs]
        if isinstance(first := unsharded[0], ConfigGraphJob):
            return self._config_numerics(first)
        return self._script_numerics(unsharded, known[0].auto_parallel)

    def _config_numerics(self, job: ConfigGraphJob) -> Numerics:
        from shardcase.verdict.unsharded_config import has_experts, unsharded_config

        alone = replace(job, code=unsharded_config(self._case), device_num=1)
        numerics = self._evaluate(*self._both_sides(alone)).numerics
        if numerics.mismatches and has_experts(self._case):
            reason = "MindFormers routes and balances the tokens of each rank among the experts"
            return Numerics(False, obstacle=reason, doubted=numerics.mismatches)
        return numerics

    def _script_numerics(self, unsharded: Sequence[_CodeGraphJob], auto_parallel: bool) -> Numerics:
        # Collectives that the script calls do nothing on one device. The factors that it works out
        # for them from the number of devices fit only a launch on one device.
        launched_alone = replace(unsharded[0], device_num=1)
        ranks, reference = self._both_sides(unsharded[0] if auto_parallel else launched_alone)
        found = self._evaluate(ranks, reference)
        if found.own_collectives and auto_parallel:
            alone = _graph_in(self._ask(launched_alone))
            second = self._evaluate(ranks, [alone]) if isinstance(alone, CodeStep) else found
            if second.numerics.verified:
                note = (
                    "the script calls collectives, so it was compared with a launch on one device"
                )
                return replace(second.numerics, notes=(*second.numerics.notes, note))
        if found.numerics.mismatches:  # it is a fault only if all ranks run the same program
            others = _steps(self._ask.as_needed(unsharded[1:]), unsharded=True)
            found = self._evaluate(ranks, (*reference, *others))
        return found.numerics

    def _both_sides(
        self, reference: _CodeGraphJob
    ) -> tuple[Sequence[CodeStep], Sequence[CodeStep]]:
        answers = self._ask.as_needed([*self._jobs, reference])
        ranks = _steps(islice(answers, len(self._jobs)))
        return ranks, _steps(answers, unsharded=True)

    def _evaluate(self, ranks: Sequence[CodeStep], unsharded: Sequence[CodeStep]) -> Evaluated:
        job = self._jobs[0]
        steps = tuple(ranks), tuple(unsharded)
        answer = self._ask(
            EvaluateCodeJob(job.code, job.device_num, job.soc, *steps, self._tolerance)
        )
        if not isinstance(answer, Evaluated):
            raise _Ended(answer)
        return answer


def _steps(answers: Iterable[Answer], unsharded: bool = False) -> tuple[CodeStep, ...]:
    """Raises _Ended at the first answer that has no step."""
    steps = []
    for answer in answers:
        if isinstance(step := _graph_in(answer), CodeStep):
            steps.append(step)
        elif obstacle := _obstacle_in([answer]):
            raise _Ended(obstacle)
        elif unsharded and not isinstance(answer, Crash | Timeout):
            said = answer.exception.splitlines()[:1] if isinstance(answer, Refusal | Raised) else []
            reason = ": ".join(["the step does not compile for one device", *said])
            raise _Ended(Numerics(False, obstacle=reason))
        elif isinstance(answer, Invalid):  # as from a script that can only be rank 0
            first = answer.findings[0]
            raise _Ended(Numerics(False, obstacle=first.message, fix=first.fix))
        else:
            raise _Ended(answer)
    return tuple(steps)


def _up_to_a_failure(answers: Iterable[Answer]) -> list[Answer]:
    taken = []
    for answer in answers:
        taken.append(answer)
        if not isinstance(answer, Compiled):
            break
    return taken


def _graph_in(answer: Answer) -> RankGraph | CodeStep | None:
    return answer.graph if isinstance(answer, CompiledGraph) else None


def _obstacle_in(answers: Iterable[Answer]) -> Numerics | None:
    return next((a.numerics for a in answers if isinstance(a, Compiled) and a.numerics), None)
