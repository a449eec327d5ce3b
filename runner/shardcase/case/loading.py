"""Files, folders and case ids to cases, one at a time."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from shardcase.case.build.build_case import build_case
from shardcase.case.case import Case, InvalidCase
from shardcase.case.expand.casefile import CaseFile, Includes, closest_file, display_path
from shardcase.case.expand.splitting import variants
from shardcase.case.expand.variants import Variant
from shardcase.case.findings import Unreadable
from shardcase.case.yaml.decoding import Text, decode, read_text
from shardcase.files import files_under, is_file
from shardcase.problem import CaseNotFound, Place, Problem
from shardcase.words import closest

SUFFIXES = (".yaml", ".yml")


def load(
    paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str], *, allow_import: bool = False
) -> Iterator[Case | InvalidCase]:
    """The cases at files, folders and case ids, each once, in the order given.

    Raises CaseNotFound, before any case is built, if a path or an id names nothing.
    """
    includes = Includes()
    wanted: dict[str, set[str] | None] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for file, case_id in _targets(os.fspath(path)):
            if case_id is None:
                wanted[file] = None
            elif (ids := wanted.setdefault(file, set())) is not None:
                ids.add(case_id)
    for file, ids in wanted.items():
        if ids:
            _check_ids(file, ids, includes)
    return (
        case
        for file, ids in wanted.items()
        for case in _cases(file, None, ids, includes, allow_import)
    )


def load_text(
    text: str | bytes, file: str = "case.yaml", *, allow_import: bool = False
) -> list[Case | InvalidCase]:
    """The cases that `file` would hold if this were its text."""
    data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    return list(_cases(file, data, None, Includes(), allow_import))


def included_files(file: str | os.PathLike[str]) -> set[Path]:
    """The files that a file includes, directly or not, also missing and unreadable ones."""
    includes = Includes()
    with suppress(Unreadable):
        deque(variants(CaseFile(read_text(os.fspath(file))), includes), maxlen=0)
    return includes.paths


def files_of(paths: Iterable[str]) -> list[str]:
    """The case files that `load` reads for these paths."""
    return [file for path in paths for file, _ in _targets(path)]


def case_files(folder: str) -> list[str]:
    """The case files under a folder. An unreadable folder is listed too, so it gets a result."""
    errors: list[OSError] = []
    found = [
        file
        for file in files_under(folder, errors.append)
        if file.lower().endswith(SUFFIXES) and not file.rpartition("/")[2].startswith(".")
    ]
    found += [error.filename for error in errors]
    return sorted((name.removeprefix("./") for name in found), key=lambda name: name.split("/"))


def _read(file: str) -> Text:
    try:
        return read_text(file)
    except Unreadable:
        if os.path.isdir(file) and not os.access(file, os.R_OK):  # noqa: PTH112
            message = "the folder can't be read, so its cases are left out"
            fix = "give this user permission to read it"
            raise Unreadable(Problem(message, Place(file, 1, 1), fix)) from None
        raise


def _is_in_unreadable_folder(path: str) -> bool:
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, PermissionError)
    return False


def _targets(path: str) -> list[tuple[str, str | None]]:
    # os.path, because Path raises on a name that is too long, as an id can be.
    if os.path.isdir(path):  # noqa: PTH112
        return [(file, None) for file in case_files(display_path(path))]
    if os.path.lexists(path) or _is_in_unreadable_folder(path):
        return [(display_path(path), None)]
    for end in range(len(path)):
        if path.startswith(("::", "["), end) and is_file(path[:end]):
            file = display_path(path[:end])
            return [(file, file + path[end:])]
    missing = Path(path.partition("::")[0])
    close = closest_file(missing)
    fix = f"; did you mean `{missing.parent / close}`?" if close else ""
    raise CaseNotFound(f"there is no file or folder `{missing}`{fix}")


def _selects(wanted: set[str], variant: Variant, case_id: str) -> set[str]:
    """The wanted ids that name this case. An id without `[...]` names the whole matrix."""
    if variant.abandoned and variant.name is None and variant.id == variant.file.text.file:
        return wanted
    if variant.abandoned:
        return {name for name in wanted if name.partition(f"{variant.id}[")[0] in ("", variant.id)}
    return wanted & {variant.id, case_id}


def _check_ids(file: str, wanted: set[str], includes: Includes) -> None:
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


def _cases(
    file: str, data: bytes | None, wanted: set[str] | None, includes: Includes, allow_import: bool
) -> Iterator[Case | InvalidCase]:
    """The cases with the `wanted` ids, or all. The file is read unless `data` gives its bytes."""
    text = Text(file, "")
    try:
        text = _read(file) if data is None else decode(data, file)
        parsed = CaseFile(text)
        built = (
            build_case(variant, choice, case_id, allow_import)
            if wanted is None or _selects(wanted, variant, case_id)
            else None
            for variant, choice, case_id in _expand(parsed, includes)
        )
        yield from filter(None, parsed.work.limited(built, lambda: parsed.case_count, "cases"))
    except Unreadable as error:
        yield InvalidCase(file, file, error.problems, text=text.content, unreadable=True)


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
