"""Replies kept on disk. Whatever goes wrong here costs time, and never changes a verdict.

Each entry is a file that begins with a checksum of its key and its content. Replies that only
one MindSpore build and one state of our code can use share a folder, which is removed when no run
has used it for a while.
"""

import contextlib
import hashlib
import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

from shardcase.engine.process.installation import Installation
from shardcase.files import write_atomically
from shardcase.protocol import decode, encode
from shardcase.protocol.answers import Compiled, Crash, Refusal, Reply, Timeout
from shardcase.protocol.notes import Reads
from shardcase.run import environment
from shardcase.run.worker_python import hash_of_our_code

_UNUSED_SECONDS = 14 * 24 * 3600
_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",  # backup tools skip these
}


class Cache:
    def __init__(self, root: Path, installation: Installation) -> None:
        self._root = root.absolute()
        makers = (installation.build, installation.python, installation.numpy, hash_of_our_code())
        self._makers = _hash(*makers)
        self._folder = self._root / f"replies-{self._makers[:16]}"
        self._environment = environment.fingerprint()
        self._prepared = False
        self.empty = True
        with contextlib.suppress(OSError):
            self.empty = not self._folder.is_dir()
            os.utime(self._folder)

    def key(self, *parts: str) -> str:
        return _hash(self._makers, self._environment, *parts)

    def get(self, key: str) -> Reply | None:
        content = self.read(key)
        return None if content is None else replace(decode(content), cached=True)

    def put(self, key: str, reply: Reply) -> None:
        if isinstance(reply.answer, Crash | Timeout):  # these depend on the machine and its load
            return
        if reply.environment in ("", self._environment):  # a Dask worker's may differ
            self.write(key, encode(replace(reply, log=())).encode())

    def get_with_reads(self, key: str) -> tuple[Reply, Reads] | None:
        """The reply to a job that reads files, if all that it read is as it was."""
        from shardcase.run.read_state import fingerprint_of_reads

        if (content := self.read(key)) is None:
            return None
        reply, reads, fingerprint = decode(content)
        is_current = fingerprint == fingerprint_of_reads(reads)
        return (replace(reply, cached=True), reads) if is_current else None

    def put_with_reads(self, key: str, reply: Reply, reads: Reads, started_ns: int) -> None:
        from shardcase.run.read_state import changed_since, fingerprint_of_reads

        if reads.complete and isinstance(reply.answer, Compiled | Refusal):
            fingerprint = fingerprint_of_reads(reads)
            if not changed_since(reads, started_ns):
                self.write(key, encode((replace(reply, log=()), reads, fingerprint)).encode())

    def read(self, key: str, version: str = "") -> bytes | None:
        """What was written under this key and version. A key keeps only its last version."""
        try:
            checksum, _, content = self._path(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return content if checksum == _checksum(key + version, content) else None

    def write(self, key: str, content: bytes, version: str = "") -> None:
        path = self._path(key)
        with contextlib.suppress(OSError):
            if not (self._prepared and self._folder.is_dir()):
                self._prepare()
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, _checksum(key + version, content) + b"\n" + content)

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / key[2:]

    def _prepare(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._prepared = True
        entries = list(self._root.iterdir())
        ours = [entry for entry in entries if re.fullmatch("replies-[0-9a-f]{16}", entry.name)]
        if ours == entries:  # never hide a folder of the user's own files from git
            for name, text in _MARKERS.items():
                write_atomically(self._root / name, text)
        for folder in ours:
            if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + content).hexdigest().encode()


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()
