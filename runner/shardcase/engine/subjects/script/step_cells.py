"""Finds the Cells that a step uses, and gives each the path by which the user knows it.

The net is the Cell from which MindSpore's parameter names start. Its paths have no prefix, so
`front.weight` lies in the layer `front`. A Cell outside the net, such as a loss, goes by the
attribute or the variable that holds it.
"""

import inspect
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from mindspore import Parameter, Tensor, nn

from shardcase.engine.plan.code_lines import is_users
from shardcase.engine.subjects.script.made_objects import alive, is_optimizer
from shardcase.engine.subjects.subject import Frames, NamedCell, Subject
from shardcase.engine.virtual.native import scope_reader
from shardcase.engine.virtual.patches import callers
from shardcase.graph.scopes import ROOT, LayerCode, child_path


class StepCells:
    """Watches one compile. A step may be a function, whose Cells only the parser finds."""

    def __init__(self, step: Any, arguments: Sequence[Any]) -> None:
        self._step, self._arguments = step, arguments
        self._cells: dict[int, Any] = {id(step): step} if isinstance(step, nn.Cell) else {}
        self._functions: dict[FunctionType, None] = {}
        self._current_scope = scope_reader()

    @contextmanager
    def watching(self) -> Iterator[None]:
        if _scope_name(self._step):
            self._give_scopes(self._step)
        callers.on_parse.append(self._note)
        try:
            yield
        finally:
            callers.on_parse.remove(self._note)

    @property
    def calls_optimizer(self) -> bool:
        return any(map(is_optimizer, self._cells.values()))

    def subject(self, folder: str) -> Subject:
        """Call it after the compile, also after one that was refused."""
        variables = dict(self._variables())
        names = {id(value): name for name, value in reversed(variables.items())}
        holders = _holders(self._cells.values())
        net = _net(self._cells.values(), holders)
        layers = {ROOT: _tree(net)} if net is not None else {}
        around = _around(net, holders)
        taken = set(dir(net)) if net is not None else set()
        seen = {id(cell) for cell in _descendants(net)}

        def add(cell: Any, name: str) -> None:
            if id(cell) in seen:
                return
            while name in taken:
                name += "_"
            if id(cell) in around or is_auto_parallel(cell):
                seen.add(id(cell))
                if not _is_mindspores(type(cell)):
                    layers[name] = _tree(cell, with_children=False)
                    taken.add(name)
                for attribute, child in cell.name_cells().items():
                    add(child, attribute)
            else:
                seen.update(map(id, _descendants(cell)))
                layers[name] = _tree(cell)
                taken.add(name)

        for cell in self._cells.values():
            held = any(id(holder) in self._cells for holder, _ in holders.get(id(cell), ()))
            if not held and (cell is self._step or cell.get_scope()):
                add(cell, names.get(id(cell), type(cell).__name__))
        parameters = _parameters(layers.values(), variables.values())
        return Subject(
            self._step,
            self._arguments,
            self._input_names(),
            layers,
            parameters,
            layer_at=_LayersByLine(self._functions, layers, taken),
            folder=folder,
        )

    def _note(self, target: Any) -> None:
        owner = getattr(target, "__self__", target)
        if isinstance(owner, nn.Cell) and id(owner) not in self._cells:
            self._cells[id(owner)] = owner
            if owner.get_scope() in (None, "recompute_"):
                self._give_scopes(owner)
        function = getattr(target, "construct" if isinstance(target, nn.Cell) else "", target)
        function = getattr(function, "__func__", function)
        if isinstance(function, FunctionType):
            self._functions[function] = None

    def _give_scopes(self, cell: Any) -> None:
        """MindSpore gives scopes only to the Cells below a step that is itself a Cell.

        A Cell without parameters that another Cell makes for itself stays a part of that one.
        """
        caller = self._current_scope().rpartition("/")[2]
        if "-" in caller and "AutoParallel" not in caller and not cell.trainable_params():
            return
        scope = f"Default/{len(self._cells)}{_scope_name(cell)}-{type(cell).__name__}"
        cell._set_scope(scope)
        for child_scope, child in cell._children_scope_recursive(scope):
            child._set_scope(child_scope)

    def _variables(self) -> Iterator[tuple[str, Any]]:
        """The Cells and parameters that the user's compiled functions refer to, by name."""
        for function in map(inspect.unwrap, self._functions):
            if not _is_mindspores(function):
                for name, value in _free_variables(function):
                    if isinstance(value, nn.Cell | Parameter):
                        yield name, value
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            if is_users(frame.f_code.co_filename):
                for name, value in list(frame.f_locals.items()):
                    if isinstance(value, nn.Cell) and name != "self":
                        yield name, value

    def _input_names(self) -> list[str]:
        function = self._step
        while is_auto_parallel(function):
            function = function.network
        names: list[str] = []
        with suppress(TypeError, ValueError):
            written = inspect.signature(getattr(function, "construct", function)).parameters
            names = [name for name, it in written.items() if it.kind == it.POSITIONAL_OR_KEYWORD]
        return [
            names[index] if index < len(names) else f"input_{index}"
            for index, argument in enumerate(self._arguments)
            if isinstance(argument, Tensor)
        ]


