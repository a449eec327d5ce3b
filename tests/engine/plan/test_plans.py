"""Plans of the real compiler against what the sharding should give, worked out beside each."""

from collections import Counter

import pytest

SEMI = "parallel: {parallel_mode: semi_auto_parallel, device_num: 8%s}\n"
BLOCKS = """\
inputs: {x: [16, 32]}
cells:
  block:
    %s
    inputs: [x]
    params: {w1: [32, 64], w2: [64, 32]}
    layers:
      up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 2]]}
      down: {op: MatMul, args: [up, w2], strategy: [[2, 2], [2, 1]]}
"""


@pytest.fixture
def plans(judge):
    def plans(text, **options):
        result = judge(text, **options)
        assert result.outcome == "passed", result.problems
        return result.plans

    return plans


def summary(plan):
    return Counter((c.op, c.direction, c.layer, c.role) for c in plan.collectives)


def test_two_layers_of_one_operator_and_a_layout_have_their_own_strategies(plans):
    (plan,) = plans(
        SEMI % "" + "mesh: {dp: 2, mp: 4}\ninputs: {x: [16, 32]}\nlayers:\n"
        "  a: {op: ReLU, args: [x], layout: [[[dp, mp], null]]}\n"
        "  b: {op: ReLU, args: [a], strategy: [[2, 4]]}\n"
        "  c: {op: Mul, args: [b, b]}\n"
    )
    assert plan.strategies == {"a": ((8, 1),), "b": ((2, 4),), "c": ((8, 1), (8, 1))}
    assert plan.layers["a"].inputs[0].axes == ((0, 1), ())


@pytest.mark.parametrize(
    ("alltoall", "op", "sent"),
    # A rank holds [2, 32] float32, 256 bytes. It keeps an eighth, or sends all to 7 others.
    [("true", "AlltoAll", 224), ("false", "AllGather", 1792)],
)
def test_a_redistribution_names_both_layers(plans, alltoall, op, sent):
    (plan,) = plans(
        SEMI % f", enable_alltoall: {alltoall}" + "inputs: {x: [16, 32]}\nlayers:\n"
        "  rows: {op: ReLU, args: [x], strategy: [[8, 1]]}\n"
        "  columns: {op: Tanh, args: [rows], strategy: [[1, 8]]}\n"
    )
    moved, gathered = plan.collectives
    assert (moved.op, moved.bytes, moved.source, moved.layer) == (op, sent, "rows", "columns")
    assert (gathered.op, gathered.role, gathered.layer) == ("AllGather", "output", "columns")


def test_lazy_inline_changes_neither_collectives_nor_their_causes(plans):
    layers = "layers: {b: {cell: block, args: [x], repeat: 3}, y: {op: Tanh, args: [b]}}\n"
    layers += "step: train\n"
    (plain,) = plans(SEMI % "" + BLOCKS % "" + layers)
    (lazy,) = plans(SEMI % "" + BLOCKS % "lazy_inline: true" + layers)
    assert summary(lazy) == summary(plain)
    assert (lazy.strategies, lazy.slices) == (plain.strategies, plain.slices)
    for copy in range(3):
        assert summary(lazy)["AllReduce", "forward", f"b.{copy}.down", "partial_result"] == 1
        assert summary(lazy)["AllReduce", "backward", f"b.{copy}.w1", "gradient"] == 1


def test_a_shared_cell_has_its_parameters_once(plans):
    layers = "layers: {a: {cell: block, args: [x]}, b: {cell: block, args: [a]}}\n"
    (plan,) = plans(SEMI % "" + BLOCKS % "shared: true" + layers)
    assert plan.slices["a.w1"] == plan.slices["b.w1"] == (32, 32)
    assert plan.param_bytes == 2 * 32 * 32 * 4


def test_a_split_gather_tells_its_own_sum_from_its_gradient(plans):
    (plan,) = plans(
        SEMI % "" + "inputs: {ids: {shape: [8, 2], dtype: int32}}\nparams: {table: [16, 4]}\n"
        "layers: {y: {op: Gather, args: [table, ids, 0], strategy: [[4, 1], [2, 1]]}}\nstep: train"
    )
    forward = [c for c in plan.collectives if c.direction == "forward"]
    assert [(c.layer, c.role, len(c.ranks)) for c in forward] == [("y", "operator", 4)]
    assert [len(c.ranks) for c in plan.collectives if c.role == "gradient"] == [2]
    assert plan.layers["y"].inputs[0].parameter == "table"


def test_data_parallel_reduces_each_gradient(plans):
    (plan,) = plans("""
        parallel: {parallel_mode: data_parallel, device_num: 8}
        inputs: {x: [2, 32]}
        params: {w: [32, 8], b: [8]}
        layers: {y: {op: MatMul, args: [x, w]}, z: {op: BiasAdd, args: [y, b]}}
        step: train
    """)
    assert {(c.layer, c.direction, c.bytes) for c in plan.collectives} == {
        ("w", "backward", 1792),
        ("b", "backward", 56),
    }


