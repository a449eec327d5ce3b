"""Patches of MindSpore go through `Target`, which checks them. Speed patches change no plan."""

import ast
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import shardcase
from shardcase.api import Options, Session, load_text
from shardcase.engine.virtual import support
from shardcase.engine.virtual.patches import speed, targets
from shardcase.engine.virtual.patches.targets import Target
from shardcase.protocol.control import NO_SPEED_PATCHES
from shardcase.run import environment

PACKAGE = Path(shardcase.__file__).parent
ROOT = Path(__file__).parents[3]
SPEED_TARGETS = (
    targets.PARSER_INSPECT,
    targets.NODE_LOCATION,
    targets.SCRIPT_NAMES,
    targets.DEBUG_LOG,
)
TRAINING = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w1: [32, 64], w2: [64, 32]}
step: train
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 4]]}
  act: {fn: ops.relu, args: [up]}
  down: {op: MatMul, args: [act, w2], strategy: [[1, 8], [8, 1]]}
"""


def direct_patches(source):
    """The lines that write into something that was imported from MindSpore, or into a class."""
    nodes = list(ast.walk(ast.parse(source)))
    theirs = {
        alias.asname or alias.name.partition(".")[0]
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if (getattr(node, "module", None) or alias.name).startswith("mindspore")
    }

    def is_theirs(node):
        match node:
            case ast.Name(name):
                return name in theirs
            case ast.Subscript(ast.Attribute(attr="modules"), ast.Constant(str(name))):
                return name.startswith("mindspore")
            case ast.Attribute(value) | ast.Subscript(value):
                return is_theirs(value)
            case ast.Call(ast.Name("type" | "import_module")):
                return True
            case ast.Call(ast.Name("vars" | "getattr"), [owner, *_]):
                return is_theirs(owner)
        return False

    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if is_theirs(value):
                theirs.add(name)

    def is_patch(node):
        match node:
            case ast.Attribute(owner, ctx=ast.Store()) | ast.Subscript(owner, ctx=ast.Store()):
                return is_theirs(owner)
            case ast.Call(ast.Name("setattr") | ast.Attribute(attr="object"), [owner, *_]):
                return is_theirs(owner)
            case ast.Call(ast.Attribute(owner, "update")):
                return is_theirs(owner)
        return False

    return [node.lineno for node in nodes if is_patch(node)]


@pytest.mark.parametrize(
    "patch",
    [
        "nn.Cell.compile = None",
        "setattr(nn, 'Dense', None)",
        "vars(nn).update(Dense=None)",
        "patch.object(nn.Cell, 'compile', None)",
        "kind = type(executor); kind.compile = None",
        "table = nn.table; table['key'] = None",
        "sys.modules['mindspore.log'].debug = None",
    ],
)
def test_the_search_finds_a_direct_patch(patch):
    assert direct_patches(f"from mindspore import nn\n{patch}") == [2]


def test_only_the_targets_module_writes_into_mindspore():
    files = (PACKAGE / "engine").rglob("*.py")
    found = {file: direct_patches(file.read_text("utf-8")) for file in files}
    assert found.pop(Path(targets.__file__))
    assert {file: lines for file, lines in found.items() if lines} == {}


def test_only_two_files_call_native_code():
    files = [file for file in PACKAGE.rglob("*.py") if "CDLL" in file.read_text("utf-8")]
    assert {file.name for file in files} == {"native.py", "libc.py"}


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patches")
    script = Path(__file__).with_name("list_patches.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(NO_SPEED_PATCHES, raising=False)
        subprocess.run([sys.executable, "-B", script, "report.json"], cwd=folder, check=True)
    return json.loads((folder / "report.json").read_text())


def test_every_function_of_ours_in_mindspore_came_through_a_target(applied):
    assert applied["found"] > 20
    assert applied["unlisted"] == []


def test_the_patches_for_scripts_and_eager_ranks_are_listed_and_applied(applied):
    paths = {"device_manager:MSContext", "nn.cell:Cell.__call__", "_c_expression:TensorPy.add_"}
    assert paths <= set(applied["listed"]) & set(applied["paths"])


def test_no_speed_patch_is_left_out_on_this_release(applied):
    assert {target.path for target in SPEED_TARGETS} <= set(applied["paths"])


def test_exported_scripts_can_call_attach_and_become(applied):
    """Rank 3 of 8 is the second of the four odd ranks, and rank 5 is the third."""
    assert applied["answers"] == [3, 8, 1, 4, 5]


@pytest.fixture
def module(monkeypatch):
    """A module for targets to point at, in which no compiler runs."""
    module = SimpleNamespace(flag=False, table={"one": lambda value: value})

    def import_module(name):
        if name != "mindspore.example":
            raise ModuleNotFoundError(name)
        return module

    monkeypatch.setattr(targets, "import_module", import_module)
    return module


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (Target("gone:flag"), "mindspore.gone.flag"),
        (Target("example:gone"), "mindspore.example.gone"),
        (Target("example:table.two"), "mindspore.example.table.two"),
        (Target("example:flag", kind=dict), "it is a bool, not a dict"),
        (Target("example:flag", 1), "can't be called with 1"),
        (Target("example:table.one", 2), "can't be called with 2"),
    ],
)
def test_a_target_that_is_not_as_expected_is_refused_and_left_alone(module, target, words):
    before = repr(module)
    with pytest.raises(support.UnsupportedError, match=f"{words}.*pip install"):
        target.replace(None)
    assert repr(module) == before


def test_a_temporary_patch_is_removed_after_an_error(module):
    with pytest.raises(KeyError, match="True"), Target("example:flag").replaced(True):
        raise KeyError(module.flag)
    assert module.flag is False


@pytest.mark.parametrize(("value", "is_applied"), [("", True), ("0", True), ("1", False)])
def test_a_speed_patch_needs_its_own_target_and_the_switch(module, monkeypatch, value, is_applied):
    catalog = SimpleNamespace(operators=dict, nn_layers=dict)
    monkeypatch.setitem(
        sys.modules, "shardcase.engine.subjects.layers", SimpleNamespace(catalog=catalog)
    )
    monkeypatch.setattr(speed, "MODULES", {})
    monkeypatch.setattr(targets, "DEBUG_LOG", Target("example:table.one", 1))
    monkeypatch.setenv(NO_SPEED_PATCHES, value)
    speed.prepare()  # the targets of the other patches are missing
    assert (module.table["one"]("text") is None) == is_applied


def test_plans_are_equal_without_the_speed_patches(judge, monkeypatch):
    monkeypatch.delenv(NO_SPEED_PATCHES, raising=False)
    fast, cache_key = judge(TRAINING), environment.fingerprint()
    monkeypatch.setenv(NO_SPEED_PATCHES, "1")
    assert environment.for_parent()[NO_SPEED_PATCHES] == "1"
    assert environment.fingerprint() != cache_key
    with Session(Options(jobs=1, cache=None)) as session:
        slow = session.judge(*load_text(TRAINING))
    assert fast.outcome.good
    assert fast.plans[0].collectives
    assert slow.plans == fast.plans


def test_the_package_and_ci_name_the_supported_releases():
    assert f'"{support.REQUIREMENT};' in (ROOT / "pyproject.toml").read_text()
    workflow = (ROOT / ".github/workflows/cases.yml").read_text()
    assert "OLDEST: {}.{}.".format(*support.OLDEST) in workflow
    assert "NEWEST: {}.{}.".format(*support.NEWEST) in workflow
