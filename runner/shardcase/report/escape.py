"""Escapes text from a case, so that it can't control a terminal or run a CI command."""

import re
import unicodedata
from collections.abc import Sequence

# GitHub's runner obeys `::name` after leading white space, and `##[name]` anywhere in a line.
# Azure's obeys `##vso[name]`.
_LEADING_COMMAND = re.compile(r"^([^\S\n]*)::", re.MULTILINE)
_INNER_COMMAND = re.compile(r"(##(?:vso)?)\[", re.IGNORECASE)


def visible(text: str, encoding: str = "utf-8") -> str:
    """One line, with escapes for control characters and for what `encoding` can't hold."""
    if not text.isprintable():
        text = "".join(map(_visible_character, text))
    if text.isascii():
        return text
    return text.encode(encoding, "backslashreplace").decode(encoding)


def visible_lines(text: str) -> str:
    """Like `visible`, but line breaks stay."""
    return "\n".join(map(visible, text.replace("\r\n", "\n").split("\n")))


def _visible_character(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode("ascii")


def defused(text: str) -> str:
    """Puts a backslash into anything that a CI runner would read as a command."""
    if "::" in text:
        text = _LEADING_COMMAND.sub(r"\1\\::", text)
    return _INNER_COMMAND.sub(r"\1\\[", text) if "##" in text else text


def safe(text: str) -> str:
    """One line that may be printed anywhere."""
    return defused(visible(text))


def width(text: str) -> int:
    """How many terminal columns visible text takes."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def column_widths(table: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(width, column)) for column in zip(*table, strict=True)]


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
