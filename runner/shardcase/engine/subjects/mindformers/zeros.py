"""A data set of zeros, with the shapes and types that the config's own loader would give."""

from __future__ import annotations

from typing import Any

import numpy as np
from mindspore.dataset import GeneratorDataset

from shardcase.engine.errors import ProgramError
from shardcase.problem import Finding
from shardcase.program.model import Shape
from shardcase.protocol.data_loaders import loader_length

_BATCHES = 1000
"""The length only sets the steps of the learning rate's schedule."""
_DOCUMENT_ENDS = 128
"""MindFormers' default for the length of `actual_seq_len`."""


class Zeros(GeneratorDataset):
    """It knows its shapes without making a batch: one batch of masks can take gigabytes."""

    def __init__(self, batch: dict[str, np.ndarray[Any, Any]]) -> None:
        super().__init__([tuple(batch.values())] * _BATCHES, list(batch), shuffle=False)
        self._shapes = [list(column.shape) for column in batch.values()]
        self._types = [column.dtype for column in batch.values()]

    def output_shapes(self, estimate: bool = False) -> list[list[int]]:
        return self._shapes

    def output_types(self) -> list[Any]:
        return self._types

    def get_batch_size(self) -> int:
        return self._shapes[0][0]

    def take(self, count: int = -1) -> Zeros:
        return self


def zeros_for(config: Any) -> Zeros:
    """Call it once the Trainer has worked out the batch size and the columns."""
    dataset = config.train_dataset
    names = dataset.output_columns or dataset.input_columns
    if not names:
        fix = "set `train_dataset.input_columns`, such as to [input_ids, labels]"
        raise _unknown("the names of the data's columns", fix)
    batch = {}
    for name in names:
        shape, dtype = _column(name, config)
        batch[name] = np.broadcast_to(np.zeros((), dtype), (dataset.batch_size, *shape))
    return Zeros(batch)


def _column(name: str, config: Any) -> tuple[Shape, str]:
    """The shape and type of one sample."""
    dataset, length = config.train_dataset, _sample_length(config)
    if dataset.eod_reset and name in ("position_ids", "attention_mask"):
        # The data set computes these two from the tokens, without the last one.
        return (length - 1,) * (2 if name == "attention_mask" else 1), "float64"
    if name == "attention_mask" and not _marks_only_padding(config):
        return (1, length, length), "int32"
    if name == "actual_seq_len":
        loader = dataset.data_loader
        places = (loader.config or {}, loader.adaptor_config or {}, loader)
        keys = ("eod_pad_length", "compressed_eod_mask_length")
        written = (place.get(key) for place in places for key in keys)
        return (next(filter(None, written), _DOCUMENT_ENDS),), "int32"
    return (length,), "int32"


def _marks_only_padding(config: Any) -> bool:
    """MindRecord files hold a mask of one value for each token, unless the config says more."""
    splits = config.parallel.dataset_strategy
    is_square = isinstance(splits, list | tuple) and any(len(entry) == 4 for entry in splits)
    return config.train_dataset.data_loader.type == "MindDataset" and not is_square


def _sample_length(config: Any) -> int:
    model = config.model.model_config
    if length := loader_length(config.train_dataset.data_loader):
        return length
    if not model.seq_length:
        raise _unknown("the length of a sample", "set `model.model_config.seq_length`")
    # The other loaders give what their files hold, and that must be what the model takes.
    # Most older models cut their labels from the input, so they take one token more.
    cuts_labels = config.use_legacy and not model.input_sliced_sig and "GLM" not in model.type
    return int(model.seq_length) + bool(cuts_labels)


def _unknown(what: str, fix: str) -> ProgramError:
    message = f"shardcase reads no data set, so it needs {what} from the config"
    return ProgramError(Finding(message, keys=("mindformers", "config"), fix=fix))
