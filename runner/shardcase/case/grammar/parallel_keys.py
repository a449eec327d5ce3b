"""The grammar of `parallel`: `set_auto_parallel_context` as of MindSpore 2.7 to 2.10."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from shardcase.case.grammar.base import Count, Index, StrictModel, key, lower_case

MINDFORMERS_MODES = ("data_parallel", "semi_auto_parallel", "auto_parallel", "hybrid_parallel")
"""The parallel modes, in the order of the numbers that a MindFormers file uses for them."""
MINDFORMERS_MANUAL = "manual_parallel"


def _mode_name(value: Any) -> Any:
    if type(value) is int and 0 <= value < len(MINDFORMERS_MODES):
        return MINDFORMERS_MODES[value]
    return "stand_alone" if lower_case(value) == MINDFORMERS_MANUAL else lower_case(value)


Mode = Literal[
    "stand_alone", "data_parallel", "hybrid_parallel", "semi_auto_parallel", "auto_parallel"
]
SearchMode = Literal["recursive_programming", "dynamic_programming", "sharding_propagation"]
_IGNORED = "Ignored: a run reads and writes no such file."


class ParallelOptimizerModel(StrictModel):
    """How the parallel optimizer splits."""

    gradient_accumulation_shard: bool | None = key("Split the accumulated gradients too.", True)
    parallel_optimizer_threshold: int | None = key("Leave parameters under this many KB whole.", 0)
    optimizer_weight_shard_size: int | None = key("Split over this many ranks; -1 for all.", 2)
    optimizer_level: Literal["level1", "level2", "level3"] | None = key(
        "As ZeRO's stages.", "level2"
    )


class PipelineModel(StrictModel):
    """The pipeline's schedule."""

    pipeline_interleave: bool = key("Let a stage hold several chunks.", True, default=False)
    pipeline_scheduler: Literal[
        "1f1b", "gpipe", "seqpipe", "seqvpp", "seqsmartvpp", "zero_bubble_v"
    ] = key("The order of micro-batches.", "gpipe", default="1f1b")
    virtual_pipeline_model_parallel_size: int | None = key(
        "Ignored: MindFormers' own. The layers' `stage` decides the chunks.", 2
    )


class CheckpointModel(StrictModel):
    """Ignored: a run reads and writes no strategy file."""

    load_file: str | None = key(_IGNORED, "strategy.ckpt")
    save_file: str | None = key(_IGNORED, "strategy.ckpt")
    only_trainable_params: bool | None = key(_IGNORED, False)


class FusionModel(StrictModel):
    """How collectives of one kind are fused."""

    mode: Literal["auto", "size", "index"] = key("What decides a group.", "size", default=...)
    config: int | list[int] | None = key("A size in MB, or indices.", 32)


class CommFusionModel(StrictModel):
    """The fusion of collectives."""

    openstate: bool | None = key("Whether to fuse at all.", False)
    allreduce: FusionModel | None = key("For AllReduce.", {"mode": "size", "config": 32})
    allgather: FusionModel | None = key("For AllGather.", {"mode": "size", "config": 32})
    reducescatter: FusionModel | None = key("For ReduceScatter.", {"mode": "size", "config": 32})


class ParallelModel(StrictModel):
    """Keywords of set_auto_parallel_context. A MindFormers `parallel:` section works as it is."""

    parallel_mode: Annotated[Mode, BeforeValidator(_mode_name)] | None = key(
        "A name, or MindFormers' number: 0 data, 1 semi-auto, 2 auto, 3 hybrid.",
        "semi_auto_parallel",
    )
    device_num: Annotated[Count, Field(lt=2**31)] | None = key("The number of virtual devices.", 8)
    global_rank: Index | list[Index] | Literal["all"] | None = key(
        "The ranks to compile: one, a list, or `all`. Default: the first of each stage.", [0, 4]
    )
    dataset_strategy: Literal["full_batch", "data_parallel"] | list[list[Any]] | None = key(
        "How the inputs arrive: `full_batch` (the default in the auto-parallel modes),"
        " `data_parallel`, or for each input a strategy or a layout.",
        [[8, 1]],
    )
    full_batch: bool | None = key("Each device gets the whole batch.", True)
    search_mode: SearchMode | None = key(
        "How `auto_parallel` finds strategies.", "sharding_propagation"
    )
    auto_parallel_search_mode: SearchMode | None = key(
        "The old name of `search_mode`.", "sharding_propagation"
    )
    sharding_propagation: bool | None = key("The old switch for that search mode.", True)
    gradients_mean: bool | None = key("Average gradients over replicas; don't sum them.", True)
    gradient_fp32_sync: bool | None = key("Reduce gradients in float32.", False)
    loss_repeated_mean: bool | None = key("Average over the replicas of the loss.", False)
    force_fp32_communication: bool | None = key("Run all reductions in float32.", True)
    parameter_broadcast: bool | None = key("Broadcast parameters before training.", True)
    enable_alltoall: bool | None = key("Let redistributions use AlltoAll.", True)
    enable_parallel_optimizer: bool | None = key("Split parameters over their replicas.", True)
    parallel_optimizer_config: ParallelOptimizerModel | None = key(
        "How the parallel optimizer splits.", {"parallel_optimizer_threshold": 0}
    )
    optimizer_weight_shard_size: int | None = key("Split parameters over this many ranks.", 2)
    optimizer_weight_shard_aggregated_save: bool | None = key("Gather parameters to save.", True)
    pipeline_stages: Annotated[Count, Field(lt=2**31)] | None = key("The number of stages.", 2)
    pipeline_segments: int | None = key("The number of segments of a folded pipeline.", 2)
    pipeline_config: PipelineModel | None = key(
        "The pipeline's schedule.", {"pipeline_interleave": True, "pipeline_scheduler": "1f1b"}
    )
    pipeline_result_broadcast: bool | None = key("Send the last stage's result to all.", True)
    auto_pipeline: bool | None = key("Let `auto_parallel` choose the number of stages.", True)
    grad_accumulation_step: int | None = key("MindSpore's old switch; see `micro_batches`.", 1)
    all_reduce_fusion_config: list[int] | None = key("Fuse AllReduce at these indices.", [8, 160])
    comm_fusion: CommFusionModel | None = key("The fusion of collectives.", {"openstate": False})
    communi_parallel_mode: (
        Literal["all_group_parallel", "same_server_group_parallel", "no_group_parallel"] | None
    ) = key("Which groups communicate at the same time.", "no_group_parallel")
    strategy_ckpt_config: CheckpointModel | None = key(_IGNORED, {"save_file": "strategy.ckpt"})
    strategy_ckpt_load_file: str | None = key(_IGNORED, "strategy.ckpt")
    strategy_ckpt_save_file: str | None = key(_IGNORED, "strategy.ckpt")
    group_ckpt_save_file: str | None = key(_IGNORED, "group.pb")
    dump_local_norm: bool | None = key("Add the local norm of each gradient to the graph.", True)
    dump_device_local_norm: bool | None = key("Add the device's local norm to the graph.", True)
    dump_local_norm_path: str | None = key(_IGNORED, "norms")


IGNORED_KEYS = [name for name, f in ParallelModel.model_fields.items() if f.description == _IGNORED]
