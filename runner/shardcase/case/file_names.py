"""From the paths and ids that the user gives to the names of case files."""

import os
from pathlib import Path

from shardcase.files import files_under, is_file
from shardcase.problem import CaseNotFound
from shardcase.words import closest

SUFFIXES = (".yaml", ".yml")


def targets(path: str) -> list[tuple[str, str | None]]:
    """The files that a path names, each with the id that is wanted of it, or None for all."""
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
    close = _closest_path(Path(str(missing).replace("\\", "/")))
    fix = f"; did you mean `{close}`?" if close else ""
    raise CaseNotFound(f"there is no file or folder `{missing}`{fix}")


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


def closest_file(missing: Path) -> str | None:
    """The name in the same folder that a missing file is probably a misspelling of."""
    try:
        names = [other.name for other in missing.parent.iterdir()]
    except (OSError, ValueError):
        return None
    without_suffix = (name for name in sorted(names) if Path(name).stem == missing.name)
    return next(without_suffix, None) or closest(missing.name, names)


def _closest_path(path: Path) -> Path | None:
    """The path that was probably meant. Any of its parts may be misspelt."""
    found = Path()
    for part in path.parts:
        if not (name := part if os.path.lexists(found / part) else closest_file(found / part)):
            return None
        found /= name
    return found


def display_path(path: str | os.PathLike[str]) -> str:
    """One spelling for each file, for case ids: relative, if it is under the working folder."""
    name = os.path.normpath(path)
    if ".." in Path(path).parts and os.path.realpath(name) != os.path.realpath(path):
        name = os.path.realpath(path)  # `..` after a symbolic link
    if name.startswith(("/", "..")):
        return name if (short := os.path.relpath(name)).startswith("..") else short
    return name


def _is_in_unreadable_folder(path: str) -> bool:
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, PermissionError)
    return False
