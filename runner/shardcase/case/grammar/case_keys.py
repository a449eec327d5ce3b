"""The case file's grammar, once vars are put in. The JSON schema is generated from it."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Discriminator, Field, Tag

from shardcase.case.grammar.base import (
    MAP,
    OTHER,
    Count,
    Index,
    StrictModel,
    by_form,
    key,
    lower_case,
)
from shardcase.case.grammar.parallel_keys import ParallelModel

FORMAT = 1

DTypeName: TypeAlias = Annotated[str, Field(json_schema_extra={"x-definition": "DType"})]
Splits: TypeAlias = list[list[int | list[int]]]
# MindSpore takes any text, and treats one that it does not know as no chip at all.
Soc: TypeAlias = Literal[
    "ascend910b", "ascend910", "ascend910_93", "ascend950", "ascend310p", "ascend310b"
]
Mesh: TypeAlias = dict[str, Count]
Layouts: TypeAlias = list[list[Any]]


class DynamicModel(StrictModel):
    """A dimension that is unknown when compiling."""

    divisor: Count = key("The dimension is a multiple of this.", 8, default=...)


Dimension: TypeAlias = Annotated[
    Annotated[DynamicModel, Tag(MAP)] | Annotated[Index | None, Tag(OTHER)], Discriminator(by_form)
]


class RandomModel(StrictModel):
    """Seeded random data. Give one of the keys."""

    normal: Annotated[float, Field(ge=0)] | None = key("Sigma of a normal distribution.", 0.02)
    uniform: list[float] | None = key("Low and high.", [-1, 1])
    randint: list[int] | None = key("Low and high; high is left out.", [0, 10])


Init: TypeAlias = Annotated[
    Annotated[RandomModel, Tag(MAP)] | Annotated[Any, Tag(OTHER)], Discriminator(by_form)
]


class _Data(StrictModel):
    shape: list[Dimension] | None = key(
        "Sizes, global in the two auto-parallel modes. A dynamic one is null or {divisor: 8}.",
        [16, 32],
    )
    dtype: DTypeName = key("The element type.", "float16", default="float32")
    init: Init = key(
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


TensorForm: TypeAlias = Annotated[
    Annotated[TensorModel, Tag(MAP)] | Annotated[list[Dimension], Tag(OTHER)],
    Discriminator(by_form),
]
ParameterForm: TypeAlias = Annotated[
    Annotated[ParameterModel, Tag(MAP)] | Annotated[list[Dimension], Tag(OTHER)],
    Discriminator(by_form),
]
StrategyForm: TypeAlias = Annotated[
    Annotated[dict[str, Splits], Tag(MAP)] | Annotated[Splits, Tag(OTHER)], Discriminator(by_form)
]
MeshForm: TypeAlias = Annotated[
    Annotated[Mesh, Tag(MAP)] | Annotated[list[Mesh], Tag(OTHER)], Discriminator(by_form)
]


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
    strategy: StrategyForm | None = key(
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
    mesh: MeshForm | None = key(
        "Device axes for this layer alone; as a list, for each operand and then each output.",
        {"dp": 2, "mp": 4},
    )
    parameter_plan: dict[str, list[Any]] | None = key(
        "For a `cell` with a `strategy` or `layout`: how its parameters are split, by numbers of"
        " slices or by axes of the mesh.",
        {"w": [4, 1], "b": ["mp"]},
    )
    stage: Index | list[Index] | None = key(
        "The pipeline stage; with `repeat` also one for each copy. Default: the latest stage of"
        " its operands.",
        1,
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
    params: dict[str, ParameterForm] = key("Weights, by name.", {"w": [32, 64]}, default={})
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


class CallModel(StrictModel):
    """One call of a `pynative` case."""

    cell: str = key(
        "An entry of `cells`. Calls to one name reach one instance.", "net", default=...
    )
    args: list[Any] = key("Inputs, constants and literals.", ["x", "y"], default=[])
    grad: Literal["inputs", "first", "params"] | None = key("Return these gradients.", "inputs")
    sens: Any = key("The gradient of the output: a number or a nested list.", 1)
    expect: list[Any] | None = key(
        "One entry per result: a number for every element, or a nested list.", [4]
    )


class PatternModel(StrictModel):
    """`count` collectives match the other keys."""

    op: Annotated[str, Field(json_schema_extra={"x-definition": "Collective"})] | None = key(
        "The kind of collective.", "AllReduce"
    )
    layer: str | None = key("The layer or parameter that caused it; wildcards work.", "blocks.*.w1")
    direction: Literal["forward", "backward"] | None = key("The pass that it runs in.", "forward")
    ranks: list[Index] | None = key("The ranks of its group.", [0, 1, 2, 3])
    count: Index = key("How many match.", 2, default=1)


CollectivesForm: TypeAlias = Annotated[
    Annotated[dict[str, Index], Tag(MAP)] | Annotated[list[PatternModel], Tag(OTHER)],
    Discriminator(by_form),
]


class PlanModel(StrictModel):
    """What must hold of a rank's plan."""

    strategies: dict[str, Splits] | None = key(
        "The strategy that the compiler applied, by layer; wildcards work.", {"y": [[2, 1], [1, 4]]}
    )
    slices: dict[str, list[Index] | None] | None = key(
        "The shape that the rank holds, by parameter; null if it holds none.", {"w": [32, 16]}
    )
    collectives: CollectivesForm | None = key(
        "As a map, exactly the collectives of one step; {} means none. As a list, patterns with"
        " the number of collectives that match each.",
        {"AllReduce": 1},
    )
    max_comm_bytes: Index | None = key("The most bytes that the rank sends in one step.", 4096)
    max_param_bytes: Index | None = key("The most bytes of parameters that the rank holds.", 4096)


