"""A case's model to a `Program`, with every default resolved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardcase.case.build.build_layer import Names, float_type
from shardcase.case.build.build_net import NetBuilder
from shardcase.case.build.build_parallel import build_parallel
from shardcase.case.build.build_values import (
    check_spelling,
    literal_items,
    literals,
    numbers,
    tensor_or_plain,
)
from shardcase.case.case import Expectations
from shardcase.case.expand.variables import Scope
from shardcase.case.expand.variants import CODE_KEYS, KIND_KEYS, Variant
from shardcase.case.findings import Findings
from shardcase.case.grammar.case_keys import AmpModel, CallModel, CaseModel, LossScaleModel
from shardcase.problem import Keys, Problem
from shardcase.program.fields import step_keys
from shardcase.program.model import (
    DEFAULT_OPTIMIZER,
    Call,
    Cell,
    Layer,
    LossScale,
    MixedPrecision,
    Optimizer,
    Program,
)
from shardcase.words import quoted

_STEP_KEYS = step_keys(Program)
_NET_KEYS = ("layers", "params", "outputs", "lazy_inline")


@dataclass
class ProgramBuilder:
    model: CaseModel
    data: dict[str, Any]
    variant: Variant
    scope: Scope
    findings: Findings

    def __post_init__(self) -> None:
        self.nets = NetBuilder(self.variant.data["cells"], self.model.mesh or {}, self.findings)
        self.expected_results: tuple[tuple[Any, ...] | None, ...] = ()
        self.unused_keys: set[str] = set()
        self.warnings: tuple[Problem, ...] = ()
        """Those about other files than the case's."""

    def with_default_expectations(self, expect: Expectations) -> Expectations:
        return expect

    def build(self, allow_import: bool) -> Program:
        model, findings = self.model, self.findings
        inputs = {
            name: tensor_or_plain(tensor, ("inputs", name), "inputs", findings)
            for name, tensor in model.inputs.items()
        }
        parallel = build_parallel(
            model.parallel, self.data.get("parallel"), model.mesh or {}, findings
        )
        stages = self.nets.stages = parallel.get("pipeline_stages", 1)
        main, names = self.nets.net(model, inputs, (), self.scope)
        calls: tuple[Call, ...] = ()
        step: dict[str, Any] = {}
        if model.mode == "pynative":
            calls, main = self._calls(names), Cell(main.inputs, {}, (), consts=main.consts)
            self._check_pynative()
        else:
            step = self._step(pipelined=stages > 1)
            self._check_graph(main)
        layers = self._layers(main)
        self._check_stages(layers, stages)
        needs_gradients = model.mode == "graph" and model.step != "forward"
        return Program(
            inputs,
            main,
            self.nets.cells,
            model.mode,
            parallel,
            model.soc,
            training=needs_gradients if model.training is None else model.training,
            calls=calls,
            import_paths=self._import_paths(layers, allow_import),
            **step,
        )

    def _step(self, pipelined: bool) -> dict[str, Any]:
        """The fields of a `Program` that say what is compiled around the net."""
        model, findings = self.model, self.findings
        fields: dict[str, Any] = {
            "dataset_sink": model.dataset_sink,
            "search": literals(model.search, ("search",), findings),
            "speed_up": literals(model.speed_up, ("speed_up",), findings),
        }
        values = {key: getattr(model, key) for key in _STEP_KEYS}
        values.update(amp=self._amp(), optimizer=self._optimizer(), loss_scale=self._loss_scale())
        needed_steps = _STEP_KEYS | ({"sens": "grad"} if model.sens == "input" else {})
        for key, step in needed_steps.items():
            if step in (None, model.step) or (key == "micro_batches" and pipelined):
                fields[key] = values[key]
            else:
                other = "`pipeline_stages` or " if key == "micro_batches" else ""
                self._has_no_effect(key, f"without {other}`step: {step}`")
        return fields

    def _has_no_effect(self, key: str, reason: str) -> None:
        """Reports the key if it is written, unless cases of different kinds share it."""
        if self.data.get(key) in (None, [], {}):
            return
        self.unused_keys.add(key)
        if not self._is_for_other_cases(is_own=key in self.variant.overrides):
            self.findings.error((key,), f"`{key}` has no effect {reason}", "remove it", at_key=True)

    def _is_for_other_cases(self, is_own: bool) -> bool:
        """Whether a key may have an effect on other cases. `is_own`: this case's entry has it."""
        is_shared = bool(self.variant.axes) or not is_own
        kind_is_known = all(map(self.findings.intact, KIND_KEYS))
        return (is_shared and self.variant.kinds_differ) or not kind_is_known

    def _check_graph(self, main: Cell) -> None:
        model, findings = self.model, self.findings
        if not all(findings.intact((key,)) for key in ("mode", *CODE_KEYS)):
            return
        if model.calls and not main.layers:
            findings.error(("calls",), "`calls` needs `mode: pynative`", "add that", at_key=True)
            return
        self._has_no_effect("calls", "without `mode: pynative`")
        if not findings.intact(("layers",)) or not findings.intact(("outputs",)):
            return
        if not main.layers and not main.outputs:
            fix = "add some, such as `layers: {y: {op: ReLU, args: [x]}}`"
            findings.error(("layers",), "the case has no `layers`", fix)
        elif model.step == "train" and len(main.outputs) > 1 and not findings.errors:
            message = (
                f"`step: train` needs exactly one output, but there are {quoted(main.outputs)}"
            )
            keys = ("outputs",) if model.outputs else ("step",)
            findings.error(keys, message, f"name the loss: `outputs: [{main.outputs[-1]}]`")

    def _check_pynative(self) -> None:
        for key in (*_STEP_KEYS, *_NET_KEYS, "dataset_sink", "search", "speed_up"):
            self._has_no_effect(key, "in `pynative` mode, which only executes `calls`")
        if not self.model.calls and self.findings.intact(("calls",)):
            fix = "add some, such as `calls: [{cell: net, args: [x]}]`"
            self.findings.error(("mode",), "a `pynative` case needs `calls`", fix)

    def _calls(self, names: Names) -> tuple[Call, ...]:
        names.sections = {n: s for n, s in names.sections.items() if s in ("inputs", "consts")}
        built = [self._call(call, ("calls", i), names) for i, call in enumerate(self.model.calls)]
        self.expected_results = tuple(expected for _, expected in built)
        return tuple(call for call, _ in built)

    def _call(
        self, model: CallModel, keys: Keys, names: Names
    ) -> tuple[Call, tuple[Any, ...] | None]:
        findings = self.findings
        args = literal_items(model.args, (*keys, "args"), findings, names.ref)
        if key := self.nets.cell(model.cell, self.scope, {}, (*keys, "cell")):
            self.nets.check_arguments(key, len(args), (*keys, "args"))
        sens = None
        if model.sens is not None:
            sens = _nested_numbers(model.sens, (*keys, "sens"), findings)
            if model.grad is None and findings.intact(keys):
                fix = "add `grad: inputs`, or remove it"
                message = "`sens` has no effect without `grad`"
                findings.error((*keys, "sens"), message, fix, at_key=True)
        if model.expect == []:
            findings.error((*keys, "expect"), "`expect` is empty", "give one entry for each result")
        expected = model.expect and _nested_numbers(model.expect, (*keys, "expect"), findings)
        return Call(key or model.cell, args, model.grad, sens), expected or None

    def _optimizer(self) -> Optimizer:
        written = self.model.optimizer or DEFAULT_OPTIMIZER.name
        name = written if isinstance(written, str) else written.name
        keywords = None if isinstance(written, str) else written.model_extra
        attrs = literals(keywords, ("optimizer",), self.findings)
        check_spelling(name, ("optimizer", "name"), self.findings)
        defaults = DEFAULT_OPTIMIZER.attrs if name == DEFAULT_OPTIMIZER.name else {}
        return Optimizer(name, defaults | attrs)

    def _amp(self) -> MixedPrecision | None:
        amp = self.model.amp
        if isinstance(amp, AmpModel):
            return MixedPrecision(amp.level, float_type(amp.dtype, ("amp", "dtype"), self.findings))
        return amp and MixedPrecision(amp)

    def _loss_scale(self) -> LossScale | None:
        scale = self.model.loss_scale
        if not isinstance(scale, LossScaleModel):
            return None if scale is None else LossScale(scale)
        for key in () if scale.dynamic else sorted(scale.model_fields_set & {"factor", "window"}):
            message = f"`{key}` has no effect on a fixed scale"
            self.findings.error(("loss_scale", key), message, "add `dynamic: true`", at_key=True)
        return LossScale(scale.value, scale.dynamic, scale.factor, scale.window)

    def _layers(self, main: Cell) -> dict[Keys, Layer]:
        """The layers that have a `stage` or an `import`, by their keys in the file."""
        return {
            (*(("cells", cell.name) if cell is not main else ()), "layers", name): layer
            for cell in (main, *self.nets.cells.values())
            for name, layer in cell.layers.items()
            if layer.stage is not None or layer.kind == "import"
        }

    def _check_stages(self, layers: dict[Keys, Layer], count: int) -> None:
        written: list[tuple[int, Keys]] = []
        for keys, layer in layers.items():
            stages = (layer.stage,) if isinstance(layer.stage, int) else layer.stage or ()
            written += [(stage, (*keys, "stage", index)) for index, stage in enumerate(stages)]
        beyond = [(stage, keys) for stage, keys in written if stage >= count]
        if not beyond or not self.findings.intact(("parallel", "pipeline_stages")):
            return
        (stage, keys), used = beyond[0], {stage for stage, _ in written}
        if count == 1:
            message = "`stage` has no effect without `pipeline_stages`"
            self.findings.warn(keys[:-1], message, "set that under `parallel`")
        elif count in (len(used), len(used | {0})):  # MindSpore only counts the stages in use
            message = f"there is no stage {stage}: `pipeline_stages` is {count}"
            self.findings.error(keys, message, f"stages count from 0 to {count - 1}")

    def _import_paths(self, layers: dict[Keys, Layer], allow_import: bool) -> tuple[str, ...]:
        imports = {keys: layer for keys, layer in layers.items() if layer.kind == "import"}
        for keys, layer in imports.items() if not allow_import else ():
            message = f"importing `{layer.target}` would run its code"
            fix = "pass --allow-import if you trust this file"
            self.findings.error((*keys, "import"), message, fix)
        if not imports:
            return ()
        folders = [Path(file.text.file).absolute().parent for file in self.variant.files]
        return tuple(dict.fromkeys(map(str, [*folders, Path.cwd()])))


def _nested_numbers(data: Any, keys: Keys, findings: Findings) -> Any:
    """Results may differ in shape, so the outermost list need not be rectangular."""
    if isinstance(data, list):
        return tuple(numbers(item, (*keys, i), findings)[0] for i, item in enumerate(data))
    return numbers(data, keys, findings)[0]
