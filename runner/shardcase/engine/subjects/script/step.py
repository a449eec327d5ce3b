"""Runs the user's code as one rank, and stops it at the end of its step's compile."""

import mmap
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import mindspore as ms
from mindspore.parallel._auto_parallel_context import auto_parallel_context
from mindspore.parallel._utils import _is_in_auto_parallel_mode

from shardcase.engine.errors import Answered, ProgramError, Refused, refusals
from shardcase.engine.plan.code_blame import located_in_code
from shardcase.engine.plan.observe import recording
from shardcase.engine.plan.read_plan import CompiledRank, FinishedCompile, read_compile
from shardcase.engine.process import notes
from shardcase.engine.subjects.script import earlier_graphs
from shardcase.engine.subjects.script.failures import meaning_of, note_meaning
from shardcase.engine.subjects.script.step_cells import StepCells
from shardcase.engine.virtual import devices, launch
from shardcase.engine.virtual.devices import cluster
from shardcase.engine.virtual.patches import targets
from shardcase.engine.virtual.patches.allocation import slices_left_empty
from shardcase.problem import Finding
from shardcase.protocol.notes import Phase, Stages
from shardcase.words import counted

Arguments: TypeAlias = Sequence[Any]
Compile: TypeAlias = Callable[[Arguments], Any]

before_step: list[Callable[[Arguments], Arguments]] = []
"""Each may change the step's arguments, and the parallel context, which is complete by then."""
after_step: list[Callable[[CompiledRank], None]] = []


class _Stop(BaseException):
    """Ends the user's code. It is no Exception, so that their `except` lets it pass."""


def under_parallel_mode(_step: Any) -> bool:
    return bool(ms.get_auto_parallel_context("parallel_mode") != "stand_alone")


def compile_rank(
    code: Callable[[], object],
    rank: int,
    device_num: int,
    soc: str = devices.DEFAULT_SOC,
    *,
    graph: int = 1,
    counts: Callable[[Any], bool] = under_parallel_mode,
    folder: str = "",
    ir_folder: str | None = None,
) -> CompiledRank:
    """Calls `code` as `msrun` would, until it has compiled its step.

    The step is the `graph`-th of the compiled Cells and functions that `counts` accepts.
    Python lines in the plan are relative to `folder`. Raises Refused, ProgramError, or Answered
    with the code's own exception as its cause. The process can't serve another case afterwards.
    """
    _install()
    launch.launch_as(rank, device_num, soc)
    run = _Run(graph, counts, folder, ir_folder)
    _runs.append(run)
    try:
        code()
    except BaseException as error:
        run.leave_if_forked(error)
        if run.outcome is None and not (isinstance(error, SystemExit) and not error.code):
            meaning = meaning_of(error, rank)
            if meaning is error:
                raise
            raise meaning from error
    finally:
        _runs.pop()
    run.leave_if_forked(None)
    if isinstance(run.outcome, CompiledRank):
        return run.outcome
    raise run.outcome or ProgramError(run.why_no_step())


@dataclass
class _Run:
    graph: int
    counts: Callable[[Any], bool]
    folder: str
    ir_folder: str | None
    compiles: int = 0
    counted: int = 0
    outcome: CompiledRank | Exception | None = None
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
        self.compiles += 1
        self.counted += counts
        if not counts or self.counted < self.graph:
            return self._compile_earlier_graph(compile_, step, arguments)
        try:
            self.outcome = self._compile_step(compile_, step, arguments, phase)
        except Exception as error:
            self.outcome = error
        raise _Stop

    def leave_if_forked(self, error: BaseException | None) -> None:
        """A fork that comes to the end of the script must not answer in the worker's place."""
        if os.getpid() != self.process:
            status = error.code if isinstance(error, SystemExit) else error
            os._exit(status if isinstance(status, int) else int(status is not None))

    def why_no_step(self) -> Finding:
        message, keys = "the script ended, and compiled no graph", ("script",)
        if self.fork_compiled[0]:
            message = "the script compiles in a process that it has started, and not in its own"
            fix = "name the `function` that this process runs"
        elif self.counted:
            graphs = counted(self.counted, "graph")
            message = f"the script compiled only {graphs} under a parallel mode"
            return Finding(message, keys=("script", "graph"), fix="choose an earlier `graph`")
        elif self.compiles:
            message = "the script shards nothing: it compiled no graph under a parallel mode"
            fix = "wrap the net in AutoParallel, or set `parallel_mode` before the step"
        else:
            fix = "call the step in graph mode or under `jit`, or name the `function` that does"
        return Finding(message, keys=keys, fix=fix)

    def _compile_step(
        self, compile_: Compile, step: Any, arguments: Arguments, phase: str
    ) -> CompiledRank:
        _check_cluster()
        for change in before_step:
            arguments = tuple(change(arguments))
        stages, sharded = auto_parallel_context().get_pipeline_stages(), _is_in_auto_parallel_mode()
        notes.tell(Stages(stages))
        notes.tell(Phase("compiling"))
        cells = StepCells(step, arguments)
        with recording(self.ir_folder) as dumps:
            try:
                with slices_left_empty(), cells.watching(), refusals(cluster.rank):
                    compile_(arguments)
            except Refused as refused:
                subject = cells.subject(self.folder)
                raise Refused(located_in_code(refused.refusal, subject, dumps)) from refused
            notes.tell(Phase("reading the plan"))
            executor = devices.executor()._graph_executor
            layouts = executor.get_parameter_layout(phase) if sharded else {}
            finished = FinishedCompile(phase, dumps, layouts, sharded, stages)
            compiled = read_compile(cells.subject(self.folder), finished)
        for listener in after_step:
            listener(compiled)
        return compiled

    def _compile_earlier_graph(self, compile_: Compile, step: Any, arguments: Arguments) -> Any:
        """The code gets MindSpore's own exception, which it may be waiting for."""
        cells = StepCells(step, arguments)
        with recording(self.ir_folder) as dumps:
            try:
                with cells.watching(), refusals(cluster.rank):
                    return compile_(arguments)
            except Refused as refused:
                error, subject = refused.__cause__ or refused, cells.subject(self.folder)
                note_meaning(error, Refused(located_in_code(refused.refusal, subject, dumps)))
            except Answered as answered:
                error = answered.__cause__ or answered
        raise error


_runs: list[_Run] = []


def _check_cluster() -> None:
    """MindSpore would compile for the numbers that the script has set, and not for the case's."""
    context = auto_parallel_context()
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
