"""What a worker tells while it works on a job, before the answer."""

from dataclasses import dataclass

from shardcase.codec import Message


class Note(Message):
    pass


@dataclass(frozen=True)
class Phase(Note):
    """What the worker is doing, for the progress line."""

    text: str
    """Such as "building the model"."""


@dataclass(frozen=True)
class StageCount(Note):
    """The step has this many pipeline stages, so the ranks of the others can start."""

    count: int


@dataclass(frozen=True)
class Reads(Note):
    """All that the user's code read, apart from MindSpore, numpy, Python and shardcase."""

    files: tuple[str, ...] = ()
    """The absolute paths that it opened or looked for, whether or not they exist."""
    listed: tuple[str, ...] = ()
    """The folders whose entries it listed."""
    searched: tuple[str, ...] = ()
    """The folders in which Python looked for modules."""
    variables: tuple[str, ...] = ()
    """The names of the environment variables that it asked for."""
    listed_variables: bool = False
    """Whether it went through the names of all variables."""
    complete: bool = True
    """False if it may have read more in a way that we can't see, such as over a network."""
