"""Damages what the real compiler emitted, evaluates it, and writes what was found to a file."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardcase.case import load
from shardcase.engine.numerics.job import evaluate
from shardcase.engine.numerics.ranks import member
from shardcase.engine.virtual import devices
from shardcase.engine.virtual.patches import speed
from shardcase.evaluate import bookkeeping
from shardcase.graph.nodes import Primitive
from shardcase.protocol import encode
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.plan import COLLECTIVES


def collectives(rank):
    return [node for node in rank.model.nodes.values() if node.op in COLLECTIVES]


def with_rule(rank, victim, rule):
    """`rule` takes the place of one node's operator."""
    name = f"mutation {len(bookkeeping.DESCRIBING)}"
    bookkeeping.DESCRIBING[name] = rule
    mutant = replace(victim, primitive=Primitive(name, victim.instance_name, {}))
    model = rank.model.with_nodes(lambda node: mutant if node is victim else node)
    return replace(rank, model=model)


def alone(node, values, *_others):
    """The right shape, so that only the numbers can tell."""
    return np.resize(values, node.type.shape)


def dropped(ranks):
    for index, first in enumerate(collectives(ranks[0])):
        mutants = [with_rule(rank, collectives(rank)[index], alone) for rank in ranks]
        yield f"drop {index} {first.op}", mutants


def swapped_parameters(ranks):
    """Each rank loads its parameters as if it were the other one."""

    class Confused(type(ranks[0])):
        def parameter_slice(self, name, whole):
            return ranks[1 - self.number].parameter_slice(name, whole)

    return [Confused(**vars(rank)) for rank in ranks]


def swapped_in_gather(ranks):
    """The last AllGather joins the two slices the wrong way round."""

    def mutated(rank):
        victim = [node for node in collectives(rank) if node.op == "AllGather"][-1]
        attrs = {**victim.attrs, "group_rank_ids": (1, 0)}
        mutant = replace(victim, primitive=replace(victim.primitive, attrs=attrs))
        model = rank.model.with_nodes(lambda node: mutant if node is victim else node)
        return replace(rank, model=model)

    return [mutated(rank) for rank in ranks]


def with_operator(ranks, operator, rule):
    def victim(rank):
        return next(node for node in rank.model.nodes.values() if node.op == operator)

    return [with_rule(rank, victim(rank), rule) for rank in ranks]


def scaled(factor):
    return lambda _node, output, slope: factor * slope * (1 - output**2)


def mutations(name, ranks):
    yield "none", ranks
    yield from dropped(ranks)
    if name in ("forward", "half"):
        yield "swap parameters", swapped_parameters(ranks)
        yield "swap gathered", swapped_in_gather(ranks)
    if name == "forward":
        yield "one rank skips", [ranks[0], with_rule(ranks[1], collectives(ranks[1])[-1], alone)]
        nan = with_operator(
            ranks, "Tanh", lambda _node, x: np.where(x == x.max(), np.nan, np.tanh(x))
        )
        yield "nan", nan
        yield "short", with_operator(ranks, "Tanh", lambda _node, x: x[1:])
    if name in ("grad", "train"):
        for factor in (1, 1.01, 2):
            yield f"scale {factor}", with_operator(ranks, "TanhGrad", scaled(factor))


def main():
    cases = list(load([Path(__file__).with_name("mutated.yaml")]))
    devices.attach()
    speed.prepare()
    found = {}
    for case in cases:
        name, program = case.id.rpartition("::")[2], case.program
        ranks = [member(program, rank) for rank in range(program.device_num)]
        for mutation, mutants in mutations(name, ranks):
            found[name, mutation] = evaluate(program, mutants, Tolerance()).numerics
        if name == "forward":  # our evaluator is at fault, on the ranks and on one device
            bookkeeping.DESCRIBING["Tanh"] = lambda _node, values: np.sin(values)
            found[name, "bad evaluator"] = evaluate(program, ranks, Tolerance()).numerics
            del bookkeeping.DESCRIBING["Tanh"]
    Path(sys.argv[1]).write_text(encode(found))


if __name__ == "__main__":
    main()
