"""Searches what MindSpore has logged in this worker, whose output goes to a file."""

import os
import re
from collections.abc import Iterator, Sequence

from shardcase.protocol.patterns import LogSearch
from shardcase.protocol.questions import Matches
from shardcase.words import tallied

_STDERR = 2
_START = re.compile(r"^\[(INFO|WARNING|ERROR|CRITICAL|EXCEPTION)\] ", re.MULTILINE)
_SOURCE = re.compile(r"[^\[\n]*\[[^\]\n]*\] (?:\S+\] )?")  # the time, and MindSpore's source line
_LONGEST_SHOWN = 200
_MOST_COMPARED = 5000


def log_more() -> None:
    """From here on, the compiler's passes and its sharding also log their INFO lines."""
    from shardcase.engine.virtual import native  # the parent imports this module before MindSpore

    os.environ["MS_SUBMODULE_LOG_v"] = "{PIPELINE:1,OPTIMIZER:1,PARALLEL:1}"  # noqa: SIM112
    native.reload_log_settings()


class OwnLog:
    def __init__(self, searches: Sequence[LogSearch]) -> None:
        self._searches = searches
        self._file = os.fstat(_STDERR)
        self._read = self._file.st_size
        if any(search.level == "info" for search in searches):
            log_more()

    def matches(self) -> Iterator[tuple[LogSearch, Matches]]:
        """Searches what was logged since the last call, which is one rank's compile."""
        if not self._searches:
            return
        now = os.fstat(_STDERR)
        if not os.path.samestat(now, self._file):
            doubt = "the code has sent MindSpore's log elsewhere"
            yield from ((search, Matches(0, None, doubt)) for search in self._searches)
            return
        text = os.pread(_STDERR, now.st_size - self._read, self._read).decode(errors="replace")
        self._read = now.st_size
        _, *parts = _START.split(text)
        entries = list(zip(parts[::2], parts[1::2], strict=True))
        for search in self._searches:
            searched = [
                said for level, said in entries if level != "INFO" or search.level == "info"
            ]
            yield search, _matches(search.pattern, searched)


def _matches(pattern: str, entries: Sequence[str]) -> Matches:
    search, words = re.compile(pattern).search, set(re.findall(r"\w{3,}", pattern.lower()))

    def shared_words(entry: str) -> int:
        return sum(word in entry.lower() for word in words)

    found = [entry for entry in entries if search(entry)]
    others = [entry for entry in entries if shared_words(entry) and not search(entry)]
    most = max(map(shared_words, others), default=0)
    nearest = [entry for entry in others if shared_words(entry) == most]
    return Matches(len(found), len(found), "", _shown(found), _shown(nearest, "other "))


def _shown(entries: Sequence[str], kind: str = "") -> tuple[str, ...]:
    lines = (_SOURCE.sub("", entry, 1).partition("\n")[0] for entry in entries[:_MOST_COMPARED])
    return tallied(f"{kind}line: {line[:_LONGEST_SHOWN]}" for line in lines)
