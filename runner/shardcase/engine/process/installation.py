"""Which MindSpore this Python has, found out without the seconds that importing it takes."""

import hashlib
import json
import os
import platform
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

from shardcase.engine.virtual.support import INSTALL, UnsupportedError, check_release

_NO_CODE = ("__pycache__", "include")


@dataclass(frozen=True)
class Installation:
    executable: str
    python: str
    mindspore: str
    numpy: str
    folder: str
    """The folder of the mindspore package."""
    build: str
    """A hash that changes with any of MindSpore's code, and not with a reinstall."""


def find_mindspore() -> tuple[Path, str]:
    """MindSpore's folder and version. Raises UnsupportedError if the virtual devices can't work."""
    system, machine = platform.system(), platform.machine()
    if system != "Linux" or machine not in ("x86_64", "aarch64"):
        raise UnsupportedError(
            f"the virtual devices need Linux on x86-64 or aarch64, and this is {system} on "
            f"{machine}. Use WSL 2 or a Linux container. The commands `check`, `list`, `merge`, "
            "`diff` and `schema` work anywhere."
        )
    folder = _folder_of("mindspore")
    version = _version_in(folder)
    check_release(version)
    return folder, version


def describe() -> Installation:
    """Raises UnsupportedError if the virtual devices can't work with this Python."""
    folder, version = find_mindspore()
    return Installation(
        executable=sys.executable,
        python=platform.python_version(),
        mindspore=version,
        numpy=_version_in(_folder_of("numpy")),
        folder=str(folder),
        build=_hash_of_build(folder, version),
    )


def code_files(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False) and entry.name not in _NO_CODE:
            yield from code_files(entry.path)
        elif (entry.name.endswith(".py") or ".so" in entry.name) and entry.is_file():
            yield entry


def _folder_of(package: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        name = package.replace("mindspore", "MindSpore")
        raise UnsupportedError(f"{name} is not installed for {sys.executable}. Run: {INSTALL}")
    return Path(spec.origin).parent


def _version_in(folder: Path) -> str:
    """Read the package's own files first: the metadata may belong to another copy on the path."""
    for file in (folder / "version.py", folder / "__init__.py"):
        text = file.read_text("utf-8", "replace") if file.is_file() else ""
        if found := re.search(r"^_*version_* *= *['\"](.+?)['\"]", text, re.MULTILINE):
            return found[1]
    from importlib import metadata

    try:
        return metadata.version(folder.name)
    except metadata.PackageNotFoundError:
        return "(unknown version)"


def _hash_of_build(folder: Path, version: str) -> str:
    """Hash the wheel's list of hashes, not a gigabyte of files, and the times of edited files."""
    digest, installed = hashlib.sha256(version.encode()), -1
    record = folder.with_name(f"mindspore-{version}.dist-info") / "RECORD"
    if record.is_file():
        installed = record.stat().st_mtime_ns
        lines = record.read_bytes().splitlines()
        digest.update(b"".join(sorted(line for line in lines if line.startswith(b"mindspore/"))))
    start = len(str(folder))
    for file in code_files(str(folder)):
        stat = file.stat()
        edited = stat.st_mtime_ns if stat.st_mtime_ns > installed else 0
        digest.update(os.fsencode(f"{file.path[start:]} {stat.st_size} {edited}\n"))
    return digest.hexdigest()


def main() -> None:
    try:
        print(json.dumps(asdict(describe())))
    except UnsupportedError as error:
        sys.exit(str(error))
