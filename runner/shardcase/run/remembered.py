"""The cases of unchanged files and their results, so that a re-run neither parses nor judges.

A result is kept only if it follows from replies that the cache keeps too. So it is the result that
judging the case again would give.
"""

import hashlib
import io
import os
import pickle
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import is_dataclass
from itertools import chain, islice
from typing import Any

from shardcase.case.case import Case, InvalidCase
from shardcase.case.findings import Unreadable
from shardcase.case.loading import Cases
from shardcase.case.yaml.decoding import Text, read_text
from shardcase.run.options import Options
from shardcase.run.store import Store
from shardcase.verdict.result import Outcome, Result

_MOST_CASES = 1000  # of one file: more are streamed, and never held together
_PACKAGES_OF_DATA = tuple(
    f"shardcase.{name}" for name in ("case", "problem", "program", "protocol", "verdict")
)


class Remembered:
    """It knows a case by its file and its id, so it is only for cases as `recall` gave them."""

    def __init__(self, store: Store, options: Options) -> None:
        self._store = store
        self._rules = repr((options.numerics, options.strict, options.limits(for_code=False)))
        self._versions: dict[str, str] = {}
        """For each file, a text that changes with the file and with all that it includes."""
        self._unwritten: list[tuple[str, bytes, str]] = []
        """They wait until a case runs, so that a command which runs none leaves no folder."""

    def recall(self, text: Text, allow_import: bool, parse: Callable[[], Cases]) -> Cases:
        """The cases of this text: from the cache, or else from `parse`."""
        try:
            status = os.stat(text.file)  # noqa: PTH116 - a Path is slow to make
            key = self._store.key("cases", os.getcwd(), text.file, str(allow_import))  # noqa: PTH109
        except OSError:
            return parse()
        # Nobody can foresee the inode and its time. So an entry that came with someone's files, as
        # in a pull request, is never taken for cases that have been checked.
        version = f"{status.st_ino} {status.st_ctime_ns} {_hash(text.content)}"
        if content := self._store.read(key, version):
            on_demand = _ParsedOnDemand(text, parse)
            includes, known = _load(content, lambda case_id: _SourceOnDemand(on_demand, case_id))
            if includes == _includes_now(*includes):
                self._versions[text.file] = f"{key} {version} {includes}"
                return chain(known)
        rest = parse()
        cases: list[Any] = list(islice(rest, _MOST_CASES))
        # A script, a config and the advice for a mistake depend on other files too.
        if 0 < len(cases) < _MOST_CASES and all(isinstance(c, Case) and not c.code for c in cases):
            file = cases[0].source.variant.file
            hashes = {name: _hash(content) for name, content in file.included_texts.items()}
            includes = (file.included_paths, hashes)
            if content := _dump((includes, cases), {id(c.source): c.id for c in cases}):
                self._unwritten.append((key, content, version))
            self._versions[text.file] = f"{key} {version} {includes}"
        return chain(cases, rest)

    def result_of(self, case: Case | InvalidCase) -> Result | None:
        with suppress(IndexError):  # another thread may take the last one
            while True:
                self._store.write(*self._unwritten.pop())
        version = self._versions.get(case.file)
        content = version and self._store.read(self._key_of(case), version)
        result: Result | None = _load(content, lambda _: case) if content else None
        return result

    def keep(self, result: Result) -> None:
        version = self._versions.get(result.file)
        if version and (content := _dump(result, {id(result.case): "case"})):
            self._store.write(self._key_of(result.case), content, version)

    def _key_of(self, case: Case | InvalidCase) -> str:
        return self._store.key("result", case.id, self._rules)


class _ParsedOnDemand:
    def __init__(self, text: Text, parse: Callable[[], Cases]) -> None:
        self.text, self._parse = text, parse
        self._lock = threading.Lock()
        self._cases: dict[str, Case | InvalidCase] = {}

    def case(self, case_id: str) -> Case:
        with self._lock:
            self._cases = self._cases or {case.id: case for case in self._parse()}
        if not isinstance(case := self._cases.get(case_id), Case):
            raise RuntimeError(f"a file that {self.text.file} includes has changed during the run")
        return case


class _SourceOnDemand:
    """Takes the place of a `CaseSource`."""

    def __init__(self, file: _ParsedOnDemand, case_id: str) -> None:
        self._file, self._case_id = file, case_id

    def text(self) -> str:
        return self._file.text.content

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._file.case(self._case_id).source, name)


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, left_out: dict[int, str]) -> None:
        super().__init__(stream)
        self._left_out = left_out

    def persistent_id(self, value: object) -> str | None:
        return self._left_out.get(id(value))


class _Unpickler(pickle.Unpickler):
    supply: Callable[[str], object]

    def persistent_load(self, name: str) -> object:
        return self.supply(name)

    def find_class(self, module: str, name: str) -> Any:
        """Only our own data, so that an entry can't call a function."""
        if module.startswith(_PACKAGES_OF_DATA) and "." not in name:
            found = super().find_class(module, name)
            if found is Outcome or (is_dataclass(found) and found.__module__ == module):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a case or a result")


def _dump(value: object, left_out: dict[int, str]) -> bytes | None:
    """`left_out` names the objects, by their `id`, that the reader will supply."""
    content = io.BytesIO()
    try:
        _Pickler(content, left_out).dump(value)
    except RecursionError:
        return None
    return content.getvalue()


def _load(content: bytes, supply: Callable[[str], object]) -> Any:
    unpickler = _Unpickler(io.BytesIO(content))
    unpickler.supply = supply
    return unpickler.load()


def _includes_now(paths: Iterable[str], texts: Iterable[str]) -> tuple[dict[str, Any], ...]:
    """Where each name leads, and the hash of each text."""
    return {name: os.path.realpath(name) for name in paths}, {n: _hash_of_file(n) for n in texts}


def _hash(content: str) -> str:
    return hashlib.sha256(content.encode(errors="surrogatepass")).hexdigest()


def _hash_of_file(file: str) -> str | None:
    try:
        return _hash(read_text(file).content)
    except Unreadable:
        return None
