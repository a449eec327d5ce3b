"""A collective or a strategy goes to the layer that caused it, whatever code the layers share."""

import textwrap
from collections import Counter

import pytest

HEAD = "parallel: {parallel_mode: semi_auto_parallel, device_num: 8}\ninputs: {x: [16, 32]}\n"

# Each block sums over the rows, which are split, so it needs exactly one AllReduce.
BLOCKS = """
import mindspore as ms
from mindspore import mint, nn, ops


def helper(x):
    return ops.sum(x, 0, keepdim=True)


def recursive(x, depth):
    return helper(x) if depth == 0 else recursive(x, depth - 1)


@ms.jit
def jitted(x):
    return helper(x)


@ms.no_inline
def kept(x):
    return x - helper(x)


@ms.jit_class
class Tool:
    def total(self, x):
        return helper(x)


TOOL = Tool()


class Sum(nn.Cell):
    def construct(self, x):
        return helper(x)


OUTSIDE_THE_TREE = Sum()


class Block(nn.Cell):
    def __init__(self, how):
        super().__init__()
        self.how = how
        self.w = ms.Parameter(ms.common.initializer.initializer("ones", [32, 32]))

    def construct(self, x):
        x = ops.matmul(x, self.w)
        if self.how == "mint":
            return x - mint.sum(x, 0, True)
        if self.how == "method":
            return x - x.sum(axis=0, keepdims=True)
        if self.how == "mean":
            return x - x.mean(0, True)
        if self.how == "recursive":
            return x - recursive(x, 2)
        if self.how == "jit":
            return x - jitted(x)
        if self.how == "jit_class":
            return x - TOOL.total(x)
        if self.how == "outside":
            return x - OUTSIDE_THE_TREE(x)
        if self.how == "no_inline":
            return kept(x)
        return x - helper(x)


class Lazy(Block):
    @ms.lazy_inline
    def __init__(self, how):
        super().__init__(how)


class LazySum(nn.Cell):
    @ms.lazy_inline
    def __init__(self):
        super().__init__()

    def construct(self, x):
        return x - helper(x)


class Net(nn.Cell):
    def __init__(self, how="helper", kind="plain"):
        super().__init__()
        one = Block(how)
        make = {"lazy": lambda: Lazy(how), "no_weights": LazySum, "shared": lambda: one}
        self.blocks = nn.CellList([make.get(kind, lambda: Block(how))() for _ in range(2)])
        if kind == "recompute":
            self.blocks[0].recompute()

    def construct(self, x):
        for block in self.blocks:
            x = block(x)
        return x
"""


@pytest.fixture
def imported(judge, tmp_path):
    (tmp_path / "blocks.py").write_text(BLOCKS)

    def imported(attrs, rest=""):
        text = HEAD + f"layers: {{m: {{import: 'blocks:Net', args: [x], attrs: {attrs}}}}}\n"
        return judge(text + rest, file=str(tmp_path / "case.yaml"), allow_import=True)

    return imported


def sums(result, direction="forward"):
    assert result.outcome == "passed", result.problems
    return Counter(
        item.layer
        for item in result.plans[0].collectives
        if (item.role, item.direction) == ("partial_result", direction)
    )


def test_of_two_uses_only_the_second_needs_a_collective(judge):
    result = judge(
        HEAD + "layers:\n"
        "  a: {fn: mint.sum, args: [x, 1], attrs: {keepdim: true}}\n"
        "  s: {expr: x - a}\n"
        "  b: {fn: mint.sum, args: [s, 0], attrs: {keepdim: true}}\n"
    )
    assert sums(result) == {"b": 1}
    assert {path.partition(".")[0] for path in result.plans[0].strategies} == {"a", "s", "b"}


@pytest.mark.parametrize("function", ["ops.sum", "ops.mean", "Tensor.sum", "Tensor.amax"])
def test_each_copy_of_a_function_layer_has_its_own_collectives(judge, function):
    result = judge(
        HEAD + "cells:\n  block:\n    inputs: [x]\n    params: {w: [32, 32]}\n    layers:\n"
        "      h: {expr: x @ w}\n"
        f"      total: {{fn: {function}, args: [h, 0]}}\n"
        "      y: {expr: h * total}\n"
        "layers: {b: {cell: block, args: [x], repeat: 3}}\nstep: train\n"
    )
    each_once = {f"b.{copy}.total": 1 for copy in range(3)}
    assert sums(result) == each_once
    assert sums(result, "backward") == each_once


