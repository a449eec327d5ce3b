"""The back end's rules for order and memory, on small graphs that are written by hand."""

import numpy as np

from shardcase.graph.estimate import with_costs
from shardcase.graph.nodes import Graph, Input, Model, Monad, Node, Primitive, TensorType, Weight
from shardcase.graph.scopes import Scopes
from shardcase.protocol.metrics import missed_budgets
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
    exchanged = Collective(
        "AlltoAllV", (0, 1, 2, 3), None, "forward", None, uncounted="computed_splits"
    )
    by_op = {item.op: item for item in (sent, exchanged)}
    collectives = {item: by_op[item.op] for item in model.nodes.values() if item.op in by_op}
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


def experts(*more):
    """Four ranks exchange rows, widen them four times, narrow them, and send them back."""
    counts = TensorType((4,), "int64")
    flat, rows, wide = (TensorType(shape, "float32") for shape in ((-1,), (-1, 32), (-1, 128)))
    return costs(
        node("send", "Counts", "x", type_=counts),
        node("receive", "Counts", "send", type_=counts),
        node("there", "AlltoAllV", "x", "send", "receive", type_=flat),
        node("rows", "Reshape", "there", type_=rows),
        node("wide", "MatMul", "rows", "w", type_=wide),
        node("narrow", "ReduceLast", "wide", type_=rows),
        node("back", "AlltoAllV", "narrow", "receive", "send", type_=flat),
        *more,
    )


def test_what_an_exchange_brings_is_sized_for_an_even_load_and_for_the_worst():
    plan = experts()
    memory = plan.memory
    held = 2 * UNIT + 2 * 512
    assert (memory.peak, memory.at_least) == (None, held + 5 * UNIT)
    assert memory.by_load == tuple((load, held + load * 5 * UNIT) for load in (1, 2, 4))
    assert (plan.flops, plan.work.even_load) == (4 * PRODUCT, True)
    assert {transfer.bytes for transfer in plan.work.transfers} == {UNIT * 3 // 4}


def test_a_budget_between_the_two_bounds_says_up_to_which_load_it_holds():
    plan = experts()
    even, worst = plan.memory.at_least, plan.memory.at_most

    def missed(limit):
        return [found for _, found in missed_budgets({"max_memory": limit}, plan)]

    assert not missed(worst)
    assert missed(even - 1)[0].exceeds(even - 1)
    (doubt,) = missed((even + worst) // 2)
    assert doubt.value is None
    assert "fits up to 2.5 times the even load" in doubt.why_unknown


def test_what_comes_back_does_not_grow_with_the_load():
    plan = experts(node("huge", "Widen", "back", type_=TensorType((-1, 100), "float32")))
    assert plan.memory.peak == 103 * UNIT


def test_a_size_that_does_not_follow_from_the_exchange_gives_no_upper_bound():
    plan = experts(node("more", "Tile", "back", type_=TensorType((-1,), "float32")))
    assert (plan.memory.peak, plan.memory.at_most) == (None, None)
