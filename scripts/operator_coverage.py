"""Lists the operators that MindSpore's parallel compiler knows and the case library lacks.

With `--report`, it also counts the operators whose numbers a run has verified.
"""

import json
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import click

from shardcase.api import Case, CaseNotFound, load

LIBRARY = Path(__file__).resolve().parents[1] / "cases" / "operators"


@dataclass
class Coverage:
    """Operators, by the kinds of case that they have."""

    split: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    forward: set[str] = field(default_factory=set)
    backward: set[str] = field(default_factory=set)


def rules_in_source(folder: Path) -> set[str]:
    """The compiler finds the sharding rule of an operator X under the name `XInfo`."""
    registration = re.compile(rb"^REGISTER2?\((\w+)Info[,)]", re.MULTILINE)
    return _names(registration, (file.read_bytes() for file in folder.rglob("*.cc")))


def rules_in_wheel() -> set[str]:
    """A stripped library still names each rule's class in its type information.

    A rule that is registered under another name than its class's leaves that name as a string.
    """
    import mindspore

    code = (Path(mindspore.__file__).parent / "lib" / "libmindspore_frontend.so").read_bytes()
    classes = re.compile(rb"N9mindspore8parallel\d+(\w+)InfoE\0")
    strings = re.compile(rb"\0([A-Z]\w+)Info(?=\0)")
    return _names(classes, [code]) | _names(strings, [code])


def _names(pattern: re.Pattern[bytes], texts: Iterable[bytes]) -> set[str]:
    return {name.decode() for text in texts for name in pattern.findall(text)}


def operators_among(rules: set[str]) -> set[str]:
    """Leaves out base classes and fall-backs, such as BatchParallel, which no layer can name."""
    from shardcase.engine.subjects.layers.catalog import operators

    return rules & set(operators())


def coverage(cases: Iterable[Case], verified: set[str]) -> Coverage:
    """A case counts for the operator that its file is named for, if it has such a layer."""
    found = Coverage()
    for case in cases:
        name = Path(case.file).stem
        if not any(layer.target == name for layer in case.program.main.layers.values()):
            continue
        if case.expect.errors:
            found.refused.add(name)
        elif any(plan.strategies or plan.slices or plan.collectives for plan in case.expect.plans):
            found.split.add(name)
        if _from_file_name(case.id) in verified:
            (found.forward if case.program.step == "forward" else found.backward).add(name)
    return found


def verified_in(report: Path) -> set[str]:
    try:
        return {
            _from_file_name(entry["id"])
            for entry in json.loads(report.read_bytes())["cases"]
            if entry["outcome"] == "passed" and (entry.get("numerics") or {}).get("verified")
        }
    except (ValueError, KeyError, TypeError) as error:
        raise click.UsageError(f"{report} is no report of `shardcase run --json`") from error


def _from_file_name(case_id: str) -> str:
    """Ids start with a path that depends on the folder in which the run started."""
    return case_id.rpartition("/")[2]


def _read(library: Path) -> list[Case]:
    try:
        cases = list(load(library))
    except CaseNotFound as error:
        raise click.UsageError(str(error)) from error
    if invalid := [case.id for case in cases if not isinstance(case, Case)]:
        raise click.ClickException(f"{invalid[0]} is invalid; `shardcase check` says why")
    return [case for case in cases if isinstance(case, Case)]


def _show(title: str, names: set[str], *, listed: bool = False) -> None:
    click.echo(f"{title}: {len(names)}")
    if listed and names:
        click.echo(textwrap.indent(textwrap.fill(" ".join(sorted(names)), 98), "  "))


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("source", required=False, type=_FOLDER)
@click.option("--library", type=_FOLDER, default=LIBRARY, help="Default: cases/operators.")
@click.option(
    "--report",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="What `shardcase run --json` wrote for the library.",
)
def main(source: Path | None, library: Path, report: Path | None) -> None:
    found = coverage(_read(library), verified_in(report) if report else set())
    rules = rules_in_source(source) if source else rules_in_wheel()
    if not rules:
        where = source or "the installed MindSpore"
        raise click.UsageError(f"no sharding rule in {where}; give MindSpore's `ops_info` folder")
    known = operators_among(rules)
    _show("Known to the parallel compiler", known)
    _show("With a split case", known & found.split)
    _show("With a refused case", known & found.refused)
    if report:
        _show("Verified forward", known & found.forward)
        _show("Verified forward and backward", known & found.forward & found.backward)
        _show("Not verified", (known & found.split) - found.forward, listed=True)
    _show("Without a case", known - found.split, listed=True)


if __name__ == "__main__":
    main()
