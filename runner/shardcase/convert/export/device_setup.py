"""The part of a script that finds its devices: Ascend where there is one, or else virtual ones."""

import ast
from collections.abc import Iterator
from pathlib import Path

from shardcase.convert.export.python import string
from shardcase.program.model import Program

_ENGINE = Path(__file__).parents[2] / "engine" / "virtual"
_MODULES = ("support", "patches/targets", "native", "devices")
_END_OF_NEEDED_PART = "# A standalone script holds this file up to here."

_CONNECT = """\
rank = int(os.environ.get("RANK_ID", {rank}))
under_msrun = "MS_ROLE" in os.environ
ms.set_context(mode=ms.GRAPH_MODE)
if MSContext.get_instance().is_ascend_plugin_loaded():
    if not under_msrun:  # MindSpore's dry run, as one rank
        os.environ.update(MS_SIMULATION_LEVEL="0", RANK_SIZE="{devices}", RANK_ID=str(rank))
    init()
    rank = get_rank()
else:  # the same compiler, aimed at devices that are not there
{importing}    {prefix}attach()
    {prefix}become(rank, {{"device_num": {devices}}}, {soc})"""


def connection(program: Program, rank: int, standalone: bool) -> list[str]:
    return _CONNECT.format(
        rank=rank,
        devices=program.device_num,
        soc=string(program.soc),
        importing="" if standalone else "    from shardcase.engine import devices\n\n",
        prefix="" if standalone else "devices.",
    ).split("\n")


def virtual_devices() -> str:
    """The source of the virtual devices, for a script that must run without shardcase."""
    parts = [part for name in _MODULES for part in _statements(_ENGINE / f"{name}.py")]
    rule = "# " + "-" * 20
    return "\n".join([f"{rule} virtual devices; not used on Ascend", *parts, f"{rule} end"])


def defined_names(text: str) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
    return names


def _statements(file: Path) -> Iterator[str]:
    """The module's lines, without its docstring and its imports from shardcase."""
    text = file.read_text("utf-8").partition(_END_OF_NEEDED_PART)[0]
    dropped = {
        line
        for index, node in enumerate(ast.parse(text).body)
        if index == 0 or (isinstance(node, ast.ImportFrom) and "shardcase" in (node.module or ""))
        for line in range(node.lineno, (node.end_lineno or 0) + 1)
    }
    return (line for number, line in enumerate(text.split("\n"), 1) if number not in dropped)
