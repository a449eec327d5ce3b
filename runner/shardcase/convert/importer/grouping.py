"""Puts cases with the same net into one file: a shared part, and the overrides of each case."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from shardcase.convert.importer.spelling import Data
from shardcase.program.model import Program

# The keys that tests vary most often. The shared part has them only if most cases agree.
_VARYING = frozenset({"strategy", "out_strategy", "layout", "out_layout", "global_rank", "mesh"})
_ALWAYS_OWN = ("description", "expect")


def net_of(program: Program) -> Hashable:
    """The same key for programs that differ only in shapes, attributes, sharding and step."""
    cells = {"": program.main, **program.cells}
    return tuple(program.inputs), *(
        (key, name, layer.kind, layer.target)
        for key, cell in cells.items()
        for name, layer in cell.layers.items()
    )


def file_data(cases: Mapping[str, Data]) -> Data:
    shared = _shared([{k: v for k, v in c.items() if k not in _ALWAYS_OWN} for c in cases.values()])
    return shared | {"cases": {name: _overrides(shared, case) for name, case in cases.items()}}


def _shared(maps: Sequence[Data]) -> Data:
    shared = {}
    for key in dict.fromkeys(key for item in sorted(maps, key=len, reverse=True) for key in item):
        values = [item[key] for item in maps if key in item]
        texts = list(map(repr, values))
        commonest = max(texts, key=texts.count)
        agreeing = texts.count(commonest) if key in _VARYING else len(values)
        if 2 * agreeing <= len(maps):
            continue
        if key == "mesh":  # merging would not keep the order of other axes
            if len({repr(list(value)) for value in values}) == 1:
                shared[key] = values[texts.index(commonest)]
        elif all(isinstance(value, dict) for value in values):
            if inner := _shared(values):
                shared[key] = inner
        else:
            shared[key] = values[texts.index(commonest)]
    return shared


def _overrides(shared: Data, case: Data) -> Data:
    overrides: dict[str, Any] = {}
    for key, value in case.items():
        if isinstance(value, dict) and isinstance(shared.get(key), dict):
            if inner := _overrides(shared[key], value):
                overrides[key] = inner
        elif key not in shared or repr(shared[key]) != repr(value):
            overrides[key] = value
    last = {"expect": overrides.pop("expect")} if "expect" in overrides else {}
    return overrides | {key: None for key in shared if key not in case} | last
