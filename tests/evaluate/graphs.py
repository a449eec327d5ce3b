"""Small graphs written by hand, for the parts of the evaluator that need no MindSpore."""

from shardcase.evaluate.interpreter import Rank
from shardcase.evaluate.lockstep import run_ranks
from shardcase.evaluate.values import read
from shardcase.graph.nodes import Graph, Input, Model, Node, Primitive
from shardcase.graph.scopes import Scopes


def node(name, op, /, *inputs, type_=None, callee=None, **attrs):
    return Node(name, Primitive(op, "", attrs), inputs, name, {}, lambda: type_, callee)


def graph(*nodes, name="main", inputs=("x",)):
    return Graph(name, tuple(Input(item, None) for item in inputs), nodes, nodes[-1].name)


def model(*nodes, functions=(), parameters=None, **constants):
    functions = {item.name: item for item in functions}
    return Model(graph(*nodes), functions, parameters or {}, constants)


def kernels(node, operands):
    if node.op == "Assign":
        operands[0].value = read(operands[1])
        return operands[0].value
    assert node.op == "Add"
    return read(operands[0]) + read(operands[1])


def run(models, inputs, variables=None):
    """One model for all ranks, or one for each. A node's layer is its name."""
    models = models if isinstance(models, list) else [models] * len(inputs)
    scopes = Scopes({}, {}, {}, {})
    for name in (name for item in models for name in item.nodes):
        scopes.add(name, name)
    ranks = [
        Rank(number, item, scopes, [values], variables or {}, lambda _: range(len(inputs)), kernels)
        for number, (item, values) in enumerate(zip(models, inputs, strict=True))
    ]
    return run_ranks(ranks)
