"""Watch mode: waiting until a case's file, or a file that it uses, has been saved."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import watchfiles

from shardcase.case import Case, InvalidCase, included_files
from shardcase.case.file_names import case_files
from shardcase.case.imports import imported_files
from shardcase.program.user_code import Script
from shardcase.verdict.result import Result

# An event only makes us look at the files. We also look this often without one, since events can
# be lost, and a network file system sends none.
_RESCAN_MILLISECONDS = 1000
# An editor saves in several steps, such as emptying the file and writing it. Wait for the last.
_QUIET_MILLISECONDS = 15

_INSTALLED = re.compile("/(site|dist)-packages/")

_State = tuple[int, int, int] | None


class Watcher:
    """Create it before the cases are loaded, so that it also sees a save during the loading."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._used: dict[str, dict[Path, _State]] = {}
        """For each case file, the state of that file and of each file that it uses."""
        self._changed_paths()

    def noting_imports(self, cases: Iterable[Case | InvalidCase]) -> Iterator[Case | InvalidCase]:
        for case in cases:
            if isinstance(case, InvalidCase):  # its mistake may be in a config
                self._note(case.file, (p.place.file for p in case.problems if p.place))
            elif case.code or case.program.import_paths:
                self._note(case.file, [*_python_files(case), *case.source.code_files])
            yield case

    def note_reads(self, result: Result) -> None:
        """Watches the files that the code has read, apart from those of installed packages."""
        own = (file for file in result.files_read if not _INSTALLED.search(file))
        self._note(result.file, (file for file in own if not os.path.isdir(file)))  # noqa: PTH112

    def _note(self, case_file: str, files: Iterable[str | Path]) -> None:
        used = self._used.setdefault(os.path.abspath(case_file), {})  # noqa: PTH100
        for file in set(map(Path, files)) - used.keys():
            state = _state(file)
            # A file that was saved during the round may have been read before that.
            is_new = state is not None and self._round_began < state[0] <= time.time_ns()
            used[file] = None if is_new else state

    def wait(self) -> list[str]:
        """Waits for a change. Returns what to run again: files, or case ids that the user gave."""
        if changed := self._changed_paths():
            return changed
        folders = {file.parent for used in self._used.values() for file in used}
        folders.update(map(Path, self._paths))
        for _ in watchfiles.watch(
            *filter(os.path.isdir, folders or {Path()}),
            watch_filter=None,
            recursive=False,
            step=_QUIET_MILLISECONDS,
            debounce=10 * _QUIET_MILLISECONDS,
            rust_timeout=_RESCAN_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if changed := self._changed_paths():
                break
        return changed

    def _changed_paths(self) -> list[str]:
        before, self._used, self._round_began = self._used, {}, time.time_ns()
        changed = []
        for path, name in self._targets():
            file = os.path.abspath(name)  # noqa: PTH100 - as the loader does, without following links
            used = before.get(file)
            if used is None or any(_state(other) != state for other, state in used.items()):
                state = _state(Path(file))
                used = {other: _state(other) for other in included_files(file)}
                used[Path(file)] = state
                changed += [path] if state else []
            self._used[file] = used
        return changed

    def _targets(self) -> Iterator[tuple[str, str]]:
        """Each path to load, with its file."""
        for path in self._paths:
            if os.path.isdir(path):  # noqa: PTH112 - Path raises on a long id
                yield from ((file, file) for file in case_files(path))
            else:
                id_parts = re.match(r"(.*?\.ya?ml)(::|\[)", path, re.IGNORECASE)
                yield path, id_parts[1] if id_parts else path


def _state(file: Path) -> _State:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size, stat.st_ino


def _python_files(case: Case) -> set[Path]:
    """The modules that the case imports, and the others in their folders, which it may load."""
    folders = {file.parent for file in imported_files(case.program)}
    if isinstance(case.code, Script):
        folders.add(Path(case.code.file).parent)
    return {file for folder in folders for file in folder.glob("*.py")}
