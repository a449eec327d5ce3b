"""Reading data into a model, with every mistake reported and the rest kept for later checks."""

import re
import typing
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeGuard, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from shardcase.case import limits
from shardcase.case.findings import UNKNOWN, Findings, described
from shardcase.case.grammar.base import OTHER, StrictModel
from shardcase.case.grammar.case_keys import FILE_KEYS, CaseModel
from shardcase.case.grammar.net_keys import LayerModel
from shardcase.case.grammar.parallel_keys import ParallelModel
from shardcase.case.typos.lookalikes import plain, retype
from shardcase.case.yaml.scalars import is_boolean_word
from shardcase.case.yaml.syntax import hint
from shardcase.case.yaml.writer import flow
from shardcase.problem import Keys
from shardcase.words import closest, quoted

M = TypeVar("M", bound=StrictModel)

_WANTED = {
    "int_type": "a whole number",
    "size_type": "a number of bytes, or a size in K, M, G or T",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "string_type": "text",
    "string_unicode": "valid Unicode",
    "list_type": "a list",
    "dict_type": "a map",
    "model_type": "a map",
    "greater_than_equal": "at least {ge:g}",
    "greater_than": "more than {gt:g}",
    "less_than_equal": "at most {le:,.0f}",
    "less_than": "less than {lt:,}",
    "literal_error": "{expected}",
}
_PER_OPERAND = ("strategy", "out_strategy", "strategies", "layout", "out_layout")
_SYNONYMS = {
    "shard": "strategy",
    "in_strategy": "strategy",
    "in_layout": "layout",
    "inputs": "args",
    "kwargs": "attrs",
    "type": "dtype",
    "weights": "params",
    "parameters": "params",
    "pipeline_stage": "stage",
    "devices": "device_num",
    "world_size": "device_num",
    "rank": "global_rank",
    "mode": "parallel_mode",
    "raises": "error",
    "name": "description",
}


@dataclass
class _ErrorSite:
    """The place of one pydantic error, both in the data and in the grammar."""

    keys: Keys
    owner: type[StrictModel] | None
    """The model that the last key belongs to. It is None for a user's name or an index."""
    field: tuple[str, FieldInfo] | None
    """The last of the keys that the format defines, with its definition."""
    types: list[Any]


def validate(model: type[M], data: dict[str, Any], keys: Keys, findings: Findings) -> M:
    """Values that are wrong are reported and left out, until the rest is valid."""
    while True:
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)[: 10 * limits.PROBLEMS]
        by_keys: dict[Keys, list[tuple[_ErrorSite, ErrorDetails]]] = {}
        for error in errors:
            site = _locate(model, data, error)
            by_keys.setdefault(site.keys, []).append((site, error))
        # Each member of a union gives an error. The deepest one shows which the user meant.
        outer = {inner[:length] for inner in by_keys for length in range(len(inner))}
        wrong = [found for inner, found in by_keys.items() if inner not in outer]
        # A key may be missing only because it is misspelt, so that waits for the next round.
        wrong = [found for found in wrong if found[0][1]["type"] != "missing"] or wrong
        gaps = [_report(found[0][0], [e for _, e in found], keys, findings) for found in wrong]
        data = unshared_copy(data)
        if not sum(_remove(data, gap) for gap, _ in gaps):
            raise findings.abandon(keys, f"this can't be read: {errors[0]['msg']}")
        for gap, is_mistake in gaps:
            if is_mistake:
                findings.set_aside((*keys, *gap))


