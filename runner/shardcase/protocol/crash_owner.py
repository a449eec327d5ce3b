"""What the worker and the user's process both need to find whose code crashed, and where."""

import sysconfig
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from shardcase.codec import Message
from shardcase.protocol.answers import Owner
from shardcase.protocol.jobs import CompileJob

STACK_FILE = "stack-at-death"
"""In a worker's folder: a line with its `CodeFolders`, and then what `faulthandler` writes."""


@dataclass(frozen=True)
class PassLogJob(CompileJob):
    """A compile in which MindSpore logs each pass. That is too slow to do before a crash."""

    @property
    def shares_process(self) -> bool:
        return False


@dataclass(frozen=True)
class CodeFolders(Message):
    """Where the code that a worker runs is installed."""

    shardcase: str
    mindspore: str
    numpy: str
    standard_library: str

    @classmethod
    def of_this_process(cls) -> "CodeFolders":
        standard_library = sysconfig.get_path("stdlib")
        return cls(_folder("shardcase"), _folder("mindspore"), _folder("numpy"), standard_library)

    def owner(self, file: str) -> Owner | None:
        """Whose file it is. Python's modules and numpy have no owner: they act for their caller."""
        path = Path(file)
        if path.is_relative_to(self.shardcase):
            return "shardcase"
        if path.is_relative_to(self.mindspore):
            return "mindspore"
        standard = path.is_relative_to(self.standard_library) and "site-packages" not in path.parts
        if standard or path.is_relative_to(self.numpy) or file.startswith("<"):
            return None
        return "imported"

    def shorten(self, file: str) -> str:
        """A file of ours or of MindSpore's, named from its package on. Any other stays whole."""
        for folder in map(Path, (self.shardcase, self.mindspore)):
            if Path(file).is_relative_to(folder):
                return str(Path(file).relative_to(folder.parent))
        return file


def _folder(package: str) -> str:
    spec = find_spec(package)
    assert spec and spec.origin
    return str(Path(spec.origin).parent)
