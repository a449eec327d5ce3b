"""Groups the nodes of a trace into the cells of a program, and gives them readable names.

Most of a test's Cells only wrap another, and are left out. A Cell stays if the compiler treats
it as a unit (a stage, a precision, a recomputation), or if the net has several of its class.
"""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from shardcase.engine.python_tests.trace.traced_layers import parameter_plan, snake_case
from shardcase.engine.python_tests.trace.traced_nodes import (
    CellCall,
    Symbol,
    TracedNode,
    UntraceableError,
    symbols,
)
from shardcase.program.edits import with_refs
from shardcase.program.model import Cell, Layer, Ref, refs
from shardcase.protocol import encode

_FEWEST_LAYERS_OF_A_CELL = 3
_RESERVED = frozenset({"null", "true", "false", "none", "inf", "nan"})
_OPERATION_NAMES = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "**": "pow",
    "@": "matmul",
    "neg": "neg",
    "index": "part",
}


@dataclass(eq=False)
class _Block:
    """The main cell, or a call of a Cell that stays a cell in the program."""

    scope: CellCall
    parent: _Block | None
    inputs: dict[Symbol, str] = field(default_factory=dict)
    held: list[TracedNode] = field(default_factory=list)
    steps: list[TracedNode | _Block] = field(default_factory=list)
    outputs: list[Symbol] = field(default_factory=list)
    names: dict[Any, str] = field(default_factory=dict)

    def lineage(self) -> list[_Block]:
        return [*self.parent.lineage(), self] if self.parent else [self]


