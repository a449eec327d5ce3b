"""One layer, checked against the names around it."""

import re
from typing import Any, get_args

from shardcase.case import limits
from shardcase.case.build.build_expr import parse_expr
from shardcase.case.build.build_sharding import SHARD_INSIDE, sharding
from shardcase.case.build.build_values import check_spelling, dtype, literal_items, literals
from shardcase.case.findings import Findings
from shardcase.case.grammar.net_keys import LayerModel, SpreadModel
from shardcase.case.typos.lookalikes import is_mistyped, is_smart_quoted, retype
from shardcase.case.yaml.scalars import is_boolean_word
from shardcase.problem import Keys
from shardcase.program.model import Layer, LayerKind, Ref, Value, refs
from shardcase.program.spreading import spread
from shardcase.words import counted, quoted

SECTIONS = ("inputs", "params", "consts", "layers")

_KINDS = {kind.replace("import", "import_"): kind for kind in get_args(LayerKind)}
_ALWAYS = {"stage", "segment", "recompute", "repeat", *_KINDS}
_SHARDING = {"strategy", "out_strategy", "layout", "out_layout", "mesh"}
_KEYS_OF_KIND: dict[LayerKind, set[str]] = {
    "op": {*_ALWAYS, *_SHARDING, "args", "attrs", "prim_attrs"},
    "expr": _ALWAYS,
    "nn": {*_ALWAYS, "args", "attrs", "strategy", "to_float"},
    "fn": {*_ALWAYS, "args", "attrs"},
    "cell": {*_ALWAYS, *_SHARDING, "args", "vars", "to_float", "parameter_plan"},
    "import": {*_ALWAYS, "args", "attrs", "strategy", "to_float"},
}
_FUNCTION = re.compile(r"(ops|mint|Tensor)(\.[A-Za-z]\w*)+", re.ASCII)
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
        elif not name.isascii() and is_smart_quoted(name) and is_mistyped(name):
            self._findings.warn(keys, f"the quotes are a part of the name `{name}`", retype(name))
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
        if not any(findings.is_unsure((*self._keys, section, name)) for section in SECTIONS):
            fix = f"the names here are {quoted(self.sections)}" if self.sections else "define it"
            if "args" in keys[len(self._keys) :]:
                fix += f"; a string is written `{{text: {text}}}`"
                if len(text) > 1 and is_boolean_word(text):
                    fix = f"write `true` or `false` for a boolean; {fix}"
            message = f"unknown name `{text}`"
            findings.error(keys, message, findings.suggest(name, self.sections, fix))
        return Ref(text)


def build_layer(
    model: LayerModel,
    keys: Keys,
    names: Names,
    mesh: dict[str, int],
    stages: int,
    findings: Findings,
) -> Layer:
    """The target of a `cell` layer is the name as written. `NetBuilder` looks that up."""
    values = vars(model)
    given = [name for name in model.model_fields_set if values[name] is not None]
    kinds = [name for name in _KINDS if name in given]
    args = literal_items(model.args or [], (*keys, "args"), findings, names.ref)
    if len(kinds) != 1:
        _report_kinds([_KINDS[name] for name in kinds], keys, findings)
        return Layer("op", "", args)
    kind, target = _KINDS[kinds[0]], getattr(model, kinds[0])
    for key in sorted(set(given) - _KEYS_OF_KIND[kind]):
        _report_useless_key(key, kind, keys, findings)
    if kind == "cell" and model.strategy is None and model.layout is None and findings.intact(keys):
        for key in sorted({"out_strategy", "out_layout", "parameter_plan"}.intersection(given)):
            message = f"`{key}` has no effect on a `cell` layer without a `strategy` or `layout`"
            findings.error((*keys, key), message, "add one, or remove it", at_key=True)
    if kind == "expr":
        args = (parse_expr(target, (*keys, kind), findings, names.sections, names.ref),)
    else:
        _check_target(kind, target, (*keys, kind), findings)
    for key, value in model.attrs.items() if model.attrs and kind == "op" else ():
        if key in _SHARDING and isinstance(value, list):
            message = f"under `attrs`, `{key}` is a keyword for `{target}`, and splits nothing"
            findings.warn((*keys, "attrs", key), message, "indent it less, to stand beside `op`")
    for path in model.strategy if isinstance(model.strategy, dict) else ():
        check_spelling(path, (*keys, "strategy", path), findings, at_key=True)
    if (model.repeat or 1) > 1 and kind == "expr" and args[0] is not None and not any(refs(args)):
        message = "`repeat` hands each copy's output to the next, but this layer has no operand"
        findings.error((*keys, "repeat"), message, "give it one, or remove `repeat`", at_key=True)
    return Layer(
        kind,
        target,
        args,
        attrs=_attrs(model.attrs, (*keys, "attrs"), findings) if model.attrs else {},
        prim_attrs=literals(model.prim_attrs, (*keys, "prim_attrs"), findings),
        stage=_stage(model, stages, keys, findings),
        recompute=model.recompute,
        repeat=model.repeat,
        to_float=model.to_float and float_type(model.to_float, (*keys, "to_float"), findings),
        segment=model.segment,
        **sharding(model, kind, keys, mesh, findings),
    )


