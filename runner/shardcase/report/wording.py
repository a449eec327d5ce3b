"""Problems, results and summaries in words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from shardcase.problem import Place, Problem
from shardcase.report.contents import Entry, Run, Tally, entry_of
from shardcase.report.escape import defused, visible, width
from shardcase.verdict.result import Outcome, Result
from shardcase.words import counted

_LONGEST_LINE = 4000
_WORD = re.compile(r" *(?:\[[^][]{0,50}\]|\([^()]{0,16}\)|(?<=\d) (?=[A-Z]|bytes)|[^ ])+")
_ANSI = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


@dataclass(frozen=True)
class Style:
    """What a terminal or a pipe can show."""

    columns: int = 160
    encoding: str = "utf-8"
    color: bool = False

    def paint(self, text: str, look: str = "") -> str:
        """Escapes the text. If colors are on, it also applies `look`, such as "red" or "bold"."""
        text = defused(visible(text, self.encoding))
        return f"\x1b[{_ANSI[look]}m{text}\x1b[0m" if self.color and look and text else text


PLAIN = Style()


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text) - most:,} more characters)"


def wrapped(text: str, style: Style, first: str, later: str, look: str = "") -> Iterator[str]:
    """Lines that fit the screen, after the prefixes `first` and `later`. Amounts stay whole."""
    line, prefix = "", first
    for word in _WORD.findall(visible(text, style.encoding)):
        if line and len(prefix) + width(line + word) > style.columns:
            yield prefix + style.paint(line, look)
            line, prefix, word = "", later, word.lstrip(" ")
        while len(prefix) + width(word) > style.columns and len(word) > 1:
            room = max(style.columns - len(prefix), 2)
            cut = room if word.isascii() else room // 2
            cut = word.rfind(".", cut // 2, cut) + 1 or cut  # a path breaks between its parts
            yield prefix + style.paint(word[:cut], look)
            prefix, word = later, word[cut:]
        line += word
    yield prefix + style.paint(line, look)


def problem_text(
    problem: Problem, style: Style = PLAIN, *, warning: bool = False, wrap: bool = False
) -> str:
    """Where and what, the source line with a caret, the fix, and MindSpore's own words.

    Sentences stay on one line, for `grep`, unless `wrap` is set.
    """

    def block(text: str, look: str = "", indent: str = "") -> Iterator[str]:
        for line in _lines(text):
            if wrap:
                indented = replace(style, columns=style.columns - 2)
                yield from wrapped(line, indented, indent, "  ", look)
            else:
                yield indent + style.paint(line, look)

    look = "yellow" if warning else "red"
    first, *rest = _lines(problem.message) or [""]
    place = f"{problem.place}  " if problem.place else ""
    label = "warning: " if warning else ""
    if wrap:
        lines = [*block(place + label + first)]
    else:
        lines = [style.paint(place, "bold") + style.paint(label, look) + style.paint(first)]
    lines += block("\n".join(rest), indent="  ")
    if problem.place and problem.place.text.strip():
        source, caret = _excerpt(problem.place, style)
        number = str(problem.place.line)
        lines.append(f"  {style.paint(f'{number} |', 'dim')} {source}")
        gutter = style.paint(" " * len(number) + " |", "dim")
        lines.append(f"  {gutter} {' ' * caret}{style.paint('^', look)}")
    lines += block(problem.fix, "cyan")
    lines += block("\n".join(problem.details), "dim")
    return "\n".join(f"  {line}" for line in lines)


def _lines(text: str) -> list[str]:
    lines = text.replace("\r\n", "\n").split("\n")
    return [shorten(line, _LONGEST_LINE) for line in lines if line.strip()]


def _excerpt(place: Place, style: Style) -> tuple[str, int]:
    """The part of the source line that fits the screen, and the column of the caret in it."""
    room = max(style.columns - len(f"    {place.line} | "), 24)
    text = place.text.rstrip("\r\n")
    split = max(place.column - 1, 0)
    # Character by character, since an escape or a Chinese character takes several columns.
    before = [visible(each, style.encoding) for each in text[max(split - room, 0) : split]]
    after = [visible(each, style.encoding) for each in text[split : split + room + 1]]
    wanted_after = min(sum(map(width, after)), room // 3)
    left = "".join(reversed(_fit(before[::-1], room - max(wanted_after, 1))))
    right = "".join(_fit(after, room - width(left)))
    return defused(left + right), width(defused(left))


def _fit(pieces: list[str], room: int) -> list[str]:
    if sum(map(width, pieces)) <= room:
        return pieces
    kept, used = [], len("...")
    for piece in pieces:
        used += width(piece)
        if used > room:
            break
        kept.append(piece)
    return [*kept, "..."]


def outcome_look(outcome: Outcome) -> str:
    return "green" if outcome is Outcome.PASSED else "yellow" if outcome.good else "red"


def result_text(result: Result, style: Style = PLAIN) -> str:
    return entry_text(entry_of(result, with_net=False), style)


def entry_text(entry: Entry, style: Style = PLAIN, *, warnings_above: int = 0) -> str:
    """`warnings_above` counts further warnings, which an earlier case has shown."""
    verdict = style.paint(entry.outcome.value.upper(), outcome_look(entry.outcome))
    notes = [shorten(" ".join(entry.reason.split()), 300)] if entry.reason else []
    if entry.refusal and entry.outcome is Outcome.PASSED:
        notes.append("refused, as expected")
    if entry.verified:
        notes.append("numerics verified")
    if entry.cached:
        notes.append("cached")
    if warnings_above:
        notes.append(f"{counted(warnings_above, 'warning')} as above")
    in_brackets = style.paint(f" ({', '.join(notes)})", "dim") if notes else ""
    lines = [f"{verdict} {style.paint(entry.id)}{in_brackets}"]
    if not entry.outcome.good:
        lines += (problem_text(problem, style) for problem in entry.problems)
    lines += (problem_text(warning, style, warning=True) for warning in entry.warnings)
    lines += (f"  {style.paint(f'note: {note}', 'dim')}" for note in entry.notes)
    for line in entry.log:
        lines += (f"  {style.paint(f'| {part}', 'dim')}" for part in _lines(line))
    return "\n".join(lines)


def problem_message(problem: Problem, *, with_place: bool = True) -> str:
    """A problem without its source line, and with nothing escaped: for scripts."""
    head = f"{problem.place}  " if problem.place and with_place else ""
    return "\n".join(filter(None, (head + problem.message, problem.fix, *problem.details)))


def entry_message(entry: Entry) -> str:
    return "\n".join(filter(None, (entry.reason, *map(problem_message, entry.problems))))


def summary(tally: Tally, run: Run, style: Style = PLAIN) -> str:
    """`2 passed, 1 failed in 0.84 s (1 cached; MindSpore 2.10.0)`"""
    parts = [
        style.paint(f"{tally.outcomes[outcome]} {outcome}", outcome_look(outcome))
        for outcome in Outcome
        if tally.outcomes[outcome]
    ]
    if not_run := tally.not_run(run):
        parts.append(style.paint(f"{not_run} not run", "red"))
    if tally.warnings:
        parts.append(style.paint(counted(tally.warnings, "warning"), "yellow"))
    notes = []
    if run.numerics or tally.verified:
        notes.append(f"{tally.verified} verified against one device")
    if tally.cached:
        notes.append(f"{tally.cached} cached")
    if run.partition:
        notes.append("partition {}/{}".format(*run.partition))
    if run.mindspore:
        notes.append(f"MindSpore {run.mindspore}")
    start = style.paint("interrupted: ", "red") if run.interrupted else ""
    duration = f" in {run.seconds:.2f} s" if run.seconds else ""
    in_brackets = style.paint(f" ({'; '.join(notes)})", "dim") if notes else ""
    return start + (", ".join(parts) or "no cases") + duration + in_brackets
