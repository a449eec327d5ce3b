"""A MindFormers config for one device that takes the same step.

MindFormers writes its parallel layers for one rank, with their collectives. So unlike a script, the
code must be told that there is one device.
"""

from dataclasses import replace
from typing import Any

from shardcase.case.case import Case
from shardcase.case.mindformers.settings import MODEL, PARALLEL_SIZES, ConfigValues
from shardcase.program.user_code import MindFormersConfig

# These say where or when a value is computed, and may name stages. Only written ones are changed.
_ON_ONE_DEVICE: dict[str, Any] = {
    **{f"parallel_config.{name}": 1 for name in (*PARALLEL_SIZES, "expert_parallel")},
    "parallel_config.micro_batch_num": 1,
    "parallel_config.use_seq_parallel": False,
    "parallel.enable_parallel_optimizer": False,
    "parallel.pipeline_config.pipeline_interleave": False,
    "parallel.pipeline_config.pipeline_scheduler": "1f1b",
    "recompute_config.recompute": False,
    "recompute_config.select_recompute": False,
    "recompute_config.select_comm_recompute": False,
    f"{MODEL}.offset": 0,
    f"{MODEL}.pp_interleave_num": 1,
}
_EXPERT_COUNTS = ("n_routed_experts", "num_experts", "num_moe_experts")


def unsharded_config(case: Case) -> MindFormersConfig:
    assert isinstance(case.code, MindFormersConfig)
    values = ConfigValues.of_case(case)
    changes = {path: new for path, new in _ON_ONE_DEVICE.items() if values.get(path, new) != new}
    batch = values.get("runner_config.batch_size", 1) * values.size("data_parallel")
    changes["runner_config.batch_size"] = batch
    changes["runner_config.gradient_accumulation_steps"] = values.micro_batches
    if isinstance(splits := values.get("parallel.dataset_strategy"), list | tuple):
        changes["parallel.dataset_strategy"] = [[1] * len(entry) for entry in splits]
    kept = {path: value for path, value in case.code.overrides.items() if path not in changes}
    return replace(case.code, overrides=kept | changes)


def has_experts(case: Case) -> bool:
    values = ConfigValues.of_case(case)
    counts = [*map(values.model_value, _EXPERT_COUNTS), values.get("moe_config.expert_num")]
    return any(isinstance(count, int) and count > 1 for count in counts)
