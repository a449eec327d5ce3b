"""Reads the text dumps that MindSpore writes before and after it shards a graph.

Only they tell each operator's global shapes and device matrix, and they also exist after a refusal.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from shardcase.evaluate.graph import TensorType

_NODE = re.compile(
    r"^ +(?P<id>%\d+)\(.*?\) = (?:PrimFunc_|S_Prim_)?(?P<op>\w+)\((?P<rest>.*)\n"
    r" +: \((?P<inputs>.*)\) -> \((?P<outputs>.*)\)\n"
    r"(?: +[#:].*\n)*? +# Scope: \((?P<scope>.*)\)$",
    re.MULTILINE,
)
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

    @property
    def inputs(self) -> tuple[TensorType, ...]:
        """Its tensor operands; those in a tuple one by one, as a strategy counts them."""
        return tensors(self._inputs)

    @property
    def outputs(self) -> tuple[TensorType, ...]:
        return tensors(self._outputs)

    @property
    def applied_strategy(self) -> Any:
        """The last group on the line. The attribute of the same name is what was written."""
        found = re.search(r" \{in_strategy: (\([-\d(), ]*\))(?:, out_strategy: .*)?\}$", self.text)
        return _numbers(found[1]) if found else None

    def attribute(self, name: str) -> Any:
        """Nested tuples of integers, or None."""
        found = re.search(rf"[{{ ]{name}: (\([-\d(), ]*\))[,}}]", self.text)
        return _numbers(found[1]) if found else None

    def layouts(self, name: str) -> list[tuple[Any, Any]]:
        """For each operand under `in_layout` or `out_layout`, its device matrix and tensor map."""
        group = re.search(rf"[{{ ]{name}: \((.*?\}})\)+[,}}]", self.text)
        pairs = _LAYOUT.findall(group[1]) if group else []
        return [(_numbers(matrix), _numbers(tensor_map)) for matrix, tensor_map in pairs]


def read_dump(folder: Path, pattern: str) -> Iterator[DumpedNode]:
    """The nodes of the first file that matches. None if there is no such file."""
    file = min(folder.rglob(pattern), default=None)
    loaded: dict[str, str | None] = {}
    for node in _NODE.finditer(file.read_text(errors="replace") if file else ""):
        leading = takewhile(lambda word: word.startswith("%"), re.split(r", |\)", node["rest"]))
        parameters = tuple(map(loaded.get, leading))
        key = _PARAMETER.search(node["inputs"]) if node["op"] == "Load" else None
        cast = parameters[0] if node["op"] == "Cast" and parameters else None
        loaded[node["id"]] = key[1] if key else cast
        instance = _INSTANCE.search(node["rest"])
        name = instance[1] if instance else ""
        scope, text, inputs, outputs = node.group("scope", "rest", "inputs", "outputs")
        yield DumpedNode(node["op"], name, scope, text, inputs, outputs, parameters)


def _numbers(text: str) -> Any:
    """A dump writes a tuple of one as `(8)`."""
    try:
        return ast.literal_eval(re.sub(r"(?<=[\d)])\)", ",)", text))
    except (SyntaxError, ValueError):
        return None


def tensors(text: str) -> tuple[TensorType, ...]:
    """Those in a list of types as a dump writes it."""
    found = []
    for item in _TYPE_START.split(text):
        dtypes = [name for name, count in _TENSOR.findall(item) for _ in range(int(count or 1))]
        for dtype, shape in zip(dtypes, _SHAPE.findall(item), strict=False):
            sizes = tuple(map(int, re.findall(r"-?\d+", shape)))
            found.append(TensorType(sizes, dtype.lower()))
    return tuple(found)
