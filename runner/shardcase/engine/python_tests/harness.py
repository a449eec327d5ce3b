"""What unchanged Python tests need of the virtual devices, beyond what a case needs.

Only calls that would reach hardware are answered here. A run still has no result: it gives None.
"""

import gc
import logging
import os
import sys
from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

import mindspore as ms
from mindspore._c_expression import GraphExecutor_, JitExecutor_, ms_ctx_param
from mindspore.communication import _comm_helper, management
from mindspore.dataset.engine.datasets import TransferDataset, _ToDevice
from mindspore.parallel import _auto_parallel_context
from mindspore.parallel._auto_parallel_context import auto_parallel_context

from shardcase.engine.python_tests import device_count
from shardcase.engine.python_tests.compile_errors import keeping_the_log
from shardcase.engine.python_tests.find_strategies import note_dropped_shard
from shardcase.engine.virtual import devices
from shardcase.engine.virtual.devices import DEVICES_PER_HOST, cluster

TARGETS = ("Ascend", "GPU")
_DUMP_FOLDER = "MS_DEV_SAVE_GRAPHS_PATH"


def attach(soc: str, count: int | None) -> bool:
    """Set up a process that has no virtual devices yet. False if it has real ones."""
    if devices.plugin_loaded():
        return False
    logging.disable(logging.WARNING)  # about deprecated calls that are ours, not the user's
    try:
        devices.attach(TARGETS)
        devices.use_virtual_devices(soc)
    finally:
        logging.disable(logging.NOTSET)
    if count:
        device_count.launch_with(count)
    install()
    return True


def install() -> None:
    """Call once in a process, after `devices.attach`."""
    _follow_the_context()
    _watch_compiles()
    _dump_by_rank()
    _skip_communication_setup()
    _skip_data_sink()
    gc.freeze()  # each compile calls gc.collect(), which then has little to look at


def executor_module() -> Any:
    return sys.modules[type(devices.executor()).__module__]


def _follow_the_context() -> None:
    """The cluster is as large as `device_num` says, and this process is its `global_rank`."""
    context = type(auto_parallel_context())
    set_device_num = context.set_device_num

    def set_and_note(self: Any, device_num: int) -> None:
        set_device_num(self, device_num)
        device_count.note_device_num(device_num)

    context.set_device_num = set_and_note
    _on_change(_resize, "device_num", "global_rank")
    _comm_helper.hccl = SimpleNamespace(
        get_rank_id=lambda group=None: _members(group).index(cluster.rank),
        get_rank_size=_size,
        get_local_rank_id=lambda group=None: _members(None).index(cluster.rank) % DEVICES_PER_HOST,
        get_world_rank_from_group_rank=lambda group, rank: _members(group)[rank],
        get_group_rank_from_world_rank=lambda rank, group: _members(group).index(rank),
        # MindSpore destroys a group by calling this with the name alone.
        create_group=lambda group, _size=0, ranks=(): cluster.create(group, ranks),
    )
    _resize()


def _on_change(after: Callable[[], None], *keywords: str) -> None:
    """Call `after` whenever one of these keywords of the parallel context may have changed."""
    context = auto_parallel_context()
    for name in ("reset", *(f"set_{keyword}" for keyword in keywords)):
        setattr(type(context), name, _then(after, getattr(type(context), name)))
    for keyword in keywords:  # this table holds methods that were bound at import
        setter = getattr(context, f"set_{keyword}")
        _auto_parallel_context._set_auto_parallel_context_func_map[keyword] = setter


def _then(after: Callable[[], None], method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> None:
        method(*args, **kwargs)
        after()

    return call


def _members(group: str | None) -> Any:
    _resize()
    return cluster.members(group)


def _size(group: str | None = None) -> int:
    members = _members(group)
    if group in cluster.groups:
        return len(members)
    if isinstance(cluster.size, device_count.Assumed):
        note_dropped_shard()
    return cluster.size


def _resize() -> None:
    cluster.size, cluster.rank = device_count.size_and_rank()


def _watch_compiles() -> None:
    """Cells and `jit` functions all end here, after an AutoParallel has set the context."""

    def watched(compile_: Callable[..., Any]) -> Callable[..., Any]:
        def call(executor: Any, net: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            _resize()
            with device_count.required_for(net), keeping_the_log():
                return compile_(executor, net, *args, **kwargs)

        return call

    for executor in (GraphExecutor_, JitExecutor_):
        executor.compile = watched(executor.compile)


def _dump_by_rank() -> None:
    """A process of a cluster dumps its graphs into `<save_graphs_path>/rank_N`."""
    if os.environ.get(_DUMP_FOLDER):
        return

    def choose_folder() -> None:
        if auto_parallel_context().get_parallel_mode() == "stand_alone":
            os.environ.pop(_DUMP_FOLDER, None)
        else:
            path = ms.context._context().get_param(ms_ctx_param.save_graphs_path)
            os.environ[_DUMP_FOLDER] = f"{path or '.'}/rank_{device_count.launch.rank}"

    _on_change(choose_folder, "parallel_mode")
    setters = ms.context._context().setters
    setters["save_graphs_path"] = _then(choose_folder, setters["save_graphs_path"])


def _skip_communication_setup() -> None:
    for name in ("init_hccl", "finalize_hccl", "_check_hccl", "_check_parallel_envs"):
        setattr(management, name, _nothing)


def _skip_data_sink() -> None:
    """Both halves: a dataset that sends to a queue which was never made segfaults."""
    executor_module().init_exec_dataset = lambda **_: True
    _ToDevice.send = _nothing
    # Otherwise this waits for the first row to be sent.
    TransferDataset.get_data_info = lambda queue: (
        queue.children[0].output_types(),
        queue.children[0].output_shapes(),
    )


def _nothing(*_args: Any, **_kwargs: Any) -> None:
    pass