@pytest.mark.parametrize("mode", ["semi_auto_parallel", "data_parallel"])
def test_a_compile_allocates_no_parameter(plans, mode):
    """The weight has 256 GB, and so has each of Adam's two moments."""
    (plan,) = plans(f"""
        parallel: {{parallel_mode: {mode}, device_num: 2}}
        inputs: {{x: [2, 262144]}}
        params: {{w: [262144, 262144]}}
        layers: {{y: {{op: MatMul, args: [x, w]}}}}
        step: train
        optimizer: {{name: Adam}}
    """)
    assert plan.param_bytes == 2**38


def test_a_parameter_that_the_gradients_do_not_need_keeps_its_slice(plans):
    (plan,) = plans(
        SEMI % "" + "inputs: {x: [16, 32]}\nparams: {b: [32]}\nstep: grad\n"
        "layers: {y: {op: BiasAdd, args: [x, b], strategy: [[2, 4], [4]]}}\n"
    )
    assert plan.slices == {"b": (8,)}


def test_an_interleaved_pipeline_gives_each_stage_its_chunks(plans):
    config = ", pipeline_stages: 2, pipeline_config: {pipeline_interleave: true}"
    layers = "layers: {b: {cell: block, args: [x], repeat: 4, stage: [0, 1, 0, 1]}}\nstep: train\n"
    first, second = plans(SEMI % config + BLOCKS % "" + layers)
    assert set(first.strategies) == {"b.0.up", "b.0.down", "b.2.up", "b.2.down"}
    assert [path for path, shape in second.slices.items() if shape] == [
        "b.1.w1",
        "b.1.w2",
        "b.3.w1",
        "b.3.w2",
    ]
    # Two micro-batches leave stage 0 twice each, and the gradient of one border comes back.
    sends = Counter((c.direction, c.layer) for c in first.collectives if c.op == "Send")
    assert sends == {
        ("forward", "b.0.down"): 2,
        ("forward", "b.2.down"): 2,
        ("backward", "b.2.up"): 2,
    }


def test_a_parameter_lives_in_every_stage_that_uses_it(plans):
    first, second = plans(
        SEMI % ", pipeline_stages: 2" + "inputs: {x: [16, 32]}\n"
        "params: {tied: [32, 32], last: [32, 32]}\nlayers:\n"
        "  a: {op: MatMul, args: [x, tied]}\n"
        "  b: {op: MatMul, args: [a, last], stage: 1}\n"
        "  c: {op: MatMul, args: [b, tied]}\n"
        "  d: {op: MatMul, args: [c, last]}\n"
        "step: train\n"
    )
    assert first.slices == {"tied": (32, 32), "last": None}
    assert second.slices == {"tied": (32, 32), "last": (32, 32)}
    assert set(second.strategies) == {"b", "c", "d"}


def test_accumulation_reduces_gradients_once_a_step(plans):
    layers = "layers: {b: {cell: block, args: [x]}}\nstep: train\nmicro_batches: 4\n"
    (plan,) = plans(SEMI % "" + BLOCKS % "" + layers)
    assert summary(plan)["AllReduce", "forward", "b.down", "partial_result"] == 4
    assert summary(plan)["AllReduce", "backward", "b.w1", "gradient"] == 1


@pytest.mark.parametrize(
    ("layer", "rest"),
    [(", to_float: float16", ""), ("", "amp: {level: O3}\nloss_scale: 1024\n")],
    ids=["to_float", "amp"],
)
def test_mixed_precision_halves_the_bytes(plans, layer, rest):
    layers = f"layers: {{b: {{cell: block, args: [x]{layer}}}}}\nstep: train\n{rest}"
    (plan,) = plans(SEMI % "" + BLOCKS % "" + layers)
    (partial,) = (c for c in plan.collectives if (c.layer, c.direction) == ("b.down", "forward"))
    assert (partial.dtype, partial.bytes) == ("float16", 8 * 32 * 2)


def test_recompute_repeats_a_collective_in_the_backward_pass(plans):
    text = BLOCKS.replace(
        "[[2, 2], [2, 1]]}",
        "[[2, 2], [2, 1]]}\n      act: {op: GeLU, args: [down], strategy: [[2, 1]]}",
    )
    layers = "layers: {b: {cell: block, args: [x], recompute: %s}}\nstep: train\n"
    (kept,), (again,) = (plans(SEMI % "" + text % "" + layers % flag) for flag in ("false", "true"))
    assert summary(again) - summary(kept) == {
        ("AllReduce", "backward", "b.down", "partial_result"): 1
    }


def test_shapes_are_global_under_every_dataset_strategy(plans):
    net = "inputs: {x: [16, 32]}\nlayers: {y: {op: ReLU, args: [x], strategy: [[2, 4]]}}\n"
    for strategy in ("full_batch", "data_parallel", "[[2, 1]]"):
        (plan,) = plans(SEMI % f", dataset_strategy: {strategy}" + net)
        assert plan.layers["y"].inputs[0].shape == (16, 32)


def test_the_chip_decides_which_groups_are_legal(judge):
    text = (
        "parallel: {parallel_mode: semi_auto_parallel, device_num: 24}\n"
        "inputs: {x: [16, 48]}\nparams: {w: [48, 8]}\n"
        "layers: {y: {op: MatMul, args: [x, w], strategy: [[8, 3], [3, 1]]}}\n"
    )
    assert judge(text).outcome == "passed"
    assert judge(text + "soc: ascend910\nexpect: {error: .}").outcome == "passed"
