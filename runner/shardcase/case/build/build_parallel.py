"""`parallel`, as the worker hands it to MindSpore, and the ranks to compile."""

from typing import Any

from shardcase.case import limits
from shardcase.case.build.build_sharding import layout, strategy
from shardcase.case.findings import UNKNOWN, Findings
from shardcase.case.grammar.base import StrictModel
from shardcase.case.grammar.parallel_keys import IGNORED_KEYS, ParallelModel
from shardcase.problem import Keys
from shardcase.program.model import AUTO_PARALLEL_MODES
from shardcase.program.search_modes import SEARCH_KEYS

_PIPELINE_KEYS = ("pipeline_config", "pipeline_result_broadcast")


def build_parallel(
    model: ParallelModel | None, written: Any, mesh: dict[str, int], findings: Findings
) -> dict[str, Any]:
    """The settings that the case writes, and the default `dataset_strategy`."""
    if model is None:
        return {}
    settings: dict[str, Any] = _plain(model)
    settings.pop("global_rank", None)
    for name in IGNORED_KEYS:
        if settings.pop(name, None):
            message = f"`{name}` has no effect: a run reads and writes no such file"
            findings.warn(("parallel", name), message, "remove it")
    if model.pipeline_config is not None:  # MindSpore wants both keys
        if model.pipeline_config.virtual_pipeline_model_parallel_size is not None:
            name = "virtual_pipeline_model_parallel_size"
            message = f"`{name}` has no effect: the layers' `stage` decides the chunks"
            findings.warn(("parallel", "pipeline_config", name), message, "remove it")
        settings["pipeline_config"] = model.pipeline_config.model_dump(
            include={"pipeline_interleave", "pipeline_scheduler"}
        )
    if isinstance(model.dataset_strategy, list):
        settings["dataset_strategy"] = _dataset_strategy(model.dataset_strategy, mesh, findings)
    if model.parallel_mode in AUTO_PARALLEL_MODES:
        if model.full_batch is None:
            settings.setdefault("dataset_strategy", "full_batch")
    elif model.full_batch and written.get("parallel_mode") not in (None, model.parallel_mode):
        del settings["full_batch"]  # MindFormers' files, which spell modes so, always set it
        message = f"`full_batch` has no effect in `{model.parallel_mode}` mode"
        findings.warn(("parallel", "full_batch"), message, "remove it")
    _warn_of_settings_without_effect(model, findings)
    return settings


def default_ranks(model: ParallelModel | None, findings: Findings) -> list[int]:
    if model is None:
        return [0]
    devices, keys = model.device_num or 1, ("parallel", "global_rank")
    ranks: range | list[int]
    if model.global_rank is None:
        stages = min(model.pipeline_stages or 1, devices)
        ranks, keys = range(0, devices, devices // stages)[:stages], ("parallel", "pipeline_stages")
    elif model.global_rank == "all":
        ranks = range(devices)
    else:
        ranks = model.global_rank if isinstance(model.global_rank, list) else [model.global_rank]
        if not ranks:
            findings.error(keys, "`global_rank` lists no rank", "name one, or remove the key")
        for index, rank in enumerate(ranks):
            check_rank(rank, devices, (*keys, index), findings)
    if len(ranks) > limits.RANKS:
        message = f"{len(ranks):,} ranks are more than the limit of {limits.RANKS:,} for one case"
        findings.error(keys, message, "list the ranks of interest under `global_rank`")
        return [0]
    return list(ranks)


def check_rank(
    rank: int, devices: int, keys: Keys, findings: Findings, at_key: bool = False
) -> None:
    if rank >= devices and findings.intact(("parallel", "device_num")):
        message = f"there is no rank {rank}: `device_num` is {devices}"
        findings.error(keys, message, f"ranks count from 0 to {devices - 1}", at_key=at_key)


def _plain(value: Any) -> Any:
    """Plain data in the models' order, so that the order in the file does not change a program."""
    if isinstance(value, StrictModel):
        return {name: _plain(item) for name, item in vars(value).items() if item is not None}
    return tuple(map(_plain, value)) if isinstance(value, list) else value


def _dataset_strategy(operands: list[list[Any]], mesh: dict[str, int], findings: Findings) -> Any:
    entries = [entry for operand in operands for entry in operand if entry is not UNKNOWN]
    if all(type(entry) is int for entry in entries):
        return strategy(operands)
    keys = ("parallel", "dataset_strategy")
    return {"mesh": mesh, "layout": layout(operands, [mesh] * len(operands), keys, findings)}


def _warn_of_settings_without_effect(model: ParallelModel, findings: Findings) -> None:
    def warn(names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if getattr(model, name):
                findings.warn(("parallel", name), f"`{name}` has no effect {reason}", "remove it")

    mode = model.parallel_mode or "stand_alone"
    if mode != "auto_parallel":
        warn(SEARCH_KEYS, f"in `{mode}` mode, only in `auto_parallel`")
    if mode not in AUTO_PARALLEL_MODES:
        warn(("enable_alltoall",), f"in `{mode}` mode")
    if not model.enable_parallel_optimizer:
        warn(("parallel_optimizer_config",), "without `enable_parallel_optimizer: true`")
    if (model.pipeline_stages or 1) == 1:
        warn(_PIPELINE_KEYS, "without `pipeline_stages`")
    if model.device_num is None and mode != "stand_alone":
        message = f"`{mode}` mode has no effect on one device: `device_num` is not set"
        findings.warn(("parallel", "parallel_mode"), message, "add `device_num: 8`")
