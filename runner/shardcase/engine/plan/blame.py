"""Which layer MindSpore was working on when it refused, and with which operands."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from shardcase.engine.plan.cell_tree import scopes_of
from shardcase.engine.plan.dump import has_dumps, tensors
from shardcase.engine.plan.read_plan import for_each_use
from shardcase.engine.plan.sharding import unsharded_layers
from shardcase.engine.subjects.subject import Subject
from shardcase.protocol.answers import Refusal
from shardcase.protocol.plan import LayerPlan, Operand

_SECTION = re.compile(r"\n+-{20,}\n- (.*)\n-{20,}\n")
_FRAME = re.compile(r"^# (?:\d+ )?In file (.*?):(\d+)(~\d+)?,", re.MULTILINE)
_FAILURE_DUMP = re.compile(r"See file '(.*?)' for more details")
_FAILED_NODE = re.compile(r"^#-+> \d+\n.*\n +: \((.*)\) -> ", re.MULTILINE)
_GENERATED = "shardcase_cell_"


def located(refusal: Refusal, subject: Subject, dumps: Path) -> Refusal:
    """Adds the layer, and the operands that MindSpore had worked out before it refused."""
    scopes, exception = scopes_of(subject), refusal.exception
    layers = for_each_use(unsharded_layers(dumps, scopes), scopes, ()) if has_dumps(dumps) else {}
    path = subject.layer_at(_frames(exception))
    if path and (operator := _failed_operator(exception, scopes.layers[path].target)):
        layers[path] = operator
    return replace(refusal, exception=_without_generated_code(exception), layer=path, layers=layers)


def _failed_operator(exception: str, op: str) -> LayerPlan | None:
    """For an error in shapes or types: the operands, from the dump that the exception names."""
    named = _FAILURE_DUMP.search(exception)
    if not named or not Path(named[1]).is_file():
        return None
    nodes = _FAILED_NODE.findall(Path(named[1]).read_text(errors="replace"))
    operands = tuple(Operand(t.shape, t.dtype) for t in tensors(nodes[-1] if nodes else ""))
    return LayerPlan(op, operands, ())


def _without_generated_code(exception: str) -> str:
    """Generated lines mean nothing to the user, change between runs, and must not match `error`."""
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
    """The calls, from the outermost inwards. A range of lines is a function, and not a call."""
    traceback = exception.partition("- The Traceback of Net Construct Code:")[2]
    for file, line, to in _FRAME.findall(_SECTION.split(traceback)[0]):
        if not to:
            yield file, int(line)
