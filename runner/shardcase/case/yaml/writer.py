"""Plain data to YAML as a person writes a case: one line for each layer."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from shardcase.case.yaml.scalars import NumberTooLarge, resolve

WIDTH = 100
_ONE_LINE_EACH = ("inputs", "params", "consts", "layers", "calls", "when", "operators")
_SECTIONS = ("cells", "cases")
_PLAIN = re.compile(r"(?:[\w$./]|-(?=\w))[\w$.,/*+\-=<>!%@^()'\"|\\;~& ]*(?<! )")
_YAML_1_1 = re.compile(
    r"(?i)yes|no|on|off|none|null|true|false|[-+.]?\d[\d_.]*|\d+-\d+-\d+.*|0b[01_]+|\.\.\..*"
)
_UNPRINTABLE = re.compile(
    "[^ -~\xa1-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\U00010000-\U0010ffff]"
)


def dump(data: Mapping[Any, Any]) -> str:
    """Tuples are written as lists. A `$` is written as it is, so it still names a var."""
    return "".join(f"{line}\n" for line in block(data, 0))


def escaped(text: str) -> str:
    """The text with `$` doubled, so that loading does not read a var in it."""
    return text.replace("$", "$$")


def flow(value: Any) -> str:
    """A value on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(k)}: {flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    return _scalar(value, in_flow=True)


def _key(key: Any) -> str:
    is_rank = isinstance(key, str) and re.fullmatch("0|[1-9][0-9]{0,8}", key)
    return key if is_rank else _scalar(key, in_flow=True)


def _entry(key: Any, value: Any, indent: int) -> Iterator[str]:
    """The lines of `key: value`: one if it fits, or else one for each item."""
    head = f"{' ' * indent}{_key(key)}:"
    if not isinstance(value, Mapping | list | tuple):
        yield f"{head} {_scalar(value, in_flow=False)}"
    elif len(line := f"{head} {flow(value)}") <= WIDTH or not _has_parts(value):
        yield line
    elif isinstance(value, Mapping):
        yield head
        for name, item in value.items():
            yield from _entry(name, item, indent + 2)
    else:
        yield from _one_line_each(key, value, indent)


def block(data: Mapping[Any, Any], indent: int) -> Iterator[str]:
    """The lines of a case, a cell or an `expect`, to stand in a block with this indent."""
    margin = " " * indent
    for key, value in data.items():
        if key in _SECTIONS and isinstance(value, Mapping) and value:
            yield f"{margin}{key}:"
            for name, part in value.items():
                if isinstance(part, Mapping) and part:
                    yield f"{margin}  {_key(name)}:"
                    yield from block(part, indent + 4)
                else:
                    yield from _entry(name, part, indent + 2)
        elif key == "expect" and isinstance(value, Mapping) and value:
            yield f"{margin}{key}:"
            yield from block(value, indent + 2)
        elif key == "ranks" and isinstance(value, Mapping) and value:
            yield f"{margin}{key}:"
            for rank, part in value.items():
                yield from _entry(rank, part, indent + 2)
        elif key in _ONE_LINE_EACH and _has_parts(value):
            yield from _one_line_each(key, value, indent)
        else:
            yield from _entry(key, value, indent)


def _one_line_each(key: Any, value: Any, indent: int) -> Iterator[str]:
    margin = " " * indent
    yield f"{margin}{_key(key)}:"
    if isinstance(value, Mapping):
        yield from (f"{margin}  {_key(name)}: {flow(item)}" for name, item in value.items())
    else:
        for item in value:
            yield from list_item(item, indent + 2)


def list_item(item: Any, indent: int) -> Iterator[str]:
    """The lines of an item in a block list: one if it fits, or else one for each of its keys."""
    line = f"{' ' * indent}- {flow(item)}"
    if len(line) <= WIDTH or not isinstance(item, Mapping):
        yield line
    else:
        first, *rest = block(item, indent + 2)
        yield from (f"{' ' * indent}- {first.lstrip()}", *rest)


def _has_parts(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(isinstance(item, Mapping) for item in value)
    return isinstance(value, Mapping) and bool(value)


def _scalar(value: Any, in_flow: bool) -> str:
    if isinstance(value, str):
        return value if _is_plain(value, in_flow) else _quoted(value)
    if isinstance(value, float) and not math.isfinite(value):
        return ".nan" if math.isnan(value) else ".inf" if value > 0 else "-.inf"
    return json.dumps(value)


def _is_plain(text: str, in_flow: bool) -> bool:
    if not _PLAIN.fullmatch(text) or _YAML_1_1.fullmatch(text) or (in_flow and "," in text):
        return False
    try:
        return isinstance(resolve(text), str)
    except NumberTooLarge:
        return False


def _quoted(text: str) -> str:
    if ("\\" in text or '"' in text) and not _UNPRINTABLE.search(text):
        return "'" + text.replace("'", "''") + "'"
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
