"""Whatever may share a process gives the same plans there as in a process of its own."""

import random
from dataclasses import fields

import pytest

from shardcase.api import load_text
from shardcase.protocol import sharing
from shardcase.protocol.answers import Compiled
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.jobs import CallJob, CompileJob, EvaluateJob

BASE = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs:
  x: [16, 32]
params:
  w1: [32, 64]
  w2: [64, 32]
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 4]]}
  down: {op: MatMul, args: [up, w2], strategy: [[8, 1], [1, 1]]}
"""
# Its plan would show a leak: it has a redistribution that could be an AlltoAll, gradients to sum,
# float16 ones among them, and a parameter that is large enough for the parallel optimizer.
WITNESS = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, full_batch: false}
step: train
inputs:
  x: {shape: [16, 32], dtype: float16}
params:
  w1: {shape: [32, 64], dtype: float16}
  w2: {shape: [64, 4096], dtype: float16}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[1, 1], [1, 8]]}
  down: {op: MatMul, args: [up, w2], strategy: [[8, 1], [1, 1]]}
  loss: {op: ReduceSum, args: [down], strategy: [[4, 1]]}
cases:
  plain: {}
  with-optimizer:
    parallel: {enable_parallel_optimizer: true}
    layers: {up: {strategy: [[8, 1], [1, 1]]}}
"""
SHARING = """\
cases:
  alltoall: {parallel: {enable_alltoall: true}}
  batch: {parallel: {full_batch: true}}
  dataset: {parallel: {dataset_strategy: [[2, 1]]}}
  devices: {parallel: {device_num: 32, global_rank: 17}}
  gradients:
    step: grad
    training: false
    parallel: {gradients_mean: true, gradient_fp32_sync: false, loss_repeated_mean: false}
  optimizer:
    step: train
    optimizer: {name: SGD, learning_rate: 0.5}
    parallel:
      enable_parallel_optimizer: true
      parallel_optimizer_config: {parallel_optimizer_threshold: 0, optimizer_weight_shard_size: 2}
  data-parallel: {step: train, parallel: {parallel_mode: data_parallel}}
  stand-alone: {parallel: {parallel_mode: stand_alone, device_num: 1}}
  dynamic: {inputs: {x: [{divisor: 8}, 32]}}
  layout:
    mesh: {dp: 2, mp: 4}
    layers: {up: {strategy: null, layout: [[dp, null], [null, mp]]}}
  scattered:
    params: {w2: [32, 64]}
    layers:
      down: {attrs: {transpose_b: true}, strategy: [[2, 4], [1, 4]], out_strategy: [[8, 1]]}
  cells:
    cells:
      block:
        inputs: [h]
        params: {w: [32, 32]}
        consts: {half: {shape: [32], init: 0.5}}
        layers:
          project: {op: MatMul, args: [h, w], strategy: [[1, 8], [8, 1]]}
          out: {expr: project * half}
      tied:
        shared: true
        inputs: [h]
        layers: {out: {op: ReLU, args: [h], strategy: [[4, 2]]}}
    layers:
      blocks: {cell: block, args: [down], repeat: 2}
      last: {cell: tied, args: [blocks]}
"""
NOT_SHARING = """\
cases:
  level3:
    step: train
    parallel:
      enable_parallel_optimizer: true
      parallel_optimizer_config: {optimizer_level: level3}
  search: {parallel: {parallel_mode: auto_parallel}}
  accumulation: {step: train, micro_batches: 2}
  other-chip: {soc: ascend910}
  recompute: {step: train, layers: {up: {recompute: true}}}
  library-layer: {layers: {act: {nn: ReLU, args: [down]}}}
  imported: {layers: {act: {import: "models:Block", args: [down]}}}
"""


def jobs_of(text):
    cases = load_text(text, allow_import=True)
    assert [case.problems for case in cases if not hasattr(case, "program")] == []
    return {case.id.split("::")[1]: CompileJob(case.program, case.ranks) for case in cases}


@pytest.fixture(scope="module")
def alone(session):
    jobs = jobs_of(BASE + SHARING) | jobs_of(WITNESS)
    answers = {name: (job, session.ask(job, alone=True).answer) for name, job in jobs.items()}
    assert [name for name, (_, answer) in answers.items() if not isinstance(answer, Compiled)] == []
    return answers


def test_all_that_is_listed_as_safe_is_tried_here():
    programs = [job.program for job in jobs_of(BASE + SHARING).values()]
    cells = [cell for program in programs for cell in (program.main, *program.cells.values())]
    layers = [layer for cell in cells for layer in cell.layers.values()]
    parallel = [program.parallel for program in programs]
    assert {key for keys in parallel for key in keys} == sharing.RESETTING_KEYS
    assert {key for keys in parallel for key in keys.get("parallel_optimizer_config", ())} == (
        sharing._OPTIMIZER_KEYS
    )
    assert {keys["parallel_mode"] for keys in parallel} == set(sharing._MODES)
    assert {layer.kind for layer in layers} == set(sharing._KINDS)
    for parts in (programs, cells, layers):
        used = {f.name for part in parts for f in fields(part) if getattr(part, f.name)}
        assert sharing._FIELDS[type(parts[0])] <= used


@pytest.mark.parametrize("name", jobs_of(BASE + SHARING))
def test_the_next_compile_shows_no_trace(session, alone, name):
    for witness in ("plain", "with-optimizer"):
        job, answer = alone[name]
        assert job.shares_process
        assert session.ask(job).answer == answer
        job, answer = alone[witness]
        reply = session.ask(job)
        if reply.alone:  # the worker had just retired
            session.ask(alone[name][0])
            reply = session.ask(job)
        assert not reply.alone
        assert reply.answer == answer


def test_plans_do_not_depend_on_the_order(session, alone):
    for job, answer in random.Random(0).sample(list(alone.values()), len(alone)):
        assert session.ask(job).answer == answer


@pytest.mark.parametrize("name", jobs_of(BASE + NOT_SHARING))
def test_anything_else_gets_its_own_process(name):
    assert not jobs_of(BASE + NOT_SHARING)[name].shares_process


def test_a_job_that_runs_kernels_gets_its_own_process():
    job = jobs_of(BASE + SHARING)["batch"]
    assert not EvaluateJob(job.program, job.ranks, Tolerance()).shares_process
    assert not CallJob(job.program, ()).shares_process


def test_a_refusal_comes_from_a_fresh_process(session, alone):
    [refused] = load_text(BASE.replace("64", "66"))
    session.ask(alone["batch"][0])
    first = session.ask(CompileJob(refused.program, refused.ranks))
    assert first.alone
    assert first.answer.exception == session.ask(CompileJob(refused.program, (0,))).answer.exception


def test_a_case_that_is_not_good_is_run_again_alone(session, alone, monkeypatch):
    replies, ask = [], session._answerer._pool.ask
    session.ask(alone["batch"][0])
    session.ask(alone["batch"][0])
    monkeypatch.setattr(
        session._answerer._pool, "ask", lambda *a: replies.append(ask(*a)) or replies[-1]
    )
    [case] = load_text(BASE + "expect: {slices: {w1: [1, 1]}}")
    assert session.judge(case).outcome == "failed"
    assert [reply.alone for reply in replies] == [False, True]
