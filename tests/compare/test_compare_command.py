"""`shardcase compare`, on the real compiler."""

import json

import pytest

from shardcase.case import load_text
from shardcase.compare.contest import Contest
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
DEEP = """\
parallel:
  {parallel_mode: semi_auto_parallel, device_num: 2 * $pp, pipeline_stages: $pp, full_batch: true}
inputs: {x: [1024, 64]}
cells:
  block:
    inputs: [x]
    params: {w: [64, 64]}
    layers:
      mix: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 1]]}
      act: {op: GeLU, args: [mix]}
layers:
  blocks: {cell: block, args: [x], repeat: 18, stage: spread}
  loss: {op: ReduceMean, args: [blocks]}
step: train
micro_batches: 4
lazy_inline: true
matrix: {pp: [1, 4]}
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


def rows_of(session, text, in_full):
    contest = Contest(session, load_text(text), in_full)
    contest.run(lambda _: None)
    return contest.rows


def test_a_deep_net_is_extrapolated_and_its_winner_compiled_in_full(session):
    winner, other = rows_of(session, DEEP, "winner")
    assert not winner.extrapolated and other.extrapolated
    guess = winner.shortlisted_as
    assert guess.fit.peak == pytest.approx(winner.fit.peak, rel=0.05)
    assert guess.seconds == pytest.approx(winner.seconds, rel=0.15)
    assert guess.sent == pytest.approx(winner.sent, rel=0.05)


def test_a_winner_that_does_not_fit_in_full_gives_way_to_the_next(session):
    text = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 2, full_batch: true}
expect: {max_memory: 1M}
cases:
  doubling:  # it grows far faster than the line through its first two copies
    inputs: {x: [8]}
    layers: {y: {op: Tile, args: [x, [2]], repeat: 16}}
  steady:
    inputs: {x: [32768]}
    layers: {y: {op: Exp, args: [x], repeat: 128}}
"""
    steady, doubling = rows_of(session, text, "winner")
    assert doubling.shortlisted_as.standing is Standing.FITS
    assert doubling.standing is Standing.TOO_LARGE
    assert (steady.standing, steady.extrapolated) == (Standing.FITS, False)
