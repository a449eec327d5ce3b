"""The top-level keys of a case, with the settings of its step, its calls and its marks."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from shardcase.case.grammar.base import Count, MapOr, StrictModel, key, lower_case
from shardcase.case.grammar.code_keys import MindFormersForm, ScriptForm
from shardcase.case.grammar.expect_keys import ExpectModel
from shardcase.case.grammar.hardware_keys import HardwareForm
from shardcase.case.grammar.net_keys import DTypeName, Mesh, NetModel, TensorForm
from shardcase.case.grammar.parallel_keys import ParallelModel

FORMAT = 1

# MindSpore takes any text, and treats one that it does not know as no chip at all.
Soc: TypeAlias = Literal[
    "ascend910b", "ascend910", "ascend910_93", "ascend950", "ascend310p", "ascend310b"
]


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


class MarkModel(StrictModel):
    """A reason, and when it counts."""

    reason: str = key("Why.", "not supported yet", default=...)
    mindspore: str | None = key("Only on these versions of MindSpore.", ">=2.9")
    if_: bool = key(
        "Only where this condition over vars holds.", "$mp > 4", alias="if", default=True
    )


MarkForm: TypeAlias = MapOr[MarkModel, str | Literal[False]]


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


AmpForm: TypeAlias = MapOr[AmpModel, AmpLevel]
LossScaleForm: TypeAlias = MapOr[LossScaleModel, Scale]


class CaseModel(NetModel):
    """A test case for MindSpore's parallel compiler."""

    format: Literal[1] = key("The version of this format.", FORMAT, default=FORMAT)
    description: str = key("What the case shows.", "Column split of a MatMul.", default="")
    tags: list[str] | str = key("Words to select by, with --tag.", ["slow"], default=[])
    script: ScriptForm | None = key("A Python script to check: its path, or a map.", "train.py")
    mindformers: MindFormersForm | None = key(
        "A MindFormers training config to check: its path, or a map.", "pretrain_qwen3_32b_4k.yaml"
    )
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
    hardware: HardwareForm | None = key(
        "The machine to estimate for: a name, or its figures. Default: that of `soc`.", "a3"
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
    optimizer: MapOr[OptimizerModel, str] | None = key(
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
    clip_norm: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = key(
        "For `step: train`: clip the gradients to this global norm.", 1.0
    )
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