@cache
def keys_of(model: type[StrictModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _locate(model: type[StrictModel], data: Any, error: ErrorDetails) -> _ErrorSite:
    site = _ErrorSite((), None, None, [model])
    for position, step in enumerate(error["loc"], 1):
        is_missing = error["type"] == "missing" and position == len(error["loc"])
        if isinstance(data, dict) and (step in data or is_missing):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int):
            data = data[step]
        else:  # pydantic's name for one member of a union
            continue
        site.keys += (step,)
        site.owner = next(filter(is_model, site.types), None) if isinstance(step, str) else None
        if site.owner and (field := keys_of(site.owner).get(str(step))):
            site.field = (str(step), field)
        site.types = inner_forms(site.types, step)
    return site


def inner_forms(forms: list[Any], key: str | int) -> list[Any]:
    """The types that the format allows at this key or index of a value with one of these types."""
    inner = []
    for form in forms:
        if form is Any:
            inner.append(Any)
        elif is_model(form) and isinstance(key, str):
            if field := keys_of(form).get(key):
                inner += _union_members(field.annotation)
            elif form.model_config.get("extra") == "allow":
                inner.append(Any)
        elif typing.get_origin(form) is (dict if isinstance(key, str) else list):
            inner += _union_members(typing.get_args(form)[-1])
    return inner


def is_model(form: Any) -> TypeGuard[type[StrictModel]]:
    return not typing.get_origin(form) and isinstance(form, type) and issubclass(form, StrictModel)


def _union_members(kind: Any) -> list[Any]:
    """The members of a union type. Any other type is its own only member."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _union_members(arguments[0])
    if origin in (typing.Union, UnionType):
        return [member for argument in arguments for member in _union_members(argument)]
    return [kind]


def _report(
    site: _ErrorSite, errors: list[ErrorDetails], base: Keys, findings: Findings
) -> tuple[Keys, bool]:
    """Reports one wrong value. Returns the keys to leave out, and whether it was a mistake."""
    keys, kind, value = (*base, *site.keys), errors[0]["type"], errors[0]["input"]
    if kind == "extra_forbidden":
        assert site.owner is not None
        _unknown_key(site.owner, keys, value, findings)
        return site.keys, True
    if kind == "missing":
        if findings.intact(keys[:-1]):
            findings.error(keys, f"`{keys[-1]}` is missing here", _example(site))
        return _enclosing_entry(site.keys[:-1]), True
    if value is None and site.owner and site.field and not site.field[1].is_required():
        return site.keys, False  # null is the same as leaving a key out
    is_per_operand = site.field is not None and site.field[0] in _PER_OPERAND
    if value is UNKNOWN:
        pass
    elif kind == "list_type" and isinstance(keys[-1], int) and is_per_operand:
        entry = _enclosing_entry(keys)
        findings.error(entry, f"`{entry[-1]}` needs one list for each operand", _example(site))
    else:
        message = f"{_value_name(keys)} must be {_wanted(site, errors)}, not {described(value)}"
        findings.error(keys, message, _advice(site, value, findings))
    return _enclosing_entry(site.keys), True


def _wanted(site: _ErrorSite, errors: list[ErrorDetails]) -> str:
    forms = [_WANTED.get(e["type"], "valid").format(**e.get("ctx", {})) for e in errors]
    if OTHER in errors[0]["loc"][-2:] and isinstance(site.keys[-1], str):
        forms.append("a map")
    return " or ".join(dict.fromkeys(forms)).replace("'", "`").replace(" or False", "")


def _unknown_key(owner: type[StrictModel], keys: Keys, value: Any, findings: Findings) -> None:
    name = str(keys[-1])
    known = [*keys_of(owner), *(FILE_KEYS if owner is CaseModel else ())]
    synonym = _SYNONYMS.get(name)
    if owner is CaseModel and name in keys_of(ParallelModel):
        meant, fix = "parallel", "put it under `parallel`"
    elif meant := (synonym if synonym in known else closest(name, known)) or "":
        fix = f"did you mean `{meant}`?"
    elif owner is LayerModel and value is not None:
        fix = f"a keyword of the constructor goes under `attrs`; a layer has {quoted(known, 30)}"
    else:
        fix = f"the keys here are {quoted(known, 40)}"
    if value is None and ":" in name:
        fix = "put a space after the colon"
    elif value is None and not meant:
        fix = "inside {...} a comma ends a value: quote text that holds one"
    findings.error(keys, f"unknown key `{name}`", hint(name) or fix, at_key=True)
    if meant and not findings.is_set_aside(keys):
        findings.mark_unsure((*keys[:-1], meant))


def _value_name(keys: Keys) -> str:
    entry = _enclosing_entry(keys)
    return f"`{entry[-1]}`" if entry == keys else f"this entry of `{entry[-1]}`"


def _advice(site: _ErrorSite, value: Any, findings: Findings) -> str:
    if isinstance(value, str):
        literals = [form for form in site.types if typing.get_origin(form) is Literal]
        words = [word for form in literals for word in typing.get_args(form)]
        if bool in site.types and is_boolean_word(value):
            return "write `true` or `false`"
        takes_number = int in site.types or float in site.types
        if takes_number and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            return "write it without quotes"
        if "$" not in value and int in site.types and value.isidentifier() and not words:
            return f"a var is written `${value}`"
        known = [str(word) for word in words if word]
        if plain(value) in known and not value.isascii():
            return f"{retype(value)}; did you mean `{plain(value)}`?"
        return hint(value) or findings.suggest(value, known, _example(site))
    if value == -1 and type(None) in site.types and isinstance(site.keys[-1], int):
        return "a dynamic dimension is `null`"
    return _example(site)


def _example(site: _ErrorSite) -> str:
    if site.field is None or not site.field[1].examples:
        return ""
    return f"for example `{site.field[0]}: {flow(site.field[1].examples[0])}`"


def _enclosing_entry(keys: Keys) -> Keys:
    """The keys of the whole list, because leaving out one item would move the others."""
    while keys and isinstance(keys[-1], int):
        keys = keys[:-1]
    return keys


def unshared_copy(data: Any) -> Any:
    """A deep copy in which no two places share a list or map, as YAML aliases do."""
    if isinstance(data, dict):
        return {key: unshared_copy(value) for key, value in data.items()}
    return [unshared_copy(item) for item in data] if isinstance(data, list) else data


def _remove(data: Any, keys: Keys) -> bool:
    try:
        for step in keys[:-1]:
            data = data[step]
        del data[keys[-1]]
    except LookupError:  # it was removed with the value around it
        return False
    return True
