"""The keys under `hardware`."""

from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from shardcase.case.grammar.base import (
    OR_TEXT,
    Count,
    MapOr,
    StrictModel,
    key,
    lower_case,
    size_from_text,
)
from shardcase.protocol.hardware import MACHINES, size_in_bytes

if TYPE_CHECKING:
    MachineName: TypeAlias = str
else:
    MachineName = Annotated[Literal[tuple(MACHINES)], BeforeValidator(lower_case)]

_Size: TypeAlias = Annotated[Count, size_from_text(size_in_bytes), OR_TEXT]
# The upper limit catches a figure in the wrong unit, such as FLOPS in place of TFLOPS.
_Rate: TypeAlias = Annotated[float, Field(ge=0.001, le=1e6, allow_inf_nan=False)]


class HardwareModel(StrictModel):
    """The figures of one device. Those that are left out come from `machine`."""

    machine: MachineName | None = key("The machine to start from. Default: that of `soc`.", "a2")
    devices_per_node: Count | None = key("How many devices a node has.", 8)
    memory: _Size | None = key("What MindSpore may use: bytes, or a size such as 58G.", "58G")
    tflops: _Rate | None = key("TFLOPS of matrix products in 16 bits.", 354)
    tflops_float32: _Rate | None = key("TFLOPS of matrix products in 32 bits.", 99.5)
    memory_bandwidth: _Rate | None = key("GB/s between the device and its memory.", 1759)
    bandwidth_in_node: _Rate | None = key("GB/s that a device can send inside its node.", 196)
    bandwidth_between_nodes: _Rate | None = key("GB/s that it can send to other nodes.", 25)
    full_mesh: bool | None = key(
        "Each pair of devices in a node has its own link, and there is no switch.", False
    )


HardwareForm: TypeAlias = MapOr[HardwareModel, MachineName]