def float_type(name: str, keys: Keys, findings: Findings) -> str:
    found = dtype(name, keys, findings)
    if found not in ("float16", "bfloat16", "float32"):
        findings.error(keys, f"a net can't compute in `{name}`", "use float16, bfloat16 or float32")
    return found


def _report_useless_key(key: str, kind: LayerKind, keys: Keys, findings: Findings) -> None:
    fix = "remove it"
    if key in _SHARDING:
        fix = SHARD_INSIDE if kind in ("nn", "import") else "write the layer as an `op`"
    message = f"`{key}` has no effect on {'a' if kind == 'cell' else 'an'} `{kind}` layer"
    findings.error((*keys, key), message, fix, at_key=True)
    findings.set_aside((*keys, key))


def _report_kinds(kinds: list[LayerKind], keys: Keys, findings: Findings) -> None:
    if kinds:
        message = f"layer `{keys[-1]}` has both `{kinds[0]}` and `{kinds[1]}`"
        findings.error((*keys, kinds[1]), message, "keep one of them", at_key=True)
    elif not any(findings.is_unsure((*keys, kind)) for kind in _KINDS.values()):
        message = f"layer `{keys[-1]}` does not say what it is"
        findings.error(keys, message, f"give it one of {quoted(_KINDS.values())}", at_key=True)
    findings.set_aside(keys)


def _check_target(kind: LayerKind, target: str, keys: Keys, findings: Findings) -> None:
    if kind != "cell" and is_mistyped(target):
        check_spelling(target, keys, findings)
    elif kind == "import":
        module, _, name = target.partition(":")
        if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
            fix = 'for example `import: "models.llama:Block"`'
            findings.error(keys, f"`{target}` is not of the form module:Class", fix)
    elif kind == "fn":
        if not _FUNCTION.fullmatch(target):
            fix = "name one under `ops.`, `mint.` or `Tensor.`, such as `ops.softmax`"
            findings.error(keys, f"`{target}` is not a public function of MindSpore's", fix)
    elif kind != "cell" and not target.isidentifier():
        bare = re.fullmatch(r"(?:\w+\.)*(\w+)(?:\(.*\))?", target.strip(" ."))
        fix = f"write `{bare[1]}`" if bare else "write the bare name; keywords go under `attrs`"
        findings.error(keys, f"`{target}` is not the name of a class", fix)


def _attrs(data: dict[str, Any] | None, keys: Keys, findings: Findings) -> dict[str, Value]:
    for name in data or ():
        if not name.isidentifier() and not is_mistyped(name):
            fix = "write `keyword: value`, with a space after the colon"
            findings.error((*keys, name), f"`{name}` can't be a keyword", fix, at_key=True)
    return literals(data, keys, findings)


def _stage(
    model: LayerModel, stages: int, keys: Keys, findings: Findings
) -> int | tuple[int, ...] | None:
    if isinstance(model.stage, str | SpreadModel):
        chunks = model.stage.chunks if isinstance(model.stage, SpreadModel) else 1
        return _spread(model.repeat, stages, chunks, keys, findings)
    if not isinstance(model.stage, list):
        return model.stage
    if len(model.stage) != model.repeat and findings.intact((*keys, "repeat")):
        copies = f"`repeat` is {model.repeat}" if model.repeat else "there is no `repeat`"
        message = f"`stage` lists {counted(len(model.stage), 'stage')}, but {copies}"
        findings.error((*keys, "stage"), message, "give one stage, or one for each copy")
    return tuple(model.stage)


def _spread(
    copies: int | None, stages: int, chunks: int, keys: Keys, findings: Findings
) -> tuple[int, ...] | None:
    """With one stage there is nothing to spread, so that one case serves every pipeline size."""
    if not findings.intact((*keys, "repeat")):
        return None
    if copies is None:
        message = "there is no `repeat`, so there are no copies to spread over the stages"
        findings.error((*keys, "stage"), message, "add `repeat`, or give the number of a stage")
    elif stages > 1 and copies < stages * chunks:
        parts = f"{stages} stages" + (f" of {chunks} chunks each" if chunks > 1 else "")
        message = f"`repeat` is {copies}, which is too few for {parts}"
        findings.error((*keys, "stage"), message, f"repeat it at least {stages * chunks} times")
    elif stages > 1 and copies <= limits.LAYERS:  # the cell reports a net that is too large
        return spread(copies, stages, chunks)
    return None
