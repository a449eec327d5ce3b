"""One layer, checked against the names around it."""

import re
from typing import Any, Literal

from shardcase.case.case import Keys
from shardcase.case.expr import parse_expr
from shardcase.case.findings import Findings, counted, listed
from shardcase.case.layouts import layout, strategy
from shardcase.case.models import LayerModel
from shardcase.case.values import dtype, literal, literals
from shardcase.protocol.program import Layer, Ref, Value

Kind = Literal["op", "expr", "nn", "cell", "import"]
SECTIONS = ("inputs", "params", "consts", "layers")

_KINDS: dict[str, Kind] = {
    "op": "op",
    "expr": "expr",
    "nn": "nn",
    "cell": "cell",
    "import_": "import",
}
_SHARDED_INSIDE = (
    "give it a `strategy` for each inner primitive, such as `{matmul: [[2, 1], [4, 1]]}`"
)
_ALWAYS = {"stage", "recompute", "repeat", *_KINDS}
_EFFECTIVE: dict[Kind, set[str]] = {
    "op": _ALWAYS
    | {"args", "attrs", "prim_attrs", "strategy", "out_strategy", "layout", "out_layout", "mesh"},
    "expr": _ALWAYS,
    "nn": _ALWAYS | {"args", "attrs", "strategy", "to_float"},
    "cell": _ALWAYS | {"args", "vars", "to_float"},
    "import": _ALWAYS | {"args", "attrs", "strategy", "to_float"},
}
_INSTEAD: dict[Kind, str] = {
    "op": "remove it",
    "expr": "remove it, or write the layer as an `op`",
    "nn": "remove it",
    "cell": "remove it, or put it on a layer inside the cell",
    "import": "remove it",
}
_OUTPUT_INDEX = re.compile(r"(.+?)((?:\.[0-9]{1,9})+)", re.DOTALL)


class Names:
    """What the layers of one cell may refer to."""

    def __init__(self, keys: Keys, findings: Findings) -> None:
        self.sections: dict[str, str] = {}
        self.indexed: list[tuple[Ref, Keys]] = []
        self._keys = keys
        self._findings = findings

    def declare(self, name: str, section: str, keys: Keys) -> None:
        if not name:
            self._findings.error(keys, "a name can't be empty", "give it one", at_key=True)
        elif name in self.sections:
            message = f"the name `{name}` is already taken, under `{self.sections[name]}`"
            self._findings.error(keys, message, "rename one of them", at_key=True)
        self.sections[name] = section

    def ref(self, text: str, keys: Keys) -> Ref:
        if text in self.sections:
            return Ref(text)
        name, *index = parts.groups() if (parts := _OUTPUT_INDEX.fullmatch(text)) else (text,)
        if name in self.sections:
            ref = Ref(name, tuple(map(int, index[0][1:].split("."))))
            self.indexed.append((ref, keys))
            return ref
        findings = self._findings
        if not any(findings.lacks((*self._keys, section, name)) for section in SECTIONS):
            fix = f"the names here are {listed(self.sections)}" if self.sections else "define it"
            if "args" in keys[len(self._keys) :]:
                fix += f"; a string is written `{{text: {text}}}`"
            findings.error(
                keys, f"unknown name `{text}`", findings.suggest(name, self.sections, fix)
            )
        return Ref(text)


def build_layer(
    model: LayerModel, keys: Keys, names: Names, mesh: dict[str, int], findings: Findings
) -> Layer:
    """A `cell` layer's target is still the name that was written."""
    given = [name for name in model.model_fields_set if getattr(model, name) is not None]
    kinds = [name for name in _KINDS if name in given]
    args = literal(model.args or [], (*keys, "args"), findings, names.ref)
    assert isinstance(args, tuple)
    if len(kinds) != 1:
        _report_kinds([_KINDS[name] for name in kinds], keys, findings)
        return Layer("op", "", args)
    kind, target = _KINDS[kinds[0]], getattr(model, kinds[0])
    for key in sorted(set(given) - _EFFECTIVE[kind]):
        inside = kind in ("nn", "import") and ("layout" in key or "strategy" in key)
        message = f"`{key}` has no effect on {'a' if kind == 'cell' else 'an'} `{kind}` layer"
        findings.error(
            (*keys, key), message, _SHARDED_INSIDE if inside else _INSTEAD[kind], at_key=True
        )
    if kind == "expr":
        args = (parse_expr(target, (*keys, kind), findings, names.sections, names.ref),)
    else:
        _check_target(kind, target, (*keys, kind), findings)
    return Layer(
        kind,
        target,
        args,
        attrs=_attrs(model.attrs, (*keys, "attrs"), findings),
        prim_attrs=literals(model.prim_attrs, (*keys, "prim_attrs"), findings),
        stage=_stage(model, keys, findings),
        recompute=model.recompute,
        repeat=model.repeat,
        to_float=model.to_float and float_type(model.to_float, (*keys, "to_float"), findings),
        **_sharding(model, kind, keys, mesh, findings),
    )


