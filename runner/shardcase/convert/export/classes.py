"""A program's cells as the classes of a script."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from shardcase.convert.export import shard_calls, snippets
from shardcase.convert.export.python import (
    ExportError,
    Identifiers,
    attribute,
    call,
    dtype,
    indented,
    is_plain,
    keywords,
    source,
    tuple_of,
)
from shardcase.convert.export.stages import StagedLayer, Stages
from shardcase.convert.export.tensors import parameter_source, value_source
from shardcase.program.lowering import (
    CELL_KINDS,
    Use,
    inlines_net_lazily,
    main_use,
    next_copy,
    output_count,
    tied_parameters,
    used_cell,
)
from shardcase.program.model import Cell, Layer, Program, Ref, refs
from shardcase.program.paths import layers_by_path
from shardcase.program.strategies import Mesh
from shardcase.protocol.lookup_job import Lookup

_ALWAYS_IMPORTED = ("mindspore.ops", "mindspore.ops.auto_generate")
_ALSO_RETURNS_STATE = re.compile("LSTM|GRU|RNN")


@dataclass
class _Body:
    """One class while it is being written."""

    cell: Cell
    identifiers: dict[str, str]
    names: Identifiers
    given: dict[Ref, str] = field(default_factory=dict)
    """Elements of tuples that arrive as arguments of their own."""
    init: list[str] = field(default_factory=list)
    construct: list[str] = field(default_factory=list)
    meshes: dict[str, str] = field(default_factory=dict)

    def holds(self, name: str) -> bool:
        return name in self.cell.params or name in self.cell.consts

    def name_of(self, ref: Ref) -> str:
        if ref in self.given:
            return self.given[ref]
        owner = "self." if self.holds(ref.name) else ""
        return owner + self.identifiers[ref.name] + "".join(f"[{i:d}]" for i in ref.index)

    def arguments(self, layer: Layer) -> list[str]:
        return [source(argument, self.name_of) for argument in layer.args]

    def mesh(self, mesh: Mesh) -> str:
        text = shard_calls.mesh_source(mesh)
        if text not in self.meshes:
            self.meshes[text] = self.names.new("mesh") if self.meshes else "mesh"
            self.init.append(f"{self.meshes[text]} = {text}")
        return self.meshes[text]


class Classes:
    def __init__(self, program: Program, lookup: Lookup, module: Identifiers) -> None:
        self.texts: list[list[str]] = []
        self.instances: list[str] = []
        """The statements that make the shared cells."""
        self.imports: set[tuple[str, str, str]] = set()
        self._program, self._lookup, self._module = program, lookup, module
        self._stages = Stages(program, lookup.last_stages)
        self._copies = Counter(
            layer.target for layer in layers_by_path(program).values() if layer.kind == "cell"
        )
        self._made: dict[Use, str] = {}
        self._imported: dict[tuple[str, str], str] = {}
        self._identifiers: dict[int, dict[str, str]] = {}
        self._shared = {
            key: module.new(f"shared_{cell.name}")
            for key, cell in program.cells.items()
            if cell.shared
        }

    def add_main(self, *, unpacked: bool) -> None:
        self._class(main_use(self._program), "Net", inlines_net_lazily(self._program), unpacked)

    def instance(self, use: Use) -> str:
        """The source of a new copy of the cell, or of the one shared instance."""
        cell, shared = used_cell(self._program, use), self._shared.get(use.key or "")
        slot = Use(use.key) if shared else use
        if slot not in self._made:
            words = re.findall("[A-Za-z0-9]+", cell.name)
            name = self._module.new("".join(w[0].upper() + w[1:] for w in words), "Cell")
            self._class(use, name, cell.lazy_inline, unpacked=False)
            self._made[slot] = f"{name}()"
            self.instances += [f"{shared} = {name}()"] if shared else []
        return shared or self._made[slot]

    def _class(self, use: Use, name: str, lazy: bool, unpacked: bool) -> None:
        cell, layers = used_cell(self._program, use), self._stages.layers(use)
        body = self._body(cell, [staged.name for staged in layers])
        copies = max(self._copies[use.key or ""], 1)
        for key, parameter in cell.params.items():
            own = body.identifiers[key]
            body.init.append(f"self.{own} = {parameter_source(parameter, own, copies)}")
            if parameter.comm_fusion is not None:
                body.init.append(f"self.{own}.comm_fusion = {source(parameter.comm_fusion)}")
        for key, constant in cell.consts.items():
            body.init.append(f"self.{body.identifiers[key]} = {value_source(constant)}")
        for grouped, members in groupby(layers, _group_of):
            run = [*members]
            if grouped:
                self._wrap_in_cell(body, run, [staged for staged in layers if staged not in run])
            else:
                for staged in run:
                    self._layer(body, staged)
        result = ", ".join(map(body.name_of, cell.outputs)) or "()"
        if unpacked:
            result = f"unpacked({result if len(cell.outputs) == 1 else f'({result})'})"
        self._finish(name, body, [], [body.identifiers[key] for key in cell.inputs], result, lazy)

    def _body(self, cell: Cell, layers: Iterable[str]) -> _Body:
        names = Identifiers({*snippets.IN_CELLS, *self._lookup.cell_attributes})
        keys = [*cell.inputs, *cell.params, *cell.consts, *layers]
        # Names that are valid identifiers come first, so that no other name takes theirs.
        identifiers = {key: names.new(key) for key in sorted(keys, key=lambda k: not is_plain(k))}
        self._identifiers[id(cell)] = identifiers
        return _Body(cell, identifiers, names)

    def _finish(
        self, name: str, body: _Body, held: list[str], inputs: list[str], result: str, lazy: bool
    ) -> None:
        construct = [*body.construct, f"return {result}"]
        if body.construct and body.construct[-1].startswith(f"{result} = "):
            construct[-2:] = [f"return {body.construct[-1].removeprefix(f'{result} = ')}"]
        lines = [f"def {call('construct', 'self', *inputs)}:", *indented(construct)]
        if body.init or lazy:
            init = [f"def {call('__init__', 'self', *held)}:"]
            init += indented(["super().__init__()", *body.init])
            lines = [*["@lazy_inline"] * lazy, *init, "", *lines]
        self.texts.append([f"class {name}(nn.Cell):", *indented(lines)])

    def _wrap_in_cell(self, body: _Body, run: list[StagedLayer], others: list[StagedLayer]) -> None:
        """Primitives get a Cell around them, for the settings that only a Cell can have."""
        own, first = [staged.name for staged in run], run[0]
        used = dict.fromkeys(ref for staged in run for ref in refs(staged.layer.args))
        elsewhere = {ref.name for staged in others for ref in refs(staged.layer.args)}
        wanted = elsewhere | {ref.name for ref in body.cell.outputs}
        if cut := next((n for n, name in enumerate(own[:-1], 1) if name in wanted), 0):
            # A Cell with two outputs would add nodes to the graph.
            self._wrap_in_cell(body, run[:cut], [*run[cut:], *others])
            self._wrap_in_cell(body, run[cut:], [*run[:cut], *others])
            return
        tied = tied_parameters(body.cell, ([each.layer for each in part] for part in (run, others)))
        kept = [ref.name for ref in used if body.holds(ref.name) and ref.name not in tied]
        held = [body.identifiers[name] for name in dict.fromkeys(kept)]
        taken = [ref for ref in used if ref.name not in (*own, *kept)]
        given = {r: body.names.new(str(r)) if r.index else body.identifiers[r.name] for r in taken}
        inner = _Body(body.cell, body.identifiers, body.names, given)
        inner.init += [f"self.{name} = {name}" for name in held]
        for staged in run:
            self._layer(inner, staged)
        result, stage = body.identifiers[own[-1]], first.stages[0]
        title = f"{body.identifiers[first.name]}_cell" if stage is None else f"stage{stage}"
        member, name = f"self.{body.names.new(title)}", self._module.new(title.capitalize())
        self._finish(name, inner, held, [*given.values()], result, lazy=False)
        body.init.append(f"{member} = {call(name, *(f'self.{each}' for each in held))}")
        if first.layer.recompute and first.layer.kind != "op":
            body.init.append(f"{member}.recompute(output_recompute=True)")
        body.init += _placement(member, stage, first.layer.segment)
        body.construct.append(f"{result} = {call(member, *map(body.name_of, taken))}")

    def _layer(self, body: _Body, staged: StagedLayer) -> None:
        layer, name = staged.layer, body.identifiers[staged.name]
        if layer.kind in CELL_KINDS:
            self._cells(body, staged, f"self.{name}")
            body.construct += self._calls(body, layer, name)
            return
        mask = f"self.{body.names.new(f'{name}_mask')}" if layer.target == "ReLUV2" else ""
        if layer.kind == "op":
            self._primitive(body, layer, f"self.{name}", mask)

        def applied(layer: Layer) -> str:
            arguments = body.arguments(layer)
            if layer.kind == "expr":
                return arguments[0]
            if layer.kind == "fn":
                return _function_call(layer, arguments)
            second = f", {call(mask, *arguments, '0')}" if mask else ""
            return call(f"self.{name}", *arguments) + second

        body.construct.append(f"{name} = {applied(layer)}")
        if layer.repeat and layer.repeat > 1:
            again = applied(next_copy(self._program, layer, staged.name))
            body.construct += [f"for _ in range({layer.repeat - 1}):", f"    {name} = {again}"]

    def _primitive(self, body: _Body, layer: Layer, member: str, mask: str) -> None:
        if layer.target == "Reshard":
            made = call("ops.operations.Reshard", *shard_calls.reshard_arguments(layer, body.mesh))
            body.init.append(f"{member} = {made}")
            return
        made = call(self._operator(layer.target), *keywords(layer.attrs))
        for key, value in layer.prim_attrs.items():
            made = call(f"{made}.add_prim_attr", source(key), source(value))
        if strategies := shard_calls.shard_arguments(layer, body.mesh):
            made = call(f"{made}.shard", *strategies)
        body.init.append(f"{member} = {made}")
        body.init += [f'{member}.add_prim_attr("recompute", True)'] * layer.recompute
        if mask:
            sharded = f".shard({source((*layer.strategy, ()))})" if layer.strategy else ""
            body.init.append(f"{mask} = ops.Greater(){sharded}")

    def _operator(self, target: str) -> str:
        module, name = self._lookup.modules[target]
        if name == "VirtualLoss":
            return name
        if module in _ALWAYS_IMPORTED:
            return attribute(module.removeprefix("mindspore."), name)
        return self._import(module, name)

    def _import(self, module: str, path: str) -> str:
        name, _, rest = path.partition(".")
        if not all(is_plain(part.lstrip("_")) for part in (*module.split("."), name)):
            raise ExportError(f"`{module}:{path}` can't be written in an import statement")
        if (module, name) not in self._imported:
            self._imported[module, name] = self._module.new(name)
            self.imports.add((module, name, self._imported[module, name]))
        alias = self._imported[module, name]
        return attribute(alias, rest) if rest else alias

    def _cells(self, body: _Body, staged: StagedLayer, member: str) -> None:
        layer = staged.layer
        if layer.kind == "cell":
            copies = [self.instance(use) for use in staged.uses]
        else:
            module, _, path = layer.target.rpartition(":")
            factory = self._import(module, path) if module else attribute("nn", path)
            copies = [call(factory, *keywords(layer.attrs))]
        one = member if layer.repeat is None else "layer"
        settings = self._settings(body, layer, one)
        cell = self._program.cells[layer.target] if layer.kind == "cell" else None
        reused = cell and (cell.lazy_inline or cell.shared) and staged.stages[0] is not None
        if layer.repeat is None:
            body.init += [f"{member} = {copies[0]}", *settings]
            body.init += [f"{member} = Staged({member})"] if reused else []
            body.init += _placement(member, staged.stages[0], layer.segment)
            return
        alike = f"{copies[0]} for _ in range({layer.repeat})"
        listed = alike if len(set(copies)) == 1 else ", ".join(copies)
        body.init.append(f"{member} = nn.CellList([{listed}])")
        body.init += [f"for layer in {member}:", *indented(settings)] if settings else []
        if reused:
            body.init.append(f"{member} = nn.CellList([Staged(layer) for layer in {member}])")
        if staged.stages[0] is not None:
            body.init.append(f"for layer, stage in zip({member}, {source(staged.stages)}):")
            body.init.append("    layer.pipeline_stage = stage")
        if segment := _placement("layer", None, layer.segment):
            body.init += [f"for layer in {member}:", *indented(segment)]

    def _settings(self, body: _Body, layer: Layer, cell: str) -> list[str]:
        lines = []
        for path, splits in layer.inner_strategies.items():
            primitive = attribute(cell, path)
            if layer.kind == "import":  # the compiler would prefer a layout from the Cell's code
                lines.append(f'for name in {{"in_layout", "out_layout"}} & set({primitive}.attrs):')
                lines.append(f"    {primitive}.del_prim_attr(name)")
            lines.append(f"{primitive}.shard({source(splits)})")
        lines += [f"{cell}.to_float({dtype(layer.to_float)})"] if layer.to_float else []
        lines += [f"{cell}.recompute()"] * layer.recompute
        if layer.kind == "cell" and (layer.strategy or layer.layout):
            arguments = shard_calls.shard_arguments(layer, body.mesh)
            if plan := shard_calls.parameter_plan(layer, body.mesh).items():
                items = (f"{self._inside(cell, layer, path)}.name: {text}" for path, text in plan)
                arguments.append(f"parameter_plan={{{', '.join(items)}}}")
            lines.append(call(f"{cell}.shard", *arguments))
        return lines

    def _inside(self, owner: str, layer: Layer, path: str) -> str:
        """The source of the parameter at a path inside a layer."""
        if layer.kind != "cell":
            return attribute(owner, path)
        cell = self._program.cells[layer.target]
        identifiers = self._identifiers[id(cell)]
        for key, inner in cell.layers.items():
            if path not in cell.params and path.startswith(f"{key}."):
                owner, path = f"{owner}.{identifiers[key]}", path.removeprefix(f"{key}.")
                if inner.repeat:
                    copy, _, path = path.partition(".")
                    owner = attribute(owner, copy)
                return self._inside(owner, inner, path)
        if path not in cell.params:
            raise ExportError(f"`parameter_plan` names `{path}`, which is no parameter")
        return f"{owner}.{identifiers[path]}"

    def _calls(self, body: _Body, layer: Layer, name: str) -> list[str]:
        arguments = body.arguments(layer)
        if layer.repeat is None:
            return [f"{name} = {call(f'self.{name}', *arguments)}"]
        loop = f"for layer in self.{name}:"
        plain = layer.kind == "nn" and not _ALSO_RETURNS_STATE.search(layer.target)
        if layer.kind != "cell" and not (plain and len(arguments) == 1):
            again = [f"{name} = layer(*args)", f"args = carried({name}, args)"]
            return [f"{name} = args = {tuple_of(arguments)}", loop, *indented(again)]
        count = output_count(self._program, layer)
        first, rest = arguments[:count], arguments[count:]
        if count == 1 and first:
            start, carried = first[0], [name]
        else:
            start, carried = tuple_of(first), [f"{name}[{i}]" for i in range(len(first))]
        return [f"{name} = {start}", loop, f"    {name} = {call('layer', *carried, *rest)}"]


def _group_of(staged: StagedLayer) -> object:
    """A key that is equal for neighbours that can share a Cell, or None if no Cell is needed."""
    layer = staged.layer
    if layer.kind in CELL_KINDS:
        return None
    if layer.recompute and layer.kind != "op":
        return (staged.name,)
    placement = staged.stages[0], layer.segment
    return None if placement == (None, None) else placement


def _placement(cell: str, stage: int | None, segment: int | None) -> list[str]:
    settings = {"pipeline_stage": stage, "pipeline_segment": segment}
    return [f"{cell}.{key} = {value:d}" for key, value in settings.items() if value is not None]


def _function_call(layer: Layer, arguments: list[str]) -> str:
    owner, _, path = layer.target.partition(".")
    if owner == "Tensor":
        owner, *arguments = arguments
        owner = owner if re.fullmatch(r"[A-Za-z][\w.\[\]]*", owner) else f"({owner})"
    elif owner not in ("ops", "mint"):
        owner = attribute("ms", owner)
    return call(attribute(owner, path), *arguments, *keywords(layer.attrs))
