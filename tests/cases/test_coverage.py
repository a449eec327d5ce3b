import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from shardcase.api import load

SCRIPT = Path(__file__).parents[2] / "scripts" / "operator_coverage.py"

CASES = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: [2]}
layers: {y: {op: OPERATOR, args: [x], strategy: [[2]]}}
cases:
  forward: {expect: {strategies: {y: [[2]]}, numerics: true}}
  backward: {step: grad, expect: {numerics: true}}
"""


def run(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def library(tmp_path):
    folder = tmp_path / "library"
    folder.mkdir()
    for file, operator in {"Sin": "Sin", "Cos": "Cos", "Tanh": "Sin"}.items():
        (folder / f"{file}.yaml").write_text(CASES.replace("OPERATOR", operator))
    return folder


def test_the_installed_wheel_names_the_operators_that_lack_a_case(library):
    missing = set(run("--library", library).stdout.partition("Without a case")[2].split())
    # UniformReal is registered under another name than its class's.
    assert {"MatMul", "Add", "Conv2D", "UniformReal", "Tanh"} <= missing
    assert not {"Sin", "Cos", "BatchParallel", "Operator", "Roll"} & missing
    assert len(missing) > 300


def test_a_source_folder_and_a_report_give_the_counts(library, tmp_path):
    rules = ["REGISTER(SinInfo);", "REGISTER(CosInfo);", "REGISTER2(TanhInfo, SinInfo);"]
    others = ["REGISTER(StandAloneInfo);", "// REGISTER(ExpInfo);"]
    (tmp_path / "rules.cc").write_text("\n".join(rules + others))
    entries = [
        {"id": f"elsewhere/{case}", "outcome": "passed", "numerics": {"verified": verified}}
        for case, verified in {
            "Sin.yaml::forward": True,
            "Sin.yaml::backward": True,
            "Cos.yaml::forward": True,
            "Cos.yaml::backward": False,
        }.items()
    ]
    report = tmp_path / "report.json"
    report.write_text(json.dumps({"cases": entries}))
    assert run(tmp_path, "--library", library, "--report", report).stdout.splitlines() == [
        "Known to the parallel compiler: 3",
        "With a split case: 2",
        "With a refused case: 0",
        "Verified forward: 2",
        "Verified forward and backward: 1",
        "Not verified: 0",
        "Without a case: 1",
        "  Tanh",
    ]


@pytest.mark.parametrize(
    ("report", "message"), [('{"cases": []}', "no sharding rule in"), ("[1", "is no report of")]
)
def test_bad_input_gets_a_message(library, tmp_path, report, message):
    (tmp_path / "report.json").write_text(report)
    done = run(tmp_path, "--library", library, "--report", tmp_path / "report.json")
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_every_file_of_the_library_asserts_on_the_operator_that_it_is_named_for():
    spec = importlib.util.spec_from_file_location("operator_coverage", SCRIPT)
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    cases = list(load(script.LIBRARY))
    asks_for_numerics = {Path(case.id).name for case in cases if case.expect.numerics}
    found = script.coverage(cases, asks_for_numerics)
    assert found.split == {file.stem for file in script.LIBRARY.iterdir()}
    assert all(case.description for case in cases)
    assert len(found.split & found.refused) >= 150
    assert len(found.forward & found.backward) >= 120
