"""A script or a MindFormers config that the user names directly is a case, with no case file."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shardcase.case.yaml.decoding import Text
from shardcase.problem import CaseNotFound, Place


@dataclass(frozen=True)
class NamedCode:
    """What the user named, and what a case file would otherwise say about it.

    A file that was only found in a folder is never among `paths`, so it never runs as code.
    """

    paths: Sequence[str]
    devices: int | None = None
    args: Sequence[str] = ()
    trusted: bool = True
    """Whether naming a file is enough to let its code run."""

    def check(self, files: Iterable[str]) -> None:
        """Raises CaseNotFound if a script is among the named files, without its devices."""
        script = next(filter(is_script, files), None)
        if script and self.devices is None:
            raise CaseNotFound(
                f"`{script}` is a script, so say how many devices it is for, as in `--devices 8`"
            )

    def script_case(self, file: str, source: str) -> "MadeUpText":
        words = [word.replace("$", "$$") for word in (file, *self.args)]
        return self._case(file, source, script={"file": words[0], "args": words[1:]})

    def config_case(self, file: str, source: str) -> "MadeUpText":
        return self._case(file, source, mindformers=file.replace("$", "$$"))

    def _case(self, file: str, source: str, **subject: object) -> "MadeUpText":
        parallel = {"parallel": {"device_num": self.devices}} if self.devices else {}
        return MadeUpText(file, json.dumps(subject | parallel), source=source)


@dataclass(frozen=True)
class MadeUpText(Text):
    """The case file that the user would have written. `file` is the script or the config."""

    source: str = ""

    @property
    def folder(self) -> Path:
        return Path()  # relative paths start where the command was given, as under msrun

    @property
    def written(self) -> str:
        return self.source

    def place(self, line: int, column: int) -> Place:
        return Place(self.file, 1, 1)


def is_script(file: str) -> bool:
    return os.path.splitext(file)[1].lower() == ".py"  # noqa: PTH122
