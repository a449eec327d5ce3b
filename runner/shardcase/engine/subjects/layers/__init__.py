"""A program becomes MindSpore Cells, one for each layer, so that a node's scope names its layer."""

from shardcase.engine.subjects.layers.rank_setup import arguments, context_keywords
from shardcase.engine.subjects.layers.wrappers import BuiltNet, build

__all__ = ["BuiltNet", "arguments", "build", "context_keywords"]
