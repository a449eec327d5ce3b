"""The entries of `collectives`, `operators`, `log` and `layouts`, checked before any compile."""

import math
from collections.abc import Callable
from typing import Any

from shardcase.case.build.build_sharding import tensor_axes
from shardcase.case.build.build_values import dtype
from shardcase.case.expected import Bounds, CollectivePattern, CountedSearch, ExpectedLayout
from shardcase.case.findings import UNKNOWN, Findings
from shardcase.case.grammar.expect_keys import (
    LayoutModel,
    LogModel,
    NodeModel,
    OperatorModel,
    PatternModel,
    RangeModel,
)
from shardcase.case.grammar.net_keys import Mesh
from shardcase.case.grammar.validate import validate
from shardcase.problem import Keys
from shardcase.program.model import Program
from shardcase.protocol.patterns import Equals, LogSearch, NodePattern, NodeSearch, OperandPattern
from shardcase.protocol.questions import TensorLayout

_ONLY_IN_THE_FINAL_GRAPH = ("layer", "direction", "shape", "dtype")


class PatternBuilder:
    def __init__(
        self,
        program: Program,
        mesh: Mesh,
        findings: Findings,
        check_path: Callable[[str, Keys], None],
    ) -> None:
        """`check_path` reports a name that is no layer, input or parameter."""
        self._program, self._mesh = program, mesh
        self._findings, self._check_path = findings, check_path

    def collective(self, model: PatternModel, keys: Keys) -> CollectivePattern:
        ranks = None if model.ranks is None else tuple(model.ranks)
        count = self._bounds(model.count, keys)
        return CollectivePattern(
            ranks=ranks, count=count, role=model.role, **self._common(model, keys)
        )

    def operator(self, model: OperatorModel, keys: Keys) -> CountedSearch:
        is_sharded = model.graph == "sharded"
        later = model.before
        before = self._whole_node(later, (*keys, "before"), is_sharded) if later else None
        pattern = self._whole_node(model, keys, is_sharded, before)
        return CountedSearch(NodeSearch(pattern, model.graph), self._bounds(model.count, keys))

    def log_line(self, model: LogModel | str, keys: Keys) -> CountedSearch:
        if isinstance(model, str):
            return CountedSearch(LogSearch(model.rstrip("\n")), Bounds(1, None))
        count = Bounds(1, None) if model.count is None else self._bounds(model.count, keys)
        return CountedSearch(LogSearch(model.line.rstrip("\n"), model.level), count)

    def layout(self, model: LayoutModel | list[Any], keys: Keys) -> ExpectedLayout:
        mesh, entries, at = self._mesh, model, keys
        if isinstance(model, LayoutModel):
            mesh, entries, at = model.mesh, model.layout, (*keys, "layout")
        assert isinstance(entries, list)
        findings, names = self._findings, tuple(mesh)
        if not mesh and any(entries):
            if findings.intact(("mesh",)) and findings.intact(keys):
                fix = "give the case one, or write `{mesh: {dp: 2, mp: 4}, layout: [dp, null]}`"
                findings.error(keys, "a layout needs a `mesh`", fix)
            entries = []
        ranks = math.prod(size for name, size in mesh.items() if name != "interleaved_parallel")
        if self._program.device_num % ranks and findings.intact(("parallel",)):
            message = (
                f"a mesh of {ranks} devices does not fit `device_num: {self._program.device_num}`"
            )
            findings.error(keys, message, "the product of its sizes is the devices of one stage")
        dimensions = [
            axes if isinstance(axes, tuple) else (axes,)
            for axes in tensor_axes(entries, mesh, at, findings)
        ]
        axes = tuple(tuple(names.index(n) for n in entry if n in mesh) for entry in dimensions)
        return ExpectedLayout(TensorLayout(tuple(mesh.values()), axes), names, at != keys)

    def _bounds(self, written: RangeModel | int, keys: Keys) -> Bounds:
        if isinstance(written, int):
            return Bounds.exactly(written)
        bounds, keys = Bounds(written.min, written.max), (*keys, "count")
        if bounds == Bounds(0, None) and self._findings.intact(keys):
            message = "this `count` allows any number, so it checks nothing"
            self._findings.error(keys, message, "write `{min: 1}`, or add a `max`")
        elif bounds.most is not None and bounds.most < bounds.least:
            self._findings.error(keys, "`max` is less than `min`, so no count fits", "swap them")
        return bounds

    def _common(self, model: PatternModel | NodeModel, keys: Keys) -> dict[str, Any]:
        """The fields that the pattern of a collective shares with that of a node."""
        for name in ("op", "layer", "attrs", "inputs", "ranks"):
            if getattr(model, name, None) in ("", {}, []) and self._findings.intact((*keys, name)):
                message = f"`{name}` is empty, so it checks nothing"
                self._findings.error(
                    (*keys, name), message, "fill it in, or remove it", at_key=True
                )
        if model.layer:
            self._check_path(model.layer, (*keys, "layer"))
        attrs = (model.attrs or {}).items()
        return {
            "op": model.op,
            "layer": model.layer,
            "direction": model.direction,
            "shape": None if model.shape is None else tuple(map(_size, model.shape)),
            "dtype": None if model.dtype is None else self._dtype(model.dtype, keys),
            "attrs": tuple((name, self._value(v, (*keys, "attrs", name))) for name, v in attrs),
        }

    def _dtype(self, name: Any, keys: Keys) -> str:
        return dtype(name, (*keys, "dtype"), self._findings)

    def _whole_node(
        self, model: NodeModel, keys: Keys, is_sharded: bool, before: NodePattern | None = None
    ) -> NodePattern:
        pattern = self._node(model, keys, is_sharded, before)
        if pattern == NodePattern() and self._findings.intact(keys):
            message = "this pattern matches every node of the graph"
            self._findings.error(keys, message, "say which are meant, as with `op: MatMul`")
        return pattern

    def _node(
        self, model: NodeModel, keys: Keys, is_sharded: bool, before: NodePattern | None = None
    ) -> NodePattern:
        for name in _ONLY_IN_THE_FINAL_GRAPH if is_sharded else ():
            if getattr(model, name) is not None:
                message = f"MindSpore does not give the `{name}` of a node in the sharded graph"
                self._findings.error((*keys, name), message, "remove it or `graph`", at_key=True)
        inputs = self._operands(model.inputs or [], (*keys, "inputs"), is_sharded)
        return NodePattern(inputs=inputs, before=before, **self._common(model, keys))

    def _operands(self, items: list[Any], keys: Keys, is_sharded: bool) -> tuple[Any, ...]:
        return tuple(self._operand(item, (*keys, i), is_sharded) for i, item in enumerate(items))

    def _operand(self, item: Any, keys: Keys, is_sharded: bool) -> OperandPattern:
        match item:
            case list():
                return self._operands(item, keys, is_sharded)
            case str():
                self._check_path(item, keys)
                return NodePattern(layer=item)
            case {"text": str(text)} if len(item) == 1:
                return Equals(text)
            case dict():
                return self._node(validate(NodeModel, item, keys, self._findings), keys, is_sharded)
        return Equals(self._value(item, keys))

    def _value(self, value: Any, keys: Keys) -> Any:
        if isinstance(value, list):
            return tuple(self._value(item, (*keys, index)) for index, item in enumerate(value))
        if isinstance(value, dict):
            fix = "write a number, text, true, false, null or a list; a type is its name: `float16`"
            self._findings.error(keys, "the value of an attribute can't be a map", fix)
        return None if isinstance(value, dict) or value is UNKNOWN else value


def _size(written: int | None) -> int:
    return -1 if written is None else written
