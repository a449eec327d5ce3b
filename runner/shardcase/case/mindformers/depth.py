"""How a config spreads its layers over the stages, and the settings for another spread."""

from collections.abc import Sequence
from typing import Any

from shardcase.case.mindformers.settings import MODEL, ConfigValues

# Each of these makes some layers differ from the others, unless it has the value beside it.
_KEYS_FOR_SOME_LAYERS: dict[str, Any] = {
    "decoder_sparse_step": 1,
    "first_k_dense_replace": 0,
    "layer_types": None,
    "mlp_only_layers": [],
    "model_architecture": "decoder_only",
    "moe_layer_freq": 1,
    "nope_layer_interval": None,
    "stage_num": 0,
    "window_attn_skip_freq": None,
}


def layers_by_stage(values: ConfigValues) -> tuple[tuple[int, ...], ...] | None:
    """For each stage, the layers in each of its chunks.

    None if the layers are not all alike, or if MindFormers may reject their spread.
    """
    layers, stages = values.model_value(values.layers_key), values.size("pipeline_stage")
    if type(layers) is not int or not _layers_are_alike(values):
        return None
    chunks, offset = values.chunks, values.model_value("offset") or 0
    if stages * chunks == 1:
        return ((layers,),)
    rows: Any = [[0] * stages] * chunks if offset == 0 else [offset] if chunks == 1 else offset
    if not _is_table(rows, chunks, stages):
        return None
    counts = [[layers // (stages * chunks) + extra for extra in row] for row in rows]
    if sum(map(sum, counts)) != layers or min(map(min, counts)) < 1:
        return None
    return tuple(zip(*counts, strict=True))


def settings_for_depth(values: ConfigValues, in_each_chunk: Sequence[int]) -> dict[str, Any]:
    """`in_each_chunk` has a number of layers for each stage."""
    row = [count - sum(in_each_chunk) // len(in_each_chunk) for count in in_each_chunk]
    rows = [list(row) for _ in range(values.chunks)]
    return {
        f"{MODEL}.{values.layers_key}": sum(in_each_chunk) * values.chunks,
        f"{MODEL}.offset": rows if values.chunks > 1 else row if any(row) else 0,
    }


def _layers_are_alike(values: ConfigValues) -> bool:
    for key, harmless in _KEYS_FOR_SOME_LAYERS.items():
        if values.model_value(key) not in (None, harmless):
            return False
    return not (values.get("swap_config.swap") or _is_by_layer(values.get("recompute_config")))


def _is_by_layer(value: Any) -> bool:
    """Recompute is for all layers or for none, unless it is given by layer or by stage."""
    if isinstance(value, dict):
        return any(map(_is_by_layer, value.values()))
    return isinstance(value, list | tuple) and not all(isinstance(item, str) for item in value)


def _is_table(rows: Any, height: int, width: int) -> bool:
    def is_list(value: Any, length: int) -> bool:
        return isinstance(value, list | tuple) and len(value) == length

    return is_list(rows, height) and all(
        is_list(row, width) and all(type(item) is int for item in row) for row in rows
    )
