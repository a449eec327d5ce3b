"""Exported scripts are run, and must give the final graph that the case gives."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from shardcase.case import load, load_text
from shardcase.cli import commands
from shardcase.convert.export import ExportError, export, script
from shardcase.convert.export.python import folded, source
from shardcase.program.model import Operation, Ref
from shardcase.protocol import decode
from shardcase.protocol.tracing import FingerprintJob

HERE = Path(__file__).parent
CASES = {
    case.id.rpartition("::")[2]: case
    for case in load(str(HERE / "features.yaml"), allow_import=True)
}
PYNATIVE = """
mode: pynative
inputs: {x: {shape: [2], init: 1}, y: {shape: [2], init: 2}}
cells:
  product:
    shared: true
    inputs: [x, y]
    layers: {out: {expr: x * x * y * y}}
  outer:
    inputs: [x, y]
    layers:
      a: {expr: x + x}
      b: {expr: y + y}
      out: {cell: product, args: [a, b]}
calls:
  - {cell: product, args: [x, y]}
  - {cell: outer, args: [x, y], grad: inputs, sens: 2}
"""
MLP = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w1: [32, 128], w2: [128, 32]}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[1, 1], [1, 8]]}
  down: {op: MatMul, args: [up, w2], strategy: [[1, 8], [8, 1]]}
"""


@dataclass
class Replay:
    script: Path

    def read(self, suffix):
        return self.script.with_suffix(suffix).read_text()


@pytest.fixture(scope="module")
def replays(session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    cases = CASES | {"pynative": load_text(PYNATIVE)[0], "mlp": load_text(MLP)[0]}
    for name, case in cases.items():
        text = export(session, case, standalone=name == "standalone")
        assert isinstance(text, str), text.problems
        (folder / f"{name}.py").write_text(text)
    scripts = {name: folder / f"{name}.py" for name in cases}
    subprocess.run([sys.executable, "-B", HERE / "replay.py", *scripts.values()], check=True)
    return {name: Replay(path) for name, path in scripts.items()}


@pytest.mark.parametrize("name", [name for name in CASES if name != "refused"])
def test_the_script_compiles_to_the_same_graph(session, replays, name):
    case, replay = CASES[name], replays[name]
    assert replay.script.with_suffix(".json").exists(), replay.read(".err")
    own = session.ask(FingerprintJob(case.program, case.ranks[:1])).answer
    exported = decode(replay.read(".json"))
    assert exported.operators == own.fingerprint.operators
    assert exported.strategies == own.fingerprint.strategies
    (plan,) = own.plans
    printed = re.findall(r"^collective (\w+)", replay.read(".out"), re.MULTILINE)
    assert set(printed) == {collective.op for collective in plan.collectives}


def test_the_script_prints_the_plan_in_the_users_names(replays):
    lines = replays["mlp"].read(".out").splitlines()
    assert {"slice w1 [32, 16]", "slice w2 [16, 32]"} <= set(lines)
    assert "collective AllReduce 0 1 2 3 4 5 6 7" in lines
    text = replays["mlp"].read(".py")
    assert "self.up = ops.MatMul().shard(((1, 1), (1, 8)))" in text
    assert len(text.splitlines()) < 80


def test_a_refused_case_is_refused_by_its_script_too(replays):
    replay = replays["refused"]
    docstring = ast.get_docstring(ast.parse(replay.read(".py")))
    assert "Invalid strategy for mat_a" in " ".join(docstring.split())
    assert "Invalid strategy for mat_a" in replay.read(".err")
    assert "MatMul init failed" in replay.read(".err")


def test_a_pynative_script_prints_the_results_of_its_calls(replays):
    numbers = re.findall(r"\d\.\d*(?:e\+\d+)?", replays["pynative"].read(".out"))
    assert [*map(float, numbers)] == [4, 4, 256, 256, 128, 128]


def test_no_text_of_a_case_becomes_code(replays):
    replay = replays["hostile-names"]
    tree = ast.parse(replay.read(".py"))
    assert "mkdir" not in {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    assert 'os.mkdir("injected")' in ast.get_docstring(tree)
    assert not (replay.script.parent / "injected").exists()


def test_a_key_that_scripts_do_not_know_is_refused(session, monkeypatch):
    known = script._EXPORTED[script.Program]
    monkeypatch.setitem(script._EXPORTED, script.Program, known.replace("interleave", ""))
    (case,) = load_text(MLP)
    with pytest.raises(ExportError, match="can't say `interleave`"):
        export(session, replace(case, program=replace(case.program, interleave=2)))


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - a)",
        "(a + b) * a",
        "(-a) ** b",
        "-a ** -b",
        "(a < b) < a",
        "(a ** b) ** a",
        "a[(0, 1), 1:]",
    ],
)
def test_expressions_keep_their_meaning(text):
    (case,) = load_text(f"inputs: {{a: [2], b: [2]}}\nlayers: {{y: {{expr: '{text}'}}}}")
    written = source(case.program.main.layers["y"].args[0])
    assert ast.dump(ast.parse(written)) == ast.dump(ast.parse(text))


def test_a_negative_number_is_bracketed_and_long_lines_are_folded():
    assert source(Operation("**", (-2, Ref("a")))) == "(-2) ** a"
    line = f"x = f({source([['a, (b'] * 30] * 3)})"
    lines = [*folded(line)]
    assert max(map(len, lines)) <= 100
    assert ast.dump(ast.parse("\n".join(lines))) == ast.dump(ast.parse(line))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["none.yaml"], 2, "none.yaml"),
        (["mlp.yaml", "-o", "missing/repro.py"], 2, "there is no folder missing"),
        (["mlp.yaml", "-o", "mlp.yaml"], 2, "Add --force"),
        (["typo.yaml", "-o", "repro.py", "--no-cache"], 1, "did you mean `MatMul`?"),
    ],
)
def test_bad_input_gets_a_message_and_no_file(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    Path("mlp.yaml").write_text(MLP)
    Path("typo.yaml").write_text(MLP.replace("MatMul", "MatMol"))
    result = CliRunner().invoke(commands, ["export", *arguments])
    assert (result.exit_code, message in result.output) == (status, True), result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mlp.yaml", "typo.yaml"]
    assert Path("mlp.yaml").read_text() == MLP
