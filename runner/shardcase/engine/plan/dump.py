"""Reads the text dumps that MindSpore writes before and after it shards a graph.

Only they show each operator's global shapes and device matrix, and they also exist after a refusal.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from shardcase.engine.errors import BadDump
from shardcase.engine.plan.code_lines import CallSite, call_sites, innermost_own
from shardcase.graph.nodes import TensorType

_NODE = re.compile(
    # A call of a graph or of a value has no `op`. A text attribute may hold line breaks.
    r"^ +(?P<id>%\d+)\(.*?\) = (?:call @|[%$@]|(?:PrimFunc_|S_Prim_)?(?P<op>[^(\n]+)\()"
    r"(?P<rest>.*(?:\n(?! +[:%]).*)*)\n"
    r" +: \((?P<inputs>.*)\) -> \((?P<outputs>.*)\)\n"
    r"(?: +[#:].*\n)*? +# Scope: \((?P<scope>.*)\)$",
    re.MULTILINE,
)
_TRACEBACK = re.compile(r"(?:\n +# In file .*)+")
_TOTALS = re.compile(r"^# Total subgraphs: (\d+)$.*?^Total number of cnodes: (\d+)$", re.M | re.S)
_NODE_ID = re.compile(r"%\d+")
_INSTANCE = re.compile(r"\{instance name: (.*?)\}")
_PARAMETER = re.compile(r"ref_key=([^,>]+)")
_TENSOR = re.compile(r"Tensor\[(\w+)\](?:\*(\d+))?")
_SHAPE = re.compile(r"(?<![A-Za-z])\(([-\d, ]*)\)")
_LAYOUT = re.compile(r"'device_matrix': (\([\d, ]*\)), 'tensor_map': (\([-\d(), ]*\))")
_TYPE_START = re.compile(r"(?:^|, )<(?=[A-Za-z])")


@dataclass(frozen=True)
class DumpedNode:
    op: str
    instance_name: str
    scope: str
    text: str
    """The line, from the operands on."""
    _inputs: str
    _outputs: str
    parameters: tuple[str | None, ...]
    """For its leading operands, MindSpore's name of the parameter that each is, if it is one."""
    _match: re.Match[str] = field(compare=False, repr=False)
    operand_nodes: tuple["DumpedNode", ...] = field(default=(), compare=False, repr=False)
    """The operators of the same graph whose results it takes."""

    @property
    def id(self) -> str:
        """Its name, which is unique only in its graph."""
        return self._match["id"]

    @property
    def operands(self) -> str:
        """The operands as the dump writes them, such as `%1, %3, Bool(0)`."""
        return re.split(r"\)(?: \{| \w+_attrs: |$)", self.text, maxsplit=1)[0]

    @property
    def traceback(self) -> str:
        """The Python calls that made it. A node that the compiler has added has none."""
        found = _TRACEBACK.match(self._match.string, self._match.end())
        return found[0] if found else ""

    @cached_property
    def own_call(self) -> CallSite | None:
        """The innermost call in the user's code. The long traceback is read from its end."""
        lines = reversed(self.traceback.split("\n"))
        return next(filter(None, (innermost_own(call_sites(line)) for line in lines)), None)

    @property
    def inputs(self) -> tuple[TensorType, ...]:
        """The tensor operands. Each tensor in a tuple counts by itself, as in a strategy."""
        return tensors(self._inputs)

    @property
    def outputs(self) -> tuple[TensorType, ...]:
        return tensors(self._outputs)

    @property
    def gives_tuple(self) -> bool:
        return self._outputs.startswith(("<Tuple", "<List"))

    @property
    def applied_strategy(self) -> Any:
        """The strategy at the end of the line. The attribute `in_strategy` is the written one."""
        found = re.search(r" \{in_strategy: (\([-\d(), ]*\))(?:, out_strategy: .*)?\}$", self.text)
        return _numbers(found[1]) if found else None

    def attribute(self, name: str) -> Any:
        """Nested tuples of integers, or None."""
        found = re.search(rf"[{{ ]{name}: (\([-\d(), ]*\))[,}}]", self.text)
        return _numbers(found[1]) if found else None

    def layouts(self, name: str) -> list[tuple[Any, Any]]:
        """For each tensor under `in_layout` or `out_layout`, its device matrix and tensor map."""
        group = re.search(rf"[{{ ]{name}: \(((?:[(), ]*\{{[^{{}}]*\}})+)", self.text)
        pairs = _LAYOUT.findall(group[1]) if group else []
        if group and "({" in group[1]:  # with lists of tensors, a `None` operand has a layout too
            pairs = [(matrix, tensor_map) for matrix, tensor_map in pairs if tensor_map != "()"]
        return [(_numbers(matrix), _numbers(tensor_map)) for matrix, tensor_map in pairs]


