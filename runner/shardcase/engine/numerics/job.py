"""Runs every rank's final graph in lock step, and compares the step with one device's."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from shardcase.engine.errors import Refused
from shardcase.engine.net.names import stand_ins
from shardcase.engine.numerics.check import Check
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.limits import check_graph, check_program
from shardcase.engine.numerics.ranks import Member, member
from shardcase.evaluate.values import Obstacle
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import EvaluateJob
from shardcase.protocol.numerics import Numerics, Tolerance
from shardcase.protocol.program import Layer, Program, Ref, Tensor

_WEIGHTS = "(random weights)"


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
    check = Check(program, members, tolerance, kernels)
    numerics = _outcome(check)
    if check.blind and program.step != "forward" and program.auto_parallel:
        with suppress(Obstacle, Refused):
            numerics = (
                _with_weighted_output(program, members, tolerance, check, kernels) or numerics
            )
    return replace(numerics, stand_ins=tuple(sorted(kernels.stood_in)))


def _outcome(check: Check) -> Numerics:
    try:
        return check.run()
    except Obstacle as obstacle:
        return _unverified(obstacle)


def _with_weighted_output(
    program: Program,
    members: Sequence[Member],
    tolerance: Tolerance,
    check: Check,
    kernels: CpuKernels,
) -> Numerics | None:
    """The step differentiates the plain sum of the output, which many layers hardly change.

    With a random weight on each element, a gradient that goes to the wrong place shows.
    """
    main = program.main
    shape = check.output_shapes().get(str(main.outputs[0]), ())
    if len(main.outputs) > 1 or math.prod(shape) < 2 or program.sens == "input":
        return None
    unsplit = (1,) * len(shape)
    product = Layer("op", "Mul", (main.outputs[0], Ref(_WEIGHTS)), strategy=(unsplit, unsplit))
    name = f"{main.outputs[0].name} (weighted)"
    weighted = replace(
        program,
        main=replace(
            main,
            consts={**main.consts, _WEIGHTS: Tensor(shape)},
            layers={**main.layers, name: product},
            outputs=(Ref(name),),
        ),
    )
    others = [member(weighted, rank) for rank in range(program.device_num)]
    for plain, other in zip(members, others, strict=True):  # a search may now choose otherwise
        if not plain.compiled.plan.strategies.items() <= other.compiled.plan.strategies.items():
            return None
    numerics = Check(weighted, others, tolerance, kernels).run()
    note = (
        "the gradients of the plain sum tell too little, so the output was also weighted at random"
    )
    return replace(numerics, notes=(*numerics.notes, note))


def _unverified(obstacle: Obstacle) -> Numerics:
    return Numerics(False, obstacle=obstacle.reason, fix=obstacle.fix, layer=obstacle.layer)
