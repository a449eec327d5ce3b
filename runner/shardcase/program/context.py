"""A program's `parallel` settings in the form that MindSpore takes, for workers and scripts."""

from collections.abc import Mapping
from typing import Any


def plain_keywords(parallel: Mapping[str, Any]) -> dict[str, Any]:
    """For `set_auto_parallel_context`. The caller makes the Layouts of a `dataset_strategy`."""
    keywords = {name: _with_lists(value) for name, value in parallel.items()}
    for fusion in keywords.get("comm_fusion", {}).values():
        if isinstance(fusion, dict):  # MindSpore wants the key in every mode
            fusion.setdefault("config", None)
    if "dataset_strategy" in parallel:  # the one setting that must be tuples
        keywords["dataset_strategy"] = parallel["dataset_strategy"]
    return keywords


def _with_lists(value: Any) -> Any:
    """MindSpore checks the sequences inside its settings for `list`."""
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, tuple) else value
