"""The HTML report: one file that holds its style, its script and the results as JSON.

The script shows one case at a time, and parses a case's details only when it is opened.
"""

import base64
import hashlib
import json
import zlib
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2

from shardcase.problem import Problem
from shardcase.report.contents import Entry, Report, Tally
from shardcase.report.escape import visible, visible_lines
from shardcase.report.explanation.estimates import estimate_lines
from shardcase.report.explanation.grid import Grid
from shardcase.report.page_plans import plans_of
from shardcase.report.wording import entry_text, shorten, summary
from shardcase.verdict.result import Outcome

_CHUNK = 100
_MOST_UNCOMPRESSED = 100_000
_MOST_WITHOUT_SCRIPT = 200
_LONGEST_TEXT = 20_000
_SCRIPTS = ("elements.js", "graph.js", "net.js", "memory.js", "plan.js", "page.js")


def html_text(report: Report) -> str:
    grids = _Grids()
    shardings = _Shardings(grids)
    tally = Tally()
    rows: list[dict[str, Any]] = []
    chunks: list[str] = []
    not_good: list[str] = []
    entries = iter(report.cases)
    while chunk := list(islice(entries, _CHUNK)):
        for entry in chunk:
            tally.add(entry)
            rows.append(_row(entry))
            if not entry.outcome.good and len(not_good) < _MOST_WITHOUT_SCRIPT:
                not_good.append(shorten(entry_text(entry), _LONGEST_TEXT))
        details = [{**_details(entry), "sharding": shardings.number(entry)} for entry in chunk]
        chunks.append(_embedded(details, grids))
    index = {
        "outcomes": {outcome.value: outcome.good for outcome in Outcome},
        "chunkSize": _CHUNK,
        "cases": rows,
    }
    sources = {visible(file): _source_lines(text) for file, text in sorted(report.sources.items())}
    assets = files(__package__) / "assets"
    environment = jinja2.Environment(autoescape=True, keep_trailing_newline=True)
    template = environment.from_string((assets / "page.html").read_text("utf-8"))
    return template.render(
        summary=summary(tally, report.run),
        good=tally.good and not report.run.interrupted and not tally.not_run(report.run),
        not_good=not_good,
        index=_embedded(index, grids),
        chunks=chunks,
        shardings=shardings.chunks(),
        sources=_embedded(sources, grids),
        grids=_embedded([{**vars(grid), "corner": grid.corner} for grid in grids], grids),
        style=(assets / "page.css").read_text("utf-8"),
        scripts=[(assets / name).read_text("utf-8") for name in _SCRIPTS],
    )


class _Grids(dict[Grid, int]):
    """Most cases of a run have the same few grids, so they refer to them by number."""

    def encode(self, value: object) -> object:
        return self.setdefault(value, len(self)) if isinstance(value, Grid) else vars(value)


class _Shardings:
    """The explanations of the plans. They are large, so cases with equal plans share one."""

    def __init__(self, grids: _Grids) -> None:
        self._grids = grids
        self._numbers: dict[bytes, int] = {}
        self._texts: list[str] = []

    def number(self, entry: Entry) -> int:
        shown = entry.net, entry.plans, entry.fit
        key = hashlib.sha256(json.dumps(shown, default=vars).encode()).digest()
        if key not in self._numbers:
            self._numbers[key] = len(self._texts)
            self._texts.append(_embedded(plans_of(entry), self._grids))
        return self._numbers[key]

    def chunks(self) -> list[str]:
        """The explanations in groups, as JSON. All are compressed, but for a small first one."""
        starts = range(0, len(self._texts), _CHUNK)
        chunks = [f"[{','.join(self._texts[start : start + _CHUNK])}]" for start in starts]
        plain = 1 if chunks and len(chunks[0]) <= _MOST_UNCOMPRESSED else 0
        deflated = (zlib.compress(x.encode("utf-8", "backslashreplace")) for x in chunks[plain:])
        return [*chunks[:plain], *(f'"{base64.b64encode(each).decode()}"' for each in deflated)]


def _embedded(data: object, grids: _Grids) -> str:
    """JSON without `<`, which alone can end a script element or open a comment in it."""
    text = json.dumps(data, default=grids.encode, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c")


def _row(entry: Entry) -> dict[str, Any]:
    """What the page's list of cases shows of one case, and the words that find it."""
    messages = [problem.message for problem in (*entry.problems, *entry.warnings)]
    details = [line for problem in entry.problems for line in problem.details]
    cells = (entry.net.main, *entry.net.cells.values()) if entry.net else ()
    words = [
        *entry.tags,
        *(layer.target for cell in cells for layer in cell.layers.values()),
        *(name for plan in entry.plans for name in plan.replaced),
        *(layer.op for plan in entry.plans for layer in plan.layers.values()),
        *(collective.op for plan in entry.plans for collective in plan.communication),
        entry.description,
        entry.reason,
        *messages,
        *details,
    ]
    return {
        "id": visible(entry.id),
        "outcome": entry.outcome.value,
        "note": visible(next(filter(None, (*messages, entry.reason, entry.description)), "")[:160]),
        "warned": bool(entry.warnings),
        "words": visible(" ".join(" ".join(dict.fromkeys(words))[:_LONGEST_TEXT].lower().split())),
    }


def _details(entry: Entry) -> dict[str, Any]:
    problems = [_problem(each, "error") for each in entry.problems]
    if entry.refusal and entry.refusal not in entry.problems and entry.outcome.good:
        problems.append(_problem(entry.refusal, "expected"))
    return {
        "file": visible(entry.file),
        "description": _text(entry.description),
        "tags": [visible(tag) for tag in entry.tags],
        "reason": _text(entry.reason),
        "seconds": round(entry.seconds, 3),
        "cached": entry.cached,
        "verified": entry.verified,
        "notes": [_text(note) for note in entry.notes if note != entry.fit_note],
        "estimates": [_text(text) for _, text in estimate_lines(entry)],
        "problems": problems + [_problem(each, "warning") for each in entry.warnings],
        "log": _text("\n".join(entry.log)),
    }


def _problem(problem: Problem, level: str) -> dict[str, Any]:
    place = problem.place
    return {
        "level": level,
        "message": _text(problem.message),
        "fix": _text(problem.fix),
        "details": _text("\n".join(problem.details)),
        "place": place and {**vars(place), "file": visible(place.file), "text": _line(place.text)},
    }


def _text(text: str) -> str:
    return visible_lines(shorten(text, _LONGEST_TEXT))


def _source_lines(text: str) -> list[str]:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
    return list(map(_line, lines))


def _line(text: str) -> str:
    """Replaces each invisible character by one sign, so that a problem's column stays right."""
    text = shorten(text, _LONGEST_TEXT)
    if text.isprintable():
        return text
    return "".join(x if visible(x) == x else "\u2192" if x == "\t" else "\ufffd" for x in text)
