"""How many devices a Python test runs on, and a failure where a sharded net was given no count.

With no count the cluster has one device. `AutoParallel` then ignores every strategy, and the
other interfaces refuse every split, so neither a pass nor a refusal would say anything.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytest
from mindspore.parallel._auto_parallel_context import auto_parallel_context
from mindspore.parallel._utils import _clear_auto_parallel_context

from shardcase.engine.python_tests.find_strategies import first_split, noting_splits
from shardcase.program.model import AUTO_PARALLEL_MODES

_NO_COUNT = (
    "no device count was given, so this sharded net would be compiled for one device: {split}\n"
    "Run pytest with `--virtual-devices-count N`, or set RANK_SIZE, or call "
    "`set_auto_parallel_context(device_num=N)` before the net is built."
)


class Assumed(int):
    """A count that nobody gave. It stays marked through `device_num=get_group_size()`."""


@dataclass
class Launch:
    """What a launcher such as `msrun` would have told this process."""

    size: int
    rank: int


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


# Read now, because init() writes these variables.
launch = Launch(_number("RANK_SIZE") or Assumed(1), _number("RANK_ID"))
_context_count_is_assumed = False


def launch_with(count: int) -> None:
    launch.size = count
    os.environ["RANK_SIZE"] = str(count)


def note_device_num(count: int) -> None:
    """Call with each `device_num` that is set: MindSpore keeps only the plain number."""
    global _context_count_is_assumed
    _context_count_is_assumed = isinstance(count, Assumed)


def size_and_rank() -> tuple[int, int]:
    """The device count and rank: from the context, MindSpore's test hook, or else the launcher."""
    size, rank = launch.size, launch.rank
    if module := sys.modules.get("hccl_test.manage.api"):
        hook = module.Hccl()
        if hook.rank_size != 1 or hook.rank_id != 0 or vars(hook):  # a test has set it
            size, rank = hook.rank_size, hook.rank_id
    context = auto_parallel_context()
    if context.get_global_rank_is_set():
        rank = context.get_global_rank()
    if context.get_device_num_is_set():
        size = context.get_device_num()
        size = Assumed(size) if _context_count_is_assumed else size
    return type(size)(max(size, rank + 1)), rank


@contextmanager
def required_for(net: Any) -> Iterator[None]:
    """Around the compile of a Cell or a function: fail the test if it is sharded, with no count."""
    __tracebackhide__ = True
    context = auto_parallel_context()
    # An AutoParallel that sees one device sets the mode `stand_alone`.
    parallel = (
        context.get_parallel_mode() in AUTO_PARALLEL_MODES
        or context.get_auto_parallel_new_interface()
    )
    if not (parallel and isinstance(size_and_rank()[0], Assumed)):
        yield
        return
    if (stages := context.get_pipeline_stages()) > 1:
        _fail(net, f"it has {stages} pipeline stages")
    if split := first_split(net):
        _fail(net, split)
    with noting_splits() as splits:  # `construct` may call `shard` itself
        try:
            yield
        finally:
            if splits:
                _fail(net, splits[0])


def _fail(net: Any, split: str) -> None:
    """What pytest.fail raises is no Exception, so a test that expects a refusal can't catch it."""
    __tracebackhide__ = True
    _clear_auto_parallel_context(net)
    raise pytest.fail.Exception(_NO_COUNT.format(split=split), pytrace=False) from None