def float_type(name: str, keys: Keys, findings: Findings) -> str:
    found = dtype(name, keys, findings)
    if found not in ("float16", "bfloat16", "float32"):
        findings.error(keys, f"a net can't compute in `{name}`", "use float16, bfloat16 or float32")
    return found


def _report_kinds(kinds: list[Kind], keys: Keys, findings: Findings) -> None:
    if kinds:
        message = f"layer `{keys[-1]}` has both `{kinds[0]}` and `{kinds[1]}`"
        findings.error((*keys, kinds[1]), message, "keep one of them", at_key=True)
    elif not any(findings.lacks((*keys, kind)) for kind in _KINDS.values()):
        message = f"layer `{keys[-1]}` does not say what it is"
        findings.error(keys, message, f"give it one of {listed(_KINDS.values())}", at_key=True)
    findings.set_aside(keys)


def _check_target(kind: Kind, target: str, keys: Keys, findings: Findings) -> None:
    if kind == "import":
        module, _, name = target.partition(":")
        if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
            fix = 'for example `import: "models.llama:Block"`'
            findings.error(keys, f"`{target}` is not of the form module:Class", fix)
    elif kind != "cell" and not target.isidentifier():
        bare = re.fullmatch(r"(?:\w+\.)*(\w+)(?:\(.*\))?", target)
        fix = f"write `{bare[1]}`" if bare else "write the bare name; keywords go under `attrs`"
        findings.error(keys, f"`{target}` is not the name of a class", fix)


def _attrs(data: dict[str, Any] | None, keys: Keys, findings: Findings) -> dict[str, Value]:
    for name in data or ():
        if not name.isidentifier():
            fix = "write `keyword: value`, with a space after the colon"
            findings.error((*keys, name), f"`{name}` can't be a keyword", fix, at_key=True)
    return literals(data, keys, findings)


def _stage(model: LayerModel, keys: Keys, findings: Findings) -> int | tuple[int, ...] | None:
    if not isinstance(model.stage, list):
        return model.stage
    if len(model.stage) != model.repeat and findings.intact((*keys, "repeat")):
        copies = f"`repeat` is {model.repeat}" if model.repeat else "there is no `repeat`"
        message = f"`stage` lists {counted(len(model.stage), 'stage')}, but {copies}"
        findings.error((*keys, "stage"), message, "give one stage, or one for each copy")
    return tuple(model.stage)


def _sharding(
    model: LayerModel, kind: Kind, keys: Keys, mesh: dict[str, int], findings: Findings
) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if isinstance(model.strategy, dict):
        fields["inner_strategies"] = {path: strategy(s) for path, s in model.strategy.items()}
        if kind == "op":
            fix = "for example `strategy: [[2, 1], [1, 4]]`"
            findings.error(
                (*keys, "strategy"), "the `strategy` of an `op` is a list, not a map", fix
            )
    elif model.strategy is not None:
        fields["strategy"] = strategy(model.strategy)
        if kind in ("nn", "import"):
            message = f"the `strategy` of an `{kind}` layer is a map, not a list"
            findings.error((*keys, "strategy"), message, _SHARDED_INSIDE)
    if kind != "op":
        return fields
    if model.out_strategy is not None:
        fields["out_strategy"] = strategy(model.out_strategy)
    for name, rival in (("layout", "strategy"), ("out_layout", "out_strategy")):
        if (written := getattr(model, name)) is not None:
            fields["mesh"] = model.mesh or mesh
            fields[name] = layout(written, fields["mesh"], (*keys, name), findings)
            if rival in fields:
                message = f"layer `{keys[-1]}` has both `{rival}` and `{name}`"
                findings.error((*keys, name), message, "keep one of them", at_key=True)
    if model.mesh is not None and "mesh" not in fields and findings.intact(keys):
        message = "`mesh` has no effect on a layer without a `layout`"
        findings.error((*keys, "mesh"), message, "remove it, or add a `layout`", at_key=True)
    return fields
