"""Memory and FLOPs from the real compiler's graphs. Each value is worked out by hand."""

import pytest

from shardcase.graph import estimate
from shardcase.graph.nodes import Graph, Model
from shardcase.graph.scopes import Scopes
from shardcase.protocol.metrics import PEAK_MEMORY
from shardcase.protocol.plan import Plan
from shardcase.verdict.expectations import misses
from shardcase.verdict.fitting import estimate_warnings, fit_of
from shardcase.verdict.result import Outcome

MIB = 2**20
CHAIN = """
inputs: {x: [512, 512]}
params: {w: [512, 1024]}
layers:
  up: {op: MatMul, args: [x, w]}
  flat: {op: Reshape, args: [up, [524288]]}
  act: {op: ReLU, args: [flat]}
  out: {op: Neg, args: [act]}
"""
BLOCKS = """
inputs: {x: [4096, 64]}
cells:
  block:
    inputs: [x]
    lazy_inline: %s
    params: {w1: [64, 1024], w2: [1024, 64]}
    layers:
      up: {op: MatMul, args: [x, w1]}
      act: {op: Tanh, args: [up]}
      down: {op: MatMul, args: [act, w2]}
layers:
  blocks: {cell: block, args: [x], repeat: 6, recompute: %s}
step: train
optimizer: AdamWeightDecay
"""
PIPELINE = """
parallel:
  parallel_mode: semi_auto_parallel
  device_num: 2
  pipeline_stages: 2
  pipeline_config: {pipeline_interleave: true, pipeline_scheduler: %s}
  global_rank: 0
inputs: {x: [8192, 16]}
cells:
  block:
    inputs: [x]
    params: {w1: [16, 1024], w2: [1024, 16]}
    layers:
      up: {op: MatMul, args: [x, w1]}
      down: {op: MatMul, args: [up, w2]}
layers:
  blocks: {cell: block, args: [x], repeat: 4, stage: {chunks: 2}}
step: train
micro_batches: 8
lazy_inline: true
"""


def plan_of(judge, text):
    result = judge(text)
    assert result.outcome is Outcome.PASSED, result.problems
    assert not any("unknown" in warning.message for warning in result.warnings)
    return result.plans[0]


def test_a_buffer_lives_until_its_last_use_and_a_reshape_takes_none(judge):
    plan = plan_of(judge, CHAIN)
    memory = plan.memory
    assert (memory.parameters, memory.activations, memory.other) == (2 * MIB, 4 * MIB, MIB)
    assert memory.peak == 7 * MIB == max(map(sum, memory.curve))
    assert {item.layer for item in memory.largest} == {"w", "x", "up", "act"}
    assert plan.flops == 2 * 512 * 512 * 1024


def test_a_budget_holds_up_to_the_peak_and_names_the_largest_tensors(judge):
    passed = judge(CHAIN + "expect: {max_memory: 7M}")
    assert passed.outcome is Outcome.PASSED
    assert fit_of(passed.case, passed.plans).headroom == 0
    failed = judge(CHAIN + f"expect: {{max_memory: {7 * MIB - 1}}}")
    assert failed.outcome is Outcome.FAILED
    assert fit_of(failed.case, failed.plans).fits is False
    assert any("MatMul [512, 1024] float32 of `up`" in line for line in failed.problems[0].details)


@pytest.mark.parametrize("lazy", ["false", "true"])
def test_recompute_trades_memory_for_flops(judge, lazy):
    kept, recomputed = (plan_of(judge, BLOCKS % (lazy, flag)) for flag in ("false", "true"))
    product, wide, weights = 2 * 4096 * 64 * 1024, 16 * MIB, 6 * MIB // 2
    # The first block needs no gradient of its input, but a shared graph computes it too.
    assert kept.flops == (36 if lazy == "true" else 35) * product
    assert kept.flops + 5 * product <= recomputed.flops <= kept.flops + 12 * product
    assert kept.memory.activations >= 6 * wide
    assert recomputed.memory.activations < 4 * wide
    assert recomputed.memory.peak < kept.memory.peak - 3 * wide
    assert kept.memory.parameters == weights
    assert 2 * weights <= kept.memory.optimizer < 2 * weights + 4096
    first = kept.memory.largest[0]
    assert (first.layer, first.op, first.count) == ("blocks.*.act", "Tanh", 6)


def test_the_schedule_decides_how_many_micro_batches_are_alive(judge):
    gpipe, alternating = (plan_of(judge, PIPELINE % name).memory for name in ("gpipe", "1f1b"))
    assert (gpipe.largest[0].layer, gpipe.largest[0].count) == ("blocks.*.up", 2 * 8)
    assert alternating.largest[0].count <= 5


