"""The cases of one file."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shardcase.case.build.build_case import build_case
from shardcase.case.case import Case, InvalidCase
from shardcase.case.expand.casefile import CaseFile, Includes
from shardcase.case.expand.splitting import variants
from shardcase.case.expand.variants import Variant
from shardcase.case.findings import Unreadable
from shardcase.case.yaml.decoding import read_text
from shardcase.problem import CaseNotFound, Problem
from shardcase.words import closest


def cases_of(
    parsed: CaseFile, wanted: set[str] | None, includes: Includes, allow_import: bool
) -> Iterator[Case | InvalidCase]:
    """The cases with the `wanted` ids, or all. Raises Unreadable."""
    built = (
        build_case(variant, choice, case_id, allow_import)
        if wanted is None or _selects(wanted, variant, case_id)
        else None
        for variant, choice, case_id in _expand(parsed, includes)
    )
    return filter(None, parsed.work.limited(built, lambda: parsed.case_count, "cases"))


def includes_of(file: str) -> set[Path]:
    includes = Includes()
    with suppress(Unreadable):
        deque(variants(CaseFile(read_text(file)), includes), maxlen=0)
    return includes.paths


def check_ids(file: str, wanted: set[str], includes: Includes) -> None:
    missing, known = set(wanted), []
    try:
        for variant, _, case_id in _expand(CaseFile(read_text(file)), includes):
            known.append(case_id)
            if not (missing := missing - _selects(missing, variant, case_id)):
                return
    except Unreadable:
        return  # the file's problem is the result
    name = min(missing)
    close = closest(name[len(file) :], [case_id[len(file) :] for case_id in known[:5000]])
    fix = f"did you mean `{file}{close}`?" if close else f"`shardcase list {file}` shows its cases"
    raise CaseNotFound(f"there is no case `{name}`; {fix}")


def _selects(wanted: set[str], variant: Variant, case_id: str) -> set[str]:
    """The wanted ids that name this case. An id without `[...]` names the whole matrix."""
    if variant.abandoned and variant.name is None and variant.id == variant.file.text.file:
        return wanted
    if variant.abandoned:
        return {name for name in wanted if name.partition(f"{variant.id}[")[0] in ("", variant.id)}
    return wanted & {variant.id, case_id}


def _expand(file: CaseFile, includes: Includes) -> Iterator[tuple[Variant, tuple[int, ...], str]]:
    if not file.documents:
        fix = "write a case into it; `shardcase init` makes one to start from"
        raise Unreadable(Problem("the file is empty", file.text.place(0, 0), fix))
    for variant in variants(file, includes):
        seen: set[str] = set()
        for choice in [()] if variant.abandoned else variant.choices():
            # Matrix values that use vars can be equal. Their cases are then the same.
            if (case_id := variant.case_id(choice)) not in seen:
                seen.add(case_id)
                yield variant, choice, case_id
