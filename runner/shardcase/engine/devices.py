"""What exported scripts call. Users keep those scripts, so these two names must stay here."""

from shardcase.engine.virtual.devices import attach, become

__all__ = ["attach", "become"]
