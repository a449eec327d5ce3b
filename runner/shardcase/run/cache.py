"""Replies kept on disk. Whatever goes wrong here costs time, and never changes a verdict.

Each reply is a file that begins with a checksum of its key and its content. Replies that only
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
from shardcase.protocol.answers import Crash, Reply, Timeout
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
        try:
            checksum, _, text = self._path(key).read_text("ascii").partition("\n")
        except (OSError, ValueError):
            return None
        if checksum != _hash(key, text):
            return None
        reply: Reply = decode(text)
        return replace(reply, cached=True)

    def put(self, key: str, reply: Reply) -> None:
        if isinstance(reply.answer, Crash | Timeout):  # these depend on the machine and its load
            return
        if reply.environment not in ("", self._environment):  # as from a Dask worker
            return
        text, path = encode(replace(reply, log=())), self._path(key)
        with contextlib.suppress(OSError):
            if not (self._prepared and self._folder.is_dir()):
                self._prepare()
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, f"{_hash(key, text)}\n{text}")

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


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()
