"""A program: all that a worker needs to build one case's net. Vars and defaults are resolved.

Things inside a net are named by path: `up`, `block.w1`, or `blocks.3.w1` under `repeat`.
Every optional field of a Program, Cell, Layer or Parameter says whether it decides the values
(`VALUES`) or only the plan (`PLAN_ONLY`).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from shardcase.codec import Message
from shardcase.program.fields import PLAN_ONLY, VALUES, step_key

AUTO_PARALLEL_MODES = ("semi_auto_parallel", "auto_parallel")

LayerKind: TypeAlias = Literal["op", "expr", "nn", "fn", "cell", "import"]
Shape: TypeAlias = tuple[int, ...]
Strategy: TypeAlias = tuple[tuple[int, ...], ...]
"""For each operand, into how many slices each dimension is split.

An operand that is a list of tensors may nest one level deeper."""
Axes: TypeAlias = str | tuple[str, ...] | None
Layout: TypeAlias = tuple[tuple[Axes | tuple[Axes, ...], ...], ...]
"""For each operand, the mesh axes that split each dimension. A list of tensors nests deeper."""


@dataclass(frozen=True)
class Ref(Message):
    """An input, parameter, constant or layer of the same cell: `unique.1` has `index` (1,)."""

    name: str
    index: tuple[int, ...] = ()

    def __str__(self) -> str:
        return ".".join([self.name, *map(str, self.index)])


@dataclass(frozen=True)
class ListOf(Message):
    """A Python list, for the operators that refuse a tuple."""

    items: tuple[Value, ...]


@dataclass(frozen=True)
class DType(Message):
    name: str


@dataclass(frozen=True)
class Operation(Message):
    """A node of an `expr`.

    `operator` is one of `+ - * / // % ** @ & | ^ < <= > >= == !=` with two operands, `neg` or
    `invert` with one, `index` with the indexed value and the index, `slice` with start, stop and
    step, or `...`.
    """

    operator: str
    operands: tuple[Value, ...] = ()


Value: TypeAlias = (
    "bool | int | float | str | Ref | ListOf | DType | Operation | tuple[Value, ...]"
    " | dict[str, Value] | None"
)
"""An argument or attribute. Here a string is always text; a name is a `Ref`."""


def refs(value: Value) -> Iterator[Ref]:
    """The names in a value, from left to right."""
    match value:
        case Ref():
            yield value
        case (tuple() as items) | ListOf(items) | Operation(_, items):
            for item in items:
                yield from refs(item)


@dataclass(frozen=True)
class Dynamic(Message):
    """A dimension that is unknown when compiling."""

    divisor: int = 1


@dataclass(frozen=True)
class Random(Message):
    distribution: Literal["normal", "uniform", "randint"]
    arguments: tuple[float, ...]
    """Sigma for `normal`; low and high for the others."""


@dataclass(frozen=True)
class Tensor(Message):
    shape: tuple[int | Dynamic, ...]
    dtype: str = "float32"
    """A name in `mindspore.dtype`, but `bool` for `bool_`."""
    init: float | tuple[Any, ...] | Random | None = None
    """One number for all elements, nested tuples of them, or None for the default random data."""


@dataclass(frozen=True)
class Plain(Message):
    """An input or constant that is not a tensor."""

    value: Value


@dataclass(frozen=True)
class Parameter(Message):
    tensor: Tensor
    name: str | None = field(default=None, metadata=VALUES)
    """The name that MindSpore gets, if it differs from the key. Plans always use the key."""
    requires_grad: bool = field(default=True, metadata=VALUES)
    parallel_optimizer: bool = field(default=True, metadata=PLAN_ONLY)
    comm_fusion: int | None = field(default=None, metadata=PLAN_ONLY)


@dataclass(frozen=True)
class Layer(Message):
    kind: LayerKind
    target: str
    """The operator, the class, the key in `Program.cells`, `module:Class`, the expr's text, or
    a function such as `ops.softmax` or `Tensor.astype`."""
    args: tuple[Value, ...] = field(default=(), metadata=VALUES)
    """For an `expr`, one value: its tree."""
    attrs: dict[str, Value] = field(default_factory=dict, metadata=VALUES)
    prim_attrs: dict[str, Value] = field(default_factory=dict, metadata=VALUES)
    strategy: Strategy | None = field(default=None, metadata=PLAN_ONLY)
    out_strategy: Strategy | None = field(default=None, metadata=PLAN_ONLY)
    inner_strategies: dict[str, Strategy] = field(default_factory=dict, metadata=PLAN_ONLY)
    """The `strategy` of an `nn` or `import` layer, by the path of an inner primitive."""
    layout: Layout | None = field(default=None, metadata=PLAN_ONLY)
    out_layout: Layout | None = field(default=None, metadata=PLAN_ONLY)
    mesh: dict[str, int] = field(default_factory=dict, metadata=PLAN_ONLY)
    """The layer's own mesh, or else the case's. Empty if the layer has no layout."""
    stage: int | tuple[int, ...] | None = field(default=None, metadata=PLAN_ONLY)
    """The stage as the case writes it. A tuple has one stage for each copy of `repeat`."""
    recompute: bool = field(default=False, metadata=PLAN_ONLY)
    repeat: int | None = field(default=None, metadata=VALUES)
    to_float: str | None = field(default=None, metadata=VALUES)
    """The float type that an `nn`, `cell` or `import` layer computes in."""
    meshes: tuple[dict[str, int], ...] = field(default=(), metadata=PLAN_ONLY)
    """Used in place of `mesh`: a mesh for each entry of `layout`, then of `out_layout`."""
    parameter_plan: dict[str, Shape] = field(default_factory=dict, metadata=PLAN_ONLY)
    """For `Cell.shard` on a `cell` layer: how its parameters are split, by path inside it."""
    parameter_layouts: dict[str, tuple[Axes, ...]] = field(default_factory=dict, metadata=PLAN_ONLY)
    """The entries of the written `parameter_plan` that name axes of `mesh`."""
    segment: int | None = field(default=None, metadata=PLAN_ONLY)


@dataclass(frozen=True)
class Cell(Message):
    inputs: tuple[str, ...]
    layers: dict[str, Layer]
    """Each layer comes after the layers that it uses."""
    outputs: tuple[Ref, ...]
    params: dict[str, Parameter] = field(default_factory=dict, metadata=VALUES)
    consts: dict[str, Tensor | Plain] = field(default_factory=dict, metadata=VALUES)
    shared: bool = field(default=False, metadata=VALUES)
    lazy_inline: bool = field(default=False, metadata=PLAN_ONLY)
    name: str = field(default="", metadata=VALUES)
    """The cell's key under `cells` in the case file."""