class _LayersByLine:
    """Names the layer of an operator without a scope, by the user's function that calls it.

    That is the Cell whose method it is, if the class has only one, or else the function's name.
    """

    def __init__(
        self, functions: Iterable[FunctionType], layers: Mapping[str, NamedCell], taken: set[str]
    ) -> None:
        self._taken = taken
        self._functions = {
            (code.co_filename, line): code
            for code in (inspect.unwrap(function).__code__ for function in functions)
            if is_users(code.co_filename)
            for _, _, line in code.co_lines()
        }
        self._paths: dict[type, list[str]] = defaultdict(list)
        for path, layer in layers.items():
            tree = layer.tree.cells_and_names() if layer.with_children else [("", layer.tree)]
            for inner, cell in tree:
                self._paths[type(cell)].append(child_path(path, inner) if inner else path)

    def __call__(self, frames: Frames) -> str | None:
        codes = [self._functions[frame] for frame in frames if frame in self._functions]
        for code in reversed(codes):
            if paths := self._cells_with(code):
                return paths[0] if len(paths) == 1 else None
        name = codes[-1].co_name if codes else None
        return f"{name}_" if name in self._taken else name

    @cache  # noqa: B019 - there is one object in a process
    def _cells_with(self, code: CodeType) -> list[str]:
        methods = (
            (getattr(kind, code.co_name, None), paths) for kind, paths in self._paths.items()
        )
        return [
            path
            for method, paths in methods
            if callable(method) and getattr(inspect.unwrap(method), "__code__", None) is code
            for path in paths
        ]


def is_auto_parallel(step: Any) -> bool:
    """MindSpore, too, knows this wrapper only by its name."""
    return type(step).__name__ == "AutoParallel"


def _scope_name(cell: Any) -> str:
    """The names that these have in MindSpore's own wrappers, by which a plan knows their nodes."""
    if is_optimizer(cell):
        return "optimizer"
    return "grad_reducer" if type(cell).__name__.endswith("GradReducer") else ""


def _free_variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name, holder in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            yield name, holder.cell_contents
    known = function.__globals__
    yield from ((name, known[name]) for name in code.co_names if name in known)


def _holders(used: Iterable[Any]) -> dict[int, list[tuple[Any, str]]]:
    """For the id of each Cell, the Cells that hold it, each with the name of the attribute."""
    holders = defaultdict(list)
    # A step may call the parts of a net, and never the net itself.
    for cell in {id(cell): cell for cell in (*used, *alive(nn.Cell))}.values():
        for name, child in (vars(cell).get("_cells") or {}).items():
            holders[id(child)].append((cell, name))
    return holders


def _net(cells: Iterable[Any], holders: Mapping[int, list[tuple[Any, str]]]) -> Any:
    """The Cell from which most parameter names start. With no parameters, the user's first Cell."""
    cells = list(cells)
    votes: Counter[Any] = Counter()
    for parameter, cell in _weights(cells):
        starts = [cell] if parameter.requires_grad else []
        for part in reversed(parameter.name.split(".")[:-1]):
            above = (pair for start in starts for pair in holders.get(id(start), ()))
            starts = [holder for holder, name in above if name == part]
        votes.update(starts)
    if votes:
        return votes.most_common(1)[0][0]
    return next((cell for cell in cells if not _is_mindspores(type(cell))), None)


def _around(net: Any, holders: Mapping[int, list[tuple[Any, str]]]) -> set[int]:
    """The ids of the wrappers that hold the net, directly or not."""
    found = [id(net)] if net is not None else []
    for known in found:
        found += [id(cell) for cell, _ in holders.get(known, ()) if id(cell) not in found]
    return set(found[1:])


def _descendants(cell: Any) -> Iterator[Any]:
    return (found for _, found in (cell.cells_and_names() if cell is not None else ()))


def _tree(cell: Any, with_children: bool = True) -> NamedCell:
    return NamedCell(cell, LayerCode("tree", type(cell).__name__), cell, with_children)


def _parameters(layers: Iterable[NamedCell], variables: Iterable[Any]) -> dict[str, Any]:
    """The weights, without the state of an optimizer or of a wrapper."""
    trees = [layer.tree for layer in layers if layer.with_children]
    found = [parameter for parameter, _ in _weights(trees)]
    found += [value for value in variables if isinstance(value, Parameter)]
    for tree in trees:
        found += tree._parameters if isinstance(tree, nn.Optimizer) else ()
    return {parameter.name: parameter for parameter in found}


def _weights(trees: Iterable[Any]) -> list[tuple[Any, Any]]:
    """Each parameter with the innermost Cell that holds it, without copies such as `accu_grads`."""
    cells = dict.fromkeys(cell for tree in trees for cell in _descendants(tree))
    held = {
        id(parameter): (parameter, cell)
        for cell in cells
        if not _scope_name(cell)
        for parameter in cell.get_parameters(expand=False)
    }
    for parameter, _ in list(held.values()):
        for copy in getattr(parameter.param_info, "cloned_obj", ()):
            if copy.name.endswith(f".{parameter.name}"):
                held.pop(id(copy), None)
    return list(held.values())


def _is_mindspores(thing: Any) -> bool:
    return str(thing.__module__).partition(".")[0] == "mindspore"
