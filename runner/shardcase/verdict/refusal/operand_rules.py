"""Why a layer refused its operands, before anything was sharded."""

import re

from shardcase.problem import Keys
from shardcase.program.model import refs
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.verdict.refusal.site import Entry, Site, contracted_dimensions
from shardcase.words import counted, listed_names

_OUT_OF_RANGE = re.compile(r"index should be in range\[-\d+, (\d+)\), but got (\d+)")
_NAMES_AN_OPERATOR = re.compile(r"\bFor\b|[Pp]rimitive|[Oo]perator")


def operand_diagnosis(site: Site, reason: str) -> Diagnosis:
    layer = site.layer
    what = site.subject if layer.kind == "expr" else f"{site.subject} ({layer.target})"
    keys: Keys = ("expr" if layer.kind == "expr" else "args",)
    if (size := _OUT_OF_RANGE.search(reason)) and (
        beyond := [ref for ref in refs(layer.args) if ref.index[-1:] == (int(size[2]),)]
    ):
        message = f"there is no `{beyond[0]}`: that tuple has {counted(int(size[1]), 'output')}"
        return Diagnosis(message, site.path, keys, "outputs count from 0")
    named = [name for name in layer.attrs if re.search(rf"(?:'|the ){re.escape(name)}\b", reason)]
    if len(named) == 1 and not site.operands:
        message = f"{what} refuses its attribute `{named[0]}`"
        return Diagnosis(message, site.path, ("attrs", named[0]))
    if layer.kind == "cell" or not site.operands:
        return Diagnosis(f"MindSpore refuses {what}", site.path, (layer.kind,))
    operands = site.describe_all(dtype=bool(re.search(r"TypeError|d?type", reason)))
    program = site.program
    has_micro_batches = program.micro_batches or (program.stages > 1 and program.step != "forward")
    note = "these are the shapes of one micro-batch" if has_micro_batches else ""
    if layer.kind in ("nn", "import") and not _NAMES_AN_OPERATOR.search(reason):
        return Diagnosis(f"MindSpore can't compile the code of {what}", site.path, (layer.kind,))
    if layer.kind in ("nn", "import"):
        return Diagnosis(f"an operator inside {what} can't take {operands}", site.path, keys, note)
    if unequal := _unequal_dimensions(site, reason):
        (first, one), (second, other) = unequal
        sizes = site.operands[first].shape[one], site.operands[second].shape[other]
        message = (
            f"{what} can't take {operands}: dimension {one} of {site.name(first)} is {sizes[0]}, "
            f"but dimension {other} of {site.name(second)} is {sizes[1]}"
        )
        return Diagnosis(message, site.path, (*keys, second), note)
    attributes = f" with its {listed_names(named)}" if named else ""
    if len(named) == 1 and re.search(rf"got:? '?{re.escape(str(layer.attrs[named[0]]))}\b", reason):
        keys = ("attrs", named[0])
    return Diagnosis(f"{what} can't take {operands}{attributes}", site.path, keys, note)


def _unequal_dimensions(site: Site, reason: str) -> tuple[Entry, Entry] | None:
    """The two dimensions that differ although the operator needs them equal."""
    if len(site.operands) != 2:
        return None
    left, right = (operand.shape for operand in site.operands)
    if re.search(r"MatMul.*(?:must be equal|x1_col)", reason) and min(len(left), len(right)) > 1:
        one, other = contracted_dimensions(len(left), len(right), site.layer.attrs)
        return ((0, one), (1, other)) if left[one] != right[other] else None
    if "broadcast" in reason.lower():
        for n in range(1, min(len(left), len(right)) + 1):
            if left[-n] != right[-n] and min(left[-n], right[-n]) > 1:
                return (0, len(left) - n), (1, len(right) - n)
    return None
