"""Virtual devices: an Ascend target with no hardware behind it, which the real compiler accepts."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace
from typing import Any

import mindspore as ms
from mindspore._c_expression import MSContext

from shardcase.engine.virtual.native import Libraries, start_sleeping_kernel_threads
from shardcase.engine.virtual.patches.targets import (
    COMMUNICATION_STARTED,
    CONTEXT_HANDLE,
    EXECUTOR,
    FUSION_SETTERS,
    HCCL,
    HCCL_TEST_FLAG,
)
from shardcase.engine.virtual.support import UnsupportedError, check_release

DEFAULT_SOC = "ascend910b"
DEVICES_PER_HOST = 8
_BACKENDS = {"Ascend": "hccl", "GPU": "nccl"}
_STOP_AFTER_FRONT_END = "MS_DEV_PRECOMPILE_ONLY"


@dataclass
class Cluster:
    """The devices that the compiler is told about, and which of them this process is."""

    size: int = 1
    rank: int = 0
    groups: dict[str, Sequence[int]] = field(default_factory=dict)

    def create(self, group: str, ranks: Sequence[int]) -> None:
        self.groups[group] = tuple(ranks)

    def members(self, group: str | None) -> Sequence[int]:
        if group in self.groups:
            return self.groups[group]
        if group is None or group.endswith("_world_group"):
            return range(self.size)
        raise ValueError(f"the communication group {group!r} was never created")


cluster = Cluster()


def plugin_loaded() -> bool:
    return bool(MSContext.get_instance().is_ascend_plugin_loaded())


def attach(targets: Sequence[str] = ("Ascend",)) -> None:
    """Set up the virtual devices, once in a process. Raises UnsupportedError if they can't work."""
    check_release(ms.__version__)
    if plugin_loaded():
        raise UnsupportedError(
            "MindSpore has loaded its Ascend plugin, so the devices can't be virtual. shardcase "
            "hides CANN through LD_LIBRARY_PATH, and something has loaded CANN all the same. "
            "Take CANN's libraries out of LD_PRELOAD. If --python names a script that sets up "
            "CANN, name the Python program itself."
        )
    for target in targets:
        add_target(target)
    answer_group_queries(cluster.members, lambda group=None: len(cluster.members(group)))
    COMMUNICATION_STARTED.replace(True)
    # Under the policy `ge`, these pass a fusion setting on to the HCCL library.
    for setter in FUSION_SETTERS:
        setter.replace(lambda _setting: None)


@cache
def add_target(target: str) -> None:
    libraries = _libraries()
    libraries.register_target(target)
    libraries.register_groups(target, _BACKENDS[target], cluster)
    # A second target makes MindSpore replace its context object.
    CONTEXT_HANDLE.replace(MSContext.get_instance())
    use_virtual_devices()


def use_virtual_devices(soc: str = DEFAULT_SOC) -> None:
    stop_after_front_end()
    ms.set_context(mode=ms.GRAPH_MODE, device_target="Ascend")
    _libraries().set_soc(soc)  # without a chip, the old Ascend 910's rules for groups apply
    MSContext.get_instance().set_backend_policy("ge")  # as the real plugin does


def stop_after_front_end() -> None:
    """A compile then ends with the final graph, and a call of that graph gives None."""
    os.environ[_STOP_AFTER_FRONT_END] = "1"


def become(rank: int, parallel: Mapping[str, Any], soc: str = DEFAULT_SOC) -> None:
    """Act as one rank of a new cluster. `parallel` has keywords of set_auto_parallel_context."""
    use_virtual_devices(soc)
    cluster.rank, cluster.size = rank, parallel.get("device_num", 1)
    cluster.groups.clear()
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(**{"device_num": 1, "global_rank": rank, **parallel})


def use_cpu() -> None:
    """Run kernels on the CPU. A process that has run a kernel must not fork: children hang."""
    os.environ.pop(_STOP_AFTER_FRONT_END, None)
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")
    use_few_kernel_threads()


@cache
def use_few_kernel_threads() -> None:
    """Call it before the first kernel, so that idle threads leave the cores to other workers."""
    with suppress(UnsupportedError):  # without it, kernels only use more time
        start_sleeping_kernel_threads()


def executor() -> Any:
    """MindSpore's object that compiles a Cell."""
    return EXECUTOR.get()


def answer_group_queries(
    members: Callable[[str | None], Sequence[int]], size: Callable[..., int]
) -> None:
    """Make get_rank() and similar functions ask us and not HCCL, through MindSpore's test hook."""
    answers = SimpleNamespace(
        get_rank_id=lambda group=None: members(group).index(cluster.rank),
        get_rank_size=size,
        get_local_rank_id=lambda group=None: members(None).index(cluster.rank) % DEVICES_PER_HOST,
        get_world_rank_from_group_rank=lambda group, rank: members(group)[rank],
        get_group_rank_from_world_rank=lambda rank, group: members(group).index(rank),
        # MindSpore destroys a group by calling this with the name alone.
        create_group=lambda group, _size=0, ranks=(): cluster.create(group, ranks),
    )
    HCCL_TEST_FLAG.replace(True)
    HCCL.replace(answers)


@cache
def _libraries() -> Libraries:
    return Libraries()
