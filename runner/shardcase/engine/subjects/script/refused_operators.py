"""Which operator of the user's code MindSpore refused, described as a case would write it."""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindspore import get_auto_parallel_context, ops

from shardcase.engine.errors import BadDump
from shardcase.engine.plan.blame import failed_node, refused_calls, without_traceback
from shardcase.engine.plan.cell_tree import scopes_of
from shardcase.engine.plan.code_lines import CallSite, call_sites, calling_line, is_users
from shardcase.engine.plan.dump import DumpedNode, has_dumps, read_dump
from shardcase.engine.plan.mindir import operand_names
from shardcase.engine.plan.node_lines import path_of
from shardcase.engine.plan.sharding import unsharded_layer, written_strategy
from shardcase.engine.subjects.subject import Subject
from shardcase.graph.scopes import Scopes, child_path
from shardcase.program.model import Layer, Ref
from shardcase.protocol.answers import Refusal
from shardcase.protocol.plan import LayerPlan, Operand

_REFUSED_OPERATOR = re.compile(r"Failure: ?operator (\w+)")
_NAMED_OPERATOR = re.compile(r"For (?:primitive ?)?['\[](\w+)['\]]")
_NUMBER = re.compile(r"\b(Bool|[IUF]\d+)\(([-+.\de]+)\)")


def located_in_code(refusal: Refusal, subject: Subject, dumps: Path) -> Refusal:
    """Adds the operators that the refused line of Python calls, each with its operands."""
    scopes, calls = scopes_of(subject), refused_calls(refusal.exception)
    found: dict[str, tuple[Layer, LayerPlan]] = {}
    if failed := failed_node(refusal.exception):
        operands, scope = failed
        path = scopes.path(scope)
        path = subject.layer_at((it.file, it.line) for it in calls) if path is None else path
        named = _NAMED_OPERATOR.search(refusal.exception)
        if named and path is not None:
            layer = Layer("op", named[1], _names(operands, calls))
            found[path or named[1]] = layer, LayerPlan(named[1], operands, ())
    elif calls and has_dumps(dumps):
        with suppress(BadDump):
            for path, node in _nodes_called_by(calls, refusal.exception, dumps, scopes):
                plan = unsharded_layer(node, scopes)
                found.setdefault(path, (_as_layer(node, plan, calls), plan))
    return replace(
        refusal,
        exception=without_traceback(refusal.exception, calling_line()),
        layers={path: plan for path, (_, plan) in found.items()},
        written={path: layer for path, (layer, _) in found.items()},
        stages=get_auto_parallel_context("pipeline_stages"),
    )


def _nodes_called_by(
    calls: Sequence[CallSite], exception: str, dumps: Path, scopes: Scopes
) -> Iterator[tuple[str, DumpedNode]]:
    """The layers of a loop share their lines, so there may be several."""
    refused = _REFUSED_OPERATOR.search(exception)
    for node in read_dump(dumps, "step_*parallel_begin_*.ir"):
        fits = node.op == refused[1] if refused else node.outputs and node.op != "Load"
        if fits and _has_calls(call_sites(node.traceback), calls):
            yield child_path(path_of(node, scopes) or "", node.instance_name or node.op), node


def _has_calls(own: Sequence[CallSite], refused: Sequence[CallSite]) -> bool:
    """An exception shows only some of the calls that a dump has for the same node."""
    lines = {(site.file, site.line) for site in own}
    return own[-1:] == refused[-1:] and all((site.file, site.line) in lines for site in refused)


def _as_layer(node: DumpedNode, plan: LayerPlan, calls: Sequence[CallSite]) -> Layer:
    """The operands that are no tensors become `attrs` and `args`, as far as they are numbers."""
    args: list[Any] = list(_names(plan.inputs, calls))
    attrs = {}
    settings = inspect.signature(getattr(ops.auto_generate, node.op, object).__init__).parameters
    for name, value in zip(operand_names(node.op), _constants(node), strict=False):
        if value is not None and name in settings:
            attrs[name] = value
        elif value is not None:
            args.append(value)
    matrix = next((matrix for matrix, _ in node.layouts("in_layout")), ())
    mesh = {f"axis{index}": size for index, size in enumerate(matrix)}
    return Layer(
        "op", node.op, tuple(args), attrs, strategy=written_strategy(node) or None, mesh=mesh
    )


def _constants(node: DumpedNode) -> Sequence[Any]:
    """For each operand, its value if it is made of numbers, and None if not."""

    def plain(number: re.Match[str]) -> str:
        return str(number[2] != "0") if number[1] == "Bool" else number[2]

    text = _NUMBER.sub(plain, re.sub(r"\$\(@[^)]*\)|%[\w.]+", "None", node.operands))
    try:
        values = ast.literal_eval(f"[{text.replace(')', ',)')}]")
    except (SyntaxError, ValueError):
        return ()
    return list(values)


def _names(operands: Sequence[Operand], calls: Sequence[CallSite]) -> tuple[Ref, ...]:
    """A parameter's name, or else the argument as the user's line writes it, or else no name."""
    written: list[str] = []
    if calls and is_users(calls[-1].file):
        with suppress(SyntaxError, ValueError):
            match ast.parse(calls[-1].code, mode="eval").body:
                case ast.Call(args=args) if not any(isinstance(a, ast.Starred) for a in args):
                    written = list(map(ast.unparse, args))
                case ast.BinOp(left, _, right):
                    written = [ast.unparse(left), ast.unparse(right)]
    if len(written) != len(operands):
        written = [""] * len(operands)
    return tuple(Ref(it.parameter or name) for it, name in zip(operands, written, strict=True))
