"""The Python API: load cases, run them, read their results. docs/api.md has examples."""

import os
from collections.abc import Iterable, Iterator, Sequence

from shardcase import case as loader  # which imports pydantic only when it is first used
from shardcase.case.case import Case, InvalidCase
from shardcase.case.named_code import NamedCode
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.problem import CaseNotFound, Place, Problem
from shardcase.protocol.plan import Collective, Plan
from shardcase.report.wording import result_text
from shardcase.run import Options, Session
from shardcase.run.partition import Partition
from shardcase.verdict.result import Outcome, Result

__all__ = [
    "Case",
    "CaseNotFound",
    "Collective",
    "InvalidCase",
    "Options",
    "Outcome",
    "Partition",
    "Place",
    "Plan",
    "Problem",
    "Result",
    "Session",
    "UnsupportedError",
    "load",
    "load_text",
    "result_text",
    "run",
]


def load(
    *paths: str | os.PathLike[str],
    keyword: str | None = None,
    tags: Sequence[str] = (),
    allow_import: bool = False,
    devices: int | None = None,
    args: Sequence[str] = (),
) -> Iterator[Case | InvalidCase]:
    """The cases of files, folders and case ids, read as they are needed and without MindSpore.

    `keyword` and `tags` select as `-k` and `--tag` do. A mistake in a file gives an InvalidCase;
    a path or id that does not exist raises CaseNotFound.

    With `allow_import`, a path may also name a MindFormers config, or a script. `devices` is their
    number of devices, and `args` is the script's command line.
    """
    named = NamedCode([os.fspath(path) for path in paths], devices, args, trusted=False)
    return loader.select(loader.load(paths, allow_import=allow_import, named=named), keyword, tags)


def load_text(
    text: str | bytes, file: str = "case.yaml", *, allow_import: bool = False
) -> list[Case | InvalidCase]:
    """The cases that `file` would hold if this were its text."""
    return loader.load_text(text, file, allow_import=allow_import)


def run(cases: Iterable[Case | InvalidCase], options: Options | None = None) -> list[Result]:
    """A result for each case, in their order. Raises UnsupportedError without a usable MindSpore.

    To get each result as it comes, or to keep the workers warm between runs, use a Session.
    """
    if isinstance(cases, str | os.PathLike):
        raise TypeError(f"run() takes cases, not a path: call run(load({os.fspath(cases)!r}))")
    with Session(options) as session:
        return list(session.run(cases))
