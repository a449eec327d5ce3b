"""Finds what can't be evaluated, from the program and one rank, before all ranks are compiled."""

import math
import re

from shardcase.engine.numerics.step import dynamic_sizes, own_batches
from shardcase.evaluate.values import Unverified
from shardcase.graph.calls import executions
from shardcase.graph.nodes import PLUMBING, Model, Node, Type, tensor_types
from shardcase.graph.scopes import Scopes
from shardcase.program.model import Program
from shardcase.program.wrapping import micro_batches
from shardcase.protocol.comparison import Numerics

MOST_RANKS = 256
MOST_NODES = 60_000
"""Nodes of all ranks together. That many take a few minutes to compile."""
MOST_HELD = 64_000_000
"""Elements of the inputs and parameters of all ranks together."""
MOST_COMPUTED = 1_000_000_000
"""Elements of all results of all ranks together."""
LARGEST_TENSOR = 32_000_000

_SMALLER = "check a smaller copy of the case: the same strategies, with smaller shapes"
_RANDOM_PREFIX = re.compile(
    "Bernoulli|Dropout|Gamma|LogNormal|Multinomial|Normal(?!ize)|Poisson|Rand|Standard"
    "|TruncatedNormal|Uniform"
)
_NO_NEW_DATA = PLUMBING | {"Reshape"}
_RING = ("RING_ATTENTION_INDEX", "FLASH_INDEX")
_NOT_RANDOM = ("DropoutDoMask", "DropoutGrad", "DropoutGradExt")


def check_net(program: Program, model: Model, scopes: Scopes) -> None:
    """Takes a net of layers, and the graph of one of its ranks."""
    _check_program(program)
    check_graph(model, scopes, program.device_num, dynamic_sizes(program)[0])


def as_numerics(obstacle: Unverified) -> Numerics:
    return Numerics(False, obstacle=obstacle.reason, fix=obstacle.fix, layer=obstacle.layer)


def _check_program(program: Program) -> None:
    if program.dataset_sink:
        raise Unverified("the inputs come from a device's queue", "remove `dataset_sink`")
    if own_batches(program) > 1 and program.parallel.get("enable_parallel_optimizer"):
        raise Unverified(
            "in this mode the parallel optimizer gives each rank its collectives in another order, "
            "which only the back end puts right",
            "use `semi_auto_parallel`",
        )
    several_turns = own_batches(program) > 1 or micro_batches(program)
    if program.step == "grad" and program.grad in ("params", "all") and several_turns:
        reason = "only a training step adds up the parameters' gradients over several batches"
        raise Unverified(reason, "use `step: train`")


def check_graph(model: Model, scopes: Scopes, ranks: int, dynamic: int = 1) -> None:
    """Takes the graph of one of the ranks, and the size that its dynamic dimensions get."""
    if ranks > MOST_RANKS:
        raise Unverified(
            f"it is too large: {ranks} ranks, and the limit is {MOST_RANKS}",
            "check a copy of the case with fewer devices",
        )
    layer_of = scopes.path
    nodes = max(list(executions(model)), list(model.nodes.values()), key=len)
    for node in model.nodes.values():
        if node.op == "VirtualLoss" or node.op == "VirtualLossGrad":
            fix = "end the net with a real loss, such as ReduceMean"
            raise Unverified("VirtualLoss has no value", fix, layer_of(node.scope))
        if node.op == "FlashAttentionScore" and any(mark in node.primal_attrs for mark in _RING):
            reason = "ring attention adds a causal mask and an order of its own, unlike one device"
            raise Unverified(reason, layer=layer_of(node.scope))
        if _random(node, model):
            fix = "`training: false` turns dropout off" if "Dropout" in node.op else ""
            reason = f"{node.op} is random, and each rank draws other numbers than one device"
            raise Unverified(reason, fix, layer_of(node.scope))

    def elements(type_: Type) -> int:
        tensors = tensor_types(type_)
        return sum(math.prod(dynamic if n < 0 else n for n in item.shape) for item in tensors)

    given = [elements(model.type_of(name)) for name in model.parameters]
    given += [elements(item.type) for item in model.main.inputs]
    results = [elements(node.type) for node in nodes if node.op not in _NO_NEW_DATA]
    for amount, limit, what in (
        (len(nodes) * ranks, MOST_NODES, "the ranks' graphs have {} nodes"),
        (sum(given) * ranks, MOST_HELD, "the ranks' inputs and parameters have {} elements"),
        (max(results, default=0), LARGEST_TENSOR, "a tensor has {} elements"),
        (sum(results) * ranks, MOST_COMPUTED, "the ranks compute {} elements"),
    ):
        if amount > limit:
            reason = f"it is too large: {what.format(f'{amount:,}')}, and the limit is {limit:,}"
            raise Unverified(reason, _SMALLER)


def _random(node: Node, model: Model) -> bool:
    name = node.op.removeprefix("Inplace")
    if not _RANDOM_PREFIX.match(name) or name in _NOT_RANDOM:
        return False
    keeps_all = name == "Dropout" and model.constants.get(node.inputs[1]) == 1
    return not keeps_all
