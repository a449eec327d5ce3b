"""What passes between the user's process and a worker: jobs and their answers, as JSON.

Standard library only, since a worker may run in an environment that has nothing but MindSpore.
"""

# Importing a module makes its messages known to the codec.
from shardcase.protocol import answers, jobs, lookup, numerics, plan, program, trace
from shardcase.protocol.codec import Message, decode, encode

__all__ = [
    "Message",
    "answers",
    "decode",
    "encode",
    "jobs",
    "lookup",
    "numerics",
    "plan",
    "program",
    "trace",
]
