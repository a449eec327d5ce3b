"""Whether cutting a batch into parts changes what a step computes."""

import pytest

MASKED = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [4, 1], init: [[8], [0], [2], [2]]}
  keep: {shape: [4, 1], init: [[1], [0], [1], [1]]}
params: {w: {shape: [1, 1], init: 1}, v: {shape: [1, 1], init: 1}}
layers:
  y: {op: MatMul, args: [x, w]}
  z: {op: MatMul, args: [y, v]}
  kept: {op: Mul, args: [z, keep]}
  total: {op: ReduceSum, args: [kept]}
  count: {op: ReduceSum, args: [keep]}
  ratio: {op: RealDiv, args: [total, count]}
step: train
expect: {numerics: true}
"""
MEAN = "layers: {loss: {op: ReduceMean, args: [kept]}}, outputs: [loss]"
STAGES = "parallel: {pipeline_stages: 2}, layers: {y: {stage: 0}, z: {stage: 1}, count: {stage: 1}}"


@pytest.fixture
def verdict(judge):
    def of(changes):
        result = judge(f"{MASKED}cases:\n  only: {{{changes}}}")
        assert result.numerics and result.numerics.verified, result.problems
        return result

    return of


@pytest.mark.parametrize(
    ("changes", "in_parts", "whole", "cause"),
    [
        ("micro_batches: 2", 5, 4, "mixes the samples"),  # (8/1 + 4/2) / 2, and 12/3
        ("micro_batches: 2, optimizer: {name: Adam}", 5, 4, "mixes the samples"),
        (STAGES, 5, 4, "mixes the samples"),
        ("interleave: 2", 10, 4, "mixes the samples"),
        ("micro_batches: 2, outputs: [total]", 6, 12, "0.5 times"),
        (f"micro_batches: 2, sens: 1, {MEAN}", 6, 3, "2 times"),
    ],
)
def test_a_changed_gradient_gets_a_warning(verdict, changes, in_parts, whole, cause):
    (warning,) = verdict(changes).warnings
    assert f"is {in_parts}, and the whole batch gives {whole}" in warning.message
    assert cause in warning.details[0]


@pytest.mark.parametrize(
    "changes",
    [
        f"micro_batches: 2, {MEAN}",
        "micro_batches: 2, sens: 1, outputs: [total]",
        "interleave: 2, outputs: [total]",
        "step: forward, interleave: 2, outputs: [kept]",
    ],
)
def test_an_unchanged_result_gets_none(verdict, changes):
    found = verdict(changes)
    assert not found.warnings
    assert not any("whole batch" in note for note in found.numerics.notes)


def test_a_factor_is_only_noted_where_the_case_has_no_loss(verdict):
    found = verdict("micro_batches: 2, outputs: [kept]")
    assert not found.warnings
    assert "the micro-batches give 0.5 times the whole batch's result" in found.numerics.notes


def test_a_net_that_takes_only_a_micro_batch_says_so(verdict):
    found = verdict(
        "micro_batches: 2, layers: {flat: {op: Reshape, args: [kept, [2]]}}, outputs: [flat]"
    )
    assert "not compared with the whole batch" in found.numerics.notes[-1]
