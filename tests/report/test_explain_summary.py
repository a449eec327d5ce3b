"""The summary with which `explain` opens, on what the real compiler makes."""

import re

import pytest

from report.samples import flowing
from shardcase.program.paths import matches
from shardcase.report.notation import duration, fold_paths, rounded

BLOCKS = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
step: train
inputs: {x: [16, 32]}
cells:
  block:
    inputs: [x]
    params: {w1: [32, 128], w2: [128, 32]}
    layers:
      up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 4]]}
      act: {op: GeLU, args: [up]}
      down: {op: MatMul, args: [act, w2], strategy: [[2, 4], [4, 1]]}
layers:
  blocks: {cell: block, args: [x], repeat: 3}
  last: {op: Square, args: [blocks], strategy: [[2, 1]]}
"""
AROUND_RESHAPE = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 4, full_batch: false}
step: grad
inputs: {x: [8, 16]}
layers:
  fitting: {op: ReLU, args: [x]}
  written: {op: Exp, args: [fitting], strategy: [[4, 1]]}
  columns: {op: Sin, args: [written], strategy: [[1, 4]]}
  reshape: {op: Reshape, args: [columns, [8, 4, 4]]}
  dense: {nn: Tanh, args: [reshape]}
"""


def paragraph(output, title):
    (found,) = (part for part in output.split("\n\n") if part.startswith(title))
    return flowing(found)


def test_a_large_case_gets_the_summary_and_its_detail_on_request(explain, monkeypatch):
    monkeypatch.setattr("shardcase.cli.explain._MOST_LINES_UNASKED", 30)
    output = explain(BLOCKS + "expect: {max_memory: 1M}\n")
    # Each of the six weights has a [32, 32] float32 slice, which a ring of 2 sends once.
    assert "gradient - 24 KiB 6 AllReduce" in paragraph(output, "What rank 0 sends, by role")
    assert "ranks 0,4 - 24 KiB 6 AllReduce" in paragraph(output, "What rank 0 sends, by group")
    assert (
        "12 KiB 3 x 4 KiB AllReduce backward ranks 0,4 gradient for `blocks.{0-2}.w1`"
        in paragraph(output, "The largest collectives")
    )
    unsharded = paragraph(output, "Layers without a strategy")
    assert re.findall("`.*?`", unsharded) == ["`blocks.{0-2}.act`"]
    assert "GeLU [[8, 1]]" in unsharded
    estimates = paragraph(output, "Estimates")
    assert re.search(r"it fits into the 1 MiB of `max_memory`, with .* of headroom", estimates)
    assert "has 24 KiB parameters" in estimates
    assert re.search(r"an estimated .* compute, .* communication, 0 s waiting", estimates)
    assert "applied" not in output
    assert "`--detail` shows it" in output

    detailed = explain(BLOCKS, "--detail")
    assert detailed.index("Totals for") < detailed.index("blocks.{0-2}.act  GeLU")
    assert "`--detail`" not in detailed


def test_a_folded_name_chooses_its_layers(explain):
    output = explain(BLOCKS, "--layer", "blocks.{0,2}.act")
    assert re.findall(r"(?m)^\S+  \w+$", output) == ["blocks.{0,2}.act  GeLU"]


def test_only_a_layer_whose_missing_strategy_moves_data_is_named(explain):
    output = explain(AROUND_RESHAPE + "expect: {max_memory: 1K}\n", "--no-detail")
    assert re.findall("`.*?`", paragraph(output, "Layers without a strategy")) == ["`dense.tanh`"]
    assert "more than the 1 KiB of `max_memory`" in flowing(output)
    assert "applied" not in output


@pytest.mark.parametrize("copies", [[3], [0, 1, 2], [0, 3, 6, 9, 12], [0, 2, 5, 7, 9, 11, 13, 15]])
def test_a_folded_name_matches_just_its_copies(copies):
    ((folded, _),) = fold_paths((f"a.{n}.c", None) for n in copies)
    assert [n for n in range(20) if matches(folded, f"a.{n}.c")] == copies


def test_amounts_have_three_digits():
    flops = [rounded(n, "FLOPs") for n in (0, 999, 1234, 45_600_000, 7 * 10**14)]
    assert flops == ["0 FLOPs", "999 FLOPs", "1.23 kFLOPs", "45.6 MFLOPs", "700 TFLOPs"]
    assert [duration(n) for n in (0, 2e-5, 0.1234, 1234.5)] == ["0 s", "20 us", "123 ms", "1,234 s"]