def read_dump(folder: Path, pattern: str) -> Iterator[DumpedNode]:
    """The operators in the first file that matches. Raises BadDump unless all can be read."""
    file = min(folder.rglob(pattern), default=None)
    if file is None:
        raise BadDump(f"MindSpore wrote no dump `{pattern}`")
    return _operators(_all_nodes(file))


def has_dumps(folder: Path) -> bool:
    """Whether the compile got as far as sharding."""
    return any(folder.rglob("step_*parallel_*.ir"))


def _all_nodes(file: Path) -> list[re.Match[str]]:
    """A dump starts with the numbers of its graphs and nodes, which show if any is missed."""
    text = file.read_text(errors="replace")
    totals = _TOTALS.search(text)
    if totals is None:
        raise BadDump(f"MindSpore's dump `{file.name}` does not start as a dump does")
    graphs = int(totals[1])
    if text.count("\n}\n") < graphs:
        raise BadDump(f"MindSpore's dump `{file.name}` is cut short")
    nodes = list(_NODE.finditer(text))
    expected = int(totals[2]) - graphs  # each graph ends in a Return, which we don't read
    if len(nodes) != expected:
        raise BadDump(
            f"MindSpore's dump `{file.name}` has {expected} nodes, and {len(nodes)} could be read"
        )
    return nodes


def _operators(nodes: list[re.Match[str]]) -> Iterator[DumpedNode]:
    loaded: dict[str, str | None] = {}
    earlier: dict[str, DumpedNode] = {}
    for node in nodes:
        earlier.pop(node["id"], None)  # each graph counts its nodes from 0
        if node["op"] is None:
            loaded[node["id"]] = None
            continue
        leading = takewhile(lambda word: word.startswith("%"), re.split(r", |\)", node["rest"]))
        parameters = tuple(map(loaded.get, leading))
        key = _PARAMETER.search(node["inputs"]) if node["op"] == "Load" else None
        cast = parameters[0] if node["op"] == "Cast" and parameters else None
        loaded[node["id"]] = key[1] if key else cast
        instance = _INSTANCE.search(node["rest"])
        name = instance[1] if instance else ""
        scope, text, inputs, outputs = node.group("scope", "rest", "inputs", "outputs")
        taken = tuple(earlier[each] for each in _NODE_ID.findall(text) if each in earlier)
        dumped = DumpedNode(node["op"], name, scope, text, inputs, outputs, parameters, node, taken)
        earlier[node["id"]] = dumped
        yield dumped


def _numbers(text: str) -> Any:
    """A dump writes a tuple of one as `(8)`."""
    try:
        return ast.literal_eval(re.sub(r"(?<=[\d)])\)", ",)", text))
    except (SyntaxError, ValueError) as error:
        raise BadDump(f"MindSpore's dump has `{text}` where a tuple should be") from error


def tensors(text: str) -> tuple[TensorType, ...]:
    """The tensors in a list of types, as a dump writes it."""
    found = []
    for item in _TYPE_START.split(text):
        dtypes = [name for name, count in _TENSOR.findall(item) for _ in range(int(count or 1))]
        for dtype, shape in zip(dtypes, _SHAPE.findall(item), strict=False):
            sizes = tuple(map(int, re.findall(r"-?\d+", shape)))
            found.append(TensorType(sizes, dtype.lower()))
    return tuple(found)
