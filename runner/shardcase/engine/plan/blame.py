"""Which layer MindSpore was working on when it refused, and with which operands."""

import re
from dataclasses import replace
from pathlib import Path

from shardcase.engine.plan.cell_tree import scopes_of
from shardcase.engine.plan.code_lines import CallSite, call_sites, innermost_own, original
from shardcase.engine.plan.dump import has_dumps, tensors
from shardcase.engine.plan.read_plan import for_each_use
from shardcase.engine.plan.sharding import unsharded_layers
from shardcase.engine.subjects.subject import Subject
from shardcase.protocol.answers import Refusal
from shardcase.protocol.plan import LayerPlan, Operand

_SECTION = re.compile(r"\n+-{20,}\n- (.*)\n-{20,}\n")
_FAILURE_DUMP = re.compile(r"See file '(.*?)' for more details")
_FAILED_NODE = re.compile(
    r"^#-+> \d+\n.*\n +: \((.*)\) -> .*(?:\n +#scope: \((.*)\))?", re.MULTILINE
)
_GENERATED = "shardcase_cell_"


def located(refusal: Refusal, subject: Subject, dumps: Path) -> Refusal:
    """Adds the layer, and the operands that MindSpore had worked out before it refused."""
    scopes, exception = scopes_of(subject), refusal.exception
    layers = for_each_use(unsharded_layers(dumps, scopes), scopes, ()) if has_dumps(dumps) else {}
    path = subject.layer_at((site.file, site.line) for site in refused_calls(exception))
    if path and (failed := failed_node(exception)):
        layers[path] = LayerPlan(scopes.layers[path].target, failed[0], ())
    return replace(refusal, exception=without_traceback(exception), layer=path, layers=layers)


def failed_node(exception: str) -> tuple[tuple[Operand, ...], str] | None:
    """For an error in shapes or types: the operands and scope, from the dump that it names."""
    named = _FAILURE_DUMP.search(exception)
    if not named or not Path(named[1]).is_file():
        return None
    nodes = _FAILED_NODE.findall(Path(named[1]).read_text(errors="replace"))
    types, scope = nodes[-1] if nodes else ("", "")
    return tuple(Operand(tensor.shape, tensor.dtype) for tensor in tensors(types)), scope


def without_traceback(exception: str, caller: CallSite | None = None) -> str:
    """Generated lines mean nothing to the user, change between runs, and must not match `error`.

    It ends with the innermost line of the user's code, or else with `caller`.
    """
    message, *sections = _SECTION.split(exception)
    titled = zip(sections[::2], sections[1::2], strict=True)
    places = [body.strip().split("\n")[0] for title, body in titled if title.startswith("C++")]
    own = innermost_own(site for site in refused_calls(exception) if _GENERATED not in site.file)
    lines = [
        original(message.strip()),
        *(f"at {place}" for place in (*places[:1], own or caller) if place),
    ]
    return "\n".join(lines)


def refused_calls(exception: str) -> list[CallSite]:
    """The calls that lead to what MindSpore refused, from the outermost inwards."""
    traceback = exception.partition("- The Traceback of Net Construct Code:")[2]
    return call_sites(_SECTION.split(traceback)[0])
