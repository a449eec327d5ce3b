"""What both processes read from the `data_loader` of a MindFormers config."""

from collections.abc import Mapping
from typing import Any


def loader_length(loader: Mapping[str, Any]) -> int | None:
    """The tokens of a sample, if Megatron's loader or a handler of Hugging Face's says it."""
    handlers = loader.get("handler")
    last_first = handlers[::-1] if isinstance(handlers, list | tuple) else [handlers]
    for step in (loader.get("config"), *last_first):
        if isinstance(step, dict) and step.get("seq_length"):
            return int(step["seq_length"])
    return None
