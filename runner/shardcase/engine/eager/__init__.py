"""Eager ranks: a process for each rank runs the user's PyNative code on MindSpore's CPU kernels."""
