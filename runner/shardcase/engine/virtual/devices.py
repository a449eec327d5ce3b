"""Virtual devices: an Ascend target with no hardware behind it, for the real compiler to aim at."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mindspore as ms
from mindspore._c_expression import MSContext
from mindspore.communication import _comm_helper
from mindspore.parallel import _auto_parallel_context

from shardcase.engine.virtual.native import Libraries
from shardcase.engine.virtual.support import UnsupportedError, check_release

DEFAULT_SOC = "ascend910b"
DEVICES_PER_HOST = 8
_BACKENDS = {"Ascend": "hccl", "GPU": "nccl"}
_STOP_AFTER_FRONT_END = "MS_DEV_PRECOMPILE_ONLY"


@dataclass
class Cluster:
    """The devices that the compiler believes in, and which of them this process is."""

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
    """Call once in a process. Raises UnsupportedError, with nothing changed, if it can't work."""
    check_release(ms.__version__)
    if plugin_loaded():
        raise UnsupportedError(
            "MindSpore has loaded its Ascend plugin, and the virtual devices leave that alone. "
            "Run in a shell, or with a --python, that does not have CANN's libraries on its path."
        )
    for target in targets:
        add_target(target)
    _answer_python_queries()


def add_target(target: str) -> None:
    libraries = _libraries()
    libraries.register_target(target)
    libraries.register_groups(target, _BACKENDS[target], cluster)
    # A second target makes MindSpore replace its context object.
    ms.context._context()._context_handle = MSContext.get_instance()
    use_virtual_devices()


def use_virtual_devices(soc: str = DEFAULT_SOC) -> None:
    os.environ[_STOP_AFTER_FRONT_END] = "1"
    ms.set_context(mode=ms.GRAPH_MODE, device_target="Ascend")
    _libraries().set_soc(soc)  # left empty, it means the group rules of the old Ascend 910
    MSContext.get_instance().set_backend_policy("ge")  # as the real plugin does


def become(rank: int, parallel: Mapping[str, Any], soc: str = DEFAULT_SOC) -> None:
    """Be one rank of a fresh cluster. `parallel` has keywords of set_auto_parallel_context."""
    use_virtual_devices(soc)
    cluster.rank, cluster.size = rank, parallel.get("device_num", 1)
    cluster.groups.clear()
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(**{"device_num": 1, "global_rank": rank, **parallel})


def use_cpu() -> None:
    """Execute for real. A process that has run a kernel must not fork: its children hang."""
    os.environ.pop(_STOP_AFTER_FRONT_END, None)
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")


def executor() -> Any:
    """What compiles a Cell. It moved in 2.9."""
    api = sys.modules.get("mindspore.graph.api") or sys.modules["mindspore.common.api"]
    return api._cell_graph_executor


@cache
def _libraries() -> Libraries:
    return Libraries(Path(ms.__file__).parent / "lib")


def _answer_python_queries() -> None:
    """get_rank() and its kin ask a stand-in for HCCL when MindSpore's test flag is set."""
    _comm_helper.hccl = SimpleNamespace(
        get_rank_id=lambda group=None: cluster.members(group).index(cluster.rank),
        get_rank_size=lambda group=None: len(cluster.members(group)),
        get_local_rank_id=lambda group=None: cluster.rank % DEVICES_PER_HOST,
        create_group=lambda group, _size, ranks: cluster.create(group, ranks),
    )
    _comm_helper._HCCL_TEST_AVAILABLE = _auto_parallel_context._HCCL_TEST_AVAILABLE = True
    _comm_helper.GlobalComm.INITED = True
    # Under the policy `ge`, these two pass a fusion setting on to the HCCL library.
    _auto_parallel_context._set_fusion_strategy_by_idx = lambda _indices: None
    _auto_parallel_context._set_fusion_strategy_by_size = lambda _sizes: None
