"""What a test's checks say about a compile, in the terms of a case's expectations.

It knows the `ParallelValidator` of MindSpore's own tests, which reads the sharded graph, and
comparisons of a parameter's shape.
"""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mindspore as ms

from shardcase.engine.plan.sharding import split_axes
from shardcase.graph.nodes import CALL
from shardcase.graph.operations import NO_VALUE, GraphOperation
from shardcase.graph.sharded_graph import parsed, sharded_operations
from shardcase.protocol.patterns import Equals, NodePattern, OperandPattern
from shardcase.protocol.questions import TensorLayout
from shardcase.protocol.tracing import Claim, NodeClaim, StrategyClaim, TensorClaim

_ANY = NodePattern()


class NoClaimError(Exception):
    """A case can't say what the check says. The text is the reason."""


@dataclass(frozen=True)
class CompiledNet:
    index: int
    """Its place among the test's compiles."""
    net: Any
    layouts: Mapping[str, Any]
    """The net's `parameter_layout_dict` after this compile."""
    paths: Mapping[str, str]
    """The path in the case of each input and parameter, by MindSpore's name for it."""

    def owns(self, layouts: object) -> bool:
        """Whether they are those of this compile, or the empty ones of a Cell inside its net."""
        inner = (cell for _, cell in self.net.cells_and_names() if cell is not self.net)
        return layouts is self.layouts or any(layouts is x.parameter_layout_dict for x in inner)

    def tensor_claim(self, name: str, shape: Sequence[int], *, is_held: bool) -> TensorClaim:
        """With `is_held` it is about the shape after the parallel optimizer's split."""
        if name not in self.paths:
            raise NoClaimError("the case has no such input or parameter")
        layout = None
        if not is_held and name in self.layouts:
            matrix, tensor_map, _, _, is_even, *_ = self.layouts[name]
            if is_even and matrix:
                layout = TensorLayout(tuple(matrix), split_axes(tensor_map, tuple(matrix)))
        return TensorClaim(self.paths[name], tuple(shape), layout)


class ValidatorChecks:
    """Has a method for each check of the validator, with the same arguments."""

    def __init__(self, validator: Any, compiled: CompiledNet) -> None:
        self._validator, self._compiled = validator, compiled

    def check_parameter_shape(self, name: str, shape: Sequence[int]) -> Iterator[Claim]:
        yield self._compiled.tensor_claim(name, shape, is_held=False)

    def check_parameter_layout(self, name: str, layout: Sequence[Any]) -> Iterator[Claim]:
        claim = self._compiled.tensor_claim(name, layout[2], is_held=False)
        if claim.layout is None or layout[3]:
            raise NoClaimError("the layout has uneven slices or fields")
        yield TensorClaim(claim.path, None, claim.layout)

    def check_node_strategy(self, node: str, strategy: Any) -> Iterator[Claim]:
        op = node.rpartition("/")[2].rpartition("-op")[0]
        yield StrategyClaim(op, parsed(str(strategy)))

    def check_node_attrs(self, node: str, attrs: Any, graph_id: int = 0) -> Iterator[Claim]:
        operation = self._node(node, graph_id)
        if not attrs:
            raise NoClaimError("it lists nothing")
        values = tuple((name, operation.attrs[name]) for name in attrs)
        yield NodeClaim(NodePattern(operation.op, attrs=values))

    def check_node_inputs(self, node: str, inputs: Any, graph_id: int = 0) -> Iterator[Claim]:
        operation = self._node(node, graph_id)
        yield _node_claim(operation, dict(enumerate(inputs)))

    check_node_inputs_fuzzy_match = check_node_inputs

    def check_graph_structure(self, nodes: Any, graph_id: int = 0) -> Iterator[Claim]:
        for node, inputs in nodes.items():
            yield from self.check_node_inputs(node, inputs, graph_id)

    def check_node_inputs_has(self, node: str, inputs: Any, graph_id: int = 0) -> Iterator[Claim]:
        operation, graph = self._node(node, graph_id), self._graph(graph_id)

        def has(operand: Any, wanted: Any) -> bool:
            if not (isinstance(operand, str) and isinstance(wanted, str)):
                return bool(operand == wanted)
            loads = operand.startswith("Load-") and operand in graph
            return wanted in operand or (loads and has(graph[operand]["inputs"][0], wanted))

        by_place: dict[int, Any] = {}
        for wanted in inputs:
            places = [i for i, operand in enumerate(graph[node]["inputs"]) if has(operand, wanted)]
            if not places:  # the validator stops at the first number that is equal
                raise NoClaimError("it passes although the node lacks an operand that it lists")
            by_place[next((i for i in places if i not in by_place), places[0])] = wanted
        yield _node_claim(operation, by_place)

    @cached_property
    def _operations(self) -> Mapping[tuple[str, str], GraphOperation]:
        return sharded_operations(self._validator._graph_info_dict, self._compiled.paths)

    def _graph(self, graph_id: int) -> Any:
        return self._validator._graph_info_dict[f"@graph_{graph_id}"]

    def _node(self, name: str, graph_id: int) -> GraphOperation:
        operation = self._operations[f"@graph_{graph_id}", name]
        if operation.op == CALL:
            raise NoClaimError("it is about the call of a sub-graph")
        return operation