class Outline:
    def __init__(
        self,
        nodes: list[TracedNode],
        root: CellCall,
        scopes: list[CellCall],
        outputs: list[Symbol],
        parameter_order: list[int],
    ) -> None:
        self.cells: dict[str, Cell] = {}
        self.paths: dict[str, str] = {}
        """The path of each parameter, by MindSpore's name for it."""
        self._nodes = {node.key: node for node in nodes}
        self._keys: dict[str, str] = {}
        layers = _live(nodes, outputs)
        main = _Block(root, None, outputs=outputs)
        self._blocks = _blocks(main, scopes, layers)
        self._merged = self._parts_of_expressions(layers, outputs)
        self._homes = {node: main for node in nodes if node.role == "input"}
        main.inputs = {Symbol(node): node.name or "x" for node in self._homes}
        for node in layers:
            self._place_layer(node)
        self._place_parameters(nodes, layers, main, parameter_order)
        self._connect(layers, main)
        self.main = self._cell(main, "")
        self.inputs: dict[str, Any] = {main.names[s]: s.node.written for s in main.inputs}

    def _parts_of_expressions(
        self, layers: list[TracedNode], outputs: list[Symbol]
    ) -> set[TracedNode]:
        """The nodes to write inside another expression, so that `x * y + 1` is one layer."""
        uses = Counter(s.node for node in layers for s in symbols(node.operands))
        uses.update(symbol.node for symbol in outputs)
        uses.update(s.node for scope in self._blocks for s in (*scope.args, *scope.results))
        return {
            symbol.node
            for node in filter(_is_expression, layers)
            for symbol in symbols(node.operands)
            if _is_expression(part := symbol.node)
            and not (part.name or symbol.index)
            and uses[part] == 1
            and part.scope is node.scope
        }

    def _place_layer(self, node: TracedNode) -> None:
        block = self._homes[node] = _block_of(node.scope, self._blocks)
        if node not in self._merged:
            block.steps.append(node)
        for inner in block.lineage():
            if inner.parent and inner not in inner.parent.steps:
                inner.parent.steps.append(inner)

    def _place_parameters(
        self, nodes: list[TracedNode], layers: list[TracedNode], main: _Block, order: list[int]
    ) -> None:
        """Put each parameter in the innermost cell that holds all its uses."""
        users: dict[TracedNode, list[_Block]] = {node: [] for node in nodes if node.role == "param"}
        for user, used in self._uses(layers, main):
            if used.node in users:
                users[used.node].append(user)
        position = {identity: index for index, identity in enumerate(order)}
        for node in sorted(users, key=lambda node: position.get(id(node.original), len(order))):
            lineages = [user.lineage() for user in users[node] or [self._owner(node, main)]]
            shared = [level[0] for level in zip(*lineages, strict=False) if len(set(level)) == 1]
            self._homes[node] = shared[-1]
            shared[-1].held.append(node)

    def _owner(self, parameter: TracedNode, main: _Block) -> _Block:
        for scope, block in reversed(self._blocks.items()):
            owned = scope.cell.get_parameters() if scope.cell is not None else ()
            if any(item is parameter.original for item in owned):
                return block
        return main

    def _uses(self, layers: list[TracedNode], main: _Block) -> Iterable[tuple[_Block, Symbol]]:
        for block in self._blocks.values():
            if block.parent and _is_unit(block.scope):
                yield from ((block.parent, symbol) for symbol in self._arguments(block))
        for node in layers:
            yield from ((self._homes[node], symbol) for symbol in symbols(node.operands))
        yield from ((main, symbol) for symbol in main.outputs)

    def _arguments(self, block: _Block) -> list[Symbol]:
        return [s for s in block.scope.args if s.node.role != "layer" or s.node in self._homes]

    def _connect(self, layers: list[TracedNode], main: _Block) -> None:
        """Give each cell its inputs and outputs, in the Python code's order where possible."""
        for block in self._blocks.values():
            scope = block.scope
            if block.parent:
                passed = self._arguments(block) if _is_unit(scope) else []
                block.inputs = dict.fromkeys(passed, "")
                homes = {s: self._homes.get(s.node, main) for s in scope.results}
                block.outputs = [s for s, home in homes.items() if block in home.lineage()]
                for symbol in block.outputs:
                    self._reach(symbol, block)
        for user, used in self._uses(layers, main):
            self._reach(used, user)
        for block in self._blocks.values():
            if block.parent:
                given = block.scope.args
                order = [*(s for s in given if s in block.inputs), *block.inputs]
                block.inputs = {s: given.get(s) or s.node.name or "x" for s in order}
                if not block.outputs:
                    raise UntraceableError("has a Cell that is called only for its side effects")

    def _reach(self, symbol: Symbol, user: _Block) -> None:
        if symbol.node.role == "const":
            if symbol not in user.inputs and symbol.node not in user.held:  # each cell has a copy
                user.held.append(symbol.node)
            return
        source, target = self._homes[symbol.node].lineage(), user.lineage()
        for block in source:
            if block not in target and symbol not in block.outputs:
                block.outputs.append(symbol)
        for block in target:
            if block not in source:
                block.inputs.setdefault(symbol, "")

    def _ref(self, symbol: Symbol, block: _Block) -> Ref:
        if symbol in block.inputs:
            return Ref(block.names[symbol])
        if symbol.node in block.names:
            return Ref(block.names[symbol.node], symbol.index)
        if Symbol(symbol.node) in block.inputs:
            return Ref(block.names[Symbol(symbol.node)], symbol.index)
        lineage = self._homes[symbol.node].lineage()
        inner = lineage[lineage.index(block) + 1]
        several = len(inner.outputs) > 1
        return Ref(block.names[inner], (inner.outputs.index(symbol),) if several else ())

    def _cell(self, block: _Block, prefix: str) -> Cell:
        names = block.names = _names(block)
        layers = {
            names[step]: self._layer(step, block, prefix + names[step]) for step in block.steps
        }
        held: dict[str, dict[str, Any]] = {"param": {}, "const": {}}
        for node in block.held:
            held[node.role][names[node]] = node.written
            if node.role == "param":
                self.paths[node.original.name] = prefix + names[node]
        return Cell(
            inputs=tuple(names[symbol] for symbol in block.inputs),
            layers=layers,
            outputs=tuple(self._ref(symbol, block) for symbol in block.outputs),
            params=held["param"],
            consts=held["const"],
            lazy_inline=block.scope.lazy_inline,
        )

    def _layer(self, step: TracedNode | _Block, block: _Block, path: str) -> Layer:
        if isinstance(step, _Block):
            key = self._key(self._cell(step, f"{path}."), step.scope)
            args = tuple(self._ref(symbol, block) for symbol in step.inputs)
            settings = dict(step.scope.settings)
            if settings.get("to_float") == block.scope.settings.get("to_float"):
                settings.pop("to_float", None)
            if settings.keys() & {"strategy", "layout"}:
                settings |= parameter_plan(self._parameters_in(step, path), settings.get("mesh"))
            return Layer("cell", key, args, **settings)

        layer = _written(step)
        if layer.kind == "nn":
            inner = step.original.parameters_and_names()
            self.paths.update({parameter.name: f"{path}.{name}" for name, parameter in inner})
        return replace(layer, args=self._args(layer, block))

    def _args(self, layer: Layer, block: _Block) -> tuple[Any, ...]:
        """The layer's arguments in the block's names, with merged expressions written in place."""
        resolved: dict[Ref, Any] = {}
        for ref in refs(layer.args):
            node = self._nodes[ref.name]
            if node in self._merged:
                resolved[ref] = self._args(_written(node), block)[0]
            else:
                resolved[ref] = self._ref(Symbol(node, ref.index), block)
        return tuple(with_refs(arg, resolved) for arg in layer.args)

    def _parameters_in(self, block: _Block, path: str) -> dict[str, Any]:
        parameters = block.scope.cell.get_parameters() if block.scope.cell is not None else ()
        return {
            self.paths[parameter.name].removeprefix(f"{path}."): parameter
            for parameter in parameters
            if parameter.name in self.paths
        }

    def _key(self, cell: Cell, scope: CellCall) -> str:
        """The cell's key under `cells`. Equal cells get the same key, and are written once."""
        text = encode(cell)
        if text not in self._keys:
            wanted = snake_case(type(scope.cell).__name__) if scope.cell is not None else scope.name
            key = self._keys[text] = _unused(_identifier(wanted), self.cells)
            self.cells[key] = replace(cell, name=key)
        return self._keys[text]


