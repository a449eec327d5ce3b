"""The pytest plugin. Every pytest run loads this file, so it does nothing without our flags.

It must load under any pytest, also one that is too old for those flags.
"""

from __future__ import annotations

import argparse
import sys
from weakref import WeakKeyDictionary

import pytest

_OLDEST_PYTEST = 7
_is_virtual: WeakKeyDictionary[pytest.Config, bool] = WeakKeyDictionary()
"""False where real devices were found, and left alone."""

_CASE_FLAGS = {
    "numerics": "Compare every case's numbers with one device.",
    "strict": "Turn a case's warnings into failures.",
    "allow-import": "Let `import` layers run your code.",
    "no-cache": "Neither read nor write shardcase's cache.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shardcase")
    group.addoption("--shardcase", action="store_true", help="Collect YAML case files as tests.")
    for name, text in _CASE_FLAGS.items():
        group.addoption(f"--shardcase-{name}", action="store_true", help=text)
    group.addoption(
        "--shardcase-timeout",
        type=float,
        metavar="SECONDS",
        help="For a case that has no `timeout` of its own.",
    )
    group.addoption(
        "--shardcase-python", metavar="EXE", help="Run the cases with this Python's MindSpore."
    )
    group.addoption(
        "--virtual-devices",
        action="store_true",
        help="Compile MindSpore parallel tests on virtual devices. Their graphs are not executed.",
    )
    group.addoption(
        "--virtual-devices-count",
        type=int,
        metavar="N",
        help="The number of devices, for tests that set no `device_num`, and of the ranks for a "
        "test that communicates in PyNative mode (default: RANK_SIZE).",
    )
    group.addoption(
        "--virtual-devices-soc",
        default="ascend910b",
        metavar="SOC",
        help="The chip whose rules the compiler applies (default: ascend910b).",
    )
    group.addoption(
        "--virtual-devices-timeout",
        type=float,
        default=300,
        metavar="SECONDS",
        help="Fail a test, or the import of a test file, after this long (default: 300).",
    )
    group.addoption(
        "--virtual-devices-memory-limit",
        default="8G",
        metavar="SIZE",
        help="Fail a test whose eager ranks need more than this together (default: 8G).",
    )
    group.addoption(
        "--virtual-devices-no-fork",
        action="store_true",
        help="Run the tests in pytest's own process, for a debugger or coverage. "
        "A crash or a hang then ends the whole run.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may select the Ascend target as it is imported.
    if getattr(early_config.known_args_namespace, "virtual_devices", False):
        _attach_devices(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.virtual_devices:
        _attach_devices(config, config.option)
        _isolate_test_files(config)
    elif config.option.virtual_devices_count is not None:
        raise pytest.UsageError("--virtual-devices-count needs --virtual-devices")
    if config.option.shardcase:
        _check_pytest("--shardcase")
        from shardcase.pytest_plugin.cases import CasePlugin

        config.pluginmanager.register(CasePlugin(config), "shardcase-cases")


def pytest_report_header(config: pytest.Config) -> str | None:
    if config not in _is_virtual:
        return None
    version = sys.modules["mindspore"].__version__
    if _is_virtual[config]:
        return (
            f"shardcase: MindSpore {version} on virtual devices, which compile and do not execute\n"
            f"shardcase: {_device_count(config)}"
        )
    return f"shardcase: MindSpore {version} has its Ascend plugin, so no device is virtual"


def _check_pytest(flag: str) -> None:
    if not hasattr(pytest, "StashKey"):  # it came with that release
        raise pytest.UsageError(
            f"{flag} needs pytest {_OLDEST_PYTEST} or newer, and this is {pytest.__version__}. "
            "Run: pip install --upgrade pytest"
        )


def _device_count(config: pytest.Config) -> str:
    from shardcase.engine.python_tests.device_count import Assumed, launch

    if isinstance(launch.size, Assumed):
        return "device count: not given, so a sharded test must set `device_num`"
    source = "--virtual-devices-count" if config.option.virtual_devices_count else "RANK_SIZE"
    return f"device count: {launch.size} (from {source}), unless a test sets `device_num`"


def _attach_devices(config: pytest.Config, option: argparse.Namespace) -> None:
    if config in _is_virtual:
        return
    _check_pytest("--virtual-devices")
    count = option.virtual_devices_count
    if count is not None and count < 1:
        raise pytest.UsageError("--virtual-devices-count needs a number of devices above 0")
    from shardcase.engine.process.installation import find_mindspore
    from shardcase.engine.virtual.support import UnsupportedError, is_untried

    try:
        _, version = find_mindspore()
        if is_untried(version):
            from shardcase.run import Options, Session

            Session(Options(jobs=1, cache=None)).close()  # it proves the release in a worker
        from shardcase.engine.python_tests import harness
        from shardcase.engine.python_tests.missing_results import MissingResults

        _is_virtual[config] = harness.attach(option.virtual_devices_soc.lower(), count)
        if _is_virtual[config]:
            config.pluginmanager.register(MissingResults())
    except UnsupportedError as error:
        raise pytest.UsageError(f"--virtual-devices: {error}") from None


def _isolate_test_files(config: pytest.Config) -> None:
    from shardcase.engine.python_tests.device_count import Assumed, launch
    from shardcase.engine.python_tests.eager_signs import SIGN_WATCHER, SignWatcher
    from shardcase.engine.python_tests.eager_tests import RankSettings
    from shardcase.engine.python_tests.isolation import Isolation
    from shardcase.protocol.hardware import size_in_bytes

    option = config.option
    if not option.virtual_devices_timeout > 0:
        raise pytest.UsageError("--virtual-devices-timeout needs a number of seconds above 0")
    try:
        memory = size_in_bytes(option.virtual_devices_memory_limit)
    except ValueError:
        raise pytest.UsageError("--virtual-devices-memory-limit needs a size such as 8G") from None
    if not _is_virtual[config]:  # real devices do not survive a fork
        return
    config.pluginmanager.import_plugin("shardcase.pytest_plugin.refusals")
    option.continue_on_collection_errors = True
    debugging = getattr(option, "usepdb", False) or getattr(option, "trace", False)
    config.pluginmanager.register(SignWatcher(), SIGN_WATCHER)
    if not (option.virtual_devices_no_fork or debugging):
        settings = RankSettings(launch.size, option.virtual_devices_soc.lower(), memory)
        ranks = None if isinstance(launch.size, Assumed) else settings
        config.pluginmanager.register(Isolation(option.virtual_devices_timeout, ranks=ranks))
