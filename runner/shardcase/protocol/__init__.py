"""What passes between the user's process and a worker: jobs and their answers, as JSON.

Standard library only, since a worker may run in an environment that has nothing but MindSpore.
"""

# Importing a module makes its messages known to the codec.
from shardcase.codec import decode, encode
from shardcase.protocol import (  # noqa: F401
    answers,
    code_jobs,
    crash_owner,
    jobs,
    lookup_job,
    tracing,
)

__all__ = ["decode", "encode"]
