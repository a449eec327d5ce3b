"""One rank of a program, through MindSpore's real parallel compiler."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore.nn.utils import no_init_parameters

from shardcase.engine.errors import NoFinalGraph, Refused, refusals
from shardcase.engine.plan.blame import blamed_layer, failed_operator, without_generated_code
from shardcase.engine.plan.dump import has_dumps
from shardcase.engine.plan.mindir import read_model
from shardcase.engine.plan.read_plan import for_each_use, read_plan
from shardcase.engine.plan.scopes import Scopes
from shardcase.engine.plan.sharding import sharded_layers, unsharded_layers
from shardcase.engine.subjects.layers import BuiltNet, arguments, build, context_keywords
from shardcase.engine.subjects.layers.names import check_names, old_name_warnings
from shardcase.engine.virtual import devices
from shardcase.engine.virtual.patches.allocation import parameters_left_empty
from shardcase.graph.nodes import Model, Node
from shardcase.program.model import AUTO_PARALLEL_MODES, Program, Strategy
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import CompileJob
from shardcase.protocol.plan import LayerPlan, Plan


@dataclass(frozen=True)
class CompiledRank:
    model: Model
    plan: Plan
    net: BuiltNet
    layouts: Mapping[str, Any]
    """MindSpore's `parameter_layout_dict`, which also has the inputs."""
    args: list[Any]
    scopes: Scopes
    phase: str

    def layer_of(self, node: Node) -> str | None:
        return self.scopes.path(node.scope)


def run(job: CompileJob) -> Compiled:
    plans = tuple(compile_rank(job.program, rank, job.ir_folder).plan for rank in job.ranks)
    return Compiled(plans, old_name_warnings(job.program))


def compile_rank(program: Program, rank: int, ir_folder: str | None = None) -> CompiledRank:
    """Raises Refused, or ProgramError for a mistake in the case."""
    check_names(program)  # before anything can be refused
    with refusals(rank):
        devices.become(rank, context_keywords(program), program.soc)
    args = arguments(program)
    try:
        with no_init_parameters():
            net = build(program)
    except Refused as refused:
        raise Refused(replace(refused.refusal, rank=rank)) from refused
    executor = devices.executor()
    with _dumping(Path(ir_folder, f"rank_{rank}") if ir_folder else None) as dumps:
        try:
            with parameters_left_empty(net.step), refusals(rank):
                phase, _ = executor.compile(net.step, *args)
        except Refused as refused:
            raise _located(refused, Scopes(net.parts), dumps) from refused
        native, scopes = executor._graph_executor, Scopes(net.parts)
        model = final_graph(phase)
        layouts = dict(net.step.parameter_layout_dict)
        strategies: Mapping[str, Strategy] = {}
        layers: Mapping[str, LayerPlan] = {}
        # In the other modes nothing is sharded, and so nothing is dumped.
        if ms.get_auto_parallel_context("parallel_mode") in AUTO_PARALLEL_MODES or has_dumps(dumps):
            strategies, layers = sharded_layers(
                dumps, scopes, native.get_strategy(phase), layouts, pipeline=program.stages > 1
            )
    plan = read_plan(program, rank, model, scopes, strategies, layers)
    return CompiledRank(model, plan, net, layouts, args, scopes, phase)


def final_graph(phase: str) -> Model:
    """Raises NoFinalGraph."""
    try:
        exported = devices.executor()._graph_executor.get_func_graph_proto(phase, "mind_ir", False)
    except RuntimeError as error:
        raise NoFinalGraph(str(error).split("\n")[0]) from error
    return read_model(exported)


def _located(refused: Refused, scopes: Scopes, dumps: Path) -> Refused:
    layers = for_each_use(unsharded_layers(dumps, scopes), scopes, ()) if has_dumps(dumps) else {}
    exception = refused.refusal.exception
    path = blamed_layer(exception, scopes.parts)
    if path and (operator := failed_operator(exception, scopes.parts.layers[path].layer.target)):
        layers[path] = operator
    exception = without_generated_code(exception)
    return Refused(replace(refused.refusal, exception=exception, layer=path, layers=layers))


@contextmanager
def _dumping(keep: Path | None) -> Iterator[Path]:
    """Two dumps tell the plan what the final graph can't. To keep, MindSpore writes them all."""
    folder = Path(tempfile.mkdtemp(prefix="dumps-", dir=".")).absolute()
    settings = {
        "MS_DEV_SAVE_GRAPHS": "2" if keep else "1",
        "MS_DEV_SAVE_GRAPHS_PATH": str(folder),
        "MS_DEV_DUMP_IR_PASSES": "" if keep else "step_parallel,step_auto",
        "MS_DEV_DUMP_IR_PARALLEL_DETAIL": "1",
    }
    os.environ.update(settings)
    try:
        yield folder
    finally:
        for name in settings:
            del os.environ[name]
        if keep:  # copyfile drops MindSpore's read-only mode, so that a second run can overwrite
            shutil.copytree(folder, keep, copy_function=shutil.copyfile, dirs_exist_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
