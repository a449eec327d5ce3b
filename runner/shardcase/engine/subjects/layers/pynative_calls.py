"""The calls of a PyNative program, executed on the CPU and compared with what is expected."""

from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.errors import refusals
from shardcase.engine.subjects.layers import data
from shardcase.engine.subjects.layers.cells import Builder, value_of
from shardcase.engine.subjects.layers.names import check_names, old_name_warnings
from shardcase.engine.virtual import devices
from shardcase.evaluate.values import Array, leaves
from shardcase.program.lowering import Use
from shardcase.program.model import Call, ListOf, Program, Ref, Value
from shardcase.program.wrapping import gradient_keywords
from shardcase.protocol.answers import Called, CallMiss
from shardcase.protocol.jobs import CallJob

# Relative to each expected value. Integers and booleans must be equal.
_TOLERANCE = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-9}


def run(job: CallJob) -> Called:
    program = job.program
    check_names(program)
    devices.use_cpu()
    builder = Builder(program, with_data=True)
    cells = {
        key: builder.instance(Use(key), key)[0]
        for key in dict.fromkeys(call.cell for call in program.calls)
    }
    for cell in cells.values():
        cell.set_train(program.training)
    for call in program.calls:
        if call.grad:
            cells[call.cell].set_grad()
    misses: list[CallMiss] = []
    for index, (call, expected) in enumerate(zip(program.calls, job.expected, strict=True)):
        with refusals():
            results = [_array(result) for result in leaves(_call(cells[call.cell], call, program))]
        if expected is not None:
            misses += _misses(index, results, expected)
    return Called(tuple(misses), old_name_warnings(program))


def _call(cell: Any, call: Call, program: Program) -> Any:
    args = [_argument(value, program) for value in call.args]
    if call.grad is None:
        return cell(*args)
    differentiate = ms.ops.GradOperation(**gradient_keywords(call.grad, call.sens is not None))
    if call.sens is not None:
        args.append(_output_gradient(call.sens, cell, args))
    if call.grad == "params":
        return differentiate(cell, ms.ParameterTuple(cell.trainable_params()))(*args)
    return differentiate(cell)(*args)


def _argument(value: Value, program: Program) -> Any:
    """Each use of a name is a Tensor of its own: one that is passed twice gets both gradients."""
    match value:
        case Ref(name, index):
            found = value_of({**program.main.consts, **program.inputs}[name], name)
            for position in index:
                found = found[position]
            return found
        case tuple():
            return tuple(_argument(item, program) for item in value)
        case ListOf(items):
            return [_argument(item, program) for item in items]
    return data.literal(value)


def _output_gradient(sens: Any, cell: Any, args: Sequence[Any]) -> Any:
    """`sens` in the outputs' shapes. Finding those takes a run, whose updates are undone."""
    before = [(parameter, parameter.asnumpy().copy()) for parameter in cell.get_parameters()]
    outputs = cell(*args)
    for parameter, value in before:
        if not np.array_equal(parameter.asnumpy(), value):
            parameter.set_data(ms.Tensor(value, parameter.dtype))

    def like(output: Any, values: Any) -> Any:
        return ms.ops.broadcast_to(ms.Tensor(values, output.dtype), output.shape).contiguous()

    if not isinstance(outputs, tuple):
        return like(outputs, sens)
    each = sens if isinstance(sens, tuple) and len(sens) == len(outputs) else [sens] * len(outputs)
    return tuple(map(like, outputs, each))


def _array(result: Any) -> tuple[Array, float]:
    """The values of a result, and the tolerance for comparing them."""
    if not isinstance(result, ms.Tensor):
        return np.asarray(result), _TOLERANCE["float32"]
    values = (result.float() if result.dtype == ms.bfloat16 else result).asnumpy()
    return values, _TOLERANCE.get(str(result.dtype).lower(), 0.0)


def _misses(
    call: int, results: Sequence[tuple[Array, float]], expected: Sequence[Any]
) -> Iterator[CallMiss]:
    if len(results) != len(expected):
        yield CallMiss(call, None, f"gives {len(results)} results, expected {len(expected)}")
        return
    for index, ((values, tolerance), written) in enumerate(zip(results, expected, strict=True)):
        if difference := _difference(values, np.asarray(written), tolerance):
            yield CallMiss(call, index, difference)


def _difference(values: Array, wanted: Array, tolerance: float) -> str:
    if wanted.ndim and wanted.shape != values.shape:
        return f"has shape {list(values.shape)}, expected {list(wanted.shape)}"
    if values.dtype == object or (values.size == 0 and not wanted.ndim):
        return f"holds no numbers, expected {wanted.tolist()}"
    wanted = np.broadcast_to(wanted, values.shape)
    finite = np.abs(wanted[np.isfinite(wanted)].astype(float))
    noise = tolerance * 0.1 * finite.max(initial=0)  # a zero among large values is rounded too
    wrong = ~np.isclose(values, wanted, rtol=tolerance, atol=noise, equal_nan=True)
    if not wrong.any():
        return ""
    first = tuple(int(index) for index in np.argwhere(np.atleast_1d(wrong))[0][: values.ndim])
    return (
        f"is {values[first]:.7g} at {list(first)}, expected {wanted[first]:.7g} "
        f"({wrong.sum()} of {wrong.size} elements differ)"
    )
