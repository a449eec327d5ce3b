"""The main net and the cells that it uses, each with its layers in an order of evaluation."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from shardcase.case import limits
from shardcase.case.build.build_layer import Names, build_layer
from shardcase.case.build.build_values import parameter, tensor_or_plain
from shardcase.case.expand.variables import Scope
from shardcase.case.findings import UNKNOWN, Findings, described
from shardcase.case.grammar.net_keys import CellModel, LayerModel, NetModel
from shardcase.case.grammar.validate import validate
from shardcase.problem import Keys
from shardcase.program.model import Cell, Layer, Plain, Ref, Tensor, refs
from shardcase.program.paths import prefixes
from shardcase.words import counted, quoted


class NetBuilder:
    def __init__(self, written: dict[str, Any], mesh: dict[str, int], findings: Findings) -> None:
        self.cells: dict[str, Cell] = {}
        self.has_layer_vars = False
        self.stages = 1
        self._written = written
        self._mesh = mesh
        self._findings = findings
        self._built: dict[tuple[str, str], tuple[str | None, set[str]]] = {}
        """By name and vars: the key in `cells`, and the vars that were used."""
        self._variants: dict[str, dict[str, str]] = {}
        self._sizes: dict[str, int] = {}
        self._tensor_counts: dict[str, int] = {}
        self._depths: dict[str, int] = {}
        self._open: list[str] = []
        self._layers_built = 0
        self._tensors_built = 0

    def net(
        self,
        model: NetModel,
        inputs: dict[str, Tensor | Plain] | list[str],
        keys: Keys,
        scope: Scope,
    ) -> tuple[Cell, Names]:
        findings = self._findings
        self._layers_built += len(model.layers)
        self._tensors_built += len(model.params) + len(model.consts)
        if self._tensors_built > 2 * limits.TENSORS:
            raise self._too_many_tensors(keys)
        if len(model.layers) > limits.LAYERS or self._layers_built > 3 * limits.LAYERS:
            raise self._too_large((*keys, "layers"))
        names = self._declare(model, inputs, keys)
        params = {n: parameter(p, (*keys, "params", n), findings) for n, p in model.params.items()}
        consts = {
            name: tensor_or_plain(const, (*keys, "consts", name), "consts", findings)
            for name, const in model.consts.items()
        }
        layers = {
            name: self._layer(layer, (*keys, "layers", name), names, scope)
            for name, layer in model.layers.items()
        }
        if (size := self._size(layers.values())) > limits.LAYERS:
            largest = max(layers, key=lambda name: self._size([layers[name]]))
            raise self._too_large((*keys, "layers", largest))
        if (tensors := self._tensors(model, layers.values())) > limits.TENSORS:
            raise self._too_many_tensors(keys)
        if not keys:
            findings.spend(size + tensors, keys)
        needs = {
            name: [r.name for r in refs(layer.args) if r.name in layers]
            for name, layer in layers.items()
        }
        outputs = _outputs(model, needs, keys, names, findings)
        ordered = {name: layers[name] for name in _evaluation_order(needs, keys, findings)}
        cell = Cell(tuple(inputs), ordered, outputs, params, consts, lazy_inline=model.lazy_inline)
        values = consts | (inputs if isinstance(inputs, dict) else {})
        self._check_indices(cell, names, values)
        _check_paths_differ(cell, keys, findings)
        return cell, names

    def cell(self, name: str, scope: Scope, given: dict[str, Any], keys: Keys) -> str | None:
        """The key in `cells` of this cell with these vars. It is asked for at `keys`."""
        findings = self._findings
        if name not in self._written:
            if not scope.lenient and not findings.is_unsure(("cells", name)):
                fix = findings.suggest(
                    name, self._written, "define it under `cells`, or `include` it"
                )
                findings.error(keys, f"unknown cell `{name}`", fix)
            return None
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            findings.error(keys, f"cells form a cycle: {cycle}", "use `repeat` to chain copies")
            return None
        inner = scope.within(given)
        identity = (name, repr(sorted(inner.given.items())))
        findings.spend(len(identity[1]) // 20, keys)
        if identity not in self._built and len(self._open) < limits.CELL_NESTING:
            self._open.append(name)
            cell = self._build(name, inner)
            self._open.pop()
            self._built[identity] = (self._register(cell, keys) if cell else None, inner.used)
        key, used = self._built.get(identity, (None, set()))
        if len(self._open) + self._depths.get(key or "", 1) > limits.CELL_NESTING:
            message = f"cells are nested deeper than the limit of {limits.CELL_NESTING}"
            raise findings.abandon(keys, message)
        scope.used |= used - given.keys()
        for var in given:
            if key is not None and var not in used and findings.intact(("cells",)):
                fix = findings.suggest(var, used - given.keys(), "remove it")
                message = f"`{var}` has no effect: cell `{name}` does not use `${var}`"
                findings.error((*keys[:-1], "vars", var), message, fix, at_key=True)
        return key

    def check_unused(self, names: Iterable[str], scope: Scope) -> None:
        """Checks the cells that this case does not use, since they may have mistakes too."""
        used = {name for name, _ in self._built}
        if not (unused := [name for name in names if name not in used and name in self._written]):
            return
        if not self._mesh:  # the case that uses them may have a mesh
            self._findings.mark_unsure(("mesh",))
        checker = NetBuilder(self._written, self._mesh, self._findings)
        lenient = scope.within({})
        lenient.lenient = True
        for name in unused:
            checker.cell(name, lenient, {}, ("cells", name))

    def check_arguments(self, key: str, count: int, keys: Keys) -> None:
        cell = self.cells[key]
        intact = self._findings.intact
        if count != len(cell.inputs) and intact(keys) and intact(("cells", cell.name, "inputs")):
            takes = counted(len(cell.inputs), "argument")
            fix = f"its inputs are {quoted(cell.inputs)}" if cell.inputs else "give it `inputs`"
            self._findings.error(keys, f"cell `{cell.name}` takes {takes}, but gets {count}", fix)

    def _declare(self, model: NetModel, inputs: Iterable[str], keys: Keys) -> Names:
        names = Names(keys, self._findings)
        for index, name in enumerate(inputs):
            names.declare(name, "inputs", (*keys, "inputs", index if keys else name))
        for section in ("params", "consts", "layers"):
            for name in getattr(model, section):
                names.declare(name, section, (*keys, section, name))
        return names

    def _build(self, name: str, scope: Scope) -> Cell | None:
        keys, findings = ("cells", name), self._findings
        data = scope.substitute(self._written[name], keys)
        if data is UNKNOWN:
            return None
        if not isinstance(data, dict):
            message = f"cell `{name}` must be a map, not {described(data)}"
            findings.error(keys, message, "give it `inputs` and `layers`")
            return None
        model = validate(CellModel, data, keys, findings)
        cell, _ = self.net(model, model.inputs, keys, scope)
        if not cell.outputs and not cell.layers and findings.intact(keys):
            findings.error(keys, f"cell `{name}` has no layers", "add `layers`", at_key=True)
        return replace(cell, shared=model.shared, name=name)

    def _register(self, cell: Cell, keys: Keys) -> str:
        """Adds a cell to `cells`, unless an equal one is there already, and returns its key."""
        variants = self._variants.setdefault(cell.name, {})
        content = repr(cell) if self.has_layer_vars or variants else ""
        if "" in variants:
            variants[repr(self.cells[cell.name])] = variants.pop("")
        if content in variants:
            return variants[content]
        if variants and cell.shared:
            message = f"cell `{cell.name}` is shared, but its layers give it different `vars`"
            self._findings.error(keys, message, "give all the same, or remove `shared`")
        key = f"{cell.name}#{len(variants) + 1}" if variants else cell.name
        while variants and key in self._written:
            key += "#"
        variants[content], self.cells[key] = key, cell
        inner = [self._depths.get(x.target, 0) for x in cell.layers.values() if x.kind == "cell"]
        self._depths[key] = 1 + max(inner, default=0)
        self._sizes[key] = max(1, self._size(cell.layers.values()))
        self._tensor_counts[key] = self._tensors(cell, cell.layers.values())
        return key

    def _layer(self, model: LayerModel, keys: Keys, names: Names, scope: Scope) -> Layer:
        layer = build_layer(model, keys, names, self._mesh, self.stages, self._findings)
        if layer.kind != "cell":
            return layer
        self.has_layer_vars |= bool(model.vars)
        key = None
        if self._findings.intact((*keys, "vars")):
            key = self.cell(layer.target, scope, model.vars or {}, (*keys, "cell"))
        if key is None:
            self._findings.set_aside(keys)
            return Layer("op", "", layer.args)
        self.check_arguments(key, len(layer.args), (*keys, "args"))
        cell = self.cells[key]
        chained = (layer.repeat or 1) > 1 and self._findings.intact(("cells", cell.name))
        if chained and len(cell.outputs) > len(cell.inputs):
            sizes = (
                f"{counted(len(cell.outputs), 'output')} but {counted(len(cell.inputs), 'input')}"
            )
            message = f"copies of `{cell.name}` can't be chained: it has {sizes}"
            self._findings.error((*keys, "repeat"), message, "give the cell fewer `outputs`")
        return layer if key == layer.target else replace(layer, target=key)

    def _check_indices(self, cell: Cell, names: Names, values: dict[str, Tensor | Plain]) -> None:
        for ref, keys in names.indexed:
            layer = cell.layers.get(ref.name)
            if ref.name in cell.params or isinstance(values.get(ref.name), Tensor):
                fix = f'to index it, use a layer `{{expr: "{ref.name}[{ref.index[0]}]"}}`'
                message = f"`{ref.name}` is one tensor, so there is no `{ref}`"
                self._findings.error(keys, message, fix)
            elif layer and layer.kind == "cell":
                count = len(self.cells[layer.target].outputs)
                if 1 < count <= ref.index[0]:
                    message = f"`{ref.name}` has {count} outputs, so there is no `{ref}`"
                    self._findings.error(keys, message, "outputs count from 0")

    def _size(self, layers: Iterable[Layer]) -> int:
        return sum(
            (layer.repeat or 1) * (self._sizes[layer.target] if layer.kind == "cell" else 1)
            for layer in layers
        )

    def _tensors(self, net: NetModel | Cell, layers: Iterable[Layer]) -> int:
        inner = (
            (x.repeat or 1) * self._tensor_counts[x.target] for x in layers if x.kind == "cell"
        )
        return len(net.params) + len(net.consts) + sum(inner)

    def _too_many_tensors(self, keys: Keys) -> Exception:
        message = f"the net has more than the limit of {limits.TENSORS:,} parameters and constants"
        return self._findings.abandon((*keys, "layers"), message, "use fewer copies")

    def _too_large(self, keys: Keys) -> Exception:
        message = f"the net has more than the limit of {limits.LAYERS:,} layers, with all copies"
        return self._findings.abandon(keys, message, "a few copies of a block show the same plan")


def _outputs(
    model: NetModel, needs: dict[str, list[str]], keys: Keys, names: Names, findings: Findings
) -> tuple[Ref, ...]:
    if model.outputs is None:
        used = {name for needed in needs.values() for name in needed}
        return tuple(Ref(name) for name in needs if name not in used)
    if not model.outputs:
        findings.error((*keys, "outputs"), "`outputs` is empty", "name a layer, or remove the key")
    written = [model.outputs] if isinstance(model.outputs, str) else model.outputs
    return tuple(names.ref(name, (*keys, "outputs", index)) for index, name in enumerate(written))


def _evaluation_order(needs: dict[str, list[str]], keys: Keys, findings: Findings) -> list[str]:
    """The layers in their written order, except that each comes after those that it needs."""
    done: dict[str, None] = {}
    for start in needs:
        path = {} if start in done else {start: iter(needs[start])}
        while path:
            name = next(reversed(path))
            needed = next((other for other in path[name] if other not in done), None)
            if needed is None:
                done[path.popitem()[0]] = None
            elif needed not in path:
                path[needed] = iter(needs[needed])
            else:
                cycle = list(path)[list(path).index(needed) :]
                shown = " -> ".join([*cycle[:10], *["..."] * (len(cycle) > 10), needed])
                fix = "a layer can't use its own output, directly or through others"
                message = f"layers form a cycle: {shown}"
                findings.error((*keys, "layers", needed), message, fix, at_key=True)
    return list(done)


def _check_paths_differ(cell: Cell, keys: Keys, findings: Findings) -> None:
    """A name may hold dots, unless it then reads as a path into another layer."""
    for section, names in (("params", cell.params), ("layers", cell.layers)):
        for name in names:
            for outer in prefixes(name.rpartition(".")[0]):
                if (layer := cell.layers.get(outer)) and (layer.kind != "op" or layer.repeat):
                    message = f"the name `{name}` reads as something inside layer `{outer}`"
                    findings.error((*keys, section, name), message, "rename it", at_key=True)
