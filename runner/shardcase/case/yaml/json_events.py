"""JSON as a YAML parser's events, for the valid JSON that such a parser refuses or misreads."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from shardcase.case.yaml.decoding import Text

_START = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*(?=\{)")
_NOT_YAML = re.compile(
    r"\\u[dD][89a-fA-F]"  # half of a surrogate pair
    r"|[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]"
    r"|NaN|Infinity"
    r'|"[^"]{1000}|"\s*[\r\n]\s*:'  # YAML wants a key and its colon on one short line
)
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}]+')
_NUMBERS = {"NaN": ".nan", "Infinity": ".inf", "-Infinity": "-.inf"}
_SURROGATE = re.compile("[\ud800-\udfff]")


def json_events(content: str) -> Iterator[Any] | None:
    """The events of JSON content. None if it is not JSON, or the faster YAML parser can read it."""
    start = _START.match(content)
    if start and _NOT_YAML.search(content) and is_json(content[start.end() :]):
        return _events(Text("", content), start.end())
    return None


def is_json(content: str) -> bool:
    try:
        json.loads(content)
    except (ValueError, RecursionError):
        return False
    return True


def _events(text: Text, start: int) -> Iterator[Any]:
    def mark(offset: int) -> Any:
        line, column = text.position(offset)
        return yaml.Mark("", offset, line, column, None, 0)

    yield yaml.DocumentStartEvent()
    for found in _TOKEN.finditer(text.content, start):
        token, marks = found[0], (mark(found.start()), mark(found.end()))
        if token in ("{", "["):
            opening = yaml.MappingStartEvent if token == "{" else yaml.SequenceStartEvent
            yield opening(None, None, True, *marks, flow_style=True)
        elif token in ("}", "]"):
            yield (yaml.MappingEndEvent if token == "}" else yaml.SequenceEndEvent)(*marks)
        elif token[0] != '"':
            yield yaml.ScalarEvent(None, None, (True, False), _NUMBERS.get(token, token), *marks)
        elif _SURROGATE.search(value := json.loads(token)):
            problem = "this text holds only one half of a surrogate pair"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=marks[0])
        else:
            yield yaml.ScalarEvent(None, None, (False, True), value, *marks, style='"')
