"""Finds the stack of equal layers in a deep model, and makes the same case with a shallow one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from shardcase.case.case import Case
from shardcase.case.findings import Unreadable
from shardcase.program.edits import with_layer
from shardcase.program.user_code import MindFormersConfig

_DEEP = 16
"""A model with fewer layers is always compiled in full."""


@dataclass(frozen=True)
class Stack:
    by_chunk: tuple[tuple[int, ...], ...]
    """For each stage, how many layers it holds in each of its separate runs."""
    micro_batches: int
    with_depths: Callable[[Sequence[int]], Case]
    """Takes, for each stage, the number of layers in each of its chunks."""
    other_stages: frozenset[int] = frozenset()
    """Stages between the first and the last that hold more than the stack."""
    is_regular: bool = False
    """Whether its memory is known to grow evenly from the first layer on, as a transformer's does
    if the optimizer waits for all gradients. Any other stack has to show it."""

    @property
    def layers(self) -> tuple[int, ...]:
        """How many each stage holds."""
        return tuple(map(sum, self.by_chunk))

    @property
    def chunks(self) -> int:
        return len(self.by_chunk[0])


def deep_stack(case: Case) -> Stack | None:
    """None if the case has no such stack. Only a script knows its own depth."""
    if isinstance(case.code, MindFormersConfig):
        stack = _of_config(case, case.code)
    else:
        stack = None if case.code else _of_layers(case)
    return stack if stack and sum(stack.layers) >= _DEEP else None


def _of_config(case: Case, code: MindFormersConfig) -> Stack | None:
    from shardcase.case.mindformers.depth import layers_by_stage, settings_for_depth
    from shardcase.case.mindformers.settings import ConfigValues

    def with_depths(depths: Sequence[int]) -> Case:
        overrides = code.overrides | settings_for_depth(values, depths)
        return replace(case, code=replace(code, overrides=overrides))

    try:
        values = ConfigValues.of_case(case)
        layers = layers_by_stage(values)
        clips = bool(values.get("runner_wrapper.use_clip_grad"))
        stack = layers and Stack(layers, values.micro_batches, with_depths, is_regular=clips)
        return stack or None
    except (TypeError, ValueError, Unreadable):  # the full compile will report what is wrong
        return None


def _of_layers(case: Case) -> Stack | None:
    program = case.program
    cells = (program.main, *program.cells.values())
    layers = [layer for cell in cells for layer in cell.layers.values()]
    stack = max(layers, key=lambda layer: layer.repeat or 0, default=None)
    if stack is None or not stack.repeat or program.mode != "graph":
        return None
    stages = stack.stage if isinstance(stack.stage, tuple) else (stack.stage or 0,) * stack.repeat
    runs, lengths = zip(*((stage, len(list(run))) for stage, run in groupby(stages)), strict=True)
    if runs != tuple(range(program.stages)) * (len(runs) // program.stages):
        return None

    def with_depths(depths: Sequence[int]) -> Case:
        shallow = tuple(stage for stage in runs for _ in range(depths[stage]))
        stage = shallow if isinstance(stack.stage, tuple) else stack.stage
        cut = replace(stack, repeat=len(shallow), stage=stage)
        return replace(case, program=with_layer(program, stack, cut))

    written = (layer.stage for layer in layers if layer is not stack and layer.stage is not None)
    others = {each for s in written for each in (s if isinstance(s, tuple) else (s,))}
    by_chunk = tuple(lengths[stage :: program.stages] for stage in range(program.stages))
    return Stack(by_chunk, program.micro_batches or 1, with_depths, frozenset(others))
