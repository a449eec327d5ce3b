"""Runs a `construct` on symbols, and records each call into MindSpore as a node."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from shardcase.engine.python_tests.trace import literals, traced_layers
from shardcase.engine.python_tests.trace.hooks import closure, hooked
from shardcase.engine.python_tests.trace.inference import type_of, type_of_value
from shardcase.engine.python_tests.trace.recorder import Recorder, ReopenError
from shardcase.engine.python_tests.trace.traced_nodes import (
    CellCall,
    Known,
    Symbol,
    TracedType,
    Type,
    UntraceableError,
    leaves,
    symbols,
)
from shardcase.program.model import Layer, Operation
from shardcase.program.operators import OPERATORS, PREFIXES

# The compiler turns these into constants, and a constant is easier to read than its layers.
_FOLDED: dict[str, Callable[[TracedType], Any]] = {
    "Shape": lambda tensor: tensor.shape if min(tensor.shape, default=0) >= 0 else None,
    "DType": lambda tensor: tensor.dtype,
    "Rank": lambda tensor: len(tensor.shape),
}
_ATTRIBUTES = {"shape": ops.Shape, "dtype": ops.DType, "ndim": ops.Rank, "size": ops.Size}
_PYTHON_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "Partial": functools.partial,
    "make_range": range,
    "MakeTuple": lambda *items: items,
    "make_list": lambda *items: list(items),
}
_ON_ITEMS = (tuple, list, zip, enumerate, reversed)


@dataclass(frozen=True)
class _Method:
    tensor: Any
    name: str


class Tracer(Recorder):
    """A function that `hooks.hooked` has rewritten calls the public methods of this class."""

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, nn.Cell):
            return self.call_cell(function, args, kwargs)
        if isinstance(function, ops.Primitive):
            return self._call_primitive(function, args, kwargs)
        if isinstance(function, _Method):
            method, name = getattr(ms.Tensor, function.name), f"Tensor.{function.name}"
            return self._function(method, name, (function.tensor, *args), kwargs)
        if isinstance(function, functools.partial):
            return self.call(function.func, *function.args, *args, **function.keywords, **kwargs)
        if isinstance(function, ops.HyperMap | ops.Map):
            return self._map(*args) if function.ops is None else self._map(function.ops, *args)
        if inspect.ismethod(function) and inspect.isfunction(function.__func__):
            return self.call(function.__func__, function.__self__, *args, **kwargs)
        if inspect.isfunction(function):
            return self._call_function(function, args, kwargs)
        return self._call_builtin(function, args, kwargs)

    def attribute(self, owner: Any, name: str) -> Any:
        if _is_traced(owner):
            if name in _ATTRIBUTES:
                return self._call_primitive(_ATTRIBUTES[name](), (owner,), {})
            if name == "value" and isinstance(owner, ms.Parameter):
                return lambda: owner
            if callable(getattr(ms.Tensor, name, None)):
                return _Method(owner, name)
            if isinstance(owner, Symbol) or name in ("T", "H", "mT", "mH"):
                raise UntraceableError(f"reads `.{name}` of a tensor")
        value = getattr(owner, name)
        if isinstance(value, ms.Tensor | ops.Primitive | nn.Cell) or inspect.isfunction(value):
            self._names[id(value)] = value, name.strip("_")
        elif isinstance(value, list | tuple):
            self._name_items(value, name)
        if isinstance(value, nn.CellList | nn.SequentialCell):
            self._name_items(value, name)
        return value

    def operate(self, sign: str, *operands: Any) -> Any:
        if any(isinstance(operand, tuple | list) for operand in operands):
            operands = tuple(map(self._opened_tuple, operands))
        if not any(map(_is_traced, operands)):
            return OPERATORS[sign].function(*operands)
        operands = self.symbolic(operands)
        form = PREFIXES[sign] + "{}" if sign in PREFIXES else f"{{}} {sign} {{}}"
        tree = Operation(sign, tuple(map(literals.literal, operands)))
        result = self._expression(tree, form, operands)
        numbers = [item.node.number if isinstance(item, Symbol) else item for item in operands]
        if all(isinstance(number, int | float) for number in numbers):
            with suppress(ArithmeticError, TypeError):
                result.node.number = OPERATORS[sign].function(*numbers)
        return result

    def index(self, value: Any, index: Any) -> Any:
        if isinstance(value, Symbol) and isinstance(index, int | slice):
            value = self._opened_tuple(value)
        if not _is_traced(value):
            return value[index]
        operands = self.symbolic((value, index))
        tree = Operation("index", (operands[0].ref, literals.subscript(operands[1])))
        return self._expression(tree, "{}[{}]", operands)

    def slice(self, *bounds: Any) -> slice:
        return slice(*bounds)

    def known(self, value: Any) -> Any:
        """The left side of `is`. An input that is not a tensor gives its real value."""
        is_input = isinstance(value, Symbol) and value.node.role == "input" and not value.index
        return value.node.type.value if is_input and isinstance(value.node.type, Known) else value

    def writable(self, value: Any) -> Any:
        if _is_traced(value):
            raise UntraceableError("assigns to a part of a tensor")
        return value

    def named(self, name: str, value: Any) -> Any:
        if isinstance(value, Symbol) and not value.node.name:
            value.node.name = name
        elif isinstance(value, ms.Tensor | ops.Primitive):
            self._names.setdefault(id(value), (value, name))
        return value

    def items(self, value: Any, count: int = 0) -> Any:
        """The items to loop over or unpack. If `count` is given, the compiler is not asked."""
        if not _is_traced(value):
            return value
        symbol = self.symbolic(value)
        is_shape = getattr(symbol.node.original, "name", None) == "Shape"
        if count and symbol.node.type is None and not is_shape:
            return tuple(map(symbol.item, range(count)))
        found = type_of(symbol)
        if isinstance(found, TracedType):
            return tuple(self.index(symbol, row) for row in range(found.shape[0]))
        return self._opened_tuple(symbol)

    def call_cell(self, cell: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if hasattr(cell, "bprop"):
            raise UntraceableError("has a Cell with a `bprop` of its own")
        name = self._name_of(cell, type(cell).__name__)
        inherited = {key: value for s in self.scope.lineage() for key, value in s.settings.items()}
        settings = traced_layers.cell_settings(cell, inherited)
        opened = kwargs or id(cell) in self._opened or settings.keys() & {"strategy", "layout"}
        layer = None if opened else traced_layers.nn_layer(cell)
        if layer:
            self._close(cell)
            if settings.get("to_float") == inherited.get("to_float"):
                settings.pop("to_float", None)
            return self._layer(replace(layer, **settings), name, cell, args, {})
        lazy = getattr(cell, "cell_init_args", "").startswith("lazy_inline_")
        scope = CellCall(cell, name, self.scope, settings, lazy)
        return self.call_in(scope, cell.construct, args, kwargs)

    def call_in(self, scope: CellCall, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        for name, value in named_arguments(function, args, kwargs):
            for leaf in filter(_is_traced, leaves(value)):
                symbol = self.symbolic(leaf)
                scope.args.setdefault(symbol, name)
                if symbol.node.role == "input":
                    self.named(name, symbol)
        # Inside the Cell, a parameter or constant that was passed in is an ordinary argument.
        args = tuple(self.symbolic(a) if isinstance(a, ms.Tensor) else a for a in args)
        if isinstance(scope.cell, nn.SequentialCell):
            self._name_items(scope.cell, scope.name)
        with self._inside(scope):
            result = self.call(function, *args, **kwargs)
            if "stage" in scope.settings and isinstance(result, tuple):
                result = tuple(map(self._handed_on, result))
        scope.results = symbols(result)
        return result

    def _handed_on(self, value: Any) -> Any:
        """Gives a parameter that a stage returns a layer in that stage, which sends it on."""
        if not isinstance(value, ms.Parameter):
            return value
        symbol = self.symbolic(value)
        result = self._expression(symbol.ref, "{}", (symbol,))
        return self.named(f"shared_{symbol.node.name}", result)

    def _opened_tuple(self, value: Any) -> Any:
        """Turns a symbol for a tuple into a tuple of symbols and numbers."""
        if not isinstance(value, Symbol):
            return value
        try:
            return _opened(value, type_of(value))
        except UntraceableError:  # the compiler will refuse this net before it gets here
            return value

    def _call_primitive(self, primitive: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if primitive.attrs.get("constexpr_prim"):
            return self.call(primitive.fn, *args, **kwargs)
        if primitive.name in _PYTHON_PRIMITIVES:
            return _PYTHON_PRIMITIVES[primitive.name](*args)
        if kwargs:
            bound = inspect.signature(primitive.__call__).bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        if primitive.name in _FOLDED and _is_traced(args[0]):
            with suppress(UntraceableError):  # without a known type, the call stays a layer
                found = type_of(args[0]) if isinstance(args[0], Symbol) else type_of_value(args[0])
                value = _FOLDED[primitive.name](found) if isinstance(found, TracedType) else None
                if value is not None:
                    return value
        layer = traced_layers.operator_layer(primitive)
        return self._layer(layer, self._name_of(primitive, layer.target), primitive, args, {})

    def _call_function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        package = (function.__module__ or "").partition(".")[0]
        name = traced_layers.public_functions().get(id(function))
        if function.__qualname__.endswith("<locals>.shard_fn") and package == "mindspore":
            return self._call_sharded(function, args)
        if name:
            return self._function(function, name, args, kwargs)
        in_cell = bool(args) and isinstance(args[0], nn.Cell)
        plain = package == "mindspore" and not (in_cell or _has_traced((args, kwargs)))
        if plain or package in sys.stdlib_module_names or package in ("numpy", "shardcase"):
            return self._call_builtin(function, args, kwargs)
        return hooked(inspect.unwrap(function), self)(*args, **kwargs)

    def _call_sharded(self, function: Any, args: Any) -> Any:
        inner = closure(function)["fn"]
        cell = inner if isinstance(inner, nn.Cell) else None
        name = self._name_of(function, getattr(inner, "__name__", type(inner).__name__))
        scope = CellCall(cell, name, self.scope, traced_layers.shard_settings(function))
        # Each argument has its own entry in the strategy, so one that is passed twice stays two.
        args = list(self.symbolic(args))
        for position, arg in enumerate(args):
            if isinstance(arg, Symbol) and arg in args[:position]:
                args[position] = self.named("again", self._expression(arg.ref, "{}", (arg,)))
        return self.call_in(scope, cell.construct if cell is not None else inner, args, {})

    def _function(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Record a call of a MindSpore function, or of its primitive if it only calls one."""
        args = self.symbolic(args)
        count = len(self.nodes)
        if not name.startswith("Tensor."):  # in a graph, a method is not its Python source
            try:
                result = hooked(inspect.unwrap(function), self)(*args, **kwargs)
                made = [node for node in self.nodes[count:] if node.role == "layer"]
                if len(made) <= 1 and all(symbols(result) == [Symbol(node)] for node in made):
                    for node in made:
                        node.name = name.rpartition(".")[2]
                    return result
            except ReopenError:
                raise
            except Exception:  # such as a call into C++, which takes no symbols
                pass
            self.forget_since(count)
        if _has_traced(kwargs):
            bound = inspect.signature(function).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        layer = Layer("fn", name, attrs={key: literals.literal(v) for key, v in kwargs.items()})
        return self._layer(layer, name.rpartition(".")[2], function, args, kwargs)

    def _map(self, function: Any, *sequences: Any) -> Any:
        sequences = tuple(map(self._opened_tuple, sequences))
        if not isinstance(sequences[0], tuple | list):
            return self.call(function, *sequences)
        return tuple(self._map(function, *items) for items in zip(*sequences, strict=True))

    def _call_builtin(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not _has_traced((args, kwargs)) and not isinstance(function, ops.MultitypeFuncGraph):
            return function(*args, **kwargs)
        if function is isinstance:
            found = self._opened_tuple(args[0])
            if isinstance(found, Symbol):
                kind = ms.Tensor if isinstance(type_of(found), TracedType) else int
                return issubclass(ms.Parameter if found.node.role == "param" else kind, args[1])
            return isinstance(found, args[1])
        if function is len:
            found = self._opened_tuple(args[0])
            return self.attribute(found, "shape")[0] if _is_traced(found) else len(found)
        if any(function is builtin for builtin in _ON_ITEMS):
            return function(*map(self.items, args), **kwargs)
        if function is print:
            return self._call_primitive(ops.Print(), args, {})
        if function is type and isinstance(args[0], Symbol):
            return ms.Tensor
        on_container = isinstance(getattr(function, "__self__", None), list | dict)
        if on_container or function is dict or getattr(function, "__name__", "") == "<lambda>":
            return function(*args, **kwargs)
        name = getattr(function, "__name__", None) or type(function).__name__
        raise UntraceableError(f"calls `{name}` on a tensor")


def named_arguments(function: Any, args: Any, kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        raise UntraceableError("calls a Cell with arguments that it does not take") from None
    named = []
    for name, value in bound.arguments.items():
        if bound.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            named += [("", item) for item in value]
        else:
            named.append((name, value))
    return named


def _opened(symbol: Symbol, found: Type) -> Any:
    if isinstance(found, tuple):
        return tuple(_opened(symbol.item(position), item) for position, item in enumerate(found))
    return found.value if isinstance(found, Known) else symbol


def _is_traced(value: Any) -> bool:
    return isinstance(value, Symbol | ms.Tensor)


def _has_traced(value: Any) -> bool:
    return any(map(_is_traced, leaves(value)))
