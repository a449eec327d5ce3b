"""Runs the user's code as one rank, and stops it at the end of its step's compile."""

import mmap
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import mindspore as ms
from mindspore.parallel._auto_parallel_context import auto_parallel_context
from mindspore.parallel._utils import _is_in_auto_parallel_mode

from shardcase.engine.errors import Answered, ProgramError, Refused, limit_of_the_devices, refusals
from shardcase.engine.plan.code_lines import CallSite, calling_line, short
from shardcase.engine.plan.observe import recording
from shardcase.engine.plan.read_plan import CompiledRank, FinishedCompile, read_compile
from shardcase.engine.process import telling
from shardcase.engine.subjects.script import earlier_graphs
from shardcase.engine.subjects.script.eager_calls import EagerCalls, under_parallel_mode
from shardcase.engine.subjects.script.failures import meaning_of, note_meaning, raised_in_graph
from shardcase.engine.subjects.script.missing_update import without_false_peak
from shardcase.engine.subjects.script.refused_operators import located_in_code
from shardcase.engine.subjects.script.separate_reducer import (
    awaits_reducer,
    is_reducer,
    with_reducer,
)
from shardcase.engine.subjects.script.step_cells import StepCells, is_auto_parallel
from shardcase.engine.virtual import devices, launch
from shardcase.engine.virtual.devices import cluster
from shardcase.engine.virtual.patches import targets
from shardcase.engine.virtual.patches.allocation import slices_left_empty
from shardcase.problem import Finding
from shardcase.protocol.answers import Answer, Crash
from shardcase.protocol.code_jobs import CommunicatesEagerly
from shardcase.protocol.notes import Phase, StageCount
from shardcase.words import counted

Arguments: TypeAlias = Sequence[Any]
Compile: TypeAlias = Callable[[Arguments], Any]

before_step: list[Callable[[Arguments], Arguments]] = []
"""Each may change the step's arguments, and the parallel context, which is complete by then."""
after_step: list[Callable[[CompiledRank], None]] = []

_LEFT_UNSHARDED = Finding(
    "the script shards nothing: in PyNative mode, MindSpore has left its first graph as it is",
    keys=("script",),
    fix="call `mindspore.set_context(mode=mindspore.GRAPH_MODE)` before the step",
)


class _Stop(BaseException):
    """Ends the user's code. It is no Exception, so that their `except` lets it pass."""


def _is_parallel(step: Any) -> bool:
    """AutoParallel sets no parallel mode on one device, nor when it is called in PyNative mode."""
    return under_parallel_mode() or is_auto_parallel(step)


def compile_rank(
    code: Callable[[], object],
    rank: int,
    device_num: int,
    soc: str = devices.DEFAULT_SOC,
    *,
    graph: int = 1,
    counts: Callable[[Any], bool] = _is_parallel,
    folder: str = "",
    ir_folder: str | None = None,
    may_be_eager: bool = False,
    warnings: list[Finding] | None = None,
) -> CompiledRank:
    """Calls `code` as `msrun` would, until it has compiled its step.

    The step is the `graph`-th of the compiled Cells and functions that `counts` accepts.
    Python lines in the plan are relative to `folder`. What the user should know about the plan is
    added to `warnings`. Raises Refused, ProgramError, or Answered: with the code's own exception as
    its cause, or, if it `may_be_eager`, with CommunicatesEagerly.
    The process can't serve another case afterwards.
    """
    _install()
    launch.launch_as(rank, device_num, soc)
    run = _Run(graph, counts, folder, ir_folder, may_be_eager)
    eager_calls = EagerCalls(run.stop_at_collective)
    eager_calls.watch()
    _runs.append(run)
    error = None
    try:
        code()
    except BaseException as raised:
        error = raised
    _runs.pop()
    run.leave_if_forked(error)
    if isinstance(run.outcome, CompiledRank):
        if warnings is not None:
            warnings += (_missed_broadcast(site, folder) for site in eager_calls.missed_broadcasts)
        return run.outcome
    if run.outcome:
        raise run.outcome
    # It has gone on without what the other ranks would have sent, so its end proves nothing.
    communicated = eager_calls.skipped or earlier_graphs.communicated()
    # Eager ranks say themselves what they can't run.
    at_limit = error and ms.get_context("mode") == ms.PYNATIVE_MODE and limit_of_the_devices(error)
    if (communicated or at_limit) and run.is_for_eager_ranks:
        raise Answered(CommunicatesEagerly())
    if error is None or (isinstance(error, SystemExit) and not error.code):
        is_plain = ms.get_context("mode") == ms.PYNATIVE_MODE and not run.fork_compiled[0]
        if is_plain and run.is_for_eager_ranks and device_num > 1:  # only other ranks may talk
            raise Answered(CommunicatesEagerly(if_silent=run.why_no_step()))
        raise ProgramError(run.why_no_step())
    meaning = meaning_of(error, rank)
    raise meaning from (error.__cause__ if meaning is error else error)


