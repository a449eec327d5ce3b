"""A program's cells as trees of Cells, with a record of which Cell and Parameter has which path."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mindspore as ms
from mindspore.common.initializer import initializer

from shardcase.engine.errors import ProgramError, refusals
from shardcase.engine.subjects.layers import catalog, data, primitives
from shardcase.engine.subjects.layers.generated import FIRST_LINE, Body, indexed
from shardcase.engine.virtual.patches.callers import parse_functions_for_each_caller
from shardcase.problem import Finding
from shardcase.program.lowering import (
    StagePlanner,
    Use,
    chained_copies,
    gathers_outputs,
    main_use,
    tied_parameters,
    used_cell,
)
from shardcase.program.model import Layer, Parameter, Plain, Program, Ref, Tensor
from shardcase.program.paths import copy_paths
from shardcase.words import did_you_mean

OPERATOR = "op"
"""The instance name of the primitive of an `op` layer."""


@dataclass(frozen=True)
class GeneratedFile:
    """The generated file of a cell."""

    file: str
    layers: dict[int, str]
    """The path of the layer on each line."""


@dataclass(frozen=True)
class _Name:
    """What a name in a cell stands for: a variable of `construct`, or an object to hold."""

    variable: str = ""
    held: Any = None


class Builder:
    """Records what it builds by path; `BuiltNet` and `Subject` explain the records.

    The parts of a shared cell have the path of its first use.
    """

    def __init__(self, program: Program, with_data: bool) -> None:
        parse_functions_for_each_caller()  # or scopes would not tell the layers apart
        self.written: dict[str, Layer] = {}
        self.cells: dict[str, Any] = {}
        self.parameters: dict[str, Any] = {}
        self.written_parameters: set[str] = set()
        self.aliases: dict[str, str] = {}
        self.lazy_layers: dict[str, str] = {}
        self.sources: dict[str, GeneratedFile] = {}
        """The file of each cell, by the cell's path. The main cell has the path ""."""
        self._program = program
        self._with_data = with_data
        self._shared: dict[str | None, tuple[tuple[Any, int | None], str]] = {}

    def main(self) -> Any:
        return self._cell(main_use(self._program), "")[0]

    def instance(self, use: Use, path: str) -> tuple[Any, int | None]:
        """A new copy of a cell, or the one instance of a shared cell; and its output's stage."""
        if use.key in self._shared:
            built, self.aliases[path] = self._shared[use.key]
            return built
        cell = used_cell(self._program, use)
        built = self._cell(use, path)
        if cell.shared:
            self._shared[use.key] = built, path
        if cell.lazy_inline and use.has_stages:  # copies in different stages can't be one graph
            inline_lazily(built[0], f"copy{len(self.cells)}")
        elif cell.lazy_inline:
            inline_lazily(built[0], f"cell{[*self._program.cells].index(use.key or '')}")
        return built

    def _cell(self, use: Use, path: str) -> tuple[Any, int | None]:
        program = self._program
        cell, stages = used_cell(program, use), StagePlanner(program, use)
        body, prefix = Body(), f"{path}." if path else ""
        names = {name: _Name(body.input()) for name in cell.inputs}
        one_cell_each = ([each] for each in cell.layers.values() for _ in range(each.repeat or 1))
        tied = tied_parameters(cell, one_cell_each) if use.has_stages else set()
        for name, parameter in cell.params.items():
            built = self._parameter(parameter, prefix, name)
            attribute = body.member(built)
            names[name] = _Name(attribute) if name in tied else _Name(held=built)
        for name, constant in cell.consts.items():
            names[name] = _Name(held=value_of(constant, prefix + name))
        lines = {}
        for name, layer in cell.layers.items():
            paths = copy_paths(prefix + name, layer.repeat)
            copies = zip(paths, chained_copies(program, name, layer), strict=True)
            for number, (here, copy) in enumerate(copies):
                lines[FIRST_LINE + len(body.statements)] = here
                with refusals(layer=here):
                    names[name] = self._layer(name, copy, here, body, names, stages, number > 0)
        outputs = cell.outputs[0] if len(cell.outputs) == 1 else cell.outputs
        result = body.expression(outputs, _resolver(body, names))
        if not path and gathers_outputs(program):
            result = f"unpacked({result})"
        instance = body.cell("Net", result)
        self.sources[path] = GeneratedFile(inspect.getfile(type(instance)), lines)
        return instance, stages.output_stage()

    def _layer(
        self,
        name: str,
        layer: Layer,
        path: str,
        parent: Body,
        names: dict[str, _Name],
        stages: StagePlanner,
        is_later_copy: bool,
    ) -> _Name:
        """Builds the layer's Cell. It holds its parameters, so that they are in its stage."""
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
            inner, inner_stage = self._inner_cell(layer, path, stages)
            if is_later_copy and layer.kind != "cell":
                arguments = f"*carried({arguments})"
            result = f"{body.member(inner, 'inner')}({arguments})"
        cell = body.cell("Layer", result)
        if layer.recompute and layer.kind in ("expr", "fn"):
            cell.recompute(output_recompute=True)
        if (stage := stages.place(name, layer, inner_stage)) is not None:
            cell.pipeline_stage = stage
        if layer.segment is not None:
            cell.pipeline_segment = layer.segment
        self.written[path], self.cells[path] = layer, cell
        given = ", ".join(map(_resolver(parent, names), passed))
        return _Name(parent.assign(f"{parent.member(cell)}({given})"))

    def _inner_cell(self, layer: Layer, path: str, stages: StagePlanner) -> tuple[Any, int | None]:
        """The Cell that the layer calls, and its output's stage if it has stages inside."""
        if layer.kind == "cell":
            use = stages.inner_use(layer)
            cell, last_stage = self.instance(use, path)
            if self._program.cells[layer.target].lazy_inline and not use.has_stages:
                self.lazy_layers[path] = layer.target
        else:
            cell = self._foreign_cell(layer, path)
            last_stage = primitives.last_stage_in(cell)
        if layer.to_float:
            cell.to_float(data.dtype(layer.to_float))
        if layer.recompute:
            cell.recompute()
        if layer.kind == "cell" and (layer.strategy or layer.layout):
            cell.shard(*primitives.strategies(layer), self._parameter_plan(layer, path))
        return cell, last_stage

    def _parameter_plan(self, layer: Layer, path: str) -> dict[str, Any]:
        """The plan with MindSpore's parameter names. MindSpore would only log an unknown name."""
        inside = {
            name.removeprefix(f"{path}."): parameter.name
            for name, parameter in self.parameters.items()
            if name.startswith(f"{path}.") and parameter.requires_grad
        }
        plan: dict[str, Any] = dict(layer.parameter_plan)
        for name, axes in layer.parameter_layouts.items():
            plan[name] = primitives.layout(layer.mesh, axes)
        for name in plan.keys() - inside.keys():
            message = f"the cell has no trainable parameter `{name}`"
            fix = did_you_mean(name, inside)
            raise ProgramError(Finding(message, path, ("parameter_plan", name), fix))
        return {inside[name]: splits for name, splits in plan.items()}

    def _foreign_cell(self, layer: Layer, path: str) -> Any:
        if self._with_data:  # a seed also reaches Dropout, whose sharding then differs
            ms.set_seed(data.seed(path) >> 1)
        cell = primitives.foreign_cell(layer, path, self._program)
        if self._with_data:
            cell.init_parameters_data()
        for name, parameter in cell.parameters_and_names():
            parameter.name = self._parameter_name(f"{path}.{name}")
            self.parameters[f"{path}.{name}"] = parameter
        return cell

    def _parameter(self, parameter: Parameter, prefix: str, key: str) -> Any:
        path, tensor = prefix + key, parameter.tensor
        if self._with_data:
            value = data.filled(tensor, path, "parameter")
        else:  # an initializer allocates nothing until it is asked to
            value = initializer("zeros", data.static_shape(tensor), data.dtype(tensor.dtype))
        built = self.parameters[path] = ms.Parameter(
            value,
            self._parameter_name(prefix + (parameter.name or key)),
            requires_grad=parameter.requires_grad,
            parallel_optimizer=parameter.parallel_optimizer,
        )
        if parameter.comm_fusion is not None:
            built.comm_fusion = parameter.comm_fusion
        self.written_parameters.add(path)
        return built

    def _parameter_name(self, wanted: str) -> str:
        """A name that is safe in MindSpore's graph dumps, which do not quote names."""
        plain = re.fullmatch(r"[\w.]{1,200}", wanted, re.ASCII) and wanted != "Parameter"
        return wanted if plain else f"parameter#{len(self.parameters)}"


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
