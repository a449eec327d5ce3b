"""A MindFormers config on the user's side: what can be known of it without MindFormers."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardcase.case import limits
from shardcase.case.file_names import display_path
from shardcase.case.findings import UNKNOWN, Abandoned, Unreadable, described
from shardcase.case.mindformers.config_file import ConfigFile
from shardcase.case.mindformers.mistakes import wrong_product
from shardcase.case.mindformers.settings import MODEL_FOLDER, PARALLEL_SIZES, SPEED_UP, ConfigValues
from shardcase.case.yaml.decoding import read_text
from shardcase.problem import Keys, Place, Problem
from shardcase.program.user_code import MindFormersConfig
from shardcase.words import did_you_mean

_MAX_MEMORY = "context.max_device_memory"
_SECTIONS = frozenset(
    ["base_config", "model", "parallel_config", "run_mode", "runner_config", "trainer"]
)


@dataclass(frozen=True)
class ConfigSetup:
    code: MindFormersConfig
    device_num: int
    stages: int
    max_memory: str
    """As the config writes it. "0" if it has none, which sets no limit."""
    max_memory_place: Place
    warnings: tuple[Problem, ...]
    files: tuple[str, ...]
    """The config, and the other files of the user's that decide its plan."""


def is_config(data: Any) -> bool:
    """Whether a YAML document is a MindFormers config. No case has any of these keys."""
    return isinstance(data, dict) and ("base_config" in data or len(_SECTIONS & set(data)) > 1)


def read_config(
    file: str,
    folder: str,
    settings: Mapping[str, Any],
    place: Callable[[Keys], Place],
    device_num: int | None = None,
) -> ConfigSetup:
    """`place` finds keys in the case, whose folder is `folder`. Raises Unreadable."""
    _check_name(file, place)
    if _has_unknown(dict(settings)):
        raise Abandoned
    values = ConfigValues(ConfigFile(file), settings, place, written=lambda _: True)
    if problems := [*_not_training(values), *_wrong_sizes(values)]:
        raise Unreadable(*problems)
    stages = values.size("pipeline_stage")
    if device_num is not None and device_num % stages:
        raise Unreadable(wrong_product(values, device_num))
    named = _NamedFiles(values, Path(file).absolute(), Path(folder).absolute())
    code = MindFormersConfig(
        os.path.abspath(file),  # noqa: PTH100 - it also removes `..`, and keeps links
        os.path.abspath(folder),  # noqa: PTH100
        values.overrides | named.overrides,
    )
    return ConfigSetup(
        code,
        device_num or values.devices,
        stages,
        str(values.get(_MAX_MEMORY, 0)),
        values.place(_MAX_MEMORY),
        tuple(named.warnings),
        (*values.file.files, *named.files),
    )


def _has_unknown(value: Any) -> bool:
    """Whether a var could not be worked out. The case has reported that."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is UNKNOWN or any(map(_has_unknown, items))


def _check_name(file: str, place: Callable[[Keys], Place]) -> None:
    path = Path(file)
    if not os.path.exists(file):  # noqa: PTH110 - it never raises
        others = [other.name for other in path.parent.glob("*.y*ml")]
        fix = did_you_mean(path.name, others) or "write its path from the case file's folder"
        message = f"the config `{file}` does not exist"
    elif not file.endswith(("yaml", "yml")):
        message = "MindFormers reads a config only if its name ends in .yaml or .yml"
        fix = f"rename `{path.name}`, or name another file"
    else:
        return
    raise Unreadable(Problem(message, place(("mindformers", "config")), fix))


def _not_training(values: ConfigValues) -> Iterator[Problem]:
    mode = values.get("run_mode")
    if mode not in ("train", "finetune"):
        found = "has no `run_mode`" if mode is None else f"has `run_mode: {mode}`"
        message = f"shardcase compiles a training step, and this config {found}"
        yield Problem(message, values.place("run_mode"), "use `train` or `finetune`")
    elif not values.get("use_parallel"):
        message = "without `use_parallel`, MindFormers trains on one device and shards nothing"
        yield Problem(message, values.place("use_parallel"), "set `use_parallel: true`")


def _wrong_sizes(values: ConfigValues) -> Iterator[Problem]:
    wrong = [n for n in PARALLEL_SIZES if type(values.size(n)) is not int or values.size(n) < 1]
    for name in wrong:
        message = f"`{name}` must be a whole number from 1, not {described(values.size(name))}"
        yield Problem(message, values.place(f"parallel_config.{name}"))
    if not wrong and (values.devices >= 2**31 or values.size("pipeline_stage") > limits.RANKS):
        largest = max(PARALLEL_SIZES, key=values.size)
        message = f"`{largest}` ({values.size(largest):,}) is beyond what shardcase can compile"
        yield Problem(message, values.place(f"parallel_config.{largest}"), "use a smaller size")


class _NamedFiles:
    """Finds the files that a config names and that its plan depends on.

    MindFormers looks from the folder where it was started, which we can't know. That is mostly
    the root of its repository, two folders above the config.
    """

    def __init__(self, values: ConfigValues, config: Path, folder: Path) -> None:
        self.overrides: dict[str, str | None] = {}
        self.files: list[str] = []
        self.warnings: list[Problem] = []
        self._values = values
        self._starts = [folder, *Path(os.path.normpath(config)).parents[:4]]
        if written := values.get(MODEL_FOLDER):
            self._add_model_folder(str(written))
        if written := values.get(SPEED_UP):
            self._add_speed_up_file(str(written))

    def _add_model_folder(self, written: str) -> None:
        if not (found := self._find(Path(written, "config.json"))):
            message = (
                f"the model's sizes come from `{Path(written, 'config.json')}`, which is missing"
            )
            fix = (
                f"set `{MODEL_FOLDER}` to a folder that has the model's config.json from"
                " Hugging Face; the weights and the tokenizer are not needed"
            )
            raise Unreadable(Problem(message, self._values.place(MODEL_FOLDER), fix))
        _check_json(found)
        self.overrides[MODEL_FOLDER] = str(Path(found).parent)

    def _add_speed_up_file(self, written: str) -> None:
        self.overrides[SPEED_UP] = found = self._find(Path(written))
        if found:
            _check_json(found)
            return
        message, place = f"the speed-up file `{written}` is missing", self._values.place(SPEED_UP)
        if self._values.setting_of(SPEED_UP):
            raise Unreadable(Problem(message, place, "write its path from the case file's folder"))
        # Only a warning, since MindFormers' wheel has configs without the files that they name.
        fix = f"put it there (MindFormers' repository has its own), or set `{SPEED_UP}` to null"
        self.warnings.append(Problem(f"{message}, so the plan lacks its options", place, fix))

    def _find(self, path: Path) -> str | None:
        places = (os.path.normpath(start / path) for start in self._starts)
        if found := next(filter(os.path.isfile, places), None):
            self.files.append(found)
        return found


def _check_json(file: str) -> None:
    """MindFormers' own error would name neither the file nor the key."""
    text = read_text(display_path(file))
    place, reason = text.place(0, 0), "it must be UTF-8 without a byte order mark"
    try:
        if text.encoding == "utf-8" and not text.byte_order_mark:
            if isinstance(json.loads(text.content), dict):
                return
            reason = "it must be one JSON object"
    except json.JSONDecodeError as error:
        place, reason = text.place_of_offset(error.pos), error.msg
    raise Unreadable(Problem(f"MindFormers can't read this file: {reason}", place))