def _missed_broadcast(site: CallSite | None, folder: str) -> Finding:
    where = f" at {short(site, folder)}" if site else ""
    message = f"the broadcast{where} was skipped, so rank {cluster.rank} kept its own values"
    return Finding(message, fix="the plan is right unless those values decide what is compiled")


@dataclass
class _Run:
    graph: int
    counts: Callable[[Any], bool]
    folder: str
    ir_folder: str | None
    may_be_eager: bool
    counted: int = 0
    outcome: CompiledRank | Exception | None = None
    gradients: CompiledRank | None = None
    """The step so far, while its reducer is still to come."""
    process: int = field(default_factory=os.getpid)
    fork_compiled: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, 1))
    """One byte that this process shares with its forks."""

    def compile(self, compile_: Compile, step: Any, arguments: Arguments, phase: str) -> Any:
        if os.getpid() != self.process:
            self.fork_compiled[0] = 1
            os._exit(1)  # its threads are gone, so it would hang
        if self.outcome:  # the code has caught _Stop, and goes on
            raise _Stop
        counts = self.counts(step)
        self.counted += counts
        if not counts or self.counted < self.graph or (self.gradients and not is_reducer(step)):
            return self._compile_earlier_graph(compile_, step, arguments)
        try:
            compiled = self._compile_step(compile_, step, arguments, phase)
            if self.gradients:
                compiled = with_reducer(self.gradients, compiled, self.folder)
            elif awaits_reducer(compiled):
                self.gradients = compiled
                return True
            for listener in after_step:
                listener(compiled)
            self.outcome = compiled
        except Exception as error:
            self.outcome = error
        raise _Stop

    @property
    def is_for_eager_ranks(self) -> bool:
        """False if the code has asked the compiler to shard it, which eager ranks can't do."""
        return self.may_be_eager and not (self.counted or _is_in_auto_parallel_mode())

    def stop_at_collective(self, name: str) -> NoReturn:
        answer: Answer = CommunicatesEagerly()
        if not self.is_for_eager_ranks:
            site = calling_line()
            answer = Crash(
                f"runs only one rank up to its step, so it can't call {name} outside a graph",
                owner="devices",
                where=short(site, self.folder) if site else "",
                fix="call it after the first step, or leave it out when a variable in `env` is set",
            )
        self.outcome = self.outcome or Answered(answer)
        raise _Stop

    def leave_if_forked(self, error: BaseException | None) -> None:
        """A fork that comes to the end of the script must not answer in the worker's place."""
        if os.getpid() != self.process:
            status = error.code if isinstance(error, SystemExit) else error
            os._exit(status if isinstance(status, int) else int(status is not None))

    def why_no_step(self) -> Finding:
        if self.fork_compiled[0]:
            message = "the script compiles in a process that it has started, and not in its own"
            return Finding(message, keys=("script",), fix="name the `function` that compiles")
        if self.gradients:
            message = "the script shards nothing: it never calls its gradient reducer"
            return Finding(message, keys=("script",), fix="pass the gradients through it")
        if self.counted:
            graphs = counted(self.counted, "graph")
            message = f"the script compiled only {graphs} under a parallel mode"
            return Finding(message, keys=("script", "graph"), fix="choose an earlier `graph`")
        message = (
            "the script shards nothing: by its end, it had compiled no graph under a parallel mode,"
            " and called no collective"
        )
        fix = "call the step in graph mode under AutoParallel, or name the `function` that does"
        return Finding(message, keys=("script",), fix=fix)

    def _compile_step(
        self, compile_: Compile, step: Any, arguments: Arguments, phase: str
    ) -> CompiledRank:
        _check_cluster()
        pynative = ms.get_context("mode") == ms.PYNATIVE_MODE
        if pynative and is_auto_parallel(step) and not under_parallel_mode():
            raise ProgramError(_LEFT_UNSHARDED)
        for change in before_step:
            arguments = tuple(change(arguments))
        stages, sharded = auto_parallel_context().get_pipeline_stages(), _is_in_auto_parallel_mode()
        telling.tell(StageCount(stages))
        telling.tell(Phase("compiling"))
        cells = StepCells(step, arguments)
        with recording(self.ir_folder) as dumps:
            try:
                with slices_left_empty(), cells.watching(), refusals(cluster.rank):
                    compile_(arguments)
            except Refused as refused:
                raise self._meaning(refused, cells, dumps) from refused.__cause__
            if sharded and pynative and not any(dumps.rglob("step_parallel_end_*.ir")):
                raise ProgramError(_LEFT_UNSHARDED)
            telling.tell(Phase("reading the plan"))
            executor = devices.executor()._graph_executor
            layouts = executor.get_parameter_layout(phase) if sharded else {}
            finished = FinishedCompile(phase, dumps, layouts, sharded, stages)
            compiled = read_compile(cells.subject(self.folder), finished)
            return without_false_peak(compiled, cells.calls_optimizer)

    def _compile_earlier_graph(self, compile_: Compile, step: Any, arguments: Arguments) -> Any:
        """The code gets MindSpore's own exception, which it may be waiting for."""
        cells = StepCells(step, arguments)
        with recording(self.ir_folder) as dumps:
            try:
                with cells.watching(), refusals(cluster.rank):
                    return compile_(arguments)
            except Refused as refused:
                error = refused.__cause__ or refused
                note_meaning(error, self._meaning(refused, cells, dumps))
            except Answered as answered:
                error = answered.__cause__ or answered
        raise error

    def _meaning(self, refused: Refused, cells: StepCells, dumps: Path) -> Exception:
        if own := raised_in_graph(refused.__cause__ or refused, cluster.rank):
            return Answered(own)
        return Refused(located_in_code(refused.refusal, cells.subject(self.folder), dumps))


