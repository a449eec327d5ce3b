"""One step of a final graph, written out: each execution of a node, linked to its operands."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shardcase.graph.calls import DryRun, Run
from shardcase.graph.nodes import CALL, UNPACKING, ElementType, Graph, Model, Node, Type
from shardcase.graph.scopes import Scopes, child_path, is_bare
from shardcase.graph.walk import Walk
from shardcase.protocol.plan import Collective, LayerPlan

NO_VALUE: Any = object()
_LARGEST_CONSTANT = 256  # a tensor with more elements is not read


@dataclass(eq=False, slots=True)
class GraphOperation:
    """An execution of a node. With no `op` it is an input, a parameter or a constant."""

    op: str = ""
    inputs: Sequence[GraphOperation] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    layers: tuple[str, ...] = ()
    """Its path, or all that it may have if the graph does not show which."""
    backward: bool = False
    node: Node | None = None
    known_type: Type = None
    constant: Any = NO_VALUE
    passes_on: GraphOperation | None = None
    """The operand whose value it only hands on, as Load, Depend and TupleGetItem do."""
    in_loop: bool = False
    unsure_inputs: bool = False
    """Whether a branch or a loop decides what its operands are."""
    held: Any = None
    """The tuple or the function that it gives, which a later call may need."""

    @property
    def type(self) -> Type:
        return self.node.type if self.node else self.known_type

    def attribute(self, name: str) -> Any:
        """Generated operators take the arguments of their constructor as constant operands."""
        if name in self.attrs:
            return plain_value(self.attrs[name])
        for operand_name, operand in zip(self._operand_names, self.inputs, strict=False):
            if operand_name == name:
                return plain_value(operand.constant)
        return NO_VALUE

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return (*self.attrs, *self._operand_names)

    @property
    def _operand_names(self) -> tuple[str, ...]:
        return self.node.primitive.operand_names if self.node else ()

    def sources(self) -> Iterator[GraphOperation]:
        """The operation itself, and those whose value it only hands on."""
        operation: GraphOperation | None = self
        while operation:
            yield operation
            operation = operation.passes_on


def plain_value(value: Any) -> Any:
    """The value as a case writes it, or NO_VALUE if a case has no way to write it."""
    if isinstance(value, tuple | list):
        items = tuple(map(plain_value, value))
        return NO_VALUE if any(item is NO_VALUE for item in items) else items
    if isinstance(value, ElementType):
        return value.name
    if hasattr(value, "tolist"):
        return plain_value(value.tolist()) if value.size <= _LARGEST_CONSTANT else NO_VALUE
    return value if isinstance(value, int | float | str | None) else NO_VALUE


def operations(
    model: Model,
    scopes: Scopes,
    inputs: Sequence[str],
    layers: Mapping[str, LayerPlan],
    communication: Sequence[Collective],
) -> list[GraphOperation]:
    """`communication` has a collective for each execution of a node that communicates."""
    walk = _LayerWalk(model, scopes, inputs)
    found = _Linker(model, scopes, inputs).operations
    names = _Names(scopes, layers, walk)
    communicating = {execution.node for execution in walk.collectives}
    collectives = iter(communication)
    for operation, layer in zip(found, walk.layers, strict=True):
        assert operation.node
        if operation.node in communicating:
            collective = next(collectives)
            operation.layers = collective.possible_layers or (collective.layer or "",)
            operation.backward = collective.direction == "backward"
        else:
            operation.layers = names.of(operation.node, layer)
    return found


class _LayerWalk(Walk):
    """Notes the layer of each execution."""

    def __init__(self, model: Model, scopes: Scopes, inputs: Sequence[str]) -> None:
        self.layers: list[str | None] = []
        super().__init__(model, scopes, inputs)

    def apply(self, node: Node, operands: list[Any]) -> Run:
        self.layers.append(self._layer(node))
        return super().apply(node, operands)


class _Names:
    """Gives a node the path that the plan has for its operator, such as `dense.matmul`."""

    def __init__(self, scopes: Scopes, layers: Mapping[str, LayerPlan], walk: Walk) -> None:
        self._scopes, self._copies = scopes, walk.copies
        self._unscoped = scopes.may_have_bare_nodes(None, None) if walk.has_bare_nodes else ()
        self._operators: dict[str, dict[str, str]] = defaultdict(dict)
        for path, plan in layers.items():
            if path not in scopes.layers:
                self._operators[path.rpartition(".")[0]][path] = plan.op
        self._known: dict[tuple[str | None, str, str], tuple[str, ...]] = {}

    def of(self, node: Node, layer: str | None) -> tuple[str, ...]:
        if layer is None and not (is_bare(node.scope) and not node.instance_name):
            return ()
        _, is_gradient, rest = node.scope.partition("/Grad_")
        key = layer, node.instance_name, rest.partition("/")[0] if is_gradient else node.op
        if key not in self._known:
            self._known[key] = tuple(
                use
                for path in self._paths(*key)
                for use in self._scopes.possible_layers(path, self._copies) or (path,)
            )
        return self._known[key]

    def _paths(self, layer: str | None, instance_name: str, op: str) -> tuple[str, ...]:
        operators = self._operators.get(layer or "", {})
        if layer is not None and child_path(layer, instance_name) in operators:
            return (child_path(layer, instance_name),)
        same_kind = tuple(path for path, kind in operators.items() if kind == op)
        if layer is None:  # it may be the step's own, or a node that has lost its scope
            return same_kind or ("", *self._unscoped)
        return same_kind or (layer, *operators)


class _Linker(DryRun):
    """A run in which each value is the operation that gave it."""

    def __init__(self, model: Model, scopes: Scopes, inputs: Sequence[str]) -> None:
        super().__init__(model)
        self.operations: list[GraphOperation] = []
        self._graphs: list[tuple[Graph, ...]] = []
        self._constants: dict[str, GraphOperation] = {}
        given = [
            GraphOperation(layers=(path,), known_type=item.type)
            for path, item in zip(inputs, model.main.inputs, strict=False)
        ]
        weights = {
            name: GraphOperation(
                layers=(scopes.parameters.get(weight.name, weight.name),),
                known_type=model.type_of(name),
            )
            for name, weight in model.parameters.items()
        }
        for _node in self.start(given, weights):
            pass
        for operation, graphs in zip(self.operations, self._graphs, strict=True):
            operation.in_loop = bool(self._loops) and self.is_in_loop(graphs)
            operation.unsure_inputs |= any(graph.name in self._loops for graph in graphs)

    def look_up(self, name: str, values: ChainMap[str, Any]) -> Any:
        if name not in self.model.constants:
            return values.get(name)
        if name not in self._constants:
            value, type_ = self.model.constants[name], self.model.type_of(name)
            self._constants[name] = GraphOperation(known_type=type_, constant=value)
        return self._constants[name]

    def call(self, node: Node, callee: Any, operands: list[Any]) -> Run:
        function = _held(callee)
        result = yield from super().call(node, function, operands)
        if isinstance(function, list) and len(function) > 1:  # either branch may give the result
            return GraphOperation(CALL, node=node, unsure_inputs=True, held=_held(result))
        return result

    def apply(self, node: Node, operands: list[Any]) -> Run:
        inputs = [
            item if isinstance(item, GraphOperation) else GraphOperation() for item in operands
        ]
        backward = node.backward or node.recomputed
        operation = GraphOperation(node.op, inputs, node.attrs, backward=backward, node=node)
        self.operations.append(operation)
        self._graphs.append((self.model.main, *self._running))
        value = yield from super().apply(node, _opened(node.op, operands))
        if isinstance(value, GraphOperation):
            from_a_branch = any(source.op == CALL for source in inputs[0].sources())
            operation.passes_on = inputs[0] if from_a_branch else value
        operation.held = _held(value)
        return operation


def _held(value: Any) -> Any:
    return value.held if isinstance(value, GraphOperation) else value


def _opened(op: str, operands: list[Any]) -> list[Any]:
    """The operands, with tuples and functions in place of the operations that give them."""
    if op == "Switch":
        return list(map(_held, operands))
    if op == "SwitchLayer":
        return [operands[0], tuple(map(_held, _held(operands[1]) or ()))]
    if op == "Partial" or (op in UNPACKING and isinstance(_held(operands[0]), tuple)):
        return [_held(operands[0]), *operands[1:]]
    return operands
