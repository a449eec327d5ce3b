"""Cases whose subject is a script or a MindFormers config, up to the compile."""

import shutil
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from shardcase import api
from shardcase.case import Case, load, load_text
from shardcase.case.named_code import NamedCode
from shardcase.cli import commands
from shardcase.program.user_code import Script

CONFIG = Path(__file__).parents[3] / "cases/mindformers/configs/dense.yaml"
DEVICES = "parallel: {device_num: 8}\n"
LAYERS = "inputs: {x: [8, 4]}\nlayers: {y: {op: ReLU, args: [x], strategy: [[8, 1]]}}\n"
PORT = "script: {file: train.py, function: step}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text("raise SystemExit\n")
    shutil.copy(CONFIG, "dense.yaml")
    return tmp_path


def cases(text, file="case.yaml"):
    return load_text(textwrap.dedent(text), file, allow_import=True)


def command(*words):
    result = CliRunner().invoke(commands, words)
    return result.exit_code, result.output


def test_a_script_takes_vars_and_is_found_beside_its_case(folder):
    Path("sub").mkdir()
    text = "script: {file: ../train.py, args: [--tp, $tp, 0.5], env: {N: 8 / $tp}, graph: 2}\n"
    _, case = cases(text + DEVICES + "matrix: {tp: [2, 4]}", "sub/case.yaml")
    file, start = str(folder / "train.py"), str(folder / "sub")
    assert case.code == Script(file, start, None, ("--tp", "4", "0.5"), {"N": "2"}, 2)
    assert (case.program.device_num, case.ranks) == (8, ())


def test_a_script_gets_its_words_as_they_are_written():
    words = ("1.10", "1e-4", "007", "True", "false", "0x10", "1_000", "2024-01-01", "no")
    [case] = cases(DEVICES + f"script: {{file: train.py, args: [{', '.join(words)}]}}")
    assert case.code.args == words


def test_a_config_gives_the_devices_the_ranks_and_the_memory():
    text = "mindformers: {config: dense.yaml, set: {parallel_config.pipeline_stage: 2}}\n"
    [case] = cases(text)
    assert (case.program.device_num, case.ranks) == (8, (0, 4))
    [block] = case.expect.plans
    assert block.budgets == {"max_memory": 58 << 30}
    assert "max_device_memory" in case.source.place((*block.keys, "max_memory")).text
    [own] = cases(text + "expect: {max_memory: 1G}")
    assert [block.budgets for block in own.expect.plans] == [{"max_memory": 1 << 30}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("script: train.py", "`script` needs the number of devices"),
        (DEVICES + "script: trian.py", "there is no file `trian.py`"),
        (DEVICES + "script: [train.py]", "`script` must be text or a map"),
        (DEVICES + "script: {file: train.py, function: a.b}", "can't be the name of a function"),
        (DEVICES + "script: {file: train.py, env: {A=B: 1}}", "name of an environment variable"),
        (DEVICES + "script: train.py\nmindformers: dense.yaml", "a case has one subject"),
        (DEVICES + "script: train.py\namp: O2", "`amp` has no effect beside `script`"),
        (DEVICES + "script: train.py\nmode: pynative", "`mode` has no effect beside `script`"),
        (DEVICES + "script: train.py\n" + LAYERS, "a script needs a `function`"),
        (DEVICES + PORT + LAYERS + "step: train", "can't specify a training step"),
        ("script: train.py\nparallel: {device_num: 8, full_batch: true}", "`full_batch` has no"),
        ("script: train.py\nparallel: {device_num: 8, global_rank: 8}", "there is no rank 8"),
        ("mindformers: dense.yaml\nstep: train", "`step` has no effect beside `mindformers`"),
        ("mindformers: {config: dense.yaml, set: {a..b: 1}}", "is not a dotted path"),
        ("mindformers: {config: dense.yaml, set: {use_legacy: 'false'}}", "is set to the text"),
        ("mindformers: dense.yaml\nexpect: {ranks: {4: {slices: {w: [1]}}}}", "there is no rank 4"),
    ],
)
def test_a_mistake_gets_one_message(text, message):
    [case] = cases(text)
    [problem] = case.problems
    assert message in problem.message


