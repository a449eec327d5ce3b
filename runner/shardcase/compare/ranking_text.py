"""A comparison as one table, with the cases that have no plan grouped below it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from shardcase.case.case import Case
from shardcase.compare.row import Row, Standing
from shardcase.report.escape import column_widths, width
from shardcase.report.notation import duration, size
from shardcase.report.wording import Style, problem_text, wrapped
from shardcase.words import counted, listed

_FITS = {Standing.FITS: "yes", Standing.UNKNOWN: "unknown", Standing.TOO_LARGE: "no"}
_LOOKS = {Standing.FITS: "green", Standing.UNKNOWN: "yellow", Standing.TOO_LARGE: ""}
_MARK = "~"
_CUT_SHORT = "The comparison was cut short, so this is only a part of it."


def ranking_as_text(rows: Sequence[Row], style: Style, is_complete: bool = True) -> str:
    names = _short_names([row.result.id for row in rows])
    compiled = [row for row in rows if row.compiled]
    warnings = dict.fromkeys(warning for row in compiled for warning in row.result.warnings)
    blocks = [
        _table(compiled, names, style) if compiled else (),
        _paragraphs(_notes(compiled, names), style, "dim"),
        *_without_plans([row for row in rows if not row.compiled], names, style),
        (problem_text(warning, style, warning=True) for warning in warnings),
        _paragraphs(_conclusion(rows, names) if is_complete else [_CUT_SHORT], style),
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def _short_names(ids: Sequence[str]) -> dict[str, str]:
    """Without the file's name, if all cases are from one file."""
    file = re.match(r".*?(::|(?=\[))", ids[0])
    is_shared = file and len(ids) > 1 and all(each.startswith(ids[0][: file.end()]) for each in ids)
    names = {each: each[file.end() :] if file and is_shared else each for each in ids}
    return names if all(names.values()) else {each: each for each in ids}


def _table(rows: Sequence[Row], names: dict[str, str], style: Style) -> Iterator[str]:
    unit = "tokens" if any(row.batch.tokens for row in rows) else "samples"
    head = ["case", "devices", "fits", "headroom", "peak", "rank", "step (estimate)"]
    table = [[*head, f"{unit}/s", "sent"], *(_cells(row, names, unit) for row in rows)]
    if not any(row.a_second(row.batch.samples) for row in rows):
        table = [[*cells[:-2], cells[-1]] for cells in table]
    widths = column_widths(table)
    for cells, look in zip(table, ["dim", *(_LOOKS[row.standing] for row in rows)], strict=True):
        gaps = [" " * (room - width(cell)) for cell, room in zip(cells, widths, strict=True)]
        padded = [cells[0] + gaps[0], *map(str.__add__, gaps[1:], cells[1:])]
        yield style.paint("  ".join(padded), look)


def _cells(row: Row, names: dict[str, str], unit: str) -> list[str]:
    assert isinstance(row.result.case, Case)
    fit, mark = row.fit, _MARK if row.extrapolated else ""
    rate = row.a_second(getattr(row.batch, unit))
    headroom = peak = "?"
    if fit:
        peak = (">= " if fit.why_unknown else "") + mark + size(fit.peak)
    if row.headroom is not None:
        headroom = f"{mark}{'-' if row.headroom < 0 else ''}{size(abs(row.headroom))}"
    return [
        names[row.result.id],
        str(row.result.case.program.device_num),
        mark + _FITS[row.standing],
        headroom,
        peak,
        str(fit.rank) if fit else "?",
        "?" if row.seconds is None else mark + duration(row.seconds),
        "?" if rate is None else f"{mark}{_rounded(rate)}",
        "?" if row.sent is None else mark + size(row.sent),
    ]


def _rounded(number: float) -> str:
    """To three digits, since it is an estimate."""
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:.3g}"


def _notes(rows: Sequence[Row], names: dict[str, str]) -> Iterator[str]:
    if any(row.extrapolated for row in rows):
        yield f"{_MARK} extrapolated from shallow compiles; `--in-full all` compiles every case."
    if close := [names[row.result.id] for row in rows if row.too_close]:
        yield f"For {listed(close)}, the error of the extrapolation may be more than the headroom."
    if machines := sorted({row.time.hardware for row in rows if row.time and row.time.hardware}):
        yield (
            f"Peak and step time are estimates for the hardware {listed(machines)}. The peak is"
            " without fragments, so leave headroom. `sent` is the most that a rank sends in a step."
        )
    if any(row.time and row.time.even_load for row in rows):
        yield "Where experts exchange tokens, the step time assumes an even load."
    if any(row.fit and row.fit.fits and row.fit.why_unknown for row in rows):
        yield "Beside a peak with `>=`, the headroom is that of the worst case."
    unknown: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        name = names[row.result.id]
        if not (row.fit or row.time):
            unknown["Peak and step time are", "PyNative mode has no graph to read"] += [name]
        elif not row.fit:
            unknown["The device's memory is", "set `hardware` or `expect.max_memory`"] += [name]
        elif row.fit.why_unknown:
            unknown["The peak is", row.fit.why_unknown] += [name]
        if row.time and row.time.why_unknown:
            unknown["The step time is", row.time.why_unknown] += [name]
    for (what, why), cases in unknown.items():
        yield f"{what} unknown for {listed(cases)}: {why}."


def _without_plans(rows: Sequence[Row], names: dict[str, str], style: Style) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.standing, row.result.outcome, reason_of(row)].append(row)
    for (standing, outcome, reason), group in groups.items():
        word = "Refused" if standing is Standing.REFUSED else outcome.value.capitalize()
        cases = listed([names[row.result.id] for row in group], most=20)
        lines = list(wrapped(f"{word} ({len(group)}): {cases}", style, "", "  ", "red"))
        problems = group[0].result.problems
        if len({row.result.problems[:1] for row in group}) > 1:
            lines.append(style.paint("  For the first of them:", "dim"))
        lines += [problem_text(p, style) for p in problems[:3]] or [style.paint(f"  {reason}")]
        yield lines


def reason_of(row: Row) -> str:
    """Messages that differ only in their numbers have the same reason."""
    problems = row.result.problems
    return re.sub(r"(?<![\w.])\d+", "N", problems[0].message) if problems else row.result.reason


def _conclusion(rows: Sequence[Row], names: dict[str, str]) -> Iterator[str]:
    fitting = [row for row in rows if row.standing is Standing.FITS]
    if not fitting:
        is_unsure = any(row.standing in (Standing.UNKNOWN, Standing.NO_PLAN) for row in rows)
        yield "No case is known to fit." if is_unsure else "No case fits."
        return
    best = fitting[0]
    assert best.fit
    share = f"{size(best.fit.headroom)} of {size(best.fit.limit)} free"
    count = f"{len(fitting)} of {counted(len(rows), 'case')} {'fit' if fitting[1:] else 'fits'}."
    if best.seconds is None:
        yield f"{count} Without step times, none can be called the best."
        return
    how = " It is extrapolated, and was not compiled in full." if best.extrapolated else ""
    yield f"{count} Best by the estimate: {names[best.result.id]}, with {share}.{how}"
    most = max(fitting, key=lambda row: row.a_second(row.batch.tokens or row.batch.samples) or 0)
    if most.batch != best.batch and most.batch.samples and best.batch.samples:
        yield f"The batches differ: {names[most.result.id]} gets through the most data a second."


def _paragraphs(texts: Iterable[str], style: Style, look: str = "") -> Iterator[str]:
    return (line for text in texts for line in wrapped(text, style, "", "  ", look))
