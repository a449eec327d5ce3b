"""What a process prints, caught in a file that has no name and so can't be left behind."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator

_KEPT_BYTES = 1 << 20
_COMPLAINT = re.compile(r"\[(WARNING|ERROR|CRITICAL|EXCEPTION)\]")
# How MindSpore says that it goes on, although the result may be wrong.
_DOUBT = re.compile(
    r"may be not compatible with the stand alone|(?:may|might) be (?:incorrect|wrong)"
    r"|may (?:cause|lead to) .*incorrect|may affect accuracy|may be accuracy issues"
)
# The start and end of the compiler's actions, of their passes, and of the steps of those.
_PASS = re.compile(
    r"\] (?:Status record: (?:start|end) (?P<action>\S+) action\.|Pass (?P<pass>\S+) (?:start|end)"
    r"|(?:Start|End) (?P<step>\w+\.r\d+\.\S+?)(?:\.(?:un)?changed)?$)"
)
_ROUND = re.compile(r"\.[rj]\d+(?=\.)")


class Log:
    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):  # a full disk must not swallow the reason for a refusal
            self.fd = os.memfd_create("shardcase-log")
        else:
            with tempfile.TemporaryFile() as file:
                self.fd = os.dup(file.fileno())

    @property
    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def doubts(self) -> tuple[str, ...]:
        """MindSpore's warnings, since the last `take`, that a result may be wrong."""
        return tuple(filter(_DOUBT.search, complaints(self._lines())))

    def unfinished_pass(self) -> str:
        """The innermost pass whose start is logged, and whose end is not."""
        running: list[tuple[str | None, str]] = []
        for line in self._lines():
            if (found := _PASS.search(line)) and line.startswith("[INFO]"):
                entry = found.lastgroup, found[found.lastgroup or 0]
                if entry in running:
                    del running[running.index(entry) :]
                else:
                    running.append(entry)
        return _ROUND.sub("", running[-1][1]) if running else ""

    def take(self) -> tuple[str, ...]:
        """The lines since the last call. If there are very many, the middle is left out."""
        lines = self.peek()
        os.ftruncate(self.fd, 0)
        os.lseek(self.fd, 0, os.SEEK_SET)  # the writer shares this position
        return lines

    def peek(self) -> tuple[str, ...]:
        """What `take` would return, left in the log."""
        size, half = self.size, _KEPT_BYTES // 2
        if size <= _KEPT_BYTES:
            data = os.pread(self.fd, size, 0)
        else:
            data = os.pread(self.fd, half, 0) + b"\n[...]\n" + os.pread(self.fd, half, size - half)
        return tuple(line for line in data.decode(errors="replace").splitlines() if line.strip())

    def close(self) -> None:
        os.close(self.fd)

    def _lines(self) -> Iterator[str]:
        """Every log line of MindSpore, including the middle part that `take` leaves out."""
        rest = b""
        for offset in range(0, self.size, _KEPT_BYTES):
            chunk = rest[:_KEPT_BYTES] + os.pread(self.fd, _KEPT_BYTES, offset)
            *lines, rest = chunk.split(b"\n")
            yield from (line.decode(errors="replace") for line in lines if line.startswith(b"["))


def complaints(lines: Iterable[str]) -> tuple[str, ...]:
    """MindSpore's own log lines, without what the user's code and the libraries print."""
    return tuple(line for line in lines if _COMPLAINT.match(line))
