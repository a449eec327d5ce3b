"""The data of one variant: its includes, its document and its overrides merged, and its matrix."""

import re
from typing import Any

from shardcase.case import limits
from shardcase.case.expand.arithmetic import NAME
from shardcase.case.expand.casefile import SHARED_KEYS, Includes
from shardcase.case.expand.variables import Scope, as_text
from shardcase.case.expand.variants import Variant
from shardcase.case.findings import UNKNOWN, Abandoned, Findings, described
from shardcase.case.grammar.case_keys import FILE_KEYS, FORMAT, CaseModel
from shardcase.case.grammar.validate import keys_of
from shardcase.problem import Keys


def fill_variant(variant: Variant, includes: Includes) -> None:
    """Sets its data and its matrix. Raises Abandoned if they can't be read."""
    data, findings = variant.document.data, variant.findings
    if variant.document.broken:
        raise Abandoned
    if not isinstance(data, dict):
        fix = "a case has keys such as `inputs:` and `layers:`; `shardcase init` writes one"
        raise findings.abandon((), f"a case file must be a map, not {described(data)}", fix)
    overrides = variant.overrides
    wanted = overrides.get("format", data.get("format"))
    if isinstance(wanted, int | float) and wanted > FORMAT:
        message = f"this file has format {wanted}, and this shardcase reads only format {FORMAT}"
        raise findings.abandon(("format",), message, "upgrade shardcase")
    _check_cases(variant)
    base = {key: value for key, value in data.items() if key != "cases"}
    if (written := overrides.get("include", base.get("include"))) is not None:
        written = Scope(variant.own("vars"), findings).substitute(written, ("include",))
        if findings.errors:
            raise Abandoned
        variant.included = includes.resolve(written, variant.file, findings)
        for key, shared in variant.included.shared.items():
            if isinstance(mine := base.get(key) or {}, dict):
                base[key] = shared | mine
    variant.data = _merge(base, {k: v for k, v in overrides.items() if k != "cases"}, (), findings)
    for key in (*SHARED_KEYS, "matrix"):
        variant.data[key] = _named_entries(variant.data.get(key), key, findings)
    _read_matrix(variant)


def _check_cases(variant: Variant) -> None:
    data, findings = variant.document.data, variant.findings
    fix = "for example `cases: {wide: {params: {w: [32, 128]}}}`"
    if variant.name is None:
        if "cases" in data:
            found = described(data["cases"]) if data["cases"] else "empty"
            message = f"`cases` must map names to overrides, but is {found}"
            raise findings.abandon(("cases",), message, fix)
    elif not isinstance(overrides := data["cases"][variant.name], dict | None):
        message = f"case `{variant.name}` must be a map of overrides, not {described(overrides)}"
        raise findings.abandon((), message, fix)
    elif "cases" in variant.overrides:
        findings.error(("cases",), "`cases` can't be nested", "use `matrix` here", at_key=True)


def _merge(
    base: dict[str, Any], overrides: dict[str, Any], keys: Keys, findings: Findings
) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        inner = (*keys, key)
        if value is None and key in base:
            del merged[key]
        elif value is None:
            _warn_of_useless_null(inner, base, findings)
        elif isinstance(value, dict) and isinstance(base.get(key), dict) and inner != ("expect",):
            merged[key] = _merge(base[key], value, inner, findings)
        else:
            merged[key] = value
    return merged


def _warn_of_useless_null(keys: Keys, base: dict[str, Any], findings: Findings) -> None:
    if len(keys) == 1 and keys[0] in (*keys_of(CaseModel), *FILE_KEYS):
        return
    message = f"`{keys[-1]}: null` has no effect: the file has no such key to remove"
    findings.warn(keys, message, findings.suggest(str(keys[-1]), base, "remove it"))


def _named_entries(written: Any, key: str, findings: Findings) -> dict[str, Any]:
    if written is None:
        return {}
    if not isinstance(written, dict):
        message = f"`{key}` must be a map of names, not {described(written)}"
        raise findings.abandon((key,), message, "write `name: value` for each")
    findings.spend(len(written) // 4, (key,))
    for name in written if key != "cells" else ():
        if not re.fullmatch(NAME, name):
            fix = f"write `{name[1:]}`" if name[:1] == "$" else "use letters, digits and `_`"
            findings.error((key, name), f"`{name}` can't be the name of a var", fix, at_key=True)
    return written


def _read_matrix(variant: Variant) -> None:
    findings = variant.findings
    matrix = dict(variant.data["matrix"])
    where = matrix.pop("where", None)
    variant.where = where if isinstance(where, list) else [] if where is None else [where]
    scope = Scope(variant.data["vars"], findings)
    for name, written in matrix.items():
        keys = ("matrix", name)
        axis = scope.substitute(written, keys) if isinstance(written, str) else written
        if not isinstance(axis, list) or not axis:
            found = "an empty one" if axis == [] else described(axis)
            if axis is not UNKNOWN:
                fix = f"for example `{name}: [1, 2, 4]`"
                findings.error(keys, f"`{name}` must be a list of values, not {found}", fix)
            variant.abandoned = True
            continue
        labels: set[str] = set()
        for index, value in enumerate(axis):
            if (label := as_text(value)) in labels:
                message = f"duplicate value `{label}` of `{name}`"
                findings.error((*keys, index), message, "remove one")
                variant.abandoned = True
            labels.add(label)
            findings.spend(1 + len(label) // 4, keys)
        variant.axes[name] = axis
    if variant.abandoned:
        raise Abandoned
    limit = limits.COMBINATIONS if variant.where else limits.CASES
    if variant.combinations > limit:
        what = "combinations" if variant.where else "cases"
        message = f"this matrix makes more than the limit of {limit:,} {what}"
        raise findings.abandon(("matrix",), message, "shorten its lists, or split it over files")
