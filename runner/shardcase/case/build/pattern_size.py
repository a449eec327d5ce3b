"""How large an `error` pattern is once it is compiled, worked out without compiling it."""

import math
import re
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

from shardcase.case import limits

# Python has no public way to get the tree of a pattern.
_parser: Any = import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")

_READ_DIFFERENTLY = re.compile(r"\[:|\(\?[a-zA-Z]*x")
"""`regex`, which does the search, knows POSIX classes and allows spaces in a verbose count."""


@lru_cache(maxsize=256)
def pattern_size(pattern: str) -> int:
    """Counts a pattern's parts, with each repeat written out. Raises ValueError if it is wrong."""
    if len(pattern) > limits.PATTERN_LENGTH:
        raise ValueError(f"is longer than the limit of {limits.PATTERN_LENGTH:,} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            size = _size(_parser.parse(pattern), 0)
            if _READ_DIFFERENTLY.search(pattern):
                size = max(size, _size_if_all_were_nested(pattern))
            if size <= limits.PATTERN_PARTS:
                re.compile(pattern)
    except RecursionError:
        raise ValueError(f"is nested deeper than the limit of {limits.NESTING} levels") from None
    except (re.error, OverflowError, ValueError) as error:
        raise ValueError(f"is not a valid regular expression: {error}") from None
    return size


def _size(tree: Any, depth: int) -> int:
    if depth > limits.NESTING:
        raise RecursionError
    total = 0
    for operation, operands in tree:
        inner = sum(_size(part, depth + 1) for part in _subtrees(operands))
        if operation.name.endswith("_REPEAT"):
            inner *= operands[0] + 1  # the copies that must match, and one for the loop
        elif operation.name == "IN":  # a range is compiled character by character
            spans = [ends[1] - ends[0] for kind, ends in operands if kind.name == "RANGE"]
            inner = len(operands) + sum(min(span, 0xFFFF) // 50 for span in spans)
        total += 1 + inner
    return total


def _subtrees(operands: Any) -> Iterator[Any]:
    if isinstance(operands, _parser.SubPattern):
        yield operands
    elif isinstance(operands, tuple | list):
        for operand in operands:
            yield from _subtrees(operand)


def _size_if_all_were_nested(pattern: str) -> int:
    bare = re.sub(r"\s|#.*\n", "", pattern)
    counts = max((re.findall(r"\{([0-9]{1,12})", text) for text in (pattern, bare)), key=len)
    loops = min(bare.count(")+"), limits.NESTING)
    return len(pattern) * math.prod(int(count) + 1 for count in counts) << loops
