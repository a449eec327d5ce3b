"""Machines with CANN, and releases of MindSpore that we have not tried."""

import re
import subprocess
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

MINDSPORE = Path(find_spec("mindspore").origin).parent
PLUGIN = MINDSPORE / "lib/plugin/libmindspore_ascend.so.2"
STAND_IN = """
#include <fcntl.h>
/* The plugin asks CANN for a table of errors as it loads. This is an empty std::map. */
static void *table[64] = {{0, 0, 0, &table[1], &table[1]}};
__attribute__((constructor)) static void loaded(void) {{ creat("{sign}", 0600); }}
"""


@pytest.fixture(scope="module")
def cann(tmp_path_factory):
    """Stand-ins for CANN, with which the real plugin loads. They leave a file when they run."""
    folder = tmp_path_factory.mktemp("cann")

    def missing(pattern):
        command = ["env", f"LD_LIBRARY_PATH={folder}", "ldd", "-r", PLUGIN]
        ended = subprocess.run(command, capture_output=True, text=True)
        return set(re.findall(pattern, ended.stdout + ended.stderr))

    def build(name, code):
        command = [
            "gcc",
            "-shared",
            "-fPIC",
            f"-Wl,-soname,{name}",
            "-xc",
            "-",
            "-o",
            folder / name,
        ]
        subprocess.run(command, input=code, text=True, check=True)

    for name in missing(r"(\S+) => not found"):
        build(name, "int nothing;")
    symbols = missing(r"undefined symbol: (?!_?Py)(\w+)")
    functions = "".join(f"void *{name}() {{ return table; }}\n" for name in symbols)
    build("libascendcl.so", STAND_IN.format(sign=folder / "loaded") + functions)
    return folder


def test_workers_leave_cann_alone(project, cann):
    project.mlp("a", "expect: {collectives: {AllReduce: 1}}")
    (cann / "loaded").unlink(missing_ok=True)
    project.env["LD_LIBRARY_PATH"] = str(cann)
    assert project.run(".").outcomes == {"a": "passed"}
    assert not (cann / "loaded").exists()


def test_a_plugin_that_loads_all_the_same_gets_advice(project, cann):
    """This also shows that the stand-ins do load the plugin, unless they are hidden."""
    project.mlp("a")
    project.env |= {
        "LD_LIBRARY_PATH": str(cann),
        "LD_PRELOAD": " ".join(map(str, cann.glob("*.so"))),
    }
    ran = project.command("run", "a.yaml")
    assert ran.status == 3
    assert "out of LD_PRELOAD" in ran.err
    assert (cann / "loaded").exists()


def newer_release(folder, code=""):
    """The Python of the real MindSpore, which says that it is 2.11 and runs `code` as it loads."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "others.pth").write_text(str(MINDSPORE.parent))
    (packages / "mindspore").mkdir()
    for entry in MINDSPORE.iterdir():
        if entry.name not in ("version.py", "__pycache__"):
            (packages / "mindspore" / entry.name).symlink_to(entry)
    (packages / "mindspore/version.py").write_text(f"__version__ = '2.11.0'\n{code}")
    return folder / "bin/python"


def test_a_newer_release_runs_with_a_warning_if_the_proof_holds(project, tmp_path):
    project.mlp("a")
    ran = project.run(".", "--python", newer_release(tmp_path / "env"))
    assert (ran.status, ran.outcomes) == (0, {"a": "passed"})
    assert ran.err.count("has not been tried with MindSpore 2.11.0") == 1


def test_a_newer_release_that_fails_the_proof_is_status_3(project, tmp_path):
    project.mlp("a")
    dies_in_workers = "import os; os.register_at_fork(after_in_child=os.abort)"
    ran = project.command("run", ".", "--python", newer_release(tmp_path / "env", dies_in_workers))
    assert ran.status == 3
    assert "the virtual devices do not work with it" in ran.err
    assert "SIGABRT" in ran.err
    assert "PASSED" not in ran.out
