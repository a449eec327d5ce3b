"""Refusals of the real compiler, and what we say about them."""

import pytest

HEAD = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: %d%s}
mesh: {dp: 2, mp: 4}
inputs: {x: %s}
params: {w: [32, 6], v: [16, 32], b: [32]}
"""


def case(*layers, rest="", devices=8, parallel="", x="[16, 32]"):
    head = HEAD % (devices, parallel, x)
    if "layout" not in "".join(layers):
        head = head.replace("mesh: {dp: 2, mp: 4}\n", "")
    return head + rest + "layers:\n" + "".join(f"  {layer}\n" for layer in layers)


def matmul(sharding, **settings):
    return case(f"y: {{op: MatMul, args: [x, w], {sharding}}}", **settings)


PIPELINE = ("a: {op: Mul, args: [x, b], stage: %d}", "y: {op: MatMul, args: [a, w], stage: %d}")


def pipeline(stages, first, second, rest=""):
    layers = PIPELINE[0] % first, PIPELINE[1] % second
    return case(*layers, parallel=f", pipeline_stages: {stages}", rest=f"step: train\n{rest}")


# The case; what stands at the caret; our words; the fix; MindSpore's words.
REFUSALS = {
    "not divisible": (
        matmul("strategy: [[1, 1], [1, 4]]"),
        "4]]}",
        "layer `y` can't split `w` [32, 6]: dimension 1 (6) is not divisible by 4",
        "try 1 or 2",
        "shape value 6 at dim index 1 cannot be divisible by strategy value 4",
    ),
    "dynamic": (
        matmul("strategy: [[8, 1], [1, 1]]", x="[{divisor: 2}, 32]"),
        "8, 1]",
        "`x` [null, 32]: dimension 0 is dynamic, and its divisor (2) is not divisible by 8",
        "try 1 or 2",
        "divisor 2",
    ),
    "no power of two": (
        matmul("strategy: [[1, 1], [1, 3]]"),
        "3]]}",
        "3, for dimension 1 (6), is not a power of two",
        "try 1 or 2",
        "must be the power of 2",
    ),
    "too few dimensions": (
        matmul("strategy: [[2, 1], [1]]"),
        "[1]]}",
        "`w` [32, 6] has 2 dimensions, but its strategy is for 1",
        "try [[2, 1], [1, 1]]",
        "strategy len: 1",
    ),
    "too few operands": (
        matmul("strategy: [[2, 1]]"),
        "[[2, 1]]",
        "has 2 tensor operands, `x` [16, 32] and `w` [32, 6], but its strategy is for 1",
        "try [[2, 1], [1, 1]]",
        "strategy size: 1",
    ),
    "too many devices": (
        matmul("strategy: [[8, 2], [2, 1]]"),
        "[[8, 2]",
        "needs 16 devices, but there are only 8",
        "try [[4, 2], [2, 1]] or [[8, 1], [1, 1]]",
        "requires 16 devices",
    ),
    "contraction disagrees": (
        matmul("strategy: [[2, 2], [4, 1]]"),
        "4, 1]]",
        "dimension 1 of `x` [16, 32] into 2, but dimension 0 of `w` [32, 6] into 4",
        "try [[2, 2], [2, 1]] or [[2, 4], [4, 1]]",
        "shard num of first input's column",
    ),
    "bias disagrees": (
        case("y: {op: BiasAdd, args: [x, b], strategy: [[2, 4], [2]]}"),
        "2]]}",
        "dimension 1 of `x` [16, 32] into 4, but dimension 0 of `b` [32] into 2",
        "try [[2, 4], [4]] or [[2, 2], [2]]",
        "Invalid strategy",
    ),
    "axis must be whole": (
        case("y: {op: Softmax, args: [x], strategy: [[2, 4]]}"),
        "4]]}",
        "can't split `x` [16, 32] along dimension 1: Softmax needs it whole",
        "try 1",
        "axis dimension",
    ),
    "axis found by trial": (
        case("y: {op: LayerNorm, args: [x, b, b], strategy: [[2, 4], [4], [4]]}"),
        "4], [4], [4]]",
        "along dimension 1: LayerNorm needs it whole",
        "try [[2, 1], [1], [1]]",
        "begin_norm_axis",
    ),
    "never written": (
        case("y: {op: Softmax, args: [x], attrs: {axis: 0}}"),
        "Softmax",
        "has no strategy, so MindSpore splits `x` [16, 32] along dimension 0",
        "try `strategy: [[1, 1]]`",
        "axis dimension",
    ),
    "layout": (
        matmul("layout: [[dp, null], [null, mp]]"),
        "mp]]}",
        "can't split `w` [32, 6]: dimension 1 (6) is not divisible by 4",
        "try `layout: [[dp, null], [null, null]]`",
        "not divisible",
    ),
    "inside an nn layer": (
        case(
            "y: {nn: Dense, args: [x], attrs: {in_channels: 32, out_channels: 6},"
            " strategy: {matmul: [[1, 1], [4, 1]]}}"
        ),
        "4, 1]]",
        "layer `y.matmul` can't split `y.weight` [6, 32]: dimension 0 (6) is not divisible by 4",
        "try 1 or 2",
        "cannot be divisible",
    ),
    "inside nested cells": (
        case(
            "blocks: {cell: outer, args: [x], repeat: 2}",
            rest="cells:\n"
            "  outer: {inputs: [x], layers: {a: {expr: -x}, in: {cell: inner, args: [a]}}}\n"
            "  inner:\n"
            "    inputs: [x]\n"
            "    layers: {soft: {op: Softmax, args: [x], strategy: [[1, 8]]}}\n",
        ),
        "8]]}}",
        ".in.soft` can't split `x` [16, 32] along dimension 1",
        "try 1",
        "axis dimension",
    ),
    "shapes": (
        case("y: {op: MatMul, args: [x, v]}"),
        "v]}",
        "dimension 1 of `x` is 32, but dimension 0 of `v` is 16",
        "",
        "dimensions must be equal",
    ),
    "unused stages": (
        pipeline(4, 0, 1),
        "4}",
        "`pipeline_stages` is 4, but no layer is in stages 2 and 3",
        "give a layer `stage: 2`, or use fewer stages",
        "not equal to stage used",
    ),
    "unused segments": (
        pipeline(2, 0, 1).replace("stages: 2", "stages: 2, pipeline_segments: 3"),
        "3}",
        "`pipeline_segments` is 3, but the layers use 1",
        "give layers each `segment` from 0 to 2, and no other",
        "not equal to segment used",
    ),
    "stages in the wrong order": (
        pipeline(2, 1, 0),
        "0}",
        "layer `y`, in stage 0, uses `a` from stage 1",
        "data flows to later stages only, unless `pipeline_config` has `pipeline_interleave`",
        "stage setting is incorrect",
    ),
    "micro-batches": (
        pipeline(2, 0, 1, "micro_batches: 3\n"),
        "3",
        "input `x` can't be cut into 3 micro-batches",
        "",
        "micro size(3)",
    ),
    "several losses": (
        case("a: {op: Tanh, args: [x]}", "y: {op: MatMul, args: [x, w]}", rest="step: grad\n"),
        "grad",
        "needs one loss, and this net has several outputs",
        "name one under `outputs`, or add them up in a last layer",
        "multi output",
    ),
    "device count": (
        case("y: {op: ReLU, args: [x]}", devices=6),
        "6}",
        "MindSpore can't use 6 devices",
        "it takes 1, 2, 4 or a multiple of 8",
        "must be divisible by 8",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_is_explained_at_its_place(judge, name):
    text, at_caret, ours, fix, theirs = REFUSALS[name]
    result = judge(text)
    assert result.outcome == "failed"
    (problem,) = result.problems
    assert ours in problem.message
    assert problem.place.text[problem.place.column - 1 :].startswith(at_caret)
    assert problem.fix == fix
    assert problem.details[0].startswith("MindSpore: ")
    assert theirs in problem.details[0]


def test_nothing_is_suggested_that_does_not_compile(judge):
    """With a second bad layer, no change to the first makes the case compile."""
    bad = "{op: MatMul, args: [x, w], strategy: [[1, 1], [1, 4]]}"
    (problem,) = judge(case(f"y: {bad}", f"z: {bad}")).problems
    assert "is not divisible by 4" in problem.message
    assert problem.fix == ""
