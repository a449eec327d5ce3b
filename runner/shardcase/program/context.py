"""A program's `parallel` settings and mesh axes in the form that MindSpore takes."""

from collections.abc import Mapping
from typing import Any


def plain_keywords(parallel: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords of `set_auto_parallel_context`. The caller makes a `dataset_strategy`'s Layouts."""
    keywords = {name: with_lists(value) for name, value in parallel.items()}
    for fusion in keywords.get("comm_fusion", {}).values():
        if isinstance(fusion, dict):  # MindSpore wants the key in every mode
            fusion.setdefault("config", None)
    if "dataset_strategy" in parallel:  # the one setting that must be tuples
        keywords["dataset_strategy"] = parallel["dataset_strategy"]
    return keywords


def axis_names(mesh: Mapping[str, int], axes: Any) -> Any:
    """Axes as `Layout` takes them. `None` means "not split" there, so such an axis is renamed."""
    if isinstance(axes, tuple):
        return tuple(axis_names(mesh, axis) for axis in axes)
    if axes is None:
        return "None"
    return "None_" if axes == "None" and axes in mesh else axes


def with_lists(value: Any) -> Any:
    """The value with lists in place of tuples. MindSpore accepts only lists in its settings."""
    if isinstance(value, dict):
        return {key: with_lists(item) for key, item in value.items()}
    return [with_lists(item) for item in value] if isinstance(value, tuple) else value
