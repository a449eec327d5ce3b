"""What `export` must ask MindSpore before it can write a program as a script."""

from dataclasses import dataclass

from shardcase.program.model import Program
from shardcase.protocol.answers import Answer
from shardcase.protocol.jobs import Job


@dataclass(frozen=True)
class LookupJob(Job):
    program: Program


@dataclass(frozen=True)
class Lookup(Answer):
    modules: dict[str, tuple[str, str]]
    """For each operator, the module that has it, and its name there."""
    cell_attributes: tuple[str, ...]
    """The names that every Cell has, and that a layer therefore can't take."""
    algorithm_keys: tuple[str, ...]
    """The keys of `search` that are keywords of `set_algo_parameters`."""
    last_stages: dict[str, int]
    """The last stage inside each `import` layer that sets stages itself, by the encoded layer."""
