"""A case is verified only if the check could have failed."""

import pytest

from shardcase.verdict.result import Outcome

TRANSPOSE = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: [4, 4]}
step: grad
layers:
  a: {op: Transpose, args: [x, [1, 0]], strategy: [[2, 1]]}
expect: {numerics: true}
"""
OWN_BATCHES = "parallel: {parallel_mode: data_parallel}"
SUM = "s: {op: ReduceSum, args: [a], strategy: [[1, 2]]}"
PRODUCT = "params: {w: [4, 4]}, layers: {y: {op: MatMul, args: [a, w], strategy: [[1, 1], [1, 2]]}}"


@pytest.fixture
def transposed(judge):
    return lambda changes: judge(f"{TRANSPOSE}cases:\n  only: {{{changes}}}")


@pytest.mark.parametrize(
    "changes",
    [
        f"layers: {{{SUM}}}",
        f"layers: {{{SUM}, half: {{expr: s / 2}}}}",
        "layers: {s: {fn: ops.mean, args: [a]}}",
        "mesh: {m: 2}, inputs: {x: [4, 1]}, consts: {k: {shape: [4, 1], init: ones}}, layers: {"
        "s: {op: MatMul, args: [a, k], layout: [[null, m], [m, null]]}}",
        f"{OWN_BATCHES}, layers: {{b: {{op: Neg, args: [x]}}}}, outputs: [a, b]",
        f"{OWN_BATCHES}, layers: {{b: {{op: Split, args: [a], attrs: {{output_num: 2}}}}}}",
        "inputs: {slope: {shape: [4, 4], init: ones}}, sens: input",
        f"parallel: {{parallel_mode: auto_parallel, search_mode: sharding_propagation}}, {PRODUCT}",
        "parallel: {parallel_mode: auto_parallel, search_mode: recursive_programming}, "
        "params: {w: [4, 4]}, layers: {a: {strategy: null}, y: {op: MatMul, args: [a, w]}}",
        f"step: train, interleave: 2, inputs: {{x: [8, 4]}}, {PRODUCT}",
        "inputs: {z: [4, 4]}, layers: {b: {op: Sin, args: [z]}, c: {op: Add, args: [a, b]}}",
        "layers: {p: {op: Softmax, args: [a], strategy: [[2, 1]]}}",
    ],
)
def test_gradients_that_tell_too_little_are_checked_with_random_weights(transposed, changes):
    result = transposed(changes)
    assert result.outcome is Outcome.PASSED, result.problems
    assert any("also weighted at random" in note for note in result.numerics.notes)


def test_gradients_that_vary_need_no_second_check(transposed):
    result = transposed("layers: {y: {op: Sin, args: [a], strategy: [[2, 1]]}}")
    assert result.numerics.verified
    assert not result.numerics.notes


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ("step: forward, inputs: {x: {shape: [4, 4], init: ones}}", "each output has one value"),
        (
            f"step: forward, inputs: {{x: {{shape: [4, 4], init: 3}}}}, layers: {{{SUM}}}",
            "each output has one value",
        ),
        (
            f"layers: {{{SUM}, y: {{op: BroadcastTo, args: [s], attrs: {{shape: [4]}}}}}}",
            "it is the same with random weights",
        ),
        (
            f"cells: {{loss: {{inputs: [a], layers: {{{SUM}}}}}}}, "
            "layers: {y: {cell: loss, args: [a]}}",
            "outside any cell",
        ),
    ],
)
def test_a_check_that_stays_blind_verifies_nothing(transposed, changes, reason):
    result = transposed(changes)
    assert result.outcome is Outcome.UNVERIFIED
    assert reason in result.problems[0].message
    assert "`init`" in result.problems[0].fix


def test_a_single_number_from_varied_data_is_verified(transposed):
    assert transposed(f"step: forward, layers: {{{SUM}}}").numerics.verified


@pytest.mark.parametrize("layer", ["fn: mint.argmax", "op: Swiglu"])
def test_a_graph_is_not_verified_against_itself(judge, layer):
    result = judge(f"""
        inputs: {{x: [4, 6]}}
        layers: {{y: {{{layer}, args: [x, 0]}}}}
        expect: {{numerics: true}}
        """)
    assert result.outcome == "unverified"
    assert "compared with itself" in result.problems[0].message