@pytest.mark.parametrize(
    "layer", ["{expr: 'X[1:9]'}", "{nn: Softmax, attrs: {axis: 1}, args: [X]}", "{expr: X @ w}"]
)
def test_equal_layers_get_equal_strategies_and_collectives(judge, layer):
    result = judge(
        HEAD + "params: {w: [32, 32]}\nlayers:\n"
        "  p: {op: ReLU, args: [x], strategy: [[1, 8]]}\n"
        "  q: {op: Tanh, args: [x], strategy: [[1, 8]]}\n"
        f"  a: {layer.replace('X', 'p')}\n  b: {layer.replace('X', 'q')}\n"
        "  y: {expr: a + b}\n"
    )
    (plan,) = result.plans
    moved = {(item.source, item.layer[0]) for item in plan.collectives if item.source in ("p", "q")}
    assert moved == {("p", "a"), ("q", "b")}
    a, b = ({p[1:]: s for p, s in plan.strategies.items() if p[0] == name} for name in "ab")
    assert a == b != {}


@pytest.mark.parametrize(
    "how", ["mint", "mean", "helper", "recursive", "jit", "jit_class", "outside"]
)
def test_imported_blocks_that_call_one_function(imported, how):
    result = imported(f"{{how: {how}}}")
    assert sums(result) == {"m.blocks.0": 1, "m.blocks.1": 1}
    assert {"m.blocks.0.MatMulExt", "m.blocks.1.MatMulExt"} <= result.plans[0].strategies.keys()


@pytest.mark.parametrize("kind", ["plain", "lazy", "recompute"])
def test_imported_blocks_in_a_training_step(imported, kind):
    result = imported(f"{{kind: {kind}}}", "step: train\n")
    assert sums(result) == {"m.blocks.0": 1, "m.blocks.1": 1}
    # The gradient of the last sum is a constant, which the compiler needs no collective for.
    assert set(sums(result, "backward")) == {"m.blocks.0"}
    gradients = [item.layer for item in result.plans[0].collectives if item.role == "gradient"]
    assert sorted(gradients) == ["m.blocks.0.w", "m.blocks.1.w"]


@pytest.mark.parametrize("attrs", ["{kind: shared}", "{kind: no_weights}", "{how: no_inline}"])
def test_a_layer_that_the_graph_does_not_tell_is_not_guessed(imported, attrs):
    result = imported(
        attrs,
        textwrap.dedent("""\
        expect:
          collectives:
            - {op: AllReduce, layer: m.blocks.1, count: 0}
            - {op: AllReduce, layer: m.blocks, count: 2}
            - {op: AllReduce, layer: "m.blocks.*", count: 2}
        """),
    )
    assert result.outcome == "unverified", result.problems
    (problem,) = result.problems
    assert "for `m.blocks.0` or `m.blocks.1`" in problem.details[0]


def test_a_tensor_method_without_a_scope_is_charged_to_no_block(imported):
    result = imported(
        "{how: method}",
        "expect:\n  strategies: {m.blocks.1.SumExt: [[8, 1]]}\n  collectives:\n"
        "    - {op: AllReduce, layer: m.blocks.1, count: 0}\n"
        "    - {op: AllReduce, layer: m, count: 2}\n",
    )
    assert result.outcome == "unverified", result.problems
    assert sorted(problem.place.line for problem in result.problems) == [5, 7]


def test_a_tensor_method_without_a_scope_is_found_between_its_neighbours(judge):
    result = judge(
        HEAD + "layers:\n"
        "  p: {op: ReLU, args: [x], strategy: [[1, 8]]}\n"
        "  a: {fn: Tensor.sum, args: [p], attrs: {axis: 0, keepdims: true}}\n"
        "  s: {expr: x - a}\n"
        "  b: {fn: Tensor.sum, args: [s], attrs: {axis: 1, keepdims: true}}\n"
    )
    causes = {(item.role, item.layer, item.source) for item in result.plans[0].collectives}
    assert causes == {
        ("redistribution", "a", "p"),
        ("partial_result", "a", None),
        ("output", "b", None),
    }


@pytest.mark.parametrize(("how", "unscoped"), [("method", ("m.*",)), ("mint", ())])
def test_the_nodes_of_the_step_are_not_taken_for_those_of_a_method(imported, how, unscoped):
    (plan,) = imported(f"{{how: {how}}}", "step: train\nloss_scale: 1024\n").plans
    assert plan.unscoped_layers == unscoped
    assert {item.possible_layers for item in plan.collectives if item.role == "partial_result"} == {
        unscoped
    }


@pytest.mark.parametrize(
    ("count", "outcome"), [(0, "unverified"), (2, "unverified"), (3, "failed")]
)
def test_the_uses_of_a_shared_cell_are_not_told_apart(judge, count, outcome):
    result = judge(
        HEAD + "cells:\n  block:\n    shared: true\n    inputs: [x]\n    layers:\n"
        "      total: {op: ReduceSum, args: [x, 0]}\n      y: {expr: x - total}\n"
        "layers: {a: {cell: block, args: [x]}, b: {cell: block, args: [a]}}\n"
        f"expect: {{collectives: [{{op: AllReduce, layer: b, count: {count}}}]}}\n"
    )
    assert result.outcome == outcome
    first = result.plans[0].collectives[0]
    assert (first.layer, first.possible_layers) == (None, ("a.total", "b.total"))
