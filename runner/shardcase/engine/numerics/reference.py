"""The same net on one device: in PyNative mode, or as a compiled graph through our evaluator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Protocol

import mindspore as ms
import numpy as np
from mindspore import nn

from shardcase.engine.eager import routing
from shardcase.engine.eager.kernels import fused_operators
from shardcase.engine.numerics.kernels import CpuKernels, failures_as_obstacles, on_cpu, to_numpy
from shardcase.engine.numerics.step import (
    Inputs,
    Step,
    input_gradients,
    joined,
    named_outputs,
    parameter_gradients,
    unsharded,
    with_noise,
)
from shardcase.engine.plan.cell_tree import scopes_of
from shardcase.engine.plan.observe import compile_step
from shardcase.engine.plan.read_plan import final_graph
from shardcase.engine.subjects.layers import data
from shardcase.engine.subjects.layers.as_subject import BuiltNet, build
from shardcase.engine.virtual import devices
from shardcase.evaluate.interpreter import Observer, Rank
from shardcase.evaluate.lockstep import Stalled, run_ranks
from shardcase.evaluate.replacements import REPLACEMENTS
from shardcase.evaluate.rounding import COARSE, as_float32, as_typed
from shardcase.evaluate.slices import distance
from shardcase.evaluate.tensor_comparison import Key
from shardcase.evaluate.values import Array, Rounding, Unverified, Variable
from shardcase.graph.nodes import Model
from shardcase.graph.scopes import Scopes
from shardcase.program.model import Plain
from shardcase.program.paths import longest_prefix

_SUBJECT = "the unsharded net"
Tensors = Mapping[Key, Array]


@dataclass(frozen=True)
class StartingWeight:
    """A parameter of the net, or of its optimizer, before the step."""

    path: str
    owner: str
    """MindSpore's name for it; for an optimizer's state, for the parameter that it belongs to."""
    values: Array
    dtype: str
    trained: bool
    """Whether its change shows a gradient."""
    compared: bool


class Reference(Protocol):
    """A step on one device, whose graph our evaluator can run."""

    @property
    def weights(self) -> Mapping[str, StartingWeight]:
        """By MindSpore's names."""

    def evaluated(self, rounding: Rounding, observe: Observer | None = None) -> Tensors: ...


