"""Whole cases with `numerics`, through the real compiler."""

import pytest

from shardcase.verdict.result import Outcome

MLP = """
vars: {type: float32, rows: 8}
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: {shape: [$rows, 16], dtype: $type}}
params: {w1: {shape: [16, 32], dtype: $type}, w2: {shape: [32, 4], dtype: $type}}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 1]]}
  act: {op: Tanh, args: [up], strategy: [[1, 2]]}
  down: {op: MatMul, args: [act, w2], strategy: [[1, 2], [2, 1]]}
expect: {numerics: true}
"""
SEGMENT_MAX = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 2], init: [[0, 1e-9], [2e-9, 3e-9], [4e-9, 5e-9], [6e-9, 7e-9]]}
  ids: {shape: [4], dtype: int32, init: [0, 1, 0, 1]}
layers:
  y: {op: UnsortedSegmentMax, args: [x, ids, 2], strategy: [[2, 2], [2]]}
  z: {op: Neg, args: [y], strategy: [[1, 1]]}
expect: {numerics: true}
"""
MEAN = "loss: {op: ReduceMean, args: [down, [0, 1]], strategy: [[2, 1]]}"


@pytest.fixture
def mlp(judge):
    return lambda changes: judge(f"{MLP}cases:\n  only: {{{changes}}}")


def compared(result):
    assert result.outcome is Outcome.PASSED, result.problems
    assert result.numerics.verified
    return [f"{item.quantity} {item.name}" for item in result.numerics.compared]


def test_a_miscompilation_of_tiny_values(judge):
    result = judge(SEGMENT_MAX)
    (problem,) = result.problems
    assert result.outcome is Outcome.FAILED
    assert problem.message.startswith("output `z` differs from one device's: at [")
    assert "the largest error is 1e-09" in problem.message
    assert problem.details[0].startswith("the first layer whose values diverge is `y`: at [")
    assert problem.place.text.startswith("  y:")


@pytest.mark.parametrize(
    ("changes", "tensors"),
    [
        ("", ["output down"]),
        ("step: grad, grad: all", ["gradient x", "gradient w1", "gradient w2"]),
        (
            "step: train",
            ["loss down", "change w1", "change w2", "change moments.w1", "change moments.w2"],
        ),
    ],
)
def test_what_each_step_compares(mlp, changes, tensors):
    assert sorted(compared(mlp(changes))) == sorted(tensors)


@pytest.mark.parametrize(
    "changes",
    [
        "vars: {type: float16}, step: train",
        "vars: {type: bfloat16}, step: grad",
        f"vars: {{rows: {{divisor: 4}}}}, step: train, layers: {{{MEAN}}}",
        "step: grad, inputs: {x: {shape: [null, 16]}, g: [null, 4]}, layers: {up: {strategy:"
        " [[1, 1], [1, 2]]}, gated: {op: Mul, args: [down, g], strategy: [[1, 2], [1, 2]]}}",
        "step: train, parallel: {pipeline_stages: 2}, layers: {up: {strategy: null, stage: 0},"
        " act: {strategy: null}, down: {strategy: null, stage: 1},"
        " tied: {op: MatMul, args: [act, w1], attrs: {transpose_b: true}, stage: 1},"
        " both: {op: MatMul, args: [tied, down], attrs: {transpose_a: true}}}",
        "step: grad, parallel: {dataset_strategy: data_parallel}",
        "parallel: {dataset_strategy: data_parallel}",
        "parallel: {dataset_strategy: [[1, 2]]}",
        "parallel: {device_num: 4}, mesh: {a: 2, b: 2},"
        " layers: {up: {strategy: null, layout: [[null, null], [null, [b, a]]]}}",
        "step: train, micro_batches: 2",
        "step: train, micro_batches: 2, sens: 3",
        "step: train, amp: O2, loss_scale: {value: 128, dynamic: true}",
        "step: train, layers: {act: {recompute: true}}, optimizer: {name: AdamWeightDecay}",
        "step: train, layers: {n: {nn: LayerNorm, args: [down], attrs: {normalized_shape: [4]}}}",
        "layers: {drop: {nn: Dropout, args: [down], attrs: {p: 0.5}}}",
    ],
)
def test_sound_programs_verify(mlp, changes):
    assert compared(mlp(changes))


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ("gradients_mean: true", "`gradients_mean` divides"),
        ("loss_repeated_mean: false", "multiplies each gradient by 2"),
        ("parallel_mode: data_parallel, gradients_mean: true", "`gradients_mean` divides"),
    ],
)
def test_documented_scalings_are_allowed_for_and_noted(mlp, settings, note):
    result = mlp(f"step: train, parallel: {{{settings}}}")
    assert compared(result)
    assert note in result.numerics.notes[0]


def test_a_written_tolerance_is_kept_to(mlp):
    result = mlp("vars: {type: float16}, expect: {numerics: {rtol: 1e-6}}")
    assert result.outcome is Outcome.FAILED


def test_a_gradient_that_is_zero_by_symmetry_is_checked_with_a_weighted_output(mlp):
    result = mlp(
        "step: grad, layers: {"
        "first: {op: ReduceMax, args: [down, 1], attrs: {keep_dims: true}, strategy: [[2, 1]]}, "
        "second: {op: ReverseV2, args: [first], attrs: {axis: [0]}, strategy: [[1, 1]]}, "
        "gap: {op: Sub, args: [first, second], strategy: [[2, 1], [2, 1]]}}"
    )
    assert compared(result) == ["gradient x"]
    assert result.numerics.compared[0].largest_value > 0.01
    assert "weighted at random" in result.numerics.notes[-1]


def test_rounding_noise_is_no_mismatch(mlp):
    """The centred values add up to zero, but for rounding, which the split changes."""
    result = mlp(
        "outputs: [total, down], layers: {"
        "mean: {op: ReduceMean, args: [down, 0], strategy: [[1, 1]]}, "
        "centred: {op: Sub, args: [down, mean], strategy: [[2, 1], [1]]}, "
        "total: {op: ReduceSum, args: [centred, 0], strategy: [[2, 1]]}}"
    )
    assert compared(result)
    assert "rounding alone explains the difference in `total`" in result.numerics.notes


def test_a_stand_in_is_named(mlp):
    result = mlp("layers: {gated: {op: Swiglu, args: [down, -1], strategy: [[2, 1]]}}")
    assert compared(result) == ["output gated"]
    assert result.numerics.stand_ins == ("Swiglu",)
    assert not result.warnings


def test_attention_over_lengths_that_do_not_add_up_is_unverified(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
        inputs: {x: [8, 2, 8]}
        consts: {mask: {shape: [2048, 2048], dtype: uint8, init: 0}}
        layers:
          y:
            op: FlashAttentionScore
            attrs: {head_num: 2, input_layout: TND, sparse_mode: 3}
            args: [x, x, x, null, null, null, mask, null, [3, 7], [3, 7]]
            strategy: [[1, 2, 1], [1, 2, 1], [1, 2, 1], [1, 1], [1], [1]]
        outputs: [y.3]
        expect: {numerics: true}
        """)
    assert result.outcome is Outcome.UNVERIFIED
    assert "do not add up" in result.problems[0].message