@pytest.mark.parametrize("text", [DEVICES + "script: train.py", "mindformers: dense.yaml"])
def test_a_case_file_runs_code_only_with_the_flag(text):
    [case] = load_text(text)
    assert "--allow-import" in case.problems[0].fix


def test_one_file_holds_a_graph_case_and_its_eager_port():
    graph, port, unchecked = cases(
        "parallel: {parallel_mode: semi_auto_parallel, device_num: 8}\n"
        + LAYERS
        + f"cases:\n  graph:\n  port: {{{PORT[:-1]}}}\n"
        + f"  unchecked: {{{PORT[:-1]}, expect: {{numerics: false}}}}\n"
    )
    assert (graph.code, graph.expect.numerics, unchecked.expect.numerics) == (None, None, None)
    assert port.expect.numerics
    assert (port.program.main, port.program.parallel) == (graph.program.main, {"device_num": 8})


def test_a_folder_runs_neither_scripts_nor_configs():
    Path("case.yaml").write_text("mindformers: dense.yaml\n")
    found = load(".", allow_import=True, named=NamedCode(["."], devices=8))
    assert [case.id for case in found] == ["case.yaml"]


def test_named_code_is_a_case_that_starts_in_the_working_folder(folder):
    Path("sub").mkdir()
    shutil.move("train.py", "sub/$x.py")
    paths = ["./sub/$x.py", "dense.yaml"]
    script, config = load(paths, named=NamedCode(paths, 4, ["$HOME", "1 + 1", "中"]))
    words = ("$HOME", "1 + 1", "中")
    assert script.code == Script(str(folder / "sub/$x.py"), str(folder), args=words)
    assert (script.id, script.source.text()) == ("sub/$x.py", "raise SystemExit\n")
    assert (config.id, config.program.device_num) == ("dense.yaml", 4)


def test_the_api_runs_named_code_only_with_the_flag():
    assert not isinstance(next(api.load("dense.yaml")), Case)
    [case] = api.load("train.py", allow_import=True, devices=2, args=["-v"])
    assert case.code.args == ("-v",)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run train.py", "say how many devices"),
        ("run trian.py --devices 8", "did you mean `train.py`?"),
        ("run case.yaml --devices 8", "--devices is for a script or a MindFormers config"),
        ("run train.py --devices 8 --update", "train.py is none"),
        ("run dense.yaml --update", "`mindformers: dense.yaml`"),
        ("run case.yaml --allow-import --json up.json", "up.json is an input of this command"),
        *((f"{name} {path}", f"`{name}` works on a net of YAML layers")
          for name in ("export", "sweep")
          for path in ("train.py", "dense.yaml", "case.yaml")),
    ],
)  # fmt: skip
def test_what_cannot_be_done_is_said_before_anything_runs(folder, words, message):
    Path("up.json").write_text("{}")
    speed_up = "context.ascend_config.parallel_speed_up_json_path: up.json"
    Path("case.yaml").write_text(f"mindformers: {{config: dense.yaml, set: {{{speed_up}}}}}\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, output = command(*words.split(), *["--no-cache"])
    assert (status, message in output) == (2, True), output
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_key_of_the_format_means_nothing_in_what_is_passed_on():
    (config,) = cases(
        "vars: {n: 2}\n"
        "mindformers: {config: dense.yaml, set: {skip: 5, callbacks: [{error: $n, if: 0}]}}\n"
        + DEVICES
    )
    assert config.code.overrides["skip"] == 5
    assert config.code.overrides["callbacks"] == [{"error": 2, "if": 0}]
    (script,) = cases("vars: {n: 2}\nscript: {file: train.py, env: {description: $n}}\n" + DEVICES)
    assert script.code.env == {"description": "2"}
