"""Turns a fresh fork into one eager rank."""

import faulthandler
from collections.abc import Callable
from functools import partial, wraps
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import mindspore as ms
import numpy as np

from shardcase.engine.eager import (
    cluster_calls,
    detection,
    differentiable_collectives,
    in_place_collectives,
    kernels,
    rank_failures,
    routing,
    uncompiled,
)
from shardcase.engine.eager.kernels import device_calls
from shardcase.engine.eager.link import Link
from shardcase.engine.plan.code_lines import CallSite
from shardcase.engine.virtual import devices
from shardcase.engine.virtual.launch import launch_as
from shardcase.engine.virtual.patches import eager_targets

_NEVER_SEEDED = 0x80000000
"""The first word of numpy's random state, until it gets a number as its seed."""
_FIRST_SEED = 1 << 30
"""Of MindSpore's generator. The user's code is not likely to choose the same."""


def become_rank(
    rank: int, count: int, soc: str, pipe: Connection, name_of: Callable[[CallSite], str] = str
) -> Link:
    faulthandler.enable(2)
    link = Link(pipe, name_of)
    launch_as(rank, count, soc)
    devices.use_few_kernel_threads()
    cluster_calls.install()
    kernels.install()
    device_calls.leave_empty_tensors_unwritten()
    _draw_own_random_numbers(rank)
    for name, rule in (
        in_place_collectives.RULES | differentiable_collectives.FUNCTION_RULES
    ).items():
        routing.rules[name] = routing.Rule(_on_link(rule, link))
    for name, rule in differentiable_collectives.PRIMITIVE_RULES.items():
        routing.rules[name] = routing.Rule(_on_link(rule, link), takes_primitive=True)
    detection.on_unanswered_collective(_lack)
    eager_targets.SYNCHRONIZE.replace(link.wait)
    uncompiled.install()
    routing.error_watchers.append(rank_failures.note_obstacle)
    return link


def _on_link(rule: Callable[..., Any], link: Link) -> Callable[..., Any]:
    @wraps(linked := partial(rule, link))  # routing reads its signature
    def run(*operands: Any) -> Any:
        link.wait_for_operands(operands)
        return linked(*operands)

    return run


def _draw_own_random_numbers(rank: int) -> None:
    """Forks would all draw the same numbers, and so hide a missing broadcast of initial weights.

    A seed that a conftest.py has set stays, as it does under `msrun`.
    """
    state: Any = np.random.get_state()
    if state[1][0] == _NEVER_SEEDED:
        np.random.seed((rank, 1))
    if not eager_targets.GENERATOR_ATTRIBUTES.get()["manual_seed"]:
        ms.manual_seed(_FIRST_SEED + rank)


def _lack(name: str) -> NoReturn:
    raise NotImplementedError(f"the eager ranks lack the collective {name}")
