"""Joins the reports of one run's partitions. Reports that don't make one run are refused."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from shardcase.report.contents import Report, ReportError, Run
from shardcase.report.escape import safe
from shardcase.report.notation import natural_order
from shardcase.words import counted, listed

Named = tuple[str, Report]
"""A report, and the name of its file."""

_MOST_LISTED = 8


def merge(reports: Sequence[Named]) -> Report:
    """Raises `ReportError`, with all that is wrong, unless the reports make one whole run."""
    faults = [*_differences(reports)] or [*_bad_partitions(reports)] or [*_doubled_cases(reports)]
    faults += _interruptions(reports)
    if faults:
        raise ReportError("\n  ".join(["these reports don't make one run:", *map(safe, faults)]))
    parts = [report for _, report in reports]
    cases = [entry for part in parts for entry in part.cases]
    if len(parts) > 1:
        cases.sort(key=lambda entry: natural_order(entry.id))
    first = parts[0].run
    run = replace(
        first,
        selected=sum(max(part.run.selected or 0, len(part.cases)) for part in parts),
        partition=None,
        selection=first.selection if first.partition or len(parts) == 1 else None,
        seconds=sum(part.run.seconds for part in parts),
    )
    return Report(run, cases, {file: text for part in parts for file, text in part.sources.items()})


def _partition_count(run: Run) -> str:
    return counted(run.partition[1], "partition") if run.partition else "no --partition"


def _options(run: Run) -> str:
    options = ["--numerics"] * run.numerics + ["--strict"] * run.strict
    return " ".join(options) or "neither --numerics nor --strict"


# What must be the same in all, how to read it, and what to do if it is not.
_SAME: tuple[tuple[str, Callable[[Run], str], str], ...] = (
    (
        "MindSpore versions",
        lambda run: run.mindspore or "none",
        "Merge each version on its own; `shardcase diff` compares them.",
    ),
    ("partition counts", _partition_count, "Give every job the same N in --partition I/N."),
    ("options", _options, "Give every job the same options."),
    (
        "cases",
        lambda run: f"selection {run.selection}" if run.partition else "",
        "Give every job the same commit, folder, paths, -k and --tag.",
    ),
)


def _differences(reports: Sequence[Named]) -> Iterator[str]:
    for what, read, fix in _SAME:
        names: dict[str, str] = {}
        for name, report in reports:
            if value := read(report.run):
                names.setdefault(value, name)
        if len(names) > 1:
            shown = _listed([f"{value} in {name}" for value, name in names.items()])
            yield f"they come from different {what}: {shown}. {fix}"


def _bad_partitions(reports: Sequence[Named]) -> Iterator[str]:
    files: dict[int, list[str]] = {}
    total = 0
    for name, report in reports:
        if report.run.partition:
            index, total = report.run.partition
            files.setdefault(index, []).append(name)
    if absent := total - len(files):
        missing = (f"{index}/{total}" for index in range(1, total + 1) if index not in files)
        shown = _listed(list(islice(missing, _MOST_LISTED)), absent)
        yield (
            f"partition {shown} is missing. Pass its report too, or run its job again."
            if absent == 1
            else f"partitions {shown} are missing. Pass their reports, or run their jobs again."
        )
    for index, names in sorted(files.items()):
        if len(names) > 1:
            yield f"partition {index}/{total} is doubled, in {_listed(names)}. Pass it once."


def _doubled_cases(reports: Sequence[Named]) -> Iterator[str]:
    files: dict[str, list[str]] = {}
    for name, report in reports:
        for entry in report.cases:
            files.setdefault(entry.id, []).append(name)
    doubled = [(id, names) for id, names in files.items() if len(names) > 1]
    if doubled:
        id, names = doubled[0]
        others = f" So are {len(doubled) - 1} more." if len(doubled) > 1 else ""
        yield f"case {id} is doubled, in {_listed(names)}.{others} Pass each report once."


def _interruptions(reports: Sequence[Named]) -> Iterator[str]:
    for name, report in reports:
        if report.run.interrupted:
            done = counted(len(report.cases), "case")
            yield f"the run of {name} was interrupted after {done}. Run it again."


def _listed(items: Sequence[str], total: int | None = None) -> str:
    shown = list(items[:_MOST_LISTED])
    if more := (total or len(items)) - len(shown):
        shown.append(f"{more} more")
    return listed(shown, most=len(shown))
