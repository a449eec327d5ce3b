"""A compiled rank as the evaluator needs it: its final graph, and which slices it holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardcase.engine.virtual.devices import Cluster
from shardcase.evaluate.slices import Slice, on_devices
from shardcase.evaluate.values import Unverified
from shardcase.graph.nodes import Model
from shardcase.graph.scopes import Scopes
from shardcase.program.model import Shape
from shardcase.protocol.plan import Plan


@dataclass(frozen=True)
class FinalRank:
    plan: Plan
    model: Model
    scopes: Scopes
    layouts: Mapping[str, Any]
    cluster: Cluster
    """It has the communication groups that this rank's compile made."""

    @property
    def number(self) -> int:
        return self.plan.rank

    @property
    def has_gradients(self) -> bool:
        return any(node.backward for node in self.model.nodes.values())

    def parameter_slice(self, name: str, whole: Shape) -> Slice:
        """This rank's slice of a parameter or an input, by its `parameter_layout_dict` entry."""
        if not (layout := self.layouts.get(name)) or not layout[1]:
            return Slice(whole)
        matrix, tensor_map, _, _, uniform, optimizer_group, _, sizes, *_ = layout
        if not uniform:
            raise Unverified(f"`{name}` is cut into slices of unequal size")
        axes = [() if axis < 0 else (len(matrix) - 1 - axis,) for axis in tensor_map]
        if len(axes) == len(whole):
            part = on_devices(whole, tuple(matrix), axes, self.number)
        else:  # several axes split one dimension, so the layout sees it as several
            splits = (math.prod(matrix[axis] for axis in entry) for entry in axes)
            view = tuple(size * count for size, count in zip(sizes, splits, strict=True))
            part = on_devices(view, tuple(matrix), axes, self.number)
            part = replace(part, shape=_merged(part.shape, view, whole))
        if optimizer_group:
            members = self.cluster.members(optimizer_group)
            part = part.rows(len(members), members.index(self.number))
        return part

    def held_slice(self, name: str, whole: Shape, held: Shape) -> Slice:
        """The slice of a parameter that has the shape `held` in this rank's graph."""
        part = Slice(whole) if held == whole else self.parameter_slice(name, whole)
        if part.shape != held:
            raise Unverified(f"the compiler does not tell which slice of `{name}` a rank holds")
        return part

    def output_slice(self, layer: str, whole: Shape) -> Slice | None:
        """Where the plan says that a layer's output lies; `unique.1` is the second of `unique`."""
        layers = self.plan.layers
        path, _, index = (layer, "", "0") if layer in layers else layer.rpartition(".")
        plan = layers.get(path)
        if not plan or not index.isdigit() or int(index) >= len(plan.outputs):
            return None
        axes = plan.outputs[int(index)].axes
        if plan.device_matrix is None or axes is None or len(axes) != len(whole):
            return None
        return on_devices(whole, plan.device_matrix, axes, self.number)


def _merged(part: Shape, view: Sequence[int], whole: Shape) -> Shape:
    """The shape of a slice of the view, with the dimensions of the whole."""
    pairs, shape = list(zip(part, view, strict=True)), []
    for total in whole:
        size = covered = 1
        while covered < total:
            mine, theirs = pairs.pop(0)
            size, covered = size * mine, covered * theirs
        shape.append(size)
    return tuple(shape)
