"""A case whose subject is a script or a MindFormers config."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardcase.case.build.build_parallel import default_ranks
from shardcase.case.build.build_program import ProgramBuilder
from shardcase.case.case import Expectations, PlanExpectation
from shardcase.case.expand.variables import as_text
from shardcase.case.file_names import closest_file, display_path
from shardcase.case.findings import Abandoned, Unreadable
from shardcase.case.grammar.code_keys import MindFormersModel, ScriptModel, Word
from shardcase.case.grammar.parallel_keys import ParallelModel
from shardcase.case.source import CaseSource
from shardcase.files import is_file
from shardcase.problem import Keys, Problem
from shardcase.program.model import Cell, Program
from shardcase.program.user_code import Script, UserCode
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.dotted_paths import value_at
from shardcase.protocol.hardware import size_in_bytes
from shardcase.protocol.metrics import MAX_MEMORY

if TYPE_CHECKING:
    from shardcase.case.mindformers import ConfigSetup

_KEYS_OF_ANY_SUBJECT = (
    *("format", "description", "tags", "expect", "skip", "xfail", "timeout"),
    *("parallel", "soc", "hardware", "script", "mindformers"),
)
_KEYS_OF_A_SPECIFICATION = (
    *("inputs", "params", "consts", "layers", "outputs", "mesh"),
    *("step", "grad", "training", "amp"),
)
_NUMBER_OR_BOOLEAN = re.compile(r"(?i)true|false|yes|no|on|off|[-+]?\.?\d[\d.]*(e[-+]?\d+)?")
_PARALLEL_KEYS = ("device_num", "global_rank")


class CodeBuilder(ProgramBuilder):
    """After `build`, `code` is the subject and `ranks` are the ranks to compile.

    The program has only the devices, the chip, and any layers that specify a script.
    """

    source: CaseSource
    code: UserCode
    ranks: list[int]
    _max_memory = 0

    def build(self, allow_import: bool) -> Program:
        model, findings = self.model, self.findings
        name = "script" if model.script is not None else "mindformers"
        if model.script is not None and model.mindformers is not None:
            message = "a case has one subject, but this one has `script` and `mindformers`"
            findings.error(("mindformers",), message, "remove one of them", at_key=True)
        is_specified = name == "script" and "layers" in self.data
        self._check_other_keys(name, is_specified)
        blocks = [model.expect, *(b for b in model.expect.when if b.if_)] if model.expect else []
        self._mentions_numerics = any(block.numerics is not None for block in blocks)
        self._mentions_memory = any(MAX_MEMORY in block.model_fields_set for block in blocks)
        written = model.parallel or ParallelModel()
        if not allow_import:
            what = "its script" if name == "script" else "MindFormers, and any code that it names"
            fix = "pass --allow-import if you trust this file"
            findings.error((name,), f"this case would run {what}", fix, at_key=True)
        devices, stages = written.device_num, None
        if model.script is not None:
            self.code = self._script(model.script, is_specified)
        else:
            assert model.mindformers is not None
            setup = self._config(model.mindformers, devices)
            self.code, self.warnings = setup.code, setup.warnings
            devices, stages = setup.device_num, setup.stages
        if devices is None and findings.intact(("parallel", "device_num")):
            fix = "for example `parallel: {device_num: 8}`"
            findings.error((name,), f"`{name}` needs the number of devices", fix, at_key=True)
        parallel = ParallelModel(
            device_num=devices, global_rank=written.global_rank, pipeline_stages=stages
        )
        self.ranks = default_ranks(parallel, findings)
        if written.global_rank is None and stages is None:
            self.ranks = []  # only the compile shows the stages
        program = Program({}, Cell((), {}, ()), soc=model.soc)
        if is_specified:
            program = self._specification(allow_import)
        return replace(program, parallel={"device_num": devices or 1})

    def with_default_expectations(self, expect: Expectations) -> Expectations:
        if expect.errors:
            return expect
        if isinstance(self.code, Script) and self.model.layers and not self._mentions_numerics:
            return replace(expect, numerics=Tolerance())  # the layers are there to be compared with
        if self._max_memory and not self._mentions_memory:  # `null` turns the default off
            block = PlanExpectation(("mindformers",), budgets={MAX_MEMORY: self._max_memory})
            return replace(expect, plans=(*expect.plans, block))
        return expect

    def _check_other_keys(self, name: str, is_specified: bool) -> None:
        reason = f"beside `{name}`: the {'script' if name == 'script' else 'config'} decides that"
        for key in self.model.model_fields_set.difference(_KEYS_OF_ANY_SUBJECT):
            if name != "script" or key not in _KEYS_OF_A_SPECIFICATION:
                self._has_no_effect(key, reason)
            elif not is_specified:
                self._has_no_effect(key, "beside `script`, unless `layers` say what it computes")
        written = self.model.parallel.model_fields_set if self.model.parallel else set()
        own = self.variant.overrides.get("parallel") or ()
        for key in written.difference(_PARALLEL_KEYS):
            if not self._is_for_other_cases(is_own=key in own):
                fix = "remove it: here `parallel` takes only `device_num` and `global_rank`"
                message = f"`{key}` has no effect {reason}"
                self.findings.error(("parallel", key), message, fix, at_key=True)

    def _specification(self, allow_import: bool) -> Program:
        """The layers, without the keys that only say how a graph is sharded."""
        model = self.model
        if model.step == "train":
            message = "the layers beside `script` can't specify a training step"
            self.findings.error(("step",), message, "write `step: grad`, and return the gradients")
        kept = {key: getattr(model, key) for key in (*_KEYS_OF_A_SPECIFICATION, "soc")}
        self.model = type(model).model_construct(**kept)
        self.data = {key: value for key, value in self.data.items() if key in kept}
        return super().build(allow_import)

    def _check_stages(self, *_: object) -> None:
        """A specification runs on one device, where `stage` means nothing."""

    def _script(self, written: ScriptModel | str, is_specified: bool) -> Script:
        model = ScriptModel(file=written) if isinstance(written, str) else written
        findings = self.findings
        if model.function is None and is_specified and findings.intact(("script",)):
            message = "beside `layers`, a script needs a `function` that takes their tensors"
            fix = f"for example `script: {{file: {model.file}, function: step}}`"
            findings.error(("script",), message, fix, at_key=True)
        if model.function is not None and not model.function.isidentifier():
            message = f"`{model.function}` can't be the name of a function"
            findings.error(("script", "function"), message, "for example `function: main`")
        if is_specified and "graph" in model.model_fields_set:
            message = "`graph` has no effect beside `layers`: such a script runs in PyNative mode"
            findings.error(("script", "graph"), message, "remove it", at_key=True)
        for name in model.env:
            if not name or "=" in name or "\0" in name:
                message = f"`{name}` can't be the name of an environment variable"
                findings.error(("script", "env", name), message, "write `NAME: value`", at_key=True)
        file = self._existing_file(model.file, ("script", "file"))
        self.source.code_files = [file]
        return Script(
            file,
            self._folder,
            model.function,
            tuple(self._text(word, ("script", "args", i)) for i, word in enumerate(model.args)),
            {name: self._text(word, ("script", "env", name)) for name, word in model.env.items()},
            model.graph,
        )

    def _config(self, written: MindFormersModel | str, devices: int | None) -> "ConfigSetup":
        from shardcase.case.mindformers import read_config

        model = MindFormersModel(config=written) if isinstance(written, str) else written
        for path in model.set:
            if "" in path.split("."):
                message = f"`{path}` is not a dotted path of keys"
                fix = "for example `parallel_config.model_parallel`"
                raise self.findings.abandon(("mindformers", "set", path), message, fix)
        if not self.findings.intact(("mindformers",)):
            raise Abandoned  # without a part of `set`, the config may seem to have other mistakes
        name = self._text(model.config, ("mindformers", "config")).replace("\\", "/")
        file = display_path(self.variant.file.text.folder / name.replace("\0", ""))
        setup = read_config(file, self._folder, model.set, self.source.place, devices)
        self._check_quoted_values(model.set, file)
        self.source.code_files = setup.files
        self.source.places_elsewhere["mindformers", MAX_MEMORY] = setup.max_memory_place
        try:
            self._max_memory = size_in_bytes(setup.max_memory)
        except ValueError as error:
            problem = Problem(str(error), setup.max_memory_place, "write it like `58GB`")
            raise Unreadable(problem) from None
        return setup

    @property
    def _folder(self) -> str:
        return str(self.variant.file.text.folder.absolute())

    def _existing_file(self, written: str, keys: Keys) -> str:
        path = Path(self._folder, written.replace("\\", "/"))
        if not is_file(path):
            close = closest_file(path) if written else None
            fix = "the path is relative to this file"
            if close and close != path.name:
                fix = f"did you mean `{Path(written).with_name(close)}`?"
            self.findings.error(keys, f"there is no file `{written}`", fix)
        # Without `..` the path is easier to read, but after a symbolic link it would be another.
        short = os.path.normpath(path)
        return short if is_file(short) and is_file(path) and path.samefile(short) else str(path)

    def _text(self, word: Word, keys: Keys) -> str:
        text = word if isinstance(word, str) else self._as_written(word, keys)
        if "\0" in text:
            self.findings.error(keys, "a program can't be given a NUL character", "remove it")
        return text

    def _as_written(self, word: Word, keys: Keys) -> str:
        """So that `1.10` and `True` keep their spelling. A var's value has none."""
        written = self.source.scalar_at(keys)
        return written if re.fullmatch(r"[\w.+-]+", written) else as_text(word)

    def _check_quoted_values(self, settings: dict[str, Any], file: str) -> None:
        """MindFormers would take the text "false" for true."""
        from shardcase.case.mindformers.config_file import ConfigFile

        for path, text in settings.items():
            if isinstance(text, str) and _NUMBER_OR_BOOLEAN.fullmatch(text):
                own = value_at(ConfigFile(file).data, path)
                if isinstance(own, bool | int | float):
                    message = (
                        f"`{path}` is set to the text `{text}`, and the config has {as_text(own)}"
                    )
                    fix = "write it without quotes, as a number or as `true` or `false`"
                    self.findings.error(("mindformers", "set", path), message, fix)