class ToleranceModel(StrictModel):
    """How far the numbers may differ."""

    rtol: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = key("Relative.", 0.001)
    atol: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = key("Absolute.", 0.001)


NumericsForm: TypeAlias = Annotated[
    Annotated[ToleranceModel, Tag(MAP)] | Annotated[bool, Tag(OTHER)], Discriminator(by_form)
]
Condition: TypeAlias = bool


class BlockModel(PlanModel):
    error: str | None = key(
        "MindSpore refuses the case, and this regular expression is found in its exception or log.",
        "cannot be divisible",
    )
    numerics: NumericsForm | None = key("All ranks together compute what one device does.", True)
    ranks: dict[str, PlanModel] | None = key(
        "Expectations for single ranks, which are then compiled too.", {4: {"slices": {"w": None}}}
    )


class WhenModel(BlockModel):
    """Expectations for some cases of a matrix."""

    if_: Condition = key("A condition over vars.", "$mp == 1", alias="if", default=...)


class ExpectModel(BlockModel):
    """All that is given must hold, on every compiled rank."""

    when: list[WhenModel] = key(
        "Expectations for some cases of a matrix.",
        [{"if": "$mp == 1", "collectives": {}}],
        default=[],
    )


class MarkModel(StrictModel):
    """A reason, and when it counts."""

    reason: str = key("Why.", "not supported yet", default=...)
    mindspore: str | None = key("Only on these versions of MindSpore.", ">=2.9")
    if_: Condition = key(
        "Only where this condition over vars holds.", "$mp > 4", alias="if", default=True
    )


MarkForm: TypeAlias = Annotated[
    Annotated[MarkModel, Tag(MAP)] | Annotated[str | Literal[False], Tag(OTHER)],
    Discriminator(by_form),
]


class OptimizerModel(StrictModel, extra="allow"):
    """An optimizer of mindspore.nn. The other keys go to its constructor."""

    name: str = key("Its class.", "AdamWeightDecay", default="Momentum")


AmpLevel: TypeAlias = Literal["O0", "O1", "O2", "O3", "auto"]


class AmpModel(StrictModel):
    """Automatic mixed precision."""

    level: AmpLevel = key("As for amp.auto_mixed_precision.", "O2", default=...)
    dtype: DTypeName = key("float16 or bfloat16.", "bfloat16", default="float16")


Scale: TypeAlias = Annotated[float, Field(ge=1, allow_inf_nan=False)]


class LossScaleModel(StrictModel):
    """Loss scaling."""

    value: Scale = key("The scale; if dynamic, the first one.", 1024, default=...)
    dynamic: bool = key("Change the scale on overflow.", True, default=False)
    factor: Scale = key("By how much a dynamic scale changes.", 2, default=2)
    window: Count = key("Steps without overflow before a dynamic scale grows.", 1000, default=1000)


