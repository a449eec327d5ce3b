"""Runs the final graphs of all ranks in lock step. The engine hands it MindSpore's kernels."""
