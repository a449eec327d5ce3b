"""Decides the outcome of a case from what the compiler made of it, and explains it."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Rules", "judge"]

if TYPE_CHECKING:
    from shardcase.verdict.judge import Rules, judge
else:

    def __getattr__(name: str) -> object:
        """The judge is imported on first use, since a remembered result does not need it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.judge")
        globals().update(Rules=module.Rules, judge=module.judge)
        return globals()[name]
