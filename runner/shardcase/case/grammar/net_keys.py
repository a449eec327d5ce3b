"""The keys that describe a net: its tensors, layers and cells."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from shardcase.case.grammar.base import Count, Index, MapOr, StrictModel, key

DTypeName: TypeAlias = Annotated[str, Field(json_schema_extra={"x-definition": "DType"})]
Splits: TypeAlias = list[list[int | list[int]]]
Mesh: TypeAlias = dict[str, Count]
Layouts: TypeAlias = list[list[Any]]


class DynamicModel(StrictModel):
    """A dimension that is unknown when compiling."""

    divisor: Count = key("The dimension is a multiple of this.", 8, default=...)


Dimension: TypeAlias = MapOr[DynamicModel, Index | None]


class RandomModel(StrictModel):
    """Seeded random data. Give one of the keys."""

    normal: Annotated[float, Field(ge=0)] | None = key("Sigma of a normal distribution.", 0.02)
    uniform: list[float] | None = key("Low and high.", [-1, 1])
    randint: list[int] | None = key("Low and high; high is left out.", [0, 10])


class _Data(StrictModel):
    shape: list[Dimension] | None = key(
        "Sizes, global in the two auto-parallel modes. A dynamic one is null or {divisor: 8}.",
        [16, 32],
    )
    dtype: DTypeName = key("The element type.", "float16", default="float32")
    init: MapOr[RandomModel, Any] = key(
        "ones, zeros, a number, a nested list, {normal: sigma}, {uniform: [low, high]} or"
        " {randint: [low, high]}. Default: seeded random data.",
        "ones",
        "zeros",
    )


class TensorModel(_Data):
    """A tensor, or with `value` something that is no tensor."""

    value: Any = key("A number, boolean, text or tuple, in place of a tensor.", 1)


class ParameterModel(_Data):
    """A weight."""

    name: str | None = key("What MindSpore calls it. Expectations use its key.", "weight")
    requires_grad: bool = key("Whether training changes it.", False, default=True)
    parallel_optimizer: bool = key(
        "Whether the parallel optimizer may split it.", False, default=True
    )
    comm_fusion: Index | None = key("The fusion group of its gradient's reduction.", 2)


TensorForm: TypeAlias = MapOr[TensorModel, list[Dimension]]


class SpreadModel(StrictModel):
    """Spreads the copies of `repeat` over all stages, for an interleaved pipeline."""

    chunks: Count = key("How many separate runs of copies each stage gets.", 2, default=...)


class LayerModel(StrictModel):
    """One step of the net. Give one of `op`, `expr`, `nn`, `fn`, `cell` and `import`."""

    op: str | None = key("A MindSpore primitive, by name.", "MatMul")
    expr: str | None = key("Arithmetic, comparison and indexing over names.", "x * x + y")
    nn: str | None = key("A layer of mindspore.nn, by name.", "Dense")
    fn: str | None = key(
        "A function of MindSpore's, or a method of its first argument.",
        "ops.softmax",
        "Tensor.astype",
    )
    cell: str | None = key("An entry of `cells`.", "block")
    import_: str | None = key(
        "Your own Cell, as module:Class. Needs --allow-import.",
        "models.llama:Block",
        alias="import",
    )
    args: list[Any] | None = key(
        "Operands. A string is a name, and `unique.1` a layer's second output. A list is a tuple;"
        " {list: [...]}, {dtype: float16} and {text: sum} are a list, a type and a string.",
        ["x", "w"],
    )
    attrs: dict[str, Any] | None = key(
        "Keywords of the constructor, or of the `fn`.", {"transpose_b": True}
    )
    prim_attrs: dict[str, Any] | None = key(
        "Attributes set with add_prim_attr.", {"skip_redistribution": True}
    )
    strategy: MapOr[dict[str, Splits], Splits] | None = key(
        "For each operand, into how many slices each dimension is split. For `nn` and `import`,"
        " a map from inner primitives to such strategies.",
        [[2, 1], [1, 4]],
    )
    out_strategy: Splits | None = key("The same as `strategy`, for each output.", [[8, 1]])
    layout: Layouts | None = key(
        "For each operand and dimension: an axis of the mesh, a list of axes, or null."
        " An operand that is a list of tensors has a list of such layouts.",
        [["dp", None], [None, "mp"]],
    )
    out_layout: Layouts | None = key("The same as `layout`, for each output.", [["dp", "mp"]])
    mesh: MapOr[Mesh, list[Mesh]] | None = key(
        "Device axes for this layer alone; as a list, for each operand and then each output.",
        {"dp": 2, "mp": 4},
    )
    parameter_plan: dict[str, list[Any]] | None = key(
        "For a `cell` with a `strategy` or `layout`: how its parameters are split, by numbers of"
        " slices or by axes of the mesh.",
        {"w": [4, 1], "b": ["mp"]},
    )
    stage: MapOr[SpreadModel, Index | list[Index] | Literal["spread"]] | None = key(
        "The pipeline stage. With `repeat` also a list with one for each copy, `spread` to share"
        " the copies evenly among all stages, or {chunks: 2} to do so for an interleaved pipeline."
        " Default: the latest stage of its operands.",
        1,
        "spread",
    )
    segment: Index | None = key("The segment of a folded pipeline.", 1)
    recompute: bool = key("Compute it again in the backward pass.", True, default=False)
    repeat: Count | None = key(
        "Chain this many copies. Each one's outputs replace the next one's leading arguments.", 24
    )
    vars: dict[str, Any] | None = key("Vars for this copy of the `cell`.", {"hidden": 64})
    to_float: DTypeName | None = key(
        "The float type that an `nn`, `cell` or `import` layer computes in.", "float16"
    )


class NetModel(StrictModel):
    params: dict[str, MapOr[ParameterModel, list[Dimension]]] = key(
        "Weights, by name.", {"w": [32, 64]}, default={}
    )
    consts: dict[str, TensorForm] = key(
        "Constants, by name.", {"mask": {"shape": [16, 32], "init": "ones"}}, default={}
    )
    layers: dict[str, LayerModel] = key(
        "Layers, by name. Data flow decides their order.",
        {"y": {"op": "MatMul", "args": ["x", "w"]}},
        default={},
    )
    outputs: list[str] | str | None = key("Default: the layers that nothing uses.", ["y"])
    lazy_inline: bool = key(
        "Compile it once for all its uses, as @lazy_inline.", True, default=False
    )


class CellModel(NetModel):
    """A sub-network."""

    description: str = key("What the cell is.", "A feed-forward block.", default="")
    inputs: list[str] = key("The names of its arguments.", ["x"], default=[])
    shared: bool = key("One instance serves all layers and calls.", True, default=False)
