"""Runs every rank's final graph in lock step, and compares the step with one device's."""

from collections.abc import Sequence
from dataclasses import replace

from shardcase.engine.kernels import CpuKernels
from shardcase.engine.net.names import stand_ins
from shardcase.engine.numerics_check import Check
from shardcase.engine.numerics_limits import check_graph, check_program
from shardcase.engine.numerics_ranks import Member, member
from shardcase.evaluate.values import Obstacle
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import EvaluateJob
from shardcase.protocol.numerics import Numerics, Tolerance
from shardcase.protocol.program import Program


def run(job: EvaluateJob) -> Compiled:
    program = job.program
    members = {rank: member(program, rank) for rank in job.ranks}
    try:
        check_program(program)
        for compiled in members.values():
            check_graph(program, compiled)
    except Obstacle as obstacle:
        numerics = _unverified(obstacle)
    else:
        ranks = range(program.device_num)
        everyone = [members.get(rank) or member(program, rank) for rank in ranks]
        numerics = evaluate(program, everyone, job.tolerance)
    plans = tuple(members[rank].compiled.plan for rank in job.ranks)
    return Compiled(plans, stand_ins(program), numerics)


def evaluate(program: Program, members: Sequence[Member], tolerance: Tolerance) -> Numerics:
    kernels = CpuKernels()
    try:
        numerics = Check(program, members, tolerance, kernels).run()
    except Obstacle as obstacle:
        numerics = _unverified(obstacle)
    return replace(numerics, stand_ins=tuple(sorted(kernels.stood_in)))


def _unverified(obstacle: Obstacle) -> Numerics:
    return Numerics(False, obstacle=obstacle.reason, fix=obstacle.fix, layer=obstacle.layer)
