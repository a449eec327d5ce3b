"""YAML text to validated, frozen cases that know their source positions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardcase.case.case import Case, InvalidCase
from shardcase.problem import CaseNotFound, Place, Problem

if TYPE_CHECKING:
    from shardcase.case.grammar.editor_schema import json_schema as json_schema
    from shardcase.case.loading import included_files as included_files
    from shardcase.case.loading import load as load
    from shardcase.case.loading import load_text as load_text
    from shardcase.case.rewrite.update import Update as Update
    from shardcase.case.rewrite.update import update_expectations as update_expectations
    from shardcase.case.selection import BadKeyword as BadKeyword
    from shardcase.case.selection import select as select
    from shardcase.case.yaml.writer import dump as dump

# Imported on first use: pydantic takes a fifth of a second, and not every command loads cases.
_MODULES = {
    "BadKeyword": "selection",
    "Update": "rewrite.update",
    "dump": "yaml.writer",
    "included_files": "loading",
    "json_schema": "grammar.editor_schema",
    "load": "loading",
    "load_text": "loading",
    "select": "selection",
    "update_expectations": "rewrite.update",
}
__all__ = ["Case", "CaseNotFound", "InvalidCase", "Place", "Problem", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
