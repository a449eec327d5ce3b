"""What the parent does once, so that no worker has to."""

from importlib import import_module


def prepare() -> None:
    import_module("shardcase.engine.compile")
