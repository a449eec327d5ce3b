"""A case's names and values as Python source. Its text only ever becomes a string literal."""

import io
import keyword
import math
import re
import tokenize
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from shardcase.program.model import DType, Ref
from shardcase.program.operators import expression_text

WIDTH = 100

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


class ExportError(Exception):
    """The case has something that a script can't express."""


class Identifiers:
    """Hands out identifiers, each once: the user's name, or else a similar one that is safe."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def new(self, wanted: str, fallback: str = "value") -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:60]
        stem = name = name if name[:1].isalpha() else f"{fallback}_{name}".rstrip("_")
        number = 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def is_plain(name: str) -> bool:
    return bool(_PLAIN.fullmatch(name)) and not keyword.iskeyword(name)


def string(text: str) -> str:
    quoted = ascii(text).replace("#", "\\x23")  # `##[...]` is a command to a CI runner
    return quoted if '"' in text or "'" in text else f'"{quoted[1:-1]}"'


def dtype(name: str) -> str:
    return attribute("ms", "bool_" if name == "bool" else name)


def attribute(owner: str, path: str) -> str:
    """`layers.0.matmul` of `x` is `x.layers[0].matmul`."""
    for part in path.split("."):
        if re.fullmatch("0|[1-9][0-9]*", part):
            owner = f"{owner}[{part}]"
        elif is_plain(part.removeprefix("_")):
            owner = f"{owner}.{part}"
        else:
            owner = f"getattr({owner}, {string(part)})"
    return owner


def tuple_of(items: Iterable[str]) -> str:
    parts = [*items]
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def keywords(values: Mapping[str, Any]) -> list[str]:
    odd = {name: value for name, value in values.items() if not is_plain(name)}
    plain = [f"{name}={source(value)}" for name, value in values.items() if name not in odd]
    return [*plain, f"**{source(odd)}"] if odd else plain


def call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(arguments)})"


def source(value: Any, name_of: Callable[[Ref], str] = str) -> str:
    return expression_text(value, lambda leaf: _leaf_source(leaf, name_of))


def _leaf_source(value: Any, name_of: Callable[[Ref], str]) -> str:
    match value:
        case Ref():
            return name_of(value)
        case dict():
            items = (f"{source(key)}: {source(item, name_of)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        case DType(name):
            return dtype(name)
        case str():
            return string(value)
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case bool() | int() | float() | None:
            return repr(value)
    raise ExportError(f"a script has no way to write {type(value).__name__} values like this one")


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def folded(line: str) -> Iterator[str]:
    """A statement that is too long, broken inside its longest pair of brackets."""
    parts = _bracketed(line) if len(line) > WIDTH else None
    if parts is None:
        yield line
        return
    head, items, tail = parts
    margin = line[: len(line) - len(line.lstrip())]
    yield head
    row = ""
    for item in items:
        if row and len(f"{margin}    {row} {item}") > WIDTH:
            yield from folded(f"{margin}    {row}")
            row = ""
        row = f"{row} {item}".lstrip()
    yield from folded(f"{margin}    {row}")
    yield from folded(margin + tail) if len(tail) < WIDTH / 2 else [margin + tail]


def _bracketed(line: str) -> tuple[str, list[str], str] | None:
    pairs, depth, cuts = [], 0, list[int]()
    try:
        for token in tokenize.generate_tokens(io.StringIO(line).readline):
            sign = token.string if token.type == tokenize.OP else ""
            depth += (sign in ("(", "[", "{")) - (sign in (")", "]", "}"))
            if depth == 1 and sign in ("(", "[", "{", ","):
                cuts.append(token.end[1])
            elif depth == 0 and cuts:
                pairs.append([*cuts, token.start[1]])
                cuts = []
    except (tokenize.TokenError, SyntaxError):
        return None
    ends = max(pairs, key=lambda pair: pair[-1] - pair[0], default=[0, 0])
    items = [line[start:end].strip() for start, end in pairwise(ends)]
    return (line[: ends[0]], [*filter(None, items)], line[ends[-1] :]) if any(items) else None
