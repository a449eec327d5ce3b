"""The names in a program that only MindSpore can know, checked before anything is built.

A typo must make the case invalid. If MindSpore refused it instead, `expect.error` could pass.
"""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import mindspore as ms

from shardcase.engine.errors import ProgramError, out_of_memory
from shardcase.engine.subjects.layers import catalog, safety
from shardcase.engine.subjects.layers.rank_setup import search_setters
from shardcase.problem import Finding, Keys
from shardcase.program.model import Layer, Program
from shardcase.words import did_you_mean, quoted


def check_names(program: Program) -> None:
    findings = [
        finding
        for keys, layer in _layers_with_keys(program)
        for finding in _layer_findings(layer, keys, program)
    ]
    if optimizer := program.optimizer:
        keys: Keys = ("optimizer",)
        if found := catalog.optimizers().get(optimizer.name):
            findings += _call_findings(found, optimizer.attrs, keys, given=("params",))
            if safety.is_unsafe(found):
                findings += [safety.forbidden(optimizer.name, (*keys, "name"))]
        else:
            findings += [_unknown_optimizer(optimizer.name, (*keys, "name"))]
    findings += [
        _unknown("search setting", name, search_setters(), "search", name)
        for name in program.search
        if name not in search_setters()
    ]
    for section, settings in (("search", program.search), ("speed_up", program.speed_up)):
        findings += safety.unsafe_attributes(settings, (section,))
    if findings:
        raise ProgramError(*dict.fromkeys(findings))


def old_name_warnings(program: Program) -> tuple[Finding, ...]:
    """A warning for each old operator name, which says what was used in its place."""
    warnings = []
    for keys, layer in _layers_with_keys(program):
        if layer.kind == "op" and (new := catalog.OLD_NAMES.get(layer.target)):
            mask = ", with the mask `x > 0` as second output" if layer.target == "ReLUV2" else ""
            message = f"`{layer.target}` is an old name; `{new}` was used instead{mask}"
            fix = f"write `{new}`" + (", which has one output" if mask else "")
            warnings.append(Finding(message, keys=(*keys, "op"), fix=fix))
    return tuple(dict.fromkeys(warnings))


def _layers_with_keys(program: Program) -> Iterator[tuple[Keys, Layer]]:
    for name, layer in program.main.layers.items():
        yield ("layers", name), layer
    for key, cell in program.cells.items():
        for name, layer in cell.layers.items():
            yield ("cells", cell.name or key, "layers", name), layer


def _layer_findings(layer: Layer, keys: Keys, program: Program) -> Iterator[Finding]:
    here = (*keys, layer.kind)
    if layer.kind in ("expr", "cell"):
        return
    if layer.kind == "fn":
        yield from _function_findings(layer, keys)
        yield from safety.unsafe_attributes(layer.attrs, (*keys, "attrs"))
        yield from safety.outside_paths(layer.args, (*keys, "args"))
        return
    if layer.kind == "import":
        try:
            found = catalog.imported(layer.target, program.import_paths)
        except (Exception, SystemExit) as error:
            if out_of_memory(error):
                raise
            cause = f"{type(error).__name__}: {error}"
            folders = ", ".join(program.import_paths)
            fix = f"write `module:Class`; modules are looked for in {folders}"
            yield Finding(f"can't import `{layer.target}`: {cause}", keys=here, fix=fix)
            return
        if not callable(found):
            yield Finding(f"`{layer.target}` is no Cell class", keys=here)
        else:
            yield from _keyword_findings(found, layer.attrs, (*keys, "attrs"))
        return
    found = catalog.operator(layer.target) if layer.kind == "op" else None
    if layer.kind == "op" and not found:
        yield _unknown_operator(layer.target, here)
    elif layer.kind == "nn" and not (found := catalog.nn_layers().get(layer.target)):
        yield _unknown("`nn` layer", layer.target, catalog.nn_layers(), *here)
    elif safety.is_unsafe(found):
        yield safety.forbidden(layer.target, here)
    else:
        yield from safety.outside_paths(layer.args, (*keys, "args"))
        yield from _attribute_findings(found, layer, keys)


