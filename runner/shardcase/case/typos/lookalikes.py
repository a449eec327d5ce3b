"""Characters that an input method or a word processor puts in place of ASCII."""

import re
import unicodedata
from collections.abc import Container, Iterator
from typing import Any

from shardcase.problem import Finding

_QUOTES = {**dict.fromkeys("“”„「」『』", '"'), **dict.fromkeys("‘’", "'")}
_SPACES = dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000", " ")
_INVISIBLE = dict.fromkeys("\xad\u200b\u200e\u200f\u2060\ufeff", "")
_PLAIN = {
    **{chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)},
    **dict(zip("、。【】〔〕《》￥×÷−–—‐‑", ",.[][]<>$*/-----", strict=True)),
    "≥": ">=",
    "≤": "<=",
    "≠": "!=",
    "…": "...",
    **_QUOTES,
    **_SPACES,
    **_INVISIBLE,
}
ODD_SPACES = "".join([*_SPACES, *_INVISIBLE])
_TO_PLAIN = str.maketrans(_PLAIN)
_WIDE_WORD = re.compile("[０-９Ａ-Ｚａ-ｚ]{1,40}")
_MOST_NAMED = 4
_PROSE_KEYS = ("description", "reason", "skip", "xfail")
_SEPARATORS = set("，、：")
_IN_BACKTICKS = re.compile("`([^`]+)`")


def plain(text: str) -> str:
    """The text as it would be with ASCII in place of each lookalike."""
    return text.translate(_TO_PLAIN)


def lookalikes(text: str) -> list[str]:
    return [] if text.isascii() else [letter for letter in dict.fromkeys(text) if letter in _PLAIN]


def is_mistyped(text: str) -> bool:
    """Whether it has lookalikes and otherwise only ASCII, so that it is not Chinese text."""
    return not text.isascii() and plain(text).isascii()


def is_smart_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES


def words(text: str) -> list[str]:
    """The words that were meant, without the quotes around them or the commas between them."""
    return re.findall(r"""[^\s,;:"'\[\]]+""", plain(text))


def retype(text: str, intended: Container[str] = ()) -> str:
    """Advice that names the lookalikes of the text. It is empty if there are none."""
    found = [letter for letter in lookalikes(text) if letter not in intended]
    signs = [letter for letter in found if letter not in _QUOTES and not letter.isalnum()]
    steps = [_letter_fix(sign) for sign in signs[:_MOST_NAMED]]
    if any(letter.isalnum() for letter in found) and (word := _WIDE_WORD.search(text)):
        steps.append(f"replace the full-width `{word[0]}` with `{plain(word[0])}`")
    if quotes := [letter for letter in found if letter in _QUOTES]:
        shown = " and ".join(f"`{quote}`" for quote in quotes)
        noun = "quotes" if len(quotes) > 1 else "quote"
        steps.insert(0, f"replace the smart {noun} {shown} with `{_QUOTES[quotes[0]]}`")
    return ", and ".join(steps)


def retyping_fix(finding: Finding, written: str, data: dict[str, Any]) -> str:
    """Advice to retype the lookalikes in `written`. Without any, it is the finding's own fix."""
    suspects = " ".join([written, *_IN_BACKTICKS.findall(finding.message)])
    keys, fix = finding.keys, finding.fix
    is_prose = bool(keys) and keys[-1] in _PROSE_KEYS and not is_mistyped(written)
    if not lookalikes(suspects) or is_prose or re.search("replace the|invisible", fix):
        return fix
    intended: set[str] = set()
    for name in _chinese_names(data):
        suspects = suspects.replace(name, "")
        intended.update(set(name) - _SEPARATORS)
    advice = retype(suspects, intended)
    # In Chinese text a lookalike may be intended, so the other fix is shown too.
    return advice if is_mistyped(suspects) and advice else "; ".join(filter(None, [advice, fix]))


def _chinese_names(net: Any) -> Iterator[str]:
    """The names whose full-width punctuation is a part of real text."""
    for section in ("inputs", "params", "consts", "layers", "cells", "cases", "mesh"):
        entries = net.get(section) if isinstance(net, dict) else None
        for name, value in entries.items() if isinstance(entries, dict) else ():
            is_chinese = lookalikes(name) and not is_mistyped(name)
            if value is not None and is_chinese and name == name.strip():
                yield name
            if section == "cells":
                yield from _chinese_names(value)


def _letter_fix(letter: str) -> str:
    code = f"U+{ord(letter):04X}"
    if letter in _INVISIBLE:
        return f"remove the invisible character {code}"
    if letter in _SPACES:
        name = "full-width space" if letter == "\u3000" else unicodedata.name(letter).lower()
        return f"replace the {name} ({code}) with a plain space"
    kind = "full-width" if unicodedata.east_asian_width(letter) in "FW" else "typographic"
    return f"replace the {kind} `{letter}` with `{_PLAIN[letter]}`"
