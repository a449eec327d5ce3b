"""The YAML parser's events, and its errors in words that say what to change."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TypeAlias

import yaml

from shardcase.case import limits
from shardcase.case.typos.lookalikes import ODD_SPACES, is_mistyped, lookalikes, plain, retype
from shardcase.case.yaml.decoding import Text
from shardcase.case.yaml.json_events import json_events
from shardcase.problem import Problem

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_Trial: TypeAlias = tuple[int, str, int, str]
"""The number of a line, its new text, the column of the change, and the change as advice."""

TOO_DEEP = f"the nesting here is deeper than the limit of {limits.NESTING} levels"
NOT_AN_INDENT = "only plain spaces indent a line, so YAML reads this as a part of the key"

_UNPRINTABLE = re.compile("[^\t\n\r -~\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_INDENTING_TAB = re.compile(r"^ *(\t)[ \t]*[^\s#]", re.MULTILINE)
_ODD_INDENT = re.compile(rf" *([{ODD_SPACES}])[\s{ODD_SPACES}]*(- |[^\s:]+:(\s|$))")
_COMMENT_OR_QUOTED = re.compile(r"""(^|\s)#.*|"[^"]*"|'[^']*'""")
_PROSE = re.compile(r"\b(description|reason|skip|xfail|error): +[^\s{].*")
_MOST_TRIALS = 40
_HINTS = (
    (r"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"""\(+["'][^"']*["'][,)]""", "YAML tears this Python tuple apart: use square brackets"),
    (r"^```", "remove this Markdown fence"),
    (r"\bexpr: *[^\s\"'][^,}]*\[", 'inside {...}, quote an `expr` that indexes: `expr: "x[0]"`'),
    (r"[{,] *\*[.\w]*[.*]|^ *\*\S*:", 'quote a name that starts with `*`: `"*.w1"`'),
    (r"\$\{", "inside {...} or [...], write `$name`, or quote the text"),
    (r"\\u[dD][89a-fA-F]", "write the character itself in place of its `\\u` escapes"),
    (r'"[^"]*\\[^"]*"', "put text with backslashes in single quotes"),
    (r"^[^{\[#]*: [^{\[\"'#]*: ", "quote text that holds `: `"),
)


def events(content: str) -> Iterator[Any]:
    return json_events(content) or iter(_Parser(content).get_event, None)


def syntax_problems(error: Exception, text: Text, part: str) -> list[Problem]:
    """`part` is what was parsed: the whole text, or one document on its own lines."""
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
    parsed = Text(text.file, part)
    for number in range(max(mark.line - 3, 0), mark.line + 1):
        if (above := parsed.line(number)).lstrip().startswith(("//", "/*")):
            place = text.place(number, above.index("/"))
            return [Problem("YAML and JSON have no such comment", place, "start it with `#`")]
    for number in range(max(mark.line - _MOST_TRIALS, 0), mark.line + 1):
        if odd := _ODD_INDENT.match(parsed.line(number)):
            return [Problem(NOT_AN_INDENT, text.place(number, odd.start(1)), retype(odd[1]))]
    if tried := _cause_by_trial(error, text, parsed):
        return [tried]
    fix = "check the indentation, brackets and quotes here and on the line above"
    if opened is not None and ("flow" in context or "quoted" in context) and "node" not in context:
        closer = "quote" if "quoted" in context else "`}`" if "mapping" in context else "`]`"
        fix = f"look for a missing comma or {closer}"
        if opened.line != mark.line:
            cause += f" by line {mark.line + 1}"
            mark = opened
    elif opened is not None and "simple key" in context:
        mark, fix = opened, "write `key: value`, with a space after the colon"
    elif "mapping values" in cause and mark.line and _lookalike_fix(text.line(mark.line - 1)):
        # The line above has no real `: `, so it was read as the start of this line's key.
        place = text.place(mark.line - 1, 0)
        return [Problem("this line is not `key: value`", place, _lookalike_fix(place.text))]
    fix = hint(text.line(mark.line)) or fix
    return [Problem(f"this is not valid YAML: {cause}", text.place(mark.line, mark.column), fix)]


def hint(line: str) -> str:
    """Advice for a line that has a common YAML mistake. It is empty for other lines."""
    code = line.split(" #")[0][:1000]
    return _lookalike_fix(line) or next((fix for sign, fix in _HINTS if re.search(sign, code)), "")


def _lookalike_fix(line: str) -> str:
    code = _PROSE.sub("", _COMMENT_OR_QUOTED.sub("", line[:1000]))
    return retype(code) if is_mistyped(code) else ""


def _cause_by_trial(error: yaml.MarkedYAMLError, text: Text, part: Text) -> Problem | None:
    """Finds the cause of an error: changes one line at a time, until the parser gets past it."""
    assert error.problem_mark is not None
    last = error.problem_mark.line
    trials = chain(_retyped_lines(part, last), _reindented_lines(part, last))
    affordable = min(_MOST_TRIALS, limits.FILE_BYTES // 4 // (len(part.content) + 1))
    for number, changed, column, fix in islice(trials, affordable):
        start = part.offset(number, 0)
        end = start + len(part.line(number))
        if _parses_beyond(part.content[:start] + changed + part.content[end:], last):
            message = f"this is not valid YAML: {error.problem}"
            return Problem(message, text.place(number, column), fix)
    return None


def _retyped_lines(part: Text, last: int) -> Iterator[_Trial]:
    for number in range(last, max(last - _MOST_TRIALS, -1), -1):
        line = part.line(number)
        found = [c for c in lookalikes(line.split(" #")[0]) if plain(c) in " \"',:[]{}-#"]
        # A quote needs its partner, and a line may have several mistakes.
        singles = [letter for letter in found if plain(letter) not in ("'", '"')]
        quotes = "".join(letter for letter in found if letter not in singles)
        for letters in filter(None, dict.fromkeys([*singles, quotes, "".join(found)])):
            table = {ord(c): plain(c) + " " * (plain(c) in (":", ",")) for c in letters}
            column = min(map(line.index, letters))
            if plain(line[column]) in (":", " ") and ": " not in line[:column]:
                column = len(line) - len(line.lstrip(" "))  # the whole line is not `key: value`
            yield number, line.translate(table), column, retype(letters)


def _reindented_lines(part: Text, last: int) -> Iterator[_Trial]:
    """Other indents for the last two lines: the parser may fail one line below the wrong one."""
    numbers = range(last, max(last - _MOST_TRIALS, -1), -1)
    indents = {
        number: len(line) - len(line.lstrip(" "))
        for number in numbers
        if (line := part.line(number)).strip() and not line.lstrip().startswith("#")
    }
    for number, indent in islice(indents.items(), 2):
        line = part.line(number)
        for other in dict.fromkeys([*indents.values(), indent + 2]):
            if other != indent and re.match(r" *(- |[^\s:]+:(\s|$))", line):
                fix = "check the indentation: this line does not line up with those around it"
                yield number, " " * other + line[indent:], indent, fix


def _parses_beyond(content: str, line: int) -> bool:
    """Whether the parser accepts the content, or stops at another mistake further down."""
    depth = 0
    try:
        for event in events(content):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.NESTING:
                return False
    except yaml.MarkedYAMLError as error:
        is_block = "block" in (error.context or "block")
        mark = error.problem_mark if is_block else error.context_mark
        return mark is not None and mark.line > line + is_block
    except yaml.YAMLError:
        return False
    return True


def _tab_problems(text: Text) -> list[Problem]:
    tabs = zip(_INDENTING_TAB.finditer(text.content), range(20), strict=False)
    return [
        Problem("a tab indents this line", text.place_of_offset(tab.start(1)), "indent with spaces")
        for tab, _ in tabs
    ]
