"""What an unquoted scalar means: YAML 1.2's core schema, and what people paste from Python."""

import re
from functools import lru_cache
from typing import Any

from shardcase.case import limits
from shardcase.case.typos.lookalikes import plain

_BOOLEAN_WORDS = frozenset(["yes", "no", "on", "off", "y", "n", "true", "false"])
_SWITCH_WORDS = _BOOLEAN_WORDS.union(["0", "1", "0.0", "1.0", "null", "none", "~", "是", "否"])
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL", "None"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys([".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"], float("inf")),
    **dict.fromkeys(["-.inf", "-.Inf", "-.INF"], float("-inf")),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], float("nan")),
}
_INTEGER = re.compile(r"[-+]?[0-9]+(_[0-9]{3})*")
_BASED_INTEGER = re.compile(r"0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TUPLE_TOKEN = re.compile(r"""[()\[\],]|"[^"]*"|'[^']*'|[^()\[\],\s][^()\[\],]*""")


class NumberTooLarge(ValueError):
    pass


@lru_cache(maxsize=4096)
def resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return _integer(text, 10)
    if _BASED_INTEGER.fullmatch(text):
        return _integer(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text


def is_boolean_word(value: Any) -> bool:
    """Whether it is text that YAML 1.1, or a person, takes for true or false."""
    return isinstance(value, str) and value.lower() in _BOOLEAN_WORDS


def reads_as_boolean(text: str) -> bool:
    """Whether the text only says on or off, such as `no` or `0`, and so can't be a reason."""
    return plain(text).strip().strip("\"'").lower() in _SWITCH_WORDS


def _integer(text: str, base: int) -> int:
    if len(text) > 100 or abs(number := int(text, base)) > limits.INTEGER:
        raise NumberTooLarge
    return number


def python_tuple(text: str) -> list[Any] | None:
    """`((2, 4), (4,))` as nested lists. None for other text, such as `($a + 1) * 2`."""
    if "," not in text and text != "()":
        return None
    opened: list[list[Any]] = [[]]
    after_value = False
    for token in _TUPLE_TOKEN.findall(text):
        if token == ",":
            if not after_value or len(opened) == 1:
                return None
            after_value = False
        elif token in ")]":
            if len(opened) == 1:
                return None
            finished = opened.pop()
            opened[-1].append(finished)
            after_value = True
        elif after_value or len(opened) > limits.NESTING:
            return None
        elif token in "([":
            opened.append([])
        else:
            opened[-1].append(token[1:-1] if token[0] in "'\"" else resolve(token.strip()))
            after_value = True
    return opened[0][0] if len(opened) == 1 else None
