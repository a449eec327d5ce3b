"""What a process prints, caught in a file that has no name and so can't be left behind."""

import os
import re
import tempfile

_KEPT_BYTES = 1 << 20
_COMPLAINT = re.compile(r"\[(WARNING|ERROR|CRITICAL|EXCEPTION)\]")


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

    def take(self) -> tuple[str, ...]:
        """The lines since the last call. Of very many, the first and the last."""
        size, half = self.size, _KEPT_BYTES // 2
        if size <= _KEPT_BYTES:
            data = os.pread(self.fd, size, 0)
        else:
            data = os.pread(self.fd, half, 0) + b"\n[...]\n" + os.pread(self.fd, half, size - half)
        os.ftruncate(self.fd, 0)
        os.lseek(self.fd, 0, os.SEEK_SET)  # the writer shares this position
        return tuple(line for line in data.decode(errors="replace").splitlines() if line.strip())

    def close(self) -> None:
        os.close(self.fd)


def complaints(lines: tuple[str, ...]) -> tuple[str, ...]:
    """MindSpore's own log lines, without what the user's code and the libraries print."""
    return tuple(line for line in lines if _COMPLAINT.match(line))
