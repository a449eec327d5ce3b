"""Counts the operations that match a pattern, and finds those that come nearest."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from shardcase.graph.nodes import CALL, PLUMBING, tensor_types
from shardcase.graph.operations import NO_VALUE, GraphOperation, plain_value
from shardcase.program.paths import lies_in, matches
from shardcase.protocol.patterns import (
    Equals,
    Fit,
    NodePattern,
    OperandPattern,
    layer_fit,
    same_attribute,
    same_value,
)
from shardcase.protocol.questions import Matches, UnknownName
from shardcase.words import closest, did_you_mean, listed, listed_names, tallied, written

_DOUBTS = {
    "layer": "the graph does not show the layer of some of them",
    "inputs": "the graph does not show where an operand comes from",
    "before": "the graph does not show whether some of them must run first",
    "loop": "some of them are in a loop, whose rounds are only known when the step runs",
}
_MOST_DESCRIBED = 2000


@dataclass(frozen=True)
class Vocabulary:
    """What MindSpore has, whether or not a graph uses it."""

    operators: Callable[[], Collection[str]]
    arguments: Callable[[str], Collection[str]]
    """The names of an operator's arguments."""
    number_of: Callable[[str, str, str], int | None]
    """The number that stands for a text, such as `float16`, in an argument of an operator."""


class PatternSearch:
    def __init__(
        self, operations: Sequence[GraphOperation], paths: Iterable[str], vocabulary: Vocabulary
    ) -> None:
        """`paths` are those of the subject's layers, inputs and parameters."""
        self._operations, self._paths, self._vocabulary = operations, paths, vocabulary
        self._by_op: dict[str, list[GraphOperation]] = defaultdict(list)
        for operation in operations:
            self._by_op[operation.op].append(operation)
        self._needed: dict[NodePattern, dict[GraphOperation, Fit]] = {}

    def matches(self, pattern: NodePattern) -> Matches:
        sure, unsure, doubts = [], [], {}
        by_distance: dict[int, list[tuple[GraphOperation, list[str]]]] = defaultdict(list)
        for operation in self._of_kind(pattern.op):
            fits = dict(self._fits(pattern, operation))
            if differing := [key for key, fit in fits.items() if fit is Fit.NO]:
                by_distance[len(differing)].append((operation, differing))
            elif reasons := [key for key, fit in fits.items() if fit is Fit.MAYBE] + (
                ["loop"] * operation.in_loop
            ):
                unsure.append(operation)
                doubts.update(dict.fromkeys(reasons))
            else:
                sure.append(operation)
        nearest = by_distance[min(by_distance)] if by_distance else self._of_other_kinds(pattern)
        return Matches(
            len(sure),
            None if "loop" in doubts else len(sure) + len(unsure),
            "; ".join(_DOUBTS[reason] for reason in doubts),
            tallied(_description(item, pattern) for item in (unsure + sure)[:_MOST_DESCRIBED]),
            tallied(
                f"{_description(item, pattern)}: differs in {listed_names(keys)}"
                for item, keys in nearest[:_MOST_DESCRIBED]
            ),
            tuple(self._unknown_names(pattern)),
        )

    def unknown_attribute(self, op: str | None, name: str) -> UnknownName | None:
        """The name, unless a node of this kind has such an attribute or may take it."""
        nodes, known = self._of_kind(op), set()
        if not nodes:  # then its class, or any other node, shows that MindSpore knows the name
            kinds = (kind for kind in self._known_operators if op and matches(op, kind))
            known = {name for kind in kinds for name in self._vocabulary.arguments(kind)}
        for operation in nodes or self._operations:
            if name in known:
                break
            known.update(operation.attribute_names)
        if name in known:
            return None
        return UnknownName("attribute", name, did_you_mean(name, sorted(known)))

    def _of_kind(self, op: str | None) -> Sequence[GraphOperation]:
        if op is None:
            return self._operations
        return [item for kind, found in self._by_op.items() if matches(op, kind) for item in found]

    def _of_other_kinds(self, pattern: NodePattern) -> list[tuple[GraphOperation, list[str]]]:
        """The operations that differ only in their kind: the most similar kind, if there is one."""
        if pattern.op is None:
            return []
        kinds = [kind for kind in self._by_op if kind not in PLUMBING]
        kinds = [kind for kind in kinds if not matches(pattern.op, kind)]
        similar, rest = closest(pattern.op, kinds), replace(pattern, op=None)
        found = [
            (operation, ["op"])
            for kind in kinds
            for operation in self._by_op[kind]
            if self._fit(rest, operation)
        ]
        return [item for item in found if item[0].op == similar] or found

    def _fit(self, pattern: NodePattern, operation: GraphOperation) -> Fit:
        if pattern.op is not None and not matches(pattern.op, operation.op):
            return Fit.NO
        return min((fit for _, fit in self._fits(pattern, operation)), default=Fit.YES)

    def _fits(self, pattern: NodePattern, operation: GraphOperation) -> Iterator[tuple[str, Fit]]:
        """How the operation fits each key of the pattern except `op`."""
        if pattern.layer is not None:
            yield "layer", layer_fit(pattern.layer, operation.layers)
        if pattern.direction is not None:
            yield "direction", Fit.of(operation.backward == (pattern.direction == "backward"))
        for key in ("shape", "dtype"):
            if (wanted := getattr(pattern, key)) is not None:
                results = tensor_types(operation.type)
                yield key, Fit.of(bool(results) and getattr(results[0], key) == wanted)
        if pattern.attrs:
            yield "attrs", Fit.of(all(self._has(operation, *pair) for pair in pattern.attrs))
        if pattern.inputs:
            yield "inputs", self._inputs_fit(pattern.inputs, operation)
        if pattern.before is not None:
            yield "before", self._needed_by(pattern.before).get(operation, self._fit_if_not_needed)

    def _has(self, operation: GraphOperation, name: str, wanted: Any) -> bool:
        found = operation.attribute(name)
        if isinstance(wanted, str) and isinstance(found, int):
            return found == self._vocabulary.number_of(operation.op, name, wanted)
        return same_attribute(wanted, found)

    def _inputs_fit(self, patterns: Sequence[OperandPattern], operation: GraphOperation) -> Fit:
        if operation.unsure_inputs:
            return Fit.MAYBE
        if len(patterns) > len(operation.inputs):
            return Fit.NO
        return min(map(self._operand_fit, patterns, operation.inputs))

    def _operand_fit(self, pattern: OperandPattern, operand: GraphOperation) -> Fit:
        return max(self._source_fit(pattern, source) for source in operand.sources())

    def _source_fit(self, pattern: OperandPattern, source: GraphOperation) -> Fit:
        if source.op == CALL and source.unsure_inputs:  # the result of a branch
            return Fit.YES if pattern == NodePattern() else Fit.MAYBE
        if isinstance(pattern, Equals):
            return Fit.of(same_value(pattern.value, plain_value(source.constant)))
        if isinstance(pattern, NodePattern):
            # The layer of a node that hands a value on says nothing about where the value is from.
            skipped = source.passes_on is not None and pattern.op is None
            return Fit.NO if skipped else self._fit(pattern, source)
        items = source.held if source.passes_on is None else None
        if isinstance(constant := plain_value(source.constant), tuple):
            items = tuple(GraphOperation(constant=item) for item in constant)
        if not isinstance(items, tuple) or len(items) != len(pattern):
            return Fit.NO
        items = [item if isinstance(item, GraphOperation) else GraphOperation() for item in items]
        return min(map(self._operand_fit, pattern, items), default=Fit.YES)

    def _needed_by(self, pattern: NodePattern) -> dict[GraphOperation, Fit]:
        """The operations that must run before one that matches can run."""
        if pattern not in self._needed:
            needed: dict[GraphOperation, Fit] = {}
            fits = [(self._fit(pattern, item), item) for item in self._of_kind(pattern.op)]
            for level in (Fit.YES, Fit.MAYBE):
                waiting = [source for fit, item in fits if fit is level for source in item.inputs]
                while waiting:
                    if (operation := waiting.pop()) not in needed:
                        needed[operation] = level
                        waiting += operation.inputs
            self._needed[pattern] = needed
        return self._needed[pattern]

    @cached_property
    def _fit_if_not_needed(self) -> Fit:
        """Where a branch or a loop hides some links, a link that was not found may be there."""
        linked = (item for each in self._operations for item in (each, *each.inputs))
        return Fit.MAYBE if any(item.unsure_inputs for item in linked) else Fit.NO

    @cached_property
    def _known_operators(self) -> list[str]:
        return sorted({*self._by_op, *self._vocabulary.operators()})

    @cached_property
    def _known_paths(self) -> list[str]:
        used = {operation.layers for operation in self._operations}
        return sorted({*self._paths, *(path for layers in used for path in layers)} - {""})

    def _unknown_names(self, pattern: OperandPattern | None) -> Iterator[UnknownName]:
        if isinstance(pattern, tuple):
            for item in pattern:
                yield from self._unknown_names(item)
        if not isinstance(pattern, NodePattern):
            return
        op, layer = pattern.op, pattern.layer
        if op and op not in self._by_op and not any(matches(op, k) for k in self._known_operators):
            yield UnknownName("operator", op, did_you_mean(op, self._known_operators))
        else:
            yield from filter(None, (self.unknown_attribute(op, name) for name, _ in pattern.attrs))
        if layer and not any(lies_in(layer, path) for path in self._known_paths):
            kind = "layer" if any(item.node for item in self._operations) else "tensor"
            yield UnknownName(kind, layer, did_you_mean(layer, self._known_paths))
        yield from self._unknown_names((*pattern.inputs, pattern.before))


