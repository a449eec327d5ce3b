"""The parameters that a pipeline's stage holds but does not compute with."""

from shardcase.graph.nodes import Model

_ORDERING = ("UpdateState", "MakeTuple")


def stale_parameters(model: Model) -> set[str]:
    """A stage that is sent a parameter has a copy of it too, which only its optimizer reads.

    Returns MindSpore's names for these copies.
    """
    names = {key: weight.name for key, weight in model.parameters.items()}
    received, read = set(), set()
    for node in model.nodes.values():
        operands = node.inputs[:1] if node.op in ("Load", "Depend") else node.inputs
        for name in (names[operand] for operand in operands if operand in names):
            if node.op in ("Load", "Depend"):
                names[node.name] = name
            elif node.op == "Receive":
                received.add(name)
            elif node.op not in _ORDERING and "optimizer-" not in node.scope:
                read.add(name)
    return received - read