_runs: list[_Run] = []


def _check_cluster() -> None:
    """MindSpore would compile for the numbers that the script has set, and not for the case's."""
    context = auto_parallel_context()
    if ms.get_context("device_target") == "CPU":
        message = "the script compiles its step for the CPU, and the virtual devices are not CPUs"
        raise ProgramError(Finding(message, keys=("script",), fix="leave the target at Ascend"))
    if context.get_device_num_is_set() and (count := context.get_device_num()) != cluster.size:
        message = f"the script sets `device_num` to {count}, but is started on {cluster.size}"
        fix = f"start it on {counted(count, 'device')}"
        raise ProgramError(Finding(message, keys=("parallel", "device_num"), fix=fix))
    if context.get_global_rank_is_set() and (rank := context.get_global_rank()) != cluster.rank:
        message = f"the script sets `global_rank` to {rank}, but is started as rank {cluster.rank}"
        fix = "remove that setting, or give it `get_rank()`"
        raise ProgramError(Finding(message, keys=("script",), fix=fix))


@cache
def _install() -> None:
    os.environ["MS_DEV_JIT_PIPELINE"] = "0"  # the other pipeline keeps no final graph
    earlier_graphs.give_results()
    for target in targets.NATIVE_COMPILES:
        target.wrap(_intercepted)


def _intercepted(compile_: Callable[..., Any]) -> Callable[..., Any]:
    """Cells and `jit` functions all end here, after an AutoParallel has set the context."""

    def call(executor: Any, step: Any, *more: Any) -> Any:
        arguments, keywords, phase, *settings = more

        def compile_step_natively(given: Arguments) -> Any:
            devices.stop_after_front_end()
            return compile_(executor, step, tuple(given), keywords, phase, *settings)

        if not _runs:
            return compile_step_natively(arguments)
        return _runs[-1].compile(compile_step_natively, step, arguments, phase)

    return call
