"""Which programs may be compiled in one process, one after the other.

A program may do so only if all that it uses is listed here. So a new feature gets a process of its
own, until tests/protocol/test_sharing.py shows that it does not affect the next compile.
"""

from shardcase.program.fields import changed_fields
from shardcase.program.model import Cell, Layer, Program
from shardcase.program.paths import all_cells, written_layers

# Left out on purpose: `optimizer_level: level3` survives every reset, `lazy_inline` and pipelines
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
    layers = list(written_layers(program))
    parts = (program, *all_cells(program), *layers)
    optimizer_config = parallel.get("parallel_optimizer_config", {})
    return (
        parallel.keys() <= RESETTING_KEYS
        and parallel.get("parallel_mode", "stand_alone") in _MODES
        and isinstance(optimizer_config, dict)
        and optimizer_config.keys() <= _OPTIMIZER_KEYS
        and all(_FIELDS[type(part)].issuperset(changed_fields(part)) for part in parts)
        and all(map(_layer_leaves_no_trace, layers))
    )


def _layer_leaves_no_trace(layer: Layer) -> bool:
    # Sharding a whole Cell turns a search on, and an interleaved axis stays in the context.
    sharded_cell = layer.kind == "cell" and (layer.strategy or layer.layout)
    return layer.kind in _KINDS and not sharded_cell and "interleaved_parallel" not in layer.mesh
