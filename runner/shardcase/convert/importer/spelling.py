"""A program as the data of a case file, with every default left out."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from shardcase.case.yaml.writer import escaped
from shardcase.program.fields import changed_fields, step_keys
from shardcase.program.model import (
    DEFAULT_OPTIMIZER,
    Cell,
    DType,
    Dynamic,
    Layer,
    ListOf,
    Optimizer,
    Parameter,
    Plain,
    Program,
    Ref,
    Tensor,
    Value,
    refs,
)
from shardcase.program.operators import expression_text
from shardcase.program.paths import written_layers
from shardcase.protocol.plan import Plan, count_by_op

Data = dict[str, Any]


def case_data(program: Program, rank: int) -> Data:
    parallel, mesh = _parallel(program, rank), _common_mesh(program)
    return _given(
        parallel=parallel,
        search=_literals(program.search),
        speed_up=_literals(program.speed_up),
        mesh=mesh,
        **_step(program),
        dataset_sink=program.dataset_sink or None,
        cells={
            key: {**_given(inputs=list(cell.inputs)), **_net(cell, mesh)}
            for key, cell in program.cells.items()
        },
        inputs={name: _tensor(item) for name, item in program.inputs.items()},
    ) | _net(program.main, mesh)


def _step(program: Program) -> Data:
    """The step keys that differ from their defaults, and `training`."""
    changed, scale = set(changed_fields(program)), program.loss_scale
    keys = dict.fromkeys(["step", "grad", "sens", "training", *step_keys(Program)])  # in this order
    data = {key: getattr(program, key) if key in changed else None for key in keys}
    return data | {
        "optimizer": _optimizer(program.optimizer),
        "loss_scale": scale and (dict(vars(scale)) if scale.dynamic else scale.value),
        "amp": program.amp and dict(vars(program.amp)),
        "training": program.training if program.training == (program.step == "forward") else None,
    }


def expectations(plan: Plan) -> Data:
    expect = _given(strategies=dict(plan.strategies), slices=dict(plan.slices))
    if not plan.unknown_collectives:  # or the case would be `unverified`
        expect["collectives"] = count_by_op(plan.collectives)
    return expect


def _given(**values: Any) -> Data:
    return {key: value for key, value in values.items() if value not in (None, {}, [])}


def _parallel(program: Program, rank: int) -> Data:
    parallel = dict(program.parallel)
    strategy = parallel.get("dataset_strategy")
    if strategy == "full_batch":
        del parallel["dataset_strategy"]
    elif isinstance(strategy, Mapping):
        parallel["dataset_strategy"] = strategy["layout"]
    if rank or program.stages > 1:
        parallel["global_rank"] = rank
    return {} if parallel == {"parallel_mode": "stand_alone", "device_num": 1} else parallel


def _common_mesh(program: Program) -> dict[str, int]:
    strategy = program.parallel.get("dataset_strategy")
    if isinstance(strategy, Mapping):
        return dict(strategy["mesh"])
    meshes = [tuple(layer.mesh.items()) for layer in written_layers(program)]
    counts = Counter(filter(None, meshes))
    return dict(counts.most_common(1)[0][0]) if counts else {}


def _optimizer(optimizer: Optimizer | None) -> Data | None:
    if optimizer is None or optimizer == DEFAULT_OPTIMIZER:
        return None
    return {"name": optimizer.name, **_literals(optimizer.attrs)}


def _net(cell: Cell, mesh: dict[str, int]) -> Data:
    used = {ref.name for layer in cell.layers.values() for ref in refs(layer.args)}
    unused = tuple(Ref(name) for name in cell.layers if name not in used)
    return _given(
        lazy_inline=cell.lazy_inline or None,
        params={name: _parameter(parameter) for name, parameter in cell.params.items()},
        consts={name: _tensor(constant) for name, constant in cell.consts.items()},
        layers={name: _layer(layer, mesh) for name, layer in cell.layers.items()},
        outputs=list(map(str, cell.outputs)) if cell.outputs != unused else None,
    )


def _tensor(tensor: Tensor | Plain, **more: Any) -> Any:
    if isinstance(tensor, Plain):
        return {"value": _literal(tensor.value)}
    shape = [_dimension(size) for size in tensor.shape]
    dtype = tensor.dtype if tensor.dtype != "float32" else None
    rest = _given(dtype=dtype, init=tensor.init, **more)
    return {"shape": shape, **rest} if rest else shape


def _dimension(size: int | Dynamic) -> Any:
    if isinstance(size, Dynamic):
        return {"divisor": size.divisor} if size.divisor > 1 else None
    return size


def _parameter(parameter: Parameter) -> Any:
    return _tensor(
        parameter.tensor,
        requires_grad=None if parameter.requires_grad else False,
        parallel_optimizer=None if parameter.parallel_optimizer else False,
        comm_fusion=parameter.comm_fusion,
    )


def _layer(layer: Layer, mesh: dict[str, int]) -> Data:
    if layer.kind == "expr":
        return {"expr": expression_text(layer.args[0], str)}
    own_mesh = layer.mesh if list(layer.mesh.items()) != list(mesh.items()) else None
    return {layer.kind: layer.target} | _given(
        args=[_literal(argument, in_args=True) for argument in layer.args],
        attrs=_literals(layer.attrs),
        prim_attrs=_literals(layer.prim_attrs),
        strategy=layer.inner_strategies or layer.strategy,
        out_strategy=layer.out_strategy,
        mesh=list(layer.meshes) or own_mesh,
        layout=layer.layout,
        out_layout=layer.out_layout,
        parameter_plan=layer.parameter_plan | layer.parameter_layouts,
        stage=layer.stage,
        segment=layer.segment,
        to_float=layer.to_float,
        recompute=layer.recompute or None,
    )


def _literals(values: Mapping[str, Value]) -> Data:
    return {name: _literal(value) for name, value in values.items()}


def _literal(value: Value, in_args: bool = False) -> Any:
    match value:
        case Ref():
            return str(value)
        case str():
            return {"text": escaped(value)} if in_args else escaped(value)
        case tuple():
            return [_literal(item, in_args) for item in value]
        case ListOf(items):
            return {"list": _literal(items, in_args)}
        case DType(name):
            return {"dtype": name}
        case dict():
            return _literals(value)
    return value
