"""A program's cells as trees of Cells, with a record of which Cell and Parameter has which path."""

import inspect
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import mindspore as ms
from mindspore.common.initializer import initializer

from shardcase.engine.errors import ProgramError, refusals
from shardcase.engine.subjects.layers import catalog, data, primitives
from shardcase.engine.subjects.layers.generated import FIRST_LINE, Body, indexed
from shardcase.engine.virtual.patches.callers import parse_functions_for_each_caller
from shardcase.problem import Finding
from shardcase.program.model import (
    Cell,
    Layer,
    Operation,
    Parameter,
    Plain,
    Program,
    Ref,
    Tensor,
    Value,
    refs,
)
from shardcase.words import did_you_mean

OPERATOR = "op"
"""The instance name of the primitive of an `op` layer."""


@dataclass(frozen=True)
class BuiltLayer:
    layer: Layer
    cell: Any
    """Whose scope the layer's nodes carry."""


@dataclass(frozen=True)
class GeneratedFile:
    """The generated file of a cell."""

    file: str
    layers: dict[int, str]
    """The path of the layer on each line."""


@dataclass
class Parts:
    """What has been built, by path. Of a shared cell, by the path of its first use."""

    layers: dict[str, BuiltLayer] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """How the parameters were written. Those inside `nn` and `import` layers were not."""
    aliases: dict[str, str] = field(default_factory=dict)
    """A later use of a shared cell, to the first."""
    inlined_lazily: dict[str, str] = field(default_factory=dict)
    """The layers that use a `lazy_inline` cell, to its key. One graph serves all of a key."""
    sources: dict[str, GeneratedFile] = field(default_factory=dict)
    """By the path of a cell; "" is the main one."""


@dataclass(frozen=True)
class _Name:
    """What a name in a cell stands for: a variable of `construct`, or an object to hold."""

    variable: str = ""
    held: Any = None
    stage: int = 0


