"""Which of MindSpore's searches for strategies a program asks for."""

from dataclasses import replace

from shardcase.program.model import Program

_MODE_KEYS = ("search_mode", "auto_parallel_search_mode")
SEARCH_KEYS = (*_MODE_KEYS, "sharding_propagation", "auto_pipeline")
"""The settings under `parallel` that only `auto_parallel` reads."""


def search_mode(program: Program) -> str | None:
    """The search that the compiler runs, or None if it keeps to the written strategies."""
    parallel = program.parallel
    if parallel.get("parallel_mode") != "auto_parallel":
        return None
    if parallel.get("sharding_propagation"):
        return "sharding_propagation"
    return next((parallel[key] for key in _MODE_KEYS if key in parallel), "recursive_programming")


def with_search_mode(program: Program, mode: str) -> Program:
    replaced = (*_MODE_KEYS, "sharding_propagation")
    kept = {key: value for key, value in program.parallel.items() if key not in replaced}
    return replace(program, parallel={**kept, "search_mode": mode})
