"""The values of a config once the case's `set` is applied, and the sizes that follow from them."""

import copy
import json
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardcase.case.findings import Unreadable, described
from shardcase.case.mindformers.config_file import ConfigFile
from shardcase.problem import Keys, Place, Problem
from shardcase.program.user_code import MindFormersConfig
from shardcase.protocol.data_loaders import loader_length
from shardcase.protocol.dotted_paths import BadPath, set_value_at, value_at
from shardcase.words import counted

if TYPE_CHECKING:
    from shardcase.case.case import Case

MODEL = "model.model_config"
MODEL_FOLDER = "pretrained_model_dir"
SPEED_UP = "context.ascend_config.parallel_speed_up_json_path"
PARALLEL_SIZES = ("data_parallel", "model_parallel", "context_parallel", "pipeline_stage")
"""The keys of `parallel_config` whose product is the number of devices."""


class ConfigValues:
    """Raises Unreadable."""

    def __init__(
        self,
        file: ConfigFile,
        settings: Mapping[str, Any],
        place_in_case: Callable[[Keys], Place],
        written: Callable[[str], bool],
    ) -> None:
        self.file = file
        self.overrides = file.with_aliases(settings)
        self._place_in_case = place_in_case
        self._set_paths = [path for path in settings if written(path)]
        self._data = copy.deepcopy(file.data)
        for path, value in self.overrides.items():
            self._set(path, copy.deepcopy(value))

    @classmethod
    def of_case(cls, case: "Case") -> "ConfigValues":
        assert isinstance(case.code, MindFormersConfig)
        source = case.source
        return cls(
            ConfigFile(_shown(case.code.file, case.file)),
            case.code.overrides,
            source.place,
            written=lambda path: source.locate(("mindformers", "set", path)).depth == 3,
        )

    def get(self, path: str, default: Any = None) -> Any:
        value = value_at(self._data, path)
        return default if value is None else value

    def place(self, path: str) -> Place:
        """The line of `set` that gives the value, or else the config's line."""
        if setting := self.setting_of(path):
            return self._place_in_case(("mindformers", "set", setting))
        return self.file.place(path)

    def setting_of(self, path: str) -> str | None:
        """The key of `set` that gives this value, if one does."""
        covering = (each for each in self._set_paths if f"{path}.".startswith(f"{each}."))
        return max(covering, key=len, default=None)

    def paths_named(self, name: str) -> list[str]:
        """The paths in `set` and in the config whose last key is this one."""
        paths = [*self._set_paths, *self.file.paths]
        return [path for path in paths if path.rpartition(".")[2] == name]

    def size(self, name: str) -> Any:
        return self.get(f"parallel_config.{name}", 1)

    @property
    def devices(self) -> int:
        return int(math.prod(map(self.size, PARALLEL_SIZES)))

    def model_value(self, name: str) -> Any:
        """A value of the model, from the config or else from Hugging Face's config.json."""
        return self.get(f"{MODEL}.{name}", self._hugging_face.get(name))

    @property
    def layers_key(self) -> str:
        """Models of the older kind call it `num_layers`."""
        return "num_hidden_layers" if self.model_value("num_hidden_layers") else "num_layers"

    @property
    def chunks(self) -> int:
        """How many separate runs of layers each stage holds."""
        interleaved = self.get("parallel.pipeline_config.pipeline_interleave")
        return int(self.model_value("pp_interleave_num") or 1) if interleaved else 1

    @property
    def micro_batches(self) -> int:
        """MindFormers accumulates gradients only where there is no pipeline."""
        if self.size("pipeline_stage") > 1:
            return int(self.size("micro_batch_num"))
        return int(self.get("runner_config.gradient_accumulation_steps", 1))

    @property
    def samples(self) -> int:
        """Of one step, on all devices together."""
        each = self.get("runner_config.batch_size", 1) * self.get("micro_batch_interleave_num", 1)
        return int(each * self.micro_batches * self.size("data_parallel"))

    @property
    def tokens_of_a_sample(self) -> int | None:
        data = self.get("train_dataset.data_loader")
        length = loader_length(data if isinstance(data, dict) else {})
        return length or self.model_value("seq_length")

    @cached_property
    def _hugging_face(self) -> dict[str, Any]:
        if not (folder := self.get(MODEL_FOLDER)):
            return {}
        try:
            sizes = json.loads(Path(folder, "config.json").read_bytes())
        except (OSError, ValueError):  # `read_config` reports it
            return {}
        return sizes if isinstance(sizes, dict) else {}

    def _set(self, path: str, value: Any) -> None:
        try:
            set_value_at(self._data, path, value)
        except BadPath as bad:
            what, fix = described(bad.value), f"set `{bad.reached}` as a whole"
            if isinstance(bad.value, list):
                what = f"a list of {counted(len(bad.value), 'item')}"
                fix += ", or name an item by its index, from 0"
            message = f"`{path}` can't be set: `{bad.reached}` is {what}"
            raise Unreadable(Problem(message, self.place(path), fix)) from None


def _shown(file: str, case_file: str) -> str:
    """The config's path in the form of the case's: from the current folder, if that one is."""
    path = Path(file)
    is_near = not Path(case_file).is_absolute() and path.is_relative_to(Path.cwd())
    return str(path.relative_to(Path.cwd())) if is_near else file
