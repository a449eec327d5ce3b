"""What a rank's exception or death means: the user's fault, our limit, or our bug."""

import re
import signal
import traceback
from pathlib import Path

from shardcase.engine.eager import kernels, routing, uncompiled
from shardcase.engine.eager.arrays import WrongOperand
from shardcase.engine.eager.cluster_calls import ClusterError
from shardcase.engine.eager.missing_kernels import missing_kernel
from shardcase.engine.eager.rank_processes import Died
from shardcase.engine.errors import (
    Answered,
    ProgramError,
    code_folders,
    limit_of_the_devices,
    out_of_memory,
)
from shardcase.engine.plan.code_lines import CallSite, calling_line, innermost_own
from shardcase.engine.subjects.script.failures import raised
from shardcase.evaluate.values import Unverified
from shardcase.protocol.answers import OUT_OF_MEMORY, Answer, Crash, Invalid
from shardcase.protocol.eager_answers import NotRunnable

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_ON_PURPOSE = (ClusterError, WrongOperand, IndexError)
"""Our code raises these for a mistake in the user's code."""
_PASS_CALLS_ON = ("routing.py", "graph_gradients.py", "eager_job.py", "uncompiled.py")
_NO_KERNEL_FIX = "use other operators in its place; docs/eager.md lists those that are replaced"
_GRAPHS = NotRunnable(
    "it calls collectives in PyNative mode, and also needs graph mode or an auto-parallel mode",
    "check the graph and the eager collectives in separate cases",
)
_met: list[NotRunnable] = []


def note_obstacle(call: routing.OperatorCall, error: Exception) -> None:
    """If the user's code catches such an error, it does not run as it would on a device."""
    if not _met and (found := _obstacle_behind(error, calling_line(), call.name)):
        _met.append(found)


def obstacle(error: BaseException | None) -> NotRunnable | None:
    """Why the code can't run on eager ranks, if that is what happened. None is a normal end."""
    frames = traceback.extract_tb(error.__traceback__) if error else []
    site = innermost_own(CallSite(frame.filename, frame.lineno or 0) for frame in frames)
    if isinstance(error, uncompiled.NeedsGraphs) or uncompiled.is_auto_parallel():
        return NotRunnable(_GRAPHS.reason, _GRAPHS.fix, str(site or ""))
    if _met:
        return _met[0]
    return _obstacle_behind(error, site) if error else None


def _obstacle_behind(
    error: BaseException, site: CallSite | None, called: str = "an operator"
) -> NotRunnable | None:
    line, file = str(site or ""), _file_that_raised(error)
    if name := missing_kernel(str(error), called):
        return _no_kernel(name, line)
    if isinstance(error, Unverified):
        return NotRunnable(error.reason, error.fix, line)
    if isinstance(error, NotImplementedError) and _is_ours(file):
        return NotRunnable(str(error), line=line)
    if limit := limit_of_the_devices(error):
        return NotRunnable(f"a rank {limit.reason}", limit.fix, line)
    is_replacement = file.is_relative_to(Path(kernels.__file__).parent)
    if is_replacement and not (isinstance(error, _ON_PURPOSE) or out_of_memory(error)):
        reason = f"our replacement for an operator failed: {type(error).__name__}: {error}"
        return NotRunnable(reason, "check the shapes and types of its operands", line)
    return None


def _is_ours(file: Path) -> bool:
    return file.is_relative_to(Path(__file__).parent) and file.name not in _PASS_CALLS_ON


def _no_kernel(name: str, line: str = "") -> NotRunnable:
    return NotRunnable(f"MindSpore has no CPU kernel for {name}", _NO_KERNEL_FIX, line)


def _file_that_raised(error: BaseException | None) -> Path:
    """numpy and the evaluator's maths count as their caller."""
    frames = traceback.extract_tb(error.__traceback__) if error else []
    files = (frame.filename for frame in reversed(frames) if code_folders().owner(frame.filename))
    helpers = ("shardcase/evaluate/", "shardcase/engine/eager/arrays.py")
    return Path(next((file for file in files if not any(it in file for it in helpers)), ""))


def error_as_answer(error: BaseException, rank: int) -> Answer:
    if isinstance(error, Answered):
        return error.answer
    if isinstance(error, ProgramError):
        return Invalid(error.findings)
    if out_of_memory(error):
        return OUT_OF_MEMORY
    if found := obstacle(error):
        return found
    file = _file_that_raised(error)
    if _is_ours(file) and not isinstance(error, _ON_PURPOSE):
        traceback.print_exception(error)
        reason = f"failed in shardcase's own code: {type(error).__name__}: {error}"
        return Crash(reason, owner="shardcase", where=code_folders().shorten(str(file)))
    return raised(error, rank)


def death_as_answer(died: Died, rank: int) -> Crash | NotRunnable:
    """A kernel that is missing in one of MindSpore's own threads aborts the process."""
    _, _, stack = died.output.rpartition("Fatal Python error")
    sites = [CallSite(file, int(line)) for file, line in _FRAME.findall(stack)]
    line = str(innermost_own(reversed(sites)) or "")
    if died.status >= 0:
        return Crash(f"lost rank {rank}, which exited with status {died.status}", owner="imported")
    if name := missing_kernel(died.output):
        return _no_kernel(name, line)
    if "std::bad_alloc" in died.output:
        return OUT_OF_MEMORY
    reason = f"lost rank {rank}, which was killed by {signal.Signals(-died.status).name}"
    return Crash(reason, owner="unknown" if sites else "machine", where=line)
