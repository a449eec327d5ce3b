"""Runs the user's code as one rank, and stops it at the end of its step's compile."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

import mindspore as ms
from mindspore.parallel._utils import _is_in_auto_parallel_mode

from shardcase.engine.errors import (
    Answered,
    ProgramError,
    Refused,
    out_of_memory,
    refusals,
)
from shardcase.engine.plan.blame import located
from shardcase.engine.plan.observe import recording
from shardcase.engine.plan.read_plan import CompiledRank, FinishedCompile, read_compile
from shardcase.engine.subjects.script.failures import raised
from shardcase.engine.subjects.script.step_cells import StepCells
from shardcase.engine.virtual import devices, launch
from shardcase.engine.virtual.patches import targets
from shardcase.engine.virtual.patches.allocation import slices_left_empty
from shardcase.problem import Finding


class _Stop(BaseException):
    """Ends the user's code. It is no Exception, so that their `except` lets it pass."""


def under_parallel_mode(_step: Any) -> bool:
    return bool(ms.get_auto_parallel_context("parallel_mode") != "stand_alone")


@dataclass
class _Run:
    graph: int
    counts: Callable[[Any], bool]
    before_compile: Callable[[Sequence[Any]], Sequence[Any]]
    ir_folder: str | None
    counted: int = 0
    outcome: CompiledRank | Exception | None = None


_runs: list[_Run] = []


def compile_rank(
    code: Callable[[], object],
    rank: int,
    device_num: int,
    soc: str = devices.DEFAULT_SOC,
    *,
    graph: int = 1,
    counts: Callable[[Any], bool] = under_parallel_mode,
    before_compile: Callable[[Sequence[Any]], Sequence[Any]] = lambda arguments: arguments,
    folder: str = "",
    ir_folder: str | None = None,
) -> CompiledRank:
    """Calls `code` as `msrun` would, until it has compiled its step.

    The step is the `graph`-th of the compiled Cells and functions that `counts` accepts.
    `before_compile` may change its arguments, and the context, which is complete by then.
    Python lines in the plan are relative to `folder`. Raises Refused, ProgramError, or Answered
    with the code's own exception as its cause. The process can't serve another case afterwards.
    """
    _install()
    launch.launch_as(rank, device_num, soc)
    os.environ["MS_DEV_JIT_PIPELINE"] = "0"  # the other pipeline keeps no final graph
    run = _Run(graph, counts, before_compile, ir_folder)
    _runs.append(run)
    try:
        code()
    except (ProgramError, Answered):
        raise
    except BaseException as error:
        if run.outcome is None and not (isinstance(error, SystemExit) and not error.code):
            if out_of_memory(error):
                raise
            raise Answered(raised(error, rank)) from error
    finally:
        _runs.pop()
    if isinstance(run.outcome, CompiledRank):
        return run.outcome
    raise run.outcome or ProgramError(_no_step(run))


def _no_step(run: _Run) -> Finding:
    return Finding(
        "the script ended, and compiled no graph under a parallel mode", keys=("script",)
    )


@cache
def _install() -> None:
    for target in targets.NATIVE_COMPILES:
        target.wrap(_intercepted)


def _intercepted(compile_: Callable[..., Any]) -> Callable[..., Any]:
    """Cells and `jit` functions all end here, after an AutoParallel has set the context."""

    def call(executor: Any, step: Any, *more: Any) -> Any:
        arguments, keywords, phase, *settings = more

        def compile_step_natively() -> Any:
            return compile_(executor, step, arguments, keywords, phase, *settings)

        run = _runs[-1] if _runs else None
        if run and run.outcome:  # the code has caught _Stop, and goes on
            raise _Stop
        if run and run.counts(step):
            run.counted += 1
            if run.counted == run.graph:
                arguments = tuple(run.before_compile(arguments))
                _finish(run, compile_step_natively, step, (*arguments, *keywords.values()), phase)
        return compile_step_natively()

    return call


def _finish(
    run: _Run, compile_: Callable[[], Any], step: Any, arguments: Sequence[Any], phase: str
) -> NoReturn:
    try:
        run.outcome = _compile_step(run, compile_, StepCells(step, arguments), phase)
    except Exception as error:
        run.outcome = error
    raise _Stop


def _compile_step(
    run: _Run, compile_: Callable[[], Any], cells: StepCells, phase: str
) -> CompiledRank:
    stages, sharded = ms.get_auto_parallel_context("pipeline_stages"), _is_in_auto_parallel_mode()
    with recording(run.ir_folder) as dumps:
        try:
            with slices_left_empty(), cells.watching(), refusals(devices.cluster.rank):
                compile_()
        except Refused as refused:
            raise Refused(located(refused.refusal, cells.subject(), dumps)) from refused
        layouts = devices.executor()._graph_executor.get_parameter_layout(phase) if sharded else {}
        return read_compile(
            cells.subject(), FinishedCompile(phase, dumps, layouts, sharded, stages)
        )
