"""MindSpore's CPU kernels, called with the operators and operands of a final graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import _c_expression, ops
from mindspore.common.api import _pynative_executor
from mindspore.ops.primitive import _run_op

from shardcase.engine.errors import NoFinalGraph, Refused, out_of_memory, owner_of
from shardcase.engine.numerics.shape_calc import shape_calc
from shardcase.engine.subjects.layers import data, safety
from shardcase.engine.virtual import devices
from shardcase.evaluate.fallbacks import FALLBACKS
from shardcase.evaluate.replacements import REPLACEMENTS, run_replacement
from shardcase.evaluate.values import Unverified, Variable, leaves, read, widened
from shardcase.graph.nodes import ElementType, Node, Opaque, Primitive, TensorType

# How the lines start that MindSpore puts around the reason for an error.
_NO_REASON = ("-", "This exception is caused by framework")


@contextmanager
def on_cpu() -> Iterator[None]:
    """Runs kernels on the CPU, in this thread: passing a small one on costs 15 times its run."""
    devices.use_cpu()
    ms.set_context(pynative_synchronize=True)
    try:
        yield
    finally:
        ms.set_context(pynative_synchronize=False)


class _NoKernel(Unverified):
    pass


class CpuKernels:
    """Computes the operators of a final graph. Use it inside `on_cpu`."""

    def __init__(self) -> None:
        self.replaced: set[str] = set()
        self._primitives: dict[Primitive, Any] = {}

    def __call__(self, node: Node, operands: Sequence[Any]) -> Any:
        if node.op in REPLACEMENTS:
            self.replaced.add(node.op)
            return run_replacement(node, read(operands))
        if node.op == "ReduceSum" and operands[3] and not np.size(read(operands[1])):
            return read(operands[0])  # `skip_mode`, which only a graph's runtime honours
        if node.op == "BatchMatMul":
            operands = _same_batches(operands)
        if node.op not in self.replaced:
            try:
                with failures_as_obstacles(node.op):
                    if node.op == "ShapeCalc":
                        return shape_calc(node, read(operands))
                    return self._run(node, operands)
            except _NoKernel:
                if node.op not in FALLBACKS:
                    raise
        self.replaced.add(node.op)
        return np.asarray(FALLBACKS[node.op](*read(operands)))

    def _run(self, node: Node, operands: Sequence[Any]) -> Any:
        if node.primitive not in self._primitives:
            if safety.is_unsafe_name(node.op):  # such as a PyExecute that the compiler has added
                raise Unverified(f"{node.op} can run code or use files, so it is not executed")
            self._primitives[node.primitive] = _primitive(node.primitive)
        primitive = self._primitives[node.primitive]
        arguments = [to_mindspore(operand) for operand in operands]
        result = to_numpy(_call(primitive, arguments))
        for operand, argument in zip(leaves(operands), leaves(arguments), strict=True):
            if isinstance(operand, Variable):
                operand.value = to_numpy(argument)
        if not isinstance(result, np.ndarray):
            return result
        if isinstance(node.type, TensorType) and result.size == 1 and set(node.type.shape) <= {1}:
            # MindSpore reuses a kernel that it has built for the shape [] for [1] too.
            return result.reshape(node.type.shape)
        return result.item() if node.type is None else result


def _call(primitive: Any, arguments: list[Any]) -> Any:
    try:
        return _run_op(primitive, primitive.name, arguments)
    except (RuntimeError, AttributeError) as error:
        # Some newer operators have no kernel of their own, but a function that calls others.
        function = _functions().get(primitive.name.lower())
        if function is None or not _lacks_kernel(error):
            raise
    _pynative_executor.clear_res()
    try:
        return function(primitive, arguments)
    except (RuntimeError, TypeError, ValueError) as error:
        # An error from C++ has no frame of MindSpore's, so it would count as ours.
        if out_of_memory(error):
            raise
        raise _obstacle(error, primitive.name) from error


@cache
def _functions() -> dict[str, Any]:
    names = (name for name in dir(_c_expression) if name.startswith("pyboost_"))
    return {"".join(name.split("_")[1:]): getattr(_c_expression, name) for name in names}


def _lacks_kernel(error: BaseException) -> bool:
    signs = ("Unsupported op", "unregistered", "__infer__")
    return any(sign in str(error) for sign in signs)


@contextmanager
def failures_as_obstacles(subject: str) -> Iterator[None]:
    """What MindSpore fails to run on the CPU says nothing about its parallel compiler.

    An error in our own code passes through.
    """
    try:
        yield
    except Exception as error:
        cause = error
        while isinstance(cause, Refused | NoFinalGraph) and isinstance(cause.__cause__, Exception):
            cause = cause.__cause__
        if out_of_memory(cause):
            raise
        if isinstance(error, NoFinalGraph) or owner_of(cause) != "shardcase":
            raise _obstacle(cause, subject) from error
        raise cause from cause.__cause__  # as a refusal, our error would count as the compiler's


def _obstacle(error: BaseException, operator: str) -> Unverified:
    _pynative_executor.clear_res()
    lines = (line.strip() for line in str(error).splitlines())
    reason = next((line for line in lines if line and not line.startswith(_NO_REASON)), "")
    if _lacks_kernel(error):
        return _NoKernel(f"MindSpore has no CPU kernel for {operator}")
    return Unverified(f"{operator} failed on the CPU: {type(error).__name__}: {reason[:300]}")


def to_mindspore(value: Any) -> Any:
    match value:
        case Variable():
            return to_mindspore(value.value)
        case np.ndarray():  # a copy, since a kernel may write to it
            return ms.Tensor.from_numpy(np.array(widened(value), order="C"))
        case tuple() | list():
            return type(value)(map(to_mindspore, value))
        case ElementType(name):
            return data.dtype("float32" if name in ("float16", "bfloat16") else name)
    return value


def to_numpy(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(to_numpy, value))
    if not isinstance(value, ms.Tensor):
        return value
    if value.dtype == ms.bfloat16:
        value = value.float()
    return widened(np.array(value.asnumpy()))


def _primitive(source: Primitive) -> Any:
    """The constructor is skipped: the graph has the attributes as the constructor left them."""
    # A view's kernel returns garbage when it is called this way.
    name = source.name.removesuffix("View") or "Reshape"
    kind = _python_inferred().get(name, ops.Primitive)
    primitive = kind.__new__(kind)
    next(base for base in _BASES if issubclass(kind, base)).__init__(primitive, name)
    for key, value in source.attrs.items():
        if not isinstance(value, Opaque | dict | None) and key not in _NO_KERNEL_ATTRS:
            primitive.add_prim_attr(key, to_mindspore(value))
    return primitive


_BASES = (ops.PrimitiveWithInfer, ops.PrimitiveWithCheck, ops.Primitive)
_NO_KERNEL_ATTRS = frozenset({"in_strategy", "out_strategy", "in_layout", "out_layout"})


@cache
def _python_inferred() -> dict[str, Any]:
    """The operators that work out their shapes in Python, and so need their own class."""
    kinds = [kind for base in _BASES[:2] for kind in base.__subclasses__()]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
    return {kind.__name__: kind for kind in kinds if kind.__module__.startswith("mindspore.")}


def _same_batches(operands: Sequence[Any]) -> Sequence[Any]:
    """The CPU's BatchMatMul does not broadcast."""
    left, right, *others = read(operands)
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    return *(np.broadcast_to(x, batch + x.shape[-2:]) for x in (left, right)), *others
