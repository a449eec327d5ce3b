"""Everything in MindSpore that we patch: where it is, and what we expect to find there."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from shardcase.engine.virtual.support import missing_from_build

# These modules moved in 2.9. A path below gives the old name.
_MOVED = {"common.api": "graph.api", "_extends.parse": "graph._parse"}


@dataclass(frozen=True)
class Target:
    """A name inside MindSpore. Each method raises UnsupportedError if it is not as we expect."""

    path: str
    """`module:name.name`, below `mindspore`. A name may be a key of a dict, or end with `()`."""
    arguments: int | None = None
    """For a function: a number of positional arguments that it must accept, with `self`."""
    kind: type = object
    may_be_absent: bool = False

    def get(self) -> Any:
        return self._find()[2]

    def replace(self, value: Any) -> None:
        owner, name, _ = self._find()
        before = _exchange(owner, name, value)
        for group in _open_groups:
            group.originals.append((owner, name, before))

    def wrap(self, make_wrapper: Callable[[Any], Any]) -> None:
        self.replace(make_wrapper(self.get()))

    @contextmanager
    def replaced(self, value: Any) -> Iterator[None]:
        original = self.get()
        self.replace(value)
        try:
            yield
        finally:
            self.replace(original)

    def function_at(self, key: str, arguments: int) -> "Target":
        return Target(f"{self.path}.{key}", arguments)

    def _find(self) -> tuple[Any, str, Any]:
        """The object that holds the name, the name, and its value."""
        module, names = self.path.split(":")
        for old, new in _MOVED.items():
            if module.startswith(old) and f"mindspore.{new}" in sys.modules:
                module = module.replace(old, new)
        *parents, name = names.split(".")
        try:
            owner = import_module(f"mindspore.{module}")
            for parent in parents:
                owner = _member(owner, parent)
            value = getattr(owner, name, None) if self.may_be_absent else _member(owner, name)
            self._check(value)
        except (ImportError, AttributeError, KeyError, TypeError) as error:
            raise missing_from_build(f"mindspore.{module}.{names}: {error}") from None
        return owner, name, value

    def _check(self, value: Any) -> None:
        if not issubclass(type(value), self.kind):
            raise TypeError(f"it is a {type(value).__name__}, not a {self.kind.__name__}")
        if self.arguments is not None:
            try:
                inspect.signature(value).bind(*range(self.arguments))
            except ValueError:  # a native function has no signature
                return
            except TypeError:
                raise TypeError(f"it can't be called with {self.arguments} arguments") from None


class PatchGroup:
    """The patches that are made inside its `with` block. They can be taken out for a while."""

    def __init__(self) -> None:
        self.originals: list[tuple[Any, str, Any]] = []

    def __enter__(self) -> None:
        _open_groups.append(self)

    def __exit__(self, *_: object) -> None:
        _open_groups.remove(self)

    @contextmanager
    def taken_out(self) -> Iterator[None]:
        patches = [(*entry[:2], _exchange(*entry)) for entry in reversed(self.originals)]
        try:
            yield
        finally:
            for patch in reversed(patches):
                _exchange(*patch)


_open_groups: list[PatchGroup] = []
_ABSENT = object()


def _exchange(owner: Any, name: str, value: Any) -> Any:
    """Returns what the owner itself had under this name, and not what it inherits."""
    if isinstance(owner, dict):
        before, owner[name] = owner[name], value
        return before
    before = getattr(owner, "__dict__", {}).get(name, _ABSENT)
    if value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)
    return before


def _member(owner: Any, name: str) -> Any:
    if name.endswith("()"):
        return getattr(owner, name.removesuffix("()"))()
    return owner[name] if isinstance(owner, dict) else getattr(owner, name)


# For the virtual devices.
EXECUTOR = Target("common.api:_cell_graph_executor")  # only read
CONTEXT_HANDLE = Target("context:_context()._context_handle")
HCCL = Target("communication._comm_helper:hccl", may_be_absent=True)
HCCL_TEST_FLAG = Target("communication._comm_helper:_HCCL_TEST_AVAILABLE", kind=bool)
COMMUNICATION_STARTED = Target("communication._comm_helper:GlobalComm.INITED", kind=bool)
FUSION_SETTERS = (
    Target("parallel._auto_parallel_context:_set_fusion_strategy_by_idx", 1),
    Target("parallel._auto_parallel_context:_set_fusion_strategy_by_size", 1),
)

# A standalone script holds this file up to here.

# For plans.
OBJECT_KEY = Target("_extends.parse:get_object_key", 1)
PARAMETER_FILLERS = (
    Target("parallel._utils:_slice_parameter", 3),
    Target("parallel._utils:_init_optimizer_state", 2),
)
INIT_PARAMETERS = Target("nn.cell:Cell.init_parameters_data", 2)  # replaced on one Cell only
NEEDED_FOR_PLANS = (EXECUTOR, OBJECT_KEY, *PARAMETER_FILLERS, INIT_PARAMETERS)

# Only for speed.
PARSER = Target("_extends.parse.parser:Parser", 1)  # only read
PARSER_INSPECT = Target("_extends.parse.parser:inspect", kind=type(inspect))
NODE_LOCATION = Target("_extends.parse.parser:Parser.get_location", 2)
SCRIPT_NAMES = Target("_extends.parse:get_script_id_attrs", 1)
DEBUG_LOG = Target("log:debug", 1)

# For Python tests.
_PARALLEL_CONTEXT = "parallel._auto_parallel_context:_AutoParallelContext"
PARALLEL_RESET = Target(f"{_PARALLEL_CONTEXT}.reset", 1)
PARALLEL_SETTERS = {
    keyword: Target(f"{_PARALLEL_CONTEXT}.set_{keyword}", 2)
    for keyword in ("device_num", "global_rank", "parallel_mode")
}
PARALLEL_SETTER_TABLE = Target(
    "parallel._auto_parallel_context:_set_auto_parallel_context_func_map", kind=dict
)
SET_DUMP_PATH = Target("context:_context().setters.save_graphs_path", 2)
NATIVE_COMPILES = (
    Target("_c_expression:GraphExecutor_.compile", 2),
    Target("_c_expression:JitExecutor_.compile", 2),
)
COMMUNICATION_SETUP = tuple(
    Target(f"communication.management:{name}", 0)
    for name in ("init_hccl", "finalize_hccl", "_check_hccl", "_check_parallel_envs")
)
START_DATA_SINK = Target("common.api:init_exec_dataset", 0)
SEND_DATA = Target("dataset.engine.datasets:_ToDevice.send", 1)
DATA_INFO = Target("dataset.engine.datasets:TransferDataset.get_data_info", 1)
RUN_CELL = Target("common.api:_CellGraphExecutor.__call__", 2)
ADD_ATTRIBUTE = Target("ops.primitive:Primitive.add_prim_attr", 3)

# For `shardcase import`.
COMPILE_CELL = Target("common.api:_CellGraphExecutor.compile", 2)
COMPILE_JIT = Target("common.api:_JitExecutor.compile", 2)
NEW_CELL = Target("nn.cell:Cell.__new__", 1)
LOAD_SPEED_UPS = Target("context:_Context._set_speedup_config_path", 2)
