"""The case's layers on one device: the data that the script gets, and what it must compute."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from shardcase.codec import encode
from shardcase.engine.numerics.kernels import CpuKernels
from shardcase.engine.numerics.reference import OneDevice, finite, rounding_noise
from shardcase.engine.numerics.step import Step, dynamic_sizes, input_values
from shardcase.engine.subjects.layers import data
from shardcase.evaluate.rounding import as_float32, as_typed
from shardcase.evaluate.slices import distance
from shardcase.evaluate.tensor_comparison import Key
from shardcase.evaluate.values import Array, Unverified, widened
from shardcase.program.model import Layer, Plain, Program, Ref, Tensor, refs
from shardcase.program.one_device import on_one_device
from shardcase.program.paths import layer_copies


class Specification:
    """Making one runs kernels, so this process must not fork afterwards. Raises Unverified."""

    def __init__(self, program: Program) -> None:
        self._program = program = on_one_device(program)
        self.kernels = CpuKernels()
        self._inputs = input_values(program, dynamic_sizes(program)[0])
        self._forward = self._one_device(replace(program, step="forward"))
        self.tensors, self.independent = self._forward.run()
        """One device's outputs and gradients, and whether PyNative mode has computed them."""
        self._devices = [self._forward]
        self._sens: Any = None
        if program.step == "grad":
            self._add_gradients()

    @property
    def required(self) -> list[Key]:
        """What the ranks must return. They may return the other tensors too."""
        program = self._program
        if program.step == "forward":
            return [key for key in self.tensors if key[0] == "output"]
        gradients = [key for key in self.tensors if key[0] == "gradient"]
        parameters = [key for key in gradients if key[1] not in program.inputs]
        # An input that no layer uses is there for a graph-mode case's `sens: input`.
        used = {ref.name for layer in program.main.layers.values() for ref in refs(layer.args)}
        inputs = [key for key in gradients if key[1] in used and key not in parameters]
        chosen = {"first": inputs[:1], "inputs": inputs, "params": parameters}
        return chosen.get(program.grad, inputs + parameters)

    @cached_property
    def precision(self) -> str:
        """The narrowest float type that the layers name."""
        text = encode(self._program)
        return next((name for name in ("bfloat16", "float16") if f'"{name}"' in text), "float32")

    def given(self) -> dict[str, Any]:
        """What the script's function gets."""
        tensors = dict(self._constants())
        for name, item in self._program.inputs.items():
            if isinstance(item, Plain):
                tensors[name] = _value(item)
            else:
                tensors[name] = _typed(self._inputs[name], item.dtype)
        for weight in self._forward.weights.values():
            tensors[weight.path] = _typed(weight.values, weight.dtype)
        return tensors if self._sens is None else tensors | {"sens": self._sens}

    def noise(self) -> Mapping[Key, Array]:
        """How far rounding alone can move each element. This compiles the layers."""
        found = {}
        for device in self._devices:
            exact = device.evaluated(as_float32)
            typed = exact if self.precision == "float32" else device.evaluated(as_typed)
            for key, moved in rounding_noise(device, exact).items():
                found[key] = moved + 4 * finite(distance(typed[key], exact[key])).max(initial=0)
        return found

    def refuse_random_layers(self) -> None:
        again, _ = OneDevice(self._forward.step, self.kernels).run()
        for key, values in again.items():
            if distance(values, self.tensors[key]).max(initial=0) > 1e-3 * np.abs(values).mean():
                reason = "the layers are random, and give other numbers in each run"
                raise Unverified(reason, "`training: false` turns dropout off")

    def _one_device(self, program: Program) -> OneDevice:
        return OneDevice(Step(program, self._inputs), self.kernels)

    def _add_gradients(self) -> None:
        outputs = {
            name: values for (kind, name), values in self.tensors.items() if kind == "output"
        }
        program, slopes = _weighted(replace(self._program, grad="all"), outputs)
        self._sens = slopes[0] if len(slopes) == 1 else tuple(slopes)
        self._devices.append(device := self._one_device(program))
        gradients, independent = device.run()
        self.tensors |= {key: values for key, values in gradients.items() if key[0] == "gradient"}
        self.independent &= independent

    def _constants(self) -> Iterator[tuple[str, Any]]:
        program = self._program
        uses = (use for use in layer_copies(program) if use.layer.kind == "cell")
        cells = {"": program.main} | {f"{u.path}.": program.cells[u.layer.target] for u in uses}
        first_use: dict[int, str] = {}
        for prefix, cell in cells.items():
            seed = first_use.setdefault(id(cell), prefix) if cell.shared else prefix
            for name, constant in cell.consts.items():
                yield prefix + name, _value(constant, seed + name)


def _value(item: Tensor | Plain, path: str = "") -> Any:
    if isinstance(item, Plain):
        return data.literal(item.value)
    return _typed(as_typed(widened(data.array(item, path, "input")), item.dtype), item.dtype)


def _typed(values: Array, dtype: str) -> Array:
    """numpy has no bfloat16, so such values stay float32."""
    return values.astype(np.float16) if dtype == "float16" else values


def _weighted(program: Program, outputs: Mapping[str, Array]) -> tuple[Program, list[Array]]:
    """A program whose plain sum has the outputs' gradients `sens`, and their values.

    They are random, since equal values would hide a gradient that goes to the wrong place.
    """
    consts, layers, slopes = dict(program.main.consts), dict(program.main.layers), []
    for number, (output, values) in enumerate(outputs.items()):
        name, *index = output.split(".")
        tensor = Tensor(values.shape, init=1.0 if values.size == 1 else None)
        consts[weights := f"(sens {number})"] = tensor
        slopes.append(_value(tensor, weights))
        operands = Ref(name, tuple(map(int, index))), Ref(weights)
        layers[f"(weighted {number})"] = Layer("op", "Mul", operands)
    results = tuple(Ref(f"(weighted {number})") for number in range(len(outputs)))
    main = replace(program.main, consts=consts, layers=layers, outputs=results)
    return replace(program, main=main), slopes
