"""The graph as it is right after sharding, before differentiation and optimisation.

MindSpore gives it as names and text (`get_parallel_graph_info`), without scopes or types. A node
is called `MatMul-0`, and the first MatMul of another sub-graph has the same name.
"""

import ast
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from shardcase.graph.nodes import CALL, PACKING, UNPACKING
from shardcase.graph.operations import NO_VALUE, GraphOperation

GraphInfo: TypeAlias = Mapping[str, Mapping[str, Mapping[str, Any]]]

_NODE = re.compile(r"([A-Za-z_]\w*)-[0-9]+")
_LITERAL = re.compile(r"None|[(\[](?:[-+0-9.e, ()\[\]]|None|true|false)*")
_TYPE = re.compile(r"(?:B?Float|U?Int|Complex)[0-9]+|Bool")
# The compiler gives these names to nodes that it adds for dynamic shapes.
_GETS_AN_ITEM = re.compile(r"\w*(?:_getitem|tuple_getitem)\w*")


def sharded_operations(
    info: GraphInfo, paths: Mapping[str, str]
) -> dict[tuple[str, str], GraphOperation]:
    """By the names of its sub-graph and its node. `paths` names the inputs and parameters."""
    found = {
        (graph, name): GraphOperation(_operator(name), attrs=_attrs(node["attrs"]))
        for graph, nodes in info.items()
        for name, node in nodes.items()
    }

    def operand(graph: str, item: Any) -> GraphOperation:
        if (graph, item) in found:
            return found[graph, item]
        if item in paths:
            return GraphOperation(layers=(paths[item],))
        if isinstance(item, str) and _NODE.fullmatch(item):  # a node of the graph around it
            return GraphOperation(_operator(item), unsure_inputs=True)
        value = parsed(item)
        return GraphOperation(
            constant=NO_VALUE if value is item and isinstance(item, str) else value
        )

    for (graph, name), operation in found.items():
        operation.inputs = [operand(graph, item) for item in info[graph][name]["inputs"]]
    for operation in found.values():
        operation.passes_on = _passed_on(operation)
        if operation.op in PACKING:
            operation.held = tuple(operation.inputs)
    return found


def parsed(value: Any) -> Any:
    """A sequence or a type from its text. MindSpore writes a tuple of one as `(8)`."""
    if not isinstance(value, str):
        return value
    if _TYPE.fullmatch(value):
        return value.lower()
    if not _LITERAL.fullmatch(value):
        return value
    lists = value.replace("(", "[").replace(")", "]")
    try:
        return _tuples(ast.literal_eval(lists.replace("true", "True").replace("false", "False")))
    except (SyntaxError, ValueError):
        return value


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _attrs(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: parsed(value) for name, value in attrs.items()}


def _operator(name: str) -> str:
    found = _NODE.fullmatch(name)
    if found is None:
        return CALL
    return "TupleGetItem" if _GETS_AN_ITEM.fullmatch(found[1]) else found[1]


def _passed_on(operation: GraphOperation) -> GraphOperation | None:
    if operation.op in UNPACKING:
        packed, index = operation.inputs[0], operation.inputs[1].constant
        is_item = packed.op in PACKING and isinstance(index, int) and index < len(packed.inputs)
        return packed.inputs[index] if is_item else packed
    return operation.inputs[0] if operation.op in ("Load", "Depend") else None
