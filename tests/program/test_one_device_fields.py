"""Only what is declared to decide the values reaches the net on one device."""

from dataclasses import MISSING, fields

import pytest

from shardcase.case import load_text
from shardcase.program.fields import changed_fields, default_of
from shardcase.program.model import Cell, Layer, Parameter, Program
from shardcase.program.one_device import on_one_device

REQUIRED = {
    Program: {"inputs", "main"},
    Cell: {"inputs", "layers", "outputs"},
    Layer: {"kind", "target"},
    Parameter: {"tensor"},
}
SHARDED = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, pipeline_stages: 2}
mesh: {dp: 2, mp: 2}
step: train
amp: O2
micro_batches: 4
repeat_dim_direct: right
inputs: {x: [16, 8]}
cells:
  block:
    lazy_inline: true
    inputs: [x]
    params: {w: {shape: [8, 8], parallel_optimizer: false, comm_fusion: 2, requires_grad: false}}
    layers:
      y: {op: MatMul, args: [x, w], attrs: {transpose_b: true}, strategy: [[2, 1], [1, 1]]}
layers:
  blocks: {cell: block, args: [x], repeat: 2, stage: [0, 1], recompute: true}
  moved: {op: Reshard, args: [blocks], layout: [[dp, mp]]}
"""


@pytest.mark.parametrize("kind", REQUIRED)
def test_every_field_says_whether_it_decides_the_values(kind):
    """Give a new field a default, and `metadata=VALUES` or `metadata=PLAN_ONLY`."""
    undeclared = {field.name for field in fields(kind) if "decides_values" not in field.metadata}
    assert undeclared == REQUIRED[kind]
    assert {field.name for field in fields(kind) if default_of(field) is MISSING} == REQUIRED[kind]


def test_one_device_keeps_the_values_and_drops_the_plan():
    (case,) = load_text(SHARDED)
    plain = on_one_device(case.program)
    (block,) = plain.cells.values()
    kept = {"cells", "training", "step", "optimizer", "amp", "micro_batches"}
    assert set(changed_fields(plain)) == kept
    assert set(changed_fields(block)) == {"params", "name"}
    assert set(changed_fields(block.params["w"])) == {"requires_grad"}
    assert set(changed_fields(block.layers["y"])) == {"args", "attrs"}
    assert set(changed_fields(plain.main.layers["blocks"])) == {"args", "repeat"}


def test_a_net_with_reshard_can_be_compared_with_one_device(judge):
    result = judge("""
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
mesh: {dp: 2, mp: 2}
inputs: {x: [8, 8]}
layers:
  a: {op: ReLU, args: [x], strategy: [[4, 1]]}
  moved: {op: Reshard, args: [a], layout: [[dp, mp]]}
  b: {op: Neg, args: [moved], strategy: [[2, 2]]}
expect: {numerics: true}
""")
    assert result.numerics.verified, result.problems
    assert result.outcome.value == "passed"
