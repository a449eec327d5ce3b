"""Cells with a generated `construct`. Graph mode parses its source, so there must be a file.

The source holds only names that we number ourselves. Every value from a case, numbers too, is an
attribute of the Cell, so no text of the user's can become code.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from mindspore import nn

from shardcase.engine.subjects.layers import data
from shardcase.program.model import ListOf, Operation, Ref, Value
from shardcase.program.operators import expression_text

FIRST_LINE = 3
"""The line of a generated file on which the first statement stands."""


class Body:
    """The statements of one `construct`, and the attributes that they use."""

    def __init__(self) -> None:
        self.inputs: list[str] = []
        self.statements: list[str] = []
        self._members: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def input(self) -> str:
        self.inputs.append(f"x{len(self.inputs)}")
        return self.inputs[-1]

    def member(self, value: Any, name: str = "") -> str:
        if id(value) not in self._names:
            name = self._names[id(value)] = name or f"m{len(self._members)}"
            self._members[name] = value
        return f"self.{self._names[id(value)]}"

    def assign(self, expression: str) -> str:
        variable = f"v{len(self.statements)}"
        self.statements.append(f"{variable} = {expression}")
        return variable

    def expression(self, value: Value, resolve: Callable[[Ref], str]) -> str:
        def leaf_text(leaf: Value) -> str:
            if isinstance(leaf, Operation):
                raise ValueError(f"no operation is called {leaf.operator!r}")
            return resolve(leaf) if isinstance(leaf, Ref) else self.member(data.literal(leaf))

        return expression_text(value, leaf_text) if _is_computed(value) else leaf_text(value)

    def cell(self, class_name: str, result: str) -> Any:
        cell = cell_class(class_name, self.inputs, self.statements, result)(auto_prefix=False)
        for name, value in self._members.items():
            setattr(cell, name, value)
        return cell


def indexed(expression: str, index: Sequence[int]) -> str:
    return expression + "".join(f"[{position:d}]" for position in index)


def carried(output: Any, *arguments: Any) -> tuple[Any, ...]:
    """The arguments of the next copy under `repeat`, where only MindSpore can count the outputs."""
    outputs = output if isinstance(output, tuple) else (output,)
    return outputs + arguments[len(outputs) :]


def unpacked(output: Any) -> Any:
    """The compiler can gather the outputs of an operator such as Split only one by one."""
    return tuple([unpacked(item) for item in output]) if isinstance(output, tuple) else output


def _is_computed(value: Value) -> bool:
    items = value.items if isinstance(value, ListOf) else value
    nested = isinstance(items, tuple) and any(map(_is_computed, items))
    return nested or isinstance(value, Ref | Operation)


def cell_class(
    class_name: str, inputs: Iterable[str], statements: Iterable[str], result: str, **names: Any
) -> Any:
    """A Cell class whose `construct` runs the statements, with `names` as its global names.

    Equal source gives the same class, so that MindSpore can reuse its parse.
    """
    lines = [
        f"class {class_name}(Cell):",
        f"    def construct({', '.join(['self', *inputs])}):",
        *(f"        {statement}" for statement in statements),
        f"        return {result}",
    ]
    text = "\n".join(lines) + "\n"
    name = f"shardcase_cell_{hashlib.sha256(text.encode()).hexdigest()[:20]}"
    module = sys.modules.get(name)
    if module is None:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(Path(f"{name}.py").absolute())
        vars(module).update(Cell=nn.Cell, carried=carried, unpacked=unpacked, **names)
        exec(compile(text, module.__file__, "exec"), vars(module))
    file = Path(str(module.__file__))
    if not file.exists():  # the worker's scratch folder may have been emptied or left since
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return getattr(module, class_name)
