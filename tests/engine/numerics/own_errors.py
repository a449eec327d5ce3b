"""Breaks parts of our own evaluator, and writes what comes out of the check to a file."""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from shardcase.case import load
from shardcase.engine.numerics import kernels, reference
from shardcase.engine.numerics.job import evaluate
from shardcase.engine.numerics.ranks import member
from shardcase.engine.virtual import devices
from shardcase.engine.virtual.patches import speed
from shardcase.evaluate.replacements import REPLACEMENTS
from shardcase.protocol import encode
from shardcase.protocol.comparison import Tolerance


def broken():
    """Our code calls it with arguments, so the TypeError is raised in a frame of ours."""


def users_code(*_arguments, **_keywords):
    raise ValueError("no CPU, please")


FAULTS = {
    "stand-in": patch.dict(REPLACEMENTS, Tanh=broken),
    "stand-in's shape": patch.dict(REPLACEMENTS, Tanh=lambda values: values[1:]),
    "numpy in a stand-in": patch.dict(REPLACEMENTS, Tanh=lambda values: np.split(values, 7)),
    "operands": patch.object(kernels, "to_mindspore", broken),
    "one device's parameters": patch.object(reference, "_weights", broken),
    "one device's run": patch.object(reference._Eager, "forward", broken),
    "imported code": patch.object(reference, "build", users_code),
}


def main():
    cases = load([Path(__file__).with_name("mutated.yaml")])
    program = next(case.program for case in cases if case.id.endswith("::forward"))
    devices.attach()
    speed.prepare()
    ranks = [member(program, rank) for rank in range(program.device_num)]
    found = {}
    for name, fault in FAULTS.items():
        try:
            with fault:
                found[name] = evaluate(program, ranks, Tolerance()).numerics.obstacle
        except Exception as error:
            found[name] = type(error).__name__
    Path(sys.argv[1]).write_text(encode(found))


if __name__ == "__main__":
    main()
