"""The lines of the user's Python code, as plans and messages name them."""

import re
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shardcase.engine.errors import code_folders

# A dump ends a place with `/code/`, and an exception with the code on the next line.
_PLACE = re.compile(r"In file (.*?):(\d+)(~\d+)?(?:, (\d+)~(\d+))?[/\n](.*)")
_BLOCK = re.compile(r"\s*(?:@|(?:def|for|while|if|elif|class|with)\b)")

copies: list[str] = []
"""Folders in which the user's files appear again, each under its whole path."""


@dataclass(frozen=True)
class CallSite:
    file: str
    line: int
    code: str = ""
    """The call itself, if it stands on one line."""

    def __str__(self) -> str:
        return f"{original(self.file)}:{self.line}"


def call_sites(text: str) -> list[CallSite]:
    """The calls in one of MindSpore's tracebacks, from the outermost inwards."""
    return [
        CallSite(file, int(line), "" if to or not start else code[int(start) : int(end)])
        for file, line, to, start, end, code in _PLACE.findall(text)
        if not (to and _BLOCK.match(code))
    ]


def innermost_own(sites: Iterable[CallSite]) -> CallSite | None:
    return next((site for site in reversed(list(sites)) if is_users(site.file)), None)


def calling_line() -> CallSite | None:
    """The innermost line of the user's code that is running."""
    stack = traceback.walk_stack(sys._getframe())
    own = (CallSite(f.f_code.co_filename, n) for f, n in stack if is_users(f.f_code.co_filename))
    return next(own, None)


@cache
def is_users(file: str) -> bool:
    return code_folders().owner(file) == "imported"


def original(text: str) -> str:
    """The text with the user's own paths in place of those of their copies."""
    for folder in copies:
        text = text.replace(f"{folder}/", "/")
    return text


def short(site: CallSite, folder: str) -> str:
    """Such as `train.py:31`. It is relative to the case's folder, or else to Python's path."""
    return f"{_short_file(site.file, folder)}:{site.line}"


@cache
def _short_file(file: str, folder: str) -> str:
    path = Path(original(file))
    searched = sorted(map(original, sys.path), key=len, reverse=True)
    if "site-packages" not in path.parts:
        searched.insert(0, folder)
    start = next((start for start in searched if start and path.is_relative_to(start)), path.parent)
    return str(path.relative_to(start))
