"""Why a layer refused its operands, before anything was sharded."""

import re

from shardcase.problem import Keys
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.verdict.refusal.site import Site
from shardcase.words import listed


def operand_diagnosis(site: Site, reason: str) -> Diagnosis:
    layer = site.layer
    what = site.subject if layer.kind == "expr" else f"{site.subject} ({layer.target})"
    named = [name for name in layer.attrs if re.search(rf"(?:'|the ){re.escape(name)}\b", reason)]
    if len(named) == 1 and not site.operands:
        message = f"{what} refuses its attribute `{named[0]}`"
        return Diagnosis(message, (*site.keys, "attrs", named[0]))
    if layer.kind == "cell" or not site.operands:
        return Diagnosis(f"MindSpore refuses {what}", (*site.keys, layer.kind))
    keys: Keys = (*site.keys, "expr" if layer.kind == "expr" else "args")
    operands = site.describe_all(dtype=bool(re.search(r"TypeError|d?type", reason)))
    program = site.program
    cut = program.micro_batches or (program.stages > 1 and program.step != "forward")
    note = "these are the shapes of one micro-batch" if cut else ""
    if layer.kind in ("nn", "import"):
        return Diagnosis(f"an operator inside {what} can't take {operands}", keys, note)
    if clash := _clash(site, reason):
        (first, one), (second, other) = clash
        sizes = site.operands[first].shape[one], site.operands[second].shape[other]
        message = (
            f"{what} can't take {operands}: dimension {one} of {site.name(first)} is {sizes[0]}, "
            f"but dimension {other} of {site.name(second)} is {sizes[1]}"
        )
        return Diagnosis(message, (*keys, second), note)
    attributes = f" with its {listed([f'`{name}`' for name in named])}" if named else ""
    if len(named) == 1 and re.search(rf"got:? '?{re.escape(str(layer.attrs[named[0]]))}\b", reason):
        keys = (*site.keys, "attrs", named[0])
    return Diagnosis(f"{what} can't take {operands}{attributes}", keys, note)


def _clash(site: Site, reason: str) -> tuple[tuple[int, int], tuple[int, int]] | None:
    """The two dimensions that should be equal."""
    if len(site.operands) != 2:
        return None
    left, right = (operand.shape for operand in site.operands)
    if re.search(r"MatMul.*(?:must be equal|x1_col)", reason) and min(len(left), len(right)) > 1:
        attrs = site.layer.attrs
        one = len(left) - (2 if attrs.get("transpose_a") else 1)
        other = len(right) - (1 if attrs.get("transpose_b") else 2)
        return ((0, one), (1, other)) if left[one] != right[other] else None
    if "broadcast" in reason.lower():
        for n in range(1, min(len(left), len(right)) + 1):
            if left[-n] != right[-n] and min(left[-n], right[-n]) > 1:
                return (0, len(left) - n), (1, len(right) - n)
    return None
