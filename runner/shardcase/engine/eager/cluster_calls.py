"""Answers what PyNative code asks of a cluster, beyond what a script in graph mode asks."""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import mindspore.mint.distributed  # noqa: F401 - its names are patched

from shardcase.engine.virtual.devices import DEVICES_PER_HOST, cluster
from shardcase.engine.virtual.patches import eager_targets, script_targets, targets

_ABOUT_OWN_GROUPS = ("get_rank_id", "get_rank_size", "get_group_size", "get_group_ranks")


class _Store:
    """Takes the place of the TCP store, which would open a port."""

    def __init__(self, *_settings: Any) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        raise NotImplementedError(f"the virtual ranks have no TCP store, so `{name}` can't work")


@cache
def install() -> None:
    """Call it after `launch_as`."""
    manager = script_targets.COLLECTIVE_MANAGERS[0].get()
    for answers in (targets.HCCL.get(), manager.get_instance()):
        for name in vars(answers).keys() & _ABOUT_OWN_GROUPS:
            setattr(answers, name, _for_members(getattr(answers, name)))
    eager_targets.COUNT_DEVICES.replace(lambda: min(cluster.size, DEVICES_PER_HOST))
    replacements = {"CollectiveManager": manager, "TCPStoreClient": _Store}
    for name, target in eager_targets.cluster_calls():
        target.replace(replacements.get(name, lambda *_: None))


def own_group(group: str | None) -> tuple[int, ...]:
    """The ranks of a group. Like MindSpore, it raises RuntimeError unless this rank is in it."""
    try:
        members = tuple(cluster.members(group))
    except ValueError as error:
        raise ClusterError(*error.args) from None
    if cluster.rank not in members:
        raise ClusterError(f"rank {cluster.rank} is not in the group {group!r}, {list(members)}")
    if outside := [rank for rank in members if not 0 <= rank < cluster.size]:
        raise ClusterError(
            f"the group {group!r} has rank {outside[0]}, and there are only {cluster.size} ranks"
        )
    return members


class ClusterError(RuntimeError):
    """The user's code asks for what a real cluster would refuse too."""


def _for_members(query: Callable[..., Any]) -> Callable[..., Any]:
    def ask(group: str | None = None) -> Any:
        own_group(group)
        return query(group)

    return ask
