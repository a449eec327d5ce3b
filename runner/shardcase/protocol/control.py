"""What passes between the user's process and the warm parent.

The parent first sends READY, or why it can't use MindSpore. It answers each request with a number.
"""

READY = b"ready"
FORK = b"fork"
"""Comes with the worker's socket and its log file. The answer is its pid."""
END = b"end"
"""Followed by a space and a worker's pid. The answer is its exit status."""
MAX_BYTES = 1 << 16

USER_VARIABLE_PREFIX = "SHARDCASE_USER_"
"""The parent gets the user's environment variables under this prefix, where they have no effect."""
NO_SPEED_PATCHES = "SHARDCASE_NO_SPEED_PATCHES"
"""Set this variable to 1 to leave out the patches of MindSpore that only save time."""
