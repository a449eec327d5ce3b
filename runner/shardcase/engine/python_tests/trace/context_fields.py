"""The context of a compile, as the fields of a program."""

import os
import tempfile
from typing import Any

import mindspore as ms
from mindspore.parallel._auto_parallel_context import auto_parallel_context
from mindspore.parallel._utils import _init_auto_parallel_context

from shardcase.engine.python_tests.trace import captured
from shardcase.engine.python_tests.trace.traced_layers import layout_of, mesh_of
from shardcase.engine.virtual.devices import cluster
from shardcase.program.model import AUTO_PARALLEL_MODES

# These settings name files, or say which interface was used. If one of them does matter, the
# comparison of the plans shows it.
_LEFT_OUT = {
    "auto_parallel_new_interface",
    "dump_local_norm_path",
    "global_rank",
    "group_ckpt_save_file",
    "init_param_in_compile",
    "strategy_ckpt_config",
    "strategy_ckpt_load_file",
    "strategy_ckpt_save_file",
}
_DATASET_KEYS = {"full_batch", "dataset_strategy"}  # `_dataset` reads them from the compiler
_DEFAULTS = {
    "auto_pipeline": False,
    "comm_fusion": {},
    "dump_device_local_norm": False,
    "dump_local_norm": False,
    "enable_alltoall": False,
    "enable_parallel_optimizer": False,
    "force_fp32_communication": False,
    "gradient_fp32_sync": True,
    "gradients_mean": False,
    "loss_repeated_mean": True,
    "parameter_broadcast": False,
    "pipeline_result_broadcast": False,
    "pipeline_segments": 1,
    "pipeline_stages": 1,
}


def read(net: Any) -> tuple[int, dict[str, Any]]:
    """The rank that is being compiled, and the context as keywords for `Program`."""
    _init_auto_parallel_context(net)  # an AutoParallel sets the context as it is compiled
    context, written = auto_parallel_context(), captured.parallel_settings()
    mode = context.get_parallel_mode()
    parallel = {"parallel_mode": mode, "device_num": written.get("device_num", cluster.size)}
    for name, value in written.items():
        name = "search_mode" if name == "auto_parallel_search_mode" else name
        is_default = name in _DEFAULTS and _DEFAULTS[name] == value
        if name not in _LEFT_OUT | _DATASET_KEYS and not is_default:
            parallel[name] = _frozen(value)
    if mode != "auto_parallel":
        parallel.pop("search_mode", None)
    if mode in AUTO_PARALLEL_MODES:
        parallel.update(_dataset(context))
    settings: dict[str, Any] = {"parallel": parallel, "speed_up": captured.speed_ups()}
    if mode == "auto_parallel":
        settings["search"] = captured.search_settings()
    os.chdir(tempfile.mkdtemp())  # the test may look at the files that a compile leaves
    ms.set_context(save_graphs=False)
    os.environ.pop("MS_DEV_SAVE_GRAPHS", None)
    return written.get("global_rank", cluster.rank), settings


def _dataset(context: Any) -> dict[str, Any]:
    """The dataset settings, read from the compiler: a later `full_batch` keeps a set strategy."""
    full_batch = context.get_full_batch()
    if layouts := getattr(context, "_dataset_layout", None):
        operands = [layout.to_dict() for layout in layouts]
        strategy: Any = {"mesh": mesh_of(operands[0]), "layout": layout_of(operands)}
    elif not (strategy := _frozen(context._context_handle.get_dataset_strategy())):
        return {"dataset_strategy": "full_batch" if full_batch else "data_parallel"}
    return {"dataset_strategy": strategy, **({"full_batch": True} if full_batch else {})}


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items() if item is not None}
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
