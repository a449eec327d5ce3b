"""Every job ends with an answer, whatever happens in it."""

import importlib
import traceback

from shardcase.engine.errors import ProgramError, Refused, Unreadable, out_of_memory
from shardcase.protocol.answers import Answer, Crash, Mistakes
from shardcase.protocol.jobs import Job

# For each kind of job, the module whose `run` does it.
MODULES = {
    "CallJob": "shardcase.engine.calls",
    "CompileJob": "shardcase.engine.compile",
    "EvaluateJob": "shardcase.engine.numerics.job",
    "FingerprintJob": "shardcase.engine.trace.fingerprint",
    "LookupJob": "shardcase.engine.lookup",
    "TraceJob": "shardcase.engine.trace",
}


def answer(job: Job) -> Answer:
    try:
        result: Answer = importlib.import_module(MODULES[type(job).__name__]).run(job)
    except Refused as refused:
        return refused.refusal
    except ProgramError as error:
        return Mistakes(error.remarks)
    except Unreadable as error:
        return Crash(f"compiled the case, but MindSpore can't export its final graph: {error}")
    except Exception as error:
        if out_of_memory(error):
            return Crash("ran out of memory")
        traceback.print_exc()
        return Crash(f"failed in shardcase's own code: {type(error).__name__}: {error}")
    return result
