"""Turns a fresh fork into one eager rank, and says what an exception in it means."""

import faulthandler
import re
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from shardcase.engine.eager import (
    cluster_calls,
    detection,
    differentiable_collectives,
    in_place_collectives,
    kernels,
    missing_kernels,
    routing,
    uncompiled,
)
from shardcase.engine.eager.cluster_calls import ClusterError
from shardcase.engine.eager.link import Link
from shardcase.engine.eager.offers import WrongOperand
from shardcase.engine.eager.rank_processes import Died
from shardcase.engine.errors import (
    Answered,
    ProgramError,
    code_folders,
    limit_of_the_devices,
    out_of_memory,
)
from shardcase.engine.plan.code_lines import CallSite, innermost_own
from shardcase.engine.subjects.script.failures import raised
from shardcase.engine.virtual import native
from shardcase.engine.virtual.launch import launch_as
from shardcase.engine.virtual.patches import eager_targets
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.evaluate.values import Unverified
from shardcase.protocol.answers import OUT_OF_MEMORY, Answer, Crash, Invalid
from shardcase.protocol.eager_answers import NotRunnable

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_NEVER_SEEDED = 0x80000000
"""The first word of numpy's random state, until it gets a number as its seed."""
_PASS_CALLS_ON = ("routing.py", "eager_rank.py", "eager_job.py", "uncompiled.py")
_NO_KERNEL_FIX = "use other operators in its place; docs/eager.md lists those that are replaced"
_GRAPHS = NotRunnable(
    "it calls collectives in PyNative mode, and also needs graph mode or an auto-parallel mode",
    "check the graph and the eager collectives in separate cases",
)


def become_rank(
    rank: int, count: int, soc: str, pipe: Connection, name_of: Callable[[CallSite], str] = str
) -> Link:
    faulthandler.enable(2)
    link = Link(pipe, name_of)
    launch_as(rank, count, soc)
    with suppress(UnsupportedError):  # without it, ranks only use more time
        native.start_sleeping_kernel_threads()
    cluster_calls.install()
    kernels.install()
    _draw_own_random_numbers(rank)
    for name, rule in (
        in_place_collectives.RULES | differentiable_collectives.FUNCTION_RULES
    ).items():
        routing.rules[name] = routing.Rule(partial(rule, link))
    for name, rule in differentiable_collectives.PRIMITIVE_RULES.items():
        routing.rules[name] = routing.Rule(partial(rule, link), takes_primitive=True)
    detection.on_unanswered_collective(_lack)
    eager_targets.SYNCHRONIZE.replace(link.wait)
    uncompiled.install()
    return link


def _draw_own_random_numbers(rank: int) -> None:
    """Forks would all draw the same numbers, and so hide a missing broadcast of initial weights.

    A seed that a conftest.py has set stays, as it does under `msrun`.
    """
    state: Any = np.random.get_state()
    if state[1][0] == _NEVER_SEEDED:
        np.random.seed((rank, 1))


def _lack(name: str) -> NoReturn:
    raise NotImplementedError(f"the eager ranks lack the collective {name}")


def obstacle(error: BaseException | None) -> NotRunnable | None:
    """Why the code can't run on eager ranks, if that is what happened. None is a normal end."""
    frames = traceback.extract_tb(error.__traceback__) if error else []
    site = innermost_own(CallSite(frame.filename, frame.lineno or 0) for frame in frames)
    line = str(site or "")
    if isinstance(error, uncompiled.NeedsGraphs) or uncompiled.is_auto_parallel():
        return NotRunnable(_GRAPHS.reason, _GRAPHS.fix, line)
    # If the user's code has caught the error, it has not run as it would on a device.
    if name := next(iter(missing_kernels.noted), None) or missing_kernels.missing_kernel(
        str(error)
    ):
        return no_kernel(name, line)
    if isinstance(error, Unverified):
        return NotRunnable(error.reason, error.fix, line)
    if error and (limit := limit_of_the_devices(error)):
        return NotRunnable(f"a rank {limit.reason}", limit.fix, line)
    file = _file_that_raised(error)
    if isinstance(error, NotImplementedError) and code_folders().owner(str(file)) == "shardcase":
        return NotRunnable(str(error), line=line) if file.name != "routing.py" else None
    if file.is_relative_to(Path(kernels.__file__).parent) and not isinstance(error, IndexError):
        reason = f"our replacement for an operator failed: {type(error).__name__}: {error}"
        return NotRunnable(reason, "check the shapes and types of its operands", line)
    return None


def no_kernel(name: str, line: str = "") -> NotRunnable:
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
    on_purpose = isinstance(error, ClusterError | WrongOperand | IndexError)
    if file.parent == Path(__file__).parent and file.name not in _PASS_CALLS_ON and not on_purpose:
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
    if name := missing_kernels.missing_kernel(died.output):
        return no_kernel(name, line)
    if "std::bad_alloc" in died.output:
        return OUT_OF_MEMORY
    reason = f"lost rank {rank}, which was killed by {signal.Signals(-died.status).name}"
    return Crash(reason, owner="unknown" if sites else "machine", where=line)
