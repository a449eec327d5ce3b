"""A node runs once for each call of its graph, however the call gets its function."""

from evaluate.graphs import graph, model, node
from shardcase.graph.calls import executions
from shardcase.graph.nodes import CALL


def count(found, op):
    return sum(item.op == op for item in executions(found))


def test_a_function_that_a_call_returns_is_followed():
    """As the backward graph of a `lazy_inline` cell is."""
    backward = graph(node("sum", "AllReduce", "x"), name="backward")
    forward = graph(node("pair", "MakeTuple", "x", "backward"), name="forward")
    found = model(
        node("result", CALL, "x", callee="forward"),
        node("function", "TupleGetItem", "result", "one"),
        node("first", CALL, "x", callee="function"),
        node("second", CALL, "first", callee="function"),
        functions=[forward, backward],
        one=1,
    )
    assert count(found, "AllReduce") == 2


def test_both_branches_count_also_behind_a_partial_and_a_loop_counts_once():
    again = graph(
        node("sum", "AllReduce", "x"), node("y", CALL, "sum", callee="again"), name="again"
    )
    stop = graph(node("all", "AllGather", "x"), name="stop")
    found = model(
        node("branch", "Switch", "x", "again", "stop"),
        node("bound", "Partial", "branch", "x"),
        node("result", CALL, callee="bound"),
        functions=[again, stop],
    )
    assert (count(found, "AllReduce"), count(found, "AllGather")) == (1, 1)
