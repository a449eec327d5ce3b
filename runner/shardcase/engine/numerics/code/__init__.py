"""Numerics for a script or a MindFormers config: its ranks against the same step unsharded."""
