"""Imports MindFormers, if it is a release that shardcase can run."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, metadata
from pathlib import Path
from unittest.mock import MagicMock

from shardcase.engine.errors import ProgramError
from shardcase.problem import Finding
from shardcase.protocol.control import NO_SPEED_PATCHES

_OLDEST, _NEWEST = (1, 7), (1, 9)
_INSTALL = (
    "in an environment of its own, run: pip install mindformers==1.9.0 mindspore==2.9.0;"
    " then name that environment with --python"
)
# MindFormers needs these only to read data and to score text. They take most of its import time.
_UNUSED_LIBRARIES = (
    *("datasets", "datasets.distributed", "jieba", "rouge_chinese"),
    *("nltk", "nltk.translate", "nltk.translate.bleu_score"),
    *("pyarrow", "pyarrow.csv", "pyarrow.json", "pyarrow.lib", "pyarrow.parquet"),
)


def import_mindformers() -> None:
    """It will write into the current folder only. Raises ProgramError, with what to install."""
    _check_release()
    os.environ.update(
        LOCAL_DEFAULT_PATH=str(Path("output").absolute()),
        LOG_MF_PATH=str(Path("output/log").absolute()),
        OM_MODULES_CACHE=str(Path("modules").absolute()),
        HF_HUB_OFFLINE="1",
        TRANSFORMERS_OFFLINE="1",
    )
    is_sped_up = os.environ.get(NO_SPEED_PATCHES, "") in ("", "0")
    try:
        with _without(_UNUSED_LIBRARIES if is_sped_up else ()):
            import_module("mindformers")
    except (ImportError, AttributeError) as error:
        raise _cannot_use(f"MindFormers can't be imported: {error}") from None
    logging.disable(logging.INFO)  # it would log several lines for each layer


def _check_release() -> None:
    try:
        version = metadata.version("mindformers")
    except metadata.PackageNotFoundError:
        raise _cannot_use("MindFormers is not installed beside this MindSpore") from None
    if not _OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= _NEWEST:
        supported = "{}.{} to {}.{}".format(*_OLDEST, *_NEWEST)
        raise _cannot_use(f"MindFormers {version} is not supported; {supported} are")


def _cannot_use(message: str) -> ProgramError:
    return ProgramError(Finding(message, keys=("mindformers",), fix=_INSTALL, at_key=True))


@contextmanager
def _without(libraries: tuple[str, ...]) -> Iterator[None]:
    """An import of one of these gets an empty placeholder. Later imports get the real library."""
    absent = [name for name in libraries if name not in sys.modules]
    sys.modules.update({name: MagicMock(name=name) for name in absent})
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
