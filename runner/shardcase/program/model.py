"""A program: all that a worker needs to build one case's net. Vars and defaults are resolved.

Things inside a net are named by path: `up`, `block.w1`, or `blocks.3.w1` under `repeat`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from shardcase.codec import Message

AUTO_PARALLEL_MODES = ("semi_auto_parallel", "auto_parallel")

Shape: TypeAlias = tuple[int, ...]
Strategy: TypeAlias = tuple[tuple[int, ...], ...]
"""For each operand, into how many slices each dimension is split.

An operand that is a list of tensors may nest one level deeper."""
Axes: TypeAlias = str | tuple[str, ...] | None
Layout: TypeAlias = tuple[tuple[Axes, ...], ...]
"""For each operand, the mesh axes that split each dimension."""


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
    """Sigma, or low and high."""


@dataclass(frozen=True)
class Tensor(Message):
    shape: tuple[int | Dynamic, ...]
    dtype: str = "float32"
    """A name in `mindspore.dtype`, but `bool` for `bool_`."""
    init: float | tuple[Any, ...] | Random | None = None
    """One number for all elements, nested tuples of them, or None for the default random data."""


@dataclass(frozen=True)
class Plain(Message):
    """An input or constant that is no tensor."""

    value: Value


@dataclass(frozen=True)
class Parameter(Message):
    tensor: Tensor
    name: str | None = None
    """What MindSpore calls it, if not its key. Plans always use the key."""
    requires_grad: bool = True
    parallel_optimizer: bool = True
    comm_fusion: int | None = None


@dataclass(frozen=True)
class Layer(Message):
    kind: Literal["op", "expr", "nn", "cell", "import", "fn"]
    target: str
    """The operator, the class, the key in `Program.cells`, `module:Class`, the expr's text, or
    a function such as `ops.softmax` or `Tensor.astype`."""
    args: tuple[Value, ...] = ()
    """For an `expr`, one value: its tree."""
    attrs: dict[str, Value] = field(default_factory=dict)
    prim_attrs: dict[str, Value] = field(default_factory=dict)
    strategy: Strategy | None = None
    out_strategy: Strategy | None = None
    inner_strategies: dict[str, Strategy] = field(default_factory=dict)
    """The `strategy` of an `nn` or `import` layer, by the path of an inner primitive."""
    layout: Layout | None = None
    out_layout: Layout | None = None
    mesh: dict[str, int] = field(default_factory=dict)
    """The layer's own or else the case's; only where there is a layout."""
    stage: int | tuple[int, ...] | None = None
    """As written. A tuple has one stage for each copy of `repeat`."""
    recompute: bool = False
    repeat: int | None = None
    to_float: str | None = None
    """The float type that an `nn`, `cell` or `import` layer computes in."""
    meshes: tuple[dict[str, int], ...] = ()
    """In place of `mesh`: one for each entry of `layout`, then for each of `out_layout`."""
    parameter_plan: dict[str, Shape] = field(default_factory=dict)
    """For `Cell.shard` on a `cell` layer: how its parameters are split, by path inside it."""
    parameter_layouts: dict[str, tuple[Axes, ...]] = field(default_factory=dict)
    """The entries of that plan that name axes of `mesh`."""
    segment: int | None = None


@dataclass(frozen=True)
class Cell(Message):
    inputs: tuple[str, ...]
    layers: dict[str, Layer]
    """In an order of evaluation."""
    outputs: tuple[Ref, ...]
    params: dict[str, Parameter] = field(default_factory=dict)
    consts: dict[str, Tensor | Plain] = field(default_factory=dict)
    shared: bool = False
    lazy_inline: bool = False
    name: str = ""
    """Its key under `cells`."""


@dataclass(frozen=True)
class Optimizer(Message):
    name: str = "Momentum"
    attrs: dict[str, Value] = field(default_factory=dict)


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
    """A key in `Program.cells`. Calls to one key reach one instance."""
    args: tuple[Value, ...]
    """Refs name the inputs and constants of the main cell."""
    grad: Literal["inputs", "first", "params"] | None = None
    sens: Any = None
    """One number for all elements, or nested tuples of them."""


@dataclass(frozen=True)
class Program(Message):
    inputs: dict[str, Tensor | Plain]
    main: Cell
    cells: dict[str, Cell] = field(default_factory=dict)
    """The cells in use. One that is used with different `vars` has a key for each."""
    mode: Literal["graph", "pynative"] = "graph"
    parallel: dict[str, Any] = field(default_factory=dict)
    """Keywords of `set_auto_parallel_context`, without `global_rank`."""
    soc: str = "ascend910b"
    step: Literal["forward", "grad", "train"] = "forward"
    training: bool = False
    """Whether the net is in training mode; by default it is for `grad` and `train`."""
    optimizer: Optimizer | None = None
    micro_batches: int | None = None
    amp: MixedPrecision | None = None
    loss_scale: LossScale | None = None
    calls: tuple[Call, ...] = ()
    import_paths: tuple[str, ...] = ()
    """Absolute folders where `import` layers are looked for. Empty unless there is one."""
    grad: Literal["inputs", "first", "params", "all"] = "inputs"
    """What the step `grad` differentiates by. `all` is the inputs and the parameters."""
    sens: float | Literal["input"] | None = None
    """The output's gradient: a number for `train`; for `grad`, the last input."""
    search: dict[str, Value] = field(default_factory=dict)
    """Keywords of `set_algo_parameters` and `set_cost_model_context`."""
    interleave: int | None = None
    """Into how many parts `MicroBatchInterleaved` cuts a batch."""
    dataset_sink: bool = False
    speed_up: dict[str, Value] = field(default_factory=dict)
    """The switches of MindSpore's `parallel_speed_up.json`."""
    repeat_dim_direct: Literal["left", "right"] | None = None
    """On which side of the dataset's device matrix the devices with equal slices lie."""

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
