"""Run YAML test cases on MindSpore's real parallel compiler, with no accelerator.

The public names are those of `shardcase.api`, which is imported when the first of them is used.
`api.run` is called `run_cases` here, because `shardcase.run` is a package.
"""

# ruff: noqa: F405 - the names in `__all__` come from the `*` below
from importlib import import_module

TYPE_CHECKING = False  # importing `typing` takes time, in which Ctrl-C would show a traceback

__version__ = "0.1.0"

__all__ = [
    "Case",
    "CaseNotFound",
    "Collective",
    "InvalidCase",
    "Options",
    "Outcome",
    "Partition",
    "Place",
    "Plan",
    "Problem",
    "Result",
    "Session",
    "UnsupportedError",
    "load",
    "load_text",
    "result_text",
    "run_cases",
]

if TYPE_CHECKING:
    from shardcase.api import *  # noqa: F403
    from shardcase.api import run as run_cases
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("shardcase.api"), "run" if name == "run_cases" else name)
