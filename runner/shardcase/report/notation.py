"""Shapes, ranks, sizes and paths, written briefly."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

_Value = TypeVar("_Value", bound=Hashable)
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")
_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB")


def nested(value: object) -> str:
    """A shape, a strategy or a layout, as a case file writes it; `?` is a dynamic dimension."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(nested, value))}]"
    return "null" if value is None else "?" if value == -1 else str(value)


def size(number: int | None, *, exact: bool = False) -> str:
    if number is None:
        return "? bytes"
    if number < 1024:
        return f"{number} bytes"
    power = min((number.bit_length() - 1) // 10, len(_UNITS))
    whole, tenths = divmod((number * 10 + 1024**power // 2) // 1024**power, 10)
    short = f"{whole}{f'.{tenths}' if tenths else ''} {_UNITS[power - 1]}"
    return f"{number:,} bytes ({short})" if exact else short


def rounded(number: int, unit: str) -> str:
    """Such as `1.23 GFLOPs`."""
    power = min((len(str(number)) - 1) // 3, len(_PREFIXES) - 1)
    return f"{_three_digits(number / 1000**power)} {_PREFIXES[power]}{unit}"


def duration(seconds: float) -> str:
    unit, length = next((each for each in _TIME_UNITS if seconds >= each[1]), _TIME_UNITS[-1])
    return f"{_three_digits(seconds / length)} {unit}" if seconds else "0 s"


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def numbers(values: Sequence[int], most: int = 6) -> str:
    """The numbers in their order, written briefly: `0-7`, `0,8,..,1016` or `0-3,8-11`."""
    steps = {second - first for first, second in pairwise(values)}
    if len(values) > 4 and len(steps) == 1 and steps != {1}:
        return f"{values[0]},{values[1]},..,{values[-1]}"
    runs: list[list[int]] = []
    for value in values:
        if runs and runs[-1][1] + 1 == value:
            runs[-1][1] = value
        else:
            runs.append([value, value])
    parts = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return ",".join(parts if len(parts) <= most else [*parts[: most - 2], "..", parts[-1]])


def ranks(values: Sequence[int]) -> str:
    if not values:
        return "unknown ranks"
    text = f"rank{'s' * (len(values) > 1)} {numbers(values)}"
    return f"{text} ({len(values):,})" if ".." in text else text


def fold_paths(pairs: Iterable[tuple[str, _Value]]) -> list[tuple[str, _Value]]:
    """Copies of a repeated layer that have equal values become one: `blocks.{0-79}.up`."""
    items = [(tuple(path.split(".")), value) for path, value in pairs]
    depths = {depth for parts, _ in items for depth, part in enumerate(parts) if _is_copy(part)}
    for depth in sorted(depths, reverse=True):
        groups: dict[tuple[tuple[str, ...], tuple[str, ...] | None, _Value], list[int]] = {}
        for parts, value in items:
            if depth < len(parts) and _is_copy(parts[depth]):
                key = parts[:depth], parts[depth + 1 :], value
                groups.setdefault(key, []).append(int(parts[depth]))
            else:
                groups[parts, None, value] = []
        items = [
            (before if after is None else (*before, _copies(copies), *after), value)
            for (before, after, value), copies in groups.items()
        ]
    return [(".".join(parts), value) for parts, value in items]


def _is_copy(part: str) -> bool:
    return part.isascii() and part.isdigit() and len(part) < 10


def _copies(copies: Sequence[int]) -> str:
    text = numbers(sorted(set(copies)), most=len(copies))  # whole, so that a case can use the name
    return text if text.isdigit() else f"{{{text}}}"


def natural_order(text: str) -> list[tuple[str, int, str]]:
    """A sort key under which `mp=2` comes before `mp=16`."""
    pairs = re.findall(r"([^0-9]*)([0-9]*)", text)
    return [(word, len(digits), digits) for word, digits in pairs]
