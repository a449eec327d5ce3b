"""What unchanged Python tests need of the virtual devices, beyond what a case needs.

Only calls that would reach hardware are answered here. A run still has no result: it gives None.
"""

import gc
import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import mindspore as ms
from mindspore._c_expression import ms_ctx_param
from mindspore.parallel._auto_parallel_context import auto_parallel_context

from shardcase.engine.python_tests import device_count
from shardcase.engine.python_tests.compile_errors import keeping_the_log
from shardcase.engine.python_tests.find_strategies import note_dropped_shard
from shardcase.engine.virtual import devices, host, launch
from shardcase.engine.virtual.devices import cluster
from shardcase.engine.virtual.patches import targets

_DEVICE_TARGETS = ("Ascend", "GPU")
_DUMP_FOLDER = "MS_DEV_SAVE_GRAPHS_PATH"


def attach(soc: str, count: int | None) -> bool:
    """Set up a process that has no virtual devices yet. False if it has real ones."""
    if devices.plugin_loaded():
        return False
    with launch.without_warnings():
        devices.attach(_DEVICE_TARGETS)
        devices.use_virtual_devices(soc)
    if count:
        device_count.launch_with(count)
    install()
    return True


def install() -> None:
    """Call once in a process, after `devices.attach`."""
    _follow_the_context()
    host.start()
    for target in targets.NATIVE_COMPILES:
        target.wrap(_watched)
    _dump_by_rank()
    launch.skip_hardware_calls()
    launch.answer_for_the_cluster()
    gc.freeze()  # each compile calls gc.collect(), which then has little to look at


def _follow_the_context() -> None:
    """The cluster is as large as `device_num` says, and this process is its `global_rank`."""
    set_device_num = targets.PARALLEL_SETTERS["device_num"].get()

    def set_and_note(self: Any, device_num: int) -> None:
        set_device_num(self, device_num)
        device_count.note_device_num(device_num)

    targets.PARALLEL_SETTERS["device_num"].replace(set_and_note)
    _on_change(_resize, "device_num", "global_rank")
    devices.answer_group_queries(_members, _size)
    _resize()


def _on_change(after: Callable[[], None], *keywords: str) -> None:
    """Call `after` whenever one of these keywords of the parallel context may have changed."""
    targets.PARALLEL_RESET.wrap(partial(_followed_by, after))
    for keyword in keywords:
        targets.PARALLEL_SETTERS[keyword].wrap(partial(_followed_by, after))
        # This table holds methods that were bound at import, so it needs the new ones.
        setter = getattr(auto_parallel_context(), f"set_{keyword}")
        targets.PARALLEL_SETTER_TABLE.function_at(keyword, arguments=1).replace(setter)


def _followed_by(after: Callable[[], None], method: Callable[..., None]) -> Callable[..., None]:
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


def _watched(compile_: Callable[..., Any]) -> Callable[..., Any]:
    """Cells and `jit` functions all end here, after an AutoParallel has set the context."""

    def call(executor: Any, net: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        _resize()
        with device_count.required_for(net), keeping_the_log():
            return compile_(executor, net, *args, **kwargs)

    return call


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
    targets.SET_DUMP_PATH.wrap(partial(_followed_by, choose_folder))
