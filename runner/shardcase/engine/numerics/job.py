"""Runs every rank's final graph in lock step, and compares the step with one device's."""

from collections.abc import Sequence
from dataclasses import replace

from shardcase.engine.numerics.comparing import Check
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.obstacles import check_graph, check_program
from shardcase.engine.numerics.ranks import Member, member
from shardcase.engine.numerics.step import Step
from shardcase.engine.numerics.weighting import weighted_check
from shardcase.engine.subjects.layers.names import old_name_warnings
from shardcase.evaluate.values import Unverified
from shardcase.program.model import Program
from shardcase.protocol.answers import Compiled
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.jobs import EvaluateJob


def run(job: EvaluateJob) -> Compiled:
    program = job.program
    members = {rank: member(program, rank) for rank in job.ranks}
    try:
        check_program(program)
        for compiled in members.values():
            check_graph(program, compiled)
    except Unverified as obstacle:
        numerics = _unverified(obstacle)
    else:
        ranks = range(program.device_num)
        everyone = [members.get(rank) or member(program, rank) for rank in ranks]
        numerics = evaluate(program, everyone, job.tolerance)
    plans = tuple(members[rank].compiled.plan for rank in job.ranks)
    return Compiled(plans, old_name_warnings(program), numerics)


def evaluate(program: Program, members: Sequence[Member], tolerance: Tolerance) -> Numerics:
    kernels = CpuKernels()
    check = Check(program, members, tolerance, kernels)
    try:
        numerics = check.run()
    except Unverified as obstacle:
        numerics = _unverified(obstacle)
    if check.weak_evidence and program.step != "forward":
        numerics = _with_random_weights(numerics, check.step, members, tolerance, kernels)
    if numerics.verified:
        numerics = check.with_batch_effect(numerics)
    return replace(numerics, stand_ins=tuple(sorted(kernels.replaced)))


def _with_random_weights(
    plain: Numerics,
    step: Step,
    members: Sequence[Member],
    tolerance: Tolerance,
    kernels: CpuKernels,
) -> Numerics:
    """Checks again with random weights on the output, or notes why that is not possible."""
    try:
        numerics = weighted_check(step, members, tolerance, kernels)
    except Unverified as obstacle:
        failure = f"random weights on the output did not help: {obstacle.reason}"
        if plain.verified:
            return replace(plain, notes=(*plain.notes, failure))
        if obstacle.reason == plain.obstacle:
            failure = "it is the same with random weights on the output"
        return replace(plain, obstacle=f"{plain.obstacle}; {failure}")
    note = (
        "the gradients of the plain sum tell too little, so the output was also weighted at random"
    )
    if plain.verified and numerics.verified:
        numerics = replace(numerics, compared=plain.compared)
    return replace(numerics, notes=(*numerics.notes, note))


def _unverified(obstacle: Unverified) -> Numerics:
    return Numerics(False, obstacle=obstacle.reason, fix=obstacle.fix, layer=obstacle.layer)
