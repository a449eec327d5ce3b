"""Asks MindSpore's own inference for the shape and type of a traced value."""

import itertools
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import ops

from shardcase.engine.python_tests.trace.literals import dtype_name
from shardcase.engine.python_tests.trace.traced_nodes import (
    Known,
    Symbol,
    TracedNode,
    TracedType,
    Type,
    Unknown,
    UntraceableError,
    symbols,
)
from shardcase.engine.subjects.layers import data, generated
from shardcase.engine.virtual import devices
from shardcase.program.model import Dynamic, Tensor

_ONE_DEVICE = {"parallel_mode": "stand_alone", "full_batch": False, "pipeline_stages": 1}
_numbers = itertools.count()


def type_of(symbol: Symbol) -> Type:
    if symbol.node.type is None:
        _Probe(symbol.node).run()
    found = symbol.node.type
    for position in symbol.index:
        if isinstance(found, TracedType):
            found = TracedType(found.shape[1:], found.dtype)
        elif isinstance(found, tuple):
            found = found[position]
    if found is None:
        raise UntraceableError("needs the shape of a value that MindSpore can't work out")
    return found


def type_of_value(value: Any) -> Type:
    if isinstance(value, ms.Tensor):
        return TracedType(tuple(-1 if size is None else size for size in value.shape), value.dtype)
    return tuple(map(type_of_value, value)) if isinstance(value, tuple | list) else Known(value)


class _Spy(ops.PrimitiveWithInfer):
    """Records its operand's type. It returns a constant, so nothing is left to compile."""

    def __init__(self, node: TracedNode) -> None:
        super().__init__(f"Spy{next(_numbers)}")
        self.note: Callable[[Type], None] = lambda found: setattr(node, "type", found)

    def __infer__(self, operand: dict[str, Any]) -> dict[str, Any]:
        self.note(_type(operand["shape"], operand["dtype"], operand["value"]))
        return {"shape": None, "dtype": None, "value": 0}


def _type(shape: Any, dtype: Any, value: Any) -> Type:
    if isinstance(dtype, tuple | list):
        values = value if isinstance(value, tuple | list) else [None] * len(dtype)
        return tuple(map(_type, shape, dtype, values))
    if isinstance(dtype, type(ms.dtype.tensor_type)):
        return TracedType(tuple(shape), dtype.element_type())
    if isinstance(dtype, type(ms.dtype.type_none)):
        return Known(None)
    plain = isinstance(value, bool | int | float | str | ms.dtype.Type)
    return Known(value) if plain else Unknown()


class _Probe:
    """A Cell that computes a node, and the earlier nodes whose types are not known yet."""

    def __init__(self, node: TracedNode) -> None:
        self._globals: dict[str, Any] = {}
        self._inputs: dict[str, Any] = {}
        self._lines: list[str] = []
        self._spies: list[str] = []
        self._names: dict[TracedNode, str] = {}
        for needed in _needed(node):
            self._compute(needed)

    def run(self) -> None:
        name, result = f"Probe{next(_numbers)}", ", ".join(self._spies)
        probe = generated.cell_class(name, self._inputs, self._lines, result, **self._globals)
        before = {key: ms.get_auto_parallel_context(key) for key in _ONE_DEVICE}
        ms.set_auto_parallel_context(**_ONE_DEVICE)
        try:
            devices.executor().compile(probe(), *self._inputs.values())
        except Exception as error:  # the types of the nodes before the error are recorded
            print(f"shardcase: the probe ended with {error}")
        finally:
            ms.set_auto_parallel_context(**before)

    def _compute(self, node: TracedNode) -> None:
        operands = [self._text(operand, node) for operand in node.operands]
        name = self._names[node] = f"v{node.key}"
        self._lines.append(f"{name} = {node.form.format(*operands)}")
        self._lines.append(f"s{node.key} = {self._global(_Spy(node))}({name})")
        self._spies.append(f"s{node.key}")

    def _text(self, value: Any, user: TracedNode) -> str:
        if isinstance(value, Symbol):
            text = self._name(value.node) + "".join(f"[{position}]" for position in value.index)
            return self._cast_on_entry(text, value.node, user)
        if isinstance(value, tuple | list):
            items = "".join(f"{self._text(item, user)}, " for item in value)
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if isinstance(value, slice):
            return f"slice{self._text((value.start, value.stop, value.step), user)}"
        return self._global(value)

    def _cast_on_entry(self, text: str, source: TracedNode, user: TracedNode) -> str:
        """A Cell under `to_float` casts its arguments and its parameters."""
        floats = [s.settings["to_float"] for s in user.scope.lineage() if "to_float" in s.settings]
        if not floats or source.role == "const":
            return text
        if source.role == "layer" and user.scope in source.scope.lineage():
            return text
        cast = self._global(ops.functional.mixed_precision_cast)
        return f"{cast}({self._global(getattr(ms, floats[-1]))}, {text})"

    def _name(self, node: TracedNode) -> str:
        if node not in self._names:
            held = node.role in ("param", "const") and type_of_value(node.original) == node.type
            if isinstance(node.type, TracedType) and not held:
                self._names[node] = f"v{node.key}"
                self._inputs[f"v{node.key}"] = _placeholder(node.type)
            else:
                self._names[node] = self._global(node.original)
        return self._names[node]

    def _global(self, value: Any) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = value
        return name


def _needed(node: TracedNode) -> list[TracedNode]:
    """The nodes to compute for this one. A tensor of known type is not computed again."""
    found, waiting = {node}, [node]
    while waiting:
        for symbol in symbols(waiting.pop().operands):
            source = symbol.node
            settled = isinstance(source.type, TracedType) and _depends_on_data(source)
            if source.role == "layer" and not settled and source not in found:
                found.add(source)
                waiting.append(source)
    return sorted(found, key=lambda item: int(item.key))


def _depends_on_data(node: TracedNode) -> bool:
    """The compiler knows the values of a node that uses only constants. They may become shapes."""
    return any(symbol.node.role != "const" for symbol in symbols(node.operands))


def _placeholder(tensor: TracedType) -> Any:
    if tensor.shape == (-2,):
        return ms.Tensor(shape=None, dtype=tensor.dtype)
    shape = tuple(Dynamic() if size < 0 else size for size in tensor.shape)
    return data.placeholder(Tensor(shape, dtype_name(tensor.dtype)), shape)