def _node_claim(operation: GraphOperation, wanted: Mapping[int, Any]) -> NodeClaim:
    """`wanted` has what the check says of some operands, by their places."""
    if not wanted:
        raise NoClaimError("it lists nothing")
    inputs = tuple(
        _operand(operand, wanted[place]) if place in wanted else _ANY
        for place, operand in enumerate(operation.inputs[: max(wanted) + 1])
    )
    return NodeClaim(NodePattern(operation.op, inputs=inputs))


def _operand(operand: GraphOperation, wanted: Any) -> OperandPattern:
    if operand.op == "Load" and "Load" not in str(wanted):  # the validator looks through it
        operand = operand.inputs[0]
    if operand.op:
        return NodePattern(operand.op)
    if operand.layers:
        return NodePattern(layer=operand.layers[0])
    if operand.constant is NO_VALUE:
        raise NoClaimError("an operand is a constant tensor, or an argument of a sub-graph")
    return _constant(operand.constant)


def _constant(value: Any) -> OperandPattern:
    return tuple(map(_constant, value)) if isinstance(value, tuple) else Equals(value)


def shape_claim(
    test: ast.expr, value_of: Callable[[ast.expr], Any], compiles: Sequence[CompiledNet]
) -> tuple[CompiledNet, Claim] | None:
    """Reads `net.w.shape == shape` or `net.parameter_layout_dict[name][2] == shape`."""
    match test:
        case ast.Compare(left, [ast.Eq()], [right]):
            sides = [_without_conversion(left), _without_conversion(right)]
        case _:
            return None
    for side in sides:
        match side:
            case ast.Subscript(
                ast.Subscript(ast.Attribute(attr="parameter_layout_dict") as layouts, name),
                ast.Constant(2),
            ):
                known, shape = value_of(layouts), value_of(side)
                for compiled in reversed(compiles):
                    if compiled.layouts is known and shape is not None:
                        return compiled, compiled.tensor_claim(value_of(name), shape, is_held=False)
            case ast.Attribute(owner, "shape") | ast.Subscript(ast.Attribute(owner, "shape")):
                held = value_of(owner)
                for compiled in reversed(compiles) if isinstance(held, ms.Parameter) else ():
                    if any(held is parameter for parameter in compiled.net.get_parameters()):
                        return compiled, compiled.tensor_claim(held.name, held.shape, is_held=True)
    return None


def _without_conversion(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name("list" | "tuple"), [inner]):
            return inner
    return node
