"""Case texts and shortcuts that the loader's tests share."""

import textwrap

from shardcase.case import Case, InvalidCase, load_text

PARALLEL = "parallel: {parallel_mode: semi_auto_parallel, device_num: 8}\n"
TENSORS = "inputs: {x: [16, 32]}\nparams: {w: [32, 64]}\n"
LAYERS = "layers: {y: {op: MatMul, args: [x, w]}}\n"
NET = PARALLEL + TENSORS + LAYERS
BLOCK = """\
cells:
  block:
    inputs: [h]
    params: {w: [32, 32]}
    layers: {up: {op: MatMul, args: [h, w]}}
"""


def valid(text, **options):
    cases = load_text(textwrap.dedent(text) if isinstance(text, str) else text, **options)
    assert all(isinstance(case, Case) for case in cases), cases
    return cases


def one(text, **options):
    (case,) = valid(text, **options)
    return case


def problems(text, **options):
    (case,) = load_text(text, **options)
    assert isinstance(case, InvalidCase)
    return case.problems


def said(problem):
    return f"{problem.message}; {problem.fix}"
