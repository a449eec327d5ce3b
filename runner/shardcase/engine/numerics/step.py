"""What one step of a program means on one device, and the data that it runs on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from shardcase.engine.subjects.layers import data
from shardcase.engine.subjects.subject import Subject
from shardcase.evaluate.rounding import as_typed
from shardcase.evaluate.tensor_comparison import Key
from shardcase.evaluate.values import Array, Unverified, widened
from shardcase.program.dataset import tensor_inputs
from shardcase.program.model import Dynamic, Program, Tensor
from shardcase.program.one_device import on_one_device
from shardcase.program.paths import all_cells
from shardcase.program.wrapping import micro_batches

Inputs: TypeAlias = dict[str, Array]
_DATA_PARALLEL_MODES = ("data_parallel", "hybrid_parallel")


@dataclass(frozen=True)
class Step:
    program: Program
    inputs: Inputs
    """The whole batch. In the data-parallel modes, the ranks' batches one after the other."""
    loss_factor: float = 1
    """The factor that MindSpore applies to every gradient, by its documentation."""
    divisors: Mapping[str, int] = field(default_factory=dict)
    """What MindSpore divides each parameter's gradient by, by its documentation."""

    @property
    def micro_batches(self) -> int:
        return micro_batches(self.program) or 1

    @property
    def parts(self) -> int:
        """Into how many parts micro-batches and `interleave` together cut a batch."""
        return self.micro_batches * (self.program.interleave or 1)

    @property
    def own_batches(self) -> int:
        """How many ranks each run the whole net on a batch of their own."""
        return own_batches(self.program)

    def turns(self) -> list[Inputs]:
        """The inputs of each call on one device: one call for each micro-batch of each rank."""
        count = self.own_batches * self.micro_batches
        turns: list[Inputs] = [{} for _ in range(count)]
        for name, tensor in tensor_inputs(self.program).items():
            values = self.inputs[name]
            if values.ndim and len(values) % count:
                raise Unverified(f"`{name}` can't be cut into {count} equal micro-batches")
            parts = np.split(values, count) if values.ndim else [values] * count
            for turn, part in zip(turns, parts, strict=True):
                turn[name] = part if tensor.shape else part.reshape(())
        return turns


def own_batches(program: Program) -> int:
    mode = program.parallel.get("parallel_mode")
    return program.device_num if mode in _DATA_PARALLEL_MODES else 1


def dynamic_sizes(program: Program) -> list[int]:
    """Sizes to try for the dynamic dimensions; one of them may have to match a static one."""
    sizes = [size for tensor in tensor_inputs(program).values() for size in tensor.shape]
    divisors = [size.divisor for size in sizes if isinstance(size, Dynamic)]
    least = math.lcm(*divisors)
    free = math.lcm(least, 8, program.device_num) * (micro_batches(program) or 1)
    for cell in all_cells(program):
        tensors = [*(item.tensor for item in cell.params.values()), *cell.consts.values()]
        sizes += [size for item in tensors if isinstance(item, Tensor) for size in item.shape]
    static = {size for size in sizes if isinstance(size, int) and size > 1 and size % least == 0}
    return [free, *sorted(static - {free})] if divisors else [free]


def input_values(program: Program, dynamic_size: int) -> Inputs:
    inputs = {}
    for name, tensor in tensor_inputs(program).items():
        shape = tuple(dynamic_size if isinstance(size, Dynamic) else size for size in tensor.shape)
        seeds = [name, *(f"{name}@{rank}" for rank in range(1, own_batches(program)))]
        batches = [data.array(tensor, seed, "input", shape) for seed in seeds]
        inputs[name] = as_typed(widened(joined(batches)), tensor.dtype)
    return inputs


def with_noise(values: Array, path: str, dtype: str) -> Array:
    """Adds noise to a tensor of equal values, such as a zero bias, which would hide a wrong slice.

    A value that is not zero keeps its sign, since it may be a variance.
    """
    if values.dtype.kind != "f" or values.size < 2 or (values != values.flat[0]).any():
        return values
    generator = np.random.default_rng(data.seed(path))
    if values.flat[0]:
        noisy = values * generator.uniform(0.5, 1.5, values.shape)
    else:
        noisy = generator.normal(0, 0.25, values.shape)
    return as_typed(noisy.astype(values.dtype), dtype)


def joined(batches: Sequence[Array]) -> Array:
    if len(batches) == 1:
        return np.asarray(batches[0])
    return np.concatenate([np.atleast_1d(batch) for batch in batches])


def unsharded(program: Program, inputs: Inputs) -> Program:
    """The program for one call on one device with these inputs. Dynamic sizes stay dynamic."""

    def sized(name: str, tensor: Tensor) -> Tensor:
        sizes = zip(tensor.shape, inputs[name].shape, strict=True)
        shape = tuple(Dynamic() if isinstance(old, Dynamic) else new for old, new in sizes)
        return replace(tensor, shape=shape)

    tensors = {name: sized(name, tensor) for name, tensor in tensor_inputs(program).items()}
    whole = {**program.inputs, **tensors}
    # The reference applies micro-batches and the loss scale itself: see `Step`.
    return replace(on_one_device(program), inputs=whole, micro_batches=None, loss_scale=None)


def named_outputs(program: Program, result: Any) -> Iterator[tuple[Key, Array]]:
    outputs = program.main.outputs
    for ref, value in zip(outputs, [result] if len(outputs) == 1 else result, strict=True):
        for name, values in named_tensors(str(ref), value):
            yield ("loss" if program.step == "train" else "output", name), values


def named_tensors(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from named_tensors(f"{name}.{index}", item)
    elif isinstance(value, np.ndarray | bool | int | float):
        yield name, np.asarray(value)


def input_gradients(program: Program, result: Any) -> Iterator[tuple[Key, Array]]:
    if program.grad == "params":
        return
    names = list(tensor_inputs(program))[: -1 if program.sens == "input" else None]
    if program.grad == "first":
        names, result = names[:1], [result]
    for name, values in zip(names, result[0] if program.grad == "all" else result, strict=True):
        if np.asarray(values).dtype.kind in "fc":
            yield ("gradient", name), np.asarray(values)


def parameter_gradients(program: Program, net: Subject, result: Any) -> Iterator[tuple[str, Array]]:
    """The gradient of each parameter, by MindSpore's name for the parameter."""
    if program.grad in ("params", "all"):
        names = [weight.name for weight in net.step.weights]
        yield from zip(names, result if program.grad == "params" else result[1], strict=True)
