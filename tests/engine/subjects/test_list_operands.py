"""Operators that take lists of tensors, by strategy and by layout."""

import pytest

from shardcase.case import load_text

GROUPED = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
mesh: {tp: 4}
inputs:
  x: {shape: [32, 16], dtype: float16}
  groups: {shape: [4], dtype: int64, init: [8, 16, 24, 32]}
params: {w: {shape: [4, 16, 32], dtype: float16}}
layers:
  up:
    op: GroupedMatmul
    attrs: {split_item: 3, group_type: 0}
    args: [[x], [w], null, null, null, null, null, groups]
"""
NULLS = "[[]], " * 5
BY_STRATEGY = f"    strategy: [[[1, 1]], [[1, 1, 4]], {NULLS}[1]]"
BY_LAYOUT = f"""\
    prim_attrs: {{self_define_shard: true}}
    layout: [[[null, null]], [[null, null, tp]], {NULLS}[null]]
    out_layout: [[null, tp]]
"""


@pytest.mark.parametrize("sharding", [BY_STRATEGY, BY_LAYOUT])
def test_the_plan_has_a_strategy_for_each_tensor(judge, sharding):
    result = judge(GROUPED + sharding)
    assert (result.outcome, result.warnings) == ("passed", ())
    (plan,) = result.plans
    assert plan.strategies["up"] == ((1, 1), (1, 1, 4), (1,))
    assert plan.slices["w"] == (4, 16, 8)


def test_an_operator_that_the_compiler_replaces(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
        inputs: {x: [32, 16], i: {shape: [8], dtype: int32}, j: {shape: [8], dtype: int32}}
        layers: {y: {op: Index, args: [x, [i, j]], strategy: [[4, 1], [[1], [1]]]}}
    """)
    assert (result.outcome, result.warnings) == ("passed", ())
    assert result.plans[0].strategies["y"] == ((4, 1), (1,), (1,))


def test_layouts_must_line_up_with_null_arguments():
    (case,) = load_text(GROUPED + BY_LAYOUT.replace(NULLS, ""))
    (problem,) = case.problems
    assert problem.message == "this layout belongs to argument 3, which is `null`"
