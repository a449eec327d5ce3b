"""Runs one file under pytest in this worker, and catches every compile of each of its tests."""

import inspect
import math
import os
import re
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pytest

from shardcase.engine.errors import out_of_memory
from shardcase.engine.plan.mindir import input_names
from shardcase.engine.plan.read_plan import final_graph
from shardcase.engine.python_tests import harness
from shardcase.engine.python_tests.isolation import Fork, Isolation, LostError
from shardcase.engine.python_tests.trace import captured, traced_step
from shardcase.engine.python_tests.trace.assertions import AssertionWatcher
from shardcase.engine.python_tests.trace.claims import CompiledNet
from shardcase.engine.python_tests.trace.fingerprint import fingerprint
from shardcase.engine.python_tests.trace.traced_nodes import UntraceableError
from shardcase.engine.virtual import devices
from shardcase.engine.virtual.patches import targets
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.graph.nodes import Model
from shardcase.program.model import Program, Tensor
from shardcase.protocol import decode, encode
from shardcase.protocol.answers import Refusal
from shardcase.protocol.tracing import CaughtCompile, Traced, TracedTest, TraceJob

_PROPERTY = "shardcase"


def run(job: TraceJob) -> Traced:
    try:
        devices.add_target("GPU")
        harness.install()
        captured.start()
        catcher, collector = _Catcher(job), _Collector()
    except UnsupportedError as error:
        return Traced((), str(error))
    sys.path[:0] = job.import_paths
    os.environ.pop("PYTEST_ADDOPTS", None)
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-o", "addopts=", "-k", job.keyword]
    plugins = [Isolation(job.seconds, job.memory), catcher, collector]
    signal.alarm(math.ceil(3 * job.seconds))  # for a conftest.py that hangs
    target = f"{job.file}::{job.test}" if job.test else job.file
    status = pytest.main([*options, "--continue-on-collection-errors", target], plugins)
    problem = collector.problem
    if status not in (0, 1, 5) and not problem:
        problem = "pytest could not start; `pytest --virtual-devices` on the file shows why"
    return Traced(tuple(collector.tests.values()), problem)


class _Catcher:
    """Catches compiles in the fork that runs the tests, and adds them to each test's report."""

    def __init__(self, job: TraceJob) -> None:
        self._job = job
        self._compiles: list[CaughtCompile] = []
        self._calls: set[tuple[Any, ...]] = set()
        self._watcher: AssertionWatcher | None = None
        targets.COMPILE_CELL.wrap(self._catching)
        targets.COMPILE_JIT.wrap(self._noting)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        self._compiles, self._watcher = [], AssertionWatcher(self._job.file)
        self._calls.clear()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        assert self._watcher
        with self._watcher.watching():
            yield
        compiles, assertions = tuple(self._compiles), self._watcher.assertions
        test = TracedTest("", "passed", "", _description(item), compiles, assertions)
        item.user_properties.append((_PROPERTY, encode(test)))

    def _catching(self, compile_: Callable[..., Any]) -> Callable[..., Any]:
        def compile_and_catch(executor: Any, net: Any, /, *args: Any, **kwargs: Any) -> Any:
            watcher = self._watcher
            if watcher is None:
                return compile_(executor, net, *args, **kwargs)
            self._watcher = None  # our own compiles are not the test's
            try:
                with watcher.watching(on=False):
                    caught = self._trace(net, args, kwargs)
                    try:
                        with _log() as log:
                            phase, fresh = compile_(executor, net, *args, **kwargs)
                    except Exception as error:
                        watcher.note_refusal()
                        self._compiles.append(_refused(caught, error, log))
                        raise
                    if fresh:
                        self._compiles.append(self._compiled(caught, net, phase, watcher))
                    return phase, fresh
            finally:
                self._watcher = watcher

        return compile_and_catch

    def _compiled(
        self, caught: CaughtCompile, net: Any, phase: str, watcher: AssertionWatcher
    ) -> CaughtCompile:
        if caught.program is None:
            return caught
        layouts = net.parameter_layout_dict
        try:
            model = final_graph(phase)
            found = fingerprint(phase, layouts or {}, caught.paths, model)
        except Exception as error:  # our own error, which the test must not see
            obstacle = f"has a final graph that can't be read: {_first_line(str(error))}"
            return CaughtCompile(None, obstacle=obstacle)
        paths = _input_paths(caught.program, model) | caught.paths
        watcher.compiles.append(CompiledNet(len(self._compiles), net, layouts, paths))
        return replace(caught, outcome=found)

    def _noting(self, compile_: Callable[..., Any]) -> Callable[..., Any]:
        def compile_and_note(executor: Any, /, *args: Any, **kwargs: Any) -> Any:
            own = getattr(executor.fn, "__module__", "").startswith("mindspore.common")
            if self._watcher and not own:
                self._compiles.append(CaughtCompile(None, obstacle="compiles a `jit` function"))
            return compile_(executor, *args, **kwargs)

        return compile_and_note

    def _trace(self, net: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CaughtCompile:
        """Traces before the compile slices the parameters. A fork keeps the test unchanged."""
        call = (net, net.training, kwargs.get("phase"), *map(_kind, args))
        if call in self._calls:  # Model.train asks for the same compile in every step
            return CaughtCompile(None, obstacle="compiles one net twice")
        self._calls.add(call)
        captured.note_shapes(net)
        if kwargs.keys() - {"phase", "do_convert", "jit_config_dict"}:
            return CaughtCompile(None, obstacle="passes inputs by keyword")
        fork = Fork(lambda _: _traced(net, args))
        try:
            caught: CaughtCompile = decode(fork.ask(None, self._job.seconds / 2, self._job.memory))
        except LostError as lost:
            return CaughtCompile(None, obstacle=f"could not be traced: the tracer {lost}")
        fork.end()
        return caught


def _kind(arg: Any) -> str:
    return f"{arg.dtype}{arg.shape}" if hasattr(arg, "shape") else repr(arg)


def _traced(net: Any, args: tuple[Any, ...]) -> str:
    with tempfile.TemporaryFile() as quiet:
        os.dup2(quiet.fileno(), 1)
        os.dup2(quiet.fileno(), 2)
    try:
        return encode(traced_step.trace(net, args))
    except UntraceableError as error:
        return encode(CaughtCompile(None, obstacle=str(error)))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(frame.filename)}:{frame.lineno}"  # noqa: PTH119
        cause = f"{type(error).__name__} at {where}: {_first_line(str(error))}"
        return encode(CaughtCompile(None, obstacle=f"could not be traced: {cause}"))


