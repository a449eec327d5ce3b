"""The YAML parser's events, and its complaints in words that say what to change."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from shardcase.case import limits
from shardcase.case.problem import Problem
from shardcase.case.text import Text

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

TOO_DEEP = f"the nesting here is deeper than the limit of {limits.NESTING} levels"

_UNPRINTABLE = re.compile("[^\t\n\r -~\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_INDENTING_TAB = re.compile(r"^ *(\t)[ \t]*[^\s#]", re.MULTILINE)
_LOOKALIKES = {"：": ":", "，": ",", "【": "[", "】": "]", "｛": "{", "｝": "}", "\u3000": " "}
_HINTS = (
    (r"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"""\(+["'][^"']*["'][,)]""", "YAML tears this Python tuple apart: use square brackets"),
    (r"^```", "remove this Markdown fence"),
    (r"\bexpr: *[^\s\"'][^,}]*\[", 'inside {...}, quote an `expr` that indexes: `expr: "x[0]"`'),
    (r"[{,] *\*[.\w]*[.*]|^ *\*\S*:", 'quote a name that starts with `*`: `"*.w1"`'),
    (r"\$\{", "inside {...} or [...], write `$name`, or quote the text"),
    (r'"[^"]*\\[^"]*"', "put text with backslashes in single quotes"),
    (r"^[^{\[#]*: [^{\[\"'#]*: ", "quote text that holds `: `"),
)


def events(content: str) -> Iterator[Any]:
    return iter(_Parser(content).get_event, None)


def syntax_problems(error: Exception, text: Text) -> list[Problem]:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = _UNPRINTABLE.search(text.content)
        what = f"the character U+{ord(found[0]):04X}" if found else "a character"
        place = text.place_of_offset(found.start() if found else 0)
        return [Problem(f"YAML does not allow {what}", place, "remove it; is this a text file?")]
    mark, opened = error.problem_mark, error.context_mark
    line = text.line(mark.line)
    if _INDENTING_TAB.match(line) or line[mark.column : mark.column + 1] == "\t":
        return _tab_problems(text) or [
            Problem("YAML allows no tab here", text.place(mark.line, mark.column), "use spaces")
        ]
    context, cause = error.context or "", error.problem or ""
    if "nesting" in cause:  # libyaml looks ahead, and so meets its own limit before ours
        return [Problem(TOO_DEEP, text.place(mark.line, mark.column), "flatten it")]
    fix = "check the indentation, brackets and quotes here and on the line above"
    if opened is not None and ("flow" in context or "quoted" in context) and "node" not in context:
        closer = "quote" if "quoted" in context else "`}`" if "mapping" in context else "`]`"
        fix = f"look for a missing comma or {closer}"
        if opened.line != mark.line:
            cause += f" by line {mark.line + 1}"
            mark = opened
    elif opened is not None and "simple key" in context:
        mark, fix = opened, "write `key: value`, with a space after the colon"
    elif "mapping values" in cause and mark.line and _lookalike(text.line(mark.line - 1)):
        # The line above has no real `: `, so it was read as the start of this line's key.
        place = text.place(mark.line - 1, 0)
        return [Problem("this line is not `key: value`", place, _lookalike(place.text))]
    fix = hint(text.line(mark.line)) or fix
    return [Problem(f"this is not valid YAML: {cause}", text.place(mark.line, mark.column), fix)]


def hint(line: str) -> str:
    """The usual reason why YAML reads such a line in another way than it was meant."""
    code = line.split(" #")[0][:1000]
    return _lookalike(line) or next((fix for sign, fix in _HINTS if re.search(sign, code)), "")


def _lookalike(line: str) -> str:
    code = line.split("#")[0]
    if code.lstrip(" ").startswith("description: "):  # prose may hold any character
        return ""
    for wide, plain in _LOOKALIKES.items():
        if wide in code:
            return f"replace the full-width `{wide}` with `{plain}`"
    return "replace the no-break space (U+00A0) with a space" if "\xa0" in code else ""


def _tab_problems(text: Text) -> list[Problem]:
    tabs = zip(_INDENTING_TAB.finditer(text.content), range(20), strict=False)
    return [
        Problem("a tab indents this line", text.place_of_offset(tab.start(1)), "indent with spaces")
        for tab, _ in tabs
    ]
