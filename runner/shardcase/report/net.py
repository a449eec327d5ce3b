"""The graph of a case's net as it was written: what a report keeps of a program."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Literal

from shardcase.program.model import (
    Cell,
    Dynamic,
    Layer,
    Layout,
    Plain,
    Program,
    Shape,
    Strategy,
    Tensor,
    refs,
)
from shardcase.program.user_code import Script, UserCode
from shardcase.protocol.plan import Plan


@dataclass(frozen=True)
class NetTensor:
    kind: Literal["input", "param", "const"]
    shape: Shape | None = None
    """A size of -1 is a dynamic dimension. A value that is not a tensor has no shape."""
    dtype: str = ""


@dataclass(frozen=True)
class NetLayer:
    kind: str
    target: str
    args: tuple[tuple[str, ...], ...] = ()
    """For each argument, the names in it, such as `x` or `unique.1`."""
    strategy: tuple[tuple[int | tuple[int, ...], ...], ...] | None = None
    """An operand that is a list of tensors nests one level deeper than in a `Strategy`."""
    inner_strategies: dict[str, Strategy] = field(default_factory=dict)
    layout: Layout | None = None
    stage: int | tuple[int, ...] | None = None
    repeat: int | None = None


@dataclass(frozen=True)
class NetCell:
    name: str = ""
    inputs: tuple[str, ...] = ()
    tensors: dict[str, NetTensor] = field(default_factory=dict)
    layers: dict[str, NetLayer] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Net:
    main: NetCell
    cells: dict[str, NetCell] = field(default_factory=dict)
    mode: str = "graph"
    parallel_mode: str = "stand_alone"
    step: str = "forward"
    devices: int = 1
    stages: int = 1
    subject: str = "layers"
    """Or `script` or `mindformers`. Such code chooses its own modes and step, so those are empty,
    and any layers only say what it must compute."""
    code: str = ""
    """The name of the script's or the config's file."""

    @property
    def is_code(self) -> bool:
        return self.subject != "layers"


def net_of(program: Program, code: UserCode | None = None, plans: Sequence[Plan] = ()) -> Net:
    net = Net(
        main=_cell(program.main, program.inputs),
        cells={key: _cell(cell, {}) for key, cell in program.cells.items()},
        mode=program.mode,
        parallel_mode=str(program.parallel.get("parallel_mode", "stand_alone")),
        step=program.step,
        devices=program.device_num,
        stages=program.stages,
    )
    if code is None:
        return net
    return replace(
        net,
        mode="",
        parallel_mode="",
        step="",
        stages=max((plan.stages for plan in plans), default=net.stages),
        subject="script" if isinstance(code, Script) else "mindformers",
        code=PurePath(code.file).name,
    )


def _cell(cell: Cell, inputs: dict[str, Tensor | Plain]) -> NetCell:
    return NetCell(
        name=cell.name,
        inputs=cell.inputs,
        tensors={
            **{name: _tensor("input", value) for name, value in inputs.items()},
            **{name: _tensor("param", param.tensor) for name, param in cell.params.items()},
            **{name: _tensor("const", value) for name, value in cell.consts.items()},
        },
        layers={name: _layer(layer) for name, layer in cell.layers.items()},
        outputs=tuple(map(str, cell.outputs)),
    )


def _tensor(kind: Literal["input", "param", "const"], value: Tensor | Plain) -> NetTensor:
    if isinstance(value, Plain):
        return NetTensor(kind)
    shape = tuple(-1 if isinstance(size, Dynamic) else size for size in value.shape)
    return NetTensor(kind, shape, value.dtype)


def _layer(layer: Layer) -> NetLayer:
    return NetLayer(
        kind=layer.kind,
        target=layer.target,
        args=tuple(tuple(map(str, refs(argument))) for argument in layer.args),
        strategy=layer.strategy,
        inner_strategies=layer.inner_strategies,
        layout=layer.layout,
        stage=layer.stage,
        repeat=layer.repeat,
    )
