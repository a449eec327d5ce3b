"""Every job ends with an answer, whatever happens in it."""

import errno
import faulthandler
import importlib
import sys
import tempfile
import traceback
from functools import cache
from pathlib import Path

from shardcase.engine.asked import asking
from shardcase.engine.errors import (
    Answered,
    BadDump,
    NoFinalGraph,
    ProgramError,
    Refused,
    code_folders,
    out_of_memory,
    owner_of,
)
from shardcase.protocol import encode
from shardcase.protocol.answers import OUT_OF_MEMORY, Answer, Crash, Invalid
from shardcase.protocol.code_jobs import CodeJob
from shardcase.protocol.crash_owner import STACK_FILE
from shardcase.protocol.jobs import Job, ProgramJob

# For each kind of job, the module whose `run` does it.
MODULES = {
    "CallJob": "shardcase.engine.subjects.layers.pynative_calls",
    "CompileJob": "shardcase.engine.process.compile_job",
    "ConfigGraphJob": "shardcase.engine.numerics.code.capturing",
    "ConfigJob": "shardcase.engine.subjects.mindformers",
    "EagerJob": "shardcase.engine.eager.eager_job",
    "EvaluateCodeJob": "shardcase.engine.numerics.code_job",
    "EvaluateGraphsJob": "shardcase.engine.numerics.job",
    "EvaluateJob": "shardcase.engine.numerics.job",
    "FingerprintJob": "shardcase.engine.python_tests.trace.fingerprint",
    "GraphJob": "shardcase.engine.numerics.job",
    "LookupJob": "shardcase.engine.subjects.layers.lookup",
    "PassLogJob": "shardcase.engine.process.compile_job",
    "ScriptGraphJob": "shardcase.engine.numerics.code.capturing",
    "ScriptJob": "shardcase.engine.subjects.script",
    "TraceJob": "shardcase.engine.python_tests.trace",
}
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def answer(job: Job) -> Answer:
    # An exception can't pass through native code that calls us back, so Python only reports it.
    swallowed: list[BaseException] = []
    report = sys.unraisablehook

    def keep_if_ours(event: "sys.UnraisableHookArgs") -> None:
        if event.exc_value and event.exc_traceback:
            error = event.exc_value.with_traceback(event.exc_traceback)
            if owner_of(error) == "shardcase":
                swallowed.append(error)
        report(event)

    sys.unraisablehook = keep_if_ours
    try:
        result = _answer(job)
    finally:
        sys.unraisablehook = report
    return _crash(swallowed[0]) if swallowed else result


def _answer(job: Job) -> Answer:
    try:
        if isinstance(job, ProgramJob | CodeJob):
            _write_stack_at_death()
        with asking(job.questions):
            result: Answer = importlib.import_module(MODULES[type(job).__name__]).run(job)
    except Refused as refused:
        return refused.refusal
    except Answered as answered:
        return answered.answer
    except ProgramError as error:
        return Invalid(error.findings)
    except (Exception, SystemExit) as error:
        return _crash(error)
    return result


def _crash(error: BaseException) -> Crash:
    if isinstance(error, NoFinalGraph):
        reason = f"compiled the case, but MindSpore can't export its final graph: {error}"
        return Crash(reason, owner="mindspore")
    if isinstance(error, BadDump):
        fix = "see that TMPDIR has free space; if it has, please report this, with the case"
        return Crash(f"can't read the plan: {error}", owner="unknown", fix=fix)
    if out_of_memory(error):
        return OUT_OF_MEMORY
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        return Crash(f"was stopped by the system: {error.strerror}")
    traceback.print_exception(error)
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, SystemExit) and owner_of(error) == "imported":
        where = f"{frames[-1].filename}:{frames[-1].lineno}"
        return Crash(f"was ended by sys.exit({error.code!r})", owner="imported", where=where)
    ours = [frame for frame in frames if code_folders().owner(frame.filename) == "shardcase"]
    file = code_folders().shorten(ours[-1].filename)
    reason = f"failed in shardcase's own code: {type(error).__name__}: {error}"
    return Crash(reason, owner="shardcase", where=f"{file}:{ours[-1].lineno}")


@cache
def _write_stack_at_death() -> None:
    """A worker that dies of a signal can't answer, but its stack shows whose code was running."""
    file = Path(tempfile.gettempdir(), STACK_FILE).open("w")  # noqa: SIM115 - faulthandler keeps it
    print(encode(code_folders()), file=file, flush=True)
    faulthandler.enable(file)
