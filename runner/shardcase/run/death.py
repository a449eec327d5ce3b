"""Whose fault it is that a worker died, judged by its exit status and by what it left behind."""

import re
import signal
from collections.abc import Sequence

from shardcase.protocol import decode
from shardcase.protocol.answers import OUT_OF_MEMORY, Crash, Owner
from shardcase.protocol.crash_owner import CodeFolders
from shardcase.run.parent_handle import describe_status

# A process causes these signals itself. Any other signal was sent to it.
_FAULTS = (signal.SIGSEGV, signal.SIGFPE, signal.SIGABRT, signal.SIGBUS, signal.SIGILL)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")  # faulthandler writes ASCII


def explain_death(status: int, stack: str, log: Sequence[str]) -> Crash:
    """`stack` is the text of the worker's STACK_FILE, and `log` the last lines that it printed."""
    reason = describe_status(status)
    if status == -signal.SIGKILL:
        return Crash(f"{reason}, as when the machine runs out of memory")
    if status >= 0:
        # The worker's own loop prints a traceback and exits with 1. Nothing else of ours exits.
        ours = status == 1 and any("shardcase/engine/process/worker.py" in line for line in log)
        return Crash(reason, owner="shardcase" if ours else "imported")
    if -status not in _FAULTS:
        return Crash(reason)
    if any("std::bad_alloc" in line for line in log):
        return OUT_OF_MEMORY
    owner, where = _running_code(stack)
    return Crash(reason, owner=owner, signal=signal.Signals(-status).name, where=where)


def _running_code(stack: str) -> tuple[Owner, str]:
    """Whose code was running, and its file and line."""
    header, _, threads = stack.partition("\n")
    if not threads:
        return "unknown", ""
    folders: CodeFolders = decode(header)
    _, is_python_thread, current = threads.partition("Current thread")
    if not is_python_thread:  # MindSpore runs its kernels in threads of its own
        return "mindspore", ""
    for escaped, line in _FRAME.findall(current.partition("\n\n")[0]):
        file = _ESCAPE.sub(lambda found: chr(int(found[0][2:], 16)), escaped)
        if owner := folders.owner(file):
            # Our Python code can't crash this way. It called native code, and we don't know whose.
            return "unknown" if owner == "shardcase" else owner, f"{folders.shorten(file)}:{line}"
    return "unknown", ""
