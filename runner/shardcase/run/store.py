"""The cache's folder. Whatever goes wrong here costs time, and never changes a verdict.

Each entry is a file that begins with a checksum of its key and its content. Entries that only
one MindSpore build and one state of our code can use share a folder, which is removed when no run
has used it for a while.
"""

import contextlib
import hashlib
import os
import re
import shutil
import time
from pathlib import Path

from shardcase.engine.process.installation import Installation
from shardcase.files import write_atomically
from shardcase.run import environment
from shardcase.run.worker_python import hash_of_our_code

_UNUSED_SECONDS = 14 * 24 * 3600
_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",  # backup tools skip these
}


class Store:
    def __init__(self, root: Path, installation: Installation) -> None:
        self._root = root.absolute()
        makers = (installation.build, installation.python, installation.numpy, hash_of_our_code())
        self._makers = _hash(*makers)
        self._folder = self._root / f"replies-{self._makers[:16]}"
        self.environment = environment.fingerprint()
        self._prepared = False
        self.empty = True
        with contextlib.suppress(OSError):
            self.empty = not self._folder.is_dir()
            os.utime(self._folder)

    def key(self, *parts: str) -> str:
        return _hash(self._makers, self.environment, *parts)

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