class OneDevice:
    def __init__(
        self, step: Step, kernels: CpuKernels, weights: Mapping[str, StartingWeight] | None = None
    ) -> None:
        """With `weights`, it starts from the values of another copy of the net."""
        self.step = step
        self._kernels = kernels
        self._program = unsharded(step.program, step.turns()[0])
        with on_cpu(), failures_as_obstacles(_SUBJECT):
            self._net = build(self._program, with_data=True)
            self.weights = dict(_weights(self._net))
            """The keys are MindSpore's names."""
        if weights:
            self.weights = {name: weights.get(name, own) for name, own in self.weights.items()}

    def run(self, replacing: bool = False) -> tuple[dict[Key, Array], bool]:
        """The step's tensors, and whether PyNative made them. Call it only once.

        With `replacing`, PyNative gets our maths for the fused operators that have no CPU kernel.
        """
        replacements = self._replacements() if replacing else nullcontext()
        try:
            with on_cpu(), failures_as_obstacles(_SUBJECT), replacements:
                return self._run(_Eager(self._net, self.step, self.weights)), True
        except Unverified:
            return self.evaluated(as_typed), False

    def _replacements(self) -> AbstractContextManager[None]:
        names = fused_operators.RULES.keys() & REPLACEMENTS.keys()
        note = self._kernels.replaced.add
        return routing.answered_by(
            {name: routing.Rule(fused_operators.RULES[name], on_use=note) for name in names}
        )

    def evaluated(self, rounding: Rounding, observe: Observer | None = None) -> dict[Key, Array]:
        device = _Evaluated(self._graphs, self.weights, self._kernels, rounding, observe)
        with on_cpu():
            return self._run(device)

    def _run(self, device: "_Eager | _Evaluated") -> dict[Key, Array]:
        """`forward` gives the outputs, the gradients, or for `train` the loss and the gradients."""
        program = self._program
        results = [device.forward(inputs) for inputs in self.step.turns()]
        if program.step == "train":
            results, gradients = map(list, zip(*results, strict=True))
            names = [weight.name for weight in self._net.step.weights]
            device.update(list(map(self._combined, names, zip(*gradients, strict=True))))
        named = input_gradients if program.step == "grad" else named_outputs
        turns = [dict(named(program, result)) for result in results]
        tensors = {key: self._gathered(key, [turn[key] for turn in turns]) for key in turns[0]}
        if program.step == "grad":
            shares = [dict(parameter_gradients(program, self._net, result)) for result in results]
            for name in shares[0]:
                combined = self._combined(name, [share[name] for share in shares])
                tensors["gradient", self.weights[name].path] = combined
        for name, values in device.values().items():
            if (weight := self.weights[name]).compared:
                tensors["change", weight.path] = change(weight.values, values)
        return tensors

    def _combined(self, name: str, gradients: Sequence[Array]) -> Array:
        step = self.step
        if not isinstance(gradients[0], np.ndarray):
            raise Unverified(f"the gradient of `{self.weights[name].path}` is sparse")
        factor = step.loss_factor / step.divisors.get(name, 1)
        if step.program.sens is None and not step.program.loss_scale:  # with either, they add up
            factor /= step.micro_batches
        return np.asarray(reduce(np.add, gradients) * factor, gradients[0].dtype)

    def _gathered(self, key: Key, turns: Sequence[Array]) -> Array:
        """Micro-batches add up; the batches of data-parallel ranks follow each other."""
        step = self.step
        if key[0] == "gradient":
            whole = joined(turns)
            return np.asarray(whole * step.loss_factor, whole.dtype)
        size = step.micro_batches
        return joined([reduce(np.add, turns[at : at + size]) for at in range(0, len(turns), size)])

    @cached_property
    def _graphs(self) -> "_Graphs":
        devices.become(0, {}, self._program.soc)
        with failures_as_obstacles(_SUBJECT):
            net = build(self._program)
            trains = self._program.step == "train"
            first = _LossAndGradients(net.step) if trains else net.step
            forward = final_graph(compile_step(first, net.arguments))
            scopes = scopes_of(net)
            if not trains:
                return _Graphs(forward, scopes)
            gradients = [ms.Tensor(np.zeros(w.shape), w.dtype) for w in net.step.weights]
            update = _Update(net.step)
            return _Graphs(forward, scopes, final_graph(compile_step(update, gradients)))


def run_alone(rank: Rank) -> Any:
    """What an unsharded graph returns. If it can't run, the parallel compiler is not at fault."""
    try:
        return run_ranks([rank])[0]
    except Stalled as stalled:
        wait = stalled.stall.waits[0]
        reason = f"on one device, too, {wait.op} gets {wait.offers}"
        raise Unverified(reason, layer=wait.layer) from None


def rounding_noise(one_device: Reference, exact: Tensors | None = None) -> dict[Key, Array]:
    """How far each element moves when the graph is evaluated with a few bits less."""
    exact = exact or one_device.evaluated(as_float32)
    coarse = [one_device.evaluated(rounding) for rounding in COARSE]
    noise = {}
    for key, values in exact.items():
        runs = [run[key] for run in coarse if run[key].shape == values.shape]
        moved = np.max([finite(distance(run, values)) for run in (values, *runs)], axis=0)
        # Where all is noise, an element that happened to stay put is no more exact than the others.
        sizes = finite(np.abs(values.astype(complex)))
        widespread = values.dtype.kind == "f" and moved.sum() > sizes.sum()
        noise[key] = np.asarray(np.maximum(moved, moved.max()) if widespread else moved)
    return noise


def finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def change(before: Array, after: Array) -> Array:
    wide = np.result_type(before, np.float64) if before.dtype.kind in "fc" else np.int64
    return np.asarray(after.astype(wide) - before.astype(wide))


class _LossAndGradients(nn.Cell):
    def __init__(self, training: Any) -> None:
        super().__init__(auto_prefix=False)
        self.network = training.network
        self.weights = training.weights

    def construct(self, *inputs: Any) -> Any:
        return ms.value_and_grad(self.network, None, self.weights)(*inputs)


