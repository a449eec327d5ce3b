"""What passes between the user's process and a worker: jobs and their answers, as JSON.

Standard library only, since a worker may run in an environment that has nothing but MindSpore.
"""

from typing import Any

from shardcase import codec
from shardcase.codec import encode

__all__ = ["decode", "encode"]


def decode(text: str | bytes) -> Any:
    # Importing a module makes its messages known to the codec. Many commands never decode one.
    from shardcase.protocol import (  # noqa: F401
        answers,
        code_jobs,
        crash_owner,
        eager_answers,
        graph_jobs,
        jobs,
        lookup_job,
        tracing,
    )

    return codec.decode(text)
