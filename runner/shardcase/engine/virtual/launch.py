"""Makes this process look like one that `msrun` has started, with no cluster behind it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

import mindspore as ms

from shardcase.engine.virtual import devices, host
from shardcase.engine.virtual.devices import DEVICES_PER_HOST, cluster
from shardcase.engine.virtual.patches import script_targets, targets


def launch_as(rank: int, device_num: int, soc: str = devices.DEFAULT_SOC) -> None:
    """The context is left as a new process has it: PyNative mode, and no parallel setting."""
    with without_warnings():
        _install()
        devices.become(rank, {"device_num": device_num}, soc)
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE)
    host.start()
    os.environ.update(_msrun_variables(rank, device_num))


def skip_hardware_calls() -> None:
    """Lets `init()` and a data sink succeed, and do nothing."""
    for target in targets.COMMUNICATION_SETUP:
        target.replace(_nothing)
    # Skip both the queue and the sending: to send to a queue that was never made segfaults.
    targets.START_DATA_SINK.replace(lambda **_: True)
    targets.SEND_DATA.replace(_nothing)
    # Otherwise this waits for the first row to be sent.
    targets.DATA_INFO.replace(
        lambda queue: (queue.children[0].output_types(), queue.children[0].output_shapes())
    )


@contextmanager
def without_warnings() -> Iterator[None]:
    """They are about deprecated calls that are ours, and not the user's."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def answer_for_the_cluster() -> None:
    """MindSpore's own CollectiveManager has no groups, and segfaults when it is asked for one."""
    manager = _collective_manager()
    for target in script_targets.COLLECTIVE_MANAGERS:
        target.replace(SimpleNamespace(get_instance=lambda: manager))


def _msrun_variables(rank: int, device_num: int) -> dict[str, str]:
    """Without `MS_ROLE` and `MS_SCHED_*`, which would make MindSpore look for a scheduler."""
    numbers = {
        "RANK_ID": rank,
        "RANK_SIZE": device_num,
        "DEVICE_ID": rank % DEVICES_PER_HOST,
        "MS_NODE_ID": rank,
        "MS_WORKER_NUM": device_num,
        "MS_LOCAL_WORKER": min(device_num, DEVICES_PER_HOST),
    }
    return {name: str(number) for name, number in numbers.items()}


@cache
def _install() -> None:
    devices.add_target("GPU")
    skip_hardware_calls()
    script_targets.JOIN_CLUSTER.replace(_nothing)
    script_targets.BIND_CORES.replace(_nothing)  # it would ask real cards for their cores
    script_targets.QUEUED_BATCHES.replace(lambda _queue: 1)  # `Model.build` waits for a batch
    for target in script_targets.KERNEL_SETTINGS:
        target.replace(SimpleNamespace(get_instance=_KernelSettings))
    answer_for_the_cluster()


class _KernelSettings:
    """Takes the settings for Ascend's kernels, which the front end never reads, and keeps none."""

    def __getattr__(self, _name: str) -> Any:
        return _nothing


def _collective_manager() -> SimpleNamespace:
    """MindSpore asks this object what its test hook for HCCL does not cover."""
    hccl = targets.HCCL.get()

    def members(group: str) -> list[int]:
        size = hccl.get_rank_size(group)
        return [hccl.get_world_rank_from_group_rank(group, index) for index in range(size)]

    def create_group(group: str, ranks: list[int], _options: Any = None) -> bool:
        cluster.create(group, ranks)
        return True

    def local_size(group: str) -> int:
        own_host = cluster.rank // DEVICES_PER_HOST
        return sum(rank // DEVICES_PER_HOST == own_host for rank in members(group))

    return SimpleNamespace(
        initialized=targets.COMMUNICATION_STARTED.get,
        create_group=create_group,
        destroy_group=lambda group: cluster.groups.pop(group, None),
        get_comm_name=lambda group: group,
        get_group_map=lambda: {name: list(ranks) for name, ranks in cluster.groups.items()},
        get_group_rank_from_world_rank=hccl.get_group_rank_from_world_rank,
        get_group_ranks=members,
        get_group_size=hccl.get_rank_size,
        get_local_group_size=local_size,
        get_local_rank_id=hccl.get_local_rank_id,
        get_rank_id=hccl.get_rank_id,
        get_world_rank_from_group_rank=hccl.get_world_rank_from_group_rank,
        remove_group_info=_nothing,
        wait_all_comm_init=lambda: True,
    )


def _nothing(*_args: Any, **_kwargs: Any) -> None:
    pass
