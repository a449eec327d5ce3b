"""The jobs of a numerics check: the ranks compile side by side, and one job runs their graphs."""

from dataclasses import dataclass, field
from typing import Any

from shardcase.codec import Message
from shardcase.program.model import Program, Shape
from shardcase.protocol.answers import Answer, Compiled
from shardcase.protocol.code_jobs import CodeJob, ConfigJob, ScriptJob
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.jobs import CompileJob, EvaluateJob
from shardcase.protocol.plan import Plan


@dataclass(frozen=True)
class RankGraph(Message):
    """A rank's final graph, with all that another worker needs to run it."""

    plan: Plan
    mindir: str
    """Compressed, and in base64."""
    paths: dict[str, str | None]
    """The layer of each scope in the graph."""
    parameters: dict[str, str]
    lazy_layers: dict[str, str]
    lazy_in_trees: dict[str, str]
    """These three are as in `Scopes`."""
    layouts: dict[str, Any]
    devices: int
    groups: dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class StepInput(Message):
    """A tensor that the step of a script or config takes, and how the data set cuts it."""

    shape: Shape
    """Of the whole tensor."""
    dtype: str
    matrix: Shape
    axes: tuple[tuple[int, ...], ...]
    """For each dimension, the axes of the device matrix that split it."""


@dataclass(frozen=True)
class CodeStep(Message):
    """The step of a script or config on one rank: its graph, and what the code has given it."""

    graph: RankGraph
    inputs: tuple[StepInput, ...]
    from_queue: bool
    """Whether the graph reads its inputs from a data queue. Their values are then unknown."""
    auto_parallel: bool
    micro_batches: int
    scalings: tuple[str, ...]
    """The settings in force by which MindSpore scales gradients differently from one device."""
    has_optimizer: bool
    """Whether the code has made one, which may run outside the graph."""
    arrays: str = ""
    """Packed: a rank's inputs by position, or for the unsharded step its parameters by name."""
    trained: tuple[str, ...] = ()
    """The names of the weights that have gradients."""


@dataclass(frozen=True)
class CompiledGraph(Compiled):
    """`graph` is None if the step can't be evaluated. `numerics` then says why."""

    graph: RankGraph | CodeStep | None = None


@dataclass(frozen=True, kw_only=True)
class WrongWithWeights(Compiled):
    """The numbers are wrong only once the output is weighted at random, as in this program."""

    program: Program


@dataclass(frozen=True)
class GraphJob(CompileJob):
    """Compile one rank of a net of layers, and answer with `CompiledGraph`."""


@dataclass(frozen=True)
class EvaluateGraphsJob(EvaluateJob):
    """Like its base, but the ranks are already compiled."""

    graphs: tuple[RankGraph, ...] = field(repr=False)
    further: tuple[tuple[RankGraph, ...], ...] = field(default=(), repr=False)
    """The ranks for each `NeedsRanks` so far. They are empty if MindSpore refused that program."""


@dataclass(frozen=True)
class NeedsRanks(Answer):
    """Compile all ranks of this variant of the program, and ask the `EvaluateGraphsJob` again."""

    program: Program


@dataclass(frozen=True)
class ScriptGraphJob(ScriptJob):
    """Like its base, but it answers with `CompiledGraph`."""

    unsharded: tuple[Shape, ...] | None = None
    """If set, compile the step for one device, with inputs of these shapes."""


@dataclass(frozen=True)
class ConfigGraphJob(ConfigJob):
    """As `ScriptGraphJob`, for a config."""

    unsharded: tuple[Shape, ...] | None = None


@dataclass(frozen=True)
class EvaluateCodeJob(CodeJob):
    """Compare all ranks of a script or config with the same step unsharded."""

    ranks: tuple[CodeStep, ...] = field(repr=False)
    unsharded: tuple[CodeStep, ...] = field(repr=False)
    """The first is the reference. Any others come from other ranks, and must compute the same."""
    tolerance: Tolerance

    @property
    def cacheable(self) -> bool:
        return True

    @property
    def runs_user_code(self) -> bool:
        return False


@dataclass(frozen=True)
class Evaluated(Answer):
    """The answer to an `EvaluateCodeJob`."""

    numerics: Numerics
    own_collectives: bool = False
    """Whether the check failed for no other reason than the collectives that the code calls."""
