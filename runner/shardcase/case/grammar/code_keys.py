"""The grammar of the subjects that are the user's own code: `script` and `mindformers`."""

from typing import Any, TypeAlias

from shardcase.case.grammar.base import Count, MapOr, StrictModel, key

Word: TypeAlias = str | bool | int | float
"""The script gets each as text, the way it is written."""


class ScriptModel(StrictModel):
    """A Python script, run as msrun would run it."""

    file: str = key("Its path, relative to this file.", "train.py", default=...)
    function: str | None = key(
        "Import the file and call this function. Default: run the file as `__main__`.", "main"
    )
    args: list[Word] = key("Its command line.", ["--batch-size", 32], default=[])
    env: dict[str, Word] = key("Environment variables to set.", {"DATA_PATH": "data"}, default={})
    graph: Count = key(
        "Which of the graphs that it compiles under a parallel mode is the step, counted from 1.",
        2,
        default=1,
    )


class MindFormersModel(StrictModel):
    """A MindFormers training config."""

    config: str = key("Its path, relative to this file.", "pretrain_qwen3_32b_4k.yaml", default=...)
    set: dict[str, Any] = key(
        "New values for keys of the config, by dotted path.",
        {"parallel_config.model_parallel": 4},
        default={},
    )


ScriptForm: TypeAlias = MapOr[ScriptModel, str]
MindFormersForm: TypeAlias = MapOr[MindFormersModel, str]