def _input_paths(program: Program, model: Model) -> dict[str, str]:
    """The case's name for each input, by the name that it has in the test's graph."""
    tensors = [name for name, item in program.inputs.items() if isinstance(item, Tensor)]
    return dict(zip(input_names(model), tensors, strict=False))


def _refused(caught: CaughtCompile, error: Exception, log: list[str]) -> CaughtCompile:
    if out_of_memory(error):
        return CaughtCompile(None, obstacle="runs out of memory")
    refusal = Refusal(f"{type(error).__name__}: {error}", tuple(log), caught.rank)
    return replace(caught, outcome=refusal)


@contextmanager
def _log() -> Iterator[list[str]]:
    """The lines that the compiler logs. They also go where the test expects them."""
    lines: list[str] = []
    saved = os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            text = file.read()
            lines += text.decode(errors="replace").splitlines()
            with open(2, "wb", closefd=False) as stream:
                stream.write(text)


def _description(item: pytest.Item) -> str:
    """The docstring's first line, or the text after `Description:` as in MindSpore's own tests."""
    text = inspect.getdoc(item.function) if hasattr(item, "function") else None
    labelled = re.search(r"^Description:[ \t]*(.*)", text or "", re.MULTILINE)
    return " ".join((labelled[1] if labelled else _first_line(text or "")).split())


def _first_line(text: str) -> str:
    return next((line.strip() for line in text.splitlines() if line.strip()), "")


class _Collector:
    def __init__(self) -> None:
        self.tests: dict[str, TracedTest] = {}
        self.problem = ""

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, pytest.Config, pytest.Config]:
        try:
            return (yield)
        except Exception as error:  # a conftest.py, a plugin or a settings file
            self.problem = f"pytest could not start: {_first_line(str(error))}"
            raise

    def pytest_collection_finish(self) -> None:
        signal.alarm(0)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.problem = _reason(report)
        elif report.skipped:
            self.tests[""] = TracedTest("", "skipped", _reason(report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        name = report.nodeid.partition("::")[2]
        if name in self.tests and self.tests[name].outcome != "passed":
            return
        if not report.passed:
            self.tests[name] = TracedTest(name, report.outcome, _reason(report))
        elif report.when == "call":
            caught = dict(report.user_properties).get(_PROPERTY)
            test = decode(str(caught)) if caught else TracedTest(name, "passed")
            self.tests[name] = replace(test, name=name)


def _reason(report: pytest.CollectReport | pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".removesuffix(": ")
    if crash := getattr(report.longrepr, "reprcrash", None):
        return _first_line(crash.message)
    lines = str(report.longrepr).splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    return errors[-1] if errors else _first_line(str(report.longrepr))
