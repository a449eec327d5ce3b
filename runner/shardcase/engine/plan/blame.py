"""Which layer MindSpore was working on when it refused, and with which operands."""

import re
from collections.abc import Iterator
from pathlib import Path

from shardcase.engine.plan.dump import tensors
from shardcase.engine.subjects.layers.cells import Parts
from shardcase.protocol.plan import LayerPlan, Operand

_SECTION = re.compile(r"\n+-{20,}\n- (.*)\n-{20,}\n")
_FRAME = re.compile(r"^# (?:\d+ )?In file (.*?):(\d+)(~\d+)?,", re.MULTILINE)
_FAILURE_DUMP = re.compile(r"See file '(.*?)' for more details")
_FAILED_NODE = re.compile(r"^#-+> \d+\n.*\n +: \((.*)\) -> ", re.MULTILINE)
_GENERATED = "shardcase_cell_"


def blamed_layer(exception: str, parts: Parts) -> str | None:
    """Follows MindSpore's traceback through the generated files, one statement for each layer."""
    blamed, cell, called = None, "", True
    for file, line in _frames(exception):
        source = parts.sources.get(cell)
        if source is None:
            break
        if file != source.file:
            called = True
        elif called and line in source.layers:
            blamed, called = source.layers[line], False
            cell = parts.aliases.get(blamed, blamed)
    return blamed


def failed_operator(exception: str, op: str) -> LayerPlan | None:
    """For an error in shapes or types: the operands, from the dump that the exception names."""
    named = _FAILURE_DUMP.search(exception)
    if not named or not Path(named[1]).is_file():
        return None
    nodes = _FAILED_NODE.findall(Path(named[1]).read_text(errors="replace"))
    operands = tuple(Operand(t.shape, t.dtype) for t in tensors(nodes[-1] if nodes else ""))
    return LayerPlan(op, operands, ())


def without_generated_code(exception: str) -> str:
    """Its lines mean nothing to the user, differ from run to run, and must not satisfy `error`."""
    message, *sections = _SECTION.split(exception)
    titled = zip(sections[::2], sections[1::2], strict=True)
    places = [body.strip().split("\n")[0] for title, body in titled if title.startswith("C++")]
    own = [
        f"{file}:{line}"
        for file, line in _frames(exception)
        if _GENERATED not in file and not {"mindspore", "shardcase"} & set(Path(file).parts[-5:])
    ]
    return "\n".join([message.strip(), *(f"at {place}" for place in (*places[:1], *own[-1:]))])


def _frames(exception: str) -> Iterator[tuple[str, int]]:
    """From the outermost call inwards. A range of lines is a whole function, and no call."""
    traceback = exception.partition("- The Traceback of Net Construct Code:")[2]
    for file, line, to in _FRAME.findall(_SECTION.split(traceback)[0]):
        if not to:
            yield file, int(line)
