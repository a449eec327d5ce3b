"""Which programs may be compiled in one process, one after the other.

Only those that use nothing but what is listed here, so a new feature gets a process of its own
until it is shown to leave no trace. tests/protocol/test_sharing.py shows that for each entry.
"""

from dataclasses import MISSING, fields
from typing import Any

from shardcase.program.model import Cell, Layer, Program

# Left out for cause: `optimizer_level: level3` outlives every reset, `lazy_inline` and pipelines
# set flags of the whole process, and the searches keep their cost model in globals.
RESETTING_KEYS = frozenset(
    {
        "dataset_strategy",
        "device_num",
        "enable_alltoall",
        "enable_parallel_optimizer",
        "full_batch",
        "gradient_fp32_sync",
        "gradients_mean",
        "loss_repeated_mean",
        "parallel_mode",
        "parallel_optimizer_config",
    }
)
_OPTIMIZER_KEYS = frozenset({"parallel_optimizer_threshold", "optimizer_weight_shard_size"})
_MODES = ("stand_alone", "data_parallel", "semi_auto_parallel")
_KINDS = ("op", "expr", "cell")  # an `nn` layer may shard a primitive that others have too
_FIELDS: dict[type, set[str]] = {
    Program: {"cells", "parallel", "step", "training", "optimizer"},
    Cell: {"params", "consts", "shared", "name"},
    Layer: {"args", "attrs", "strategy", "out_strategy", "layout", "mesh", "repeat"},
}


def leaves_no_trace(program: Program) -> bool:
    parallel = program.parallel
    cells = (program.main, *program.cells.values())
    layers = [layer for cell in cells for layer in cell.layers.values()]
    optimizer_config = parallel.get("parallel_optimizer_config", {})
    return (
        parallel.keys() <= RESETTING_KEYS
        and parallel.get("parallel_mode", "stand_alone") in _MODES
        and isinstance(optimizer_config, dict)
        and optimizer_config.keys() <= _OPTIMIZER_KEYS
        and all(map(_is_plain, (program, *cells, *layers)))
        and all(map(_layer_leaves_no_trace, layers))
    )


def _layer_leaves_no_trace(layer: Layer) -> bool:
    # Sharding a whole Cell turns a search on, and an interleaved axis stays in the context.
    sharded_cell = layer.kind == "cell" and (layer.strategy or layer.layout)
    return layer.kind in _KINDS and not sharded_cell and "interleaved_parallel" not in layer.mesh


def _is_plain(part: Any) -> bool:
    """Whether every optional field that is not listed has its default."""
    for field in fields(part):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        listed = default is MISSING or field.name in _FIELDS[type(part)]
        if not listed and getattr(part, field.name) != default:
            return False
    return True
