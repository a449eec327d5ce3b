"""Runs every rank's final graph in lock step, and compares the step with one device's."""

from collections.abc import Sequence
from dataclasses import replace

from shardcase.engine.numerics.comparing import Check
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.obstacles import as_numerics, check_net
from shardcase.engine.numerics.ranks import Member, member
from shardcase.engine.numerics.step import Step
from shardcase.engine.numerics.transfer import packed_rank, unpacked_rank
from shardcase.engine.numerics.weighting import weighted_check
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
    WrongWithWeights,
)
from shardcase.protocol.jobs import EvaluateJob


def run(job: EvaluateJob | GraphJob) -> Compiled:
    if isinstance(job, GraphJob):
        return _graph(job)
    program = job.program
    if isinstance(job, EvaluateGraphsJob):
        net = build_for_rank(program, 0)
        given = [Member(**vars(unpacked_rank(graph)), net=net) for graph in job.graphs]
        return evaluate(program, given, job.tolerance)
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


def evaluate(program: Program, members: Sequence[Member], tolerance: Tolerance) -> Compiled:
    """An answer without plans."""
    kernels, weighted = CpuKernels(), None
    check = Check(program, members, tolerance, kernels)
    try:
        numerics = check.run()
    except Unverified as obstacle:
        numerics = as_numerics(obstacle)
    if check.weak_evidence and program.step != "forward":
        numerics, weighted = _with_random_weights(numerics, check.step, members, tolerance, kernels)
    if numerics.verified:
        numerics = check.with_batch_effect(numerics)
    numerics = replace(numerics, stand_ins=tuple(sorted(kernels.replaced)))
    if weighted and numerics.wrong:
        return WrongWithWeights((), numerics=numerics, program=weighted)
    return Compiled((), numerics=numerics)


def _with_random_weights(
    plain: Numerics,
    step: Step,
    members: Sequence[Member],
    tolerance: Tolerance,
    kernels: CpuKernels,
) -> tuple[Numerics, Program | None]:
    """Checks again with random weights on the output, or notes why that is not possible."""
    try:
        numerics, weighted = weighted_check(step, members, tolerance, kernels)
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
