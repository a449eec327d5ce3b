"""`hardware`: a named machine, or one with some figures changed."""

from dataclasses import replace
from typing import Any

from shardcase.case.findings import Findings
from shardcase.case.grammar.hardware_keys import HardwareModel
from shardcase.protocol.hardware import MACHINE_OF_SOC, MACHINES, Hardware
from shardcase.words import quoted


def build_hardware(
    written: HardwareModel | str | None, soc: str, findings: Findings
) -> Hardware | None:
    """None if the case names no machine, and we know none with its chip."""
    if not isinstance(written, HardwareModel):
        return MACHINES[written] if written else MACHINE_OF_SOC.get(soc)
    figures = {name: value for name, value in written if value is not None}
    machine = MACHINES[figures.pop("machine")] if written.machine else MACHINE_OF_SOC.get(soc)
    if machine is not None:
        return _changed(machine, figures) if figures else machine
    missing = [name for name, value in written if value is None and name != "machine"]
    if not missing:
        return Hardware("own figures", **figures)
    if findings.intact(("hardware",)):
        message = f"shardcase has no figures for `{soc}`, so `hardware` needs {quoted(missing)}"
        findings.error(("hardware",), message, "add them, or add a `machine` to take them from")
    return None


def _changed(machine: Hardware, figures: dict[str, Any]) -> Hardware:
    if "tflops" in figures:  # a slower chip is slower in 32 bits too
        share = machine.tflops_float32 / machine.tflops
        figures = {"tflops_float32": figures["tflops"] * share, **figures}
    return replace(machine, name=f"{machine.name} with own figures", **figures)
