"""The script of a case with wrong numbers shows them on the CPU."""

import subprocess
import sys
from pathlib import Path

from shardcase.case import load, load_text
from shardcase.convert.export import export
from shardcase.verdict.result import Outcome

BUGS = Path(__file__).parents[3] / "cases" / "known-bugs"


def test_the_script_prints_the_numbers_of_its_case(session, tmp_path):
    (case,) = load(f"{BUGS}/reduce-max-tie-gradient.yaml::bug")
    script = tmp_path / "repro.py"
    script.write_text(export(session, case))
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "numbers: output `result.0` differs from one device's" in done.stdout
    assert "rank 0 has 1, one device has 0.5" in done.stdout


def test_the_numbers_come_from_the_script_and_follow_its_changes(session, tmp_path):
    (case,) = load(f"{BUGS}/gather-d-offset.yaml::bug")
    text = export(session, case)
    keys = "{script: repro.py, parallel: {device_num: 4}, expect: {numerics: true}}"
    (tmp_path / "repro.py").write_text(text.replace(".shard(((2,), (1,)))", ".shard(((4,), (1,)))"))
    (as_script,) = load_text(keys, str(tmp_path / "case.yaml"), allow_import=True)
    assert "show_numbers(__file__" in text
    assert session.judge(as_script).outcome is Outcome.PASSED
