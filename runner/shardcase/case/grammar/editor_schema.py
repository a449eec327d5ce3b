"""The JSON schema for editors.

An editor sees the file before vars, `matrix` and `cases` are resolved. So this schema is that of
the models, widened to accept those keys, and a `$var` in place of any value.
"""

from typing import Any

from shardcase.case.build.build_values import DTYPE_ALIASES, DTYPE_BYTES
from shardcase.case.grammar.base import key
from shardcase.case.grammar.case_keys import CaseModel
from shardcase.case.grammar.net_keys import CellModel
from shardcase.case.grammar.parallel_keys import MINDFORMERS_MANUAL, MINDFORMERS_MODES
from shardcase.protocol.plan import COLLECTIVES

Schema = dict[str, Any]

_RESOLVED_LATER: Schema = {"$ref": "#/$defs/Resolved"}
_ANNOTATIONS = ("description", "examples", "default")


class OverridesModel(CaseModel):
    """Overrides of the file's top level: maps merge, null removes a key, `expect` replaces."""

    include: list[str] | str | None = key(
        "Files whose `cells` and `vars` this one may use, relative to it.", ["blocks.yaml"]
    )
    vars: dict[str, Any] | None = key(
        "Values of any type. `$name` stands for one, and `4*$name` is arithmetic.", {"hidden": 64}
    )
    matrix: dict[str, list[Any]] | None = key(
        "A list of values for each var; every combination is a case.", {"mp": [1, 2, 4]}
    )
    cells: dict[str, CellModel] | None = key(
        "Sub-networks, by name.",
        {"block": {"inputs": ["x"], "layers": {"y": {"op": "ReLU", "args": ["x"]}}}},
    )


class FileModel(OverridesModel):
    """Test cases for MindSpore's parallel compiler."""

    cases: dict[str, OverridesModel] | None = key(
        "A case for each name, with overrides of the top level.", {"train": {"step": "train"}}
    )


def json_schema() -> Schema:
    generated = FileModel.model_json_schema(ref_template="#/$defs/{model}")
    models = {name.removesuffix("Model"): _model(m) for name, m in generated.pop("$defs").items()}
    root = _model(generated)
    root["properties"]["matrix"]["anyOf"][0]["properties"] = {
        "where": {
            "description": "Conditions that a combination must all meet.",
            "examples": [["$dp * $mp == 8"]],
            "type": ["array", "string", "boolean", "null"],
        }
    }
    mode = models["Parallel"]["properties"]["parallel_mode"]["anyOf"]
    mode += [{"const": index, "description": name} for index, name in enumerate(MINDFORMERS_MODES)]
    for forms, others in ((mode, [MINDFORMERS_MANUAL]), (root["properties"]["soc"]["anyOf"], [])):
        forms.append({"type": "string", "pattern": _in_any_case(forms[0]["enum"] + others)})
    for name in ("Plan", "Expect", "When"):
        counts = models[name]["properties"]["collectives"]["anyOf"][0]
        counts["properties"] = dict.fromkeys(COLLECTIVES, counts["additionalProperties"])
        counts["propertyNames"] = {"anyOf": [{"enum": list(COLLECTIVES)}, _RESOLVED_LATER]}
        models[name]["properties"]["collectives"]["anyOf"][0] = {"$ref": "#/$defs/Counts"}
    # The top level and an entry of `cases` share their keys, so they are written out once.
    models["Overrides"]["properties"] = {
        name: {"$ref": f"#/properties/{name}"} for name in models["Overrides"]["properties"]
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "shardcase case file",
        **root,
        "$defs": dict(sorted((models | _own_definitions() | {"Counts": counts}).items())),
    }


def _own_definitions() -> Schema:
    return {
        "Collective": {"enum": list(COLLECTIVES)},
        "DType": {
            "anyOf": [
                {"enum": list(DTYPE_BYTES)},
                {"type": "string", "pattern": _in_any_case([*DTYPE_BYTES, *DTYPE_ALIASES])},
            ]
        },
        "Resolved": {
            "description": "A `$var`, arithmetic, a value as Python writes it, or null.",
            "type": ["string", "null"],
            "pattern": r"\$|^\(.*\)$|^None$|^[-+]?[0-9._]+([eE][-+]?[0-9]+)?$",
        },
    }


def _model(schema: Schema) -> Schema:
    """The schema of one model. No key is required, because an entry of `cases` may add it."""
    return {
        "description": schema["description"],
        "type": "object",
        "properties": {name: _widened(value) for name, value in schema["properties"].items()},
        "additionalProperties": schema.get("additionalProperties", True),
    }


def _widened(schema: Schema | bool) -> Schema | bool:
    if isinstance(schema, bool):
        return schema
    annotations = {name: schema[name] for name in _ANNOTATIONS if schema.get(name) is not None}
    forms = _forms(schema)
    return annotations if {} in forms else {**annotations, "anyOf": [*forms, _RESOLVED_LATER]}


def _forms(schema: Schema) -> list[Schema]:
    if sides := schema.get("anyOf") or schema.get("oneOf"):
        return [form for side in sides for form in _forms(side)]
    if "$ref" in schema:
        return [{"$ref": schema["$ref"].removesuffix("Model")}]
    if "x-definition" in schema:
        return [{"$ref": f"#/$defs/{schema['x-definition']}"}]
    if schema.get("type") == "null":
        return []
    form = {
        name: value
        for name, value in sorted(schema.items())
        if name not in (*_ANNOTATIONS, "title")
    }
    for name in ("items", "additionalProperties"):
        if name in form and (inner := _widened(form.pop(name))) not in (True, {}):
            form[name] = inner
    if form == {"type": "string"}:  # `error: 404` is read as text
        form["type"] = ["string", "number"]
    return [form]


def _in_any_case(words: list[str]) -> str:
    """A pattern for the words in upper or lower case. JSON Schema has no flag to ignore case."""
    spelled = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return rf"(^|\.)({'|'.join(spelled)})$"