OptimizerForm: TypeAlias = Annotated[
    Annotated[OptimizerModel, Tag(MAP)] | Annotated[str, Tag(OTHER)], Discriminator(by_form)
]
AmpForm: TypeAlias = Annotated[
    Annotated[AmpModel, Tag(MAP)] | Annotated[AmpLevel, Tag(OTHER)], Discriminator(by_form)
]
LossScaleForm: TypeAlias = Annotated[
    Annotated[LossScaleModel, Tag(MAP)] | Annotated[Scale, Tag(OTHER)], Discriminator(by_form)
]


class CaseModel(NetModel):
    """A test case for MindSpore's parallel compiler."""

    format: Literal[1] = key("The version of this format.", FORMAT, default=FORMAT)
    description: str = key("What the case shows.", "Column split of a MatMul.", default="")
    tags: list[str] | str = key("Words to select by, with --tag.", ["slow"], default=[])
    mode: Literal["graph", "pynative"] = key(
        "`graph` compiles. `pynative` executes `calls` on the CPU.", "pynative", default="graph"
    )
    parallel: ParallelModel | None = key(
        "Keywords of set_auto_parallel_context.",
        {"parallel_mode": "semi_auto_parallel", "device_num": 8},
    )
    soc: Annotated[Soc, BeforeValidator(lower_case)] = key(
        "The chip whose rules the compiler applies.", "ascend910", default="ascend910b"
    )
    mesh: Mesh | None = key("Named device axes, in order, for `layout`.", {"dp": 2, "mp": 4})
    inputs: dict[str, TensorForm] = key(
        "Inputs by name, in the order in which they reach the net.", {"x": [16, 32]}, default={}
    )
    step: Literal["forward", "grad", "train"] = key(
        "What is compiled: the net, its input gradients, or a training step.",
        "train",
        default="forward",
    )
    grad: Literal["inputs", "first", "params", "all"] = key(
        "For `step: grad`: what to differentiate by. `all` is inputs and parameters.",
        "params",
        default="inputs",
    )
    sens: float | Literal["input"] | None = key(
        "The output's gradient: a number for `step: train`; for `step: grad`, `input` takes the"
        " last input for it.",
        1.0,
    )
    training: bool | None = key("Training mode. Default: for `grad` and `train`.", True)
    optimizer: OptimizerForm | None = key(
        "For `step: train`. Default: Momentum, with learning_rate 0.1 and momentum 0.9.",
        {"name": "AdamWeightDecay", "learning_rate": 0.001},
    )
    micro_batches: Count | None = key("For a pipeline, or for gradient accumulation.", 4)
    interleave: Count | None = key("Cut the batch into this many, as MicroBatchInterleaved.", 2)
    dataset_sink: bool = key("Read the inputs from a data queue in the graph.", True, default=False)
    search: dict[str, Any] = key(
        "Keywords of set_algo_parameters and set_cost_model_context.",
        {"fully_use_devices": False},
        default={},
    )
    speed_up: dict[str, Any] = key(
        "The switches of MindSpore's parallel_speed_up.json.",
        {"enable_flash_attention_load_balance": True},
        default={},
    )
    repeat_dim_direct: Literal["left", "right"] | None = key(
        "Where devices with the same slice of the inputs lie in the dataset's device matrix:"
        " `right` makes them neighbours. Default: `left`.",
        "right",
    )
    amp: AmpForm | None = key("Automatic mixed precision: a level, or {level, dtype}.", "O2")
    loss_scale: LossScaleForm | None = key("For `step: train`: a fixed scale, or a map.", 1024)
    calls: list[CallModel] = key(
        "The calls of a `pynative` case, in order.", [{"cell": "net", "args": ["x"]}], default=[]
    )
    expect: ExpectModel | None = key(
        "What must hold. Without it: the case compiles.", {"collectives": {"AllReduce": 1}}
    )
    skip: MarkForm | None = key("Don't run the case: a reason, or a map.", "too slow")
    xfail: MarkForm | None = key("The case is known to fail: a reason, or a map.", "a known bug")
    timeout: Annotated[float, Field(gt=0, le=1e6)] | None = key("Seconds.", 120)


FILE_KEYS = ("include", "vars", "matrix", "cases", "cells")
"""Top-level keys that are dealt with before a `CaseModel` is read."""
