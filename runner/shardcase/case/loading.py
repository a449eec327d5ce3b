"""Files, folders and case ids to cases, one at a time.

YAML's parser and the grammar are imported only when a file has to be parsed.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from shardcase.case.case import Case, InvalidCase
from shardcase.case.file_names import display_path, targets
from shardcase.case.findings import Unreadable
from shardcase.case.named_code import NamedCode, is_script
from shardcase.case.yaml.decoding import Text, decode, read_text
from shardcase.problem import Place, Problem

if TYPE_CHECKING:
    from shardcase.case.expand.casefile import Includes

Cases: TypeAlias = Iterator[Case | InvalidCase]
Recall: TypeAlias = Callable[[Text, bool, Callable[[], Cases]], Cases]
"""Gives the cases of a text, under `allow_import`. It calls the function unless it knows them."""


def load(
    paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    *,
    allow_import: bool = False,
    named: NamedCode | None = None,
    recall: Recall | None = None,
) -> Cases:
    """The cases at files, folders and case ids, each once, in the order given.

    Raises CaseNotFound, before any case is built, if a path or an id names nothing.
    """
    reader = _FileReader(allow_import, named, recall)
    wanted: dict[str, set[str] | None] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for file, case_id in targets(os.fspath(path)):
            if case_id is None:
                wanted[file] = None
            elif (ids := wanted.setdefault(file, set())) is not None:
                ids.add(case_id)
    if named:
        named.check(file for file in wanted if file in reader.named_files)
    for file, ids in wanted.items():
        if ids:
            from shardcase.case.file_cases import check_ids

            check_ids(file, ids, reader.includes)
    return (case for file, ids in wanted.items() for case in reader.cases(file, ids))


def load_text(
    text: str | bytes, file: str = "case.yaml", *, allow_import: bool = False
) -> list[Case | InvalidCase]:
    """The cases that `file` would hold if this were its text."""
    data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    return list(_FileReader(allow_import).cases(file, None, data))


def included_files(file: str | os.PathLike[str]) -> set[Path]:
    """The files that a file includes, directly or not, also missing and unreadable ones."""
    from shardcase.case.file_cases import includes_of

    return includes_of(os.fspath(file))


def files_of(paths: Iterable[str]) -> list[str]:
    """The case files that `load` reads for these paths."""
    return [file for path in paths for file, _ in targets(path)]


def is_code(file: str) -> bool:
    """Whether the file is a script or a MindFormers config, and so no case file."""
    from shardcase.case.expand.casefile import CaseFile

    try:
        return is_script(file) or CaseFile(read_text(file)).is_config
    except Unreadable:
        return False


class _FileReader:
    def __init__(
        self, allow_import: bool, named: NamedCode | None = None, recall: Recall | None = None
    ) -> None:
        self._allow_import, self._named, self._recall = allow_import, named, recall
        self.named_files = set(map(display_path, named.paths if named else ()))

    @cached_property
    def includes(self) -> "Includes":
        from shardcase.case.expand.casefile import Includes

        return Includes()

    def cases(self, file: str, wanted: set[str] | None, data: bytes | None = None) -> Cases:
        """The cases with the `wanted` ids, or all. The file is read unless `data` is given."""
        named = self._named if file in self.named_files else None
        try:
            text = _read(file) if data is None else decode(data, file)
        except Unreadable as error:
            return iter([InvalidCase(file, file, error.problems, unreadable=True)])
        if named and is_script(file):
            return self._made_up(named.script_case(file, text.content), named)
        if self._recall and wanted is None:
            return self._recall(text, self._allow_import, lambda: self._parse(text, None, named))
        return self._parse(text, wanted, named)

    def _made_up(self, text: Text, named: NamedCode) -> Cases:
        return _FileReader(self._allow_import or named.trusted)._parse(text, None, None)

    def _parse(self, text: Text, wanted: set[str] | None, named: NamedCode | None) -> Cases:
        from shardcase.case.expand.casefile import CaseFile
        from shardcase.case.file_cases import cases_of

        file = text.file
        try:
            parsed = CaseFile(text)
            if not parsed.is_config:
                yield from cases_of(parsed, wanted, self.includes, self._allow_import)
            elif named:
                yield from self._made_up(named.config_case(file, text.content), named)
        except Unreadable as error:
            yield InvalidCase(file, file, error.problems, text=text.written, unreadable=True)


def _read(file: str) -> Text:
    try:
        return read_text(file)
    except Unreadable:
        if os.path.isdir(file) and not os.access(file, os.R_OK):  # noqa: PTH112
            message = "the folder can't be read, so its cases are left out"
            fix = "give this user permission to read it"
            raise Unreadable(Problem(message, Place(file, 1, 1), fix)) from None
        raise