@dataclass(frozen=True)
class Optimizer(Message):
    name: str = "Momentum"
    attrs: dict[str, Value] = field(default_factory=dict)


DEFAULT_OPTIMIZER = Optimizer(attrs={"learning_rate": 0.1, "momentum": 0.9})


@dataclass(frozen=True)
class MixedPrecision(Message):
    level: str
    dtype: str = "float16"


@dataclass(frozen=True)
class LossScale(Message):
    value: float
    dynamic: bool = False
    factor: float = 2
    window: int = 1000


@dataclass(frozen=True)
class Call(Message):
    cell: str
    """A key in `Program.cells`. Calls with the same key use the same instance."""
    args: tuple[Value, ...]
    """Refs name the inputs and constants of the main cell."""
    grad: Literal["inputs", "first", "params"] | None = None
    sens: Any = None
    """One number for all elements, or nested tuples of them."""


@dataclass(frozen=True)
class Program(Message):
    inputs: dict[str, Tensor | Plain]
    main: Cell
    cells: dict[str, Cell] = field(default_factory=dict, metadata=VALUES)
    """The cells in use. A cell that is used with different `vars` has a key for each variant."""
    mode: Literal["graph", "pynative"] = field(default="graph", metadata=VALUES)
    parallel: dict[str, Any] = field(default_factory=dict, metadata=PLAN_ONLY)
    """Keywords of `set_auto_parallel_context`, without `global_rank`."""
    soc: str = field(default="ascend910b", metadata=VALUES)
    training: bool = field(default=False, metadata=VALUES)
    """Whether the net is in training mode; by default it is for `grad` and `train`."""
    calls: tuple[Call, ...] = field(default=(), metadata=VALUES)
    import_paths: tuple[str, ...] = field(default=(), metadata=VALUES)
    """Absolute folders where `import` layers are looked for. Empty unless there is one."""
    step: Literal["forward", "grad", "train"] = field(
        default="forward", metadata=VALUES | step_key()
    )
    grad: Literal["inputs", "first", "params", "all"] = field(
        default="inputs", metadata=VALUES | step_key("grad")
    )
    """What the step `grad` differentiates by. `all` is the inputs and the parameters."""
    sens: float | Literal["input"] | None = field(default=None, metadata=VALUES | step_key("train"))
    """The output's gradient: a number for `train`; for `grad`, the last input."""
    optimizer: Optimizer | None = field(default=None, metadata=VALUES | step_key("train"))
    loss_scale: LossScale | None = field(default=None, metadata=VALUES | step_key("train"))
    clip_norm: float | None = field(default=None, metadata=VALUES | step_key("train"))
    """The limit for the norm of all gradients together."""
    micro_batches: int | None = field(default=None, metadata=VALUES | step_key("train"))
    amp: MixedPrecision | None = field(default=None, metadata=VALUES | step_key())
    interleave: int | None = field(default=None, metadata=VALUES | step_key())
    """Into how many parts `MicroBatchInterleaved` cuts a batch."""
    repeat_dim_direct: Literal["left", "right"] | None = field(
        default=None, metadata=PLAN_ONLY | step_key()
    )
    """On which side of the dataset's device matrix the devices with equal slices lie."""
    dataset_sink: bool = field(default=False, metadata=VALUES)
    speed_up: dict[str, Value] = field(default_factory=dict, metadata=PLAN_ONLY)
    """The switches of MindSpore's `parallel_speed_up.json`."""
    search: dict[str, Value] = field(default_factory=dict, metadata=PLAN_ONLY)
    """Keywords of `set_algo_parameters` and `set_cost_model_context`."""

    @property
    def device_num(self) -> int:
        return int(self.parallel.get("device_num", 1))

    @property
    def stages(self) -> int:
        return int(self.parallel.get("pipeline_stages", 1))

    @property
    def auto_parallel(self) -> bool:
        return self.parallel.get("parallel_mode") in AUTO_PARALLEL_MODES

    @property
    def imports_code(self) -> bool:
        cells = (self.main, *self.cells.values())
        return any(layer.kind == "import" for cell in cells for layer in cell.layers.values())
