"""What we patch so that PyNative code runs on eager ranks."""

import re
import sys
from collections.abc import Iterator
from importlib import import_module
from types import MethodDescriptorType

from shardcase.engine.virtual.patches.targets import Target

# Python code reaches an operator's C++ code in one of these five ways.
RUN_PRIMITIVE = Target("common.api:_PyNativeExecutor.run_op_async", 4)
_MODULES_WITH_FUNCTIONS = (
    "ops.auto_generate.gen_ops_prim",
    "ops.operations.manually_defined.ops_def",
    "ops.operations.nn_ops",
)


def operator_functions() -> Iterator[Target]:
    """Each takes a primitive and a list of operands."""
    for module in _MODULES_WITH_FUNCTIONS:
        names = list(vars(import_module(f"mindspore.{module}")))
        yield from (Target(f"{module}:{name}") for name in names if name.startswith("pyboost_"))


def operator_classes() -> Iterator[tuple[str, Target]]:
    """Each is called with a list of operands."""
    return _native_classes("Prim_")


def overloaded_functions() -> Iterator[tuple[str, Target]]:
    """Each chooses an operator by the types of its arguments, as `mint.add` does."""
    return _native_classes("Functional_")


def tensor_methods() -> Iterator[tuple[str, Target]]:
    """They are patched where they are defined. In Tensor, ours would hide those of Parameter."""
    tensor = import_module("mindspore").Tensor
    for name in dir(tensor):
        is_operator = not name.startswith("_") or name.endswith("__")
        method = vars(tensor.__base__).get(name)
        native = isinstance(method, MethodDescriptorType) or name in _WRAPPED_SLOTS
        if is_operator and native and name not in vars(tensor) and not _FACTS.fullmatch(name):
            yield name, Target(f"_c_expression:TensorPy.{name}")


_WRAPPED_SLOTS = ("__getitem__", "__setitem__")
_FACTS = re.compile(r"\w*storage\w*|stride|dim|is_\w+|wait_pipeline|data_sync")
"""These methods run no operator, and MindSpore calls some of them very often."""


def _native_classes(suffix: str) -> Iterator[tuple[str, Target]]:
    for name, kind in vars(import_module("mindspore._c_expression")).items():
        if name.endswith(suffix) and "__call__" in vars(kind):
            yield name.removesuffix(suffix), Target(f"_c_expression:{name}.__call__")


# From MindSpore 2.8 on, a subclass of Tensor may take over the operators that it is given to.
NEW_TENSOR_CLASS = Target("common.tensor:Tensor.__init_subclass__")
FALLBACK_GUARD = Target("_c_expression:NoFallbackGuard", may_be_absent=True)

# These are only read.
CUSTOM_FUNCTION = Target("common._grad_function:_Function", kind=type)
GENERATOR_ATTRIBUTES = Target("common.generator:default_generator._generator.attrs", kind=dict)
NO_GRAD = Target("common.api:_no_grad", kind=type)
PYNATIVE_EXECUTOR = Target("common.api:_pynative_executor")
TYPE_TO_ID = Target("ops._utils.arg_handler:dtype_to_type_id", 3)

# For what only a device has.
MOVE_TENSOR = Target("common.tensor:Tensor.move_to", 2)
CALL_CELL = Target("nn.cell:Cell.__call__", 1)
COUNT_DEVICES = Target("device_context.ascend.device:ascend_get_device_count", may_be_absent=True)
SYNCHRONIZE = Target("runtime.stream:synchronize_", 0)


def cluster_calls() -> Iterator[tuple[str, Target]]:
    """The names that these modules have for the native side of a cluster, by release."""
    modules = ("communication.management", "mint.distributed.distributed", "ops.function.comm_func")
    names = ("CollectiveManager", "TCPStoreClient", "_finalize_collective", "_init_hccl_with_store")
    for module in modules:
        known = vars(sys.modules.get(f"mindspore.{module}", sys))
        yield from ((name, Target(f"{module}:{name}")) for name in names if name in known)