def _attribute_findings(factory: Any, layer: Layer, keys: Keys) -> Iterator[Finding]:
    if factory is not catalog.operator("Reshard"):
        yield from _call_findings(factory, layer.attrs, (*keys, "attrs"))
    elif layer.attrs or len(layer.layout or ()) != 1:
        fix = "for example `{op: Reshard, args: [x], layout: [[dp, mp]]}`"
        yield Finding("`Reshard` takes one `layout`, and no `attrs`", keys=(*keys, "op"), fix=fix)
    if layer.kind == "op" and "name" in layer.attrs:
        message = f"`{layer.target}` may not get a `name`, which can make it another operator"
        fix = "remove it, or write the operator that you mean under `op`"
        yield Finding(message, keys=(*keys, "attrs", "name"), fix=fix)
    yield from safety.unsafe_attributes(layer.prim_attrs, (*keys, "prim_attrs"))
    for name in layer.prim_attrs:
        is_member = hasattr(ms.ops.Primitive, name) and name != "recompute"  # also an attribute
        if is_member or name in ("name", "attrs", "init_attrs", "instance_name"):
            message = f"`{name}` is a part of every primitive, and no attribute to add"
            yield Finding(message, keys=(*keys, "prim_attrs", name))


def _function_findings(layer: Layer, keys: Keys) -> Iterator[Finding]:
    function = catalog.functions().get(layer.target)
    if function is None:
        message = f"MindSpore {ms.__version__} has no function `{layer.target}` that only computes"
        fix = did_you_mean(layer.target, catalog.functions())
        yield Finding(message, keys=(*keys, "fn"), fix=fix)
    elif not layer.target.startswith("Tensor."):
        try:
            inspect.signature(function).bind(*layer.args, **layer.attrs)
        except TypeError as error:
            message = f"`{layer.target}` can't be called like this: {error}"
            fix = f"it takes {inspect.signature(function)}"
            yield Finding(message, keys=(*keys, "fn"), fix=fix)
    elif not layer.args:
        yield Finding(f"`{layer.target}` needs its tensor as first of `args`", keys=(*keys, "fn"))


def _unknown_operator(name: str, keys: Keys) -> Finding:
    if name in catalog.nn_layers():
        fix = f"it is a layer of mindspore.nn: write `nn: {name}`"
        return Finding(f"MindSpore {ms.__version__} has no operator `{name}`", keys=keys, fix=fix)
    return _unknown("operator", name, catalog.operators(), *keys)


def _unknown_optimizer(name: str, keys: Keys) -> Finding:
    finding = _unknown("optimizer", name, catalog.optimizers(), *keys)
    # AdamW is spelled most like Adam, which is another algorithm.
    if "adamw" in name.lower().replace("_", "").replace("-", ""):
        return Finding(finding.message, keys=keys, fix="did you mean `AdamWeightDecay`?")
    return finding


def _unknown(kind: str, name: str, known: Mapping[str, Any], *keys: str | int) -> Finding:
    message = f"MindSpore {ms.__version__} has no {kind} `{name}`"
    return Finding(message, keys=keys, fix=did_you_mean(name, known))


def _call_findings(
    factory: Any, keywords: Mapping[str, Any], keys: Keys, given: tuple[str, ...] = ()
) -> list[Finding]:
    """Checks the keywords for one of MindSpore's classes: they must be known, and safe."""
    wrong = list(_keyword_findings(factory, keywords, keys, given))
    return wrong or list(safety.unsafe_attributes(keywords, keys))


def _keyword_findings(
    factory: Any, keywords: Mapping[str, Any], keys: Keys, given: tuple[str, ...] = ()
) -> Iterator[Finding]:
    name = getattr(factory, "__name__", "it")
    try:
        parameters = list(inspect.signature(factory).parameters.values())
    except (TypeError, ValueError):
        return
    named = {
        parameter.name: parameter
        for parameter in parameters
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in given
    }
    unknown = [keyword for keyword in keywords if keyword not in named]
    if unknown and not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        takes = f"it takes {', '.join(named)}" if named else "it takes none; operands go in `args`"
        for keyword in unknown:
            fix = did_you_mean(keyword, named) or takes
            yield Finding(f"`{name}` has no attribute `{keyword}`", keys=(*keys, keyword), fix=fix)
        return
    needed = [key for key, p in named.items() if p.default is p.empty and key not in keywords]
    if needed:
        names = quoted(needed, most=len(needed))
        yield Finding(f"`{name}` needs {names}", keys=keys, fix=f"add {names} to `{keys[-1]}`")
