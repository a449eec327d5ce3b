"""`pytest --shardcase`: each case of a YAML file is a test item."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from shardcase import api
from shardcase.case.file_names import SUFFIXES
from shardcase.case.loading import load
from shardcase.case.named_code import NamedCode
from shardcase.cli import Status
from shardcase.report.wording import problem_text
from shardcase.run.options import DEFAULT_CACHE, DEFAULT_TIMEOUT

_PLUGIN = pytest.StashKey["CasePlugin"]()
# As markers these would change the outcome, where a tag only selects.
_PYTEST_OWN = {"filterwarnings", "parametrize", "skip", "skipif", "timeout", "usefixtures", "xfail"}


class CaseWarning(UserWarning):
    """A warning of a case, such as a strategy that the compiler did not apply."""


class CasePlugin:
    def __init__(self, config: pytest.Config) -> None:
        config.stash[_PLUGIN] = self
        self._config = config
        self._markers: set[str] = set()
        config.args = list(map(_as_pytest_reads_it, config.args))
        option = config.option
        timeout = option.shardcase_timeout
        try:
            self.session = api.Session(
                api.Options(
                    jobs=1,  # pytest runs one item at a time, and xdist has a session per process
                    timeout=DEFAULT_TIMEOUT if timeout is None else timeout,
                    numerics=option.shardcase_numerics,
                    strict=option.shardcase_strict,
                    cache=None if option.shardcase_no_cache else _cache_folder(config),
                    python=option.shardcase_python,
                )
            )
        except ValueError as error:
            raise pytest.UsageError(f"--shardcase-{error}") from None
        except api.UnsupportedError as error:
            raise pytest.UsageError(f"--shardcase: {error}") from None

    def pytest_report_header(self) -> str:
        return f"shardcase: cases run on MindSpore {self.session.mindspore}"

    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> "CaseCollector | None":
        if file_path.suffix.lower() not in SUFFIXES:
            return None
        if file_path.name.startswith(".") and not parent.session.isinitpath(file_path):
            return None  # such as .gitlab-ci.yml
        return CaseCollector.from_parent(parent, path=file_path)

    def pytest_unconfigure(self) -> None:
        self.session.close()

    def marker(self, tag: str) -> str | None:
        """The marker of a tag, registered so that `--strict-markers` takes it."""
        if tag in _PYTEST_OWN or not re.fullmatch(r"[^\W_][\w+.-]*", tag):
            return None
        if tag not in self._markers:
            self._markers.add(tag)
            self._config.addinivalue_line("markers", f"{tag}: a tag of shardcase cases")
        return tag


class CaseCollector(pytest.File):
    def collect(self) -> Iterator["CaseItem"]:
        file = os.path.relpath(self.path)
        named = NamedCode([file]) if self.session.isinitpath(self.path) else None
        allow_import = self.config.option.shardcase_allow_import
        for case in load(file, allow_import=allow_import, named=named):
            # Our ids go on from the file's name with `::name`, with `[values]`, or not at all.
            ending = case.id.removeprefix(case.file)
            name = ending.removeprefix("::") if ending.startswith("::") else self.path.name + ending
            yield CaseItem.from_parent(self, name=name, nodeid=self.nodeid + ending, case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, case: api.Case | api.InvalidCase, **node: Any) -> None:
        super().__init__(**node)
        self.case = case
        self.extra_keyword_matches.update(case.tags)
        for marker in filter(None, map(self.config.stash[_PLUGIN].marker, case.tags)):
            self.add_marker(marker)

    def runtest(self) -> None:
        try:
            result = self.config.stash[_PLUGIN].session.judge(self.case)
        except api.UnsupportedError as error:
            pytest.exit(f"--shardcase: {error}", Status.NO_MINDSPORE)
        self.user_properties.append(("outcome", result.outcome.value))
        if not result.outcome.good:
            pytest.fail(api.result_text(result), pytrace=False)
        for warning in result.warnings:
            line = warning.place.line if warning.place else 1
            text = CaseWarning(problem_text(warning).strip())
            warnings.warn_explicit(text, CaseWarning, str(self.path), line)
        if result.outcome is api.Outcome.SKIPPED:
            raise pytest.skip.Exception(result.reason, _use_item_location=True)
        if result.outcome is api.Outcome.XFAILED:
            pytest.xfail(result.reason)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.case.id


def _as_pytest_reads_it(argument: str) -> str:
    """pytest takes `[values]` only after a name, and the id of a file's only case has none."""
    parts = re.fullmatch(r"([^:[]*\.ya?ml)(\[.*\])", argument, re.IGNORECASE)
    return f"{parts[1]}::{Path(parts[1]).name}{parts[2]}" if parts else argument


def _cache_folder(config: pytest.Config) -> Path:
    return config.invocation_params.dir / (os.environ.get("SHARDCASE_CACHE_DIR") or DEFAULT_CACHE)
