"""Watches a test that runs alone for signs that it is written for eager ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import mindspore as ms
import pytest

from shardcase.engine.eager import detection
from shardcase.engine.virtual.devices import cluster
from shardcase.engine.virtual.patches import targets
from shardcase.program.model import AUTO_PARALLEL_MODES

SIGN_WATCHER = "shardcase-signs"
_ONLY_IN_TESTS = (
    "a collective in PyNative mode needs eager ranks. A test gets them under "
    "`--virtual-devices-count N` without `--virtual-devices-no-fork`; an import does not"
)


@dataclass
class Signs:
    """What a test has done while it ran alone."""

    communicated: bool = False
    knows_the_cluster: bool = False
    """Whether it, or its file, has joined the cluster. Other ranks may then communicate."""
    compiled: bool = False
    compiled_in_parallel: bool = False
    raised: bool = False
    """Whether it has failed with something other than an assertion."""

    def suggest_ranks(self, failed: bool) -> bool:
        """An eager test may fail on the virtual devices before it gets to its first collective."""
        may_be_ours = self.raised or self.compiled
        if self.communicated or (self.knows_the_cluster and not self.compiled):
            return True
        return failed and may_be_ours and not self.compiled_in_parallel


class SignWatcher:
    """A plugin for the process in which tests run alone."""

    def __init__(self) -> None:
        self.signs = Signs()
        self._knows_the_cluster = False
        for target in (targets.COMMUNICATION_SETUP[0], targets.HCCL.function_at("get_rank_id", 1)):
            target.wrap(self._noting_the_cluster)
        detection.on_collective(self._on_collective)
        for target in targets.NATIVE_COMPILES:
            target.wrap(self._noting_compiles)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self.signs = Signs()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self.signs.knows_the_cluster = self._knows_the_cluster or bool(cluster.groups)
        if call.excinfo and call.excinfo.errisinstance(Exception):
            self.signs.raised |= not call.excinfo.errisinstance(AssertionError)

    def _on_collective(self) -> NoReturn:
        __tracebackhide__ = True
        self.signs.communicated = True
        pytest.fail(_ONLY_IN_TESTS)

    def _noting_the_cluster(self, ask: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            self._knows_the_cluster = True
            return ask(*args)

        return call

    def _noting_compiles(self, compile_: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            self.signs.compiled = True
            mode = ms.get_auto_parallel_context("parallel_mode")
            self.signs.compiled_in_parallel |= mode in AUTO_PARALLEL_MODES
            return compile_(*args, **kwargs)

        return call
