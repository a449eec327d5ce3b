"""Runs Python tests, catches their compile calls, and turns each net into a program.

The user's `construct` runs as Python, with symbols in place of tensors. Each call into MindSpore
becomes one layer, so the program gives the compiler the same calls as the test did. Where Python
needs a shape or a type, we ask the compiler.
"""

from importlib.util import find_spec

from shardcase.protocol.tracing import Traced, TraceJob


def run(job: TraceJob) -> Traced:
    """pytest is imported only here, since no other job needs it."""
    if find_spec("pytest") is None:
        return Traced((), "pytest is needed to run it: pip install pytest")
    from shardcase.engine.python_tests.trace import run_tests

    return run_tests.run(job)
