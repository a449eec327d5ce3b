"""Breaks the lines that an edit has made too long. What they say stays the same."""

import re

from shardcase.case.rewrite.budgets import MARK
from shardcase.case.yaml.writer import WIDTH
from shardcase.protocol.metrics import BUDGETS

_TOKEN = re.compile(
    r"""(?<![^\s\[{,])(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')"""  # quoted text
    r"|(?P<comment>\s+#.*)|(?P<sign>[\[\]{}]|, )"
)


def with_short_lines(content: str, old_content: str, newline: str) -> str:
    old_lines = set(old_content.split(newline))
    lines = content.split(newline)
    return newline.join(
        part for line in lines for part in ([line] if line in old_lines else _broken(line))
    )


def _broken(line: str) -> list[str]:
    """Breaks after commas, in the outermost brackets that it can."""
    commas, depth, end = [], 0, len(line)
    for token in _TOKEN.finditer(line):
        if token["comment"]:
            end = token.start()
        elif token["sign"] == ", ":
            commas.append((depth, token.end()))
        elif token["sign"]:
            depth += 1 if token["sign"] in "[{" else -1
    # Further in than every key of a block on this line.
    margin = " " * (len(line) - len(line.lstrip(" -")) + 2)
    parts, start = [], 0

    def fits(stop: int) -> bool:
        text = (margin if start else "") + line[start:stop].rstrip()
        gets_a_mark = MARK not in text and any(name in text for name in BUDGETS)
        return len(text) + (len(MARK) + 2) * gets_a_mark <= WIDTH

    while not fits(len(line) if MARK in line[end:] else end):
        places = [(level, at) for level, at in commas if at > start and fits(at)]
        if not places:
            break
        _, stop = min(places, key=lambda place: (place[0], -place[1]))
        parts.append((margin if start else "") + line[start:stop].rstrip())
        start = stop
    return [*parts, (margin if start else "") + line[start:]]
