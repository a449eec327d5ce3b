"""Separates three kinds of error: MindSpore's refusals, mistakes in the case, and our own bugs."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from shardcase.engine.eager.missing_kernels import missing_kernel
from shardcase.problem import Finding
from shardcase.protocol.answers import Answer, Crash, Owner, Refusal
from shardcase.protocol.crash_owner import CodeFolders

# Their functions take the place of MindSpore's own, and only pass their calls on.
_WRAPPERS = tuple(
    str(Path(__file__).parent / file) for file in ("virtual/patches/speed.py", "virtual/host.py")
)
# These functions call native code of MindSpore's, whose exceptions have no frame of their own.
_NATIVE_CALLERS = ("compile_on_devices", "compile_step_natively")
_OPERATOR_CALLS = str(Path(__file__).parent / "eager/routing.py")
_NOT_ON_DEVICES = re.compile(r"Not found op (?:\w+pyboost\d+)?(\w+?)E? on device")
_NO_DEVICE = re.compile(r"Create device context failed|Device Ascend not exist")
_LACKING = (NameError, AttributeError, ImportError, OSError)  # without the device's plugin
_DEVICE_PACKAGES = re.compile(r"mindspore/(hal|runtime|device_context|profiler)/")


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.exception)
        self.refusal = refusal


class Answered(Exception):
    """Ends a job with this answer, which is neither a plan nor a refusal."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self.answer = answer


class ProgramError(Exception):
    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(finding.message for finding in findings))
        self.findings = findings


class NoFinalGraph(Exception):
    """The program compiled, but MindSpore can't export the graph. This is not a refusal."""


class BadDump(Exception):
    """A dump that the plan is read from is missing, cut short, or in a form that we don't know."""


@contextmanager
def refusals(rank: int = 0, layer: str | None = None) -> Iterator[None]:
    """Turn what MindSpore raises into Refused. Anything else must never satisfy `error`."""
    try:
        yield
    except Exception as error:
        if limit := limit_of_the_devices(error):
            raise Answered(limit) from error
        if out_of_memory(error) or owner_of(error) == "shardcase":
            raise
        raise Refused(Refusal(f"{type(error).__name__}: {error}", (), rank, layer)) from error


def limit_of_the_devices(error: BaseException) -> Crash | None:
    """What real devices would have done, but the virtual ones can't. None for any other error."""
    said = f"{type(error).__name__}: {str(error).strip()}".split("\n")[0]
    frames = traceback.extract_tb(error.__traceback__)
    in_device_code = bool(frames) and _DEVICE_PACKAGES.match(code_folders().shorten(frames[-1][0]))
    on_devices = _NOT_ON_DEVICES.search(str(error))
    if operator := missing_kernel(str(error)) or (on_devices and on_devices[1]):
        reason = f"has no CPU kernel for {operator}, which is called outside a graph"
        fix = "compute this value with numpy or with other operators, or move it into `construct`"
    elif isinstance(error, NotImplementedError) and owner_of(error) == "shardcase":
        reason, fix = "has no replacement for a call outside a graph", ""
    elif _NO_DEVICE.search(str(error)) or (in_device_code and isinstance(error, _LACKING)):
        reason, fix = "was asked for a real device", "leave that call out when there is no device"
    else:
        return None
    own = [frame for frame in frames if code_folders().owner(frame.filename) == "imported"]
    where = f"{Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    return Crash(f"{reason} ({said})", owner="devices", where=where, fix=fix)


@cache
def code_folders() -> CodeFolders:
    return CodeFolders.of_this_process()


def owner_of(error: BaseException) -> Owner | None:
    """Whose code raised it. What numpy or Python's own modules raise counts as their caller's."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    *callers, last = (
        code_folders().mindspore
        if code.co_name in _NATIVE_CALLERS or code.co_filename == _OPERATOR_CALLS
        else code.co_filename
        for code in codes
    )
    files = [last, *(file for file in reversed(callers) if file not in _WRAPPERS)]
    return next(filter(None, map(code_folders().owner, files)), None)


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "std::bad_alloc" in str(error)