def _description(operation: GraphOperation, pattern: NodePattern) -> str:
    """The operation in words, with the attributes and operands that the pattern is about."""
    parts = [operation.op]
    if operation.node:
        parts.append("backward" if operation.backward else "forward")
    if layers := _shown_layers(operation):
        parts.append(f"in {listed([f'`{layer}`' for layer in layers], last='or', most=4)}")
    parts += [f"{item.dtype} {written(item.shape)}" for item in tensor_types(operation.type)[:1]]
    for name, _ in pattern.attrs:
        value = operation.attribute(name)
        parts.append(f"no `{name}`" if value is NO_VALUE else f"{name}: {written(value)}")
    if pattern.inputs:
        parts.append(f"inputs {written([_operand(item) for item in operation.inputs[:12]])}")
    return ", ".join(parts)


def _shown_layers(operation: GraphOperation) -> list[str]:
    """The layers without those that lie in the first, since that one is then certain."""
    first = f"{operation.layers[0]}." if operation.layers else ""
    return [path for path in operation.layers if path and not path.startswith(first)]


def _operand(operand: GraphOperation) -> Any:
    *_, source = operand.sources()
    if isinstance(source.held, tuple) and all(isinstance(i, GraphOperation) for i in source.held):
        return [_operand(item) for item in source.held]
    if source.op:
        return {"op": source.op}
    value = plain_value(source.constant)
    return source.layers[0] if source.layers else {} if value is NO_VALUE else value
