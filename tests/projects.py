import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from shardcase.protocol.control import USER_VARIABLE_PREFIX

PATIENCE = 120
"""Seconds. Only a broken run waits this long, however loaded the machine is."""

MLP = """\
parallel: {{parallel_mode: semi_auto_parallel, device_num: 8}}
inputs:
  x: [16, 32]
params:
  w1: [32, {hidden}]
  w2: [{hidden}, 32]
layers:
  up: {{op: MatMul, args: [x, w1], strategy: [[1, 1], [1, 8]]}}
  down: {{op: MatMul, args: [up, w2], strategy: [[1, 8], [8, 1]]}}
"""
IMPORTING = """\
inputs:
  x: [4]
layers:
  y: {{import: "{module}:Net", args: [x]}}
"""
NET = """
from mindspore import nn

class Net(nn.Cell):
    def construct(self, x):
        return x + x
"""


@dataclass
class Ran:
    status: int
    out: str
    err: str
    cases: dict[str, dict]
    """The JSON report's, by file name without its suffix, and the rest of the id."""

    @property
    def outcomes(self):
        return {name: case["outcome"] for name, case in self.cases.items()}

    @property
    def cached(self):
        return {name for name, case in self.cases.items() if case["cached"]}


class Project:
    """A user's folder. Whatever is started in it has a temporary folder that is its alone."""

    def __init__(self, root: Path):
        self.folder, self.temporary, self.signs = root / "project", root / "tmp", root / "signs"
        self.report = root / "report.json"
        for folder in (self.folder, self.temporary, self.signs):
            folder.mkdir()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "PYTEST"))}
        self.env = {**inherited, "TMPDIR": str(self.temporary), "PROJECT_OF_TEST": str(root)}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def mlp(self, name, more="", hidden=64):
        return self.write(f"{name}.yaml", MLP.format(hidden=hidden) + more)

    def importing(self, name, code="", more=""):
        """A case whose module runs `code`, in the worker."""
        module = f"{Path(name).name.replace('-', '_')}_module"
        text = f"import os, subprocess, time\n{code}\n{NET}"
        self.write(Path(name).with_name(f"{module}.py"), text)
        return self.write(f"{name}.yaml", IMPORTING.format(module=module) + more)

    def start(self, *args, module="shardcase", **variables):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, args)],
            cwd=self.folder,
            env={**self.env, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def start_run(self, *args, **variables):
        self.report.unlink(missing_ok=True)
        return self.start("run", *args, "--json", self.report, **variables)

    def finish(self, process):
        out, err = process.communicate(timeout=PATIENCE)
        cases = json.loads(self.report.read_text())["cases"] if self.report.exists() else []
        named = {case["id"].removeprefix("./").replace(".yaml", ""): case for case in cases}
        return Ran(process.returncode, out, err, named)

    def command(self, *args, **variables):
        self.report.unlink(missing_ok=True)
        return self.finish(self.start(*args, **variables))

    def run(self, *args, **variables):
        return self.finish(self.start_run(*args, **variables))

    def files(self):
        return {str(path.relative_to(self.folder)) for path in self.folder.rglob("*")}

    def processes(self):
        names = ("PROJECT_OF_TEST", f"{USER_VARIABLE_PREFIX}PROJECT_OF_TEST")
        return [
            process
            for process in psutil.process_iter(["environ"])
            if self.env["PROJECT_OF_TEST"] in map((process.info["environ"] or {}).get, names)
        ]

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)
        return value

    def wait_until_nothing_is_left(self):
        self.wait_until(lambda: not self.processes() and not any(self.temporary.iterdir()))

    def close(self):
        for process in self.processes():
            process.kill()


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("shared"))
    yield made
    made.close()
