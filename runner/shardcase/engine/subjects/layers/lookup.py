"""Where MindSpore keeps the names that a program uses."""

import contextlib
from collections.abc import Iterator

from mindspore import nn, ops
from mindspore.parallel import algo_parameter_config

from shardcase.engine.subjects.layers import catalog, primitives
from shardcase.engine.subjects.layers.names import check_names
from shardcase.engine.subjects.layers.rank_setup import context_keywords
from shardcase.engine.virtual import devices, host
from shardcase.program.model import Layer, Program
from shardcase.program.paths import written_layers
from shardcase.protocol import encode
from shardcase.protocol.lookup_job import Lookup, LookupJob


def run(job: LookupJob) -> Lookup:
    program = job.program
    check_names(program)
    written = list(written_layers(program))
    operators = [layer.target for layer in written if layer.kind == "op"]
    algorithm_keys = algo_parameter_config.set_algo_parameters_config_func_map
    return Lookup(
        modules={name: _module_and_name(name) for name in operators},
        cell_attributes=tuple(dir(nn.Cell())),
        algorithm_keys=tuple(key for key in program.search if key in algorithm_keys),
        last_stages=dict(_last_stages(program, written)) if program.stages > 1 else {},
    )


def _module_and_name(target: str) -> tuple[str, str]:
    found, name = catalog.operator(target), catalog.OLD_NAMES.get(target, target)
    for module in (ops, ops.auto_generate):
        if getattr(module, name, None) is found:
            return module.__name__, name
    return found.__module__, found.__name__


def _last_stages(program: Program, written: list[Layer]) -> Iterator[tuple[str, int]]:
    for layer in (layer for layer in written if layer.kind == "import"):
        with contextlib.suppress(Exception):  # the script will raise it too
            host.start()
            devices.become(0, context_keywords(program), program.soc)
            stage = primitives.last_stage_in(primitives.foreign_cell(layer, "", program))
            if stage is not None:
                yield encode(layer), stage
