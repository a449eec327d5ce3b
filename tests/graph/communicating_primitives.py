"""Finds the primitives of the installed MindSpore that communicate, and fails if we miss one.

It searches by other signs than the product does: a primitive's module, name and documentation.
For another release, run it with that release's Python and `PYTHONPATH=runner`.
"""

import ast
import re
from pathlib import Path

import mindspore as ms

from shardcase.engine.plan.mindir import operand_names
from shardcase.graph.communication import MARKERS, communicates
from shardcase.graph.nodes import Graph, Model, Node, Primitive
from shardcase.graph.traffic import RULES
from shardcase.protocol.plan import COLLECTIVES

NAME = re.compile(
    r"Comm(?![a-z])|All_?(Reduce|Gather|[Tt]oAll|Swap)|ReduceScatter|Collective|Distribute[A-Z]"
    r"|Sync[A-Z]|Send|Recv|Receive|NeighborExchange|Barrier|(Put|Get)Mem|Signal"
)
TEXT = re.compile(r"communicat(ion|or) (group|domain)|hccl|nccl|world_size|\w_pe\b", re.IGNORECASE)
LOCAL = {
    *MARKERS,
    "_GetTensorSlice",  # takes the rank's own part of a tensor that it has whole
}


def primitives():
    """From the source, since some modules are only imported on demand."""
    for file in sorted(Path(ms.__file__).parent.glob("ops/**/*.py")):
        if not {"operations", "auto_generate"} & {*file.parts} or "gen_ops_def" in file.name:
            continue
        for item in ast.parse(file.read_text()).body:
            if isinstance(item, ast.ClassDef) and "Prim" in "".join(map(ast.unparse, item.bases)):
                yield file, item


def node_of(file, definition):
    """A node as the final graph has it, with a name in each place where a group may stand."""
    methods = {item.name: item for item in definition.body if isinstance(item, ast.FunctionDef)}
    call, init = (
        [argument.arg for argument in methods[name].args.args[1:]] if name in methods else []
        for name in ("__call__", "__init__")
    )
    operands, attrs = (call + init, []) if file.parent.name == "auto_generate" else ([], init)
    values = {name: "a_group" if "group" in name else 1 for name in call + init}
    primitive = Primitive(
        definition.name, "", {name: values[name] for name in attrs}, operand_names(definition.name)
    )
    node = Node("node", primitive, tuple(operands), "Default", {}, lambda: None)
    return node, Model(Graph("main", (), (node,), "node"), {}, {}, values)


def main():
    found = {
        definition.name: communicates(*node_of(file, definition))
        for file, definition in primitives()
        if file.stem == "comm_ops"
        or NAME.search(definition.name)
        or TEXT.search(ast.unparse(definition))
    }
    missed = {name for name, seen in found.items() if not seen and name not in LOCAL}
    missed = {name for name in missed if not name.startswith("_Virtual")}  # they only mark a place
    print(f"MindSpore {ms.__version__}: {sum(found.values())} primitives communicate")
    assert {"AllReduce", "SyncBatchNorm", "DistCommAllReduce"} <= found.keys(), (
        "the search is broken"
    )
    assert not missed, f"not seen as communication: {sorted(missed)}"
    assert RULES.keys() == {*COLLECTIVES}, "each known collective needs a rule for its bytes"


if __name__ == "__main__":
    main()