def test_a_stand_in_leaves_the_rest_of_one_device_to_pynative(mlp):
    layers = (
        "gated: {op: Swiglu, args: [down, -1], strategy: [[2, 1]]}, y: {op: Sin, args: [gated]}"
    )
    result = mlp(f"step: train, layers: {{{layers}}}")
    assert compared(result)
    assert result.numerics.stand_ins == ("Swiglu", "SwigluGrad")
    assert not result.numerics.notes


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ("training: true, layers: {y: {nn: Dropout, args: [down]}}", "Dropout is random"),
        ("step: train, layers: {y: {op: VirtualLoss, args: [down]}}", "VirtualLoss has no value"),
        ("layers: {y: {op: CumsumExt, args: [down, 1]}}", "no CPU kernel for CumsumExt"),
        ("vars: {rows: 8000000}", "too large"),
        ("parallel: {device_num: 1024}", "too large: 1024 ranks"),
        ("inputs: {x: {init: zeros}}", "every output is zero"),
        ("step: train, optimizer: {name: SGD, learning_rate: 1e-12}", "no parameter changes"),
        ("step: train, amp: O3, loss_scale: 1e9", "gradients overflow"),
        (
            "parallel: {parallel_mode: data_parallel}, layers: {y: {op: AllReduce, args: [down]}}",
            "the case itself calls AllReduce",
        ),
    ],
)
def test_what_cannot_be_checked_is_unverified(mlp, changes, reason):
    result = mlp(changes)
    assert result.outcome is Outcome.UNVERIFIED
    assert reason in result.problems[0].message
    assert result.plans


def test_written_exchanges_that_nobody_answers(judge):
    result = judge("""
        parallel: {parallel_mode: data_parallel, device_num: 2}
        inputs: {x: [4, 4]}
        layers:
          swap:
            op: NeighborExchange
            args: [[x]]
            attrs:
              send_rank_ids: {list: [1]}
              recv_rank_ids: {list: [1]}
              send_shapes: [{list: [4, 4]}]
              recv_shapes: [{list: [4, 4]}]
              recv_type: {dtype: float32}
        expect: {numerics: true}
    """)
    (problem,) = result.problems
    assert result.outcome is Outcome.FAILED
    assert "rank 0: at NeighborExchange of `swap`, waiting for rank 1" in problem.details


def test_ring_attention_has_no_counterpart_on_one_device(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
        inputs: {x: {shape: [1, 16, 16], dtype: float16}}
        layers:
          attend:
            op: FlashAttentionScore
            args: [x, x, x, null, null, null, null]
            attrs: {head_num: 2}
            prim_attrs: {enable_ring_attention: true, enable_ra_send_recv: true}
            strategy: [[1, 2, 1], [1, 2, 1], [1, 2, 1]]
        outputs: [attend.3]
        expect: {numerics: true}
    """)
    assert result.outcome is Outcome.UNVERIFIED
    assert "ring attention" in result.problems[0].message