def _live(nodes: list[TracedNode], outputs: list[Symbol]) -> list[TracedNode]:
    """The layers that the compiler does not drop as it parses."""
    live = {symbol.node for symbol in outputs}
    for node in reversed(nodes):
        attrs = getattr(node.original, "attrs", {}) if node.role == "layer" else {}
        if node in live or any(name.startswith("side_effect") for name in attrs):
            live.update((node, *(symbol.node for symbol in symbols(node.operands))))
    return [node for node in nodes if node in live and node.role == "layer"]


def _blocks(
    main: _Block, scopes: list[CellCall], layers: list[TracedNode]
) -> dict[CellCall, _Block]:
    sizes = Counter(scope for node in layers for scope in node.scope.lineage())
    direct = Counter(node.scope for node in layers)
    large = [s for s in scopes if sizes[s] >= _FEWEST_LAYERS_OF_A_CELL and direct[s]]
    instances = Counter(type(cell) for cell in {id(s.cell): s.cell for s in large}.values())
    blocks = {main.scope: main}
    for scope in scopes:
        if scope.lazy_inline and sizes[scope] == len(layers) and not main.scope.lazy_inline:
            main.scope.lazy_inline, scope.lazy_inline = True, False
        if sizes[scope] and (
            _is_unit(scope) or (scope in large and instances[type(scope.cell)] > 1)
        ):
            blocks[scope] = _Block(scope, _block_of(scope, blocks))
    return blocks


def _block_of(scope: CellCall, blocks: dict[CellCall, _Block]) -> _Block:
    return next(blocks[s] for s in reversed(scope.lineage()) if s in blocks)


def _is_unit(scope: CellCall) -> bool:
    return bool(scope.settings) or scope.lazy_inline


def _written(node: TracedNode) -> Layer:
    assert isinstance(node.written, Layer)
    return node.written


def _is_expression(node: TracedNode) -> bool:
    return isinstance(node.written, Layer) and node.written.kind == "expr"


def _names(block: _Block) -> dict[Any, str]:
    """A name for each part. Equal names start with their Cell's: `fc1_weight`, `fc2_weight`."""
    names: dict[Any, str] = {}
    taken: set[str] = set()
    for symbol, name in block.inputs.items():
        names[symbol] = _unused(_identifier(name), taken)
        taken.add(names[symbol])
    items = [*block.held, *block.steps]
    wanted = {item: _wanted_name(item, taken) for item in items}
    made = Counter(map(_maker, items))
    owners: dict[str, set[int]] = {}
    for item in items:
        owners.setdefault(wanted[item], set()).add(id(_maker(item).cell))
    for item in items:
        name, maker = wanted[item], _maker(item)
        if len(owners[name]) > 1 and maker is not block.scope and maker.name:
            name = maker.name if made[maker] == 1 else f"{maker.name}_{name}"
        names[item] = _unused(_identifier(name), taken)
        taken.add(names[item])
    return names


def _maker(item: TracedNode | _Block) -> CellCall:
    return item.scope if isinstance(item, TracedNode) else item.scope.parent or item.scope


def _wanted_name(item: TracedNode | _Block, inputs: set[str]) -> str:
    if isinstance(item, _Block):
        return item.scope.name
    if _is_expression(item) and (not item.name or item.name in inputs):
        tree = _written(item).args[0]
        return _OPERATION_NAMES.get(getattr(tree, "operator", ""), "value")
    return item.name


def _identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text).strip("_")[:60] or "value"
    if name[0].isdigit():
        return f"n{name}"
    return f"{name}_" if keyword.iskeyword(name) or name.lower() in _RESERVED else name


def _unused(name: str, taken: Any) -> str:
    candidates = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