class _Update(nn.Cell):
    def __init__(self, training: Any) -> None:
        super().__init__(auto_prefix=False)
        self.optimizer = training.optimizer

    def construct(self, *gradients: Any) -> Any:
        return self.optimizer(gradients)


class _Eager:
    def __init__(self, net: BuiltNet, step: Step, weights: Mapping[str, StartingWeight]) -> None:
        self._net, self._program = net, step.program
        self._parameters = {item.name: item for item in net.step.get_parameters()}
        self._forward = net.step
        if step.program.step == "train":
            self._forward = ms.value_and_grad(net.step.network, None, net.step.weights)
        for name, weight in weights.items():
            if weight.path in net.parameters and weight.path not in net.written_parameters:
                parameter = self._parameters[name]
                parameter.set_data(ms.Tensor(weight.values, parameter.dtype))

    def forward(self, inputs: Inputs) -> Any:
        arguments = [
            data.literal(item.value)
            if isinstance(item, Plain)
            else ms.Tensor(np.array(inputs[name]), data.dtype(item.dtype))
            for name, item in self._program.inputs.items()
        ]
        return to_numpy(self._forward(*arguments))

    def update(self, gradients: Sequence[Array]) -> None:
        pairs = zip(gradients, self._net.step.weights, strict=True)
        self._net.step.optimizer(tuple(ms.Tensor(values, w.dtype) for values, w in pairs))

    def values(self) -> Mapping[str, Array]:
        return {name: to_numpy(parameter) for name, parameter in self._parameters.items()}


@dataclass(frozen=True)
class _Graphs:
    forward: Model
    scopes: Scopes
    update: Model | None = None


class _Evaluated:
    def __init__(
        self,
        graphs: _Graphs,
        weights: Mapping[str, StartingWeight],
        kernels: CpuKernels,
        rounding: Rounding,
        observe: Observer | None,
    ) -> None:
        self._graphs, self._kernels = graphs, kernels
        self._rounding, self._observe = rounding, observe
        self._variables = {name: Variable(w.values, w.dtype) for name, w in weights.items()}

    def forward(self, inputs: Inputs) -> Any:
        return self._evaluate(self._graphs.forward, list(inputs.values()))

    def update(self, gradients: Sequence[Array]) -> None:
        assert self._graphs.update
        self._evaluate(self._graphs.update, gradients)

    def values(self) -> Mapping[str, Array]:
        return {name: variable.value for name, variable in self._variables.items()}

    def _evaluate(self, model: Model, inputs: Sequence[Array]) -> Any:
        scopes, variables, kernels = self._graphs.scopes, self._variables, self._kernels
        rank = Rank(0, model, scopes, inputs, variables, lambda _: (0,), kernels, self._rounding)
        rank.observe = self._observe
        return run_alone(rank)


def _weights(net: BuiltNet) -> Iterator[tuple[str, StartingWeight]]:
    paths = {parameter.name: path for path, parameter in net.parameters.items()}
    trained = {weight.name for weight in getattr(net.step, "weights", ())}
    for parameter in net.step.get_parameters():
        name, dtype = parameter.name, str(parameter.dtype).lower()
        values = to_numpy(parameter.init_data() if parameter.has_init else parameter)
        if path := paths.get(name):
            if path not in net.written_parameters and not _initialised_by_case(net, path):
                values = with_noise(values, path, dtype)
            yield name, StartingWeight(path, name, values, dtype, name in trained, compared=True)
            continue
        # The state shows what a change can hide: Adam's first step ignores a gradient's size.
        state, _, owner = name.partition(".")
        is_state = owner in trained
        path = f"{state}.{paths[owner]}" if is_state else name
        yield name, StartingWeight(path, owner, values, dtype, is_state, compared=is_state)


def _initialised_by_case(net: BuiltNet, path: str) -> bool:
    """Whether the case sets the parameter's values, as `bias_init` does for `dense.bias`."""
    layer = net.written[longest_prefix(path, net.written) or ""]
    leaf = path.rpartition(".")[2]
    return f"{leaf}_init" in layer.attrs or leaf in layer.attrs
