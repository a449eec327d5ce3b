"""The subjects that are the user's own code, and not a net of YAML layers."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from shardcase.codec import Message


@dataclass(frozen=True)
class Script(Message):
    """A Python file, run as `msrun` would run it."""

    file: str
    """An absolute path."""
    folder: str
    """The absolute folder of the case. The script's relative paths start there."""
    function: str | None = None
    """Import the file and call this. None: run the file as `__main__`."""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    graph: int = 1
    """Which of the graphs that it compiles under a parallel mode is the step, counted from 1."""


@dataclass(frozen=True)
class MindFormersConfig(Message):
    """A training config, run by MindFormers' own Trainer."""

    file: str
    """An absolute path."""
    folder: str
    """The absolute folder of the case."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """New values for keys of the config, by dotted path."""


UserCode: TypeAlias = Script | MindFormersConfig