class Builder:
    def __init__(self, program: Program, with_data: bool) -> None:
        parse_functions_for_each_caller()  # or scopes would not tell the layers apart
        self.parts = Parts()
        self._program = program
        self._with_data = with_data
        self._shared: dict[str, tuple[tuple[Any, int], str]] = {}
        self._gathers_outputs = (
            program.auto_parallel and program.step == "forward" and not program.training
        )
        self._stages_inside = cache(self._has_stages)

    def main(self) -> Any:
        main = self._program.main
        stages = [0] * len(main.inputs) if self._program.stages > 1 else None
        return self._cell(main, "", stages)[0]

    def instance(
        self, key: str, path: str, stages: Sequence[int] | None = None, floor: int = 0
    ) -> tuple[Any, int]:
        """A fresh copy of a cell, or the one instance of a shared cell; and its output's stage."""
        if key in self._shared:
            built, self.parts.aliases[path] = self._shared[key]
            return built
        cell = self._program.cells[key]
        built = self._cell(cell, path, stages, floor)
        if cell.shared:
            self._shared[key] = built, path
        if cell.lazy_inline:  # copies in different stages can't be one graph
            owner = f"cell{list(self._program.cells).index(key)}"
            inline_lazily(built[0], owner if stages is None else f"copy{len(self.parts.layers)}")
        return built

    def _cell(
        self, cell: Cell, path: str, stages: Sequence[int] | None, floor: int = 0
    ) -> tuple[Any, int]:
        """`stages` are those of the inputs, or None where the layers get no stage of their own."""
        body, prefix = Body(), f"{path}." if path else ""
        names = {
            name: _Name(body.input(), stage=stages[index] if stages else 0)
            for index, name in enumerate(cell.inputs)
        }
        # A pipeline can send a parameter to a second stage only if both get it as an argument.
        tied = _used_twice(cell) if stages is not None else set()
        for name, parameter in cell.params.items():
            built = self._parameter(parameter, prefix, name)
            attribute = body.member(built)
            names[name] = _Name(attribute) if name in tied else _Name(held=built)
        for name, constant in cell.consts.items():
            names[name] = _Name(held=value_of(constant, prefix + name))
        lines = {}
        for name, layer in cell.layers.items():
            for copy in range(layer.repeat or 1):
                here = prefix + (name if layer.repeat is None else f"{name}.{copy}")
                lines[FIRST_LINE + len(body.statements)] = here
                use = self._copy(layer, name, copy)
                stage = None if stages is None else _stage(use, names, floor)
                with refusals(layer=here):
                    names[name] = self._layer(use, here, body, names, stage, carry=copy > 0)
        outputs = cell.outputs[0] if len(cell.outputs) == 1 else cell.outputs
        result = body.expression(outputs, _resolver(body, names))
        if not path and self._gathers_outputs:
            result = f"unpacked({result})"
        instance = body.cell("Net", result)
        self.parts.sources[path] = GeneratedFile(inspect.getfile(type(instance)), lines)
        return instance, max((names[ref.name].stage for ref in cell.outputs), default=0)

    def _copy(self, layer: Layer, name: str, copy: int) -> Layer:
        """Under `repeat`, the layer's own name stands for the copy before."""
        if isinstance(layer.stage, tuple):
            layer = replace(layer, stage=layer.stage[copy])
        if copy == 0:
            return layer
        if layer.kind == "expr":
            first = next(refs(layer.args))
            return replace(layer, args=(_renamed(layer.args[0], first, Ref(name)),))
        if layer.kind in ("nn", "import"):
            return replace(layer, args=(Ref(name), *layer.args))
        count = len(self._program.cells[layer.target].outputs) if layer.kind == "cell" else 1
        outputs = [Ref(name, (index,) if count > 1 else ()) for index in range(count)]
        return replace(layer, args=(*outputs, *layer.args[count:])[: len(layer.args)])

    def _layer(
        self,
        layer: Layer,
        path: str,
        parent: Body,
        names: dict[str, _Name],
        stage: int | None,
        carry: bool,
    ) -> _Name:
        """The layer's Cell holds the parameters that it uses, so they live in its stage."""
        body, passed = Body(), dict[Ref, str]()

        def resolve(ref: Ref) -> str:
            if not names[ref.name].variable:
                return indexed(body.member(names[ref.name].held), ref.index)
            if ref not in passed:
                passed[ref] = body.input()
            return passed[ref]

        operands = [body.expression(argument, resolve) for argument in layer.args]
        arguments = ", ".join(operands)
        inner_stage = None
        if layer.kind == "expr":
            result = arguments
        elif layer.kind == "fn":
            result = _function_call(layer, body, operands)
        elif layer.kind == "op":
            result = f"{body.member(primitives.primitive(layer, path), OPERATOR)}({arguments})"
            if layer.target == "ReLUV2":
                result += f", {body.member(primitives.relu_mask(layer), 'mask')}({arguments}, 0)"
        else:
            inner, inner_stage = self._inner_cell(layer, path, names, stage)
            if carry and layer.kind != "cell":
                arguments = f"*carried({arguments})"
            result = f"{body.member(inner, 'inner')}({arguments})"
        cell = body.cell("Layer", result)
        if layer.recompute and layer.kind in ("expr", "fn"):
            cell.recompute(output_recompute=True)
        if stage is not None and inner_stage is None:
            cell.pipeline_stage = stage
        if layer.segment is not None:
            cell.pipeline_segment = layer.segment
        self.parts.layers[path] = BuiltLayer(layer, cell)
        given = ", ".join(map(_resolver(parent, names), passed))
        variable = parent.assign(f"{parent.member(cell)}({given})")
        return _Name(variable, stage=(stage or 0) if inner_stage is None else inner_stage)

    def _inner_cell(
        self, layer: Layer, path: str, names: dict[str, _Name], stage: int | None
    ) -> tuple[Any, int | None]:
        """Also the stage of its output, if it has stages inside."""
        last_stage = None
        if layer.kind != "cell":
            cell = self._foreign_cell(layer, path)
            written = [getattr(part, "pipeline_stage", None) for _, part in cell.cells_and_names()]
            last_stage = max((number for number in written if number is not None), default=None)
        elif stage is not None and self._stages_inside(layer.target):
            stages = [_latest(argument, names) for argument in layer.args]
            floor = stage if layer.stage is not None else 0
            cell, last_stage = self.instance(layer.target, path, stages, floor)
        else:
            cell, _ = self.instance(layer.target, path)
            if self._program.cells[layer.target].lazy_inline:
                self.parts.inlined_lazily[path] = layer.target
        if layer.to_float:
            cell.to_float(data.dtype(layer.to_float))
        if layer.recompute:
            cell.recompute()
        if layer.kind == "cell" and (layer.strategy or layer.layout):
            cell.shard(*primitives.strategies(layer), self._parameter_plan(layer, path))
        return cell, last_stage

    def _parameter_plan(self, layer: Layer, path: str) -> dict[str, Any]:
        """By MindSpore's names. It would pass over an unknown one with a line in its log."""
        inside = {
            name.removeprefix(f"{path}."): parameter.name
            for name, parameter in self.parts.parameters.items()
            if name.startswith(f"{path}.") and parameter.requires_grad
        }
        plan: dict[str, Any] = dict(layer.parameter_plan)
        for name, axes in layer.parameter_layouts.items():
            (plan[name],) = primitives.layouts(layer.mesh, (axes,))
        for name in plan.keys() - inside.keys():
            message = f"the cell has no trainable parameter `{name}`"
            fix = did_you_mean(name, inside)
            raise ProgramError(Finding(message, path, ("parameter_plan", name), fix))
        return {inside[name]: splits for name, splits in plan.items()}

    def _has_stages(self, key: str) -> bool:
        return any(
            layer.stage is not None or (layer.kind == "cell" and self._stages_inside(layer.target))
            for layer in self._program.cells[key].layers.values()
        )

    def _foreign_cell(self, layer: Layer, path: str) -> Any:
        if self._with_data:  # a seed also reaches Dropout, whose sharding then differs
            ms.set_seed(zlib.crc32(path.encode(errors="replace")) >> 1)
        cell = primitives.foreign_cell(layer, path, self._program)
        if self._with_data:
            cell.init_parameters_data()
        for name, parameter in cell.parameters_and_names():
            parameter.name = self._parameter_name(f"{path}.{name}")
            self.parts.parameters[f"{path}.{name}"] = parameter
        return cell

    def _parameter(self, parameter: Parameter, prefix: str, key: str) -> Any:
        path, tensor = prefix + key, parameter.tensor
        if self._with_data:
            value = data.filled(tensor, path, "parameter")
        else:  # an initializer allocates nothing until it is asked to
            value = initializer("zeros", data.static_shape(tensor), data.dtype(tensor.dtype))
        built = self.parts.parameters[path] = ms.Parameter(
            value,
            self._parameter_name(prefix + (parameter.name or key)),
            requires_grad=parameter.requires_grad,
            parallel_optimizer=parameter.parallel_optimizer,
        )
        if parameter.comm_fusion is not None:
            built.comm_fusion = parameter.comm_fusion
        self.parts.tensors[path] = tensor
        return built

    def _parameter_name(self, wanted: str) -> str:
        """The name reaches MindSpore's dumps, which have no quoting."""
        plain = re.fullmatch(r"[\w.]{1,200}", wanted, re.ASCII) and wanted != "Parameter"
        return wanted if plain else f"parameter#{len(self.parts.parameters)}"


