"""Runs every rank's final graph in lock step, and compares the step with one device's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from shardcase.engine.errors import Answered, NoFinalGraph, Refused
from shardcase.engine.numerics.comparing import Check
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.obstacles import as_numerics, check_net
from shardcase.engine.numerics.ranks import Member, member
from shardcase.engine.numerics.transfer import packed_rank, unpacked_rank
from shardcase.engine.numerics.weighting import RanksOf, weighted_check
from shardcase.engine.plan.observe import compile_subject
from shardcase.engine.subjects.layers.as_subject import build_for_rank
from shardcase.engine.subjects.layers.names import old_name_warnings
from shardcase.evaluate.values import Unverified
from shardcase.program.model import Program
from shardcase.protocol.answers import Compiled
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.graph_jobs import (
    CompiledGraph,
    EvaluateGraphsJob,
    GraphJob,
    NeedsRanks,
    RankGraph,
    WrongWithWeights,
)
from shardcase.protocol.jobs import EvaluateJob


def run(job: EvaluateJob | GraphJob) -> Compiled:
    if isinstance(job, GraphJob):
        return _graph(job)
    if isinstance(job, EvaluateGraphsJob):
        return _evaluate_graphs(job)
    program = job.program
    members = {rank: member(program, rank) for rank in job.ranks}
    try:
        for compiled in members.values():
            check_net(program, compiled.model, compiled.scopes)
    except Unverified as obstacle:
        answer = Compiled((), numerics=as_numerics(obstacle))
    else:
        ranks = range(program.device_num)
        everyone = [members.get(rank) or member(program, rank) for rank in ranks]
        answer = evaluate(program, everyone, job.tolerance)
    plans = tuple(members[rank].plan for rank in job.ranks)
    return replace(answer, plans=plans, warnings=old_name_warnings(program))


def _graph(job: GraphJob) -> CompiledGraph:
    (rank,) = job.ranks
    compiled = compile_subject(build_for_rank(job.program, rank))
    answer = CompiledGraph((compiled.plan,), old_name_warnings(job.program))
    try:
        check_net(job.program, compiled.model, compiled.scopes)
    except Unverified as obstacle:
        return replace(answer, numerics=as_numerics(obstacle))
    return replace(answer, graph=packed_rank(compiled))


def _evaluate_graphs(job: EvaluateGraphsJob) -> Compiled:
    further = iter(job.further)

    def compiled_elsewhere(program: Program) -> list[Member]:
        if (graphs := next(further, None)) is None:
            raise Answered(NeedsRanks(program))
        return _unpacked(program, graphs) if graphs else []

    members = _unpacked(job.program, job.graphs)
    return evaluate(job.program, members, job.tolerance, compiled_elsewhere)


def _unpacked(program: Program, graphs: Sequence[RankGraph]) -> list[Member]:
    net = build_for_rank(program, 0)
    return [Member(**vars(unpacked_rank(graph)), net=net) for graph in graphs]


def _compiled_here(program: Program) -> list[Member]:
    try:
        return [member(program, rank) for rank in range(program.device_num)]
    except (Refused, NoFinalGraph):
        return []


def evaluate(
    program: Program,
    members: Sequence[Member],
    tolerance: Tolerance,
    ranks_of: RanksOf = _compiled_here,
) -> Compiled:
    """An answer without plans."""
    kernels, weighted = CpuKernels(), None
    check = Check(program, members, tolerance, kernels)
    try:
        numerics = check.run()
    except Unverified as obstacle:
        numerics = as_numerics(obstacle)
    if check.weak_evidence and program.step != "forward":
        again = partial(weighted_check, check.step, members, ranks_of, tolerance, kernels)
        numerics, weighted = _with_random_weights(numerics, again)
    if numerics.verified:
        numerics = check.with_batch_effect(numerics)
    numerics = replace(numerics, stand_ins=tuple(sorted(kernels.replaced)))
    if weighted and numerics.wrong:
        return WrongWithWeights((), numerics=numerics, program=weighted)
    return Compiled((), numerics=numerics)


def _with_random_weights(
    plain: Numerics, check_again: Callable[[], tuple[Numerics, Program]]
) -> tuple[Numerics, Program | None]:
    """Checks again with random weights on the output, or notes why that is not possible."""
    try:
        numerics, weighted = check_again()
    except Unverified as obstacle:
        failure = f"random weights on the output did not help: {obstacle.reason}"
        if plain.verified:
            return replace(plain, notes=(*plain.notes, failure)), None
        if obstacle.reason == plain.obstacle:
            failure = "it is the same with random weights on the output"
        return replace(plain, obstacle=f"{plain.obstacle}; {failure}"), None
    note = (
        "the gradients of the plain sum tell too little, so the output was also weighted at random"
    )
    if plain.verified and numerics.verified:
        numerics = replace(numerics, compared=plain.compared)
    return replace(numerics, notes=(*numerics.notes, note)), weighted
