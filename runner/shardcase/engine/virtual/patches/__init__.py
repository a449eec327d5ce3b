"""Patches of MindSpore. `targets.py` lists all that is patched, and is the only way to patch it."""