def value_of(value: Tensor | Plain, path: str) -> Any:
    if isinstance(value, Plain):
        return data.literal(value.value)
    return data.filled(value, path, "input")


def inline_lazily(cell: Any, key: str) -> None:
    """What `@lazy_inline` does: Cells with equal `cell_init_args` share one graph."""
    cell.cell_init_args = f"lazy_inline_{key}"


def _function_call(layer: Layer, body: Body, operands: Sequence[str]) -> str:
    keywords = [f"**{body.member(data.literal(layer.attrs))}"] if layer.attrs else []
    if not layer.target.startswith("Tensor."):
        function = body.member(catalog.functions()[layer.target])
        return f"{function}({', '.join([*operands, *keywords])})"
    # In a graph, a method is found by its name. The one written here is MindSpore's own text.
    (method,) = (name for name in dir(ms.Tensor) if f"Tensor.{name}" == layer.target)
    return f"{operands[0]}.{method}({', '.join([*operands[1:], *keywords])})"


def _resolver(body: Body, names: dict[str, _Name]) -> Callable[[Ref], str]:
    def resolve(ref: Ref) -> str:
        name = names[ref.name]
        return indexed(name.variable or body.member(name.held), ref.index)

    return resolve


def _used_twice(cell: Cell) -> set[str]:
    users = Counter[str]()
    for layer in cell.layers.values():
        users.update(dict.fromkeys((ref.name for ref in refs(layer.args)), layer.repeat or 1))
    return {name for name, count in users.items() if count > 1}


def _stage(layer: Layer, names: dict[str, _Name], floor: int) -> int:
    return layer.stage if isinstance(layer.stage, int) else max(floor, _latest(layer.args, names))


def _latest(value: Value, names: dict[str, _Name]) -> int:
    return max((names[ref.name].stage for ref in refs(value)), default=0)


def _renamed(value: Value, old: Ref, new: Ref) -> Value:
    if isinstance(value, Operation):
        return replace(value, operands=tuple(_renamed(item, old, new) for item in value.operands))
    if isinstance(value, tuple):
        return tuple(_renamed(item, old, new) for item in value)
    return new if value == old else value
