"""The machines that memory and step time are estimated for, and sizes such as `58G`."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,19})?) ?(?:([KMGT])(?:I?B)?|B)?", re.I | re.A)


def size_in_bytes(text: str) -> int:
    """Reads `58G`, `58GB` or `58 GiB`. As in MindSpore, all mean 58 * 1024**3.

    Raises ValueError.
    """
    found = _SIZE.fullmatch(text)
    if not found or ("." in found[1] and not found[2]):
        raise ValueError(f"`{text}` is not a size")
    return int(Fraction(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))


@dataclass(frozen=True)
class Hardware:
    """The figures of one device, and of its links. Bandwidths are in GB/s, in one direction."""

    name: str
    devices_per_node: int
    memory: int
    """The bytes that MindSpore may use."""
    tflops: float
    """Of matrix products in 16 bits."""
    tflops_float32: float
    memory_bandwidth: float
    bandwidth_in_node: float
    """Of all the links of a device to the others in its node."""
    bandwidth_between_nodes: float
    full_mesh: bool
    """Whether each pair in a node has a link of its own, so that a small group uses only a few."""


# From Huawei's simulator: Ascend/msmodeling, tensor_cast/device.py. The FLOPS are for bfloat16.
# Of the 64 GiB, MindFormers advises to give 58 to MindSpore; the driver and HCCL need the rest.
_A2 = Hardware("a2", 8, 58 * 1024**3, 354, 99.5, 1759, 196, 25, full_mesh=True)
MACHINES = {
    machine.name: machine
    for machine in (
        _A2,
        replace(_A2, name="a2-313t", tflops=295, tflops_float32=83),
        replace(_A2, name="a2-280t", tflops=246, tflops_float32=75),
        replace(_A2, name="a3", devices_per_node=16, bandwidth_between_nodes=196, full_mesh=False),
    )
}
MACHINE_OF_SOC = {"ascend910b": MACHINES["a2"], "ascend910_93": MACHINES["a3"]}
"""We have no figures for the other chips."""