def test_the_parallel_optimizer_splits_its_state(judge):
    plan = plan_of(
        judge,
        """
        parallel:
          {parallel_mode: semi_auto_parallel, device_num: 8, enable_parallel_optimizer: true}
        inputs: {x: [64, 1024]}
        params: {w: [1024, 2048]}
        layers: {y: {op: MatMul, args: [x, w], strategy: [[8, 1], [1, 1]]}}
        step: train
        optimizer: AdamWeightDecay
        """,
    )
    assert plan.memory.parameters == MIB
    assert 2 * MIB <= plan.memory.optimizer < 2 * MIB + 4096
    assert plan.memory.peak > (3 + 8) * MIB  # the whole gradient exists before it is scattered


@pytest.mark.parametrize(
    ("inputs", "layer", "forward", "with_gradients"),
    [
        (
            "{a: [32, 8], b: [16, 32]}",
            "{op: MatMul, args: [a, b], attrs: {transpose_a: true, transpose_b: true}}",
            2 * 8 * 32 * 16,
            3,
        ),
        ("{a: [4, 8, 32], b: [4, 32, 16]}", "{op: BatchMatMul, args: [a, b]}", 8 * 8 * 32 * 16, 3),
        (
            "{a: [2, 8, 10, 10], b: [6, 4, 3, 3]}",
            "{op: Conv2D, args: [a, b], attrs: {out_channel: 6, kernel_size: 3, group: 2}}",
            2 * (2 * 6 * 8 * 8) * (4 * 3 * 3),
            3,
        ),
        (
            "{a: [2, 4, 6, 6, 6], b: [5, 4, 3, 3, 3]}",
            "{op: Conv3D, args: [a, b], attrs: {out_channel: 5, kernel_size: 3}}",
            2 * (2 * 5 * 4**3) * (4 * 27),
            3,
        ),
        (
            "{q: {shape: [2, 4, 64, 16], dtype: float16},"
            " k: {shape: [2, 2, 128, 16], dtype: float16}}",
            "{op: FlashAttentionScore, args: [q, k, k], attrs: {head_num: 4, input_layout: BNSD}}",
            4 * 2 * 4 * 64 * 128 * 16,
            3.5,
        ),
    ],
)
def test_flops_of_an_operator_and_its_gradients(judge, inputs, layer, forward, with_gradients):
    # The square makes the gradient need the forward result.
    pick = "y[3]" if "Attention" in layer else "y"
    layers = f"layers:\n  y: {layer}\n  out: {{expr: '{pick} * {pick}'}}\n"
    assert plan_of(judge, f"inputs: {inputs}\n{layers}step: grad").flops == with_gradients * forward


@pytest.mark.parametrize(("budget", "outcome"), [("1G", "unverified"), ("1M", "failed")])
def test_a_dynamic_shape_gives_only_a_lower_bound(judge, budget, outcome):
    result = judge(f"""
        inputs: {{x: [null, 512]}}
        params: {{w: [512, 1024]}}
        layers: {{y: {{op: MatMul, args: [x, w]}}}}
        expect: {{max_memory: {budget}}}
    """)
    (plan,) = result.plans
    assert result.outcome == outcome
    assert (plan.memory.peak, plan.memory.at_least, plan.flops) == (None, 2 * MIB, None)
    assert ("at least" in result.problems[0].message) == (outcome == "failed")


def test_an_error_in_the_estimate_shows_as_unknown_and_as_a_warning(judge):
    broken = Model(Graph("main", (), (), "nowhere"), None, {}, {})
    plan = estimate.with_costs(Plan(0), broken, Scopes({}, {}, {}, {}), (), {}, 1)
    assert PEAK_MEMORY.measure(plan).value is None
    plain, budgeted = (judge(CHAIN + more).case for more in ("", "expect: {max_memory: 1G}"))
    assert not list(misses(plain, [plan]))
    assert [outcome for outcome, _ in misses(budgeted, [plan])] == [Outcome.UNVERIFIED]
    assert "AttributeError" in next(estimate_warnings(plain, [plan])).message


def test_a_constant_in_bfloat16_takes_two_bytes_an_element(judge):
    plan = plan_of(
        judge,
        """
        inputs: {x: {shape: [512, 1024], dtype: bfloat16}}
        layers: {y: {op: Tanh, args: [x]}}
        step: grad
        """,
    )
    (ones,) = (item for item in plan.memory.largest if item.op == "Constant")
    assert (ones.dtype, ones.bytes) == ("bfloat16", MIB)


def test_a_real_exchange_with_computed_splits_gets_two_bounds(judge):
    result = judge("""
        parallel: {parallel_mode: data_parallel, device_num: 4}
        inputs:
          x: [262144]
          send: {shape: [4], dtype: int64}
          receive: {shape: [4], dtype: int64}
        params: {w: [512, 2048]}
        layers:
          there: {op: AlltoAllV, args: [x, send, receive]}
          rows: {op: Reshape, args: [there, [-1, 512]]}
          y: {op: MatMul, args: [rows, w]}
        expect: {max_memory: 15M}
    """)
    (plan,) = result.plans
    assert [peak // MIB for _, peak in plan.memory.by_load] == [10, 15, 25]
    assert plan.flops == 2 * 512 * 512 * 2048
    assert result.outcome is Outcome.UNVERIFIED
    assert "fits up to 1.9 times the even load" in result.problems[0].message
