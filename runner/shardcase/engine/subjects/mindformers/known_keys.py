"""Checks the keys that `set` adds to a config, since MindFormers ignores most unknown keys."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import mindformers
from mindformers.tools.register import MindFormerConfig

from shardcase.engine.errors import ProgramError
from shardcase.problem import Finding
from shardcase.protocol.dotted_paths import value_at
from shardcase.words import closest

_WORD = r"\w+"
# Sections that have keys beyond their defaults: the files of MindFormers that read them, and how
# a key is written there.
_READERS = {
    "": (
        ("trainer/*.py", "core/context/*.py"),
        r"""\bconfig(?:\.get\(['"]|, ['"]|\.)(\w+)""",
    ),
    "callbacks": (("core/callback/*.py",), _WORD),
    "checkpoint": (("trainer/utils.py",), _WORD),
    "context": (("core/context/*.py", "core/config_args.py", "../mindspore/context.py"), _WORD),
    "grouped_lr_schedule": (("core/lr/*.py", "trainer/base_trainer.py"), _WORD),
    "lr_schedule": (("core/lr/*.py",), _WORD),
    "model": (("models/build_model.py",), r"""(?:config\.|['"])(\w+)"""),
    "model.model_config": (
        ("models/**/*config*.py", "parallel_core/*config*.py", "pet/*config*.py"),
        _WORD,
    ),
    "optimizer": (("core/optim/*.py",), _WORD),
    "parallel": (("../mindspore/parallel/_auto_parallel_context.py",), _WORD),
    "runner_wrapper": (("wrapper/*.py", "../mindspore/nn/wrap/loss_scale.py"), _WORD),
    "train_dataset": (("dataset/**/*.py", "trainer/base_trainer.py"), _WORD),
}
_ABSENT = object()


def check_paths(file: str, overrides: dict[str, Any], own_code: Path | None) -> None:
    """`own_code` is the folder of the Python that the config registers. Raises ProgramError."""
    config = MindFormerConfig(file)  # with MindFormers' defaults
    folder = overrides.get("pretrained_model_dir")
    with suppress(OSError, ValueError, TypeError):  # MindFormers reports a broken one
        sizes = json.loads(Path(folder or "", "config.json").read_bytes()) if folder else {}
        config.model.model_config = {**sizes, **(config.model.model_config or {})}
    findings = [
        finding
        for path, value in overrides.items()
        for inner in _paths_in(path, value)
        if (finding := _unknown_key(config, inner, path, own_code))
    ]
    if findings:
        raise ProgramError(*findings)


def _paths_in(path: str, value: Any) -> Iterable[str]:
    """A section that is set as a whole may have a misspelt key too."""
    yield path
    if isinstance(value, dict) and path in _READERS:
        yield from (f"{path}.{key}" for key in value)


def _unknown_key(config: Any, path: str, setting: str, own_code: Path | None) -> Finding | None:
    steps = path.split(".")
    for depth, key in enumerate(steps):
        section = ".".join(steps[:depth])
        if value_at(config, ".".join(steps[: depth + 1]), _ABSENT) is not _ABSENT:
            continue
        present = value_at(config, section) if section else config
        if not isinstance(present, dict) and _reader_of(section) is None:
            return None  # a value with a form of its own, which MindFormers checks
        known = _known_keys(section, own_code)
        if key not in known:
            where = f"under `{section}`" if section else "at the top of a config"
            fix = _suggestion(config, section, key, list(map(str, present or ())), known)
            keys = ("mindformers", "set", setting)
            return Finding(f"MindFormers has no key `{key}` {where}", None, keys, fix, at_key=True)
    return None


def _reader_of(section: str) -> str | None:
    around = (name for name in _READERS if f"{section}.".startswith(f"{name}."))
    return max(around, key=len, default=None)


def _known_keys(section: str, own_code: Path | None) -> set[str]:
    if (name := _reader_of(section)) is None:
        return set()
    patterns, key = _READERS[name]
    package = Path(mindformers.__file__).parent
    files = [file for pattern in patterns for file in package.glob(pattern)]
    files += own_code.glob("*.py") if own_code else ()
    texts = (file.read_text("utf-8", "replace") for file in files)
    return {word for text in texts for word in re.findall(key, text)}


def _suggestion(config: Any, section: str, key: str, present: list[str], known: set[str]) -> str:
    elsewhere = {path.rpartition(".")[2]: path for path in reversed(list(_all_paths(config)))}
    if key in elsewhere:
        return f"did you mean `{elsewhere[key]}`?"
    if close := closest(key, present) or closest(key, sorted(known)):
        return f"did you mean `{f'{section}.{close}'.lstrip('.')}`?"
    close = closest(key, elsewhere)
    return f"did you mean `{elsewhere[close]}`?" if close else "remove it"


def _all_paths(section: dict[str, Any], prefix: str = "") -> Iterable[str]:
    for key, value in section.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _all_paths(value, f"{prefix}{key}.")
