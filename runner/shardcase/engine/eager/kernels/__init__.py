"""Makes the CPU run what PyNative code expects of an Ascend device."""

from functools import cache

from shardcase.engine.eager import routing
from shardcase.engine.eager.kernels import (
    device_calls,
    fused_operators,
    half_types,
    plain_operators,
    random_operators,
    shared_memory,
    writes,
)

OPERATORS = plain_operators.RULES | fused_operators.RULES | random_operators.RULES
"""Our replacements for the operators that have no CPU kernel."""

replaced: set[str] = set()
"""The operators whose replacements this process has used."""


@cache
def install() -> None:
    """Call it in a process whose operators run on the CPU. It runs no kernel itself."""
    routing.install()
    device_calls.install()
    routing.around_kernels.extend([writes.write_in_place, half_types.run_in_float32])
    routing.watchers.append(shared_memory.follow_views)
    for name, rule in OPERATORS.items():
        routing.rules[name] = routing.Rule(rule, on_use=replaced.add)
    routing.aliases.update(plain_operators.METHODS)
