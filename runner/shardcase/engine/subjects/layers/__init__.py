"""A program becomes MindSpore Cells, one for each layer, so that a node's scope names its layer."""
