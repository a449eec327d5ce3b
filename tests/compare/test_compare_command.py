"""`shardcase compare`, on the real compiler."""

import json
from pathlib import Path

import pytest

from shardcase.case import load_text
from shardcase.compare.contest import Contest
from shardcase.compare.ranking_text import reason_of
from shardcase.compare.row import Standing

WIDE = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, full_batch: true}
inputs: {x: [512, 1024]}
params: {w: [1024, 2048]}
layers:
  y: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, $tp]]}
expect: {max_memory: 12M}
cases:
  whole: {vars: {tp: 1}}
  by-three: {vars: {tp: 3}}
  quarter: {vars: {tp: 4}}
  by-five: {vars: {tp: 5}}
  eighth: {vars: {tp: 8}}
  dynamic: {vars: {tp: 8}, inputs: {x: [null, 1024]}}
"""


def test_the_table_has_the_fastest_that_fits_first_and_groups_the_refused(project):
    project.write("wide.yaml", WIDE)
    file = project.folder / "ranking.json"
    ran = project.command("compare", "wide.yaml", "-j", 1, "--json", file)
    data = json.loads(file.read_text())
    rows = {row["id"].partition("::")[2]: row for row in data["ranking"]}
    assert {name: row["standing"] for name, row in rows.items()} == {
        "eighth": "fits",
        "quarter": "fits",
        "dynamic": "unknown",
        "whole": "too_large",
        "by-three": "refused",
        "by-five": "refused",
    }
    assert list(rows)[2:] == ["dynamic", "whole", "by-three", "by-five"]
    fitting = [rows[name] for name in list(rows)[:2]]
    first, second = (row["estimated_step_time"]["seconds"] for row in fitting)
    assert first <= second and data["best"] == fitting[0]["id"] and ran.status == 0
    assert fitting[0]["samples_per_second"] == pytest.approx(512 / first)
    # x, w and y, of 2, 8 and 4 MiB
    assert (rows["whole"]["peak"], rows["whole"]["headroom"]) == (14 * 2**20, -2 * 2**20)
    assert rows["dynamic"]["peak"] is None
    assert "Refused (2): by-three and by-five" in ran.out and "step (estimate)" in ran.out

    again = project.command("compare", "wide.yaml", "-k", "whole or dynamic", "--json", file)
    assert again.status == 1 and "No case is known to fit." in again.out
    assert all(row["cached"] for row in json.loads(file.read_text())["ranking"])


def test_a_pipeline_that_would_hang_is_refused_although_each_stage_has_a_plan(session):
    samples = Path(__file__).parents[1] / "engine/subjects/script/samples"
    text = """
script: {file: steps.py, function: pipeline_not_in_training}
parallel: {device_num: 8}
"""
    contest = Contest(
        session, load_text(text, str(samples / "case.yaml"), allow_import=True), "all"
    )
    contest.run(lambda _: None)
    (row,) = contest.rows
    assert row.standing is Standing.REFUSED and "the step would hang" in reason_of(row)
