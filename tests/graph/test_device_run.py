"""The back end's rules for order and memory, on small graphs that are written by hand."""

import numpy as np

from shardcase.graph.estimate import with_costs
from shardcase.graph.nodes import Graph, Input, Model, Monad, Node, Primitive, TensorType, Weight
from shardcase.graph.scopes import Scopes
from shardcase.protocol.plan import Collective, Plan

SQUARE, UNIT = TensorType((32, 32), "float32"), 4096
PRODUCT = 2 * 32**3


def node(name, op, *inputs, type_=SQUARE, callee=None):
    return Node(name, Primitive(op, "", {}), inputs, name, {}, lambda: type_, callee)


def graph(*nodes, name="main", inputs=("x",)):
    return Graph(name, tuple(Input(item, SQUARE) for item in inputs), nodes, nodes[-1].name)


def costs(*nodes, functions=(), **constants):
    weights = {"w": Weight("w", SQUARE.shape, SQUARE.dtype)}
    model = Model(graph(*nodes), {item.name: item for item in functions}, weights, constants)
    sent = Collective("AllReduce", (0, 1), UNIT, "forward", None)
    collectives = {item: sent for item in model.nodes.values() if item.op == "AllReduce"}
    plan = with_costs(Plan(0), model, Scopes({}, {"w": "w"}, {}, {}), ["x"], collectives, 2)
    assert not plan.memory.failed, plan.memory.why_unknown
    return plan


def test_kernels_that_are_ready_together_run_before_their_users():
    """Depth first, each pair would be reduced before the next one is made."""
    nodes, small = [node("a", "Neg", "x")], TensorType((), "float32")
    for n in "123":
        nodes += [
            node(f"wide{n}", "Exp", "a"),
            node(f"max{n}", "ReduceMax", f"wide{n}", type_=small),
            node(f"min{n}", "ReduceMin", f"wide{n}", type_=small),
        ]
    reduced = [item.name for item in nodes if item.type == small]
    plan = costs(*nodes, node("all", "MakeTuple", *reduced, type_=None))
    assert plan.memory.activations == 4 * UNIT


def test_a_reshape_copies_a_parameter_but_not_a_result():
    assert costs(node("a", "Reshape", "w"), node("b", "Reshape", "a")).memory.peak == 3 * UNIT


def test_an_operator_with_a_token_writes_in_place_and_one_without_does_not():
    assert costs(node("a", "ScatterAdd", "w", "x", "u"), u=Monad()).memory.peak == 2 * UNIT
    assert costs(node("a", "ScatterNd", "w", "x")).memory.peak == 3 * UNIT


def test_a_view_keeps_its_source_alive():
    plan = costs(
        node("a", "Neg", "x"),
        node("view", "TransposeView", "a"),
        node("b", "Neg", "view"),
        node("c", "Add", "b", "view"),
    )
    assert plan.memory.activations == 3 * UNIT


def test_the_operand_of_a_collective_stays_until_the_device_waits_for_it():
    plan = costs(
        node("a", "Neg", "x"),
        node("sum", "AllReduce", "a"),
        node("b", "Exp", "a"),
        node("c", "Exp", "b"),
        node("out", "AddN", "sum", "sum", "c"),
    )
    assert plan.memory.activations == 4 * UNIT  # a, sum, b and c
    assert [event[0] for event in plan.work.events.split()] == ["c", "s", "c", "w", "c"]


def test_the_longest_branch_counts():
    one = graph(node("p", "MatMul", "i", "i"), name="one", inputs=("i",))
    two = graph(
        node("q", "MatMul", "j", "j"), node("r", "MatMul", "q", "j"), name="two", inputs="j"
    )
    plan = costs(
        node("choice", "Switch", "flag", "one", "two", type_=None),
        node("out", "call", "x", callee="choice"),
        functions=[one, two],
        flag=True,
    )
    assert (plan.flops, plan.memory.activations) == (2 * PRODUCT, 2 * UNIT)


def test_a_called_graph_may_use_a_value_of_the_graph_around_it():
    inner = graph(node("p", "Add", "i", "b"), name="inner", inputs=("i",))
    plan = costs(
        node("a", "Neg", "x"),
        node("b", "Neg", "a"),
        node("out", "call", "a", callee="inner"),
        functions=[inner],
    )
    assert plan.memory.activations == 3 * UNIT


def test_a_loop_makes_all_costs_unknown():
    body = graph(
        node("p", "MatMul", "i", "i"),
        node("again", "call", "p", callee="body"),
        name="body",
        inputs=("i",),
    )
    plan = costs(node("out", "call", "x", callee="body"), functions=[body])
    assert (plan.memory.peak, plan.flops) == (None, None)
    assert "loop" in plan.memory.why_unknown
    assert "loop" in plan.work.why_unknown


def test_a_matrix_operator_without_a_rule_makes_only_the_flops_unknown():
    plan = costs(node("a", "NewAttention", "x", "table"), table=np.zeros((32, 32), "float32"))
    assert (plan.memory.peak, plan.flops) == (3 * UNIT, None)
    assert "NewAttention" in plan.work.why_unknown
